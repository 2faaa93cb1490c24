//! Least squares within each study, in one pass over the rows.

pub mod logistic;

use std::borrow::Cow;

use fearless_simd::{Level, Simd, dispatch, f64x8, prelude::*};
use fearless_simd_macros::simd;

use crate::threads;

/// What remains of a column counts as nothing below this share of its size as stored...
const ROUNDING: f64 = 1e-13;
/// ...plus this share of its size after centring, which allows for data saved in single precision.
const EXPLAINED: f64 = 1e-7;
/// A leverage within this of 0 or 1 is exactly that, but for rounding.
const NO_LEVERAGE: f64 = 1e-10;
/// The intercept and the slope.
const OWN_COEFFICIENTS: usize = 2;
/// Fewer rows take less time than starting a thread.
const ROWS_PER_JOB: usize = 1 << 16;
/// Several jobs for each thread even out studies of unequal size.
const JOBS_PER_THREAD: usize = 4;

/// Why a study cannot measure the effect. Its number is its place in `REASONS`.
#[derive(Clone, Copy)]
pub enum Flaw {
    None,
    TooFewRows,
    ConstantPredictor,
    ExplainedPredictor,
    ConstantOutcome,
    PerfectFit,
    DecisiveRow,
}

impl Flaw {
    pub const REASONS: [&str; 7] = [
        "",
        "too few rows",
        "constant predictor",
        "predictor explained by the covariates",
        "constant outcome",
        "perfectly fitted outcome",
        "one row alone decides the slope",
    ];
}

/// One study's regression of y on x.
#[derive(Clone, Copy)]
pub struct Fit {
    pub flaw: Flaw,
    pub n: f64,
    pub df: f64,
    pub mean_x: f64,
    pub mean_y: f64,
    pub estimate: f64,
    pub se: f64,
    pub sigma: f64,
    /// Of the predictor, net of the covariates.
    pub sd_x: f64,
    /// The sum of the rows' squared shares of the predictor's sum of squares. Only with HC2.
    pub concentration: f64,
}

impl Fit {
    fn flawed(flaw: Flaw, n: usize) -> Self {
        let [df, mean_x, mean_y, estimate, se, sigma, sd_x, concentration] = [f64::NAN; 8];
        Self { flaw, n: n as f64, df, mean_x, mean_y, estimate, se, sigma, sd_x, concentration }
    }
}

/// What all regressions over one set of rows share. NaN marks a missing value, and drops its row.
pub struct Design<'a> {
    covariates: Vec<&'a [f64]>,
    robust: bool,
    order: Vec<u32>,
    starts: Vec<u32>,
}

impl<'a> Design<'a> {
    /// Rows whose code is not below `groups` belong to no group. `robust` asks for HC2 errors.
    pub fn new(codes: &[u32], groups: usize, covariates: Vec<&'a [f64]>, robust: bool) -> Self {
        let mut codes = Cow::from(codes);
        for covariate in &covariates {
            for (row, _) in covariate.iter().enumerate().filter(|(_, value)| value.is_nan()) {
                codes.to_mut()[row] = u32::MAX;
            }
        }
        let (order, starts) = group_rows(&codes, groups);
        Self { covariates, robust, order, starts }
    }

    fn groups(&self) -> usize {
        self.starts.len() - 2
    }

    fn members(&self, group: usize) -> &[u32] {
        &self.order[self.starts[group] as usize..self.starts[group + 1] as usize]
    }

    /// A fit for each pair of columns (x, y) in each group, as (pair, group).
    pub fn fit(&self, level: Level, pairs: &[(&[f64], &[f64])], threads: usize) -> Vec<Fit> {
        let fits = pairs.len() * self.groups();
        let jobs = (pairs.len() * self.order.len() / ROWS_PER_JOB)
            .clamp(1, JOBS_PER_THREAD * threads)
            .min(fits);
        // Group by group, so that pairs which lack the same rows share the covariates' basis.
        let by_group = threads::map(threads, jobs, |job| {
            let mut space = Workspace::default();
            let fit = |index: usize| {
                let (members, pair) =
                    (self.members(index / pairs.len()), pairs[index % pairs.len()]);
                dispatch!(level, simd => space.fit(simd, self, pair, members))
            };
            (job * fits / jobs..(job + 1) * fits / jobs).map(fit).collect::<Vec<_>>()
        })
        .concat();
        if pairs.len() == 1 {
            return by_group;
        }
        (0..fits).map(|i| by_group[i % self.groups() * pairs.len() + i / self.groups()]).collect()
    }
}

/// The row numbers sorted by group, and where each group starts.
fn group_rows(codes: &[u32], groups: usize) -> (Vec<u32>, Vec<u32>) {
    let slot = |code: u32| groups.min(code as usize);
    let mut starts = vec![0; groups + 2];
    for &code in codes {
        starts[slot(code) + 1] += 1;
    }
    for group in 0..=groups {
        starts[group + 1] += starts[group];
    }
    let mut next = starts.clone();
    let mut order = vec![0; codes.len()];
    for (row, &code) in codes.iter().enumerate() {
        order[next[slot(code)] as usize] = row as u32;
        next[slot(code)] += 1;
    }
    (order, starts)
}

#[derive(Default)]
struct Workspace {
    complete: Vec<u32>,
    /// Orthonormal, and spanning the centred covariates in `basis_rows`.
    basis: Vec<Vec<f64>>,
    basis_rows: Vec<u32>,
    x: Vec<f64>,
    y: Vec<f64>,
}

impl Workspace {
    #[simd]
    fn fit<S: Simd>(
        &mut self,
        simd: S,
        design: &Design,
        (x, y): (&[f64], &[f64]),
        members: &[u32],
    ) -> Fit {
        let has_gap = |values: &[f64]| values.iter().fold(false, |gap, value| gap | value.is_nan());
        let mut members = members;
        if has_gap(gather(x, members, &mut self.x)) | has_gap(gather(y, members, &mut self.y)) {
            self.complete.clear();
            self.complete.extend(
                members
                    .iter()
                    .filter(|&&row| !(x[row as usize].is_nan() || y[row as usize].is_nan())),
            );
            members = &self.complete;
            gather(x, members, &mut self.x);
            gather(y, members, &mut self.y);
        }
        if !design.covariates.is_empty() && self.basis_rows != members {
            members.clone_into(&mut self.basis_rows);
            self.basis.clear();
            for covariate in &design.covariates {
                let mut direction = vec![];
                let column =
                    Column::new(simd, gather(covariate, members, &mut direction), &self.basis);
                if !column.is_explained(column.norm) {
                    direction.iter_mut().for_each(|value| *value /= column.norm);
                    self.basis.push(direction);
                }
            }
        }
        regress(simd, &mut self.x, &mut self.y, &self.basis, design.robust)
    }
}

#[inline(always)]
fn gather<'a>(column: &[f64], members: &[u32], into: &'a mut Vec<f64>) -> &'a mut [f64] {
    into.clear();
    into.extend(members.iter().map(|&row| column[row as usize]));
    into
}

/// What was taken out of a column to leave its residuals.
struct Column {
    /// The residuals and norms are in this unit, so that no square overflows.
    unit: f64,
    mean: f64,
    stored_norm: f64,
    centred_norm: f64,
    norm: f64,
}

impl Column {
    /// Rescales `values`, centres them and projects an orthonormal `basis` out of them.
    #[inline(always)]
    fn new<S: Simd>(simd: S, values: &mut [f64], basis: &[Vec<f64>]) -> Self {
        let largest = values.iter().map(|value| value.abs().to_bits()).max().unwrap_or(0);
        // A power of two, so that rescaling rounds nothing.
        let unit = f64::from_bits(largest & f64::INFINITY.to_bits()).max(f64::MIN_POSITIVE);
        let inverse = unit.recip();
        values.iter_mut().for_each(|value| *value *= inverse);
        let stored_norm = dot(simd, values, values).sqrt();
        let mut mean = 0.0;
        // The second round removes the rounding error of the first.
        for _ in 0..2 {
            let shift = sum(simd, values) / values.len().max(1) as f64;
            values.iter_mut().for_each(|value| *value -= shift);
            mean += shift;
        }
        let centred_norm = dot(simd, values, values).sqrt();
        for direction in basis {
            subtract(dot(simd, values, direction), direction, values);
        }
        let norm = if basis.is_empty() { centred_norm } else { dot(simd, values, values).sqrt() };
        Self { unit, mean: mean * unit, stored_norm, centred_norm, norm }
    }

    fn is_constant(&self) -> bool {
        self.centred_norm <= ROUNDING * self.stored_norm
    }

    fn is_explained(&self, remaining: f64) -> bool {
        remaining <= ROUNDING * self.stored_norm + EXPLAINED * self.centred_norm
    }
}

#[inline(always)]
fn regress<S: Simd>(
    simd: S,
    x_values: &mut [f64],
    y_values: &mut [f64],
    basis: &[Vec<f64>],
    robust: bool,
) -> Fit {
    let (x, y) = (Column::new(simd, x_values, basis), Column::new(simd, y_values, basis));
    let (n, rank) = (x_values.len(), basis.len());
    let slope = dot(simd, x_values, y_values) / (x.norm * x.norm);
    subtract(slope, x_values, y_values);
    let residual = dot(simd, y_values, y_values).sqrt();
    let coefficients = rank + OWN_COEFFICIENTS;
    let flaws = [
        (n <= coefficients, Flaw::TooFewRows),
        (x.is_constant(), Flaw::ConstantPredictor),
        (x.is_explained(x.norm), Flaw::ExplainedPredictor),
        (y.is_constant(), Flaw::ConstantOutcome),
        (y.is_explained(residual), Flaw::PerfectFit),
    ];
    if let Some(&(_, flaw)) = flaws.iter().find(|(found, _)| *found) {
        return Fit::flawed(flaw, n);
    }
    let df = (n - coefficients) as f64;
    let sigma = residual / df.sqrt();
    let unit = y.unit / x.unit;
    let spread =
        if robust { robust_spread(x_values, x.norm, y_values, basis) } else { Some(sigma) };
    let Some(spread) = spread else { return Fit::flawed(Flaw::DecisiveRow, n) };
    Fit {
        flaw: Flaw::None,
        n: n as f64,
        df,
        mean_x: x.mean,
        mean_y: y.mean,
        estimate: slope * unit,
        se: spread / x.norm * unit,
        sigma: sigma * y.unit,
        sd_x: x.norm / (df + 1.0).sqrt() * x.unit,
        concentration: if robust { concentration(x_values, x.norm) } else { f64::NAN },
    }
}

fn concentration(x: &[f64], x_norm: f64) -> f64 {
    x.iter().map(|x| (x / x_norm).powi(4)).sum()
}

/// The residual SD that gives the HC2 standard error. There is none if a row that bears on the
/// slope is fitted exactly whatever its outcome, as in an arm of one, or if all such rows happen to be.
fn robust_spread(x: &[f64], x_norm: f64, residuals: &[f64], basis: &[Vec<f64>]) -> Option<f64> {
    let (mut total, mut plain) = (0.0, 0.0);
    for (row, (x, residual)) in x.iter().zip(residuals).enumerate() {
        let weight = (x / x_norm).powi(2);
        let others: f64 = basis.iter().map(|direction| direction[row].powi(2)).sum();
        let free = 1.0 - (residuals.len() as f64).recip() - weight - others;
        plain += residual * residual / residuals.len() as f64;
        if free > NO_LEVERAGE {
            total += weight * residual * residual / free;
        } else if weight > NO_LEVERAGE {
            return None;
        }
    }
    (total > EXPLAINED * EXPLAINED * plain).then(|| total.sqrt())
}

#[inline(always)]
fn subtract(times: f64, direction: &[f64], from: &mut [f64]) {
    for (value, step) in from.iter_mut().zip(direction) {
        *value -= times * step;
    }
}

/// Eight partial sums on every instruction set, so that all give the same digits.
#[inline(always)]
fn dot<S: Simd>(simd: S, a: &[f64], b: &[f64]) -> f64 {
    let ((a, a_tail), (b, b_tail)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut total = f64x8::splat(simd, 0.0);
    for (a, b) in a.iter().zip(b) {
        total += f64x8::load_array_ref(simd, a) * f64x8::load_array_ref(simd, b);
    }
    total.iter().sum::<f64>() + a_tail.iter().zip(b_tail).map(|(a, b)| a * b).sum::<f64>()
}

#[inline(always)]
fn sum<S: Simd>(simd: S, values: &[f64]) -> f64 {
    let (chunks, tail) = values.as_chunks::<8>();
    let mut total = f64x8::splat(simd, 0.0);
    for chunk in chunks {
        total += f64x8::load_array_ref(simd, chunk);
    }
    total.iter().chain(tail).sum()
}
