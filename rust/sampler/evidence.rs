//! The marginal likelihood of the spreads, with every location integrated out.
//!
//! Sums run over distances from the current `beta` and `alpha`. That changes nothing but the
//! rounding: the terms stay near 1, so single precision suffices in one pass.

use fearless_simd::{mask32x16, prelude::*};

use super::level::{Level, Spreads};
use crate::simd::Lanes;
use crate::simd::math::{Product, splat};

/// Also holds what is needed to draw the means.
#[derive(Clone, Copy)]
pub struct Evidence<S: Simd> {
    pub log_likelihood: Lanes<S>,
    /// The posterior of the mean is Normal(its current value + `shift`, `variance`).
    pub shift: Lanes<S>,
    pub variance: Lanes<S>,
}

impl<S: Simd> Evidence<S> {
    #[inline(always)]
    pub fn replace(&mut self, lanes: mask32x16<S>, other: Self) {
        self.log_likelihood = lanes.select(other.log_likelihood, self.log_likelihood);
        self.shift = lanes.select(other.shift, self.shift);
        self.variance = lanes.select(other.variance, self.variance);
    }
}

/// Independent normal measurements `gap ~ Normal(lever * shift, variance)` of one shift.
pub struct Measurements<S: Simd> {
    precision: Lanes<S>,
    total: Lanes<S>,
    squares: Lanes<S>,
    pub determinant: Product<S>,
}

impl<S: Simd> Measurements<S> {
    #[inline(always)]
    pub fn of_prior(level: &Level<S>, spreads: Spreads<S>) -> Self {
        let zero = splat(level.mean.simd, 0.0);
        let determinant = Product::of(zero + 1.0);
        let mut sums = Self { precision: zero, total: zero, squares: zero, determinant };
        sums.add(level.loc - level.mean, spreads.prior_variance);
        sums
    }

    #[inline(always)]
    fn of_level(level: &Level<S>, spreads: Spreads<S>) -> Self {
        let mut sums = Self::of_prior(level, spreads);
        let between = spreads.tau * spreads.tau;
        for member in &level.members {
            sums.add(member.estimate - level.mean, between.mul_add(member.mixing, member.noise));
        }
        sums
    }

    #[inline(always)]
    fn add(&mut self, gap: Lanes<S>, variance: Lanes<S>) {
        let weight = 1.0 / variance;
        self.determinant = self.determinant.times(variance);
        self.weigh(gap, splat(gap.simd, 1.0), weight);
    }

    #[inline(always)]
    pub fn weigh(&mut self, gap: Lanes<S>, lever: Lanes<S>, weight: Lanes<S>) {
        self.precision = (weight * lever).mul_add(lever, self.precision);
        self.total = (weight * gap).mul_add(lever, self.total);
        self.squares = (weight * gap).mul_add(gap, self.squares);
    }

    #[inline(always)]
    pub fn integrate(self) -> Evidence<S> {
        let variance = 1.0 / self.precision;
        let shift = self.total * variance;
        let misfit = self.squares - shift * self.total;
        let log_likelihood = (self.determinant.times(self.precision).ln() + misfit) * -0.5;
        Evidence { log_likelihood, shift, variance }
    }
}

/// For a level that no other level informs.
#[inline(always)]
pub fn alone<S: Simd>(level: &Level<S>, spreads: Spreads<S>) -> Evidence<S> {
    Measurements::of_level(level, spreads).integrate()
}

/// Given its slope estimate, a study's mean outcome measures alpha + lever * beta.
#[derive(Clone, Copy)]
pub struct MeanOutcome<S: Simd> {
    pub gap: Lanes<S>,
    pub lever: Lanes<S>,
    pub weight: Lanes<S>,
}

/// For slopes and intercepts that share errors, as they do unless x is centred. The evidence is
/// that of `beta`; all the `outcomes` pooled, alpha's prior among them, come with it.
#[inline(always)]
pub fn coupled<S: Simd>(
    (slopes, slope_spreads): (&Level<S>, Spreads<S>),
    (intercepts, intercept_spreads): (&Level<S>, Spreads<S>),
    mean_x: &[f32],
    outcomes: &mut Vec<MeanOutcome<S>>,
) -> (Evidence<S>, MeanOutcome<S>) {
    let mut sums = Measurements::of_level(slopes, slope_spreads);
    let zero = splat(slopes.mean.simd, 0.0);
    let slope_between = slope_spreads.tau * slope_spreads.tau;
    let intercept_between = intercept_spreads.tau * intercept_spreads.tau;
    let weight = 1.0 / intercept_spreads.prior_variance;
    sums.determinant = sums.determinant.times(intercept_spreads.prior_variance);
    outcomes.clear();
    outcomes.push(MeanOutcome { gap: intercepts.loc - intercepts.mean, lever: zero, weight });
    for ((slope, intercept), &x) in slopes.members.iter().zip(&intercepts.members).zip(mean_x) {
        let spread = slope_between * slope.mixing;
        let lever = slope.noise / (spread + slope.noise) * x;
        let variance = (lever * x)
            .mul_add(spread, intercept_between.mul_add(intercept.mixing, intercept.noise));
        let gap = lever.mul_add(slope.estimate - slopes.mean, intercept.estimate - intercepts.mean);
        sums.determinant = sums.determinant.times(variance);
        outcomes.push(MeanOutcome { gap, lever, weight: 1.0 / variance });
    }
    // Integrating alpha out centres the rest.
    let mut pooled = MeanOutcome { gap: zero, lever: zero, weight: zero };
    for outcome in outcomes.iter() {
        pooled.gap = outcome.weight.mul_add(outcome.gap, pooled.gap);
        pooled.lever = outcome.weight.mul_add(outcome.lever, pooled.lever);
        pooled.weight += outcome.weight;
    }
    pooled.gap /= pooled.weight;
    pooled.lever /= pooled.weight;
    for outcome in outcomes.iter() {
        sums.weigh(outcome.gap - pooled.gap, outcome.lever - pooled.lever, outcome.weight);
    }
    sums.determinant = sums.determinant.times(pooled.weight);
    (sums.integrate(), pooled)
}
