//! Metropolis proposals for a positive scale. None is tuned during a run.

use fearless_simd::{mask32x16, prelude::*};

use super::Prior;
use crate::simd::Lanes;
use crate::simd::math::{ln, splat};
use crate::simd::random::Random;

/// Every t of the model has these degrees of freedom.
pub const DF: f32 = 3.0;

/// Standardised sizes stay within this factor of 1, so that their squares fit single precision.
const RANGE: f64 = 1e14;
pub const LEAST_SIZE: f32 = (1.0 / RANGE) as f32;
/// The walk's longest step multiplies by (1 + REACH) / (1 - REACH), which is 19.
const REACH: f32 = 0.9;
/// An ordinary step then spans a few posterior SDs, at which a walk in one dimension mixes best.
const STRIDE_PER_WIDTH: f32 = 1.2;
/// A prior centred below zero keeps only its tail, which is about this share of the distance wide.
const TAIL_WIDTH: f64 = 0.25;

/// The ratio of two scales beyond which ordinary steps are too slow to cross between them.
const WIDE: f64 = 30.0;
/// Within this many of its widths, a prior's heavy tail still covers what vague data suggest.
const COVERED: f32 = 4.0;
/// Where the posterior is much like the prior, one turn in so many is still a walk.
const TURNS_PER_RARE_WALK: usize = 4;

/// Beyond the range a size is as good as zero or infinite.
pub fn size(value: f64) -> f32 {
    value.clamp(1.0 / RANGE, RANGE) as f32
}

/// A proposed value, and its odds apart from the likelihood: the prior and Hastings ratios.
pub struct Proposal<S: Simd> {
    pub value: Lanes<S>,
    pub odds: Lanes<S>,
}

/// Equation 24: the lanes that accept, where `gain` is the log ratio of the likelihoods.
/// Odds or a gain that are NaN reject.
#[inline(always)]
pub fn accept<S: Simd>(random: &mut Random<S>, odds: Lanes<S>, gain: Lanes<S>) -> mask32x16<S> {
    ln(random.uniform() / odds).simd_lt(gain) & odds.simd_gt(0.0)
}

/// Equation 26: a t with two degrees of freedom, truncated to positive values. It inverts in closed
/// form, and its tails are heavier than any posterior's here.
#[derive(Clone, Copy)]
pub struct Bump {
    centre: f32,
    width: f32,
    precision: f32,
    /// Twice the probability that the truncation keeps.
    kept: f32,
    height: f32,
}

impl Bump {
    pub fn new(centre: f64, width: f64) -> Self {
        let (centre, width) = (size(centre), size(width * std::f64::consts::SQRT_2));
        let kept = 1.0 + centre / centre.hypot(width);
        Self { centre, width, precision: width.recip(), kept, height: (width * kept).recip() }
    }

    /// Close to a truncated prior.
    pub fn like(prior: Prior) -> Self {
        Self::new(prior.loc, prior.scale.hypot(prior.loc.min(0.0) * TAIL_WIDTH))
    }

    pub fn median(self) -> f64 {
        let v = f64::from(1.0 - self.kept / 2.0);
        f64::from(self.centre) + f64::from(self.width) * v / (1.0 - v * v).sqrt()
    }
}

/// Equally likely bumps, one on each place where the posterior may have a mode.
#[derive(Clone, Copy)]
pub struct Mixture<const N: usize>(pub [Bump; N]);

impl<const N: usize> Mixture<N> {
    /// A fresh value, and its Hastings ratio against `current`.
    #[inline(always)]
    pub fn propose<S: Simd>(&self, random: &mut Random<S>, current: Lanes<S>) -> Proposal<S> {
        let value = self.draw(random);
        let odds = self.density(current) / self.density(value);
        Proposal { value, odds: value.simd_gt(0.0).select(odds, splat(value.simd, 0.0)) }
    }

    /// Picks a bump, and inverts its distribution function.
    #[inline(always)]
    pub fn draw<S: Simd>(&self, random: &mut Random<S>) -> Lanes<S> {
        let place = random.uniform();
        let simd = place.simd;
        let first = self.0[0];
        let (mut centre, mut width) = (splat(simd, first.centre), splat(simd, first.width));
        let mut kept = splat(simd, first.kept);
        if N > 1 {
            let pick = random.uniform() * N as f32;
            for (index, bump) in self.0.iter().enumerate().skip(1) {
                let chosen = pick.simd_gt(index as f32);
                centre = chosen.select(splat(simd, bump.centre), centre);
                width = chosen.select(splat(simd, bump.width), width);
                kept = chosen.select(splat(simd, bump.kept), kept);
            }
        }
        let tail = place * kept;
        width.mul_add((1.0 - tail) / (tail * (2.0 - tail)).sqrt(), centre)
    }

    /// But for a constant factor.
    #[inline(always)]
    fn density<S: Simd>(&self, x: Lanes<S>) -> Lanes<S> {
        let mut total = splat(x.simd, 0.0);
        for bump in &self.0 {
            let z = (x - bump.centre) * bump.precision;
            let base = z.mul_add(z, 1.0);
            total += bump.height / (base * base.sqrt());
        }
        total
    }
}

/// A tau or a sigma, with its truncated t3 prior.
#[derive(Clone, Copy)]
pub struct Scale {
    loc: f32,
    precision: f32,
    stride: f32,
    /// Whether the prior and the data are so far apart that the posterior may span the gap.
    pub wide: bool,
    /// Whether the data say so little that the posterior is much like the prior.
    vague: bool,
    /// On the prior, and on where the data put the scale.
    guesses: Mixture<2>,
}

impl Scale {
    pub fn new(prior: Prior, from_data: Bump) -> Self {
        let of_prior = Bump::like(prior);
        let covered = (from_data.centre - of_prior.centre).abs() < COVERED * of_prior.width;
        Self {
            loc: prior.loc as f32,
            precision: size(prior.scale).recip(),
            stride: (STRIDE_PER_WIDTH * from_data.width / from_data.centre).min(REACH),
            wide: (of_prior.median() / from_data.median()).ln().abs() > WIDE.ln(),
            vague: covered && from_data.width > of_prior.width,
            guesses: Mixture([of_prior, from_data]),
        }
    }

    /// Even turns walk from the current value, and odd turns guess afresh. With vague data most
    /// turns guess from the prior alone.
    #[inline(always)]
    pub fn propose<S: Simd>(
        &self,
        random: &mut Random<S>,
        current: Lanes<S>,
        turn: usize,
    ) -> Proposal<S> {
        let proposal = if self.vague && !turn.is_multiple_of(TURNS_PER_RARE_WALK) {
            let [of_prior, _] = self.guesses.0;
            Mixture([of_prior]).propose(random, current)
        } else if turn.is_multiple_of(2) {
            self.walk(random, current)
        } else {
            self.guesses.propose(random, current)
        };
        self.with_prior(proposal, current)
    }

    /// Equation 25: a symmetric step on the log scale, mostly near the stride and now and then far.
    #[inline(always)]
    fn walk<S: Simd>(&self, random: &mut Random<S>, current: Lanes<S>) -> Proposal<S> {
        let v = random.signed();
        let fourth = (v * v) * (v * v);
        let step = v * (fourth * fourth).mul_add(REACH - self.stride, self.stride);
        let mut factor = (1.0 + step) / (1.0 - step);
        if self.wide {
            let leap = (1.0 + v * REACH) / (1.0 - v * REACH);
            factor = random.signed().simd_gt(0.0).select((leap * leap) * (leap * leap), factor);
        }
        Proposal { value: current * factor, odds: factor }
    }

    /// Multiplies the odds by the ratio of equation 5.
    #[inline(always)]
    pub fn with_prior<S: Simd>(&self, proposal: Proposal<S>, current: Lanes<S>) -> Proposal<S> {
        let from = (current - self.loc) * self.precision;
        let to = (proposal.value - self.loc) * self.precision;
        let ratio = from.mul_add(from, DF) / to.mul_add(to, DF);
        Proposal { odds: proposal.odds * ratio * ratio, ..proposal }
    }
}
