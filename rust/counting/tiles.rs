//! Brings a tile of stored draws, in any memory layout, to a `Tally` or to `Histograms`.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use ndarray::{ArrayView2, ArrayViewMut2, Axis};

use super::TILE;
use super::classify::{self, Finite, Float};
use super::events::{NEG, POS, Signs, Words};
use super::histograms::Histograms;
use super::panels::{PANEL, Panel};
use super::tally::Tally;
use crate::simd::LANES;

/// Bytes between the value being read and the one being fetched.
const LOOKAHEAD: usize = 4096;

/// Arrays of (draw, column).
pub struct Tile<'a, T> {
    pub studies: ArrayView2<'a, T>,
    /// `beta` and `beta_new`.
    pub generative: [Option<ArrayView2<'a, T>>; 2],
}

impl<T> Tile<'_, T> {
    /// If each study's draws lie together, how far from one of them to fetch: in a later study,
    /// or after the last in the next tile.
    fn ahead_of(&self) -> Option<impl Fn(usize) -> usize> {
        let (studies, strides) = (self.studies.ncols(), self.studies.strides());
        let (step, skip) = (strides[1].cast_unsigned(), LOOKAHEAD.div_ceil(TILE * size_of::<T>()));
        (strides[0] == 1).then_some(move |study: usize| {
            let (tiles, later) = ((study + skip) / studies, (study + skip) % studies);
            later.wrapping_sub(study).wrapping_mul(step).wrapping_add(tiles * TILE)
        })
    }
}

/// Working space for a `Tally`. Draw d of a tile is in lane d % 16.
pub struct AsWords<S: Simd, T> {
    columns: Vec<Signs<S>>,
    /// The pos and the neg words as (lane, study), which is how rows of draws give them.
    by_lane: [Vec<[u32; LANES]>; 2],
    copy: Vec<T>,
}

impl<S: Simd, T: Float> AsWords<S, T> {
    pub fn new(simd: S, studies: usize) -> Self {
        let by_lane = [(); 2].map(|()| vec![[0; LANES]; studies]);
        Self { columns: vec![Signs::null(simd); studies + 2], by_lane, copy: vec![] }
    }

    /// Returns whether all values were finite.
    #[simd]
    pub fn count(&mut self, simd: S, tile: &Tile<T>, eps: T, tally: &mut Tally<S>) -> bool {
        let (draws, studies) = tile.studies.dim();
        let (bounds, mut finite) = ((-eps, eps), Finite::new(simd));
        if let Some(ahead) = tile.ahead_of() {
            for (study, values) in tile.studies.axis_chunks_iter(Axis(1), 1).enumerate() {
                let cells = in_rows(values, TILE, &mut self.copy).as_chunks().0;
                self.columns[study] =
                    classify::word(cells, (0, 1), bounds, Some(ahead(study)), &mut finite);
            }
        } else {
            let cells = in_rows(tile.studies, TILE, &mut self.copy).as_chunks().0;
            let [pos, neg] = &mut self.by_lane;
            for cell in 0..studies {
                let ahead = (studies + cell) * TILE;
                let signs =
                    classify::word(cells, (cell, studies), bounds, Some(ahead), &mut finite);
                (pos[cell], neg[cell]) = (*signs.pos, *signs.neg);
            }
            let lanes = pos.as_flattened().chunks(studies).zip(neg.as_flattened().chunks(studies));
            for (lane, (pos, neg)) in lanes.enumerate().take(LANES) {
                for ((column, &pos), &neg) in self.columns.iter_mut().zip(pos).zip(neg) {
                    (column.pos[lane], column.neg[lane]) = (pos, neg);
                }
            }
        }
        for (column, values) in self.columns[studies..].iter_mut().zip(tile.generative) {
            if let Some(values) = values {
                let cells = in_rows(values, TILE, &mut self.copy).as_chunks().0;
                let ahead = LOOKAHEAD / size_of::<T>();
                *column = classify::word(cells, (0, 1), bounds, Some(ahead), &mut finite);
            }
        }
        let mut live = Words::splat(simd, u32::MAX);
        for draw in draws..TILE {
            live[draw % LANES] <<= 1;
        }
        tally.add(simd, &self.columns, live);
        finite.all()
    }
}

/// Working space for `Histograms`.
pub struct AsPanels<T> {
    panels: Vec<Panel>,
    /// `beta` and `beta_new`, each as a panel of one study.
    generative: [Panel; 2],
    copy: Vec<T>,
}

impl<T: Float> AsPanels<T> {
    pub fn new(studies: usize) -> Self {
        Self {
            panels: vec![Panel::NULL; studies.div_ceil(PANEL)],
            generative: [Panel::NULL; 2],
            copy: vec![],
        }
    }

    /// Returns whether all values were finite.
    #[simd]
    pub fn count<S: Simd>(
        &mut self,
        simd: S,
        tile: &Tile<T>,
        eps: T,
        histograms: &mut Histograms,
    ) -> bool {
        let (draws, studies) = tile.studies.dim();
        let (mut finite, lookahead) = (Finite::new(simd), LOOKAHEAD / size_of::<T>());
        for (panel, values) in self.generative.iter_mut().zip(tile.generative) {
            if let Some(values) = values {
                let values = in_rows(values, draws, &mut self.copy);
                classify::set_bit(values, eps, lookahead, 1, panel.signs_mut(), &mut finite);
            }
        }
        if let Some(ahead) = tile.ahead_of() {
            for (study, values) in tile.studies.axis_chunks_iter(Axis(1), 1).enumerate() {
                let values = in_rows(values, draws, &mut self.copy);
                let (words, bit) = (self.panels[study / PANEL].signs_mut(), 1 << (study % PANEL));
                classify::set_bit(values, eps, ahead(study), bit, words, &mut finite);
            }
        } else {
            let values = in_rows(tile.studies, draws, &mut self.copy);
            for draw in 0..draws.min(TILE) {
                for (panel, first) in self.panels.iter_mut().zip((draw * studies..).step_by(PANEL))
                {
                    let [pos, neg] =
                        classify::bits(values, first, eps, first + lookahead, &mut finite);
                    (panel.signs[POS][draw], panel.signs[NEG][draw]) = (pos, neg);
                }
            }
            // The last panel has run on into the next row.
            let own = u32::MAX >> (self.panels.len() * PANEL - studies);
            if let Some(last) = self.panels.last_mut() {
                last.signs.as_flattened_mut().iter_mut().for_each(|word| *word &= own);
            }
        }
        histograms.add(simd, &self.panels, &self.generative, draws);
        finite.all()
    }
}

/// Exactly `rows` rows: the array's own memory if that is how it lies, and otherwise a copy in
/// `buffer` that ends in zeros.
#[inline(always)]
fn in_rows<'a, T: Float>(array: ArrayView2<'a, T>, rows: usize, buffer: &'a mut Vec<T>) -> &'a [T] {
    match array.to_slice() {
        Some(values) if array.nrows() == rows => values,
        _ => copied(array, rows, buffer),
    }
}

#[inline(never)]
fn copied<'a, T: Float>(array: ArrayView2<T>, rows: usize, buffer: &'a mut Vec<T>) -> &'a [T] {
    buffer.resize(rows * array.ncols(), T::default());
    let (copy, rest) = buffer.split_at_mut(array.len());
    ArrayViewMut2::from_shape(array.dim(), copy).expect("the sizes are equal").assign(&array);
    rest.fill(T::default());
    buffer
}
