//! The discovery list's prior: a mixture of Gaussians, whose posterior is drawn without MCMC.
//!
//! In a component the study effects are `amplitude * pattern + own`, with a normal amplitude and
//! independent normal own parts. `subsets` adds components that are too many to list.

use fearless_simd::{Level, dispatch, prelude::*};
use fearless_simd_macros::simd;
use nalgebra::{DMatrix, DVector};
use ndarray::{Array2, ArrayView2, s};

use super::correlated::{add_product, root};
use super::subsets::{self, Subsets};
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
    pub subsets: Subsets,
}

/// A component's weight times its likelihood, and its amplitude's posterior.
struct Fit {
    log_mass: f64,
    mean: f64,
    sd: f64,
}

/// A triplet under the whole mixture. Masses are in a unit that makes the largest about 1.
struct Weighed {
    components: Vec<(Fit, f64)>,
    /// Their `by_size` are likelihoods in that unit.
    blocks: Vec<subsets::Fit>,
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

    fn fits(&self, triplet: &Triplet, estimates: &DVector<f64>) -> Vec<Fit> {
        let mut fits = Vec::with_capacity(self.components.len());
        for alike in self.components.chunk_by(|a, b| a.own_sd == b.own_sd) {
            let (precision, log_determinant) = precision(triplet, alike[0].own_sd);
            let mut weighted = &precision * estimates;
            let base = 0.5 * (log_determinant - weighted.dot(estimates));
            for alike in alike.chunk_by(|a, b| a.pattern == b.pattern) {
                let pattern = self.pattern(triplet, alike[0].pattern);
                precision.mul_to(&pattern, &mut weighted);
                let (signal, information) = (weighted.dot(estimates), weighted.dot(&pattern));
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

    fn weigh<S: Simd>(&self, simd: S, triplet: &Triplet) -> Weighed {
        let estimates = DVector::from_fn(triplet.studies.len(), |i, _| triplet.studies[i].estimate);
        let fits = self.fits(triplet, &estimates);
        let (precision, log_determinant) = precision(triplet, 0.0);
        let mut blocks = self.subsets.fits(simd, &estimates, &precision);
        let constant = 0.5 * log_determinant;
        let of_slabs = blocks.iter().flat_map(|block| block.log_scale).map(|log| log + constant);
        let top = fits.iter().map(|fit| fit.log_mass).chain(of_slabs).fold(f64::MIN, f64::max);
        for block in &mut blocks {
            let scale = block.log_scale.map(|log| (log + constant - top).exp());
            block.by_size.iter_mut().for_each(|by_slab| multiply(by_slab, &scale));
        }
        let masses: Vec<_> = fits.iter().map(|fit| (fit.log_mass - top).exp()).collect();
        Weighed { components: fits.into_iter().zip(masses).collect(), blocks }
    }

    /// The mass of each class, and then of each (kind, size) of the subsets.
    pub fn class_masses(&self, level: Level, triplet: &Triplet, classes: usize) -> Vec<f64> {
        let weighed = dispatch!(level, simd => self.weigh(simd, triplet));
        let mut totals = vec![0.0; classes];
        for (component, (_, mass)) in self.components.iter().zip(weighed.components) {
            totals[component.class] += mass;
        }
        let mut likelihoods = Array2::zeros(self.subsets.prior.dim());
        for block in weighed.blocks {
            let mut own = likelihoods.slice_mut(s![.., block.first..block.first + LANES]);
            own += &ArrayView2::from(&block.by_size[..]);
        }
        totals.extend(self.subsets.kinds.dot(&likelihoods.t()) * &self.subsets.weights);
        totals
    }
}

fn multiply<'a>(values: &mut [f64], factors: impl IntoIterator<Item = &'a f64>) {
    values.iter_mut().zip(factors).for_each(|(value, factor)| *value *= factor);
}

/// The own parts given the amplitude: Normal(shrink * residual, root * root').
struct Own {
    sd: f64,
    shrink: DMatrix<f32>,
    root: DMatrix<f32>,
}

/// The posterior under one component or one slab.
enum Stratum {
    Component { mean: f32, sd: f32, pattern: DVector<f32>, own: Option<usize> },
    Slab(subsets::Posterior),
}

pub struct Posterior<S: Simd> {
    simd: S,
    random: Random<S>,
    estimates: Vec<f32>,
    /// With the number of iterations that each has left.
    strata: Vec<(usize, Stratum)>,
    owns: Vec<Own>,
    columns: Vec<Column>,
}

impl<S: Simd> Posterior<S> {
    /// Shares `iterations` out among the components by systematic sampling.
    pub fn new(simd: S, triplet: &Triplet, mixture: &Mixture, iterations: usize) -> Self {
        let mut random = Random::new(simd, triplet.seed, 1);
        let Weighed { components, mut blocks } = mixture.weigh(simd, triplet);
        let (size, mut slabs) = (triplet.studies.len(), Vec::with_capacity(blocks.len() * LANES));
        for block in &mut blocks {
            let mut totals = [0.0; LANES];
            let prior = mixture.subsets.prior.slice(s![.., block.first..block.first + LANES]);
            for (masses, prior) in block.by_size.iter_mut().zip(prior.rows()) {
                multiply(masses, prior);
                totals.iter_mut().zip(masses).for_each(|(total, mass)| *total += *mass);
            }
            slabs.extend(totals);
        }
        let total: f64 = components.iter().map(|(_, mass)| mass).chain(&slabs).sum();
        let mut position = f64::from(random.uniform()[0]);
        let mut share = |mass: f64| {
            let before = position as usize;
            position += mass / total * iterations as f64;
            (position as usize).saturating_sub(before)
        };
        let (mut strata, mut owns) = (vec![], Vec::<Own>::new());
        for (component, (fit, mass)) in mixture.components.iter().zip(components) {
            let (iterations, sd) = (share(mass), component.own_sd);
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
            let (mean, sd) = (fit.mean as f32, fit.sd as f32);
            strata.push((iterations, Stratum::Component { mean, sd, pattern, own }));
        }
        for (index, mass) in slabs.into_iter().enumerate() {
            if let iterations @ 1.. = share(mass) {
                let slab = subsets::Posterior::new(&blocks[index / LANES], index % LANES);
                strata.push((iterations, Stratum::Slab(slab)));
            }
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
            if self.strata.len() > 1 && self.strata.last().is_some_and(|&(left, _)| left == 0) {
                self.strata.pop();
            }
            // Only likelihoods that overflowed leave no stratum.
            let Some((left, stratum)) = self.strata.last_mut() else { return row.fill(f32::NAN) };
            *left = left.saturating_sub(1);
            match stratum {
                Stratum::Slab(slab) => slab.draw(&mut self.random, &mut effects[..size]),
                Stratum::Component { mean, sd, pattern, own } => {
                    let amplitude = self.random.normals().0.mul_add(*sd, *mean);
                    for i in 0..size {
                        effects[i] = amplitude * pattern[i];
                        residuals[i] = self.estimates[i] - effects[i];
                    }
                    if let Some(own) = own.map(|own| &self.owns[own]) {
                        for pair in z.as_chunks_mut::<2>().0 {
                            (pair[0], pair[1]) = self.random.normals();
                        }
                        add_product(&mut effects[..size], &own.shrink, &residuals);
                        add_product(&mut effects[..size], &own.root, &z);
                    }
                }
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
