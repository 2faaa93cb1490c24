//! One hierarchy of the model, the slopes' or the intercepts', in standardised units.
//!
//! A t3 is a normal whose variance is multiplied by a mixing variable (equation 3). Given the
//! mixing variables and tau, the locations are Gaussian; given the locations, each mixing variable
//! is an inverse chi-squared with four degrees of freedom.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::moves::{Bump, DF, LEAST_SIZE, Mixture, Scale, size};
use super::{Cell, Column, Prior};
use crate::simd::Lanes;
use crate::simd::math::splat;
use crate::simd::random::Random;

/// The columns that follow the members: the mean, a new member and tau.
pub const GENERATIVE: usize = 3;

/// This many standard errors from the origin, single precision resolves only 1e-5 of an error.
const REMOTE: f64 = 100.0;

// The rest place proposals and starting points. They bear on mixing, never on the posterior.

/// The moment estimates have settled well enough after three rounds.
const SKETCH_ROUNDS: usize = 3;
/// A t3's scale is about three quarters of the SD of a handful of its values.
const SCALE_PER_SD: f64 = 0.75;
/// Data this many prior scales from the prior's centre may give a second mode.
const FAR: f64 = 2.0;
/// The mode in which tau explains the distance, in units of the estimates' scatter around the prior.
const TAU_EXPLAINS: Spot = Spot { centre: 0.7, width: 0.3 };
/// The mode in which the generative prior keeps its usual SD, in units of its scale.
const PRIOR_AS_USUAL: Spot = Spot { centre: 1.0, width: 0.4 };
/// The mode in which the generative prior's tail explains the distance, in units of that distance.
const PRIOR_EXPLAINS: Spot = Spot { centre: 0.5, width: 0.25 };
/// A study so many standard errors from the others has two modes: it is shrunk to them, or its
/// mixing variable sets it free. Nearer or farther, one of them has next to no mass.
const OUTLYING: Range<f64> = 3.0..7.0;
/// A loner lies this many of its own SDs from the median study, with the prior's tau among them...
const LONER_SDS: f64 = 4.0;
/// ...and this many times as far as all the others together.
const LONER_LEAD: f64 = 3.0;
/// The largest values of tau that a loner supports, in units of its distance.
const TAU_BESIDE_LONER: Spot = Spot { centre: 0.2, width: 0.2 };
/// Half of the chains start here, in units of the prior's median tau...
const START: Spot = Spot { centre: 1.0, width: 0.3 };
/// ...or of this multiple of the data's, if a vague prior would put them out of reach.
const FARTHEST_START: f64 = 4.0;

/// A bump in units that the data decide.
struct Spot {
    centre: f64,
    width: f64,
}

impl Spot {
    fn times(self, unit: f64) -> Bump {
        Bump::new(self.centre * unit, self.width * unit)
    }
}

/// A study's slope or intercept, in the user's units.
#[derive(Clone, Copy, Default)]
pub struct Measured {
    pub estimate: f64,
    pub se: f64,
}

/// What the marginal likelihood is a function of.
#[derive(Clone, Copy)]
pub struct Spreads<S: Simd> {
    pub tau: Lanes<S>,
    /// Of the normal that stands for the generative prior.
    pub prior_variance: Lanes<S>,
}

/// Proposals that cross between the modes which data far from the prior give.
#[derive(Clone, Copy)]
pub struct Jumps {
    pub tau: Mixture<3>,
    pub prior_sd: Mixture<2>,
}

/// A member with two modes, and the guesses of its SD around the mean that cross between them.
#[derive(Clone, Copy)]
pub struct Outlier {
    pub member: usize,
    pub sd: Mixture<2>,
}

/// The one member that lies far from the rest. Its mixing variable can explain that as well as tau
/// can, so tau's posterior reaches from its prior to the member's distance.
#[derive(Clone, Copy)]
pub struct Loner {
    pub member: usize,
    pub tau: Mixture<2>,
}

impl Loner {
    fn among(estimates: &[f64], variances: &[f64], tau_prior: Bump) -> Option<Self> {
        let mut sorted = estimates.to_vec();
        sorted.sort_by(f64::total_cmp);
        let median = sorted[sorted.len() / 2].midpoint(sorted[(sorted.len() - 1) / 2]);
        let gaps = estimates.iter().map(|estimate| (estimate - median).abs()).enumerate();
        let (member, gap) = gaps.clone().max_by(|a, b| a.1.total_cmp(&b.1))?;
        let others: f64 =
            gaps.filter(|&(other, _)| other != member).map(|(_, gap)| gap * gap).sum();
        let own_sd = variances[member].sqrt().hypot(tau_prior.median());
        let is_alone = gap > LONER_SDS * own_sd && gap > LONER_LEAD * others.sqrt();
        is_alone.then(|| Self { member, tau: Mixture([tau_prior, TAU_BESIDE_LONER.times(gap)]) })
    }
}

/// One study in one level.
#[derive(Clone, Copy)]
pub struct Member<S: Simd> {
    /// The estimate's sampling variance.
    pub noise: Lanes<S>,
    /// The factor on tau squared.
    pub mixing: Lanes<S>,
    /// The study's value less its estimate. Held so, it keeps its digits in a very precise study.
    pub offset: Lanes<S>,
    /// The study's value less the level's mean.
    pub deviation: Lanes<S>,
    pub estimate: f32,
    /// Whether the estimate, at its own precision, lies far from the level's origin. If not, it may
    /// be much cruder than the posterior, and the offset alone would lose digits.
    pub remote: bool,
}

pub struct Level<S: Simd> {
    pub frame: Column,
    /// Of the generative prior.
    pub loc: f32,
    pub scale: f32,
    pub tau_moves: Scale,
    pub jumps: Option<Jumps>,
    pub outliers: Vec<Outlier>,
    pub loner: Option<Loner>,
    pub spreads: Spreads<S>,
    /// `beta` or `alpha`.
    pub mean: Lanes<S>,
    pub members: Vec<Member<S>>,
}

/// A rough random-effects summary, from which proposals and starting points are made.
struct Sketch {
    mean: f64,
    mean_se: f64,
    tau: f64,
    tau_se: f64,
}

impl Sketch {
    /// Equation 23.
    fn new(estimates: &[f64], variances: &[f64]) -> Self {
        let df = (estimates.len() as f64 - 1.0).max(1.0);
        let mut sketch = Self { mean: 0.0, mean_se: 0.0, tau: 0.0, tau_se: 0.0 };
        for _ in 0..SKETCH_ROUNDS {
            let between = sketch.tau * sketch.tau;
            let studies =
                || estimates.iter().zip(variances).map(|(b, v)| (b, (v + between).recip()));
            let total: f64 = studies().map(|(_, w)| w).sum();
            let mean = studies().map(|(b, w)| w * b).sum::<f64>() / total;
            let misfit: f64 = studies().map(|(b, w)| w * (b - mean).powi(2)).sum();
            let typical = estimates.len() as f64 / total;
            let tau = (between + typical * (misfit / df - 1.0)).max(0.0).sqrt();
            let square_se = typical * (2.0 / df).sqrt();
            let tau_se = square_se / (square_se.sqrt() + 2.0 * tau);
            sketch = Self { mean, mean_se: total.sqrt().recip(), tau, tau_se };
        }
        sketch
    }
}

impl<S: Simd> Level<S> {
    #[inline(always)]
    pub fn new(
        simd: S,
        random: &mut Random<S>,
        measured: &[Measured],
        prior: Prior,
        tau: Prior,
    ) -> Self {
        // Equation 22.
        let best =
            measured.iter().copied().min_by(|a, b| a.se.total_cmp(&b.se)).unwrap_or_default();
        let origin = best.estimate;
        let heterogeneity = tau.loc.max(0.0) + tau.scale;
        let reaches = measured.iter().map(|one| (one.estimate - origin).abs() + one.se);
        let unit = best.se.max(heterogeneity.min(reaches.fold(0.0, f64::max)));
        let estimates: Vec<_> = measured.iter().map(|one| (one.estimate - origin) / unit).collect();
        let variances: Vec<_> =
            measured.iter().map(|one| f64::from(size(one.se / unit)).powi(2)).collect();
        let (loc, scale) = ((prior.loc - origin) / unit, prior.scale / unit);
        let tau = Prior { loc: tau.loc / unit, scale: tau.scale / unit };

        let sketch = Sketch::new(&estimates, &variances);
        let from_data = Bump::new(SCALE_PER_SD * sketch.tau, sketch.tau_se);
        let tau_moves = Scale::new(tau, from_data);

        // The proposals of equation 27.
        let distance = (sketch.mean - loc).abs();
        let scatter = distance.hypot(sketch.tau);
        let typical_se = sketch.mean_se * (measured.len() as f64).sqrt();
        let far =
            distance > FAR * scale.max(sketch.mean_se) || scatter > FAR * scale.max(typical_se);
        let reach = distance.hypot(sketch.mean_se);
        let jumps = far.then(|| Jumps {
            tau: Mixture([Bump::like(tau), from_data, TAU_EXPLAINS.times(scatter)]),
            prior_sd: Mixture([PRIOR_AS_USUAL.times(scale), PRIOR_EXPLAINS.times(reach)]),
        });

        let mut outliers = vec![];
        for (member, (estimate, variance)) in estimates.iter().zip(&variances).enumerate() {
            let gap = (estimate - sketch.mean).abs();
            if OUTLYING.contains(&(gap / variance.sqrt())) && gap > sketch.tau * OUTLYING.start {
                let sd = Mixture([Bump::like(tau), PRIOR_EXPLAINS.times(gap)]);
                outliers.push(Outlier { member, sd });
            }
        }

        // Chains start near the prior's tau or the data's, so that R-hat can tell if they stay apart.
        let likely = Bump::like(tau).median().min(from_data.median() * FARTHEST_START);
        let start = Mixture([START.times(likely), from_data]).draw(random);
        let zero = splat(simd, 0.0);
        let mut members = Vec::with_capacity(measured.len());
        for (&estimate, &variance) in estimates.iter().zip(&variances) {
            let (noise, mixing) = (splat(simd, variance as f32), splat(simd, 1.0));
            let remote = estimate * estimate > REMOTE * REMOTE * variance;
            members.push(Member {
                noise,
                mixing,
                offset: zero,
                deviation: zero,
                estimate: estimate as f32,
                remote,
            });
        }
        Self {
            frame: Column { origin, unit },
            loc: loc as f32,
            scale: size(scale),
            tau_moves,
            jumps,
            outliers,
            loner: Loner::among(&estimates, &variances, Bump::like(tau)),
            spreads: Spreads {
                tau: start.max(LEAST_SIZE),
                prior_variance: splat(simd, size(scale.hypot(distance)).powi(2)),
            },
            mean: splat(simd, sketch.mean as f32),
            members,
        }
    }

    /// The frames of the members, the mean and tau.
    pub fn columns(&self, measured: &[Measured]) -> Vec<Column> {
        let members = measured.iter().zip(&self.members).map(|(one, member)| {
            if member.remote { Column { origin: one.estimate, ..self.frame } } else { self.frame }
        });
        members.chain([self.frame, Column { origin: 0.0, ..self.frame }]).collect()
    }

    /// Draws each study's value and mixing variable, as if its estimate were all that spoke of it.
    /// `normal` gives a standard normal for a member and its index.
    #[inline(always)]
    fn draw_members_from(
        &mut self,
        random: &mut Random<S>,
        mut normal: impl FnMut(&mut Random<S>, &Member<S>, usize) -> Lanes<S>,
    ) {
        let (mean, between) = (self.mean, self.spreads.tau * self.spreads.tau);
        let inverse = 1.0 / between;
        for (index, member) in self.members.iter_mut().enumerate() {
            let z = normal(random, member, index);
            let deviation = member.draw(member.estimate - mean, between, z);
            member.redraw_mixing(random, deviation, inverse);
        }
    }

    /// Normals come in pairs, and `left_over` is the second of one.
    #[inline(always)]
    pub fn draw_members(&mut self, random: &mut Random<S>, mut left_over: Lanes<S>) {
        self.draw_members_from(
            random,
            #[inline(always)]
            |random, _, index| {
                let mut z = left_over;
                if index % 2 == 1 {
                    (z, left_over) = random.normals();
                }
                z
            },
        );
    }

    /// `row` records the level at a spare draw of the members, around `spare_mean`, which the
    /// chains forget.
    #[inline(always)]
    pub fn draw_members_twice(
        &mut self,
        random: &mut Random<S>,
        spare_mean: Lanes<S>,
        row: &mut [Cell],
    ) {
        let between = self.spreads.tau * self.spreads.tau;
        self.draw_members_from(
            random,
            #[inline(always)]
            |random, member, index| {
                let ((z, spare_z), mut spare) = (random.normals(), *member);
                spare.deviation = spare.draw(member.estimate - spare_mean, between, spare_z);
                row[index] = *spare.recorded(spare_mean);
                z
            },
        );
        self.record_generative(spare_mean, row);
    }

    /// Writes the members, the mean, the mean again in the place of a new member, and tau.
    #[inline(always)]
    pub fn record(&self, row: &mut [Cell]) {
        for (member, cell) in self.members.iter().zip(&mut *row) {
            *cell = *member.recorded(self.mean);
        }
        self.record_generative(self.mean, row);
    }

    #[inline(always)]
    fn record_generative(&self, mean: Lanes<S>, row: &mut [Cell]) {
        row[self.members.len()..][..GENERATIVE].copy_from_slice(&[*mean, *mean, *self.spreads.tau]);
    }

    /// Equation 21.
    #[inline(always)]
    pub fn redraw_prior_variance(&mut self, random: &mut Random<S>) {
        let gap = self.mean - self.loc;
        self.spreads.prior_variance =
            random.over_chi_squared_4(gap.mul_add(gap, DF * self.scale * self.scale));
    }
}

impl<S: Simd> Member<S> {
    /// Equation 15. Sets the offset from an estimate that lies `gap` above the mean, and returns
    /// the study's deviation from the mean.
    #[inline(always)]
    pub fn draw(&mut self, gap: Lanes<S>, between: Lanes<S>, z: Lanes<S>) -> Lanes<S> {
        let spread = between * self.mixing;
        let weight = 1.0 / (spread + self.noise);
        let trust = spread * weight;
        let jitter = (trust * self.noise).sqrt() * z;
        self.offset = jitter - self.noise * weight * gap;
        trust.mul_add(gap, jitter)
    }

    /// Its value, counted from its estimate if it is remote and otherwise from the level's origin.
    #[inline(always)]
    pub fn recorded(&self, mean: Lanes<S>) -> Lanes<S> {
        if self.remote {
            return self.offset;
        }
        // The smaller correction loses fewer digits.
        let near_estimate = self.offset.abs().simd_lt(self.deviation.abs());
        near_estimate.select(self.offset + self.estimate, mean + self.deviation)
    }

    /// Equation 20.
    #[inline(always)]
    pub fn redraw_mixing(
        &mut self,
        random: &mut Random<S>,
        deviation: Lanes<S>,
        inverse_between: Lanes<S>,
    ) {
        self.deviation = deviation;
        self.mixing =
            random.over_chi_squared_4((deviation * deviation).mul_add(inverse_between, DF));
    }
}
