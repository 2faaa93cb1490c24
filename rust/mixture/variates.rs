//! Random variates by table. A triplet needs so few that computing them would take most of its time.
//!
//! Each table holds evenly spaced quantiles in a random order, and a call reads sixteen of them from
//! a random place. So every lane has the table's distribution, independently from call to call.

use std::sync::LazyLock;

use fearless_simd::prelude::*;
use rand_xoshiro::SplitMix64;
use rand_xoshiro::rand_core::{Rng, SeedableRng};

use super::wide::Wide;
use crate::simd::{LANES, Lanes};

/// A table's distribution function is within 6e-5 of the true one, which is below the least MCSE.
const QUANTILES: usize = 8192;

/// Each table ends with a copy of its start, so that it can be read as a ring.
struct Tables {
    uniform: [f32; QUANTILES + LANES],
    normal: [f32; QUANTILES + LANES],
}

static TABLES: LazyLock<Tables> = LazyLock::new(|| {
    let mut random = SplitMix64::seed_from_u64(0);
    let mut ranks: Vec<_> = (0..QUANTILES).collect();
    ranks.sort_by_cached_key(|_| random.next_u64());
    let uniform = std::array::from_fn(|i| (ranks[i % QUANTILES] as f32 + 0.5) / QUANTILES as f32);
    let mut normal = uniform;
    for values in normal.as_chunks_mut::<LANES>().0 {
        *values = normal_quantiles(Wide(values.map(f64::from))).0.map(|x| x as f32);
    }
    Tables { uniform, normal }
});

/// Newton's steps from zero approach a normal quantile from one side, and twenty reach the last.
fn normal_quantiles(shares: Wide) -> Wide {
    (0..20).fold(Wide::ZERO, |x, _| {
        let (below, density) = x.normal();
        x - (below - shares) / density
    })
}

pub struct Variates {
    tables: &'static Tables,
    places: SplitMix64,
}

impl Variates {
    /// Different `stream`s of one `seed` are unrelated.
    #[inline(always)]
    pub fn new(seed: u64, stream: u64) -> Self {
        let mixed = SplitMix64::seed_from_u64(stream).next_u64();
        Self { tables: &TABLES, places: SplitMix64::seed_from_u64(seed ^ mixed) }
    }

    #[inline(always)]
    fn place(&mut self) -> usize {
        self.places.next_u64() as usize % QUANTILES
    }

    #[inline(always)]
    pub fn normal<S: Simd>(&mut self, simd: S) -> Lanes<S> {
        let place = self.place();
        Lanes::from_slice(simd, &self.tables.normal[place..place + LANES])
    }

    #[inline(always)]
    pub fn uniform<S: Simd>(&mut self, simd: S) -> Lanes<S> {
        let place = self.place();
        Lanes::from_slice(simd, &self.tables.uniform[place..place + LANES])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_normal_table_holds_normal_quantiles() {
        let mut sorted = TABLES.normal[..QUANTILES].to_vec();
        sorted.sort_by(f32::total_cmp);
        assert!((sorted[0] + 3.84193).abs() < 1e-4, "{}", sorted[0]);
        assert!((sorted[QUANTILES * 975 / 1000] - 1.96).abs() < 2e-3);
    }
}
