//! A triplet's posterior mass in every component (M10).

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::triplet::Triplet;
use super::wide::{Wide, dot};
use super::{Prior, gaussians, singles, subsets};

/// The source of sixteen masses.
#[derive(Clone, Copy)]
pub enum Source {
    Gaussians { block: usize },
    Singles { study: usize },
    Subsets { fit: usize },
}

/// One triplet after another, in the same memory.
pub struct Posterior<S: Simd> {
    pub gaussians: Vec<gaussians::Fit>,
    pub singles: Vec<singles::Fit>,
    pub subsets: subsets::Fits<S>,
    /// Likelihoods are divided by `exp(log_unit)`, so that none overflows.
    pub log_unit: f64,
    /// The log likelihood of no effect, which is not in that unit.
    pub log_null: f64,
    /// The likelihood of no effect, and the marginal likelihood, in that unit.
    pub of_null: f64,
    pub total: f64,
    /// The posterior probability of the components in which no measured study can have an effect.
    pub null_mass: f64,
    /// That of each other component. With `null_mass` they add up to 1.
    pub masses: Vec<(Source, Wide)>,
}

impl<S: Simd> Posterior<S> {
    pub fn new(prior: &Prior) -> Self {
        Self {
            gaussians: vec![gaussians::Fit::default(); prior.gaussians.blocks.len()],
            singles: vec![],
            subsets: subsets::Fits::new(),
            log_unit: 0.0,
            log_null: 0.0,
            of_null: 0.0,
            total: 0.0,
            null_mass: 0.0,
            masses: vec![],
        }
    }

    #[inline(always)]
    pub fn in_unit(&self, log_likelihood: Wide) -> Wide {
        (log_likelihood - self.log_unit).exp()
    }

    /// That of all components but the null and the single studies', after `normalise`.
    #[inline(always)]
    pub fn mass_of_several(&self) -> f64 {
        let several =
            self.masses.iter().filter(|(source, _)| !matches!(source, Source::Singles { .. }));
        several.map(|(_, mass)| mass.sum()).sum()
    }

    /// Finds every component's likelihood.
    #[simd]
    pub fn weigh(&mut self, simd: S, prior: &Prior, triplet: &Triplet) {
        self.log_null = singles::weigh(&prior.singles, triplet, &mut self.singles);
        let mut greatest = Wide::splat(self.log_null);
        for fit in &self.singles {
            greatest = greatest.max(fit.exponent);
        }
        for (fit, block) in self.gaussians.iter_mut().zip(&prior.gaussians.blocks) {
            fit.weigh(block, prior.gaussians.studies, triplet);
            greatest = greatest.max(fit.log_likelihood);
        }
        self.subsets.weigh(simd, &prior.subsets, triplet);
        for fit in &self.subsets.fits {
            greatest = greatest.max(fit.exponent);
        }
        self.log_unit = greatest.greatest();
        self.of_null = (self.log_null - self.log_unit).exp();
    }

    /// Finds the masses, after `weigh`. They are undefined unless it returns true.
    #[simd]
    pub fn normalise(&mut self, simd: S, prior: &Prior, triplet: &Triplet) -> bool {
        self.masses.clear();
        for (block, fit) in self.gaussians.iter().enumerate() {
            let mass = self.in_unit(fit.log_likelihood) * prior.gaussians.blocks[block].weight;
            self.masses.push((Source::Gaussians { block }, mass));
        }
        // An effect in a study that the triplet lacks is no effect.
        let mut elsewhere = prior.singles.known_weight;
        for (study, (fit, entry)) in self.singles.iter().zip(&triplet.entries).enumerate() {
            let weight = prior.singles.weight[entry.in_prior];
            if entry.in_prior < prior.subsets.studies {
                elsewhere -= weight.sum();
            }
            self.masses.push((
                Source::Singles { study },
                self.in_unit(fit.exponent) * fit.factor * weight,
            ));
        }
        for (index, fit) in self.subsets.fits.iter().enumerate() {
            let mass = self.in_unit(fit.exponent) * dot(&fit.by_size, prior.subsets.weight(fit));
            self.masses.push((Source::Subsets { fit: index }, mass));
        }
        let null = (prior.null_weight + elsewhere.max(0.0)) * self.of_null;
        let mut others = Wide::ZERO;
        for &(_, mass) in &self.masses {
            others += mass;
        }
        self.total = null + others.sum();
        self.null_mass = null / self.total;
        let scale = 1.0 / self.total;
        for (_, mass) in &mut self.masses {
            *mass = *mass * scale;
        }
        self.total.is_normal()
    }
}
