//! Counting over stored draws of any memory layout, without copying them.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use fearless_simd::{Level, Simd, dispatch};
use ndarray::{ArrayView2, ArrayView3, Axis};

use super::TILE;
use super::classify::Float;
use super::events::Query;
use super::histograms::Histograms;
use super::ledger::{self, Ledger, Ledgers};
use super::moments::{Dependence, Moments, Shares};
use super::tally::Tally;
use super::tiles::{AsPanels, AsWords, Tile};
use crate::threads;

/// Few enough that a block outlasts a chain's autocorrelation, enough to estimate a variance.
const BLOCKS: usize = 32;
/// Up to here words of bits are the faster, though their cost grows with the square of the studies.
const FEW_STUDIES: usize = 38;
/// Fewer values take less time than starting a thread.
const VALUES_PER_THREAD: usize = 1 << 18;

/// Arrays of (chain, draw, column). `beta` and `beta_new` have one column; absent, they are null.
pub struct Draws<'a, T> {
    pub studies: ArrayView3<'a, T>,
    pub beta: Option<ArrayView3<'a, T>>,
    pub beta_new: Option<ArrayView3<'a, T>>,
}

impl<T> Draws<'_, T> {
    /// `span` numbers the draws chain after chain.
    fn tiles(&self, mut span: Range<usize>) -> impl Iterator<Item = Tile<'_, T>> {
        let length = self.studies.len_of(Axis(1));
        std::iter::from_fn(move || {
            let (chain, first) = (span.start / length, span.start % length);
            let rows = first..length.min(first + TILE.min(span.len()));
            span.start += rows.len();
            let cut = |array| rows_of(array, chain, rows.clone());
            (!rows.is_empty()).then(|| Tile {
                studies: cut(self.studies.view()),
                generative: [&self.beta, &self.beta_new].map(|a| a.as_ref().map(|a| cut(a.view()))),
            })
        })
    }
}

fn rows_of<T>(array: ArrayView3<T>, chain: usize, rows: Range<usize>) -> ArrayView2<T> {
    let (_, onwards) = array.index_axis_move(Axis(0), chain).split_at(Axis(0), rows.start);
    onwards.split_at(Axis(0), rows.len()).0
}

pub struct Counted {
    /// In the query's layout, but without `cond` if there are `ledgers`.
    pub shares: Shares,
    pub ledgers: Option<Ledgers>,
}

/// `None` if a draw is not finite.
pub fn count<T: Float>(
    level: Level,
    draws: &Draws<T>,
    eps: T,
    query: &Query,
    dependence: Dependence,
    threads: usize,
) -> Option<Counted> {
    let (chains, length, _) = draws.studies.dim();
    let total = chains * length;
    let blocks = total.isqrt().min(BLOCKS);
    let workers = threads.min(draws.studies.len() / VALUES_PER_THREAD).clamp(1, BLOCKS);
    let deferred = query.studies > FEW_STUDIES && ledger::pays(query, total, blocks);
    let originals = if deferred { 0..0 } else { query.originals.clone() };
    let tallied = Query { studies: query.studies, ks: query.ks.clone(), originals };
    let sums = Mutex::new((Moments::new(&tallied, dependence), vec![]));
    let finite = threads::map(workers, workers, |worker| {
        dispatch!(level, simd => {
            let (mut counter, mut counts) = (Counter::new(simd, &tallied), vec![0; tallied.cond().end]);
            for block in (worker..blocks).step_by(workers) {
                let span = block * total / blocks..(block + 1) * total / blocks;
                let mut ledger = deferred.then(|| Ledger::new(query.studies, span.len()));
                if !counter.count(simd, draws.tiles(span), eps, &mut ledger, &mut counts) {
                    return false;
                }
                let (moments, ledgers) = &mut *sums.lock().unwrap_or_else(PoisonError::into_inner);
                moments.add(counts.as_chunks::<1>().0);
                ledgers.extend(ledger.map(|ledger| (ledger, counts[query.cond_conditions()].to_vec())));
            }
            true
        })
    });
    if finite.contains(&false) {
        return None;
    }
    let (moments, blocks) = sums.into_inner().unwrap_or_else(PoisonError::into_inner);
    let ledgers = deferred.then(|| Ledgers { blocks, factor: moments.block_factor() });
    Some(Counted { shares: dispatch!(level, _simd => moments.finish()), ledgers })
}

/// One thread's way of counting, with its working space.
enum Counter<'a, S: Simd, T> {
    Few(AsWords<S, T>, Tally<'a, S>),
    Many(Box<AsPanels<T>>, Histograms<'a>),
}

impl<'a, S: Simd, T: Float> Counter<'a, S, T> {
    fn new(simd: S, query: &'a Query) -> Self {
        if query.studies <= FEW_STUDIES {
            Self::Few(AsWords::new(simd, query.studies), Tally::new(simd, query))
        } else {
            Self::Many(Box::new(AsPanels::new(query.studies)), Histograms::new(query))
        }
    }

    /// Fills `counts`, and any ledger, from the tiles of a block. Returns whether all was finite.
    #[inline(always)]
    fn count<'t>(
        &mut self,
        simd: S,
        mut tiles: impl Iterator<Item = Tile<'t, T>>,
        eps: T,
        ledger: &mut Option<Ledger>,
        counts: &mut Vec<u32>,
    ) -> bool
    where
        T: 't,
    {
        match self {
            Self::Few(words, tally) => {
                tally.clear();
                let finite = tiles.all(|tile| words.count(simd, &tile, eps, tally));
                tally.total(counts);
                finite
            }
            Self::Many(rows, histograms) => {
                histograms.ledger = ledger.take();
                let finite = tiles.all(|tile| rows.count(simd, &tile, eps, histograms));
                histograms.close(simd, counts);
                *ledger = histograms.ledger.take();
                finite
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use ndarray::{Array3, s};

    use super::*;
    use crate::simd::available;

    /// Python's tests check the definitions; only here does the portable path run on this CPU.
    #[test]
    fn every_instruction_set_counts_alike() {
        for studies in [2, 5, 19, 40, 370] {
            let effects = Array3::from_shape_fn((2, 333, studies), |(c, d, s)| {
                ((c + d * d + s * d + s) % 7) as f32 - 3.0
            });
            let draws = Draws {
                studies: effects.view(),
                beta: Some(effects.slice(s![.., .., ..1])),
                beta_new: None,
            };
            let query = Query { studies, ks: (2..=studies).collect(), originals: 0..studies };
            let tables = available().into_iter().map(|(_, level)| {
                let counted = count(level, &draws, 1.0, &query, Dependence::Chain, 1).unwrap();
                let mut cond = Array3::zeros((2, studies - 1, studies));
                if let Some(ledgers) = counted.ledgers {
                    let (value, mcse) = cond.multi_slice_mut((s![0, .., ..], s![1, .., ..]));
                    ledgers.settle(level, value, mcse, 1);
                }
                let Shares { value, mcse, .. } = counted.shares;
                value.iter().chain(&mcse).chain(&cond).map(|x| x.to_bits()).collect::<Vec<_>>()
            });
            let tables: Vec<_> = tables.collect();
            let two_positive = effects
                .rows()
                .into_iter()
                .filter(|row| row.iter().filter(|&&x| x > 1.0).count() >= 2);
            assert_eq!(
                tables[0][query.by_k().start],
                (two_positive.count() as f64 / 666.0).to_bits()
            );
            assert!(tables.iter().all(|table| *table == tables[0]));
        }
    }
}
