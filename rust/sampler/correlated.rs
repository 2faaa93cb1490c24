//! The slopes' level when the studies' errors are correlated. The cost is cubic in their number.

use fearless_simd::prelude::*;
use nalgebra::DMatrix;

use super::evidence::Evidence;
use super::level::{Level, Spreads};
use crate::simd::Lanes;
use crate::simd::math::splat;
use crate::simd::random::Random;
use crate::triangle::row_start;

/// Rows that are factored together, so that no product waits for the one before.
const BLOCK: usize = 4;
/// The two rows below the covariance, which the factorisation whitens on its way.
const ESTIMATES: usize = 0;
const ONES: usize = 1;
const BORDER: usize = 2;

/// The errors' covariance, and its lower Cholesky factor, in the level's units.
pub struct Errors<S: Simd> {
    covariance: DMatrix<f32>,
    root: DMatrix<f32>,
    /// The covariance, a row of the estimates, a row of ones, and zeros to fill a block.
    bordered: DMatrix<f32>,
    /// Those of this iteration: at its first tau, and at each that was proposed.
    factors: Vec<Factor<S>>,
    used: usize,
}

/// The lower Cholesky factor of the estimates' covariance around the mean, packed row after row,
/// with each diagonal entry inverted. The rows of the border come out whitened.
struct Factor<S: Simd> {
    tau: Lanes<S>,
    lower: Vec<Lanes<S>>,
}

impl<S: Simd> Factor<S> {
    #[inline(always)]
    fn row(&self, row: usize) -> &[Lanes<S>] {
        &self.lower[row_start(row)..row_start(row + 1)]
    }

    #[inline(always)]
    fn compute(&mut self, bordered: &DMatrix<f32>, level: &Level<S>, tau: Lanes<S>) {
        self.tau = tau;
        for (j, member) in level.members.iter().enumerate() {
            let column = &bordered.as_slice()[j * bordered.nrows()..];
            let mut inverse = tau;
            for first in (j..level.members.len() + BORDER).step_by(BLOCK) {
                let rows: [_; BLOCK] = std::array::from_fn(|i| &self.row(first + i)[..j]);
                let mut known = [splat(tau.simd, 0.0); BLOCK];
                for (k, &pivot) in self.row(j)[..j].iter().enumerate() {
                    for i in 0..BLOCK {
                        known[i] = rows[i][k].mul_add(pivot, known[i]);
                    }
                }
                if first == j {
                    inverse = 1.0 / (tau * tau).mul_add(member.mixing, column[j] - known[0]).sqrt();
                }
                for i in 0..BLOCK {
                    self.lower[row_start(first + i) + j] = (column[first + i] - known[i]) * inverse;
                }
            }
            self.lower[row_start(j) + j] = inverse;
        }
    }

    /// Multiplies `values` by the inverse covariance.
    #[inline(always)]
    fn solve(&self, values: &mut [Lanes<S>]) {
        for i in 0..values.len() {
            let mut rest = values[i];
            for (&entry, &value) in self.row(i).iter().zip(&values[..i]) {
                rest -= entry * value;
            }
            values[i] = rest * self.row(i)[i];
        }
        for i in (0..values.len()).rev() {
            let solved = values[i] * self.row(i)[i];
            for (value, &entry) in values[..i].iter_mut().zip(self.row(i)) {
                *value -= entry * solved;
            }
            values[i] = solved;
        }
    }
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

impl<S: Simd> Errors<S> {
    pub fn new(correlation: &DMatrix<f64>, level: &Level<S>) -> Self {
        let (members, size) = (&level.members, level.members.len());
        let se = |i: usize| f64::from(members[i].noise[0]).sqrt();
        let exact = correlation.map_with_location(|i, j, r| r * se(i) * se(j));
        let covariance = exact.clone().cast::<f32>();
        let rows = size + BORDER + BLOCK - 1;
        let bordered = DMatrix::from_fn(rows, size, |i, j| match i.checked_sub(size) {
            None => covariance[(i, j)],
            Some(ESTIMATES) => members[j].estimate,
            Some(ONES) => 1.0,
            Some(_) => 0.0,
        });
        Self { root: root(exact).cast(), covariance, bordered, factors: vec![], used: 0 }
    }

    /// Equation 13: whitening makes the estimates independent measurements of the mean.
    #[inline(always)]
    pub fn evidence(&mut self, level: &Level<S>, spreads: Spreads<S>) -> Evidence<S> {
        let (size, one) = (level.members.len(), splat(level.mean.simd, 1.0));
        if self.used == self.factors.len() {
            let lower = vec![one * 0.0; row_start(self.bordered.nrows())];
            self.factors.push(Factor { tau: one, lower });
        }
        let factor = &mut self.factors[self.used];
        self.used += 1;
        factor.compute(&self.bordered, level, spreads.tau);
        let mut evidence = Evidence::of_prior(level, spreads);
        for i in 0..size {
            let inverse = factor.row(i)[i];
            evidence.determinant = evidence.determinant.times(1.0 / (inverse * inverse));
            evidence.measure(factor.row(size + ESTIMATES)[i], factor.row(size + ONES)[i], one);
        }
        evidence
    }

    /// Leaves in the first factor each lane's own at `tau`, at which `evidence` has been called.
    #[inline(always)]
    fn keep(&mut self, tau: Lanes<S>) {
        let (kept, proposals) = self.factors[..std::mem::take(&mut self.used)].split_at_mut(1);
        for proposed in proposals {
            let accepted = proposed.tau.simd_eq(tau);
            for (entry, &new) in kept[0].lower.iter_mut().zip(&proposed.lower) {
                *entry = accepted.select(new, *entry);
            }
        }
    }

    /// Draws effects and errors from their priors, and corrects both by what they leave of the
    /// estimates (equation 18).
    #[inline(always)]
    pub fn draw_members(&mut self, level: &mut Level<S>, random: &mut Random<S>) {
        let (tau, size) = (level.spreads.tau, level.members.len());
        self.keep(tau);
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
        self.factors[0].solve(&mut rest);
        add_product(&mut errors, &self.covariance, &rest);
        for (i, member) in level.members.iter_mut().enumerate() {
            member.offset = -errors[i];
            let deviation = (tau * tau * member.mixing).mul_add(rest[i], deviations[i]);
            member.redraw_mixing(random, deviation, 1.0 / (tau * tau));
        }
    }
}
