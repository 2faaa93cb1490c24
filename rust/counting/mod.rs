//! From draws to probabilities.
//!
//! Draws are taken 64 at a time. `classify` turns each column into two words, with a bit for each
//! draw: above eps, and below -eps. `events` combines the words with Boolean algebra, and `tally`
//! counts the bits. `moments` sums the counts of blocks of draws into shares and their errors.
//! `exact` needs no draws.

pub mod classify;
pub mod draws;
pub mod events;
pub mod exact;
mod ledger;
pub mod moments;
pub mod pairs;
pub mod tally;
pub mod total;

/// Draws in a word.
pub const WORD: usize = 64;
