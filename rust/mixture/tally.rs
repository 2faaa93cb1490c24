//! The replication events of weighted draws. `docs/model.md` defines them.

use fearless_simd::prelude::*;

use crate::simd::Lanes;
use crate::simd::math::splat;
use crate::triangle::row_start;

/// The events that exist for every k. `with_original` is `cond` before it is divided by its
/// condition.
pub const BY_K: [&str; 6] = ["pos", "neg", "null", "non_null", "overall", "with_original"];
/// The other events. `original` is that the original study is not null.
pub const BY_TRIPLET: [&str; 3] = ["specific", "opposite", "original"];

/// What is counted for one triplet.
#[derive(Clone, Copy)]
pub struct Query<'a> {
    pub ks: &'a [i64],
    pub original: Option<usize>,
    pub sharing: bool,
}

pub struct Tally<S: Simd> {
    /// Each study's eps on the scale of its z-score.
    pub bounds: Vec<f32>,
    /// The weight of the draws with each event: `BY_TRIPLET`, then `BY_K` for each k.
    events: Vec<Lanes<S>>,
    /// The same for all studies being pos, all neg and all null.
    unanimous: [Lanes<S>; 3],
    /// The same for both of two studies passing eps with one sign, as a lower triangle.
    pairs: Vec<Lanes<S>>,
}

impl<S: Simd> Tally<S> {
    pub(super) fn new(simd: S) -> Self {
        Self { bounds: vec![], events: vec![], unanimous: [splat(simd, 0.0); 3], pairs: vec![] }
    }

    #[inline(always)]
    pub fn clear(&mut self, simd: S, query: Query) {
        let (size, zero) = (self.bounds.len(), splat(simd, 0.0));
        self.unanimous = [zero; 3];
        self.events.clear();
        self.events.resize(query.events(), zero);
        self.pairs.clear();
        self.pairs.resize(query.pairs(size), zero);
    }

    /// Adds sixteen draws that share a whole `weight`. Each effect is replaced by its class: 1, 0
    /// or -1.
    #[inline(always)]
    pub fn add(&mut self, simd: S, query: Query, effects: &mut [Lanes<S>], weight: f32) {
        let (zero, one) = (splat(simd, 0.0), splat(simd, 1.0));
        let (mut pos, mut neg) = (zero, zero);
        for (effect, &bound) in effects.iter_mut().zip(&self.bounds) {
            let above = effect.simd_gt(bound).select(one, zero);
            let below = effect.simd_lt(-bound).select(one, zero);
            (pos, neg, *effect) = (pos + above, neg + below, above - below);
        }
        let null = effects.len() as f32 - pos - neg;
        let original = query.original.map_or(zero, |study| effects[study]);
        let like_original =
            original.simd_gt(0.0).select(pos, original.simd_lt(0.0).select(neg, zero));

        let weight = splat(simd, weight);
        for (total, agreeing) in self.unanimous.iter_mut().zip([pos, neg, null]) {
            *total += agreeing.simd_eq(effects.len() as f32).select(weight, zero);
        }
        let (by_triplet, by_k) = self.events.split_at_mut(BY_TRIPLET.len());
        let happened =
            [(pos + neg).simd_eq(1.0), pos.min(neg).simd_gt(0.0), like_original.simd_gt(0.0)];
        for (total, happened) in by_triplet.iter_mut().zip(happened) {
            *total += happened.select(weight, zero);
        }
        let agreeing = [pos, neg, null, pos.max(neg), pos.max(neg).max(null), like_original];
        for (totals, &k) in by_k.as_chunks_mut::<{ BY_K.len() }>().0.iter_mut().zip(query.ks) {
            for (total, agreeing) in totals.iter_mut().zip(agreeing) {
                *total += agreeing.simd_ge(k as f32).select(weight, zero);
            }
        }
        if query.sharing {
            let mut pairs = self.pairs.iter_mut();
            for (i, &class) in effects.iter().enumerate() {
                for (&other, total) in effects[..=i].iter().zip(&mut pairs) {
                    *total += (class * other).max(zero) * weight;
                }
            }
        }
    }

    /// Adds the weight of the draws to `counts`.
    #[inline(always)]
    pub fn flush(&self, counts: &mut Counts) {
        let totals = [&mut counts.events[..], &mut counts.unanimous, &mut counts.pairs];
        for (totals, lanes) in
            totals.into_iter().zip([&self.events[..], &self.unanimous, &self.pairs])
        {
            for (total, lanes) in totals.iter_mut().zip(lanes) {
                // Whole weights add up exactly in any order.
                *total += f64::from(lanes.reduce_sum()) / crate::simd::LANES as f64;
            }
        }
    }
}

/// Numbers of draws, with the fields of `Tally`.
#[derive(Default)]
pub struct Counts {
    pub events: Vec<f64>,
    pub unanimous: [f64; 3],
    pub pairs: Vec<f64>,
}

impl Counts {
    #[inline(always)]
    pub fn clear(&mut self, query: Query, studies: usize) {
        self.unanimous = [0.0; 3];
        self.events.clear();
        self.events.resize(query.events(), 0.0);
        self.pairs.clear();
        self.pairs.resize(query.pairs(studies), 0.0);
    }
}

impl Query<'_> {
    fn events(self) -> usize {
        BY_TRIPLET.len() + BY_K.len() * self.ks.len()
    }

    fn pairs(self, studies: usize) -> usize {
        if self.sharing { row_start(studies) } else { 0 }
    }
}
