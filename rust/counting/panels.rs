//! Draws of many studies as bits, with a word for every 32 studies, and counters for those bits.

use fearless_simd::{prelude::*, u32x8, u32x16};

use super::TILE;
use crate::simd::LANES;

/// The studies in a word. The first is its lowest bit.
pub const PANEL: usize = 32;
/// The words of a panel.
pub const PLACES: usize = 2 * TILE;

/// One panel of studies in a tile of draws.
#[derive(Clone)]
#[repr(align(64))]
pub struct Panel {
    /// For pos and for neg, a word for each draw.
    pub signs: [[u32; TILE]; 2],
    /// Panels a power of two apart would compete for one place in the cache.
    _gap: u8,
}

impl Panel {
    pub const NULL: Self = Self { signs: [[0; TILE]; 2], _gap: 0 };

    #[inline(always)]
    pub fn signs_mut(&mut self) -> [&mut [u32]; 2] {
        let [pos, neg] = &mut self.signs;
        [pos, neg]
    }

    #[inline(always)]
    pub fn word(&self, entry: Entry) -> u32 {
        self.signs.as_flattened()[entry.0 as usize % PLACES]
    }
}

/// The studies of one sign in one draw of a tile, and the row of the largest k that they reach.
#[derive(Clone, Copy, Default)]
pub struct Entry(u32);

impl Entry {
    #[inline(always)]
    pub fn new(row: u32, sign: usize, draw: usize) -> Self {
        Self(row.wrapping_mul(PLACES as u32) + (sign * TILE + draw) as u32)
    }

    #[inline(always)]
    pub fn row(self) -> usize {
        self.0 as usize / PLACES
    }
}

/// A count for each study of a panel. Lane j has study j in its low half, and j + 16 in its high.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct Line([u32; LANES]);

impl Line {
    /// The largest count.
    pub const MOST: usize = u16::MAX as usize;

    /// Counts the `studies` whose bits are set.
    #[inline(always)]
    pub fn add<S: Simd>(&mut self, simd: S, studies: u32) {
        let lanes = u32x16::from_fn(simd, |lane| lane as u32);
        let ones = (u32x16::splat(simd, studies) >> lanes) & 0x0001_0001;
        self.0 = *(u32x16::load_array_ref(simd, &self.0) + ones);
    }

    /// The counts of the first sixteen studies, and of the last.
    #[inline(always)]
    pub fn halves<S: Simd>(&self, simd: S) -> [u32x16<S>; 2] {
        let both = u32x16::load_array_ref(simd, &self.0);
        [both & 0xffff, both >> 16u32]
    }
}

/// For each study of a panel, the number of `words` in which its bit is set.
#[inline(always)]
pub fn by_study<S: Simd>(simd: S, words: &[u32]) -> [u32; PANEL] {
    // As in a `Line`, but with a byte for each study, which takes half as long.
    let lanes = u32x8::from_fn(simd, |lane| lane as u32);
    let mut counts = [u32x8::splat(simd, 0); 4];
    for words in words.chunks(128) {
        let mut bytes = u32x8::splat(simd, 0);
        for &word in words {
            bytes += (u32x8::splat(simd, word) >> lanes) & 0x0101_0101;
        }
        for (counts, byte) in counts.iter_mut().zip(0u32..) {
            *counts += (bytes >> (8 * byte)) & 0xff;
        }
    }
    std::array::from_fn(|study| counts[study / 8][study % 8])
}
