//! A partially collapsed Gibbs sampler for the hierarchical model.
//!
//! An iteration moves the sigmas and then the spreads by Metropolis, with locations integrated out,
//! draws all locations exactly, and draws the mixing variables given the locations. The steps are
//! numbered in "One sweep" of `docs/derivations.md`.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::correlated::Errors;
use super::level::{GENERATIVE, Level, Measured};
use super::nuisance::Nuisance;
use super::steps::{step_alone, step_correlated};
use super::{Cell, Chains, Column, Purpose, Triplet};
use crate::simd::Lanes;
use crate::simd::random::Random;
use crate::simd::variates::Variates;

/// Chains start near the posterior and forget their start in a few sweeps.
const WARM_UP: usize = 32;
/// Among few studies, and with one mode, they forget it sooner.
const SHORT_WARM_UP: usize = 16;
/// Where chains must also share themselves out among several modes.
const LONG_WARM_UP: usize = 64;
/// Where the draws are kept, warm-up is a small part of the cost.
const KEPT_WARM_UP: usize = 128;
/// A tabled variate's distribution is off by up to 6e-5, which must stay far below the MCSE.
const LEAST_MCSE_FOR_TABLES: f64 = 0.003;
/// Among more studies tau mixes slowly, and a second draw at the same tau adds little.
const MOST_STUDIES_FOR_SPARES: usize = 6;

pub struct Hierarchical<S: Simd> {
    simd: S,
    random: Random<S>,
    iteration: usize,
    slopes: Level<S>,
    nuisance: Option<Nuisance<S>>,
    errors: Option<Errors<S>>,
    columns: Vec<Column>,
    /// Whether a sweep records a second draw of the locations, which costs far less than a sweep.
    spares: bool,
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
        let rough = matches!(purpose, Purpose::Counting { mcse } if mcse >= LEAST_MCSE_FOR_TABLES);
        random.tables = rough.then(|| Variates::new(triplet.seed, 0));
        let has_few_studies = studies.len() <= MOST_STUDIES_FOR_SPARES;
        let mixes_fast = !slow_to_settle && has_few_studies && slopes.loner.is_none();
        let spares = rough && mixes_fast && errors.is_none();
        let mut chains =
            Self { simd, random, iteration: 0, slopes, nuisance, errors, columns, spares };
        let warm_up = match purpose {
            Purpose::Keeping => KEPT_WARM_UP,
            _ if slow_to_settle => LONG_WARM_UP,
            _ if spares => SHORT_WARM_UP,
            _ => WARM_UP,
        };
        chains.run(simd, warm_up, &mut []);
        chains
    }

    /// Makes as many sweeps as fill `rows`, and `unrecorded` more.
    #[simd]
    #[inline(never)]
    fn run(&mut self, simd: S, unrecorded: usize, rows: &mut [Cell]) {
        let mut random = self.random.clone();
        let width = self.columns.len();
        let spare_width = if self.spares { width } else { 0 };
        let sweeps = unrecorded + rows.len() / (spare_width + width);
        let mut pending = rows.chunks_exact_mut(spare_width + width);
        for _ in 0..sweeps {
            let (spare_row, row) =
                pending.next().map(|rows| rows.split_at_mut(spare_width)).unzip();
            self.step(&mut random, spare_row.filter(|_| self.spares));
            if let Some(row) = row {
                self.record(row);
            }
        }
        // In a loop of its own no draw of `beta_new` waits for another, which is faster.
        for row in rows.chunks_exact_mut(width) {
            // Equation 19. `record` has left `beta` in the place of `beta_new`.
            if let [beta, beta_new, tau, ..] = &mut row[self.slopes.members.len()..] {
                let (beta, tau) =
                    (Lanes::load_array_ref(simd, beta), Lanes::load_array_ref(simd, tau));
                *beta_new = *tau.mul_add(random.student_t_3(), beta);
            }
        }
        self.random = random;
    }

    /// One sweep.
    #[inline(always)]
    fn step(&mut self, random: &mut Random<S>, mut spare_row: Option<&mut [Cell]>) {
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
                    step_alone(random, level, iteration, spare_row.take());
                }
            }
        }
    }

    /// Writes one row in the order of `PARAMETERS`, as far as it has columns.
    #[inline(always)]
    fn record(&self, row: &mut [Cell]) {
        self.slopes.record(row);
        let cells = &mut row[self.slopes.members.len() + GENERATIVE..];
        if let Some(part) = self.nuisance.as_ref().filter(|_| !cells.is_empty()) {
            let level = &part.intercepts;
            let values = level
                .members
                .iter()
                .map(|member| member.recorded(level.mean))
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
        self.run(self.simd, 0, rows.as_chunks_mut().0);
    }
}
