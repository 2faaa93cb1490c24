//! The slopes' level when the studies' errors are correlated. The cost is cubic in their number.

use fearless_simd::prelude::*;
use nalgebra::DMatrix;

use super::evidence::{Evidence, Measurements};
use super::level::{Level, Spreads};
use crate::simd::Lanes;
use crate::simd::math::splat;
use crate::simd::random::Random;

/// The errors' covariance, and its lower Cholesky factor, in the level's units.
pub struct Errors {
    covariance: DMatrix<f32>,
    root: DMatrix<f32>,
}

/// The lower Cholesky factor; NaN, which ends as a numerical failure, if there is none.
pub fn root(matrix: DMatrix<f64>) -> DMatrix<f64> {
    let size = matrix.nrows();
    matrix.cholesky().map_or_else(|| DMatrix::from_element(size, size, f64::NAN), |c| c.unpack())
}

/// Adds `matrix` times `vector` to `total`.
#[inline(always)]
pub fn add_product<S: Simd>(total: &mut [Lanes<S>], matrix: &DMatrix<f32>, vector: &[Lanes<S>]) {
    for (column, &factor) in matrix.as_slice().chunks(total.len()).zip(vector) {
        for (total, &entry) in total.iter_mut().zip(column) {
            *total = factor.mul_add(entry, *total);
        }
    }
}

impl Errors {
    pub fn new(correlation: &DMatrix<f64>, se: &[f64]) -> Self {
        let covariance = correlation.map_with_location(|i, j, r| r * se[i] * se[j]);
        Self { root: root(covariance.clone()).cast(), covariance: covariance.cast() }
    }

    /// Of the estimates around the mean, row after row, with each diagonal entry inverted.
    #[inline(always)]
    fn factor<S: Simd>(&self, level: &Level<S>, tau: Lanes<S>) -> Vec<Lanes<S>> {
        let size = level.members.len();
        let mut lower = vec![splat(tau.simd, 0.0); size * size];
        for (i, member) in level.members.iter().enumerate() {
            for j in 0..=i {
                let mut rest = splat(tau.simd, self.covariance[(i, j)]);
                for k in 0..j {
                    rest -= lower[i * size + k] * lower[j * size + k];
                }
                lower[i * size + j] = if j < i {
                    rest * lower[j * size + j]
                } else {
                    1.0 / (tau * tau).mul_add(member.mixing, rest).sqrt()
                };
            }
        }
        lower
    }

    /// Whitening makes the estimates independent measurements of the mean.
    #[inline(always)]
    pub fn evidence<S: Simd>(&self, level: &Level<S>, spreads: Spreads<S>) -> Evidence<S> {
        let (lower, one) = (self.factor(level, spreads.tau), splat(level.mean.simd, 1.0));
        let size = level.members.len();
        let (mut values, mut levers) = (vec![one; size], vec![one; size]);
        for (value, member) in values.iter_mut().zip(&level.members) {
            *value *= member.estimate;
        }
        solve_lower(&lower, &mut values);
        solve_lower(&lower, &mut levers);
        let mut sums = Measurements::of_prior(level, spreads);
        for i in 0..size {
            let inverse = lower[i * size + i];
            sums.determinant = sums.determinant.times(1.0 / (inverse * inverse));
            sums.weigh(values[i], levers[i], one);
        }
        sums.integrate()
    }

    /// Draws effects and errors from their priors, and corrects both by what they leave of the
    /// estimates (Matheron's rule).
    #[inline(always)]
    pub fn draw_members<S: Simd>(&self, level: &mut Level<S>, random: &mut Random<S>) {
        let (tau, size) = (level.spreads.tau, level.members.len());
        let lower = self.factor(level, tau);
        let [mut deviations, mut z, mut errors, mut rest] =
            [(); 4].map(|()| vec![splat(tau.simd, 0.0); size]);
        for (i, member) in level.members.iter().enumerate() {
            (deviations[i], z[i]) = random.normals();
            deviations[i] *= tau * member.mixing.sqrt();
        }
        add_product(&mut errors, &self.root, &z);
        for (i, member) in level.members.iter().enumerate() {
            rest[i] = member.estimate - level.mean - deviations[i] - errors[i];
        }
        solve_lower(&lower, &mut rest);
        for i in (0..size).rev() {
            for j in i + 1..size {
                let known = lower[j * size + i] * rest[j];
                rest[i] -= known;
            }
            rest[i] *= lower[i * size + i];
        }
        add_product(&mut errors, &self.covariance, &rest);
        for (i, member) in level.members.iter_mut().enumerate() {
            member.offset = -errors[i];
            let deviation = (tau * tau * member.mixing).mul_add(rest[i], deviations[i]);
            member.redraw_mixing(random, deviation, 1.0 / (tau * tau));
        }
    }
}

#[inline(always)]
fn solve_lower<S: Simd>(lower: &[Lanes<S>], values: &mut [Lanes<S>]) {
    let size = values.len();
    for i in 0..size {
        for j in 0..i {
            let known = lower[i * size + j] * values[j];
            values[i] -= known;
        }
        values[i] *= lower[i * size + i];
    }
}
