//! A study's logistic likelihood is maximised over its other coefficients, at a given slope.
//!
//! `_data/reductions/logistic.py` chooses the slopes.

use std::iter::zip;

use super::EXPLAINED;

/// Beyond this a row carries no weight, and its probability would round to 0 or 1.
const LARGEST_LOG_ODDS: f64 = 30.0;
/// Once Newton's decrement is below this, one more step leaves an error of second order.
const SETTLED: f64 = 0.01;
const MOST_STEPS: usize = 100;

/// One study's rows, each with its `events` in so many `trials`.
pub struct Rows<'a> {
    pub events: &'a [f64],
    pub trials: &'a [f64],
    pub x: &'a [f64],
    /// The columns whose coefficients are of no interest, the intercept among them.
    pub others: Vec<&'a [f64]>,
}

/// What the profile likelihood says of the slope.
#[derive(Clone, Copy, Default)]
pub struct Profile {
    pub score: f64,
    pub information: f64,
    /// Cox and Reid's (1987) term removes the score's bias from fitting other coefficients.
    pub adjustment: f64,
}

impl Rows<'_> {
    /// Updates the fitted `log_odds`, and their change with the slope, which is the `tangent`.
    pub fn profile(&self, log_odds: &mut [f64], tangent: &mut [f64]) -> Profile {
        let mut found = Profile::default();
        for _ in 0..MOST_STEPS {
            let decrement;
            (found, decrement) = self.newton_step(log_odds, tangent);
            if decrement <= SETTLED {
                break;
            }
        }
        found
    }

    /// The result is the profile before the step, and Newton's decrement.
    fn newton_step(&self, log_odds: &mut [f64], tangent: &mut [f64]) -> (Profile, f64) {
        let expit = |z: &f64| 1.0 / (1.0 + (-z.clamp(-LARGEST_LOG_ODDS, LARGEST_LOG_ODDS)).exp());
        let risk: Vec<_> = log_odds.iter().map(expit).collect();
        let weight: Vec<_> = zip(self.trials, &risk).map(|(n, p)| n * p * (1.0 - p)).collect();
        let expected = zip(self.trials, &risk).map(|(n, p)| n * p);
        let surplus: Vec<_> = zip(self.events, expected).map(|(y, mean)| y - mean).collect();

        let basis = orthonormal(&self.others, &weight);
        tangent.copy_from_slice(self.x);
        remove(&basis, &weight, tangent);
        // The adjustment is the sum of leverage * (1/2 - risk) * tangent.
        let skew = zip(&weight, &risk).map(|(w, p)| w * (0.5 - p));
        let skew: Vec<_> = zip(skew, &*tangent).map(|(s, x)| s * x).collect();
        let profile = Profile {
            score: dot(tangent, &surplus),
            information: weighted_dot(&weight, tangent, tangent),
            adjustment: basis.iter().map(|unit| weighted_dot(&skew, unit, unit)).sum(),
        };

        let mut step = vec![0.0; log_odds.len()];
        for unit in &basis {
            add(dot(unit, &surplus), unit, &mut step);
        }
        let longest = step.iter().fold(0.0, |most, change| change.abs().max(most));
        if longest > 0.0 {
            // A step of this length always raises a logistic likelihood (Bach, 2010).
            add(longest.ln_1p() / longest, &step, log_odds);
        }
        (profile, dot(&step, &surplus))
    }
}

/// Gram-Schmidt under the weights. A column that the earlier ones explain is left out.
fn orthonormal(columns: &[&[f64]], weight: &[f64]) -> Vec<Vec<f64>> {
    let mut basis = Vec::new();
    for column in columns {
        let mut rest = column.to_vec();
        remove(&basis, weight, &mut rest);
        let norm = weighted_dot(weight, &rest, &rest).sqrt();
        if norm > EXPLAINED * dot(column, column).sqrt() {
            let scale = norm.recip();
            rest.iter_mut().for_each(|value| *value *= scale);
            basis.push(rest);
        }
    }
    basis
}

/// Leaves the residual of a weighted regression on the basis.
fn remove(basis: &[Vec<f64>], weight: &[f64], values: &mut [f64]) {
    for unit in basis {
        add(-weighted_dot(weight, unit, values), unit, values);
    }
}

fn add(factor: f64, column: &[f64], total: &mut [f64]) {
    zip(total, column).for_each(|(sum, value)| *sum += factor * value);
}

/// The compiler may reorder an algebraic sum, and so vectorise it.
fn dot(a: &[f64], b: &[f64]) -> f64 {
    zip(a, b).map(|(a, b)| a * b).fold(0.0, f64::algebraic_add)
}

fn weighted_dot(weight: &[f64], a: &[f64], b: &[f64]) -> f64 {
    zip(weight, zip(a, b)).map(|(w, (a, b))| w * a * b).fold(0.0, f64::algebraic_add)
}
