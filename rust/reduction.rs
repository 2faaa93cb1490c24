//! Least squares within each study: the only pass over the rows.

use fearless_simd::{Level, Simd, dispatch, f64x8, prelude::*};
use fearless_simd_macros::simd;

use crate::threads;

/// What remains of a column counts as nothing below this share of its size as stored...
const ROUNDING: f64 = 1e-13;
/// ...plus this share of its size after centring, which allows for data saved in single precision.
const EXPLAINED: f64 = 1e-7;
const ROWS_PER_JOB: usize = 1 << 16;

/// Why a study cannot measure the effect; `Fit::flaw` is an index into this.
pub const FLAWS: [&str; 6] = [
    "",
    "too few rows",
    "constant predictor",
    "predictor explained by the covariates",
    "constant outcome",
    "perfectly fitted outcome",
];

/// One study's regression of y on x.
#[derive(Clone, Copy)]
pub struct Fit {
    pub flaw: u8,
    pub n: f64,
    pub df: f64,
    pub mean_x: f64,
    pub mean_y: f64,
    pub estimate: f64,
    pub se: f64,
    pub sigma: f64,
}

impl Fit {
    fn flawed(flaw: u8, n: usize) -> Self {
        const NAN: f64 = f64::NAN;
        let n = n as f64;
        Self { flaw, n, df: NAN, mean_x: NAN, mean_y: NAN, estimate: NAN, se: NAN, sigma: NAN }
    }
}

/// Columns of equal length. NaN marks a missing value, and drops its row.
pub struct Rows<'a> {
    pub x: &'a [f64],
    pub y: &'a [f64],
    pub covariates: Vec<&'a [f64]>,
}

/// A fit for each of `groups` groups. Rows whose code is not below `groups` belong to none.
pub fn fit_groups(
    level: Level,
    rows: &Rows,
    codes: &[u32],
    groups: usize,
    threads: usize,
) -> Vec<Fit> {
    let (order, starts) = group_rows(codes, groups);
    let jobs = (codes.len() / ROWS_PER_JOB).clamp(1, groups.max(1));
    threads::map(threads, jobs, |job| {
        let mut space = Workspace::default();
        let fit = |group: usize| {
            let members = &order[starts[group] as usize..starts[group + 1] as usize];
            dispatch!(level, simd => space.fit(simd, rows, members))
        };
        (job * groups / jobs..(job + 1) * groups / jobs).map(fit).collect::<Vec<_>>()
    })
    .concat()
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
    basis: Vec<Vec<f64>>,
    x: Vec<f64>,
    y: Vec<f64>,
}

impl Workspace {
    #[simd]
    fn fit<S: Simd>(&mut self, simd: S, rows: &Rows, members: &[u32]) -> Fit {
        let columns = || [rows.x, rows.y].into_iter().chain(rows.covariates.iter().copied());
        let is_complete = |&row: &u32| columns().all(|column| !column[row as usize].is_nan());
        let members = if members.iter().all(is_complete) {
            members
        } else {
            self.complete.clear();
            self.complete.extend(members.iter().copied().filter(is_complete));
            &self.complete
        };
        self.basis.clear();
        for covariate in &rows.covariates {
            let mut direction = vec![];
            let column = Column::new(simd, gather(covariate, members, &mut direction), &self.basis);
            if !column.is_explained(column.norm) {
                direction.iter_mut().for_each(|value| *value /= column.norm);
                self.basis.push(direction);
            }
        }
        let x = Column::new(simd, gather(rows.x, members, &mut self.x), &self.basis);
        let y = Column::new(simd, gather(rows.y, members, &mut self.y), &self.basis);
        regress(simd, (&x, &self.x), (&y, &mut self.y), self.basis.len())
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
    (x, x_values): (&Column, &[f64]),
    (y, y_values): (&Column, &mut [f64]),
    rank: usize,
) -> Fit {
    let n = x_values.len();
    let slope = dot(simd, x_values, y_values) / (x.norm * x.norm);
    subtract(slope, x_values, y_values);
    let residual = dot(simd, y_values, y_values).sqrt();
    let flaws = [
        n < rank + 3,
        x.is_constant(),
        x.is_explained(x.norm),
        y.is_constant(),
        y.is_explained(residual),
    ];
    if let Some(flaw) = flaws.iter().position(|&found| found) {
        return Fit::flawed(flaw as u8 + 1, n);
    }
    let df = (n - rank - 2) as f64;
    let sigma = residual / df.sqrt();
    let unit = y.unit / x.unit;
    Fit {
        flaw: 0,
        n: n as f64,
        df,
        mean_x: x.mean,
        mean_y: y.mean,
        estimate: slope * unit,
        se: sigma / x.norm * unit,
        sigma: sigma * y.unit,
    }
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
