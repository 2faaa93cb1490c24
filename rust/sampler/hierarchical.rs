//! A partially collapsed Gibbs sampler for the hierarchical model.
//!
//! An iteration moves the sigmas and then the spreads by Metropolis, with locations integrated out,
//! draws all locations exactly, and draws the mixing variables given the locations. The steps are
//! numbered in "One sweep" of `docs/derivations.md`.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::correlated::Errors;
use super::level::{Level, Measured};
use super::moves::DF;
use super::nuisance::Nuisance;
use super::steps::{step_alone, step_correlated};
use super::{Chains, Column, Purpose, Triplet};
use crate::simd::random::Random;
use crate::simd::{LANES, Lanes};

/// Chains start near the posterior and forget their start in a few sweeps.
const WARM_UP: usize = 32;
/// Where chains must also share themselves out among several modes, or their draws are kept.
const LONG_WARM_UP: usize = 128;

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
    pub(super) fn new(simd: S, triplet: &Triplet, purpose: Purpose) -> Self {
        let mut random = Random::new(simd, triplet.seed, 0);
        let studies = triplet.studies;
        let measured: Vec<_> = studies
            .iter()
            .map(|study| Measured { estimate: study.estimate, se: study.se })
            .collect();
        let mut slopes = Level::new(simd, &mut random, &measured, triplet.beta, triplet.tau_beta);
        let mut columns = slopes.columns(&measured);
        // `beta_new` shares the frame of `beta`, and stands beside it.
        columns.insert(studies.len(), slopes.frame);
        let mut nuisance = None;
        if let Some(regressions) = &triplet.regressions {
            let (mut part, its_columns) =
                Nuisance::new(simd, &mut random, studies, regressions, &mut slopes);
            if purpose == Purpose::Keeping {
                part.lazy = false;
                columns.extend(its_columns);
            }
            nuisance = Some(part);
        }
        let slow_to_settle = slopes.jumps.is_some()
            || slopes.tau_moves.wide
            || nuisance.as_ref().is_some_and(|part| {
                part.is_coupled() || part.sigmas.iter().any(|sigma| sigma.moves.wide)
            });
        let errors = triplet.correlation().map(|correlation| Errors::new(&correlation, &slopes));
        let mut chains = Self { simd, random, iteration: 0, slopes, nuisance, errors, columns };
        let long = slow_to_settle || purpose == Purpose::Keeping;
        let warm_up = if long { LONG_WARM_UP } else { WARM_UP };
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
            // Equation 19. `record` has left `beta` in the place of `beta_new`.
            if let [beta, beta_new, tau, ..] =
                &mut row.as_chunks_mut::<LANES>().0[self.slopes.members.len()..]
            {
                let (beta, tau) =
                    (Lanes::load_array_ref(simd, beta), Lanes::load_array_ref(simd, tau));
                *beta_new = *tau.mul_add(random.student_t(DF), beta);
            }
        }
        self.random = random;
    }

    /// One sweep.
    #[inline(always)]
    fn step(&mut self, random: &mut Random<S>) {
        self.iteration += 1;
        let iteration = self.iteration;
        if let Some(errors) = &mut self.errors {
            return step_correlated(self.simd, random, &mut self.slopes, errors, iteration);
        }
        let mut due = self.nuisance.as_mut().filter(|part| part.is_due(iteration));
        if let Some(part) = &mut due {
            part.move_sigmas(random, &mut self.slopes, iteration);
        }
        match &mut due {
            Some(part) if part.is_coupled() => {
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

    /// Writes one row in the order of `PARAMETERS`, as far as it has columns.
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
