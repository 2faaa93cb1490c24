//! Components in which one study has a normal effect and the others have none.

use ndarray::{ArrayView1, ArrayView2};

use super::triplet::Triplet;
use super::wide::Wide;
use crate::simd::LANES;

/// Each lane holds a scale.
pub struct Singles {
    pub scales: usize,
    variance: Wide,
    /// For each of the prior's studies.
    pub weight: Vec<Wide>,
    /// Of the studies that the prior was learned from.
    pub known_weight: f64,
}

impl Singles {
    /// `weight` is (study, scale), with at most `LANES` scales. The `known` studies come first.
    pub fn new(sd: ArrayView1<f64>, weight: ArrayView2<f64>, known: usize) -> Self {
        let scales = sd.len().min(LANES);
        Self {
            scales,
            variance: Wide::block(0, scales, 0.0, |scale| sd[scale].powi(2)),
            weight: weight
                .rows()
                .into_iter()
                .map(|row| Wide::block(0, scales, 0.0, |scale| row[scale]))
                .collect(),
            known_weight: weight.rows().into_iter().take(known).flatten().sum(),
        }
    }
}

/// A triplet under the components of one of its studies.
pub struct Fit {
    /// The likelihood is `factor * exp(exponent)`, with a factor of at most 1.
    pub factor: Wide,
    pub exponent: Wide,
    /// Of the study's effect.
    pub mean: Wide,
    pub variance: Wide,
}

/// Fills `fits` by (M5), and returns the log likelihood of no effect.
#[inline(always)]
pub fn weigh(singles: &Singles, triplet: &Triplet, fits: &mut Vec<Fit>) -> f64 {
    let precision = &triplet.errors.precision;
    let mut misfit = 0.0;
    fits.clear();
    for (i, entry) in triplet.entries.iter().enumerate() {
        let signal: f64 = triplet
            .entries
            .iter()
            .zip(precision.column(i).as_slice())
            .map(|(other, p)| other.z * p)
            .sum();
        let prior = singles.variance * entry.gain.powi(2);
        let shrinkage = Wide::ONE / (prior * precision[(i, i)] + 1.0);
        let variance = prior * shrinkage;
        let mean = variance * signal;
        fits.push(Fit {
            factor: shrinkage.sqrt(),
            exponent: mean * (0.5 * signal),
            mean,
            variance,
        });
        misfit += signal * entry.z;
    }
    let of_null = -0.5 * (misfit + triplet.errors.log_determinant);
    for fit in fits {
        fit.exponent = fit.exponent + of_null;
    }
    of_null
}
