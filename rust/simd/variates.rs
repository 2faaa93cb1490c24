//! Random variates by table. Computing them would take most of a triplet's time.
//!
//! Each table holds evenly spaced quantiles in a random order, and a call reads sixteen of them from
//! a random place. So every lane has the table's distribution, independently from call to call.

use std::f64::consts::PI;
use std::sync::LazyLock;

use fearless_simd::prelude::*;
use rand_xoshiro::SplitMix64;
use rand_xoshiro::rand_core::{Rng, SeedableRng};

use super::{LANES, Lanes};

/// A table's distribution function is within 6e-5 of the true one, which is below the least MCSE.
const QUANTILES: usize = 8192;

/// A step from the next quantile is off by a tenth at most, and each doubles the correct digits.
const NEWTON_STEPS: usize = 5;

/// It ends with a copy of its start, so that it can be read as a ring.
type Table = [f32; QUANTILES + LANES];

struct Tables {
    uniform: Table,
    normal: Table,
    student_t_3: Table,
    inverse_chi_squared_4: Table,
}

static TABLES: LazyLock<Tables> = LazyLock::new(|| {
    let mut random = SplitMix64::seed_from_u64(0);
    let mut ranks: Vec<_> = (0..QUANTILES).collect();
    ranks.sort_by_cached_key(|_| random.next_u64());
    let shuffled = |sorted: Vec<f64>| std::array::from_fn(|i| sorted[ranks[i % QUANTILES]] as f32);
    let chi_squared = quantiles(CHI_SQUARED_4_MEDIAN, chi_squared_4);
    Tables {
        uniform: shuffled((0..QUANTILES).map(share).collect()),
        normal: shuffled(quantiles(0.0, normal)),
        student_t_3: shuffled(quantiles(0.0, student_t_3)),
        inverse_chi_squared_4: shuffled(chi_squared.into_iter().map(f64::recip).collect()),
    }
});

/// The middle of one of the equally likely intervals.
fn share(rank: usize) -> f64 {
    (rank as f64 + 0.5) / QUANTILES as f64
}

/// By Newton's method, outwards from the median. `at` is the distribution function and the density.
fn quantiles(median: f64, at: fn(f64) -> (f64, f64)) -> Vec<f64> {
    let mut found = vec![median; QUANTILES];
    for rank in (QUANTILES / 2..QUANTILES).chain((0..QUANTILES / 2).rev()) {
        let mut x = found[if rank < QUANTILES / 2 { rank + 1 } else { rank - 1 }];
        for _ in 0..NEWTON_STEPS {
            let (below, density) = at(x);
            x -= (below - share(rank)) / density;
        }
        found[rank] = x;
    }
    found
}

/// By the series 1/2 + density (x + x^3 / 3 + x^5 / (3 5) + ...).
fn normal(x: f64) -> (f64, f64) {
    let (mut sum, mut term, mut odd) = (0.0, x, 1.0);
    while sum + term != sum {
        sum += term;
        odd += 2.0;
        term *= x * x / odd;
    }
    let density = (-x * x / 2.0).exp() / (2.0 * PI).sqrt();
    (0.5 + density * sum, density)
}

fn student_t_3(x: f64) -> (f64, f64) {
    let z = x / 3f64.sqrt();
    let base = 1.0 + z * z;
    (0.5 + (z / base + z.atan()) / PI, 2.0 / (PI * 3f64.sqrt() * base * base))
}

const CHI_SQUARED_4_MEDIAN: f64 = 3.3567;

fn chi_squared_4(x: f64) -> (f64, f64) {
    let decay = (-x / 2.0).exp();
    (1.0 - decay * (1.0 + x / 2.0), decay * x / 4.0)
}

#[derive(Clone)]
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
    fn read<S: Simd>(&mut self, simd: S, table: &Table) -> Lanes<S> {
        let place = self.places.next_u64() as usize % QUANTILES;
        Lanes::from_slice(simd, &table[place..place + LANES])
    }

    #[inline(always)]
    pub fn uniform<S: Simd>(&mut self, simd: S) -> Lanes<S> {
        self.read(simd, &self.tables.uniform)
    }

    #[inline(always)]
    pub fn normal<S: Simd>(&mut self, simd: S) -> Lanes<S> {
        self.read(simd, &self.tables.normal)
    }

    #[inline(always)]
    pub fn student_t_3<S: Simd>(&mut self, simd: S) -> Lanes<S> {
        self.read(simd, &self.tables.student_t_3)
    }

    #[inline(always)]
    pub fn inverse_chi_squared_4<S: Simd>(&mut self, simd: S) -> Lanes<S> {
        self.read(simd, &self.tables.inverse_chi_squared_4)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first, the 7,988th and the last quantile, from SciPy.
    #[test]
    fn the_tables_hold_their_quantiles() {
        let chi_squared = TABLES.inverse_chi_squared_4.map(f32::recip);
        let cases = [
            (TABLES.normal, [-3.84193, 1.96059, 3.84193]),
            (TABLES.student_t_3, [-26.1936, 3.18436, 26.1936]),
            (chi_squared, [0.0221789, 11.1467, 24.5823]),
        ];
        for (mut table, expected) in cases {
            table[..QUANTILES].sort_by(f32::total_cmp);
            for (rank, expected) in [0, 7987, QUANTILES - 1].into_iter().zip(expected) {
                assert!((table[rank] / expected - 1.0).abs() < 1e-5, "{}", table[rank]);
            }
        }
    }
}
