//! Components in which an unknown subset of the studies has effects, and the rest have less or none.
//!
//! Under a slab, the studies inside the subset have independent effects from one normal, and those
//! outside have a fixed share of such effects. Subsets of one size are equally likely. There are too many to list, but each study multiplies the likelihood by
//! a factor of its own, so a recursion over the studies sums them all by size (M7).

use std::ops::{Add, Mul};

use fearless_simd::prelude::*;
use ndarray::{ArrayView1, ArrayView2};

use super::mean_field::MeanField;
use super::triplet::Triplet;
use super::wide::Wide;
use crate::simd::math::{exprel, ln, splat};
use crate::simd::variates::Variates;
use crate::simd::{LANES, Lanes};
use crate::triangle::row_start;

/// The largest log ratio of two likelihoods that single precision holds.
const LARGEST_LOG_RATIO: f32 = 80.0;

pub struct Subsets {
    pub slabs: usize,
    /// The number of studies among which the sizes were learned.
    pub studies: usize,
    pub blocks: Vec<Block>,
}

/// Sixteen slabs. The last block is filled up with slabs that have no weight.
pub struct Block {
    mean: [f32; LANES],
    sd: [f32; LANES],
    /// None if no study outside a subset has an effect under any of these slabs.
    outside_share: Option<[f32; LANES]>,
    /// The weight of each size among `studies` studies, then among one more, and so on.
    weight: Vec<Vec<Wide>>,
}

/// Each field has a value for each slab.
#[derive(Clone, Copy)]
pub struct Slabs<'a> {
    pub mean: ArrayView1<'a, f64>,
    pub sd: ArrayView1<'a, f64>,
    pub outside_share: ArrayView1<'a, f64>,
}

impl Subsets {
    /// `weight` is (size, slab). No triplet has more than `most` studies.
    pub fn new(given: Slabs, weight: ArrayView2<f64>, most: usize) -> Self {
        let (slabs, studies) = (given.mean.len(), weight.nrows() - 1);
        let block = |block| {
            let learned = weight
                .rows()
                .into_iter()
                .map(|row| Wide::block(block, slabs, 0.0, |slab| row[slab]));
            let extended = std::iter::successors(Some(learned.collect::<Vec<_>>()), |last| {
                Some(with_one_more(last))
            });
            let lanes = |values: &ArrayView1<f64>| {
                Wide::block(block, slabs, 0.0, |slab| values[slab]).0.map(|x| x as f32)
            };
            Block {
                mean: lanes(&given.mean),
                sd: lanes(&given.sd),
                outside_share: Some(lanes(&given.outside_share))
                    .filter(|shares| *shares != [0.0; LANES]),
                weight: extended.take(most.saturating_sub(studies) + 1).collect(),
            }
        };
        Self { slabs, studies, blocks: (0..slabs.div_ceil(LANES)).map(block).collect() }
    }

    /// The weight of each size, for a fit.
    #[inline(always)]
    pub fn weight(&self, fit: &Fit) -> &[Wide] {
        &self.blocks[fit.block].weight[fit.members.len() - self.studies]
    }
}

/// A further study is in a subset as often as those before it are.
fn with_one_more(weight: &[Wide]) -> Vec<Wide> {
    let mut extended = vec![Wide::ZERO; weight.len() + 1];
    for (size, &weight) in weight.iter().enumerate() {
        let chance = size as f64 / (extended.len() - 2).max(1) as f64;
        extended[size] += weight * (1.0 - chance);
        extended[size + 1] += weight * chance;
    }
    extended
}

/// A block's slabs on the scale of one study's z-score.
#[derive(Clone, Copy)]
pub struct Slab<S: Simd> {
    mean: Lanes<S>,
    sd: Lanes<S>,
    outside_share: Option<Lanes<S>>,
}

/// A study under each slab of a block (M6).
#[derive(Clone, Copy)]
pub struct Member {
    pub inside: Side,
    pub outside: Side,
}

/// A study if it is inside the subset, or if it is outside.
#[derive(Clone, Copy)]
pub struct Side {
    /// Over the greater likelihood of the two sides.
    pub likelihood: [f32; LANES],
    /// Of its effect.
    pub mean: [f32; LANES],
    pub sd: [f32; LANES],
}

const NO_EFFECT: Side = Side { likelihood: [1.0; LANES], mean: [0.0; LANES], sd: [0.0; LANES] };
const UNMEASURED: Member = Member { inside: NO_EFFECT, outside: NO_EFFECT };

impl Side {
    /// Updates a normal effect with its measurement. The second result is the log likelihood.
    #[inline(always)]
    fn new<S: Simd>(
        mean: Lanes<S>,
        sd: Lanes<S>,
        measured: Lanes<S>,
        noise: f32,
    ) -> (Self, Lanes<S>) {
        let gap = measured - mean;
        let kept = noise / sd.mul_add(sd, noise);
        let side = Self {
            mean: *kept.mul_add(mean, (sd * sd * kept * noise.recip()) * measured),
            sd: *(sd * kept.sqrt()),
            ..NO_EFFECT
        };
        (side, (ln(kept) - gap * gap * kept * noise.recip()) * 0.5)
    }

    #[inline(always)]
    fn effect(&self, lane: usize) -> Normal {
        Normal { mean: self.mean[lane], sd: self.sd[lane] }
    }
}

impl Member {
    /// The study's effect is `measured` with the variance `noise`. The second result is the log of
    /// the greater likelihood.
    #[inline(always)]
    pub fn new<S: Simd>(slab: Slab<S>, measured: Lanes<S>, noise: f32) -> (Self, Lanes<S>) {
        let (mut inside, log_inside) = Side::new(slab.mean, slab.sd, measured, noise);
        let (mut outside, log_outside) = match slab.outside_share {
            Some(share) => Side::new(slab.mean * share, slab.sd * share, measured, noise),
            None => (NO_EFFECT, measured * measured * (-0.5 / noise)),
        };
        let log_ratio = (log_inside - log_outside).abs().min(LARGEST_LOG_RATIO);
        let lesser = 1.0 / log_ratio.mul_add(exprel(log_ratio), 1.0);
        let (likelier, one) = (log_inside.simd_gt(log_outside), splat(measured.simd, 1.0));
        inside.likelihood = *likelier.select(one, lesser);
        outside.likelihood = *likelier.select(lesser, one);
        (Self { inside, outside }, log_inside.max(log_outside))
    }
}

#[inline(always)]
pub fn widen(values: [f32; LANES]) -> Wide {
    let mut wide = Wide::ZERO;
    for (wide, value) in wide.0.iter_mut().zip(values) {
        *wide = f64::from(value);
    }
    wide
}

/// A triplet under a block of slabs, at one value of the error that its studies share.
#[derive(Clone)]
pub struct Fit {
    pub block: usize,
    /// The likelihood of each size is `by_size * exp(exponent)`, with `by_size` at most 1.
    pub exponent: Wide,
    /// The unmeasured studies come first.
    pub members: Vec<Member>,
    pub by_size: Vec<Wide>,
}

/// One step of the recursion (M7). The last of `sums` is for the new size, and starts as zero.
#[inline(always)]
fn add_member<T: Copy + Add<Output = T> + Mul<Output = T>>(sums: &mut [T], inside: T, outside: T) {
    for size in (1..sums.len()).rev() {
        sums[size] = inside * sums[size - 1] + outside * sums[size];
    }
    sums[0] = outside * sums[0];
}

/// Fills `rows` with every step of the recursion: row m holds the sums of the first m members.
#[inline(always)]
fn every_step<T: Copy + Default + Add<Output = T> + Mul<Output = T>>(
    rows: &mut Vec<T>,
    one: T,
    members: &[Member],
    likelihood: impl Fn(&Side) -> T,
) {
    rows.clear();
    rows.push(one);
    for (index, member) in members.iter().enumerate() {
        rows.extend_from_within(row_start(index)..);
        rows.push(T::default());
        add_member(
            &mut rows[row_start(index + 1)..],
            likelihood(&member.inside),
            likelihood(&member.outside),
        );
    }
}

/// The chance of one subset of each size, among the subsets of that size of `members` studies.
fn chances_of_one(members: usize) -> Vec<f64> {
    let mut chances = vec![1.0];
    for size in 1..=members {
        chances.push(chances[size - 1] * size as f64 / (members + 1 - size) as f64);
    }
    chances
}

impl Fit {
    /// Finds `by_size`, with `of_one` from `chances_of_one`.
    #[inline(always)]
    fn sum_subsets(&mut self, of_one: &[f64]) {
        self.by_size.clear();
        self.by_size.push(Wide::ONE);
        for member in &self.members {
            self.by_size.push(Wide::ZERO);
            add_member(
                &mut self.by_size,
                widen(member.inside.likelihood),
                widen(member.outside.likelihood),
            );
        }
        for (sum, &chance) in self.by_size.iter_mut().zip(of_one) {
            *sum = *sum * chance;
        }
    }

    /// Gives `each` member, from the last to the first, the parts of the likelihood with it inside
    /// and outside (M8). `weight` is that of each size, and `rows` is room to work in.
    #[inline(always)]
    pub fn split_by_member(
        &self,
        weight: &[Wide],
        rows: &mut Vec<Wide>,
        mut each: impl FnMut(usize, Wide, Wide),
    ) {
        every_step(rows, Wide::ONE, &self.members, |side| widen(side.likelihood));
        let of_one = chances_of_one(self.members.len());
        let mut later: Vec<_> =
            weight.iter().zip(of_one).map(|(&weight, chance)| weight * chance).collect();
        for (index, member) in self.members.iter().enumerate().rev() {
            let (mut inside, mut outside) = (Wide::ZERO, Wide::ZERO);
            for (size, &before) in rows[row_start(index)..row_start(index + 1)].iter().enumerate() {
                let joins = later[size + 1] * widen(member.inside.likelihood);
                let stays_out = later[size] * widen(member.outside.likelihood);
                inside += joins * before;
                outside += stays_out * before;
                later[size] = joins + stays_out;
            }
            each(index, inside, outside);
        }
    }

    /// Copies out the posterior under the slab in `lane`, for the last `measured` members.
    #[inline(always)]
    pub fn select(&self, lane: usize, weight: &[Wide], measured: usize, chosen: &mut Chosen) {
        let masses =
            || self.by_size.iter().zip(weight).map(|(sum, weight)| sum.0[lane] * weight.0[lane]);
        let (mut total, scale) = (0.0, 1.0 / masses().sum::<f64>());
        chosen.cumulative.clear();
        for mass in masses().take(self.members.len()) {
            total += mass;
            chosen.cumulative.push((total * scale) as f32);
        }
        every_step(&mut chosen.rows, 1.0, &self.members, |side| f64::from(side.likelihood[lane]));
        chosen.effects.clear();
        chosen.chances.clear();
        for (index, member) in self.members.iter().enumerate().rev().take(measured) {
            chosen.effects.push(Either {
                inside: member.inside.effect(lane),
                outside: member.outside.effect(lane),
            });
            let inside = f64::from(member.inside.likelihood[lane]);
            let (before, with) = chosen.rows[row_start(index)..].split_at(index + 1);
            chosen.chances.extend(
                before.iter().zip(&with[1..]).map(|(before, with)| (inside * before / with) as f32),
            );
        }
    }
}

/// Weighs triplets under all slabs.
pub struct Fits<S: Simd> {
    pub fits: Vec<Fit>,
    slabs: Vec<Slab<S>>,
    mean_field: MeanField<S>,
    of_one: Vec<f64>,
}

impl<S: Simd> Fits<S> {
    pub(super) fn new() -> Self {
        Self { fits: vec![], slabs: vec![], mean_field: MeanField::new(), of_one: vec![] }
    }

    #[inline(always)]
    pub fn weigh(&mut self, simd: S, subsets: &Subsets, triplet: &Triplet) {
        if subsets.blocks.is_empty() {
            return;
        }
        let members = subsets.studies.max(triplet.entries.len());
        if self.of_one.len() != members + 1 {
            self.of_one = chances_of_one(members);
        }
        let shifts = self.mean_field.prepare(triplet);
        let empty = Fit { block: 0, exponent: Wide::ZERO, members: vec![], by_size: vec![] };
        self.fits.resize(subsets.blocks.len() * shifts.len(), empty);
        for (index, (block, fits)) in
            subsets.blocks.iter().zip(self.fits.chunks_mut(shifts.len())).enumerate()
        {
            let (mean, sd) =
                (Lanes::load_array_ref(simd, &block.mean), Lanes::load_array_ref(simd, &block.sd));
            let mut outside_share = None;
            if let Some(shares) = &block.outside_share {
                outside_share = Some(Lanes::load_array_ref(simd, shares));
            }
            self.slabs.clear();
            for entry in &triplet.entries {
                let gain = entry.gain as f32;
                self.slabs.push(Slab { mean: mean * gain, sd: sd * gain, outside_share });
            }
            self.mean_field.linearise(simd, &self.slabs, triplet);
            for (fit, shift) in fits.iter_mut().zip(shifts) {
                fit.block = index;
                fit.members.clear();
                fit.members.resize(subsets.studies.saturating_sub(self.slabs.len()), UNMEASURED);
                let mut exponent = splat(simd, shift.log_weight);
                for (study, &slab) in self.slabs.iter().enumerate() {
                    let alone = self.mean_field.separate(simd, study, shift.value, triplet);
                    let (member, log_greater) = Member::new(slab, alone.measured, alone.noise);
                    exponent += log_greater + alone.log_constant;
                    fit.members.push(member);
                }
                fit.exponent = widen(*exponent) - 0.5 * triplet.errors.log_determinant;
                fit.sum_subsets(&self.of_one);
            }
        }
    }
}

/// The posterior under one slab. Its lists run from the last member to the first measured one.
#[derive(Default)]
pub struct Chosen {
    /// The chance of each size or a smaller one, but for the largest.
    cumulative: Vec<f32>,
    /// For each member and each size from 1, the chance that it is in a subset of that size of
    /// itself and those before it.
    chances: Vec<f32>,
    effects: Vec<Either>,
    rows: Vec<f64>,
}

/// A member's effect, if it is inside the subset and if it is outside.
struct Either {
    inside: Normal,
    outside: Normal,
}

struct Normal {
    mean: f32,
    sd: f32,
}

impl Chosen {
    /// Draws a size, and then the subset's members from the last to the first (M8).
    #[inline(always)]
    pub fn draw<S: Simd>(&self, simd: S, variates: &mut Variates, effects: &mut [Lanes<S>]) {
        let (zero, one) = (splat(simd, 0.0), splat(simd, 1.0));
        for effect in effects.iter_mut() {
            *effect = variates.normal(simd);
        }
        let pick = variates.uniform(simd);
        let mut places_left = zero;
        for &below in &self.cumulative {
            places_left += pick.simd_gt(below).select(one, zero);
        }
        let (mut chances, mut candidates) = (&self.chances[..], self.cumulative.len());
        for (effect, either) in effects.iter_mut().rev().zip(&self.effects) {
            let (mut chance, mut size) = (zero, one);
            for &at_size in &chances[..candidates] {
                chance = places_left.simd_eq(size).select(splat(simd, at_size), chance);
                size += one;
            }
            let inside = variates.uniform(simd).simd_lt(chance);
            places_left -= inside.select(one, zero);
            let if_inside = effect.mul_add(either.inside.sd, either.inside.mean);
            let if_outside = effect.mul_add(either.outside.sd, either.outside.mean);
            *effect = inside.select(if_inside, if_outside);
            (chances, candidates) = (&chances[candidates..], candidates - 1);
        }
    }
}
