//! Sampling and counting in one loop, which keeps no draws.

use std::sync::atomic::{AtomicBool, Ordering};

use fearless_simd::{Level, Simd, dispatch};
use fearless_simd_macros::simd;

use super::rhat::Rhat;
use super::{Analysis, Chains, Triplet, start};
use crate::counting::WORD;
use crate::counting::classify::{self, SLACK};
use crate::counting::events::Query;
use crate::counting::moments::{Dependence, Moments, Shares};
use crate::counting::tally::{Scratch, Tally};
use crate::simd::LANES;

/// For sixteen short chains; it asks for about ten effective draws in each.
const RHAT_LIMIT: f64 = 1.05;
/// A triplet gets at most this many times the draws of its first look.
const PATIENCE: usize = 64;

/// `Outcome::status` is an index into this.
pub const STATUSES: [&str; 4] = ["ok", "mcse_not_met", "not_converged", "numerical_failure"];

pub struct Outcome {
    pub shares: Shares,
    /// NaN for independent draws.
    pub rhat: f64,
    pub status: u8,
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

pub fn score(
    level: Level,
    triplet: &Triplet,
    analysis: Analysis,
    (eps, precision): (f64, Precision),
    query: &Query,
    cancelled: &AtomicBool,
) -> Outcome {
    let length = enough_words(precision.mcse).ceil() as usize * WORD;
    let chains = start(level, triplet, analysis, length, false);
    dispatch!(level, simd => sample(simd, Run::new(simd, chains, eps, query, cancelled), analysis, precision, query))
}

/// The words a chain at which independent draws would do.
fn enough_words(mcse: f64) -> f64 {
    0.25 / (mcse * mcse) / (LANES * WORD) as f64
}

#[simd]
fn sample<S: Simd>(
    simd: S,
    mut run: Run<S>,
    analysis: Analysis,
    Precision { mcse, generative_only }: Precision,
    query: &Query,
) -> Outcome {
    let enough = enough_words(mcse);
    if !matches!(analysis, Analysis::Hierarchical) {
        let mut moments = Moments::new(query, Dependence::Independent);
        run.block(simd, enough.ceil() as usize, &mut moments, None);
        return Outcome {
            shares: moments.finish(),
            rhat: f64::NAN,
            status: if run.finite { 0 } else { 3 },
        };
    }

    // Each chain gives one block a round, and the first look comes after two rounds.
    let first = (0.75 * enough).ceil() as usize;
    let judged = if generative_only { Query::GENERATIVE.end } else { usize::MAX };
    let mut budget = 2 * first * PATIENCE;
    let (mut moments, mut rhat) = (Moments::new(query, Dependence::Chain), Rhat::default());
    let (mut words, mut done) = (first, 0);
    loop {
        for _ in 0..if done == 0 { 2 } else { 1 } {
            run.block(simd, words, &mut moments, Some(&mut rhat));
            done += words;
            budget = budget.saturating_sub(words);
        }
        let shortfall = (moments.worst_mcse(judged) / mcse).powi(2);
        let worst_rhat = rhat.worst();
        let status = [!run.finite, worst_rhat > RHAT_LIMIT, shortfall > 1.0, true];
        let status = 3 - status.iter().position(|&found| found).unwrap_or(3) as u8;
        if status == 0 || !run.finite || budget == 0 || run.cancelled.load(Ordering::Relaxed) {
            return Outcome { shares: moments.finish(), rhat: worst_rhat, status };
        }
        if worst_rhat > RHAT_LIMIT && budget >= 2 * done {
            // The chains had not met, so all of this was warm-up.
            (moments, rhat) = (Moments::new(query, Dependence::Chain), Rhat::default());
            (words, done) = (done, 0);
        } else {
            let missing = (done as f64 * (1.05 * shortfall - 1.0)).ceil() as usize;
            words = missing.max(done / 4).min(done).min(budget).max(1);
        }
    }
}

struct Run<'a, S: Simd> {
    chains: Box<dyn Chains>,
    cancelled: &'a AtomicBool,
    finite: bool,
    /// (iteration, column, lane), for one word of iterations.
    rows: Vec<f32>,
    lower: Vec<f32>,
    upper: Vec<f32>,
    /// (column, lane), and the same as (lane, column).
    words: [Vec<u64>; 2],
    lane_words: [Vec<u64>; 2],
    tallies: Vec<Tally<'a, S>>,
    scratch: Scratch<S>,
}

impl<'a, S: Simd> Run<'a, S> {
    #[inline(always)]
    fn new(
        simd: S,
        chains: Box<dyn Chains>,
        eps: f64,
        query: &'a Query,
        cancelled: &'a AtomicBool,
    ) -> Self {
        let columns = chains.columns();
        let cells = columns.len() * LANES;
        let bound = |eps: f64| {
            let each = columns.iter().flat_map(|c| [((eps - c.origin) / c.unit) as f32; LANES]);
            each.chain([0.0; SLACK]).collect()
        };
        Self {
            cancelled,
            finite: true,
            rows: vec![0.0; WORD * cells],
            lower: bound(-eps),
            upper: bound(eps),
            words: std::array::from_fn(|_| vec![0; cells + SLACK]),
            lane_words: std::array::from_fn(|_| vec![0; cells + SLACK]),
            tallies: (0..LANES).map(|_| Tally::new(simd, query)).collect(),
            scratch: Scratch::new(simd, query),
            chains,
        }
    }

    /// Adds one block of `length` words from each chain.
    #[simd]
    fn block(
        &mut self,
        simd: S,
        length: usize,
        moments: &mut Moments,
        mut rhat: Option<&mut Rhat>,
    ) {
        let width = self.chains.columns().len();
        for _ in (0..length).take_while(|_| !self.cancelled.load(Ordering::Relaxed)) {
            self.chains.fill(&mut self.rows);
            if let Some(rhat) = &mut rhat {
                rhat.add(simd, &self.rows, width);
            }
            let [pos, neg] = &mut self.words;
            pos.fill(0);
            neg.fill(0);
            let bounds = (&self.lower[..], &self.upper[..]);
            self.finite &=
                classify::rows(simd, &self.rows, (WORD, width * LANES), bounds, (pos, neg));
            for (by_lane, by_column) in self.lane_words.iter_mut().zip(&self.words) {
                for (column, lanes) in by_column.as_chunks::<LANES>().0[..width].iter().enumerate()
                {
                    for (lane, &word) in lanes.iter().enumerate() {
                        by_lane[lane * width + column] = word;
                    }
                }
            }
            let [pos, neg] = &self.lane_words;
            for (lane, tally) in self.tallies.iter_mut().enumerate() {
                tally.add(&mut self.scratch, &pos[lane * width..], &neg[lane * width..], u64::MAX);
            }
        }
        for tally in &mut self.tallies {
            tally.close(
                #[inline(always)]
                |counts| moments.add(counts),
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sampler::{Prior, Study};
    use crate::simd::available;

    /// Data that mirror one another about the prior's centre make `pos` and `neg` equally likely,
    /// and studies far more precise than the prior keep their own estimates.
    #[test]
    fn every_instruction_set_samples_a_known_posterior() {
        let [n, mean_x, mean_y, sigma] = [f64::NAN; 4];
        let study = |estimate| Study {
            key: 0,
            label: 0,
            estimate,
            se: 1e-3,
            df: f64::INFINITY,
            n,
            mean_x,
            mean_y,
            sigma,
        };
        let prior = Prior { loc: 0.0, scale: 1.0 };
        let studies = [study(1.0 + 1e-3), study(-1.0 - 1e-3)];
        let triplet = Triplet {
            studies: &studies,
            seed: 1,
            beta: prior,
            tau_beta: prior,
            nuisance: None,
            error_correlation: None,
        };
        let query = Query { studies: 2, ks: vec![2], originals: 0..0 };
        for (name, level) in available() {
            let outcome = score(
                level,
                &triplet,
                Analysis::Hierarchical,
                (1.0, Precision { mcse: 0.005, generative_only: false }),
                &query,
                &AtomicBool::new(false),
            );
            let share = &outcome.shares.value;
            assert_eq!(STATUSES[outcome.status as usize], "ok", "{name}");
            assert!((share[query.by_study().start] - 0.8413).abs() < 0.02, "{name}");
            assert!((share[1] - share[2]).abs() < 0.02 && share[1] > 0.05, "{name}");
        }
    }
}
