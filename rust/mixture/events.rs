//! The probabilities of the replication events, from exact draws of the posterior (M12).

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use ndarray::Array2;

use super::posterior::{Posterior, Source};
use super::tally::{BY_K, BY_TRIPLET, Counts, Query, Tally};
use super::triplet::{Batch, Triplet};
use super::wide::Wide;
use super::{Prior, subsets};
use crate::simd::math::splat;
use crate::simd::variates::Variates;
use crate::simd::{LANES, Lanes};
use crate::triangle::row_start;

/// No event has a greater variance in one draw.
const GREATEST_VARIANCE: f64 = 0.25;
/// The first round shows how many draws a triplet needs; most with a clear answer need no more.
const FIRST_ROUND: usize = 192;
/// Even a triplet that is all but surely null draws from a few of the other components.
const LEAST_DRAWS: usize = 4;
/// Single precision counts the draws of a round exactly.
const LONGEST_ROUND: usize = 1 << 16;

/// What is asked of a batch.
#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub seeds: &'a [u64],
    pub eps: &'a [f64],
    /// (triplet, k)
    pub ks: &'a [i64],
    /// A position among the batch's labels.
    pub original: Option<usize>,
    pub mcse: f64,
    pub sharing: bool,
}

pub struct Scores {
    /// (triplet, event), with the events as in `Tally`. A triplet that failed has NaN.
    pub value: Vec<f64>,
    pub mcse: Vec<f64>,
    /// The number of draws from the whole posterior that would be as precise.
    pub draws: Vec<f64>,
    /// The mass of the components in which two or more studies can have an effect.
    pub several_effects: Vec<f64>,
    /// (label, label), summed over the triplets that have both studies: the probability that both
    /// pass eps with one sign, and that the row's study passes it.
    pub both: Array2<f64>,
    pub row: Array2<f64>,
}

#[simd]
pub fn score<S: Simd>(
    simd: S,
    prior: &Prior,
    batch: &Batch,
    request: &Request,
    triplets: &mut dyn Iterator<Item = usize>,
) -> Scores {
    let ks = request.ks.len() / batch.triplets().max(1);
    let events = BY_TRIPLET.len() + BY_K.len() * ks;
    let labels = if request.sharing { batch.in_prior.len() } else { 0 };
    let mut scores = Scores {
        value: vec![],
        mcse: vec![],
        draws: vec![],
        several_effects: vec![],
        both: Array2::zeros((labels, labels)),
        row: Array2::zeros((labels, labels)),
    };
    let (mut triplet, mut posterior) = (Triplet::default(), Posterior::new(prior));
    let mut sampler = Sampler::new(simd);
    let (mut drawn, mut at_null) = (Counts::default(), Counts::default());
    let mut null_counted_for = (0, &[][..]);
    for index in triplets {
        triplet.load(batch, index);
        posterior.weigh(simd, prior, &triplet);
        if !posterior.normalise(simd, prior, &triplet) {
            scores.value.resize(scores.value.len() + events, f64::NAN);
            scores.mcse.resize(scores.value.len(), f64::NAN);
            scores.draws.push(0.0);
            scores.several_effects.push(f64::NAN);
            continue;
        }
        let query = Query {
            ks: &request.ks[index * ks..][..ks],
            original: triplet
                .entries
                .iter()
                .position(|entry| Some(entry.study) == request.original),
            sharing: request.sharing,
        };
        drawn.clear(query, triplet.entries.len());
        sampler.start(simd, &triplet, &posterior, request.eps[index]);

        // The null needs no draws, so the rest need only as many as their mass squared asks for.
        let mass = (1.0 - posterior.null_mass).max(0.0);
        let for_unit_variance = (mass / request.mcse).powi(2);
        let at_worst = (GREATEST_VARIANCE * for_unit_variance).ceil() as usize;
        let (mut done, mut draws) = (0, at_worst.clamp(LEAST_DRAWS, FIRST_ROUND));
        while draws > 0 {
            let round = Round { seed: request.seeds[index], first: done, draws };
            sampler.draw(simd, prior, &triplet, &mut posterior, query, round);
            sampler.tally.flush(&mut drawn);
            done += draws;
            // Every event is the same in all draws of one unanimous class, which bounds its variance.
            // So the draws do not depend on which events were asked for.
            let unanimous = drawn.unanimous.into_iter().fold(0.5 * done as f64, f64::max);
            let needed = (for_unit_variance * variance(unanimous, done)).ceil() as usize;
            draws = needed.saturating_sub(done).next_multiple_of(LANES).min(LONGEST_ROUND);
        }

        if (triplet.entries.len(), query.ks) != null_counted_for {
            null_counted_for = (triplet.entries.len(), query.ks);
            sampler.count_null(simd, query, &mut at_null);
        }
        let per_draw = mass / done as f64;
        for (&hits, &at_null) in drawn.events.iter().zip(&at_null.events) {
            scores.value.push((hits * per_draw + at_null * posterior.null_mass).min(1.0));
            scores.mcse.push((variance(hits, done) * mass * per_draw).sqrt());
        }
        scores.draws.push(done as f64 / mass.max(request.mcse));
        scores.several_effects.push(posterior.mass_of_several());
        if request.sharing {
            for (i, entry) in triplet.entries.iter().enumerate() {
                for (j, other) in triplet.entries.iter().enumerate() {
                    let cell = (entry.study, other.study);
                    scores.both[cell] += per_draw * drawn.pairs[row_start(i.max(j)) + i.min(j)];
                    scores.row[cell] += per_draw * drawn.pairs[row_start(i) + i];
                }
            }
        }
    }
    scores
}

/// The variance of one draw, after adding one hit and one miss so that it is never zero.
#[inline(always)]
fn variance(hits: f64, draws: usize) -> f64 {
    let share = (hits + 1.0) * (1.0 / (draws + 2) as f64);
    share * (1.0 - share)
}

/// The draws numbered from `first`. Their number is a multiple of `LANES`, but in a last round.
#[derive(Clone, Copy)]
struct Round {
    seed: u64,
    first: usize,
    draws: usize,
}

struct Sampler<S: Simd> {
    tally: Tally<S>,
    effects: Vec<Lanes<S>>,
    /// Whether each block of Gaussians has its posterior yet.
    conditioned: Vec<bool>,
    subset: subsets::Chosen,
}

impl<S: Simd> Sampler<S> {
    fn new(simd: S) -> Self {
        Self {
            tally: Tally::new(simd),
            effects: vec![],
            conditioned: vec![],
            subset: Default::default(),
        }
    }

    #[inline(always)]
    fn start(&mut self, simd: S, triplet: &Triplet, posterior: &Posterior<S>, eps: f64) {
        self.tally.bounds.clear();
        self.tally
            .bounds
            .extend(triplet.entries.iter().map(|entry| (eps / triplet.unit * entry.gain) as f32));
        self.effects.resize(triplet.entries.len(), splat(simd, 0.0));
        self.conditioned.clear();
        self.conditioned.resize(posterior.gaussians.len(), false);
    }

    /// Counts one draw of no effect.
    #[inline(always)]
    fn count_null(&mut self, simd: S, query: Query, counts: &mut Counts) {
        let query = Query { sharing: false, ..query };
        self.tally.clear(simd, query);
        self.effects.fill(splat(simd, 0.0));
        self.tally.add(simd, query, &mut self.effects, 1.0);
        counts.clear(query, self.effects.len());
        self.tally.flush(counts);
    }

    /// Leaves a round in the tally. Systematic sampling shares its draws out among the components.
    ///
    /// Each sixteen draws have their own variates, whichever components they fall to. So a small
    /// change of the prior makes a small change in the result.
    #[simd]
    fn draw(
        &mut self,
        simd: S,
        prior: &Prior,
        triplet: &Triplet,
        posterior: &mut Posterior<S>,
        query: Query,
        round: Round,
    ) {
        self.tally.clear(simd, query);
        let mut mass = Wide::ZERO;
        for &(_, masses) in &posterior.masses {
            mass += masses;
        }
        let draws_per_mass = round.draws as f64 / mass.sum();
        let mut position =
            f64::from(Variates::new(!round.seed, round.first as u64).uniform(simd)[0]);
        let (mut done, mut next) = (0, 1.0);
        for &(source, masses) in &posterior.masses {
            let shares = masses * draws_per_mass;
            if position + shares.sum() < next {
                position += shares.sum();
                continue;
            }
            for (lane, share) in shares.0.into_iter().enumerate() {
                position += share;
                if position < next {
                    continue;
                }
                let end = (position as u32 as usize).min(round.draws);
                next = (end + 1) as f64;
                match source {
                    Source::Gaussians { block } => {
                        if !std::mem::replace(&mut self.conditioned[block], true) {
                            posterior.gaussians[block].condition(triplet);
                        }
                        posterior.gaussians[block].select(lane);
                    }
                    Source::Singles { .. } => {}
                    Source::Subsets { fit } => {
                        posterior.subsets.fits[fit].select(
                            simd,
                            &prior.subsets,
                            lane,
                            &mut self.subset,
                        );
                    }
                }
                while done < end {
                    let own = (LANES - done % LANES).min(end - done);
                    let mut variates =
                        Variates::new(round.seed, ((round.first + done) / LANES) as u64);
                    match source {
                        Source::Gaussians { block } => posterior.gaussians[block].chosen[lane]
                            .draw(simd, &mut variates, &mut self.effects),
                        Source::Subsets { .. } => {
                            self.subset.draw(simd, &mut variates, &mut self.effects)
                        }
                        Source::Singles { study } => {
                            let fit = &posterior.singles[study];
                            let (mean, sd) =
                                (fit.mean.0[lane] as f32, fit.variance.0[lane].sqrt() as f32);
                            self.effects.fill(splat(simd, 0.0));
                            self.effects[study] = variates.normal(simd).mul_add(sd, mean);
                        }
                    }
                    self.tally.add(simd, query, &mut self.effects, own as f32);
                    done += own;
                }
            }
        }
    }
}
