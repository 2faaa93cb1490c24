//! Sampling and counting in one loop, for a triplet of a batch.
//!
//! The chains advance 32 iterations at a time, which makes one word of bits for each column and
//! chain. A block is a run of such words from one chain.

use std::sync::atomic::{AtomicBool, Ordering};

use fearless_simd::{Level, dispatch, prelude::*};
use fearless_simd_macros::simd;

use super::effects::{Effect, KeptDraws};
use super::rhat::Rhat;
use super::{Analysis, Chains, Purpose, Triplet, start};
use crate::counting::WORD;
use crate::counting::classify::{self, Finite};
use crate::counting::events::{Query, Signs, Words};
use crate::counting::moments::{Dependence, Moments, Shares};
use crate::counting::pairs::Pairs;
use crate::counting::tally::Tally;
use crate::simd::LANES;

/// For sixteen short chains; it asks for about ten effective draws in each.
const RHAT_LIMIT: f64 = 1.05;
/// A triplet gets at most this many times the draws of its first look.
const PATIENCE: usize = 64;
/// The variance of a draw of an event is largest when its probability is one half.
const LARGEST_VARIANCE: f64 = 0.25;
/// Two blocks from each of the sixteen chains are the 32 that estimate an error well enough.
const FIRST_BLOCKS: usize = 2;
/// The first look comes at this multiple of what independent draws would need, where most
/// triplets are done.
const FIRST_LOOK: f64 = 1.2;
/// The words in the shortest block, which must still outlast the autocorrelation.
const LEAST_BLOCK: usize = 2;
/// A further round aims this much past the goal, since the error is itself an estimate.
const MARGIN: f64 = 1.05;
/// A further round adds at least one part in this many, so that there are few looks.
const LEAST_GROWTH: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Status {
    Ok,
    McseNotMet,
    NotConverged,
    NumericalFailure,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::McseNotMet => "mcse_not_met",
            Self::NotConverged => "not_converged",
            Self::NumericalFailure => "numerical_failure",
        }
    }
}

/// When to stop sampling.
#[derive(Clone, Copy)]
pub struct Precision {
    /// For every share without a condition.
    pub mcse: f64,
    /// Whether only the shares of `beta` and `beta_new` are held to it. Among many studies they get
    /// there long before the counts of studies do.
    pub generative_only: bool,
}

impl Precision {
    /// The words a chain at which independent draws would do.
    fn independent_words(self) -> f64 {
        LARGEST_VARIANCE / (self.mcse * self.mcse) / (LANES * WORD) as f64
    }
}

/// What is wanted of one triplet.
#[derive(Clone, Copy)]
pub struct Task<'a> {
    pub eps: f64,
    pub query: &'a Query,
    pub precision: Precision,
    /// Whether to fill `Outcome::effects`.
    pub effects: bool,
    /// Whether to fill `Outcome::pairs`.
    pub pairs: bool,
}

pub struct Outcome {
    pub shares: Shares,
    /// NaN for independent draws.
    pub rhat: f64,
    pub status: Status,
    pub effects: Vec<Effect>,
    pub pairs: Option<Pairs>,
}

pub fn score(
    level: Level,
    triplet: &Triplet,
    analysis: Analysis,
    task: Task,
    cancelled: &AtomicBool,
) -> Outcome {
    let words = task.precision.independent_words().ceil() as usize;
    let chains = start(level, triplet, analysis, Purpose::Counting { mcse: task.precision.mcse });
    dispatch!(level, simd => {
        let run = Run::new(simd, chains, task, cancelled);
        match analysis {
            Analysis::Hierarchical => sample_until_precise(simd, run, task),
            _ => sample_independent(simd, run, task, words),
        }
    })
}

#[simd]
fn sample_independent<S: Simd>(simd: S, mut run: Run<S>, task: Task, words: usize) -> Outcome {
    let mut sums = Sums::new(task, Dependence::Independent);
    run.add_blocks(simd, words, &mut sums);
    let status = if run.finite { Status::Ok } else { Status::NumericalFailure };
    sums.finish(simd, &*run.chains, status)
}

/// The stopping rule of equation 40.
#[simd]
fn sample_until_precise<S: Simd>(simd: S, mut run: Run<S>, task: Task) -> Outcome {
    let Precision { mcse, generative_only } = task.precision;
    let judged_entries = if generative_only { Query::GENERATIVE.end } else { usize::MAX };
    let first_look = FIRST_LOOK * task.precision.independent_words();

    // These three count the words of one chain.
    let mut block_length = ((first_look / FIRST_BLOCKS as f64).ceil() as usize).max(LEAST_BLOCK);
    let mut budget = FIRST_BLOCKS * block_length * PATIENCE;
    let mut counted = 0;
    let mut sums = Sums::new(task, Dependence::Chain);
    loop {
        let blocks = if counted == 0 { FIRST_BLOCKS } else { 1 };
        for _ in 0..blocks {
            run.add_blocks(simd, block_length, &mut sums);
            counted += block_length;
            budget = budget.saturating_sub(block_length);
        }

        let variance_ratio = (sums.moments.worst_mcse(judged_entries) / mcse).powi(2);
        let status = if !run.finite {
            Status::NumericalFailure
        } else if sums.rhat() > RHAT_LIMIT {
            Status::NotConverged
        } else if variance_ratio > 1.0 {
            Status::McseNotMet
        } else {
            Status::Ok
        };
        let settled = matches!(status, Status::Ok | Status::NumericalFailure);
        if settled || budget == 0 || run.cancelled.load(Ordering::Relaxed) {
            return sums.finish(simd, &*run.chains, status);
        }

        if status == Status::NotConverged && budget >= FIRST_BLOCKS * counted {
            // The chains had not met, so all of this was warm-up.
            sums = Sums::new(task, Dependence::Chain);
            block_length = counted;
            counted = 0;
        } else {
            let missing = (counted as f64 * (MARGIN * variance_ratio - 1.0)).ceil() as usize;
            block_length =
                missing.clamp(counted / LEAST_GROWTH, counted).max(LEAST_BLOCK).min(budget);
        }
    }
}

/// All that is remembered of the draws since warm-up.
struct Sums<'a> {
    moments: Moments<'a>,
    rhat: Option<Rhat>,
    kept: Option<KeptDraws>,
    pairs: Option<Pairs>,
}

impl<'a> Sums<'a> {
    fn new(task: Task<'a>, dependence: Dependence) -> Self {
        Self {
            moments: Moments::new(task.query, dependence),
            rhat: (dependence == Dependence::Chain).then(Rhat::default),
            kept: task.effects.then(|| KeptDraws::new(task.query.studies)),
            pairs: task.pairs.then(|| Pairs::new(task.query.studies)),
        }
    }

    #[inline(always)]
    fn rhat(&self) -> f64 {
        self.rhat.as_ref().map_or(f64::NAN, Rhat::worst)
    }

    #[inline(always)]
    fn finish<S: Simd>(self, simd: S, chains: &dyn Chains, status: Status) -> Outcome {
        Outcome {
            rhat: self.rhat(),
            shares: self.moments.finish(),
            status,
            effects: self
                .kept
                .map(|kept| kept.summarise(simd, chains.columns()))
                .unwrap_or_default(),
            pairs: self.pairs,
        }
    }
}

/// The chains, and the working space that turns their draws into counts.
struct Run<'a, S: Simd> {
    chains: Box<dyn Chains>,
    cancelled: &'a AtomicBool,
    finite: bool,
    /// (iteration, column, lane), for one word of iterations.
    rows: Vec<f32>,
    /// -eps and eps in each column's own frame.
    bounds: Vec<(f32, f32)>,
    signs: Vec<Signs<S>>,
    tally: Tally<'a, S>,
}

impl<'a, S: Simd> Run<'a, S> {
    #[inline(always)]
    fn new(simd: S, chains: Box<dyn Chains>, task: Task<'a>, cancelled: &'a AtomicBool) -> Self {
        let columns = chains.columns();
        let bounds =
            columns.iter().map(|column| (column.record(-task.eps), column.record(task.eps)));
        Self {
            cancelled,
            finite: true,
            rows: vec![0.0; WORD * columns.len() * LANES],
            bounds: bounds.collect(),
            signs: vec![Signs::null(simd); task.query.studies + ["beta", "beta_new"].len()],
            tally: Tally::new(simd, task.query),
            chains,
        }
    }

    /// Adds one block of `length` words from each chain.
    #[simd]
    fn add_blocks(&mut self, simd: S, length: usize, sums: &mut Sums) {
        let width = self.chains.columns().len();
        for _ in (0..length).take_while(|_| !self.cancelled.load(Ordering::Relaxed)) {
            self.chains.fill(&mut self.rows);
            if let Some(rhat) = &mut sums.rhat {
                rhat.add(simd, &self.rows, width);
            }
            if let Some(kept) = &mut sums.kept {
                kept.add(&self.rows, width);
            }
            let (cells, mut finite) = (self.rows.as_chunks().0, Finite::new(simd));
            for (column, (signs, &bounds)) in self.signs.iter_mut().zip(&self.bounds).enumerate() {
                *signs = classify::word(cells, (column, width), bounds, None, &mut finite);
            }
            self.finite &= finite.all();
            self.tally.add(simd, &self.signs, Words::splat(simd, u32::MAX));
            if let Some(pairs) = &mut sums.pairs {
                pairs.add(&self.signs);
            }
        }
        sums.moments.add(self.tally.blocks());
        self.tally.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::counting::events::{NEG, POS, Quantity};
    use crate::sampler::{Prior, Study};
    use crate::simd::available;

    /// Data that mirror one another about the prior's centre make `pos` and `neg` equally likely,
    /// and studies far more precise than the prior keep their own estimates.
    #[test]
    fn every_instruction_set_samples_a_known_posterior() {
        let study = |estimate| Study { key: 0, label: 0, estimate, se: 1e-3, df: f64::INFINITY };
        let prior = Prior { loc: 0.0, scale: 1.0 };
        let studies = [study(1.0 + 1e-3), study(-1.0 - 1e-3)];
        let triplet = Triplet {
            studies: &studies,
            seed: 1,
            beta: prior,
            tau_beta: prior,
            regressions: None,
            error_correlation: None,
        };
        let query = Query { studies: 2, ks: vec![2], originals: 0..0 };
        let precision = Precision { mcse: 0.005, generative_only: false };
        let task = Task { eps: 1.0, query: &query, precision, effects: false, pairs: false };
        for (name, level) in available() {
            let cancelled = AtomicBool::new(false);
            let outcome = score(level, &triplet, Analysis::Hierarchical, task, &cancelled);
            let first = |quantity| outcome.shares.value[query.entries(quantity).span.start];
            let (beta_pos, beta_neg) = (first(Quantity::Beta(POS)), first(Quantity::Beta(NEG)));
            assert_eq!(outcome.status, Status::Ok, "{name}");
            assert!((first(Quantity::Study(POS)) - 0.8413).abs() < 0.02, "{name}");
            assert!((beta_pos - beta_neg).abs() < 0.02 && beta_pos > 0.05, "{name}");
        }
    }
}
