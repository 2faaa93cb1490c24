//! The intercepts and residual SDs, and their moves.

use fearless_simd::prelude::*;

use super::evidence::{self, Coupled, MeanOutcome};
use super::level::{Level, Measured, Spreads};
use super::moves::{Bump, Scale, accept, size};
use super::steps::move_spreads;
use super::{Column, Prior, Regression, Regressions, Study};
use crate::simd::Lanes;
use crate::simd::math::{Product, ln, splat};
use crate::simd::random::Random;

/// With this many degrees of freedom, and x centred, the sigmas and intercepts barely move the
/// slopes. Unless they are recorded, they are then updated only once in `LAZY_PERIOD` iterations.
const LAZY_DF: f64 = 30.0;
/// It is odd, so that the updates still alternate between walks and guesses.
const LAZY_PERIOD: usize = 7;

/// A study's residual SD, in units of its estimate.
pub struct Sigma<S: Simd> {
    pub value: Lanes<S>,
    pub moves: Scale,
    df: f32,
    /// The sampling variances of the slope and the mean outcome when `value` is 1.
    slope_noise: f32,
    mean_noise: f32,
}

/// The part of the model that summary data lack.
pub struct Nuisance<S: Simd> {
    pub intercepts: Level<S>,
    pub sigmas: Vec<Sigma<S>>,
    /// In units of the intercept over the slope. Empty if x is centred in every study.
    mean_x: Vec<f32>,
    outcomes: Vec<MeanOutcome<S>>,
    /// Whether some sweeps leave this part alone (equation 29).
    pub lazy: bool,
}

impl<S: Simd> Nuisance<S> {
    #[inline(always)]
    pub fn new(
        simd: S,
        random: &mut Random<S>,
        studies: &[Study],
        regressions: &Regressions,
        slopes: &mut Level<S>,
    ) -> (Self, Vec<Column>) {
        let Regressions { studies: fits, alpha, tau_alpha, sigma } = regressions;
        let mean_se = |fit: &Regression| fit.residual_sd / fit.n.sqrt();
        let intercept = |(study, fit): (&Study, &Regression)| Measured {
            estimate: fit.mean_y - fit.mean_x * study.estimate,
            se: mean_se(fit).hypot(fit.mean_x * study.se),
        };
        let measured: Vec<_> = studies.iter().zip(fits).map(intercept).collect();
        let mut intercepts = Level::new(simd, random, &measured, *alpha, *tau_alpha);
        let unit = intercepts.frame.unit;

        let mut sigmas = Vec::with_capacity(studies.len());
        for (index, (study, fit)) in studies.iter().zip(fits).enumerate() {
            let prior =
                Prior { loc: sigma.loc / fit.residual_sd, scale: sigma.scale / fit.residual_sd };
            // By equation 2, sigma has a relative SD of about 1 / sqrt(2 df).
            let from_data = Bump::new(1.0, (2.0 * study.df).sqrt().recip());
            let mean_noise = size(mean_se(fit) / unit).powi(2);
            intercepts.members[index].noise = splat(simd, mean_noise);
            sigmas.push(Sigma {
                value: splat(simd, 1.0),
                moves: Scale::new(prior, from_data),
                df: study.df as f32,
                slope_noise: slopes.members[index].noise[0],
                mean_noise,
            });
        }

        let centred = fits.iter().all(|fit| fit.mean_x == 0.0);
        let lazy = centred && studies.iter().all(|study| study.df >= LAZY_DF);
        let in_frames = |fit: &Regression| (fit.mean_x * slopes.frame.unit / unit) as f32;
        let mean_x = if centred { vec![] } else { fits.iter().map(in_frames).collect() };
        let mut columns = intercepts.columns(&measured);
        columns.extend(fits.iter().map(|fit| Column { origin: 0.0, unit: fit.residual_sd }));
        (Self { intercepts, sigmas, mean_x, outcomes: vec![], lazy }, columns)
    }

    /// Whether the intercepts inform the slopes, as they do unless x is centred.
    #[inline(always)]
    pub fn is_coupled(&self) -> bool {
        !self.mean_x.is_empty()
    }

    #[inline(always)]
    pub fn is_due(&self, iteration: usize) -> bool {
        !self.lazy || iteration % LAZY_PERIOD == 1
    }

    /// Steps 2 to 5 of the sweep, for both levels together.
    #[inline(always)]
    pub fn step_coupled(
        &mut self,
        random: &mut Random<S>,
        slopes: &mut Level<S>,
        iteration: usize,
    ) {
        let Coupled { beta, pooled } = self.move_both_spreads(random, slopes, iteration);
        let (z_beta, z_alpha) = random.normals();
        slopes.mean = beta.draw_mean(z_beta);
        // Equation 12.
        self.intercepts.mean =
            pooled.value - pooled.lever * slopes.mean + z_alpha / pooled.weight.sqrt();
        self.draw_both_members(random, slopes);
        slopes.redraw_prior_variance(random);
        self.intercepts.redraw_prior_variance(random);
    }

    /// Moves the slopes' spreads and then the intercepts'. Returns the evidence where they end.
    #[inline(always)]
    fn move_both_spreads(
        &mut self,
        random: &mut Random<S>,
        slopes: &mut Level<S>,
        iteration: usize,
    ) -> Coupled<S> {
        let Self { intercepts, mean_x, outcomes, .. } = self;
        let (mut slope_spreads, mut intercept_spreads) = (slopes.spreads, intercepts.spreads);
        let mut at = {
            #[inline(always)]
            |of_slopes: Spreads<S>, of_intercepts: Spreads<S>| {
                evidence::coupled(
                    (slopes, of_slopes),
                    (intercepts, of_intercepts),
                    mean_x,
                    outcomes,
                )
            }
        };
        let mut current = at(slope_spreads, intercept_spreads).beta;
        slope_spreads = move_spreads(
            random,
            slopes,
            iteration,
            1,
            &mut current,
            #[inline(always)]
            |proposed| at(proposed, intercept_spreads).beta,
        );
        intercept_spreads = move_spreads(
            random,
            intercepts,
            iteration,
            1,
            &mut current,
            #[inline(always)]
            |proposed| at(slope_spreads, proposed).beta,
        );
        let found = at(slope_spreads, intercept_spreads);
        (slopes.spreads, intercepts.spreads) = (slope_spreads, intercept_spreads);
        found
    }

    /// Draws each study's slope and intercept, and their mixing variables.
    #[inline(always)]
    fn draw_both_members(&mut self, random: &mut Random<S>, slopes: &mut Level<S>) {
        let Self { intercepts, mean_x, .. } = self;
        let slope_between = slopes.spreads.tau * slopes.spreads.tau;
        let intercept_between = intercepts.spreads.tau * intercepts.spreads.tau;
        let (slope_inverse, intercept_inverse) = (1.0 / slope_between, 1.0 / intercept_between);
        for ((slope, intercept), &x) in
            slopes.members.iter_mut().zip(&mut intercepts.members).zip(mean_x.iter())
        {
            // Equation 15: the slope given its own estimate.
            let gap = slope.estimate - slopes.mean;
            let spread = slope_between * slope.mixing;
            let weight = 1.0 / (spread + slope.noise);
            let (pull, trust) = (slope.noise * weight, spread * weight);
            let variance = pull * spread;

            // Equation 16: the slope given the study's mean outcome too.
            let noise = intercept_between.mul_add(intercept.mixing, intercept.noise);
            let gain = variance / variance.mul_add(x * x, noise);
            let intercept_gap = intercept.estimate - intercepts.mean;
            let (z_slope, z_intercept) = random.normals();
            let change = (gain * noise)
                .sqrt()
                .mul_add(z_slope, gain * x * (pull * gap).mul_add(x, intercept_gap));
            slope.offset = change - pull * gap;
            slope.redraw_mixing(random, trust.mul_add(gap, change), slope_inverse);

            // Equation 17: the intercept given the slope.
            let deviation =
                intercept.draw(intercept_gap - slope.offset * x, intercept_between, z_intercept);
            intercept.offset -= slope.offset * x;
            intercept.redraw_mixing(random, deviation, intercept_inverse);
        }
    }

    /// Step 1 of the sweep, by equation 28. Each study's own slope and intercept are integrated
    /// out, so that a sigma that few rows measure can move far in one step.
    #[inline(always)]
    pub fn move_sigmas(&mut self, random: &mut Random<S>, slopes: &mut Level<S>, iteration: usize) {
        let intercepts = &mut self.intercepts;
        let slope_between = slopes.spreads.tau * slopes.spreads.tau;
        let intercept_between = intercepts.spreads.tau * intercepts.spreads.tau;
        let members = slopes.members.iter_mut().zip(&mut intercepts.members);
        for (index, (sigma, (slope, intercept))) in self.sigmas.iter_mut().zip(members).enumerate()
        {
            let proposal = sigma.moves.propose(random, sigma.value, iteration);
            let (from, to) = (sigma.value, proposal.value);
            // Equation 2. Each log is taken near 1, and the difference of squares is factored, to
            // keep digits.
            let precision_drop = (to - from) * (to + from) / ((to * from) * (to * from));
            let mut gain = (precision_drop * 0.5 - (ln(to) - ln(from))) * sigma.df;

            // The study's two measurements of equations 10 and 11, at the old sigma and the new.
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
