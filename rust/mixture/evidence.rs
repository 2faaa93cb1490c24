//! How much likelier a triplet is under a prior than under no effect (M23).

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::Prior;
use super::posterior::Posterior;
use super::triplet::{Batch, Triplet};

/// The log of the sum of the components' Bayes factors, each times its weight. A triplet that
/// failed has NaN.
#[simd]
pub fn log_bayes_factors<S: Simd>(
    simd: S,
    prior: &Prior,
    batch: &Batch,
    triplets: &mut dyn Iterator<Item = usize>,
) -> Vec<f64> {
    let (mut triplet, mut posterior) = (Triplet::default(), Posterior::new(prior));
    let mut found = vec![];
    for index in triplets {
        triplet.load(batch, index);
        posterior.weigh(simd, prior, &triplet);
        found.push(if posterior.normalise(simd, prior, &triplet) {
            posterior.total.ln() + posterior.log_unit - posterior.log_null
        } else {
            f64::NAN
        });
    }
    found
}
