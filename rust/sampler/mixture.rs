//! The discovery list's prior: a mixture of Gaussians, whose posterior is drawn exactly.
//!
//! In a component the study effects are `amplitude * pattern + own`, with a normal amplitude and
//! independent normal own parts.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use nalgebra::{DMatrix, DVector};
use ndarray::ArrayView2;

use super::correlated::{add_product, root};
use super::{Chains, Column, Triplet};
use crate::simd::LANES;
use crate::simd::math::splat;
use crate::simd::random::Random;

#[derive(Clone, Copy)]
pub struct Component {
    pub pattern: usize,
    pub amplitude_sd: f64,
    pub own_sd: f64,
    pub log_weight: f64,
    /// Components of one class share a learned weight.
    pub class: usize,
}

/// Components with the same `own_sd`, and then with the same pattern, should be neighbours.
pub struct Mixture<'a> {
    /// (pattern, label)
    pub patterns: ArrayView2<'a, f64>,
    pub components: Vec<Component>,
}

/// A component's weight times its likelihood, and its amplitude's posterior.
struct Fit {
    log_mass: f64,
    mean: f64,
    sd: f64,
}

/// Of the estimates around `amplitude * pattern`: the inverse covariance and its log determinant.
fn precision(triplet: &Triplet, own_sd: f64) -> (DMatrix<f64>, f64) {
    let (studies, size) = (triplet.studies, triplet.studies.len());
    let variance = |i: usize| studies[i].se.powi(2) + own_sd * own_sd;
    let Some(correlation) = triplet.correlation() else {
        let diagonal = DVector::from_fn(size, |i, _| variance(i).recip());
        return (DMatrix::from_diagonal(&diagonal), diagonal.iter().map(|w| w.ln()).sum());
    };
    let covariance = correlation.map_with_location(|i, j, r| {
        if i == j { variance(i) } else { r * studies[i].se * studies[j].se }
    });
    match covariance.cholesky() {
        Some(factor) => (factor.inverse(), -factor.ln_determinant()),
        None => (DMatrix::from_element(size, size, f64::NAN), f64::NAN),
    }
}

impl Mixture<'_> {
    fn pattern(&self, triplet: &Triplet, pattern: usize) -> DVector<f64> {
        DVector::from_fn(triplet.studies.len(), |i, _| {
            self.patterns[(pattern, triplet.studies[i].label)]
        })
    }

    fn fits(&self, triplet: &Triplet) -> Vec<Fit> {
        let estimates = DVector::from_fn(triplet.studies.len(), |i, _| triplet.studies[i].estimate);
        let mut fits = Vec::with_capacity(self.components.len());
        for alike in self.components.chunk_by(|a, b| a.own_sd == b.own_sd) {
            let (precision, log_determinant) = precision(triplet, alike[0].own_sd);
            let mut weighted = &precision * &estimates;
            let base = 0.5 * (log_determinant - weighted.dot(&estimates));
            for alike in alike.chunk_by(|a, b| a.pattern == b.pattern) {
                let pattern = self.pattern(triplet, alike[0].pattern);
                precision.mul_to(&pattern, &mut weighted);
                let (signal, information) = (weighted.dot(&estimates), weighted.dot(&pattern));
                fits.extend(alike.iter().map(|component| {
                    let prior = component.amplitude_sd.powi(2);
                    let variance = prior / (1.0 + prior * information);
                    let gain =
                        0.5 * (signal * signal * variance - (1.0 + prior * information).ln());
                    Fit {
                        log_mass: component.log_weight + base + gain,
                        mean: signal * variance,
                        sd: variance.sqrt(),
                    }
                }));
            }
        }
        fits
    }

    /// Each class's mass, over that of the heaviest component.
    pub fn class_masses(&self, triplet: &Triplet, classes: usize) -> Vec<f64> {
        let mut totals = vec![0.0; classes];
        for (component, mass) in self.components.iter().zip(masses(&self.fits(triplet))) {
            totals[component.class] += mass;
        }
        totals
    }
}

fn masses(fits: &[Fit]) -> Vec<f64> {
    let top = fits.iter().map(|fit| fit.log_mass).fold(f64::NEG_INFINITY, f64::max);
    fits.iter().map(|fit| (fit.log_mass - top).exp()).collect()
}

/// The own parts given the amplitude: Normal(shrink * residual, root * root').
struct Own {
    sd: f64,
    shrink: DMatrix<f32>,
    root: DMatrix<f32>,
}

/// A component, and the number of iterations that it gets.
struct Stratum {
    iterations: usize,
    mean: f32,
    sd: f32,
    pattern: DVector<f32>,
    own: Option<usize>,
}

pub struct Posterior<S: Simd> {
    simd: S,
    random: Random<S>,
    estimates: Vec<f32>,
    strata: Vec<Stratum>,
    owns: Vec<Own>,
    columns: Vec<Column>,
}

impl<S: Simd> Posterior<S> {
    /// Shares `iterations` out among the components by systematic sampling.
    pub fn new(simd: S, triplet: &Triplet, mixture: &Mixture, iterations: usize) -> Self {
        let mut random = Random::new(simd, triplet.seed, 1);
        let (fits, size) = (mixture.fits(triplet), triplet.studies.len());
        let masses = masses(&fits);
        let scale = iterations as f64 / masses.iter().sum::<f64>();
        let (mut position, mut strata, mut owns) =
            (f64::from(random.uniform()[0]), vec![], Vec::<Own>::new());
        for ((component, fit), mass) in mixture.components.iter().zip(&fits).zip(masses) {
            let before = position as usize;
            position += mass * scale;
            let (iterations, sd) = ((position as usize).saturating_sub(before), component.own_sd);
            if iterations == 0 {
                continue;
            }
            if sd > 0.0 && owns.last().is_none_or(|own| own.sd != sd) {
                let shrink = precision(triplet, sd).0 * (sd * sd);
                let spread =
                    root((DMatrix::identity(size, size) * (1.0 + 1e-14) - &shrink) * (sd * sd));
                owns.push(Own { sd, shrink: shrink.cast(), root: spread.cast() });
            }
            let (pattern, own) = (
                mixture.pattern(triplet, component.pattern).cast(),
                (sd > 0.0).then(|| owns.len() - 1),
            );
            strata.push(Stratum {
                iterations,
                mean: fit.mean as f32,
                sd: fit.sd as f32,
                pattern,
                own,
            });
        }
        let estimates = triplet.studies.iter().map(|study| study.estimate as f32).collect();
        Self {
            simd,
            random,
            estimates,
            strata,
            owns,
            columns: vec![Column { origin: 0.0, unit: 1.0 }; size + 2],
        }
    }

    #[simd]
    fn draw(&mut self, simd: S, rows: &mut [f32]) {
        let size = self.estimates.len();
        let [mut effects, mut residuals, mut z] =
            [(); 3].map(|()| vec![splat(simd, 0.0); size + 1]);
        for row in rows.chunks_exact_mut(self.columns.len() * LANES) {
            if self.strata.len() > 1
                && self.strata.last().is_some_and(|stratum| stratum.iterations == 0)
            {
                self.strata.pop();
            }
            // Only likelihoods that overflowed leave no stratum.
            let Some(stratum) = self.strata.last_mut() else { return row.fill(f32::NAN) };
            stratum.iterations = stratum.iterations.saturating_sub(1);
            let amplitude = self.random.normals().0.mul_add(stratum.sd, stratum.mean);
            for i in 0..size {
                effects[i] = amplitude * stratum.pattern[i];
                residuals[i] = self.estimates[i] - effects[i];
            }
            if let Some(own) = stratum.own {
                for pair in z.as_chunks_mut::<2>().0 {
                    (pair[0], pair[1]) = self.random.normals();
                }
                add_product(&mut effects[..size], &self.owns[own].shrink, &residuals);
                add_product(&mut effects[..size], &self.owns[own].root, &z);
            }
            for (cell, effect) in row.as_chunks_mut::<LANES>().0.iter_mut().zip(&effects[..size]) {
                *cell = **effect;
            }
        }
    }
}

impl<S: Simd> Chains for Posterior<S> {
    fn columns(&self) -> &[Column] {
        &self.columns
    }

    fn fill(&mut self, rows: &mut [f32]) {
        self.draw(self.simd, rows);
    }
}
