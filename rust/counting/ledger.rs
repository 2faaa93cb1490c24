//! `cond` for many studies and few draws.
//!
//! With a thousand studies, a block's table of (k, study) is larger than its draws' bits, and
//! passing over it once a block costs more than everything else. So the bits are kept in its place,
//! and all blocks are counted together, a panel of studies at a time, within the cache.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use fearless_simd::{Level, Simd, dispatch};
use fearless_simd_macros::simd;
use ndarray::{ArrayViewMut2, Axis};

use super::events::Query;
use super::moments::{Hits, Met, Shares, share_and_mcse};
use crate::threads;

/// The counts of this many studies in every block fit the first-level cache.
const PANEL: usize = 64;
/// A smaller table stays in the cache anyway.
const LEAST_CELLS: usize = 1 << 16;
/// 64 MB of bits. With more draws than that, the table's cost is spread thin.
const MOST_VALUES: usize = 1 << 28;

pub fn pays(query: &Query, draws: usize) -> bool {
    let everyone = query.originals.len() == query.studies;
    everyone && query.cond().len() >= LEAST_CELLS && draws * query.studies <= MOST_VALUES
}

/// Draws that enter `cond` at a row, and the line of words that says which studies they credit.
#[derive(Clone, Copy)]
struct Entry {
    row: u32,
    line: u32,
    draws: u64,
}

/// A number for each study of a panel.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Line([u64; PANEL]);

const EMPTY: Line = Line([0; PANEL]);

/// One block's contributions to `cond`.
pub struct Ledger {
    /// For each panel, a line of words after another.
    panels: Vec<Vec<Line>>,
    entries: Vec<Entry>,
}

impl Ledger {
    pub fn new(originals: usize, lines: usize) -> Self {
        let panels = (0..originals.div_ceil(PANEL)).map(|_| Vec::with_capacity(lines));
        Self { panels: panels.collect(), entries: vec![] }
    }

    /// Keeps a word for each original, and returns the number of their line.
    #[inline(always)]
    pub fn keep(&mut self, words: &[u64]) -> usize {
        for (panel, words) in self.panels.iter_mut().zip(words.chunks(PANEL)) {
            let mut line = EMPTY;
            line.0[..words.len()].copy_from_slice(words);
            panel.push(line);
        }
        self.panels[0].len() - 1
    }

    #[inline(always)]
    pub fn enter(&mut self, row: usize, line: usize, draws: u64) {
        self.entries.push(Entry { row: row as u32, line: line as u32, draws });
    }
}

/// Appends `cond` to `shares`. Each block brings its ledger and the counts of `cond`'s conditions.
pub fn settle(
    level: Level,
    blocks: &[(Ledger, Vec<u32>)],
    query: &Query,
    factor: f64,
    shares: &mut Shares,
    threads: usize,
) {
    let mut rows = vec![vec![]; query.ks.len()];
    for (block, (ledger, _)) in blocks.iter().enumerate() {
        ledger.entries.iter().for_each(|&entry| rows[entry.row as usize].push((block, entry)));
    }
    let [mut value, mut mcse] = [&mut shares.value, &mut shares.mcse].map(|table| {
        let head = std::mem::replace(table, vec![0.0; query.cond().end]);
        table[..head.len()].copy_from_slice(&head);
        let shape = (query.ks.len(), query.originals.len());
        ArrayViewMut2::from_shape(shape, &mut table[query.cond()]).expect("`cond` is k by original")
    });
    let panels =
        value.axis_chunks_iter_mut(Axis(1), PANEL).zip(mcse.axis_chunks_iter_mut(Axis(1), PANEL));
    let panels: Vec<_> = panels.map(Mutex::new).collect();
    threads::map(threads, panels.len(), |panel| {
        let out = &mut *panels[panel].lock().unwrap_or_else(PoisonError::into_inner);
        let studies = panel * PANEL..panel * PANEL + out.0.ncols();
        dispatch!(level, simd => settle_panel(simd, blocks, &rows, studies, factor, out));
    });
}

#[simd]
fn settle_panel<S: Simd>(
    _simd: S,
    blocks: &[(Ledger, Vec<u32>)],
    rows: &[Vec<(usize, Entry)>],
    studies: Range<usize>,
    factor: f64,
    (value, mcse): &mut (ArrayViewMut2<f64>, ArrayViewMut2<f64>),
) {
    let mut given = vec![EMPTY; blocks.len()];
    for (given, (_, all)) in given.iter_mut().zip(blocks) {
        given.0.iter_mut().zip(&all[studies.clone()]).for_each(|(given, &d)| *given = d.into());
    }
    let lines: Vec<_> =
        blocks.iter().map(|(ledger, _)| &ledger.panels[studies.start / PANEL][..]).collect();
    let [met, met_squares, _] = sum_blocks(&given, &given);
    let mut counts = vec![EMPTY; blocks.len()];
    for (row, entries) in rows.iter().enumerate().rev() {
        for &(block, entry) in entries {
            for (count, word) in
                counts[block].0.iter_mut().zip(&lines[block][entry.line as usize].0)
            {
                *count += u64::from((word & entry.draws).count_ones());
            }
        }
        let [hits, squares, products] = sum_blocks(&counts, &given);
        let (mut shares, mut errors) = ([0.0; PANEL], [0.0; PANEL]);
        for s in 0..PANEL {
            let hits = Hits { sum: hits[s] as u32, squares: squares[s], products: products[s] };
            let met = Met { sum: met[s] as u32, squares: met_squares[s] };
            (shares[s], errors[s]) = share_and_mcse(hits, met, factor);
        }
        for (out, results) in [(value.row_mut(row), &shares), (mcse.row_mut(row), &errors)] {
            out.into_slice()
                .expect("a row is contiguous")
                .copy_from_slice(&results[..studies.len()]);
        }
    }
}

/// Of x, x squared and x times d.
#[inline(always)]
fn sum_blocks(x: &[Line], d: &[Line]) -> [[u64; PANEL]; 3] {
    let [mut sums, mut squares, mut products] = [[0; PANEL]; 3];
    for (x, d) in x.iter().zip(d) {
        for (s, (&x, &d)) in x.0.iter().zip(&d.0).enumerate() {
            // Counts fit 32 bits, and saying so gives the cheap vector multiplication.
            let (x, d) = (u64::from(x as u32), u64::from(d as u32));
            sums[s] += x;
            squares[s] += x * x;
            products[s] += x * d;
        }
    }
    [sums, squares, products]
}
