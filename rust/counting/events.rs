//! The one definition of every replication event, on words of 64 draws.

use std::ops::Range;

/// The classes of one effect: of `beta`, of `beta_new` and of each study, in this order.
pub const CLASSES: [&str; 4] = ["pos", "neg", "null", "non_null"];
const POS: usize = 0;
const NEG: usize = 1;
const NULL: usize = 2;
const NON_NULL: usize = 3;

/// What is known of a draw when a share of draws is taken.
#[derive(Clone, Copy, PartialEq)]
pub enum Given {
    Nothing,
    Overall,
    Beta(usize),
}

/// The quantities that exist for every k, in the order of `agreement`.
pub const BY_K: [(&str, Given); 14] = [
    ("pos", Given::Nothing),
    ("neg", Given::Nothing),
    ("null", Given::Nothing),
    ("non_null", Given::Nothing),
    ("overall", Given::Nothing),
    ("val_pos", Given::Nothing),
    ("val_neg", Given::Nothing),
    ("val_null", Given::Nothing),
    ("val_non_null", Given::Nothing),
    ("val_overall", Given::Nothing),
    ("val_given_overall", Given::Overall),
    ("c_pos", Given::Beta(POS)),
    ("c_neg", Given::Beta(NEG)),
    ("c_null", Given::Beta(NULL)),
];
const OVERALL: usize = 4;

/// From the draws in which at least k studies are of a class, and the classes of `beta`.
#[inline(always)]
fn agreement([pos, neg, null]: [u64; 3], beta: [u64; 4]) -> [u64; BY_K.len()] {
    let (val_pos, val_neg, val_null) = (pos & beta[POS], neg & beta[NEG], null & beta[NULL]);
    let val_overall = val_pos | val_neg | val_null;
    [
        pos,
        neg,
        null,
        pos | neg,
        pos | neg | null,
        val_pos,
        val_neg,
        val_null,
        val_pos | val_neg,
        val_overall,
        val_overall,
        val_pos,
        val_neg,
        val_null,
    ]
}

#[inline(always)]
fn classes(pos: u64, neg: u64, live: u64) -> [u64; 4] {
    [pos, neg, live & !(pos | neg), pos | neg]
}

/// What to count, and where each count stands in a flat table.
///
/// The table holds the number of draws; the classes of `beta` and of `beta_new`; the classes of
/// the studies (class by study); `BY_K` (k by quantity); and `cond` (k by original).
pub struct Query {
    pub studies: usize,
    /// Ascending, each at most `studies`.
    pub ks: Vec<usize>,
    /// The studies that get a `cond`.
    pub originals: Range<usize>,
}

impl Query {
    pub const GENERATIVE: Range<usize> = 1..1 + 2 * CLASSES.len();

    pub fn by_study(&self) -> Range<usize> {
        Self::GENERATIVE.end..Self::GENERATIVE.end + CLASSES.len() * self.studies
    }

    pub fn by_k(&self) -> Range<usize> {
        let start = self.by_study().end;
        start..start + BY_K.len() * self.ks.len()
    }

    pub fn cond(&self) -> Range<usize> {
        let start = self.by_k().end;
        start..start + self.originals.len() * self.ks.len()
    }

    /// For each entry before `cond`, the entry that counts its condition.
    pub fn conditions(&self) -> Vec<usize> {
        let by_k = self.by_k().step_by(BY_K.len()).flat_map(|row| {
            BY_K.iter().map(move |(_, given)| match given {
                Given::Nothing => 0,
                Given::Overall => row + OVERALL,
                Given::Beta(class) => Self::GENERATIVE.start + class,
            })
        });
        std::iter::repeat_n(0, self.by_k().start).chain(by_k).collect()
    }

    /// The entries that count the condition of one k's row of `cond`.
    pub fn cond_conditions(&self) -> Range<usize> {
        let non_null = self.by_study().start + NON_NULL * self.studies;
        non_null + self.originals.start..non_null + self.originals.end
    }
}

/// The counts of one block of draws.
pub struct Tally<'a> {
    query: &'a Query,
    counts: Vec<u32>,
    scratch: Vec<u64>,
}

impl<'a> Tally<'a> {
    pub fn new(query: &'a Query) -> Self {
        Self { query, counts: vec![0; query.cond().end], scratch: vec![0; query.studies] }
    }

    /// Counts the draws whose bits are set in `live`. `pos` and `neg` hold a word for each study,
    /// then one for `beta` and one for `beta_new`.
    #[inline(always)]
    pub fn add(&mut self, pos: &[u64], neg: &[u64], live: u64) {
        let query = self.query;
        let studies = query.studies;
        let beta = classes(pos[studies], neg[studies], live);
        let new = classes(pos[studies + 1], neg[studies + 1], live);
        let (pos, neg) = (&pos[..studies], &neg[..studies]);
        let (head, cond) = self.counts.split_at_mut(query.cond().start);
        head[0] += live.count_ones();
        count(&mut head[Query::GENERATIVE], [beta, new].as_flattened());

        let mut totals = [Total::default(); 3];
        for (class, counts) in head[query.by_study()].chunks_exact_mut(studies).enumerate() {
            for ((word, &pos), &neg) in self.scratch.iter_mut().zip(pos).zip(neg) {
                *word = classes(pos, neg, live)[class];
            }
            count(counts, &self.scratch);
            if let Some(total) = totals.get_mut(class) {
                total.sum(&mut self.scratch);
            }
        }

        let digits = (usize::BITS - studies.leading_zeros()) as usize;
        let originals = query.originals.len();
        let mut above = [0; 2];
        let rows = head[query.by_k()].chunks_exact_mut(BY_K.len()).zip(&query.ks);
        for (row, (counts, &k)) in rows.enumerate().rev() {
            let reached = Total::at_least(&totals, digits, k);
            count(counts, &agreement(reached, beta));
            // `cond`: the study has a sign that k studies have. A draw enters at the largest k that
            // it reaches, and `close` carries it down; most words bring no draw to most rows.
            for (class, words) in [(POS, pos), (NEG, neg)] {
                let entering = reached[class] & !above[class];
                above[class] = reached[class];
                if entering != 0 {
                    let counts = &mut cond[row * originals..][..originals];
                    for (count, word) in counts.iter_mut().zip(&words[query.originals.clone()]) {
                        *count += (word & entering).count_ones();
                    }
                }
            }
        }
    }

    /// Ends the block: lends its table of counts to `take`, and starts an empty one.
    #[inline(always)]
    pub fn close(&mut self, take: impl FnOnce(&[u32])) {
        let originals = self.query.originals.len();
        let cond = &mut self.counts[self.query.cond()];
        for row in (1..self.query.ks.len()).rev() {
            let (lower, higher) = cond[(row - 1) * originals..].split_at_mut(originals);
            for (lower, higher) in lower.iter_mut().zip(higher) {
                *lower += *higher;
            }
        }
        take(&self.counts);
        self.counts.fill(0);
    }
}

#[inline(always)]
fn count(counts: &mut [u32], words: &[u64]) {
    for (count, word) in counts.iter_mut().zip(words) {
        *count += word.count_ones();
    }
}

/// The most studies that a `Total` can count.
pub const MAX_STUDIES: usize = (1 << DIGITS) - 1;
const DIGITS: usize = 20;

/// For each of 64 draws a number of studies, in binary: word j holds digit j of every draw.
#[derive(Clone, Copy, Default)]
struct Total([u64; DIGITS]);

impl Total {
    /// Adds up one word per study with full adders, using `words` to hold the carries.
    #[inline(always)]
    fn sum(&mut self, words: &mut [u64]) {
        let mut remaining = words.len();
        for digit in &mut self.0 {
            if remaining == 0 {
                break;
            }
            let mut sum = if remaining % 2 == 1 { words[remaining - 1] } else { 0 };
            remaining /= 2;
            for pair in 0..remaining {
                let (a, b) = (words[2 * pair], words[2 * pair + 1]);
                words[pair] = (a & b) | (sum & (a ^ b));
                sum ^= a ^ b;
            }
            *digit = sum;
        }
    }

    /// The draws in which each total is at least `k`, which is positive.
    #[inline(always)]
    fn at_least(totals: &[Self; 3], digits: usize, k: usize) -> [u64; 3] {
        let mut reached = [u64::MAX; 3];
        for digit in 0..digits.min(DIGITS) {
            let spare = ((k >> digit) as u64 & 1).wrapping_sub(1);
            for (reached, total) in reached.iter_mut().zip(totals) {
                let has = total.0[digit];
                *reached = (has & *reached) | (spare & (has | *reached));
            }
        }
        reached
    }
}
