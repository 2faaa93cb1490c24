//! The marginal likelihood of the spreads, with every location integrated out.
//!
//! A proposal can make one study a trillion times as precise as the rest. A sum of squares less a
//! squared sum would then be all rounding, so each measurement is set against its prediction.

use fearless_simd::{mask32x16, prelude::*};

use super::level::{Level, Spreads};
use crate::simd::Lanes;
use crate::simd::math::{Product, splat};

/// Independent normal measurements `value ~ Normal(lever * mean, variance)` of one mean: their
/// likelihood of equations 7 and 8, and the normal posterior of the mean.
#[derive(Clone, Copy)]
pub struct Evidence<S: Simd> {
    mean: Lanes<S>,
    variance: Lanes<S>,
    /// The likelihood is exp(-misfit / 2) / sqrt(determinant).
    misfit: Lanes<S>,
    pub determinant: Product<S>,
}

impl<S: Simd> Evidence<S> {
    /// The generative prior, before any measurement.
    #[inline(always)]
    pub fn of_prior(level: &Level<S>, spreads: Spreads<S>) -> Self {
        let (variance, simd) = (spreads.prior_variance, spreads.tau.simd);
        let (misfit, determinant) = (splat(simd, 0.0), Product::of(splat(simd, 1.0)));
        Self { mean: splat(simd, level.loc), variance, misfit, determinant }
    }

    /// Equations 6 and 9 add a measurement whose variance is `noise`.
    #[inline(always)]
    pub fn measure(&mut self, value: Lanes<S>, lever: Lanes<S>, noise: Lanes<S>) {
        let total = (lever * lever).mul_add(self.variance, noise);
        let (gap, weight) = (value - lever * self.mean, 1.0 / total);
        self.misfit = (gap * weight).mul_add(gap, self.misfit);
        self.determinant = self.determinant.times(total);
        self.mean = (noise * weight).mul_add(self.mean, self.variance * weight * (lever * value));
        // In this order no product leaves the range of single precision.
        self.variance = self.variance.max(noise) * weight * self.variance.min(noise);
    }

    /// The log of this likelihood over another.
    #[inline(always)]
    pub fn log_ratio(&self, other: &Self) -> Lanes<S> {
        (self.determinant.over(other.determinant).ln() + (self.misfit - other.misfit)) * -0.5
    }

    /// Equation 14, from a standard normal `z`.
    #[inline(always)]
    pub fn draw_mean(&self, z: Lanes<S>) -> Lanes<S> {
        self.variance.sqrt().mul_add(z, self.mean)
    }

    #[inline(always)]
    pub fn replace(&mut self, lanes: mask32x16<S>, other: Self) {
        self.mean = lanes.select(other.mean, self.mean);
        self.variance = lanes.select(other.variance, self.variance);
        self.misfit = lanes.select(other.misfit, self.misfit);
        self.determinant.replace(lanes, other.determinant);
    }
}

/// Equation 10, for a level that no other level informs.
#[inline(always)]
pub fn alone<S: Simd>(level: &Level<S>, spreads: Spreads<S>) -> Evidence<S> {
    let mut evidence = Evidence::of_prior(level, spreads);
    let (between, simd) = (spreads.tau * spreads.tau, spreads.tau.simd);
    for member in &level.members {
        let noise = between.mul_add(member.mixing, member.noise);
        evidence.measure(splat(simd, member.estimate), splat(simd, 1.0), noise);
    }
    evidence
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
    let mut beta = alone(slopes, slope_spreads);
    let zero = splat(slopes.mean.simd, 0.0);
    let slope_between = slope_spreads.tau * slope_spreads.tau;
    let intercept_between = intercept_spreads.tau * intercept_spreads.tau;
    let weight = 1.0 / intercept_spreads.prior_variance;
    outcomes.clear();
    outcomes.push(MeanOutcome { value: zero + intercepts.loc, lever: zero, weight });
    for ((slope, intercept), &x) in slopes.members.iter().zip(&intercepts.members).zip(mean_x) {
        let spread = slope_between * slope.mixing;
        let lever = slope.noise / (spread + slope.noise) * x;
        let variance = (lever * x)
            .mul_add(spread, intercept_between.mul_add(intercept.mixing, intercept.noise));
        let value = lever.mul_add(slope.estimate, intercept.estimate);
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
        let (value, lever) = (outcome.value - pooled.value, outcome.lever - pooled.lever);
        beta.measure(value, lever, 1.0 / outcome.weight);
    }
    beta.determinant = beta.determinant.times(pooled.weight);
    Coupled { beta, pooled }
}
