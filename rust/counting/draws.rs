//! Counting over stored draws of any memory layout, without copying them.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use fearless_simd::{Level, Simd, dispatch};
use fearless_simd_macros::simd;
use ndarray::{ArrayView2, ArrayView3, ArrayViewMut2, Axis, s};

use super::WORD;
use super::classify::{self, Float, SLACK};
use super::events::Query;
use super::ledger::{self, Ledger};
use super::moments::{Dependence, Moments, Shares};
use super::tally::{Scratch, Tally};
use crate::threads;

/// Few enough that a block outlasts a chain's autocorrelation, enough to estimate a variance.
const BLOCKS: usize = 32;
/// Draws classified before they are counted: long runs for each column, few bits to hold.
const TILE: usize = 16 * WORD;
/// Fewer values take less time than starting a thread.
const VALUES_PER_THREAD: usize = 1 << 18;

/// Arrays of (chain, draw, column). `beta` and `beta_new` have one column; absent, they are null.
pub struct Draws<'a, T> {
    pub studies: ArrayView3<'a, T>,
    pub beta: Option<ArrayView3<'a, T>>,
    pub beta_new: Option<ArrayView3<'a, T>>,
}

/// The shares of `query`, or `None` if a draw is not finite.
pub fn count<T: Float>(
    level: Level,
    draws: &Draws<T>,
    eps: T,
    query: &Query,
    dependence: Dependence,
    threads: usize,
) -> Option<Shares> {
    let (chains, length, _) = draws.studies.dim();
    let total = chains * length;
    let blocks = total.isqrt().min(BLOCKS);
    let workers = threads.min(draws.studies.len() / VALUES_PER_THREAD).clamp(1, BLOCKS);
    let deferred = ledger::pays(query, total);
    let originals = if deferred { 0..0 } else { query.originals.clone() };
    let tallied = Query { studies: query.studies, ks: query.ks.clone(), originals };
    let sums = Mutex::new((Moments::new(&tallied, dependence), vec![]));
    let finite = threads::map(workers, workers, |worker| {
        dispatch!(level, simd => {
            let (mut bits, mut tally) = (Bits::new(query.studies, eps), Tally::new(simd, &tallied));
            let mut scratch = Scratch::new(simd, &tallied);
            for block in (worker..blocks).step_by(workers) {
                let span = block * total / blocks..(block + 1) * total / blocks;
                tally.ledger = deferred.then(|| Ledger::new(query.studies, 2 * (span.len() / WORD + 2)));
                if !count_block(simd, draws, span, &mut bits, &mut tally, &mut scratch) {
                    return false;
                }
                let ledger = tally.ledger.take();
                tally.close(#[inline(always)] |counts| {
                    let (moments, ledgers) = &mut *sums.lock().unwrap_or_else(PoisonError::into_inner);
                    moments.add(counts);
                    ledgers.extend(ledger.map(|ledger| (ledger, counts[query.cond_conditions()].to_vec())));
                });
            }
            true
        })
    });
    if finite.contains(&false) {
        return None;
    }
    let (moments, ledgers) = sums.into_inner().unwrap_or_else(PoisonError::into_inner);
    let factor = moments.block_factor();
    let mut shares = dispatch!(level, _simd => moments.finish());
    if deferred {
        ledger::settle(level, &ledgers, query, factor, &mut shares, threads);
    }
    Some(shares)
}

/// `span` numbers the draws chain after chain. Returns whether all were finite.
#[simd]
fn count_block<S: Simd, T: Float>(
    simd: S,
    draws: &Draws<T>,
    mut span: Range<usize>,
    bits: &mut Bits<T>,
    tally: &mut Tally<S>,
    scratch: &mut Scratch<S>,
) -> bool {
    let (_, length, studies) = draws.studies.dim();
    let arrays = [
        (Some(&draws.studies), 0),
        (draws.beta.as_ref(), studies),
        (draws.beta_new.as_ref(), studies + 1),
    ];
    let mut finite = true;
    while !span.is_empty() {
        let (chain, first) = (span.start / length, span.start % length);
        let rows = TILE.min(span.len()).min(length - first);
        bits.clear(rows);
        for (array, column) in arrays {
            if let Some(array) = array {
                finite &=
                    bits.classify(simd, array.slice(s![chain, first..first + rows, ..]), column);
            }
        }
        for word in 0..rows.div_ceil(WORD) {
            let live = u64::MAX >> (WORD - WORD.min(rows - word * WORD));
            let start = word * bits.stride;
            tally.add(scratch, &bits.pos[start..], &bits.neg[start..], live);
        }
        span.start += rows;
    }
    finite
}

/// The words of one tile, as (word, column), and what it takes to fill them.
struct Bits<T> {
    pos: Vec<u64>,
    neg: Vec<u64>,
    stride: usize,
    eps: T,
    lower: Vec<T>,
    upper: Vec<T>,
    gathered: Vec<T>,
}

impl<T: Float> Bits<T> {
    fn new(studies: usize, eps: T) -> Self {
        let stride = studies + SLACK;
        let (lower, upper) = (vec![-eps; stride], vec![eps; stride]);
        Self { pos: vec![], neg: vec![], stride, eps, lower, upper, gathered: vec![] }
    }

    #[inline(always)]
    fn clear(&mut self, rows: usize) {
        for words in [&mut self.pos, &mut self.neg] {
            words.clear();
            words.resize(rows.div_ceil(WORD) * self.stride, 0);
        }
    }

    /// Fills the columns from `first` on. Returns whether all values were finite.
    #[inline(always)]
    fn classify<S: Simd>(&mut self, simd: S, tile: ArrayView2<T>, first: usize) -> bool {
        let (rows, columns) = tile.dim();
        let mut finite = true;
        if columns == 1 || tile.strides()[0] == 1 {
            for (column, values) in tile.axis_iter(Axis(1)).enumerate() {
                let values = contiguous(values.insert_axis(Axis(1)), &mut self.gathered);
                for (word, values) in values.chunks(WORD).enumerate() {
                    let at = word * self.stride + first + column;
                    let ok;
                    (self.pos[at], self.neg[at], ok) = classify::column(simd, values, self.eps);
                    finite &= ok;
                }
            }
            return finite;
        }
        let values = contiguous(tile, &mut self.gathered);
        let words = self.pos.chunks_mut(self.stride).zip(self.neg.chunks_mut(self.stride));
        for (word, (pos, neg)) in words.enumerate() {
            let shape = (WORD.min(rows - word * WORD), columns);
            let values = &values[word * WORD * columns..];
            finite &= classify::rows(simd, values, shape, (&self.lower, &self.upper), (pos, neg));
            pos[columns..columns + 2].fill(0);
            neg[columns..columns + 2].fill(0);
        }
        finite
    }
}

/// The tile in row order: its own memory if that is how it lies, otherwise a copy in `buffer`.
fn contiguous<'a, T: Float>(tile: ArrayView2<'a, T>, buffer: &'a mut Vec<T>) -> &'a [T] {
    tile.to_slice().unwrap_or_else(|| {
        buffer.resize(tile.len(), T::default());
        let copy = ArrayViewMut2::from_shape(tile.dim(), &mut buffer[..]);
        copy.expect("the buffer has the tile's size").assign(&tile);
        buffer
    })
}

#[cfg(test)]
mod tests {
    use ndarray::Array3;

    use super::*;
    use crate::simd::available;

    /// Python's tests check the definitions; only here does the portable path run on this CPU.
    #[test]
    fn every_instruction_set_counts_alike() {
        for studies in [2, 5, 19, 300] {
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
                let shares = count(level, &draws, 1.0, &query, Dependence::Chain, 1).unwrap();
                shares.value.iter().chain(&shares.mcse).map(|x| x.to_string()).collect::<Vec<_>>()
            });
            let tables: Vec<_> = tables.collect();
            let two_positive = effects
                .rows()
                .into_iter()
                .filter(|row| row.iter().filter(|&&x| x > 1.0).count() >= 2);
            assert_eq!(
                tables[0][query.by_k().start],
                (two_positive.count() as f64 / 666.0).to_string()
            );
            assert!(tables.iter().all(|table| *table == tables[0]));
        }
    }
}
