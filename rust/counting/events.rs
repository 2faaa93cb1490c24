//! Every replication event, on words of 32 draws. `cond`, which has an entry for each study and k,
//! is in `tally`.

use std::ops::Range;

use fearless_simd::{prelude::*, u32x16};

/// A word in each of sixteen lanes, with a bit for each draw.
pub type Words<S> = u32x16<S>;

/// The draws in which one effect is above eps, and those in which it is below -eps.
#[derive(Clone, Copy)]
pub struct Signs<S: Simd> {
    pub pos: Words<S>,
    pub neg: Words<S>,
}

impl<S: Simd> Signs<S> {
    #[inline(always)]
    pub fn null(simd: S) -> Self {
        Self { pos: Words::splat(simd, 0), neg: Words::splat(simd, 0) }
    }
}

/// The classes of one effect: of `beta`, of `beta_new` and of each study, in this order.
pub const CLASSES: [&str; 4] = ["pos", "neg", "null", "non_null"];
pub const POS: usize = 0;
pub const NEG: usize = 1;
pub const NULL: usize = 2;
pub const NON_NULL: usize = 3;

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
pub fn agreement<S: Simd>(
    [pos, neg, null]: [Words<S>; 3],
    beta: [Words<S>; 4],
) -> [Words<S>; BY_K.len()] {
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

/// `live` marks the bits that are draws.
#[inline(always)]
pub fn classes<S: Simd>(Signs { pos, neg }: Signs<S>, live: Words<S>) -> [Words<S>; 4] {
    [pos, neg, !(pos | neg) & live, pos | neg]
}

/// The events that have no k, in the order of `patterns`.
pub const PATTERNS: [&str; 2] = ["specific", "opposite"];

/// The draws in which some studies are of a class.
#[derive(Clone, Copy)]
pub struct Presence<S: Simd> {
    pub at_least_one: Words<S>,
    pub at_least_two: Words<S>,
}

#[inline(always)]
pub fn patterns<S: Simd>(pos: Presence<S>, neg: Presence<S>) -> [Words<S>; PATTERNS.len()] {
    let one_sign_only = pos.at_least_one ^ neg.at_least_one;
    let specific = one_sign_only & !(pos.at_least_two | neg.at_least_two);
    let opposite = pos.at_least_one & neg.at_least_one;
    [specific, opposite]
}

/// A named probability. The number is a place in `CLASSES`, `PATTERNS` or `BY_K`.
#[derive(Clone, Copy)]
pub enum Quantity {
    Beta(usize),
    New(usize),
    Pattern(usize),
    Study(usize),
    ByK(usize),
    Cond,
}

impl Quantity {
    pub fn all() -> impl Iterator<Item = Self> {
        let by_class = [Self::Beta, Self::New, Self::Study];
        let by_class = by_class.into_iter().flat_map(|of| (0..CLASSES.len()).map(of));
        let patterns = (0..PATTERNS.len()).map(Self::Pattern);
        by_class.chain(patterns).chain((0..BY_K.len()).map(Self::ByK)).chain([Self::Cond])
    }

    pub fn name(self) -> String {
        match self {
            Self::Beta(class) => format!("beta_{}", CLASSES[class]),
            Self::New(class) => format!("new_{}", CLASSES[class]),
            Self::Pattern(pattern) => PATTERNS[pattern].to_owned(),
            Self::Study(class) => format!("study_{}", CLASSES[class]),
            Self::ByK(event) => BY_K[event].0.to_owned(),
            Self::Cond => "cond".to_owned(),
        }
    }

    pub fn has_k(self) -> bool {
        matches!(self, Self::ByK(_) | Self::Cond)
    }
}

/// Where one quantity stands in a flat table: at every `step`th entry of `span`.
pub struct Entries {
    pub span: Range<usize>,
    pub step: usize,
}

/// What to count, and where each count stands in a flat table.
///
/// The table holds the number of draws; the classes of `beta` and of `beta_new`; `PATTERNS`; the
/// classes of the studies (class by study); `BY_K` (k by quantity); and `cond` (k by original).
pub struct Query {
    pub studies: usize,
    /// Ascending, each at most `studies`.
    pub ks: Vec<usize>,
    /// The studies that get a `cond`.
    pub originals: Range<usize>,
}

impl Query {
    pub const DRAWS: usize = 0;
    pub const GENERATIVE: Range<usize> = 1..1 + 2 * CLASSES.len();
    pub const PATTERNS: Range<usize> = Self::GENERATIVE.end..Self::GENERATIVE.end + PATTERNS.len();

    pub fn by_study(&self) -> Range<usize> {
        Self::PATTERNS.end..Self::PATTERNS.end + CLASSES.len() * self.studies
    }

    pub fn by_k(&self) -> Range<usize> {
        let start = self.by_study().end;
        start..start + BY_K.len() * self.ks.len()
    }

    pub fn cond(&self) -> Range<usize> {
        let start = self.by_k().end;
        start..start + self.originals.len() * self.ks.len()
    }

    pub fn entries(&self, quantity: Quantity) -> Entries {
        let run = |start: usize, length: usize| Entries { span: start..start + length, step: 1 };
        match quantity {
            Quantity::Beta(class) => run(Self::GENERATIVE.start + class, 1),
            Quantity::New(class) => run(Self::GENERATIVE.start + CLASSES.len() + class, 1),
            Quantity::Pattern(pattern) => run(Self::PATTERNS.start + pattern, 1),
            Quantity::Study(class) => {
                run(self.by_study().start + class * self.studies, self.studies)
            }
            Quantity::ByK(event) => {
                let Range { start, end } = self.by_k();
                Entries { span: end.min(start + event)..end, step: BY_K.len() }
            }
            Quantity::Cond => Entries { span: self.cond(), step: 1 },
        }
    }

    /// For each entry before `cond`, the entry that counts its condition.
    pub fn conditions(&self) -> Vec<usize> {
        let by_k = self.by_k().step_by(BY_K.len()).flat_map(|row| {
            BY_K.iter().map(move |(_, given)| match given {
                Given::Nothing => Self::DRAWS,
                Given::Overall => row + OVERALL,
                Given::Beta(class) => Self::GENERATIVE.start + class,
            })
        });
        std::iter::repeat_n(Self::DRAWS, self.by_k().start).chain(by_k).collect()
    }

    /// The entries that count the condition of one k's row of `cond`.
    pub fn cond_conditions(&self) -> Range<usize> {
        let non_null = self.by_study().start + NON_NULL * self.studies;
        non_null + self.originals.start..non_null + self.originals.end
    }
}
