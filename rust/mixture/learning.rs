//! What learning a prior needs of the data: likelihoods, and the gradients in the slabs'
//! levels and in the covariances.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use ndarray::{Array1, Array2, Array3, ArrayView2};

use super::posterior::{Posterior, Source};
use super::subsets::widen;
use super::triplet::{Batch, Triplet};
use super::wide::Wide;
use super::{Prior, gaussians};
use crate::simd::LANES;
use crate::triangle::row_start;

/// A triplet with less mass than this in a block adds nothing that matters to its gradients.
const NEGLIGIBLE_MASS: f64 = 1e-4;

/// A likelihood below this is stored as 0, since products with it would be slow subnormal numbers.
const LEAST_LIKELIHOOD: f64 = 1e-25;

/// Each triplet's likelihoods over `exp(log_unit)`. The greatest is 1.
pub struct Likelihoods {
    pub log_unit: Vec<f64>,
    /// (triplet, candidate): no effect, the Gaussians, the singles by study and scale, and the
    /// subsets by size from 1 and kind. A kind is a distribution over the slabs.
    pub relative: Vec<f32>,
}

pub fn candidates(prior: &Prior, kinds: usize) -> usize {
    1 + prior.gaussians.count
        + prior.singles.weight.len() * prior.singles.scales
        + prior.subsets.studies * kinds
}

/// `kinds` is (kind, slab). Every study of the batch is one of the prior's.
#[simd]
pub fn likelihoods<S: Simd>(
    simd: S,
    prior: &Prior,
    kinds: ArrayView2<f64>,
    batch: &Batch,
    triplets: &mut dyn Iterator<Item = usize>,
) -> Likelihoods {
    let blocks = prior.subsets.blocks.len();
    // For each kind, its shares of the blocks of slabs in which it has any.
    let shares: Vec<Vec<(usize, Wide)>> = (kinds.rows().into_iter())
        .map(|kind| {
            let by_block = (0..blocks)
                .map(|block| (block, Wide::block(block, kind.len(), 0.0, |slab| kind[slab])));
            by_block.filter(|(_, shares)| shares.sum() > 0.0).collect()
        })
        .collect();
    let mut found = Likelihoods { log_unit: vec![], relative: vec![] };
    let mut by_slab = vec![Wide::ZERO; prior.subsets.studies * blocks];
    let mut own = vec![0.0; candidates(prior, kinds.nrows())];
    let (mut triplet, mut posterior) = (Triplet::default(), Posterior::new(prior));
    for index in triplets {
        triplet.load(batch, index);
        posterior.weigh(simd, prior, &triplet);
        // An effect in a study that the triplet lacks is no effect.
        own.fill(posterior.of_null);
        let (gaussians, rest) = own[1..].split_at_mut(prior.gaussians.count);
        let (singles, subsets) =
            rest.split_at_mut(prior.singles.weight.len() * prior.singles.scales);

        for (cells, fit) in gaussians.chunks_mut(LANES).zip(&posterior.gaussians) {
            cells.copy_from_slice(&posterior.in_unit(fit.log_likelihood).0[..cells.len()]);
        }
        for (fit, entry) in posterior.singles.iter().zip(&triplet.entries) {
            let cells =
                &mut singles[entry.in_prior * prior.singles.scales..][..prior.singles.scales];
            cells.copy_from_slice(&(posterior.in_unit(fit.exponent) * fit.factor).0[..cells.len()]);
        }
        by_slab.fill(Wide::ZERO);
        for fit in &posterior.subsets.fits {
            let scale = posterior.in_unit(fit.exponent);
            for (of_size, &sum) in by_slab.chunks_exact_mut(blocks).zip(&fit.by_size[1..]) {
                of_size[fit.block] += sum * scale;
            }
        }
        for (cells, of_size) in
            subsets.chunks_mut(shares.len().max(1)).zip(by_slab.chunks(blocks.max(1)))
        {
            for (cell, kind) in cells.iter_mut().zip(&shares) {
                let mut total = Wide::ZERO;
                for &(block, share) in kind {
                    total += share * of_size[block];
                }
                *cell = total.sum();
            }
        }

        let greatest = own.iter().fold(f64::MIN_POSITIVE, |a, &b| if a < b { b } else { a });
        let (least, scale) = (LEAST_LIKELIHOOD * greatest, 1.0 / greatest);
        found.log_unit.push(posterior.log_unit + greatest.ln());
        found.relative.extend(
            own.iter().map(|&value| if value > least { (value * scale) as f32 } else { 0.0 }),
        );
    }
    found
}

/// The two sums of (M29), each as (slab, level).
pub struct LevelScores {
    pub score: Array2<f64>,
    pub information: Array2<f64>,
}

/// Each triplet is counted `weight` times. No slab has more than `levels` levels.
#[simd]
pub fn level_scores<S: Simd>(
    simd: S,
    prior: &Prior,
    levels: usize,
    batch: &Batch,
    weight: &[f64],
    triplets: &mut dyn Iterator<Item = usize>,
) -> LevelScores {
    let mut score = vec![vec![Wide::ZERO; levels]; prior.subsets.blocks.len()];
    let mut information = score.clone();
    let (mut triplet, mut posterior, mut rows) =
        (Triplet::default(), Posterior::new(prior), vec![]);
    for index in triplets {
        triplet.load(batch, index);
        posterior.weigh(simd, prior, &triplet);
        if !posterior.normalise(simd, prior, &triplet) {
            continue;
        }
        for &(source, mass) in &posterior.masses {
            if let Source::Subsets { fit } = source
                && mass.sum() > NEGLIGIBLE_MASS
            {
                let fit = &posterior.subsets.fits[fit];
                fit.split(
                    &prior.subsets,
                    mass * weight[index],
                    &mut rows,
                    #[inline(always)]
                    |_, level, mass, part| {
                        if let Some(level) = level {
                            score[fit.block][level] += mass * widen(*part.score);
                            information[fit.block][level] += mass * widen(*part.information);
                        }
                    },
                );
            }
        }
    }
    let by_slab = |sums: &[Vec<Wide>]| {
        let cell = |(slab, level): (usize, usize)| sums[slab / LANES][level].0[slab % LANES];
        Array2::from_shape_fn((prior.subsets.slabs, levels), cell)
    };
    LevelScores { score: by_slab(&score), information: by_slab(&information) }
}

/// Sums over triplets, each counted with its weight in the sample.
pub struct Moments {
    /// Each triplet's log marginal likelihood.
    pub log_likelihood: Vec<f64>,
    /// For each Gaussian component: its posterior mass, and the two parts of the log likelihood's
    /// gradient in its covariance, M and N in (M15).
    pub mass: Array1<f64>,
    pub observed: Array3<f64>,
    pub expected: Array3<f64>,
}

/// Triplets of one design have the same term in N, so their mass is added up first.
#[derive(Clone, Default)]
struct Pending {
    design: Option<u64>,
    positions: Vec<usize>,
    mass: Wide,
}

impl Pending {
    #[inline(always)]
    fn restart(&mut self, triplet: &Triplet) {
        (self.design, self.mass) = (Some(triplet.design), Wide::ZERO);
        self.positions.clear();
        self.positions.extend(triplet.entries.iter().map(|entry| entry.in_prior));
    }

    /// `fit` was last projected for this design.
    #[inline(always)]
    fn add_to(&self, expected: &mut [Wide], fit: &gaussians::Fit, studies: usize) {
        for (i, &row) in self.positions.iter().enumerate() {
            for (j, &column) in self.positions[..=i].iter().enumerate() {
                expected[row * studies + column] += self.mass * fit.explained[row_start(i) + j];
            }
        }
    }
}

/// The triplets of a sample, and the other components of the prior.
#[derive(Clone, Copy)]
pub struct Sample<'a> {
    pub batch: Batch<'a>,
    pub weight: &'a [f64],
    /// The log of the other components' part of each triplet's marginal likelihood.
    pub log_others: &'a [f64],
}

/// Every study of the batch is one of the prior's. `of_errors` asks for the gradient in the errors'
/// correlation, in place of that in the effects' covariance.
#[simd]
pub fn moments<S: Simd>(
    _simd: S,
    prior: &gaussians::Gaussians,
    sample: &Sample,
    of_errors: bool,
    triplets: &mut dyn Iterator<Item = usize>,
) -> Moments {
    let (studies, blocks) = (prior.studies, prior.blocks.len());
    let mut fits = vec![gaussians::Fit::default(); blocks];
    let mut masses = vec![Wide::ZERO; blocks];
    let mut total_masses = masses.clone();
    let mut observed = vec![vec![Wide::ZERO; studies * studies]; blocks];
    let mut expected = observed.clone();
    let mut pending = vec![Pending::default(); blocks];
    let (mut triplet, mut log_likelihood) = (Triplet::default(), vec![]);
    for index in triplets {
        triplet.load(&sample.batch, index);
        let mut greatest = Wide::splat(sample.log_others[index]);
        for (fit, block) in fits.iter_mut().zip(&prior.blocks) {
            fit.weigh(block, studies, &triplet);
            greatest = greatest.max(fit.log_likelihood);
        }
        let log_unit = greatest.greatest();
        let mut total = (sample.log_others[index] - log_unit).exp();
        for ((mass, fit), block) in masses.iter_mut().zip(&fits).zip(&prior.blocks) {
            *mass = (fit.log_likelihood - log_unit).exp() * block.weight;
            total += mass.sum();
        }
        log_likelihood.push(log_unit + total.ln());
        for (block, fit) in fits.iter_mut().enumerate() {
            let mass = masses[block] * (sample.weight[index] / total);
            total_masses[block] += mass;
            if masses[block].sum() < NEGLIGIBLE_MASS * total {
                continue;
            }
            if pending[block].design != Some(triplet.design) {
                pending[block].add_to(&mut expected[block], fit, studies);
                pending[block].restart(&triplet);
            }
            pending[block].mass += mass;
            let gain = |i: usize| if of_errors { 1.0 } else { triplet.entries[i].gain };
            fit.project(&triplet, |i, j| if i == j { gain(i) } else { 0.0 });
            for (i, entry) in triplet.entries.iter().enumerate() {
                let weighted = mass * fit.residual[i];
                for (j, other) in triplet.entries[..=i].iter().enumerate() {
                    let cell = entry.in_prior * studies + other.in_prior;
                    observed[block][cell] += weighted * fit.residual[j];
                }
            }
        }
    }
    for (block, fit) in fits.iter().enumerate() {
        pending[block].add_to(&mut expected[block], fit, studies);
    }
    // Each pair of studies went into one of its two cells.
    let symmetric = |sums: &[Vec<Wide>]| {
        Array3::from_shape_fn((prior.count, studies, studies), |(component, i, j)| {
            let cell =
                |i: usize, j: usize| sums[component / LANES][i * studies + j].0[component % LANES];
            if i == j { cell(i, i) } else { cell(i, j) + cell(j, i) }
        })
    };
    Moments {
        log_likelihood,
        mass: total_masses.iter().flat_map(|masses| masses.0).take(prior.count).collect(),
        observed: symmetric(&observed),
        expected: symmetric(&expected),
    }
}
