//! The counts of one block of draws.

use fearless_simd::prelude::*;

use super::events::{
    BY_K, CLASSES, NEG, PATTERNS, POS, Query, Words, agreement, classes, patterns,
};
use super::ledger::Ledger;
use super::total::{Total, digits};

/// The words in a `Words`.
const WIDTH: usize = 8;

pub struct Tally<'a, S: Simd> {
    simd: S,
    query: &'a Query,
    draws: u32,
    /// For each eight columns: the studies, then `beta` and `beta_new`.
    by_column: Vec<[Words<S>; CLASSES.len()]>,
    patterns: [u32; PATTERNS.len()],
    by_k: Vec<[Words<S>; BY_K.len()]>,
    /// In the query's layout. Until the block closes only `cond` is filled.
    table: Vec<u32>,
    /// If set, it takes `cond` for every study, and the query should ask for none.
    pub ledger: Option<Ledger>,
}

/// Working space that all tallies of a query on one thread can share.
pub struct Scratch<S: Simd> {
    /// For each eight ks, their digits as `Total::at_least` takes them.
    k_digits: Vec<Words<S>>,
    /// All ones in the lanes of the last eight studies that are studies.
    last_studies: Words<S>,
    members: Vec<Words<S>>,
    totals: [Total<S>; 3],
}

impl<S: Simd> Scratch<S> {
    pub fn new(simd: S, query: &Query) -> Self {
        let (zero, studies) = (Words::splat(simd, 0), query.studies);
        let ones = |set: bool| if set { u64::MAX } else { 0 };
        let k_digits = query.ks.chunks(WIDTH).flat_map(|ks| {
            // Lanes past the last k get one that no total reaches.
            let k = move |lane| ks.get(lane).copied().unwrap_or(studies + 1);
            (0..digits(studies + 1))
                .map(move |j| Words::from_fn(simd, |lane| ones(k(lane) >> j & 1 == 0)))
        });
        Self {
            k_digits: k_digits.collect(),
            last_studies: Words::from_fn(simd, |lane| ones(lane <= (studies - 1) % WIDTH)),
            members: vec![zero; studies.div_ceil(WIDTH)],
            totals: std::array::from_fn(|_| Total::new(simd)),
        }
    }
}

impl<'a, S: Simd> Tally<'a, S> {
    #[inline(always)]
    pub fn new(simd: S, query: &'a Query) -> Self {
        let zero = Words::splat(simd, 0);
        Self {
            simd,
            query,
            draws: 0,
            by_column: vec![[zero; CLASSES.len()]; (query.studies + 2).div_ceil(WIDTH)],
            patterns: [0; PATTERNS.len()],
            by_k: vec![[zero; BY_K.len()]; query.ks.len().div_ceil(WIDTH)],
            table: vec![0; query.cond().end],
            ledger: None,
        }
    }

    /// Counts the draws whose bits are set in `live`. `pos` and `neg` hold a word for each study,
    /// one for `beta`, one for `beta_new`, and slack up to a multiple of eight.
    #[inline(always)]
    pub fn add(&mut self, scratch: &mut Scratch<S>, pos: &[u64], neg: &[u64], live: u64) {
        let (simd, query) = (self.simd, self.query);
        let columns = || pos.as_chunks::<WIDTH>().0.iter().zip(neg.as_chunks::<WIDTH>().0);
        self.draws += live.count_ones();
        for (counts, (pos, neg)) in self.by_column.iter_mut().zip(columns()) {
            count(
                counts,
                classes(Words::load_array_ref(simd, pos), Words::load_array_ref(simd, neg), live),
            );
        }
        for (class, total) in scratch.totals.iter_mut().enumerate() {
            for (members, (pos, neg)) in scratch.members.iter_mut().zip(columns()) {
                *members = classes(
                    Words::load_array_ref(simd, pos),
                    Words::load_array_ref(simd, neg),
                    live,
                )[class];
            }
            if let Some(last) = scratch.members.last_mut() {
                *last &= scratch.last_studies;
            }
            total.sum(simd, &mut scratch.members, query.studies);
        }

        let [of_pos, of_neg, of_null] = &scratch.totals;
        let used = digits(query.studies);
        let found = patterns(of_pos.presence(used), of_neg.presence(used));
        for (count, draws) in self.patterns.iter_mut().zip(found) {
            *count += draws.count_ones();
        }

        let beta = classes(
            Words::splat(simd, pos[query.studies]),
            Words::splat(simd, neg[query.studies]),
            live,
        );
        let (cond, originals) = (&mut self.table[query.cond()], query.originals.len());
        let lines = self.ledger.as_mut().map_or([0; 2], |ledger| {
            [ledger.keep(&pos[..query.studies]), ledger.keep(&neg[..query.studies])]
        });
        let wants_cond = originals > 0 || self.ledger.is_some();
        let mut above = [Words::splat(simd, 0); 2];
        let places = digits(query.studies + 1);
        for (chunk, counts) in self.by_k.iter_mut().enumerate().rev() {
            let k = &scratch.k_digits[chunk * places..][..places];
            let all = Words::splat(simd, u64::MAX);
            let reached =
                [of_pos.at_least(k, all), of_neg.at_least(k, all), of_null.at_least(k, all)];
            count(counts, agreement(reached, beta));
            // `cond`: the study has a sign that k studies have. A draw enters at the largest k that
            // it reaches, and `close` carries it down; most words bring no draw to most rows.
            for (class, words) in [(POS, pos), (NEG, neg)].into_iter().filter(|_| wants_cond) {
                let entering = reached[class] & !reached[class].slide::<1>(above[class]);
                above[class] = reached[class];
                let mut lanes = (!entering.simd_eq(0)).to_bitmask();
                while lanes != 0 {
                    let lane = lanes.trailing_zeros() as usize;
                    lanes &= lanes - 1;
                    let row = chunk * WIDTH + lane;
                    if let Some(ledger) = &mut self.ledger {
                        ledger.enter(row, lines[class], entering[lane]);
                    } else {
                        let counts = &mut cond[row * originals..][..originals];
                        credit(simd, counts, &words[query.originals.clone()], entering[lane]);
                    }
                }
            }
        }
    }

    /// Ends the block: lends its table of counts to `take`, and starts an empty one.
    #[inline(always)]
    pub fn close(&mut self, take: impl FnOnce(&[u32])) {
        let (query, table) = (self.query, &mut self.table);
        let studies = query.studies;
        table[Query::DRAWS] = std::mem::take(&mut self.draws);
        table[Query::PATTERNS].copy_from_slice(&std::mem::take(&mut self.patterns));
        for class in 0..CLASSES.len() {
            let of = |column: usize| self.by_column[column / WIDTH][class][column % WIDTH] as u32;
            table[Query::GENERATIVE.start + class] = of(studies);
            table[Query::GENERATIVE.start + CLASSES.len() + class] = of(studies + 1);
            let row = &mut table[query.by_study().start + class * studies..][..studies];
            row.iter_mut().enumerate().for_each(|(study, count)| *count = of(study));
        }
        for (k, row) in
            table[query.by_k()].as_chunks_mut::<{ BY_K.len() }>().0.iter_mut().enumerate()
        {
            for (count, counts) in row.iter_mut().zip(&self.by_k[k / WIDTH]) {
                *count = counts[k % WIDTH] as u32;
            }
        }
        let (cond, originals) = (&mut table[query.cond()], query.originals.len());
        for row in (1..query.ks.len()).rev() {
            let (lower, higher) = cond[(row - 1) * originals..].split_at_mut(originals);
            for (lower, higher) in lower.iter_mut().zip(higher) {
                *lower += *higher;
            }
        }
        take(table);
        let zero = Words::splat(self.simd, 0);
        table[query.cond()].fill(0);
        self.by_column.fill([zero; CLASSES.len()]);
        self.by_k.fill([zero; BY_K.len()]);
    }
}

#[inline(always)]
fn count<S: Simd, const N: usize>(counts: &mut [Words<S>; N], events: [Words<S>; N]) {
    for event in 0..N {
        counts[event] += events[event].count_ones();
    }
}

/// Adds to each count the `draws` that are set in its word.
#[inline(always)]
fn credit<S: Simd>(simd: S, counts: &mut [u32], words: &[u64], draws: u64) {
    let ((counts, last_counts), (words, last_words)) =
        (counts.as_chunks_mut::<WIDTH>(), words.as_chunks::<WIDTH>());
    for (counts, words) in counts.iter_mut().zip(words) {
        let (low, high) = (Words::load_array_ref(simd, words) & draws).count_ones().split();
        *counts = *(low.narrow(high) + fearless_simd::u32x8::load_array_ref(simd, counts));
    }
    for (count, word) in last_counts.iter_mut().zip(last_words) {
        *count += (word & draws).count_ones();
    }
}
