//! `cond` for many studies and few draws.
//!
//! With a thousand studies, a block's table of (k, study) is larger than its draws' bits, and
//! passing over it once a block costs more than everything else. So the bits are kept in its place,
//! and all blocks are counted together, a panel of studies at a time, within the cache.

use fearless_simd::{Level, dispatch, prelude::*, u32x16};
use fearless_simd_macros::simd;
use ndarray::{ArrayViewMut2, Axis};

use super::events::Query;
use super::moments::{Hits, Met, share_and_mcse};
use super::panels::{Entry, Line, PANEL, Panel};
use crate::simd::{LANES, prefetch_all};
use crate::threads;

/// A smaller table stays in the cache anyway.
const LEAST_CELLS: usize = 1 << 17;
/// 64 MB of bits. With more draws than that, the table's cost is spread thin.
const MOST_VALUES: usize = 1 << 28;

pub fn pays(query: &Query, draws: usize, blocks: usize) -> bool {
    let everyone = query.originals.len() == query.studies;
    // The sums of squares must fit 32 bits. A block then also fits a `Line`, and a `Place`.
    let few_draws = draws.div_ceil(blocks) * draws <= u32::MAX as usize;
    let few_values = draws * query.studies <= MOST_VALUES;
    everyone && query.cond().len() >= LEAST_CELLS && few_draws && few_values
}

/// One block's contributions to `cond`.
pub struct Ledger {
    /// (panel, entry)
    words: Vec<Vec<u32>>,
    /// Of each entry.
    rows: Vec<u32>,
}

impl Ledger {
    pub fn new(studies: usize, draws: usize) -> Self {
        let room = || Vec::with_capacity(2 * draws);
        Self { words: (0..studies.div_ceil(PANEL)).map(|_| room()).collect(), rows: room() }
    }

    #[inline(always)]
    pub fn add(&mut self, panels: &[Panel], entries: &[Entry]) {
        for (words, panel) in self.words.iter_mut().zip(panels) {
            words.extend(entries.iter().map(|&entry| panel.word(entry)));
        }
        self.rows.extend(entries.iter().map(|entry| entry.row() as u32));
    }
}

/// Where an entry is in the ledgers.
#[derive(Clone, Copy)]
struct Place {
    block: u16,
    entry: u16,
}

/// All that `cond` is counted from.
pub struct Ledgers {
    /// Each block brings its ledger and the counts of `cond`'s conditions.
    pub blocks: Vec<(Ledger, Vec<u32>)>,
    /// That of `Moments::block_factor`.
    pub factor: f64,
}

impl Ledgers {
    /// Fills two tables of (k, study), whose rows are contiguous.
    pub fn settle(
        &self,
        level: Level,
        mut value: ArrayViewMut2<f64>,
        mut mcse: ArrayViewMut2<f64>,
        threads: usize,
    ) {
        let Self { blocks, factor } = self;
        let mut rows = vec![vec![]; value.nrows()];
        let longest = blocks.iter().map(|(ledger, _)| ledger.rows.len()).max().unwrap_or(0);
        // Blocks take turns, so that no addition waits for the one before.
        for entry in 0..longest {
            for ((ledger, _), block) in blocks.iter().zip(0..) {
                if let Some(&row) = ledger.rows.get(entry) {
                    rows[row as usize].push(Place { block, entry: entry as u16 });
                }
            }
        }
        let values = value.axis_chunks_iter_mut(Axis(1), PANEL);
        let panels = values.zip(mcse.axis_chunks_iter_mut(Axis(1), PANEL));
        threads::each(threads, panels.enumerate().collect(), |(panel, mut out)| {
            dispatch!(level, simd => settle_panel(simd, blocks, &rows, panel, *factor, &mut out));
        });
    }
}

#[simd]
fn settle_panel<S: Simd>(
    simd: S,
    blocks: &[(Ledger, Vec<u32>)],
    rows: &[Vec<Place>],
    panel: usize,
    factor: f64,
    (value, mcse): &mut (ArrayViewMut2<f64>, ArrayViewMut2<f64>),
) {
    let mut given = vec![[u32x16::splat(simd, 0); 2]; blocks.len()];
    for (given, (_, all)) in given.iter_mut().zip(blocks) {
        let lanes = given.iter_mut().flat_map(|half| half.as_mut_slice());
        lanes.zip(&all[panel * PANEL..]).for_each(|(given, &d)| *given = d);
    }
    let [met, met_squares, _] = sum_blocks(
        simd,
        &given,
        #[inline(always)]
        |block, half| given[block][half],
    );
    let met: [_; PANEL] = std::array::from_fn(|s| Met::new(met[s], met_squares[s].into()));
    let words: Vec<_> = blocks.iter().map(|(ledger, _)| &ledger.words[panel][..]).collect();
    // They are read in no order, which is slow unless they are in the cache.
    words.iter().for_each(|words| prefetch_all(words));

    let mut counts = vec![Line::default(); blocks.len()];
    for (row, places) in rows.iter().enumerate().rev() {
        for out in [value.row(row), mcse.row(row)] {
            prefetch_all(out.to_slice().expect("a row is contiguous"));
        }
        for &Place { block, entry } in places {
            let block = usize::from(block);
            counts[block].add(simd, words[block][usize::from(entry)]);
        }
        let [hits, squares, products] = sum_blocks(
            simd,
            &given,
            #[inline(always)]
            |block, half| counts[block].halves(simd)[half],
        );
        let (mut shares, mut errors) = ([0.0; PANEL], [0.0; PANEL]);
        for s in 0..PANEL {
            let hits = Hits::new(hits[s], squares[s].into(), products[s].into());
            (shares[s], errors[s]) = share_and_mcse(hits, met[s], factor);
        }
        for (out, results) in [(value.row_mut(row), &shares), (mcse.row_mut(row), &errors)] {
            let out = out.into_slice().expect("a row is contiguous");
            out.copy_from_slice(&results[..out.len()]);
        }
    }
}

/// Of x, x squared and x times d. `x` takes a block and a half of the panel.
#[inline(always)]
fn sum_blocks<S: Simd>(
    simd: S,
    d: &[[u32x16<S>; 2]],
    x: impl Fn(usize, usize) -> u32x16<S>,
) -> [[u32; PANEL]; 3] {
    let mut totals = [[0; PANEL]; 3];
    for half in 0..PANEL / LANES {
        let [mut sums, mut squares, mut products] = [u32x16::splat(simd, 0); 3];
        for (block, d) in d.iter().enumerate() {
            let x = x(block, half);
            sums += x;
            squares += x * x;
            products += x * d[half];
        }
        for (total, lanes) in totals.iter_mut().zip([sums, squares, products]) {
            lanes.store_slice(&mut total[half * LANES..][..LANES]);
        }
    }
    totals
}
