//! From draws to probabilities.
//!
//! `classify` compares draws with eps, and they are then counted in one of two ways. For a few
//! studies, and in the sampler, a draw is one bit of a word: `events` combines the words with
//! Boolean algebra, and `tally` counts the bits. For many studies, a study is one bit of a word, in
//! `panels`, and `histograms` sorts the draws by their totals. `moments` sums the counts of blocks
//! of draws into shares and their errors. `exact` needs no draws.

pub mod classify;
pub mod draws;
pub mod events;
pub mod exact;
mod histograms;
pub mod ledger;
pub mod moments;
pub mod pairs;
mod panels;
pub mod tally;
mod tiles;

/// Draws in a word.
pub const WORD: usize = 32;
/// The most stored draws that are classified before they are counted: a word in each lane.
const TILE: usize = WORD * crate::simd::LANES;
