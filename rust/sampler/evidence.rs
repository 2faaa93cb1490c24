//! The marginal likelihood of the spreads, with every location integrated out.
//!
//! A proposal can make one study a trillion times as precise as the rest. A sum of squares less a
//! squared sum would then be all rounding, so the misfit is summed term by term, as Welford does.

use fearless_simd::{mask32x16, prelude::*};

use super::level::{Level, Spreads};
use crate::simd::Lanes;
use crate::simd::math::{Product, splat};

/// Also holds what is needed to draw the means.
#[derive(Clone, Copy)]
pub struct Evidence<S: Simd> {
    pub log_likelihood: Lanes<S>,
    /// Of the normal posterior of the level's mean.
    pub mean: Lanes<S>,
    pub variance: Lanes<S>,
}

impl<S: Simd> Evidence<S> {
    /// Equation 14, from a standard normal `z`.
    #[inline(always)]
    pub fn draw_mean(&self, z: Lanes<S>) -> Lanes<S> {
        self.variance.sqrt().mul_add(z, self.mean)
    }

    #[inline(always)]
    pub fn replace(&mut self, lanes: mask32x16<S>, other: Self) {
        self.log_likelihood = lanes.select(other.log_likelihood, self.log_likelihood);
        self.mean = lanes.select(other.mean, self.mean);
        self.variance = lanes.select(other.variance, self.variance);
    }
}

/// Independent normal measurements `value ~ Normal(lever * mean, variance)` of one mean, and
/// their sums of equation 7.
pub struct Measurements<S: Simd> {
    precision: Lanes<S>,
    /// One over `precision`.
    variance: Lanes<S>,
    /// The posterior mean times `precision`.
    total: Lanes<S>,
    misfit: Lanes<S>,
    /// The product of the measurements' variances.
    pub determinant: Product<S>,
}

impl<S: Simd> Measurements<S> {
    /// The generative prior is the first measurement of equation 10.
    #[inline(always)]
    pub fn of_prior(level: &Level<S>, spreads: Spreads<S>) -> Self {
        let variance = spreads.prior_variance;
        let (precision, misfit) = (1.0 / variance, splat(variance.simd, 0.0));
        let (total, determinant) = (precision * level.loc, Product::of(variance));
        Self { precision, variance, total, misfit, determinant }
    }

    /// Equation 10.
    #[inline(always)]
    fn of_level(level: &Level<S>, spreads: Spreads<S>) -> Self {
        let mut sums = Self::of_prior(level, spreads);
        let between = spreads.tau * spreads.tau;
        for member in &level.members {
            let variance = between.mul_add(member.mixing, member.noise);
            let (value, lever) = (splat(variance.simd, member.estimate), splat(variance.simd, 1.0));
            sums.determinant = sums.determinant.times(variance);
            sums.weigh(value, lever, 1.0 / variance);
        }
        sums
    }

    /// Equation 9 adds a measurement whose variance is one over `weight`.
    #[inline(always)]
    pub fn weigh(&mut self, value: Lanes<S>, lever: Lanes<S>, weight: Lanes<S>) {
        let (gap, before) = (value - lever * (self.total * self.variance), self.precision);
        self.precision = (weight * lever).mul_add(lever, self.precision);
        self.total = (weight * lever).mul_add(value, self.total);
        self.variance = 1.0 / self.precision;
        self.misfit = (weight * self.variance * before * gap).mul_add(gap, self.misfit);
    }

    /// Equation 8.
    #[inline(always)]
    pub fn integrate(self) -> Evidence<S> {
        let log_likelihood = (self.determinant.times(self.precision).ln() + self.misfit) * -0.5;
        Evidence { log_likelihood, mean: self.total * self.variance, variance: self.variance }
    }
}

/// For a level that no other level informs.
#[inline(always)]
pub fn alone<S: Simd>(level: &Level<S>, spreads: Spreads<S>) -> Evidence<S> {
    Measurements::of_level(level, spreads).integrate()
}

/// Equation 11: given its slope estimate, a study's mean outcome measures alpha + lever * beta.
#[derive(Clone, Copy)]
pub struct MeanOutcome<S: Simd> {
    pub value: Lanes<S>,
    pub lever: Lanes<S>,
    pub weight: Lanes<S>,
}

/// The evidence of both levels together.
pub struct Coupled<S: Simd> {
    pub beta: Evidence<S>,
    /// All mean outcomes pooled, with alpha's prior among them.
    pub pooled: MeanOutcome<S>,
}

/// For slopes and intercepts that share errors, as they do unless x is centred. `outcomes` is
/// working space.
#[inline(always)]
pub fn coupled<S: Simd>(
    (slopes, slope_spreads): (&Level<S>, Spreads<S>),
    (intercepts, intercept_spreads): (&Level<S>, Spreads<S>),
    mean_x: &[f32],
    outcomes: &mut Vec<MeanOutcome<S>>,
) -> Coupled<S> {
    let mut sums = Measurements::of_level(slopes, slope_spreads);
    let zero = splat(slopes.mean.simd, 0.0);
    let slope_between = slope_spreads.tau * slope_spreads.tau;
    let intercept_between = intercept_spreads.tau * intercept_spreads.tau;
    let weight = 1.0 / intercept_spreads.prior_variance;
    sums.determinant = sums.determinant.times(intercept_spreads.prior_variance);
    outcomes.clear();
    outcomes.push(MeanOutcome { value: zero + intercepts.loc, lever: zero, weight });
    for ((slope, intercept), &x) in slopes.members.iter().zip(&intercepts.members).zip(mean_x) {
        let spread = slope_between * slope.mixing;
        let lever = slope.noise / (spread + slope.noise) * x;
        let variance = (lever * x)
            .mul_add(spread, intercept_between.mul_add(intercept.mixing, intercept.noise));
        let value = lever.mul_add(slope.estimate, intercept.estimate);
        sums.determinant = sums.determinant.times(variance);
        outcomes.push(MeanOutcome { value, lever, weight: 1.0 / variance });
    }
    // Equation 12: integrating alpha out centres the rest.
    let mut pooled = MeanOutcome { value: zero, lever: zero, weight: zero };
    for outcome in outcomes.iter() {
        pooled.value = outcome.weight.mul_add(outcome.value, pooled.value);
        pooled.lever = outcome.weight.mul_add(outcome.lever, pooled.lever);
        pooled.weight += outcome.weight;
    }
    pooled.value /= pooled.weight;
    pooled.lever /= pooled.weight;
    for outcome in outcomes.iter() {
        sums.weigh(outcome.value - pooled.value, outcome.lever - pooled.lever, outcome.weight);
    }
    sums.determinant = sums.determinant.times(pooled.weight);
    Coupled { beta: sums.integrate(), pooled }
}
