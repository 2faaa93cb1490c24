//! Components in which an unknown subset of the studies has effects, and the rest have less or none.
//!
//! Under a slab, the studies' effects are independent given the subset, and subsets of one size are
//! equally likely. There are too many to list, but each study multiplies the likelihood by a factor
//! of its own, so a recursion over the studies sums them all by size (M7).

use std::ops::{Add, Mul};

use fearless_simd::prelude::*;
use ndarray::ArrayView2;

use super::mean_field::MeanField;
use super::slabs::{Given, Part, Sides, Slabs, Weighed};
use super::triplet::Triplet;
use super::wide::{Wide, dot};
use crate::simd::math::splat;
use crate::simd::variates::Variates;
use crate::simd::{LANES, Lanes};
use crate::triangle::row_start;

pub struct Subsets {
    pub slabs: usize,
    /// The number of studies among which the sizes were learned.
    pub studies: usize,
    pub blocks: Vec<Block>,
}

/// Sixteen slabs. The last block is filled up with slabs that have no weight.
pub struct Block {
    slabs: Slabs,
    /// The weight of each size among `studies` studies, then among one more, and so on.
    weight: Vec<Vec<Wide>>,
}

impl Subsets {
    /// `weight` is (size, slab). No triplet has more than `most` studies.
    pub fn new(given: Given, weight: ArrayView2<f64>, most: usize) -> Self {
        let (slabs, studies) = (given.mean.len(), weight.nrows() - 1);
        let block = |block| {
            let learned = weight
                .rows()
                .into_iter()
                .map(|row| Wide::block(block, slabs, 0.0, |slab| row[slab]));
            let extended = std::iter::successors(Some(learned.collect::<Vec<_>>()), |last| {
                Some(with_one_more(last))
            });
            Block {
                slabs: Slabs::new(given, block),
                weight: extended.take(most.saturating_sub(studies) + 1).collect(),
            }
        };
        let blocks = (0..slabs.div_ceil(LANES)).map(block).collect();
        Self { slabs, studies, blocks }
    }

    /// The weight of each size, for a fit.
    #[inline(always)]
    pub fn weight<S: Simd>(&self, fit: &Fit<S>) -> &[Wide] {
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

/// A study's likelihoods inside the subset and outside, over the greater of the two (M6).
#[derive(Clone, Copy)]
struct Member {
    inside: [f32; LANES],
    outside: [f32; LANES],
}

const UNMEASURED: Member = Member { inside: [1.0; LANES], outside: [1.0; LANES] };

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
pub struct Fit<S: Simd> {
    pub block: usize,
    /// The likelihood of each size is `by_size * exp(exponent)`, with `by_size` at most 1.
    pub exponent: Wide,
    /// The unmeasured studies come first.
    members: Vec<Member>,
    /// Those of the triplet's own studies.
    measurements: Vec<Weighed<S>>,
    /// For each of them from the last to the first, its effect outside the subset and then at each
    /// level inside. Only draws need these, so `select` finds them.
    effects: Vec<Effect<[f32; LANES]>>,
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
    likelihood: impl Fn([f32; LANES]) -> T,
) {
    rows.clear();
    rows.push(one);
    for (index, member) in members.iter().enumerate() {
        rows.extend_from_within(row_start(index)..);
        rows.push(T::default());
        add_member(
            &mut rows[row_start(index + 1)..],
            likelihood(member.inside),
            likelihood(member.outside),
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

impl<S: Simd> Fit<S> {
    /// Finds `by_size`, with `of_one` from `chances_of_one`.
    #[inline(always)]
    fn sum_subsets(&mut self, of_one: &[f64]) {
        self.by_size.clear();
        self.by_size.push(Wide::ONE);
        for member in &self.members {
            self.by_size.push(Wide::ZERO);
            add_member(&mut self.by_size, widen(member.inside), widen(member.outside));
        }
        for (sum, &chance) in self.by_size.iter_mut().zip(of_one) {
            *sum = *sum * chance;
        }
    }

    /// Gives `each` of the triplet's studies its part at every level, with its share of `mass` (M8).
    /// A level has a position only inside the subset. `rows` is room to work in.
    #[inline(always)]
    pub fn split(
        &self,
        subsets: &Subsets,
        mass: Wide,
        rows: &mut Vec<Wide>,
        mut each: impl FnMut(usize, Option<usize>, Wide, Part<S>),
    ) {
        let (slabs, weight) = (&subsets.blocks[self.block].slabs, subsets.weight(self));
        let total = dot(&self.by_size, weight);
        let scale = mass.zip(total, |mass, total| if total > 0.0 { mass / total } else { 0.0 });
        every_step(rows, Wide::ONE, &self.members, widen);
        let of_one = chances_of_one(self.members.len());
        let mut later: Vec<_> =
            weight.iter().zip(of_one).map(|(&weight, chance)| weight * chance).collect();
        let measured = self.measurements.iter().enumerate().rev();
        for ((index, member), (study, &measurement)) in
            self.members.iter().enumerate().rev().zip(measured)
        {
            let (mut inside, mut outside) = (Wide::ZERO, Wide::ZERO);
            for (size, &before) in rows[row_start(index)..row_start(index + 1)].iter().enumerate() {
                let joins = later[size + 1] * widen(member.inside);
                let stays_out = later[size] * widen(member.outside);
                inside += joins * before;
                outside += stays_out * before;
                later[size] = joins + stays_out;
            }
            for (is_inside, side) in [(true, inside), (false, outside)] {
                slabs.parts(
                    is_inside,
                    measurement,
                    #[inline(always)]
                    |level, part| {
                        let mass = side * scale * widen(*part.chance);
                        each(study, is_inside.then_some(level), mass, part);
                    },
                );
            }
        }
    }

    #[inline(always)]
    fn find_effects(&mut self, simd: S, slabs: &Slabs) {
        for &measurement in self.measurements.iter().rev() {
            for is_inside in [false, true] {
                let mut left = splat(simd, 1.0);
                slabs.parts(
                    is_inside,
                    measurement,
                    #[inline(always)]
                    |_, part| {
                        self.effects.push(Effect { mean: *part.mean, sd: *part.sd, left: *left });
                        left -= part.chance;
                    },
                );
            }
        }
    }

    /// Copies out the posterior under the slab in `lane`.
    #[inline(always)]
    pub fn select(&mut self, simd: S, subsets: &Subsets, lane: usize, chosen: &mut Chosen) {
        let (slabs, weight) = (&subsets.blocks[self.block].slabs, subsets.weight(self));
        if self.effects.is_empty() {
            self.find_effects(simd, slabs);
        }
        let masses =
            || self.by_size.iter().zip(weight).map(|(sum, weight)| sum.0[lane] * weight.0[lane]);
        let (mut total, scale) = (0.0, 1.0 / masses().sum::<f64>());
        chosen.cumulative.clear();
        for mass in masses().take(self.members.len()) {
            total += mass;
            chosen.cumulative.push((total * scale) as f32);
        }
        every_step(&mut chosen.rows, 1.0, &self.members, |side| f64::from(side[lane]));
        chosen.effects.clear();
        chosen.effects.extend(self.effects.iter().map(|effect| Effect {
            mean: effect.mean[lane],
            sd: effect.sd[lane],
            left: effect.left[lane],
        }));
        chosen.levels = slabs.levels();
        chosen.chances.clear();
        for (index, member) in self.members.iter().enumerate().rev().take(self.measurements.len()) {
            let inside = f64::from(member.inside[lane]);
            let (before, with) = chosen.rows[row_start(index)..].split_at(index + 1);
            chosen.chances.extend(
                before.iter().zip(&with[1..]).map(|(before, with)| (inside * before / with) as f32),
            );
        }
    }
}

/// Weighs triplets under all slabs.
pub struct Fits<S: Simd> {
    pub fits: Vec<Fit<S>>,
    mean_field: MeanField<S>,
    of_one: Vec<f64>,
}

impl<S: Simd> Fits<S> {
    pub(super) fn new() -> Self {
        Self { fits: vec![], mean_field: MeanField::new(), of_one: vec![] }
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
        let empty = Fit {
            block: 0,
            exponent: Wide::ZERO,
            members: vec![],
            measurements: vec![],
            effects: vec![],
            by_size: vec![],
        };
        self.fits.resize(subsets.blocks.len() * shifts.len(), empty);
        for (index, (block, fits)) in
            subsets.blocks.iter().zip(self.fits.chunks_mut(shifts.len())).enumerate()
        {
            self.mean_field.linearise(simd, &block.slabs, triplet);
            for (fit, shift) in fits.iter_mut().zip(shifts) {
                fit.block = index;
                fit.measurements.clear();
                fit.effects.clear();
                fit.members.clear();
                fit.members.resize(members - triplet.entries.len(), UNMEASURED);
                let mut exponent = splat(simd, shift.log_weight);
                for study in 0..triplet.entries.len() {
                    let alone = self.mean_field.separate(simd, study, shift.value, triplet);
                    let Sides { inside, outside, log_greater, weighed } =
                        block.slabs.sides(alone.measured);
                    exponent += log_greater + alone.log_constant;
                    fit.measurements.push(weighed);
                    fit.members
                        .push(Member { inside: *inside.likelihood, outside: *outside.likelihood });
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
    /// As in `Fit`, with so many `levels` inside.
    effects: Vec<Effect<f32>>,
    levels: usize,
    rows: Vec<f64>,
}

#[derive(Clone)]
struct Effect<T> {
    mean: T,
    sd: T,
    /// The chance of this level or a later one, within its side.
    left: T,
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
        let by_member = self.effects.chunks_exact(1 + self.levels);
        for (effect, own) in effects.iter_mut().rev().zip(by_member) {
            let (mut chance, mut size) = (zero, one);
            for &at_size in &chances[..candidates] {
                chance = places_left.simd_eq(size).select(splat(simd, at_size), chance);
                size += one;
            }
            // One uniform decides whether the member is inside, and at which level.
            let (uniform, normal) = (variates.uniform(simd), *effect);
            places_left -= uniform.simd_lt(chance).select(one, zero);
            *effect = normal.mul_add(own[0].sd, own[0].mean);
            for level in &own[1..] {
                let reached = uniform.simd_lt(chance * level.left);
                *effect = reached.select(normal.mul_add(level.sd, level.mean), *effect);
            }
            (chances, candidates) = (&chances[candidates..], candidates - 1);
        }
    }
}
