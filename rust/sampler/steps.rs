//! The moves of a level's spreads, and a whole iteration where no other level informs it.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::Cell;
use super::correlated::Errors;
use super::evidence::{self, Evidence};
use super::level::{Jumps, Level, Spreads};
use super::moves::{DF, LEAST_SIZE, Mixture, Proposal, accept};
use crate::simd::Lanes;
use crate::simd::math::{ln, splat};
use crate::simd::random::Random;

/// From here tau is the slowest parameter, and a move of it costs little beside drawing the studies.
const MANY_STUDIES: usize = 64;
/// With three moves, tau among many studies mixes about as fast as the other parameters.
const MOVES_AMONG_MANY: usize = 3;
/// The square of a smaller tau would underflow. It lies far below every size that the data have.
const LEAST_TAU: f32 = LEAST_SIZE / 1e4;

/// Makes `moves` Metropolis moves of tau, and then a jump if the level has several modes.
/// `current` follows the spreads.
#[inline(always)]
pub fn move_spreads<S: Simd>(
    random: &mut Random<S>,
    level: &Level<S>,
    iteration: usize,
    moves: usize,
    current: &mut Evidence<S>,
    mut evidence: impl FnMut(Spreads<S>) -> Evidence<S>,
) -> Spreads<S> {
    let mut spreads = level.spreads;
    for round in 0..moves + usize::from(level.jumps.is_some()) {
        let mut prior_variance = spreads.prior_variance;
        let mut gain = splat(spreads.tau.simd, 0.0);
        let tau = match level.jumps.as_ref().filter(|_| round == moves) {
            Some(jumps) => {
                let jump = jump(random, level, jumps, spreads);
                gain = jump.gain;
                prior_variance = jump.prior_variance;
                jump.tau
            }
            None => level.tau_moves.propose(random, spreads.tau, iteration + round),
        };
        let proposed = evidence(Spreads { tau: tau.value, prior_variance });
        gain += proposed.log_ratio(current);
        let accepted = accept(random, tau.odds, gain) & tau.value.simd_ge(LEAST_TAU);
        current.replace(accepted, proposed);
        spreads.tau = accepted.select(tau.value, spreads.tau);
        spreads.prior_variance = accepted.select(prior_variance, spreads.prior_variance);
    }
    spreads
}

/// A proposal of both spreads.
struct Jump<S: Simd> {
    /// Its odds include those of the prior's SD.
    tau: Proposal<S>,
    prior_variance: Lanes<S>,
    /// The part of the log ratio that would overflow as odds.
    gain: Lanes<S>,
}

/// Equation 27.
#[inline(always)]
fn jump<S: Simd>(
    random: &mut Random<S>,
    level: &Level<S>,
    jumps: &Jumps,
    from: Spreads<S>,
) -> Jump<S> {
    let scale_squared = splat(from.tau.simd, level.scale * level.scale);
    let guess = guess_variance(random, &jumps.prior_sd, from.prior_variance, scale_squared);
    let mut tau = level.tau_moves.with_prior(jumps.tau.propose(random, from.tau), from.tau);
    tau.odds *= guess.odds;
    Jump { tau, prior_variance: guess.variance, gain: guess.gain }
}

/// A fresh variance for the normal that stands for a t3, with its ratios of prior and proposal.
struct Guess<S: Simd> {
    variance: Lanes<S>,
    odds: Lanes<S>,
    gain: Lanes<S>,
}

/// Equation 27.
#[inline(always)]
fn guess_variance<S: Simd>(
    random: &mut Random<S>,
    sds: &Mixture<2>,
    from: Lanes<S>,
    scale_squared: Lanes<S>,
) -> Guess<S> {
    let sd = sds.propose(random, from.sqrt());
    let variance = sd.value * sd.value;
    let (old_precision, new_precision) = (1.0 / from, 1.0 / variance);
    let ratio = new_precision * from;
    let gain = (old_precision - new_precision) * scale_squared * (DF / 2.0);
    Guess { variance, odds: sd.odds * ratio * ratio, gain }
}

/// Jumps each outlier's mixing variable, with its value integrated out (equation 27).
#[inline(always)]
fn move_outliers<S: Simd>(random: &mut Random<S>, level: &mut Level<S>) {
    let between = level.spreads.tau * level.spreads.tau;
    for outlier in &level.outliers {
        let member = &mut level.members[outlier.member];
        let spread = between * member.mixing;
        let guess = guess_variance(random, &outlier.sd, spread, between);
        let gap = member.estimate - level.mean;
        let (old, new) = (spread + member.noise, guess.variance + member.noise);
        let likelihood = (ln(old / new) + gap * gap * (1.0 / old - 1.0 / new)) * 0.5;
        let accepted = accept(random, guess.odds, guess.gain + likelihood);
        member.mixing = accepted.select(guess.variance / between, member.mixing);
    }
}

/// Guesses tau, while the loner keeps its variance around the mean. That variance's prior, from
/// equation 3, then enters the odds and the gain of equation 24.
#[inline(always)]
fn move_tau_beside_loner<S: Simd>(
    random: &mut Random<S>,
    level: &mut Level<S>,
    current: &mut Evidence<S>,
) {
    let Some(loner) = level.loner else { return };
    let old_tau = level.spreads.tau;
    let tau = level.tau_moves.with_prior(loner.tau.propose(random, old_tau), old_tau);
    let ratio = tau.value / old_tau;
    let old_mixing = level.members[loner.member].mixing;
    let mixing = old_mixing / (ratio * ratio);

    level.members[loner.member].mixing = mixing;
    let proposed = evidence::alone(level, Spreads { tau: tau.value, ..level.spreads });
    let odds = tau.odds * ratio * ratio * ratio;
    let gain = proposed.log_ratio(current) + (1.0 / old_mixing - 1.0 / mixing) * (DF / 2.0);
    let accepted = accept(random, odds, gain) & tau.value.simd_ge(LEAST_TAU);

    current.replace(accepted, proposed);
    level.spreads.tau = accepted.select(tau.value, old_tau);
    level.members[loner.member].mixing = accepted.select(mixing, old_mixing);
}

/// Steps 2 to 5 of the sweep, for a level that no other level informs. A `spare_row` gets a
/// further draw of the locations.
#[inline(always)]
pub fn step_alone<S: Simd>(
    random: &mut Random<S>,
    level: &mut Level<S>,
    iteration: usize,
    spare_row: Option<&mut [Cell]>,
) {
    let mut current = evidence::alone(level, level.spreads);
    let moves = if level.members.len() >= MANY_STUDIES { MOVES_AMONG_MANY } else { 1 };
    level.spreads = move_spreads(
        random,
        level,
        iteration,
        moves,
        &mut current,
        #[inline(always)]
        |spreads| evidence::alone(level, spreads),
    );
    move_tau_beside_loner(random, level, &mut current);
    let (z, spare_z) = random.normals();
    level.mean = current.draw_mean(z);
    match spare_row {
        Some(row) => level.draw_members_twice(random, current.draw_mean(spare_z), row),
        None => level.draw_members(random, spare_z),
    }
    move_outliers(random, level);
    level.redraw_prior_variance(random);
}

/// Steps 2 to 5 of the sweep, for summary data with correlated errors.
#[simd]
#[inline(never)]
pub fn step_correlated<S: Simd>(
    _simd: S,
    random: &mut Random<S>,
    level: &mut Level<S>,
    errors: &mut Errors<S>,
    iteration: usize,
) {
    let mut current = errors.evidence(level, level.spreads);
    level.spreads = move_spreads(
        random,
        level,
        iteration,
        1,
        &mut current,
        #[inline(always)]
        |spreads| errors.evidence(level, spreads),
    );
    level.mean = current.draw_mean(random.normal());
    errors.draw_members(level, random);
    level.redraw_prior_variance(random);
}
