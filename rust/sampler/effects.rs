//! Each study's posterior mean, SD, interval and local false sign rate, from a batch's draws.

use fearless_simd::{i32x16, prelude::*};
use fearless_simd_macros::simd;

use super::{Cell, Column};
use crate::TAIL;
use crate::counting::WORD;
use crate::simd::math::splat;
use crate::simd::{LANES, Lanes};

/// A thread keeps at most 64 MB of draws, which is 16,000 for each of a thousand studies.
const MOST_VALUES: usize = 1 << 24;
/// Most chains end no longer than this, so their draws need not be moved as they grow.
const USUAL_LENGTH: usize = 384;
/// A quantile is sought to this share of its own Monte Carlo error.
const SLACK: f64 = 0.25;
/// The standard normal's quantile at `1 - TAIL`, and its density there.
const NORMAL_QUANTILE: f64 = 1.96;
const NORMAL_DENSITY: f64 = 0.0584;
/// Most posteriors are so close to normal that fewer of Newton's steps find a quantile.
const NEWTON_STEPS: usize = 5;
/// Where draws are equal, no number may have the wanted rank. This many halvings exhaust a float.
const MOST_HALVINGS: usize = 64;

#[derive(Clone, Copy)]
pub struct Effect {
    pub mean: f64,
    pub sd: f64,
    pub lower: f64,
    pub upper: f64,
    pub lfsr: f64,
}

/// The draws of each study's effect, as the chains record them.
pub(super) struct KeptDraws {
    by_study: Vec<Vec<Cell>>,
}

impl KeptDraws {
    pub fn new(studies: usize) -> Self {
        Self { by_study: (0..studies).map(|_| Vec::with_capacity(USUAL_LENGTH)).collect() }
    }

    /// `rows` is (iteration, column, lane), with `width` columns of which the studies are the first.
    #[inline(always)]
    pub fn add(&mut self, rows: &[f32], width: usize) {
        let most = MOST_VALUES / LANES / self.by_study.len();
        for (study, draws) in self.by_study.iter_mut().enumerate() {
            if draws.len() < most {
                draws.extend(rows.as_chunks().0.chunks_exact(width).map(|row| row[study]));
            }
        }
    }

    pub fn summarise<S: Simd>(self, simd: S, columns: &[Column]) -> Vec<Effect> {
        let studies = self.by_study.iter().zip(columns);
        studies.map(|(draws, &column)| summarise(simd, draws, column)).collect()
    }
}

/// All is NaN if a run was cancelled before any draw.
#[simd]
fn summarise<S: Simd>(simd: S, draws: &[Cell], column: Column) -> Effect {
    let Column { origin, unit } = column;
    let total = (draws.len() * LANES) as f64;
    // Deviations from the mean of the first sixteen draws are small enough to keep their digits.
    let first = draws.first().map_or(0.0, |cell| cell.iter().sum::<f32>() / LANES as f32);
    let (sum, square) = sums_around(simd, draws, first);
    let centre = f64::from(first) + sum / total;
    let sd = ((square - sum * sum / total).abs() / (total - 1.0)).sqrt();
    let mean = origin + unit * centre;
    let not_positive = count_up_to(simd, draws, column.record(0.0)) / total;
    Effect {
        mean,
        sd: unit * sd,
        lower: origin + unit * quantile(simd, draws, -1.0, centre, sd),
        upper: origin + unit * quantile(simd, draws, 1.0, centre, sd),
        lfsr: if mean > 0.0 { not_positive } else { 1.0 - not_positive },
    }
}

/// Of the deviations from `centre`, and of their squares. Single precision does for a few terms.
#[inline(always)]
fn sums_around<S: Simd>(simd: S, draws: &[Cell], centre: f32) -> (f64, f64) {
    let (mut sum, mut square) = (0.0, 0.0);
    for cells in draws.chunks(WORD) {
        let (mut sums, mut squares) = (splat(simd, 0.0), splat(simd, 0.0));
        for cell in cells {
            let deviation = Lanes::load_array_ref(simd, cell) - centre;
            sums += deviation;
            squares = deviation.mul_add(deviation, squares);
        }
        sum += f64::from(sums.reduce_sum());
        square += f64::from(squares.reduce_sum());
    }
    (sum, square)
}

#[inline(always)]
fn count_up_to<S: Simd>(simd: S, draws: &[Cell], bound: f32) -> f64 {
    let mut counts = i32x16::splat(simd, 0);
    for cell in draws {
        // A true lane is -1.
        counts -= Lanes::load_array_ref(simd, cell).simd_le(bound).to_vector();
    }
    counts.reduce_sum().into()
}

/// The number beyond which lies `TAIL` of the draws, on the `side` -1 or 1. A search needs only
/// vector compares, and is many times as fast as selection.
#[inline(always)]
fn quantile<S: Simd>(simd: S, draws: &[Cell], side: f64, mean: f64, sd: f64) -> f64 {
    let total = (draws.len() * LANES) as f64;
    let wanted = total * (0.5 + side * (0.5 - TAIL));
    let slack = (SLACK * (total * TAIL * (1.0 - TAIL)).sqrt()).max(0.5);
    // By Cantelli's inequality, the quantile lies within this distance of the mean.
    let reach = sd * ((1.0 - TAIL) / TAIL).sqrt();
    let (mut low, mut high) = (mean - reach, mean + reach);
    let mut guess = mean + side * NORMAL_QUANTILE * sd;
    for step in 0..NEWTON_STEPS + MOST_HALVINGS {
        let excess = count_up_to(simd, draws, guess as f32) - wanted;
        if excess.abs() <= slack {
            break;
        }
        (low, high) = if excess > 0.0 { (low, guess) } else { (guess, high) };
        guess -= excess / total * sd / NORMAL_DENSITY;
        if step >= NEWTON_STEPS || !(low..high).contains(&guess) {
            guess = low.midpoint(high);
        }
    }
    guess
}

#[cfg(test)]
mod tests {
    use fearless_simd::Fallback;

    use super::*;
    use crate::simd::random::Random;

    #[test]
    fn summaries_are_those_of_the_sorted_draws() {
        let simd = Fallback::new();
        let (mut random, column) = (Random::new(simd, 1, 0), Column { origin: -5.0, unit: 2.0 });
        for df in [1.0, 3.0, f32::INFINITY] {
            let draws: Vec<_> = (0..250).map(|_| *(random.student_t(df) + 4.0)).collect();
            let found = summarise(simd, &draws, column);
            let values = draws.as_flattened().iter().map(|&x| 2.0 * f64::from(x) - 5.0);
            let mut values: Vec<_> = values.collect();
            values.sort_by(f64::total_cmp);
            let mean = values.iter().sum::<f64>() / 4000.0;
            let variance = values.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / 3999.0;
            let wrong = values.iter().filter(|&x| x * mean <= 0.0).count() as f64;
            assert!((found.mean - mean).abs() < 1e-5 * found.sd);
            assert!((found.sd / variance.sqrt() - 1.0).abs() < 1e-5);
            assert!((values[97]..values[102]).contains(&found.lower));
            assert!((values[3897]..values[3902]).contains(&found.upper));
            assert!((found.lfsr - wrong / 4000.0).abs() < 1e-12);
        }
        let constant = summarise(simd, &[[3.0; LANES]; 8], column);
        assert_eq!([constant.lower, constant.upper, constant.sd], [1.0, 1.0, 0.0]);
    }
}
