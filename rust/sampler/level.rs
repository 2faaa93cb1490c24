//! One hierarchy of the model, the slopes' or the intercepts', in standardised units.
//!
//! A t3 is a normal whose variance is multiplied by a mixing variable. Given the mixing variables
//! and tau, the locations are Gaussian; given the locations, each mixing variable is an inverse
//! chi-squared with four degrees of freedom.

use fearless_simd::prelude::*;

use super::moves::{Bump, Mixture, Scale, size};
use super::{Column, Prior};
use crate::simd::Lanes;
use crate::simd::math::splat;
use crate::simd::random::Random;

/// In standard errors.
const REMOTE: f64 = 100.0;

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

/// One study in one level.
#[derive(Clone, Copy)]
pub struct Member<S: Simd> {
    /// The estimate's sampling variance.
    pub noise: Lanes<S>,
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
    pub loc: f32,
    pub scale: f32,
    pub tau_moves: Scale,
    pub jumps: Option<Jumps>,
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
    /// By moments, twice reweighted.
    fn new(estimates: &[f64], variances: &[f64]) -> Self {
        let df = (estimates.len() as f64 - 1.0).max(1.0);
        let mut sketch = Self { mean: 0.0, mean_se: 0.0, tau: 0.0, tau_se: 0.0 };
        for _ in 0..3 {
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
    /// `measured` holds each study's estimate and its standard error.
    #[inline(always)]
    pub fn new(
        simd: S,
        random: &mut Random<S>,
        measured: &[(f64, f64)],
        prior: Prior,
        tau: Prior,
    ) -> Self {
        let (origin, best_se) =
            measured.iter().copied().min_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default();
        let heterogeneity = tau.loc.max(0.0) + tau.scale;
        let widest = measured.iter().map(|(b, se)| (b - origin).abs() + se).fold(0.0, f64::max);
        let unit = best_se.max(heterogeneity.min(widest));
        let estimates: Vec<_> = measured.iter().map(|(b, _)| (b - origin) / unit).collect();
        let variances: Vec<_> =
            measured.iter().map(|(_, se)| f64::from(size(se / unit)).powi(2)).collect();
        let (loc, scale) = ((prior.loc - origin) / unit, prior.scale / unit);
        let sketch = Sketch::new(&estimates, &variances);

        let count = measured.len() as f64;
        // A t3's scale is about three quarters of the SD of a handful of its values.
        let from_data = Bump::new(0.75 * sketch.tau, sketch.tau_se);
        let tau = Prior { loc: tau.loc / unit, scale: tau.scale / unit };
        let tau_moves = Scale::new(tau, from_data);

        let distance = (sketch.mean - loc).abs();
        let scatter = distance.hypot(sketch.tau);
        let far = distance > 2.0 * scale.max(sketch.mean_se)
            || scatter > 2.0 * scale.max(sketch.mean_se * count.sqrt());
        let reach = distance.hypot(sketch.mean_se);
        let jumps = far.then(|| Jumps {
            tau: Mixture([Bump::like(tau), from_data, Bump::new(0.7 * scatter, 0.3 * scatter)]),
            prior_sd: Mixture([
                Bump::new(scale, 0.4 * scale),
                Bump::new(0.5 * reach, 0.25 * reach),
            ]),
        });

        // Chains start near the prior's tau or the data's, so that R-hat can tell if they stay apart.
        let likely = Bump::like(tau).median().min(from_data.median() * 4.0);
        let start = Mixture([Bump::new(likely, 0.3 * likely), from_data]).draw(random);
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
            spreads: Spreads {
                tau: start.max(size(0.0)),
                prior_variance: splat(simd, size(scale.hypot(distance)).powi(2)),
            },
            mean: splat(simd, sketch.mean as f32),
            members,
        }
    }

    /// The frames of the members, the mean and tau.
    pub fn columns(&self, measured: &[(f64, f64)]) -> Vec<Column> {
        let members = measured.iter().zip(&self.members).map(|(&(origin, _), member)| {
            if member.remote { Column { origin, ..self.frame } } else { self.frame }
        });
        members.chain([self.frame, Column { origin: 0.0, ..self.frame }]).collect()
    }

    /// Draws each study's value given the mean, as if its estimate were all that spoke of it.
    #[inline(always)]
    pub fn draw_members(&mut self, random: &mut Random<S>, mut spare: Lanes<S>) {
        let (mean, between) = (self.mean, self.spreads.tau * self.spreads.tau);
        let inverse = 1.0 / between;
        for (index, member) in self.members.iter_mut().enumerate() {
            let mut z = spare;
            if index % 2 == 1 {
                (z, spare) = random.normals();
            }
            let deviation = member.draw(member.estimate - mean, between, z);
            member.redraw_mixing(random, deviation, inverse);
        }
    }

    /// A member's value, counted from its estimate if it is remote and otherwise from the origin.
    #[inline(always)]
    pub fn recorded(&self, member: &Member<S>) -> Lanes<S> {
        if member.remote {
            return member.offset;
        }
        // The smaller correction loses fewer digits.
        let near_estimate = member.offset.abs().simd_lt(member.deviation.abs());
        near_estimate.select(member.offset + member.estimate, self.mean + member.deviation)
    }

    #[inline(always)]
    pub fn redraw_prior_variance(&mut self, random: &mut Random<S>) {
        let gap = self.mean - self.loc;
        self.spreads.prior_variance =
            gap.mul_add(gap, 3.0 * self.scale * self.scale) / random.chi_squared_4();
    }
}

impl<S: Simd> Member<S> {
    /// Sets the offset from an estimate that lies `gap` above the mean. Returns the study's
    /// deviation from the mean.
    #[inline(always)]
    pub fn draw(&mut self, gap: Lanes<S>, between: Lanes<S>, z: Lanes<S>) -> Lanes<S> {
        let spread = between * self.mixing;
        let weight = 1.0 / (spread + self.noise);
        let trust = spread * weight;
        let jitter = (trust * self.noise).sqrt() * z;
        self.offset = jitter - self.noise * weight * gap;
        trust.mul_add(gap, jitter)
    }

    #[inline(always)]
    pub fn redraw_mixing(
        &mut self,
        random: &mut Random<S>,
        deviation: Lanes<S>,
        inverse_between: Lanes<S>,
    ) {
        self.deviation = deviation;
        self.mixing =
            (deviation * deviation).mul_add(inverse_between, 3.0) / random.chi_squared_4();
    }
}
