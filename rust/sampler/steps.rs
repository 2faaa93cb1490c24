//! The moves of a level's spreads, and a whole iteration where no other level informs it.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::correlated::Errors;
use super::evidence::{self, Evidence};
use super::level::{Level, Spreads};
use super::moves::{accept, size};
use crate::simd::random::Random;

/// From here tau is the slowest parameter, and a move of it costs little beside drawing the studies.
const MANY_STUDIES: usize = 64;

/// Metropolis moves of one level's spreads. `current` follows them.
#[inline(always)]
pub fn move_spreads<S: Simd>(
    random: &mut Random<S>,
    level: &Level<S>,
    (iteration, steps): (usize, usize),
    current: &mut Evidence<S>,
    mut evidence: impl FnMut(Spreads<S>) -> Evidence<S>,
) -> Spreads<S> {
    let mut spreads = level.spreads;
    let moves = &level.tau_moves;
    for round in 0..steps + usize::from(level.jumps.is_some()) {
        let mut prior_variance = spreads.prior_variance;
        let mut gain = -current.log_likelihood;
        let tau = match level.jumps.as_ref().filter(|_| round == steps) {
            Some(jumps) => {
                let sd = jumps.prior_sd.propose(random, prior_variance.sqrt());
                let (before, after) = (1.0 / prior_variance, 1.0 / (sd.value * sd.value));
                let mut tau = moves.weigh(jumps.tau.propose(random, spreads.tau), spreads.tau);
                // The SD's prior density is sd^-4 exp(-1.5 scale^2 / sd^2).
                let ratio = after * prior_variance;
                tau.odds *= sd.odds * ratio * ratio;
                gain += (before - after) * (1.5 * level.scale * level.scale);
                prior_variance = sd.value * sd.value;
                tau
            }
            None if (iteration + round).is_multiple_of(2) => moves.walk(random, spreads.tau),
            None => moves.guess(random, spreads.tau),
        };
        let proposed = evidence(Spreads { tau: tau.value, prior_variance });
        let accepted = accept(random, tau.odds, gain + proposed.log_likelihood)
            & tau.value.simd_ge(size(0.0) / 1e4);
        current.replace(accepted, proposed);
        spreads.tau = accepted.select(tau.value, spreads.tau);
        spreads.prior_variance = accepted.select(prior_variance, spreads.prior_variance);
    }
    spreads
}

#[inline(always)]
pub fn step_alone<S: Simd>(random: &mut Random<S>, level: &mut Level<S>, iteration: usize) {
    let mut current = evidence::alone(level, level.spreads);
    let steps = if level.members.len() >= MANY_STUDIES { 3 } else { 1 };
    level.spreads = move_spreads(
        random,
        level,
        (iteration, steps),
        &mut current,
        #[inline(always)]
        |spreads| evidence::alone(level, spreads),
    );
    let (z, spare) = random.normals();
    level.mean = current.variance.sqrt().mul_add(z, current.mean);
    level.draw_members(random, spare);
    level.redraw_prior_variance(random);
}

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
        (iteration, 1),
        &mut current,
        #[inline(always)]
        |spreads| errors.evidence(level, spreads),
    );
    level.mean = current.variance.sqrt().mul_add(random.normals().0, current.mean);
    errors.draw_members(level, random);
    level.redraw_prior_variance(random);
}
