//! A partially collapsed Gibbs sampler for the hierarchical model.
//!
//! An iteration moves the sigmas and then the spreads by Metropolis, with locations integrated out,
//! draws all locations exactly, and draws the mixing variables given the locations.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::correlated::Errors;
use super::evidence::{self, Evidence, MeanOutcome};
use super::level::{Level, Spreads};
use super::moves::{Bump, Scale, accept, size};
use super::{Chains, Column, Prior, Study, Triplet};
use crate::simd::math::{Product, ln, splat};
use crate::simd::random::Random;
use crate::simd::{LANES, Lanes};

const WARM_UP: usize = 32;
/// Where chains must also share themselves out among several modes.
const LONG_WARM_UP: usize = 128;
/// With this many degrees of freedom, and x centred, the sigmas and intercepts barely move the
/// slopes. Unless they are recorded, they are then updated only once in `LAZY_PERIOD` iterations.
const LAZY_DF: f64 = 30.0;
const LAZY_PERIOD: usize = 7;
/// From here tau is the slowest parameter, and a move of it costs little beside drawing the studies.
const MANY_STUDIES: usize = 64;

/// A study's residual SD, in units of its estimate.
struct Sigma<S: Simd> {
    value: Lanes<S>,
    moves: Scale,
    df: f32,
    slope_noise: f32,
    mean_noise: f32,
}

/// The part of the model that summary data lack.
struct Nuisance<S: Simd> {
    intercepts: Level<S>,
    sigmas: Vec<Sigma<S>>,
    /// In units of the intercept over the slope. Empty if x is centred in every study.
    mean_x: Vec<f32>,
    outcomes: Vec<MeanOutcome<S>>,
    period: usize,
}

pub struct Hierarchical<S: Simd> {
    simd: S,
    random: Random<S>,
    iteration: usize,
    slopes: Level<S>,
    nuisance: Option<Nuisance<S>>,
    errors: Option<Errors<S>>,
    columns: Vec<Column>,
}

impl<S: Simd> Hierarchical<S> {
    #[simd]
    pub fn new(simd: S, triplet: &Triplet, record_nuisance: bool) -> Self {
        let mut random = Random::new(simd, triplet.seed, 0);
        let measured: Vec<_> =
            triplet.studies.iter().map(|study| (study.estimate, study.se)).collect();
        let mut slopes = Level::new(simd, &mut random, &measured, triplet.beta, triplet.tau_beta);
        let mut columns = level_columns(&slopes, &measured);
        columns.insert(measured.len(), slopes.frame);
        let mut nuisance = None;
        if let Some(priors) = triplet.nuisance {
            let (mut part, its_columns) =
                Nuisance::new(simd, &mut random, triplet.studies, priors, &mut slopes);
            if record_nuisance {
                part.period = 1;
                columns.extend(its_columns);
            }
            nuisance = Some(part);
        }
        let modes = slopes.jumps.is_some()
            || slopes.tau_moves.wide
            || nuisance.as_ref().is_some_and(|part| {
                !part.mean_x.is_empty() || part.sigmas.iter().any(|sigma| sigma.moves.wide)
            });
        let errors = triplet.correlation().map(|correlation| Errors::new(&correlation, &slopes));
        let mut chains = Self { simd, random, iteration: 0, slopes, nuisance, errors, columns };
        let warm_up = if modes || record_nuisance { LONG_WARM_UP } else { WARM_UP };
        chains.run(simd, warm_up, &mut []);
        chains
    }

    #[simd]
    #[inline(never)]
    fn run(&mut self, simd: S, iterations: usize, rows: &mut [f32]) {
        let mut random = self.random;
        let width = self.columns.len() * LANES;
        let mut pending = rows.chunks_exact_mut(width);
        for _ in 0..iterations {
            self.step(&mut random);
            if let Some(row) = pending.next() {
                self.record(row);
            }
        }
        // In a loop of its own no draw of `beta_new` waits for another, which is faster.
        for row in rows.chunks_exact_mut(width) {
            if let [beta, beta_new, tau, ..] =
                &mut row.as_chunks_mut::<LANES>().0[self.slopes.members.len()..]
            {
                let (beta, tau) =
                    (Lanes::load_array_ref(simd, beta), Lanes::load_array_ref(simd, tau));
                *beta_new = *tau.mul_add(random.student_t(3.0), beta);
            }
        }
        self.random = random;
    }

    #[inline(always)]
    fn step(&mut self, random: &mut Random<S>) {
        self.iteration += 1;
        let iteration = self.iteration;
        if let Some(errors) = &mut self.errors {
            return step_correlated(self.simd, random, &mut self.slopes, errors, iteration);
        }
        let mut due =
            self.nuisance.as_mut().filter(|part| part.period == 1 || iteration % LAZY_PERIOD == 1);
        if let Some(part) = &mut due {
            part.move_sigmas(random, &mut self.slopes, iteration);
        }
        match &mut due {
            Some(part) if !part.mean_x.is_empty() => {
                part.step_coupled(random, &mut self.slopes, iteration)
            }
            part => {
                let intercepts = part.as_mut().map(|part| &mut part.intercepts);
                for level in std::iter::once(&mut self.slopes).chain(intercepts) {
                    step_alone(random, level, iteration);
                }
            }
        }
    }

    #[inline(always)]
    fn record(&self, row: &mut [f32]) {
        let mut cells = row.as_chunks_mut::<LANES>().0.iter_mut();
        let slopes = &self.slopes;
        for (member, cell) in slopes.members.iter().zip(&mut cells) {
            *cell = *slopes.recorded(member);
        }
        for (value, cell) in [slopes.mean, slopes.mean, slopes.spreads.tau].iter().zip(&mut cells) {
            *cell = **value;
        }
        if let Some(part) = self.nuisance.as_ref().filter(|_| cells.len() > 0) {
            let level = &part.intercepts;
            let values = level
                .members
                .iter()
                .map(|member| level.recorded(member))
                .chain([level.mean, level.spreads.tau]);
            for (value, cell) in
                values.chain(part.sigmas.iter().map(|sigma| sigma.value)).zip(cells)
            {
                *cell = *value;
            }
        }
    }
}

impl<S: Simd> Chains for Hierarchical<S> {
    fn columns(&self) -> &[Column] {
        &self.columns
    }

    fn fill(&mut self, rows: &mut [f32]) {
        self.run(self.simd, rows.len() / (self.columns.len() * LANES), rows);
    }
}

/// The frames of a level's members, its mean and its tau.
fn level_columns<S: Simd>(level: &Level<S>, measured: &[(f64, f64)]) -> Vec<Column> {
    let members = measured.iter().zip(&level.members).map(|(&(origin, _), member)| {
        if member.remote { Column { origin, ..level.frame } } else { level.frame }
    });
    members.chain([level.frame, Column { origin: 0.0, ..level.frame }]).collect()
}

/// Metropolis moves of one level's spreads. `current` follows them.
#[inline(always)]
fn move_spreads<S: Simd>(
    random: &mut Random<S>,
    level: &Level<S>,
    (iteration, steps): (usize, usize),
    current: &mut Evidence<S>,
    mut evidence: impl FnMut(Spreads<S>) -> Evidence<S>,
) -> Spreads<S> {
    let mut spreads = level.spreads;
    let moves = &level.tau_moves;
    for round in 0..steps + usize::from(level.jumps.is_some()) {
        let mut prior_variance = spreads.prior_variance;
        let mut gain = -current.log_likelihood;
        let tau = match level.jumps.as_ref().filter(|_| round == steps) {
            Some(jumps) => {
                let sd = jumps.prior_sd.propose(random, prior_variance.sqrt());
                let (before, after) = (1.0 / prior_variance, 1.0 / (sd.value * sd.value));
                let mut tau = moves.weigh(jumps.tau.propose(random, spreads.tau), spreads.tau);
                // The SD's prior density is sd^-4 exp(-1.5 scale^2 / sd^2).
                let ratio = after * prior_variance;
                tau.odds *= sd.odds * ratio * ratio;
                gain += (before - after) * (1.5 * level.scale * level.scale);
                prior_variance = sd.value * sd.value;
                tau
            }
            None if (iteration + round).is_multiple_of(2) => moves.walk(random, spreads.tau),
            None => moves.guess(random, spreads.tau),
        };
        let proposed = evidence(Spreads { tau: tau.value, prior_variance });
        let accepted = accept(random, tau.odds, gain + proposed.log_likelihood)
            & tau.value.simd_ge(size(0.0) / 1e4);
        current.replace(accepted, proposed);
        spreads.tau = accepted.select(tau.value, spreads.tau);
        spreads.prior_variance = accepted.select(prior_variance, spreads.prior_variance);
    }
    spreads
}

#[inline(always)]
fn step_alone<S: Simd>(random: &mut Random<S>, level: &mut Level<S>, iteration: usize) {
    let mut current = evidence::alone(level, level.spreads);
    let steps = if level.members.len() >= MANY_STUDIES { 3 } else { 1 };
    level.spreads = move_spreads(
        random,
        level,
        (iteration, steps),
        &mut current,
        #[inline(always)]
        |spreads| evidence::alone(level, spreads),
    );
    let (z, spare) = random.normals();
    level.mean = current.variance.sqrt().mul_add(z, current.mean);
    level.draw_members(random, spare);
    level.redraw_prior_variance(random);
}

#[simd]
#[inline(never)]
fn step_correlated<S: Simd>(
    _simd: S,
    random: &mut Random<S>,
    level: &mut Level<S>,
    errors: &mut Errors<S>,
    iteration: usize,
) {
    let mut current = errors.evidence(level, level.spreads);
    level.spreads = move_spreads(
        random,
        level,
        (iteration, 1),
        &mut current,
        #[inline(always)]
        |spreads| errors.evidence(level, spreads),
    );
    level.mean = current.variance.sqrt().mul_add(random.normals().0, current.mean);
    errors.draw_members(level, random);
    level.redraw_prior_variance(random);
}

impl<S: Simd> Nuisance<S> {
    #[inline(always)]
    fn new(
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
        let mut columns = level_columns(&intercepts, &measured);
        columns.extend(studies.iter().map(|study| Column { origin: 0.0, unit: study.sigma }));
        let period = if lazy { LAZY_PERIOD } else { 1 };
        (Self { intercepts, sigmas, mean_x: mean_x.collect(), outcomes: vec![], period }, columns)
    }

    #[inline(always)]
    fn step_coupled(&mut self, random: &mut Random<S>, slopes: &mut Level<S>, iteration: usize) {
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
    fn move_sigmas(&mut self, random: &mut Random<S>, slopes: &mut Level<S>, iteration: usize) {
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
