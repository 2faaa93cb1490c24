//! The native sampler: sixteen chains in lock-step, one in each SIMD lane, in single precision.

mod correlated;
pub mod effects;
mod evidence;
pub mod fused;
mod hierarchical;
mod independent;
mod level;
mod moves;
mod nuisance;
mod rhat;
mod steps;

use std::sync::atomic::{AtomicBool, Ordering};

use fearless_simd::{Level, dispatch};

use nalgebra::DMatrix;
use ndarray::{Array3, ArrayView2};

use crate::simd::LANES;

/// One study's estimate of the effect.
#[derive(Clone, Copy)]
pub struct Study {
    /// Names the study's own random stream.
    pub key: u64,
    /// The study's place in tables that all triplets share.
    pub label: usize,
    pub estimate: f64,
    pub se: f64,
    /// Infinite for summary data.
    pub df: f64,
}

/// The rest of one study's least-squares fit.
#[derive(Clone, Copy)]
pub struct Regression {
    pub n: f64,
    /// The mean predictor, measured from the point at which the intercept stands.
    pub mean_x: f64,
    pub mean_y: f64,
    pub residual_sd: f64,
}

/// The data and priors that summary data lack.
pub struct Regressions {
    pub studies: Vec<Regression>,
    pub alpha: Prior,
    pub tau_alpha: Prior,
    pub sigma: Prior,
}

/// A Student t with three degrees of freedom; for a scale, truncated to positive values.
#[derive(Clone, Copy)]
pub struct Prior {
    pub loc: f64,
    pub scale: f64,
}

/// One effect, with at least one study.
pub struct Triplet<'a> {
    pub studies: &'a [Study],
    pub seed: u64,
    pub beta: Prior,
    pub tau_beta: Prior,
    pub regressions: Option<Regressions>,
    /// Of the errors of summary data, by label.
    pub error_correlation: Option<ArrayView2<'a, f64>>,
}

impl Triplet<'_> {
    /// Among its own studies; none if their errors are independent.
    fn correlation(&self) -> Option<DMatrix<f64>> {
        let (all, size) = (self.error_correlation?, self.studies.len());
        let own = DMatrix::from_fn(size, size, |i, j| {
            all[(self.studies[i].label, self.studies[j].label)]
        });
        (!own.is_identity(0.0)).then_some(own)
    }
}

#[derive(Clone, Copy)]
pub enum Analysis {
    Hierarchical,
    Independent,
}

/// One column of one iteration, in every chain.
type Cell = [f32; LANES];

/// A recorded number `x` stands for `origin + unit * x`.
#[derive(Clone, Copy)]
struct Column {
    origin: f64,
    unit: f64,
}

impl Column {
    /// The number that stands for `value`.
    fn record(self, value: f64) -> f32 {
        ((value - self.origin) / self.unit) as f32
    }
}

/// Whether a parameter has one column, or one for each study.
#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Single,
    ByStudy,
}

/// The parameters in the order in which chains record them.
const PARAMETERS: [(&str, Shape); 8] = [
    ("beta_s", Shape::ByStudy),
    ("beta", Shape::Single),
    ("beta_new", Shape::Single),
    ("tau_beta", Shape::Single),
    ("alpha_s", Shape::ByStudy),
    ("alpha", Shape::Single),
    ("tau_alpha", Shape::Single),
    ("sigma_s", Shape::ByStudy),
];

/// What becomes of the draws.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    /// Only the slopes' level is recorded, for shares with this error.
    Counting { mcse: f64 },
    /// Every parameter is recorded.
    Keeping,
}

/// Sixteen warmed-up chains.
trait Chains {
    /// Those of the first few `PARAMETERS`, and of at least `beta_s`, `beta` and `beta_new`.
    fn columns(&self) -> &[Column];

    /// Advances the chains, recording (iteration, column, lane). For counting, rows come in pairs.
    fn fill(&mut self, rows: &mut [f32]);
}

fn start(level: Level, triplet: &Triplet, analysis: Analysis, purpose: Purpose) -> Box<dyn Chains> {
    dispatch!(level, simd => match analysis {
        Analysis::Hierarchical => Box::new(hierarchical::Hierarchical::new(simd, triplet, purpose)) as Box<dyn Chains>,
        Analysis::Independent => Box::new(independent::Independent::new(simd, triplet)),
    })
}

/// One parameter's draws in the user's units.
pub struct Kept {
    pub name: &'static str,
    pub shape: Shape,
    /// (chain, draw, column)
    pub draws: Array3<f64>,
}

/// Keeps `length` draws of each chain, one from every `thin` iterations.
pub fn sample(
    level: Level,
    triplet: &Triplet,
    analysis: Analysis,
    length: usize,
    thin: usize,
    cancelled: &AtomicBool,
) -> Vec<Kept> {
    let mut chains = start(level, triplet, analysis, Purpose::Keeping);
    let columns = chains.columns().to_vec();
    let (mut kept, mut named) = (vec![], 0);
    for (name, shape) in PARAMETERS {
        let width = if shape == Shape::ByStudy { triplet.studies.len() } else { 1 };
        named += width;
        if named <= columns.len() {
            kept.push(Kept { name, shape, draws: Array3::zeros((LANES, length, width)) });
        }
    }
    let mut row = vec![0.0; columns.len() * LANES];
    for draw in (0..length).take_while(|_| !cancelled.load(Ordering::Relaxed)) {
        (0..thin.max(1)).for_each(|_| chains.fill(&mut row));
        let mut recorded = columns.iter().zip(row.chunks(LANES));
        for parameter in &mut kept {
            let (_, _, width) = parameter.draws.dim();
            for (index, (column, lanes)) in recorded.by_ref().take(width).enumerate() {
                for (chain, &x) in lanes.iter().enumerate() {
                    parameter.draws[(chain, draw, index)] =
                        column.origin + column.unit * f64::from(x);
                }
            }
        }
    }
    kept
}
