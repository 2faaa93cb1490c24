//! Splits the likelihood of correlated errors into a factor for each study, as the sum over subsets
//! needs (M9). This is the analysis's one approximation; with independent errors it does nothing.

use fearless_simd::prelude::*;

use super::slabs::{Measurement, Sides, Slabs};
use super::triplet::Triplet;
use crate::simd::Lanes;
use crate::simd::math::splat;

/// Rounds of coordinate ascent on the studies' mean effects.
const SWEEPS: usize = 3;

/// A value of the error that all studies share, in its SDs.
pub struct Shift {
    pub value: f32,
    pub log_weight: f32,
}

const NO_SHIFT: [Shift; 1] = [Shift { value: 0.0, log_weight: 0.0 }];
/// The trapezoidal rule for a standard normal, out to where its density is 0.3% of the peak.
const SHIFTS: [Shift; 5] = [
    Shift { value: -3.4, log_weight: -6.1705 },
    Shift { value: -1.7, log_weight: -1.8355 },
    Shift { value: 0.0, log_weight: -0.3905 },
    Shift { value: 1.7, log_weight: -1.8355 },
    Shift { value: 3.4, log_weight: -6.1705 },
];

/// A study's factor of the likelihood: a normal measurement of its effect, times a constant.
pub struct Separated<S: Simd> {
    pub measured: Measurement<S>,
    pub log_constant: Lanes<S>,
}

pub struct MeanField<S: Simd> {
    /// The errors' precision, in single precision.
    precision: Vec<f32>,
    /// Those of the one factor that gives every pair of studies their mean partial correlation.
    loadings: Vec<f32>,
    /// The z-scores less the mean effects, and the log likelihood's slopes at those means.
    residuals: Vec<Lanes<S>>,
    slopes: Vec<Lanes<S>>,
}

impl<S: Simd> MeanField<S> {
    pub fn new() -> Self {
        Self { precision: vec![], loadings: vec![], residuals: vec![], slopes: vec![] }
    }

    /// Starts on a triplet, and returns the shifts over which to sum.
    #[inline(always)]
    pub fn prepare(&mut self, triplet: &Triplet) -> &'static [Shift] {
        if triplet.errors.independent {
            return &NO_SHIFT;
        }
        let (precision, size) = (&triplet.errors.precision, triplet.entries.len());
        self.precision.clear();
        self.precision.extend(precision.iter().map(|&entry| entry as f32));
        self.loadings.clear();
        self.loadings.extend((0..size).map(|i| precision[(i, i)].sqrt() as f32));
        let mut total = 0.0;
        for (i, row) in self.precision.chunks_exact(size).enumerate() {
            total -= row[..i].iter().zip(&self.loadings).map(|(p, root)| p / root).sum::<f32>()
                / self.loadings[i];
        }
        let mean_partial = (2.0 * total / (size * (size - 1)) as f32).max(0.0);
        self.loadings.iter_mut().for_each(|loading| *loading *= mean_partial.sqrt());
        if mean_partial > 0.0 { &SHIFTS } else { &NO_SHIFT }
    }

    /// Finds each study's mean effect under each slab, around which the likelihood is linearised.
    #[inline(always)]
    pub fn linearise(&mut self, simd: S, slabs: &Slabs, triplet: &Triplet) {
        if triplet.errors.independent {
            return;
        }
        let (size, zero) = (triplet.entries.len(), splat(simd, 0.0));
        self.residuals.clear();
        self.residuals.resize(size, zero);
        let mut share = splat(simd, 0.5);
        for _ in 0..SWEEPS {
            let mut members = zero;
            for (i, row) in self.precision.chunks_exact(size).enumerate() {
                let (z, noise) = (triplet.entries[i].z as f32, 1.0 / row[i]);
                let value = dot(row, &self.residuals).mul_add(noise, z - self.residuals[i]);
                let gain = triplet.entries[i].gain as f32;
                let Sides { inside, outside, .. } = slabs.sides(Measurement { value, noise, gain });
                let if_inside = share * inside.likelihood;
                let chance = if_inside / (if_inside + (1.0 - share) * outside.likelihood);
                self.residuals[i] = z - chance * inside.mean - (1.0 - chance) * outside.mean;
                members += chance;
            }
            share = (members + 0.5) / (size as f32 + 1.0);
        }
        self.slopes.clear();
        for row in self.precision.chunks_exact(size) {
            self.slopes.push(dot(row, &self.residuals));
        }
    }

    #[inline(always)]
    pub fn separate(&self, simd: S, study: usize, shift: f32, triplet: &Triplet) -> Separated<S> {
        let (z, gain) = (triplet.entries[study].z as f32, triplet.entries[study].gain as f32);
        if triplet.errors.independent {
            return Separated {
                measured: Measurement { value: splat(simd, z), noise: 1.0, gain },
                log_constant: splat(simd, 0.0),
            };
        }
        let (loading, residual) = (self.loadings[study], self.residuals[study]);
        let noise = 1.0 / (triplet.errors.precision[(study, study)] as f32 + loading * loading);
        let slope = self.slopes[study] + shift * loading;
        Separated {
            measured: Measurement { value: slope.mul_add(noise, z - residual), noise, gain },
            log_constant: (slope * slope * noise - residual * self.slopes[study]) * 0.5,
        }
    }
}

#[inline(always)]
fn dot<S: Simd>(weights: &[f32], values: &[Lanes<S>]) -> Lanes<S> {
    let mut total = splat(values[0].simd, 0.0);
    for (&weight, value) in weights.iter().zip(values) {
        total = value.mul_add(weight, total);
    }
    total
}
