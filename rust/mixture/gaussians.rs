//! Components in which the studies' effects are jointly normal, with any covariance.

use fearless_simd::prelude::*;
use ndarray::{ArrayView1, ArrayView3};

use super::triplet::Triplet;
use super::wide::{Wide, dot};
use crate::simd::math::splat;
use crate::simd::variates::Variates;
use crate::simd::{LANES, Lanes};
use crate::triangle::row_start;

/// A conditional variance below this is rounding error, as errors have a variance of 1.
const LEAST_VARIANCE: f64 = 1e-14;
/// Nor does a conditional variance matter below this share of an error's or of the unit's.
const NEGLIGIBLE_VARIANCE: f64 = 1e-9;
/// The product of this many pivots cannot overflow.
const PIVOTS_AT_ONCE: usize = 8;

pub struct Gaussians {
    pub count: usize,
    pub studies: usize,
    pub blocks: Vec<Block>,
}

/// Sixteen components. The last block is filled up with copies of the null that have no weight.
pub struct Block {
    pub weight: Wide,
    /// (study, study)
    covariance: Vec<Wide>,
}

impl Gaussians {
    /// `covariance` is (component, study, study).
    pub fn new(covariance: ArrayView3<f64>, weight: ArrayView1<f64>) -> Self {
        let (count, studies, _) = covariance.dim();
        let block = |block| Block {
            weight: Wide::block(block, count, 0.0, |c| weight[c]),
            covariance: (0..studies * studies)
                .map(|cell| {
                    Wide::block(block, count, 0.0, |c| {
                        covariance[(c, cell / studies, cell % studies)]
                    })
                })
                .collect(),
        };
        Self { count, studies, blocks: (0..count.div_ceil(LANES)).map(block).collect() }
    }
}

/// A triplet under one block. Triangles are lower ones, stored row after row.
#[derive(Clone, Default)]
pub struct Fit {
    pub log_likelihood: Wide,
    /// The Cholesky factor L of the z-scores' covariance T, with its diagonal inverted.
    factor: Vec<Wide>,
    log_determinant: Wide,
    /// L^-1 z
    whitened: Vec<Wide>,
    /// The results of `project`.
    pub residual: Vec<Wide>,
    pub explained: Vec<Wide>,
    /// The columns of L^-1 A, and the row at which each stops being zero.
    columns: Vec<Wide>,
    first_rows: Vec<usize>,
    /// The results of `condition`: the effects' posterior mean, and a root of their covariance.
    pub mean: Vec<Wide>,
    root: Vec<Wide>,
    inverse_pivots: Vec<Wide>,
    pub chosen: [Chosen; LANES],
    /// The designs to which `factor`, `explained` and `root` belong.
    factored: Option<u64>,
    projected: Option<u64>,
    rooted: Option<u64>,
}

impl Fit {
    /// Finds the log likelihood (M3).
    #[inline(always)]
    pub fn weigh(&mut self, block: &Block, studies: usize, triplet: &Triplet) {
        if self.factored.replace(triplet.design) != Some(triplet.design) {
            self.factorise(block, studies, triplet);
        }
        self.whitened.resize(triplet.entries.len(), Wide::ZERO);
        let mut misfit = Wide::ZERO;
        for (i, entry) in triplet.entries.iter().enumerate() {
            let row = &self.factor[row_start(i)..=row_start(i) + i];
            self.whitened[i] = (Wide::splat(entry.z) - dot(&row[..i], &self.whitened)) * row[i];
            misfit += self.whitened[i] * self.whitened[i];
        }
        self.log_likelihood = (misfit + self.log_determinant) * -0.5;
    }

    #[inline(always)]
    fn factorise(&mut self, block: &Block, studies: usize, triplet: &Triplet) {
        let (entries, size) = (&triplet.entries, triplet.entries.len());
        self.factor.resize(row_start(size), Wide::ZERO);
        self.log_determinant = Wide::ZERO;
        let mut pivots = Wide::ONE;
        for (i, entry) in entries.iter().enumerate() {
            let (above, row) = self.factor.split_at_mut(row_start(i));
            let mut pivot = Wide::ONE;
            for (j, other) in entries[..=i].iter().enumerate() {
                // Two studies that the prior has not seen share a position; the next is its twin.
                let twin = usize::from(i != j && entry.in_prior == other.in_prior);
                let column = (other.in_prior + twin).min(studies - 1);
                let prior = block.covariance[entry.in_prior * studies + column];
                let total = prior * (entry.gain * other.gain) + triplet.errors.correlation[(i, j)];
                if j < i {
                    let earlier = &above[row_start(j)..=row_start(j) + j];
                    row[j] = (total - dot(&row[..j], earlier)) * earlier[j];
                } else {
                    // An effect cannot leave a study less noise than its error has.
                    let least = Wide::splat(1.0 / triplet.errors.precision[(i, i)]);
                    pivot = (total - dot(&row[..i], &row[..i])).max(least);
                }
            }
            row[i] = Wide::ONE / pivot.sqrt();
            pivots *= pivot;
            if (i + 1) % PIVOTS_AT_ONCE == 0 || i + 1 == size {
                self.log_determinant += pivots.ln();
                pivots = Wide::ONE;
            }
        }
    }

    /// For a symmetric matrix A that depends on the design alone, finds `residual` = A T^-1 z and
    /// `explained` = A T^-1 A.
    #[inline(always)]
    pub fn project(&mut self, triplet: &Triplet, matrix: impl Fn(usize, usize) -> f64) {
        let size = self.whitened.len();
        if self.projected.replace(triplet.design) != Some(triplet.design) {
            self.explain(size, matrix);
        }
        self.residual.clear();
        for (column, &first) in self.columns.chunks_exact(size).zip(&self.first_rows) {
            self.residual.push(dot(&column[first..], &self.whitened[first..]));
        }
    }

    #[inline(always)]
    fn explain(&mut self, size: usize, matrix: impl Fn(usize, usize) -> f64) {
        self.columns.resize(size * size, Wide::ZERO);
        self.explained.resize(row_start(size), Wide::ZERO);
        self.first_rows.clear();
        for j in 0..size {
            // Column j of L^-1 A is zero for as long as that of A is.
            let first = (0..j).find(|&i| matrix(i, j) != 0.0).unwrap_or(j);
            self.first_rows.push(first);
            let (earlier, column) = self.columns[..(j + 1) * size].split_at_mut(j * size);
            column[..first].fill(Wide::ZERO);
            for i in first..size {
                let row = &self.factor[row_start(i)..=row_start(i) + i];
                column[i] =
                    (Wide::splat(matrix(i, j)) - dot(&row[first..i], &column[first..i])) * row[i];
            }
            let column = &column[first..];
            for (i, other) in earlier.chunks_exact(size).enumerate() {
                self.explained[row_start(j) + i] = dot(column, &other[first..]);
            }
            self.explained[row_start(j) + j] = dot(column, column);
        }
    }

    /// Finds the posterior of the effects (M4).
    #[inline(always)]
    pub fn condition(&mut self, triplet: &Triplet) {
        self.project(triplet, |i, j| triplet.errors.correlation[(i, j)]);
        self.mean.clear();
        for (entry, &residual) in triplet.entries.iter().zip(&self.residual) {
            self.mean.push(Wide::splat(entry.z) - residual);
        }
        if self.rooted.replace(triplet.design) != Some(triplet.design) {
            self.take_root(triplet);
        }
    }

    #[inline(always)]
    fn take_root(&mut self, triplet: &Triplet) {
        let (correlation, size) = (&triplet.errors.correlation, triplet.entries.len());
        self.root.resize(row_start(size), Wide::ZERO);
        self.inverse_pivots.clear();
        for i in 0..size {
            let (above, row) = self.root.split_at_mut(row_start(i));
            let explained = &self.explained[row_start(i)..];
            // The covariance may be singular: a column with no variance left stays zero.
            for j in 0..i {
                let earlier = &above[row_start(j)..=row_start(j) + j];
                let covariance = Wide::splat(correlation[(i, j)]) - explained[j];
                row[j] = (covariance - dot(&row[..j], earlier)) * self.inverse_pivots[j];
            }
            let variance =
                Wide::splat(correlation[(i, i)]) - explained[i] - dot(&row[..i], &row[..i]);
            let least =
                LEAST_VARIANCE + NEGLIGIBLE_VARIANCE * triplet.entries[i].gain.powi(2).min(1.0);
            row[i] = variance.map(|v| if v > least { v.sqrt() } else { 0.0 });
            self.inverse_pivots.push(row[i].map(|sd| if sd > 0.0 { 1.0 / sd } else { 0.0 }));
        }
    }

    /// The posterior variance of a study's effect, after `condition`.
    #[inline(always)]
    pub fn variance(&self, study: usize) -> Wide {
        let row = &self.root[row_start(study)..=row_start(study) + study];
        dot(row, row)
    }

    /// Makes the posterior under the component in `lane` ready for `chosen`, after `condition`.
    #[inline(always)]
    pub fn select(&mut self, lane: usize) {
        let chosen = &mut self.chosen[lane];
        chosen.mean.clear();
        chosen.mean.extend(self.mean.iter().map(|mean| mean.0[lane] as f32));
        if std::mem::replace(&mut chosen.design, self.rooted) == self.rooted {
            return;
        }
        chosen.columns.clear();
        chosen.first_rows.clear();
        let size = self.mean.len();
        for j in (0..size).filter(|&j| self.inverse_pivots[j].0[lane] > 0.0) {
            chosen.first_rows.push(j);
            chosen.columns.extend((j..size).map(|i| self.root[row_start(i) + j].0[lane] as f32));
        }
    }
}

/// The posterior under one component.
#[derive(Clone, Default)]
pub struct Chosen {
    design: Option<u64>,
    mean: Vec<f32>,
    /// The root's columns that are not zero, each from its diagonal down. Many roots have just one.
    columns: Vec<f32>,
    first_rows: Vec<usize>,
}

impl Chosen {
    #[inline(always)]
    pub fn draw<S: Simd>(&self, simd: S, variates: &mut Variates, effects: &mut [Lanes<S>]) {
        for (effect, &mean) in effects.iter_mut().zip(&self.mean) {
            *effect = splat(simd, mean);
        }
        let (mut columns, size) = (&self.columns[..], effects.len());
        let mut next = |first: usize| {
            let column;
            (column, columns) = columns.split_at(size - first);
            column
        };
        // Two columns at a time halve the passes over the effects.
        let (pairs, last) = self.first_rows.as_chunks::<2>();
        for &[first, second] in pairs {
            let (one, other) = (variates.normal(simd), variates.normal(simd));
            let ((alone, beside), column) = (next(first).split_at(second - first), next(second));
            for (effect, &entry) in effects[first..].iter_mut().zip(alone) {
                *effect = one.mul_add(entry, *effect);
            }
            for ((effect, &a), &b) in effects[second..].iter_mut().zip(beside).zip(column) {
                *effect = other.mul_add(b, one.mul_add(a, *effect));
            }
        }
        for &first in last {
            let normal = variates.normal(simd);
            for (effect, &entry) in effects[first..].iter_mut().zip(next(first)) {
                *effect = normal.mul_add(entry, *effect);
            }
        }
    }
}
