//! The counts of sixteen blocks of draws, one in each lane, from words of bits.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::events::{BY_K, CLASSES, Presence, Query, Signs, Words, agreement, classes, patterns};
use crate::simd::LANES;

/// A million studies are far more than Python admits.
const DIGITS: usize = 20;
/// The most studies that a `Tally` can count.
pub const MAX_STUDIES: usize = (1 << DIGITS) - 1;

pub struct Tally<'a, S: Simd> {
    query: &'a Query,
    /// In the query's layout.
    counts: Vec<[u32; LANES]>,
    /// How many studies are pos, neg and null in each draw, in binary: entry j holds digit j.
    totals: Vec<[Words<S>; 3]>,
}

impl<'a, S: Simd> Tally<'a, S> {
    #[inline(always)]
    pub fn new(simd: S, query: &'a Query) -> Self {
        let zero = Words::splat(simd, 0);
        let totals = vec![[zero; 3]; digits(query.studies)];
        Self { query, counts: vec![[0; LANES]; query.cond().end], totals }
    }

    /// Counts the draws whose bits are set in `live`. `columns` starts with the studies, `beta`
    /// and `beta_new`.
    #[simd]
    #[inline(never)]
    pub fn add(&mut self, simd: S, columns: &[Signs<S>], live: Words<S>) {
        let Self { query, counts, totals } = self;
        let (studies, generative) = columns.split_at(query.studies);
        let beta = classes(generative[0], live);
        count(&mut counts[Query::DRAWS..], [live]);
        let (of_beta, of_new) = counts[Query::GENERATIVE].split_at_mut(CLASSES.len());
        count(of_beta, beta);
        count(of_new, classes(generative[1], live));

        totals.fill([Words::splat(simd, 0); 3]);
        let by_study = &mut counts[query.by_study()];
        for (study, &signs) in studies.iter().enumerate() {
            let own = classes(signs, live);
            for class in 0..CLASSES.len() {
                count(&mut by_study[class * studies.len() + study..], [own[class]]);
            }
            increment(&mut totals[..digits(study + 1)], [own[0], own[1], own[2]]);
        }

        let [one_pos, one_neg, _] = at_least(totals, 1, live);
        let [two_pos, two_neg, _] = at_least(totals, 2, live);
        let pos = Presence { at_least_one: one_pos, at_least_two: two_pos };
        let neg = Presence { at_least_one: one_neg, at_least_two: two_neg };
        count(&mut counts[Query::PATTERNS], patterns(pos, neg));

        let (by_k, cond) = counts[query.by_k().start..].split_at_mut(query.by_k().len());
        let originals = &studies[query.originals.clone()];
        for (row, &k) in query.ks.iter().enumerate() {
            let reached = at_least(totals, k, live);
            count(&mut by_k[row * BY_K.len()..], agreement(reached, beta));
            // `cond`: the study has a sign that k studies have.
            let [pos, neg, _] = reached;
            for (counts, own) in cond[row * originals.len()..].iter_mut().zip(originals) {
                add_ones(counts, own.pos & pos | own.neg & neg);
            }
        }
    }

    /// In the query's layout, with a block in each lane.
    pub fn blocks(&self) -> &[[u32; LANES]] {
        &self.counts
    }

    /// Writes all lanes as one block.
    #[inline(always)]
    pub fn total(&self, table: &mut [u32]) {
        for (count, lanes) in table.iter_mut().zip(&self.counts) {
            *count = lanes.iter().sum();
        }
    }

    #[inline(always)]
    pub fn clear(&mut self) {
        self.counts.fill([0; LANES]);
    }
}

/// The binary digits that it takes to count `studies`.
fn digits(studies: usize) -> usize {
    (usize::BITS - studies.leading_zeros()) as usize
}

/// Adds one to the totals of the draws that are set in `carries`.
#[inline(always)]
fn increment<S: Simd>(totals: &mut [[Words<S>; 3]], mut carries: [Words<S>; 3]) {
    for digits in totals {
        for (digit, carry) in digits.iter_mut().zip(&mut carries) {
            (*digit, *carry) = (*digit ^ *carry, *digit & *carry);
        }
    }
}

/// The draws in which each total is at least k. The highest digit that differs from k's decides.
#[inline(always)]
fn at_least<S: Simd>(totals: &[[Words<S>; 3]], k: usize, live: Words<S>) -> [Words<S>; 3] {
    let mut reached = [if digits(k) > totals.len() { Words::splat(live.simd, 0) } else { live }; 3];
    for (place, digits) in totals.iter().enumerate() {
        let needed = k >> place & 1 == 1;
        for (reached, &digit) in reached.iter_mut().zip(digits) {
            *reached = if needed { *reached & digit } else { *reached | digit };
        }
    }
    reached
}

#[inline(always)]
fn count<S: Simd, const N: usize>(counts: &mut [[u32; LANES]], events: [Words<S>; N]) {
    for (counts, event) in counts[..N].iter_mut().zip(events) {
        add_ones(counts, event);
    }
}

#[inline(always)]
fn add_ones<S: Simd>(counts: &mut [u32; LANES], event: Words<S>) {
    *counts = *(Words::load_array_ref(event.simd, counts) + event.count_ones());
}
