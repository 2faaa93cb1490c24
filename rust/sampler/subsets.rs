//! The discovery prior's effects in an unknown subset of the studies.
//!
//! Under a slab, the studies of a subset have independent normal effects and the rest have none.
//! Subsets of one size are equally likely. There are too many to list, but each study multiplies
//! the likelihood by a factor of its own, so a recursion over the studies sums them all by size.
//! Each lane holds a slab.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use nalgebra::{DMatrix, DVector};
use ndarray::{Array2, ArrayView2};

use super::correlated::add_product;
use crate::simd::math::{exprel, ln, splat};
use crate::simd::random::Random;
use crate::simd::{LANES, Lanes};

/// Rounds of coordinate ascent on the studies' mean effects, if their errors are correlated.
const SWEEPS: usize = 3;
/// The grid on which the error that all studies share is integrated, in its SDs.
const SHIFTS: [f32; 5] = [-3.4, -1.7, 0.0, 1.7, 3.4];

/// A number for each slab of a block.
pub type BySlab = [f64; LANES];

pub struct Subsets {
    /// The means and SDs of each block of slabs.
    blocks: Vec<[[f32; LANES]; 2]>,
    /// (kind, slab): each kind of effect is a distribution over the slabs.
    pub kinds: Array2<f64>,
    /// (kind, size). Sizes run from 0 to the number of labels, measured or not.
    pub weights: Array2<f64>,
    /// (size, slab)
    pub prior: Array2<f64>,
}

/// A study under each slab of a block.
#[derive(Clone, Copy)]
struct Member {
    /// Its likelihoods inside and outside the subset, the greater being 1.
    inside: [f32; LANES],
    outside: [f32; LANES],
    /// Of its effect if it is inside.
    mean: [f32; LANES],
    sd: [f32; LANES],
}

const UNMEASURED: Member =
    Member { inside: [1.0; LANES], outside: [1.0; LANES], mean: [0.0; LANES], sd: [0.0; LANES] };

/// A triplet under a block of slabs, at one value of the shared error.
pub struct Fit {
    /// The block's first slab.
    pub first: usize,
    /// The likelihood of each size is `by_size * exp(log_scale)`.
    pub by_size: Vec<BySlab>,
    pub log_scale: BySlab,
    /// The unmeasured ones first.
    members: Vec<Member>,
}

impl Subsets {
    /// `slabs` is (slab, [mean, SD]).
    pub fn new(slabs: ArrayView2<f64>, kinds: ArrayView2<f64>, weights: ArrayView2<f64>) -> Self {
        // The last block is filled up with slabs of no weight.
        let at = |array: ArrayView2<f64>, index| array.get(index).copied().unwrap_or(0.0);
        let block = |first: usize| {
            [0, 1]
                .map(|column| std::array::from_fn(|lane| at(slabs, (first + lane, column)) as f32))
        };
        let blocks: Vec<_> = (0..slabs.nrows()).step_by(LANES).map(block).collect();
        let shape = (kinds.nrows(), blocks.len() * LANES);
        let kinds = Array2::from_shape_fn(shape, |index| at(kinds, index));
        let prior = weights.t().dot(&kinds).as_standard_layout().into_owned();
        Self { blocks, kinds, weights: weights.to_owned(), prior }
    }

    /// The likelihoods leave out the normalising constant of the errors.
    #[simd]
    pub fn fits<S: Simd>(
        &self,
        simd: S,
        estimates: &DVector<f64>,
        precision: &DMatrix<f64>,
    ) -> Vec<Fit> {
        let (labels, precision) = (self.weights.ncols() - 1, precision.clone().cast());
        let correlated = precision.iter().filter(|&&entry| entry != 0.0).count() > estimates.len();
        let loadings = shared_loadings(&precision);
        let shifts = if loadings.max() > 0.0 { &SHIFTS[..] } else { &[0.0] };
        let total: f32 = shifts.iter().map(|shift| (-0.5 * shift * shift).exp()).sum();
        let zero = splat(simd, 0.0);
        let mut fits = Vec::with_capacity(self.blocks.len() * shifts.len());
        let [mut residuals, mut slopes] = [(); 2].map(|()| vec![zero; estimates.len()]);
        for (index, [mean, sd]) in self.blocks.iter().enumerate() {
            let slab = (Lanes::load_array_ref(simd, mean), Lanes::load_array_ref(simd, sd));
            if correlated {
                linearise(slab, estimates, &precision, &mut residuals, &mut slopes);
            }
            for shift in shifts {
                let mut log_scale = zero - (0.5 * shift * shift + total.ln());
                let mut members = Vec::with_capacity(labels);
                members.resize(labels.saturating_sub(estimates.len()), UNMEASURED);
                for (i, &estimate) in estimates.iter().enumerate() {
                    let noise = 1.0 / (precision[(i, i)] + loadings[i] * loadings[i]);
                    let slope = slopes[i] + shift * loadings[i];
                    let measured = slope.mul_add(noise, estimate as f32 - residuals[i]);
                    let (member, log_greater) = Member::new(slab, measured, noise);
                    log_scale +=
                        log_greater + (slope * slope * noise - residuals[i] * slopes[i]) * 0.5;
                    members.push(member);
                }
                let mut by_size = vec![[0.0; LANES]; members.len() + 1];
                by_size[0] = [1.0; LANES];
                for (count, member) in members.iter().enumerate() {
                    add_member(&mut by_size[..count + 2], member);
                }
                let log_scale = log_scale.map(f64::from);
                fits.push(Fit { first: index * LANES, by_size, log_scale, members });
            }
        }
        fits
    }
}

impl Member {
    /// From a measurement of the study's effect, and its variance. Also the log of the greater
    /// likelihood.
    #[inline(always)]
    fn new<S: Simd>(
        (mean, sd): (Lanes<S>, Lanes<S>),
        measured: Lanes<S>,
        noise: f32,
    ) -> (Self, Lanes<S>) {
        let (gap, kept) = (measured - mean, noise / sd.mul_add(sd, noise));
        let log_inside = (ln(kept) - gap * gap * kept / noise) * 0.5;
        let log_outside = measured * measured * (-0.5 / noise);
        let distance = (log_inside - log_outside).abs().min(80.0);
        let (lesser, one) = (1.0 / distance.mul_add(exprel(distance), 1.0), splat(sd.simd, 1.0));
        let likelier = log_inside.simd_gt(log_outside);
        let member = Self {
            inside: *likelier.select(one, lesser),
            outside: *likelier.select(lesser, one),
            mean: *(measured - kept * gap),
            sd: *(sd * kept.sqrt()),
        };
        (member, log_inside.max(log_outside))
    }
}

/// From the mean likelihood of each size of subset to that with one more member, in place.
#[inline(always)]
fn add_member(by_size: &mut [BySlab], member: &Member) {
    let count = by_size.len() - 1;
    let [inside, outside] = [member.inside, member.outside].map(|each| each.map(f64::from));
    for size in (0..=count).rev() {
        let (chance, smaller) = (size as f64 / count as f64, by_size[size.saturating_sub(1)]);
        for (lane, mean) in by_size[size].iter_mut().enumerate() {
            *mean = chance * inside[lane] * smaller[lane] + (1.0 - chance) * outside[lane] * *mean;
        }
    }
}

/// Those of the one factor that gives every pair of studies their mean partial correlation.
fn shared_loadings(precision: &DMatrix<f32>) -> DVector<f32> {
    let (size, roots) = (precision.nrows(), precision.diagonal().map(f32::sqrt));
    let pairs = (0..size).flat_map(|i| (0..i).map(move |j| (i, j)));
    let total: f32 = pairs.map(|(i, j)| -precision[(i, j)] / (roots[i] * roots[j])).sum();
    roots * (2.0 * total / (size * (size - 1)) as f32).max(0.0).sqrt()
}

/// Correlated errors put products of two studies' effects into the log likelihood. Those that the
/// shared factor does not explain are linearised around the effects' means. This finds the
/// estimates' residuals from those means, and the log likelihood's slopes there.
#[inline(always)]
fn linearise<S: Simd>(
    slab: (Lanes<S>, Lanes<S>),
    estimates: &DVector<f64>,
    precision: &DMatrix<f32>,
    residuals: &mut [Lanes<S>],
    slopes: &mut [Lanes<S>],
) {
    let (simd, size) = (slab.0.simd, residuals.len());
    let (zero, mut share) = (splat(simd, 0.0), splat(simd, 0.5));
    residuals.fill(zero);
    for _ in 0..SWEEPS {
        let mut members = zero;
        for (i, column) in precision.as_slice().chunks(size).enumerate() {
            let (estimate, noise) = (estimates[i] as f32, 1.0 / column[i]);
            let measured = dot(column, residuals).mul_add(noise, estimate - residuals[i]);
            let (member, _) = Member::new(slab, measured, noise);
            let inside = share * Lanes::load_array_ref(simd, &member.inside);
            let outside = (1.0 - share) * Lanes::load_array_ref(simd, &member.outside);
            let chance = inside / (inside + outside);
            residuals[i] = estimate - chance * Lanes::load_array_ref(simd, &member.mean);
            members += chance;
        }
        share = (members + 0.5) / (size as f32 + 1.0);
    }
    slopes.fill(zero);
    add_product(slopes, precision, residuals);
}

#[inline(always)]
fn dot<S: Simd>(weights: &[f32], values: &[Lanes<S>]) -> Lanes<S> {
    let mut total = splat(values[0].simd, 0.0);
    for (&weight, value) in weights.iter().zip(values) {
        total = value.mul_add(weight, total);
    }
    total
}

/// The posterior under one slab.
pub struct Posterior {
    /// (member, size): the chance that it is in a subset of it and those before it.
    chances: Array2<f32>,
    /// The mean and SD of each member's effect.
    effects: Vec<(f32, f32)>,
    /// The chance of each size or a smaller one.
    cumulative: Vec<f32>,
}

impl Posterior {
    /// For a `fit` whose `by_size` have been turned into posterior masses.
    pub fn new(fit: &Fit, lane: usize) -> Self {
        let total: f64 = fit.by_size.iter().map(|masses| masses[lane]).sum();
        let cumulative = fit.by_size.iter().scan(0.0, |sum, masses| {
            *sum += masses[lane] / total;
            Some(*sum as f32)
        });
        let mut by_size = vec![[0.0; LANES]; fit.by_size.len()];
        by_size[0] = [1.0; LANES];
        let mut chances = Array2::zeros((fit.members.len(), by_size.len()));
        for (index, member) in fit.members.iter().enumerate() {
            for size in 1..=index + 1 {
                let inside = size as f64 * f64::from(member.inside[lane]) * by_size[size - 1][lane];
                let others = (index + 1 - size) as f64;
                let outside = others * f64::from(member.outside[lane]) * by_size[size][lane];
                chances[(index, size)] = (inside / (inside + outside)) as f32;
            }
            add_member(&mut by_size[..index + 2], member);
        }
        let effects = fit.members.iter().map(|member| (member.mean[lane], member.sd[lane]));
        Self { chances, effects: effects.collect(), cumulative: cumulative.collect() }
    }

    /// Draws a size, and then the members of the subset from the last to the first.
    #[inline(always)]
    pub fn draw<S: Simd>(&self, random: &mut Random<S>, effects: &mut [Lanes<S>]) {
        let largest = self.effects.len();
        let size = |pick: f32| self.cumulative[..largest].partition_point(|&below| below < pick);
        let mut left = random.uniform().map(size);
        for (effect, index) in effects.iter_mut().rev().zip((0..largest).rev()) {
            let (pick, (mean, sd), chances) =
                (random.uniform(), self.effects[index], self.chances.row(index));
            *effect = random.normals().0.mul_add(sd, mean);
            for (lane, left) in left.iter_mut().enumerate() {
                let inside = pick[lane] < chances[*left];
                *left -= usize::from(inside);
                effect[lane] = if inside { effect[lane] } else { 0.0 };
            }
        }
    }
}
