//! How often two studies pass eps with the same sign.

use fearless_simd::prelude::*;

use super::events::Signs;

/// A count of draws for each pair of different studies.
pub struct Pairs {
    studies: usize,
    /// In the order of `Pairs::each`.
    counts: Vec<u32>,
}

impl Pairs {
    pub fn new(studies: usize) -> Self {
        Self { studies, counts: vec![0; studies * studies.saturating_sub(1) / 2] }
    }

    /// Counts a word of draws in each lane. `columns` starts with the studies.
    #[inline(always)]
    pub fn add<S: Simd>(&mut self, columns: &[Signs<S>]) {
        let mut rows = &mut self.counts[..];
        for (place, later) in columns[..self.studies].iter().enumerate() {
            let row;
            (row, rows) = rows.split_at_mut(place);
            for (count, earlier) in row.iter_mut().zip(columns) {
                let same_sign = earlier.pos & later.pos | earlier.neg & later.neg;
                *count += same_sign.count_ones().reduce_sum();
            }
        }
    }

    /// Every pair of positions once, with its count.
    pub fn each(&self) -> impl Iterator<Item = ((usize, usize), u32)> {
        let pairs = (1..self.studies).flat_map(|later| (0..later).map(move |other| (later, other)));
        pairs.zip(self.counts.iter().copied())
    }
}
