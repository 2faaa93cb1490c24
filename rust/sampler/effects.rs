//! Each study's posterior mean, SD, interval and local false sign rate, from a batch's draws.

use super::Column;
use crate::simd::LANES;

/// The probability on each side of the central 95% interval.
const TAIL: f64 = 0.025;
/// A thread keeps at most 64 MB of draws, which is 16,000 for each of a thousand studies.
const MOST_VALUES: usize = 1 << 24;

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
    by_study: Vec<Vec<f32>>,
}

impl KeptDraws {
    pub fn new(studies: usize) -> Self {
        Self { by_study: vec![vec![]; studies] }
    }

    /// `rows` is (iteration, column, lane), with `width` columns of which the studies are the first.
    pub fn add(&mut self, rows: &[f32], width: usize) {
        let most = MOST_VALUES / self.by_study.len();
        for (study, draws) in self.by_study.iter_mut().enumerate() {
            if draws.len() < most {
                for row in rows.chunks_exact(width * LANES) {
                    draws.extend_from_slice(&row[study * LANES..][..LANES]);
                }
            }
        }
    }

    pub fn summarise(self, columns: &[Column]) -> Vec<Effect> {
        let studies = self.by_study.into_iter().zip(columns);
        studies.map(|(mut draws, &column)| summarise(&mut draws, column)).collect()
    }
}

fn summarise(draws: &mut [f32], Column { origin, unit }: Column) -> Effect {
    let total = draws.len() as f64;
    let centre = sum(draws, |x| x) / total;
    let variance = sum(draws, |x| (x - centre) * (x - centre)) / (total - 1.0);
    let mean = origin + unit * centre;
    let right_sign = sum(draws, |x| f64::from((origin + unit * x) * mean.signum() > 0.0));
    Effect {
        mean,
        sd: unit * variance.sqrt(),
        lower: origin + unit * quantile(draws, TAIL),
        upper: origin + unit * quantile(draws, 1.0 - TAIL),
        lfsr: 1.0 - right_sign / total,
    }
}

/// Each chain has a sum of its own, so that no addition waits for the one before.
fn sum(draws: &[f32], term: impl Fn(f64) -> f64) -> f64 {
    let mut sums = [0.0; LANES];
    for lanes in draws.as_chunks::<LANES>().0 {
        for (sum, &x) in sums.iter_mut().zip(lanes) {
            *sum += term(f64::from(x));
        }
    }
    sums.iter().sum()
}

/// The draw whose rank is nearest to `share`. It is NaN if a run was cancelled before any draw.
fn quantile(draws: &mut [f32], share: f64) -> f64 {
    let Some(last) = draws.len().checked_sub(1) else { return f64::NAN };
    let rank = (share * last as f64).round() as usize;
    f64::from(*draws.select_nth_unstable_by(rank, f32::total_cmp).1)
}
