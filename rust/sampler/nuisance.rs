//! The intercepts and residual SDs, and their moves.

use fearless_simd::prelude::*;

use super::evidence::{self, MeanOutcome};
use super::level::Level;
use super::moves::{Bump, Scale, accept, size};
use super::steps::move_spreads;
use super::{Column, Prior, Study};
use crate::simd::Lanes;
use crate::simd::math::{Product, ln, splat};
use crate::simd::random::Random;

/// With this many degrees of freedom, and x centred, the sigmas and intercepts barely move the
/// slopes. Unless they are recorded, they are then updated only once in `LAZY_PERIOD` iterations.
const LAZY_DF: f64 = 30.0;
pub const LAZY_PERIOD: usize = 7;

/// A study's residual SD, in units of its estimate.
pub struct Sigma<S: Simd> {
    pub value: Lanes<S>,
    pub moves: Scale,
    df: f32,
    slope_noise: f32,
    mean_noise: f32,
}

/// The part of the model that summary data lack.
pub struct Nuisance<S: Simd> {
    pub intercepts: Level<S>,
    pub sigmas: Vec<Sigma<S>>,
    /// In units of the intercept over the slope. Empty if x is centred in every study.
    pub mean_x: Vec<f32>,
    outcomes: Vec<MeanOutcome<S>>,
    pub period: usize,
}

impl<S: Simd> Nuisance<S> {
    #[inline(always)]
    pub fn new(
        simd: S,
        random: &mut Random<S>,
        studies: &[Study],
        [alpha, tau_alpha, sigma]: [Prior; 3],
        slopes: &mut Level<S>,
    ) -> (Self, Vec<Column>) {
        let mean_se = |study: &Study| study.sigma / study.n.sqrt();
        let intercept =
            |s: &Study| (s.mean_y - s.mean_x * s.estimate, mean_se(s).hypot(s.mean_x * s.se));
        let measured: Vec<_> = studies.iter().map(intercept).collect();
        let mut intercepts = Level::new(simd, random, &measured, alpha, tau_alpha);
        let unit = intercepts.frame.unit;
        let mut sigmas = Vec::with_capacity(studies.len());
        for ((study, slope), intercept) in
            studies.iter().zip(&slopes.members).zip(&mut intercepts.members)
        {
            let prior = Prior { loc: sigma.loc / study.sigma, scale: sigma.scale / study.sigma };
            let from_data = Bump::new(1.0, (2.0 * study.df).sqrt().recip());
            let mean_noise = size(mean_se(study) / unit).powi(2);
            intercept.noise = splat(simd, mean_noise);
            sigmas.push(Sigma {
                value: splat(simd, 1.0),
                moves: Scale::new(prior, from_data),
                df: study.df as f32,
                slope_noise: slope.noise[0],
                mean_noise,
            });
        }
        let centred = studies.iter().all(|study| study.mean_x == 0.0);
        let lazy = centred && studies.iter().all(|study| study.df >= LAZY_DF);
        let mean_x = studies
            .iter()
            .filter(|_| !centred)
            .map(|s| (s.mean_x * slopes.frame.unit / unit) as f32);
        let mut columns = intercepts.columns(&measured);
        columns.extend(studies.iter().map(|study| Column { origin: 0.0, unit: study.sigma }));
        let period = if lazy { LAZY_PERIOD } else { 1 };
        (Self { intercepts, sigmas, mean_x: mean_x.collect(), outcomes: vec![], period }, columns)
    }

    #[inline(always)]
    pub fn step_coupled(
        &mut self,
        random: &mut Random<S>,
        slopes: &mut Level<S>,
        iteration: usize,
    ) {
        let Self { intercepts, mean_x, outcomes, .. } = self;
        let (mut current, _) = evidence::coupled(
            (slopes, slopes.spreads),
            (intercepts, intercepts.spreads),
            mean_x,
            outcomes,
        );
        slopes.spreads = move_spreads(
            random,
            slopes,
            (iteration, 1),
            &mut current,
            #[inline(always)]
            |spreads| {
                evidence::coupled(
                    (slopes, spreads),
                    (intercepts, intercepts.spreads),
                    mean_x,
                    outcomes,
                )
                .0
            },
        );
        intercepts.spreads = move_spreads(
            random,
            intercepts,
            (iteration, 1),
            &mut current,
            #[inline(always)]
            |spreads| {
                evidence::coupled((slopes, slopes.spreads), (intercepts, spreads), mean_x, outcomes)
                    .0
            },
        );
        let (beta, pooled) = evidence::coupled(
            (slopes, slopes.spreads),
            (intercepts, intercepts.spreads),
            mean_x,
            outcomes,
        );
        let (z_beta, z_alpha) = random.normals();
        slopes.mean = beta.variance.sqrt().mul_add(z_beta, beta.mean);
        intercepts.mean =
            pooled.value - pooled.lever * slopes.mean + z_alpha / pooled.weight.sqrt();

        let slope_between = slopes.spreads.tau * slopes.spreads.tau;
        let intercept_between = intercepts.spreads.tau * intercepts.spreads.tau;
        let (slope_inverse, intercept_inverse) = (1.0 / slope_between, 1.0 / intercept_between);
        for ((slope, intercept), &x) in
            slopes.members.iter_mut().zip(&mut intercepts.members).zip(mean_x.iter())
        {
            // The slope given its own estimate, and then given the study's mean outcome too.
            let gap = slope.estimate - slopes.mean;
            let spread = slope_between * slope.mixing;
            let weight = 1.0 / (spread + slope.noise);
            let (pull, trust) = (slope.noise * weight, spread * weight);
            let variance = pull * spread;
            let noise = intercept_between.mul_add(intercept.mixing, intercept.noise);
            let gain = variance / variance.mul_add(x * x, noise);
            let intercept_gap = intercept.estimate - intercepts.mean;
            let (z_slope, z_intercept) = random.normals();
            let change = (gain * noise)
                .sqrt()
                .mul_add(z_slope, gain * x * (pull * gap).mul_add(x, intercept_gap));
            slope.offset = change - pull * gap;
            slope.redraw_mixing(random, trust.mul_add(gap, change), slope_inverse);
            let deviation =
                intercept.draw(intercept_gap - slope.offset * x, intercept_between, z_intercept);
            intercept.offset -= slope.offset * x;
            intercept.redraw_mixing(random, deviation, intercept_inverse);
        }
        slopes.redraw_prior_variance(random);
        intercepts.redraw_prior_variance(random);
    }

    /// With each study's own slope and intercept integrated out, so that a sigma that few rows
    /// measure can move far in one step.
    #[inline(always)]
    pub fn move_sigmas(&mut self, random: &mut Random<S>, slopes: &mut Level<S>, iteration: usize) {
        let intercepts = &mut self.intercepts;
        let slope_between = slopes.spreads.tau * slopes.spreads.tau;
        let intercept_between = intercepts.spreads.tau * intercepts.spreads.tau;
        let members = slopes.members.iter_mut().zip(&mut intercepts.members);
        for (index, (sigma, (slope, intercept))) in self.sigmas.iter_mut().zip(members).enumerate()
        {
            let proposal = if iteration.is_multiple_of(2) {
                sigma.moves.walk(random, sigma.value)
            } else {
                sigma.moves.guess(random, sigma.value)
            };
            let (from, to) = (sigma.value, proposal.value);
            // Each log is taken near 1, and the difference of squares is factored, to keep digits.
            let precision_drop = (to - from) * (to + from) / ((to * from) * (to * from));
            let mut gain = (precision_drop * 0.5 - (ln(to) - ln(from))) * sigma.df;

            let x = self.mean_x.get(index).copied().unwrap_or(0.0);
            let (gap, spread) = (slope.estimate - slopes.mean, slope_between * slope.mixing);
            for (value, sign) in [(from, 0.5), (to, -0.5)] {
                let noise = value * value * sigma.slope_noise;
                let lever = noise / (spread + noise) * x;
                let own =
                    intercept_between.mul_add(intercept.mixing, value * value * sigma.mean_noise);
                let variance = (lever * x).mul_add(spread, own);
                let outcome = lever.mul_add(gap, intercept.estimate - intercepts.mean);
                let misfit = gap * gap / (spread + noise) + outcome * outcome / variance;
                gain += (Product::of(spread + noise).times(variance).ln() + misfit) * sign;
            }
            sigma.value = accept(random, proposal.odds, gain).select(to, from);
            slope.noise = sigma.value * sigma.value * sigma.slope_noise;
            intercept.noise = sigma.value * sigma.value * sigma.mean_noise;
        }
    }
}
