//! One study under sixteen slabs (M6).
//!
//! A study's effect is a draw from the slab's normal, times a level. Inside the subset each of the
//! slab's levels is equally likely. Outside, the level is the slab's outside share.

use fearless_simd::prelude::*;
use ndarray::{ArrayView1, ArrayView2};

use super::wide::Wide;
use crate::simd::math::{decay, ln, splat};
use crate::simd::{LANES, Lanes};

/// Each field has a value or a row for each slab.
#[derive(Clone, Copy)]
pub struct Given<'a> {
    pub mean: ArrayView1<'a, f64>,
    pub sd: ArrayView1<'a, f64>,
    pub outside_share: ArrayView1<'a, f64>,
    /// There is at least one column.
    pub levels: ArrayView2<'a, f64>,
}

/// Sixteen slabs.
pub struct Slabs {
    mean: [f32; LANES],
    sd: [f32; LANES],
    inside: Vec<Level>,
    chance_of_level: f32,
    outside: [Level; 1],
    has_effects_outside: bool,
}

/// Each slab's factor.
type Level = [f32; LANES];

/// A study's effect, on the scale of its z-score, was measured as `value` with the variance `noise`.
#[derive(Clone, Copy)]
pub struct Measurement<S: Simd> {
    pub value: Lanes<S>,
    pub noise: f32,
    /// Turns the prior's unit into that scale.
    pub gain: f32,
}

/// A study if it is inside the subset, or if it is outside.
#[derive(Clone, Copy)]
pub struct Side<S: Simd> {
    /// Over the greater likelihood of the two sides.
    pub likelihood: Lanes<S>,
    /// Of its effect.
    pub mean: Lanes<S>,
}

/// A measurement, with its likelihood summed over the levels inside the subset.
#[derive(Clone, Copy)]
pub struct Weighed<S: Simd> {
    measured: Measurement<S>,
    /// The sum is `factor * exp(exponent)`.
    exponent: Lanes<S>,
    factor: Lanes<S>,
}

pub struct Sides<S: Simd> {
    pub inside: Side<S>,
    pub outside: Side<S>,
    pub log_greater: Lanes<S>,
    pub weighed: Weighed<S>,
}

/// A study at one level: the level's chance within its side, and the posterior of the effect.
pub struct Part<S: Simd> {
    pub chance: Lanes<S>,
    pub mean: Lanes<S>,
    pub sd: Lanes<S>,
    /// The log likelihood's slope in the log of the level, and that slope's variance (M29).
    pub score: Lanes<S>,
    pub information: Lanes<S>,
}

/// A likelihood of `factor * exp(exponent)`, and the mean effect that goes with it.
#[derive(Clone, Copy)]
struct Evidence<S: Simd> {
    exponent: Lanes<S>,
    factor: Lanes<S>,
    mean: Lanes<S>,
}

impl<S: Simd> Evidence<S> {
    /// That of one level or the other.
    #[inline(always)]
    fn or(self, other: Self) -> Self {
        let lesser = decay((self.exponent - other.exponent).abs());
        let leads = self.exponent.simd_gt(other.exponent);
        let own = leads.select(self.factor, self.factor * lesser);
        let others = leads.select(other.factor * lesser, other.factor);
        let factor = own + others;
        let mean = own.mul_add(self.mean, others * other.mean) / factor;
        Self { exponent: self.exponent.max(other.exponent), factor, mean }
    }
}

impl Slabs {
    /// Block number `block`. Its spare lanes repeat the last slab.
    pub fn new(given: Given, block: usize) -> Self {
        let lanes = |values: ArrayView1<f64>| {
            let last = values[values.len() - 1];
            Wide::block(block, values.len(), last, |slab| values[slab]).0.map(|x| x as f32)
        };
        let mut inside: Vec<_> = given.levels.columns().into_iter().map(lanes).collect();
        if inside.iter().all(|level| *level == inside[0]) {
            inside.truncate(1);
        }
        let outside = lanes(given.outside_share);
        Self {
            mean: lanes(given.mean),
            sd: lanes(given.sd),
            chance_of_level: 1.0 / inside.len() as f32,
            inside,
            outside: [outside],
            has_effects_outside: outside != [0.0; LANES],
        }
    }

    /// The number of levels inside the subset.
    #[inline(always)]
    pub fn levels(&self) -> usize {
        self.inside.len()
    }

    /// Updates the normal effect at one level, as if that were the only one.
    #[inline(always)]
    fn update<S: Simd>(&self, level: &Level, measured: Measurement<S>) -> (Evidence<S>, Part<S>) {
        let simd = measured.value.simd;
        let scale = Lanes::load_array_ref(simd, level) * measured.gain;
        let mean = Lanes::load_array_ref(simd, &self.mean) * scale;
        let sd = Lanes::load_array_ref(simd, &self.sd) * scale;
        let precision = 1.0 / sd.mul_add(sd, measured.noise);
        let kept = precision * measured.noise;
        let learned = sd * sd * precision;
        let gap = measured.value - mean;
        let misfit = gap * gap * precision;
        let evidence = Evidence {
            exponent: misfit * -0.5,
            factor: kept.sqrt(),
            mean: kept.mul_add(mean, learned * measured.value),
        };
        let part = Part {
            chance: splat(simd, 1.0),
            mean: evidence.mean,
            sd: sd * evidence.factor,
            score: precision * gap * mean + learned * (misfit - 1.0),
            information: precision * mean * mean + learned * learned * 2.0,
        };
        (evidence, part)
    }

    /// The sum over the `levels`.
    #[inline(always)]
    fn evidence<S: Simd>(&self, levels: &[Level], measured: Measurement<S>) -> Evidence<S> {
        let mut total = self.update(&levels[0], measured).0;
        for level in &levels[1..] {
            total = total.or(self.update(level, measured).0);
        }
        total
    }

    #[inline(always)]
    pub fn sides<S: Simd>(&self, measured: Measurement<S>) -> Sides<S> {
        let (zero, one) = (splat(measured.value.simd, 0.0), splat(measured.value.simd, 1.0));
        let inside = self.evidence(&self.inside, measured);
        let log_inside = inside.exponent + ln(inside.factor * self.chance_of_level);
        let (log_outside, mean_outside) = if self.has_effects_outside {
            let outside = self.evidence(&self.outside, measured);
            (outside.exponent + ln(outside.factor), outside.mean)
        } else {
            (measured.value * measured.value * (-0.5 / measured.noise), zero)
        };
        let lesser = decay((log_inside - log_outside).abs());
        let likelier = log_inside.simd_gt(log_outside);
        Sides {
            inside: Side { likelihood: likelier.select(one, lesser), mean: inside.mean },
            outside: Side { likelihood: likelier.select(lesser, one), mean: mean_outside },
            log_greater: log_inside.max(log_outside),
            weighed: Weighed { measured, exponent: inside.exponent, factor: inside.factor },
        }
    }

    /// Gives `each` of one side's levels its position and its part of the study's posterior.
    #[inline(always)]
    pub fn parts<S: Simd>(
        &self,
        is_inside: bool,
        weighed: Weighed<S>,
        mut each: impl FnMut(usize, Part<S>),
    ) {
        let levels = if is_inside { &self.inside[..] } else { &self.outside };
        let inverse_factor = 1.0 / weighed.factor;
        for (position, level) in levels.iter().enumerate() {
            let (own, mut part) = self.update(level, weighed.measured);
            if levels.len() > 1 {
                part.chance = decay(weighed.exponent - own.exponent) * own.factor * inverse_factor;
            }
            each(position, part);
        }
    }
}
