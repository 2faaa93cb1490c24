//! Each study's own effect. Its posterior is a point mass at zero and a mixture of normals (M11),
//! so nothing here is drawn.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::Prior;
use super::posterior::{Posterior, Source};
use super::subsets::widen;
use super::triplet::{Batch, Triplet};
use super::wide::Wide;
use crate::TAIL;
use crate::simd::LANES;

/// Components with less posterior mass than this are left out.
const NEGLIGIBLE_MASS: f64 = 1e-10;
/// A quantile is found when the mass beyond it is this close to `TAIL`.
const TOLERANCE: f64 = 1e-6;
/// Enough for bisection alone to exhaust double precision.
const MOST_STEPS: usize = 60;

/// The posterior of one study's effect, in the user's unit.
#[derive(Clone, Copy)]
pub struct Effect {
    pub mean: f64,
    pub sd: f64,
    pub lower: f64,
    pub upper: f64,
    pub lfsr: f64,
    pub pos: f64,
    pub neg: f64,
}

const UNDEFINED: Effect = {
    let nan = f64::NAN;
    Effect { mean: nan, sd: nan, lower: nan, upper: nan, lfsr: nan, pos: nan, neg: nan }
};

/// Sixteen normals of a study's posterior.
#[derive(Clone, Copy)]
struct Normals {
    mass: Wide,
    mean: Wide,
    sd: Wide,
}

#[derive(Clone, Default)]
struct Marginal {
    at_zero: f64,
    count: usize,
    normals: Vec<Normals>,
}

impl Marginal {
    #[inline(always)]
    fn add(&mut self, added: Normals) {
        for lane in 0..LANES {
            if added.sd.0[lane] == 0.0 {
                self.at_zero += added.mass.0[lane];
            } else if added.mass.0[lane] > NEGLIGIBLE_MASS {
                let (block, place) = (self.count / LANES, self.count % LANES);
                if place == 0 {
                    self.normals.push(Normals {
                        mass: Wide::ZERO,
                        mean: Wide::ZERO,
                        sd: Wide::ONE,
                    });
                }
                self.normals[block].mass.0[place] = added.mass.0[lane];
                self.normals[block].mean.0[place] = added.mean.0[lane];
                self.normals[block].sd.0[place] = added.sd.0[lane];
                self.count += 1;
            }
        }
    }

    /// The normals' mass in which `sign` times the effect exceeds `bound`, and their density there.
    #[inline(always)]
    fn beyond(&self, sign: f64, bound: f64) -> (f64, f64) {
        let (mut mass, mut density) = (Wide::ZERO, Wide::ZERO);
        for normals in &self.normals {
            let inverse_sd = Wide::ONE / normals.sd;
            let (share, height) = ((normals.mean * sign - bound) * inverse_sd).normal();
            mass += normals.mass * share;
            density += normals.mass * height * inverse_sd;
        }
        (mass.sum(), density.sum())
    }

    /// The value that `sign` times the effect exceeds with the probability `TAIL`. `mean` and `sd`
    /// are those of that product, and `above_zero` is the mass in which it is positive.
    #[inline(always)]
    fn quantile(&self, sign: f64, mean: f64, sd: f64, above_zero: f64) -> f64 {
        // Cantelli's inequality bounds the quantile.
        let reach = sd * ((1.0 - TAIL) / TAIL).sqrt();
        let (mut low, mut high, wanted) = if above_zero > TAIL {
            ((mean - sd).max(0.0), mean + reach, TAIL)
        } else if above_zero + self.at_zero < TAIL {
            (mean - sd, (mean + reach).min(0.0), TAIL - self.at_zero)
        } else {
            return 0.0;
        };
        let mut value = (mean + 2.0 * sd).min(high).max(low);
        for _ in 0..MOST_STEPS {
            let (mass, density) = self.beyond(sign, value);
            if (mass - wanted).abs() < TOLERANCE {
                break;
            }
            *(if mass > wanted { &mut low } else { &mut high }) = value;
            // Newton's step on the log of the mass, or bisection if that leaves the bracket.
            let newton = value + (mass / wanted).ln() * mass / density;
            value = if low < newton && newton < high { newton } else { 0.5 * (low + high) };
        }
        value
    }

    /// `eps` is on the scale of z-scores, and `se` turns that scale into the user's.
    #[inline(always)]
    fn summarise(&self, eps: f64, se: f64) -> Effect {
        let mut mean = 0.0;
        for normals in &self.normals {
            mean += (normals.mass * normals.mean).sum();
        }
        let mut variance = self.at_zero * mean * mean;
        for normals in &self.normals {
            let gap = normals.mean - mean;
            variance += (normals.mass * (gap * gap + normals.sd * normals.sd)).sum();
        }
        let sd = variance.sqrt();
        let (positive, negative) = (self.beyond(1.0, 0.0).0, self.beyond(-1.0, 0.0).0);
        Effect {
            mean: se * mean,
            sd: se * sd,
            lower: 0.0 - se * self.quantile(-1.0, -mean, sd, negative),
            upper: se * self.quantile(1.0, mean, sd, positive),
            lfsr: (self.at_zero + if mean > 0.0 { negative } else { positive }).min(1.0),
            pos: self.beyond(1.0, eps).0.min(1.0),
            neg: self.beyond(-1.0, eps).0.min(1.0),
        }
    }
}

/// One `Effect` for each entry of the `triplets`.
#[simd]
pub fn effects<S: Simd>(
    simd: S,
    prior: &Prior,
    batch: &Batch,
    eps: &[f64],
    triplets: &mut dyn Iterator<Item = usize>,
) -> Vec<Effect> {
    let (mut triplet, mut posterior) = (Triplet::default(), Posterior::new(prior));
    let (mut found, mut marginals) = (vec![], vec![]);
    for index in triplets {
        triplet.load(batch, index);
        let size = triplet.entries.len();
        posterior.weigh(simd, prior, &triplet);
        if !posterior.normalise(simd, prior, &triplet) {
            found.resize(found.len() + size, UNDEFINED);
            continue;
        }
        marginals.resize(size, Marginal::default());
        for marginal in &mut marginals {
            (marginal.at_zero, marginal.count) = (posterior.null_mass, 0);
            marginal.normals.clear();
        }
        collect(prior, &triplet, &mut posterior, &mut marginals);
        for (marginal, entry) in marginals.iter().zip(&triplet.entries) {
            let se = triplet.unit / entry.gain;
            found.push(marginal.summarise(eps[index] / se, se));
        }
    }
    found
}

/// Adds every component to each study's marginal.
#[inline(always)]
fn collect<S: Simd>(
    prior: &Prior,
    triplet: &Triplet,
    posterior: &mut Posterior<S>,
    marginals: &mut [Marginal],
) {
    let mut rows = vec![];
    for &(source, mass) in &posterior.masses {
        if mass.sum() < NEGLIGIBLE_MASS {
            continue;
        }
        match source {
            Source::Gaussians { block } => {
                let fit = &mut posterior.gaussians[block];
                fit.condition(triplet);
                for (study, marginal) in marginals.iter_mut().enumerate() {
                    marginal.add(Normals {
                        mass,
                        mean: fit.mean[study],
                        sd: fit.variance(study).sqrt(),
                    });
                }
            }
            Source::Singles { study } => {
                let fit = &posterior.singles[study];
                for (other, marginal) in marginals.iter_mut().enumerate() {
                    if other == study {
                        marginal.add(Normals { mass, mean: fit.mean, sd: fit.variance.sqrt() });
                    } else {
                        marginal.at_zero += mass.sum();
                    }
                }
            }
            Source::Subsets { fit } => {
                posterior.subsets.fits[fit].split(
                    &prior.subsets,
                    mass,
                    &mut rows,
                    #[inline(always)]
                    |study, _, mass, part| {
                        let (mean, sd) = (widen(*part.mean), widen(*part.sd));
                        marginals[study].add(Normals { mass, mean, sd });
                    },
                );
            }
        }
    }
}
