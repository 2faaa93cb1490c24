//! The native sampler: sixteen chains in lock-step, one in each SIMD lane, in single precision.

mod correlated;
pub mod effects;
mod evidence;
pub mod fused;
mod hierarchical;
mod independent;
mod level;
pub mod mixture;
mod moves;
mod nuisance;
mod rhat;
mod steps;
pub mod subsets;

use std::sync::atomic::{AtomicBool, Ordering};

use fearless_simd::{Level, dispatch};

use nalgebra::DMatrix;
use ndarray::ArrayView2;

use crate::simd::LANES;

/// A study's regression. Summary data have an infinite `df` and nothing after it.
#[derive(Clone, Copy)]
pub struct Study {
    /// Names the study's own random stream.
    pub key: u64,
    /// The study's place in tables that all triplets share.
    pub label: usize,
    pub estimate: f64,
    pub se: f64,
    pub df: f64,
    pub n: f64,
    /// The mean predictor, measured from the point at which the intercept stands.
    pub mean_x: f64,
    pub mean_y: f64,
    pub sigma: f64,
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
    /// Those of alpha, tau_alpha and sigma; none for summary data.
    pub nuisance: Option<[Prior; 3]>,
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
pub enum Analysis<'a> {
    Hierarchical,
    Independent,
    Mixture(&'a mixture::Mixture<'a>),
}

/// A recorded number `x` stands for `origin + unit * x`.
#[derive(Clone, Copy)]
struct Column {
    origin: f64,
    unit: f64,
}

/// Sixteen warmed-up chains.
trait Chains {
    /// The study effects, `beta` and `beta_new`; then, where they exist and were asked for,
    /// `tau_beta`, the intercepts, `alpha`, `tau_alpha` and the sigmas.
    fn columns(&self) -> &[Column];

    /// Advances the chains, recording (iteration, column, lane).
    fn fill(&mut self, rows: &mut [f32]);
}

/// `length` is the number of iterations that exact draws will get.
fn start(
    level: Level,
    triplet: &Triplet,
    analysis: Analysis,
    length: usize,
    nuisance: bool,
) -> Box<dyn Chains> {
    dispatch!(level, simd => match analysis {
        Analysis::Hierarchical => Box::new(hierarchical::Hierarchical::new(simd, triplet, nuisance)) as Box<dyn Chains>,
        Analysis::Independent => Box::new(independent::Independent::new(simd, triplet)),
        Analysis::Mixture(prior) => Box::new(mixture::Posterior::new(simd, triplet, prior, length)),
    })
}

/// Every parameter's draws as (chain, draw, column), and the number of columns. One iteration in
/// `thin` is kept.
pub fn sample(
    level: Level,
    triplet: &Triplet,
    analysis: Analysis,
    (length, thin): (usize, usize),
    cancelled: &AtomicBool,
) -> (Vec<f64>, usize) {
    let mut chains = start(level, triplet, analysis, length, true);
    let columns = chains.columns().to_vec();
    let width = columns.len();
    let mut row = vec![0.0; width * LANES];
    let mut draws = vec![0.0; LANES * length * width];
    for draw in (0..length).take_while(|_| !cancelled.load(Ordering::Relaxed)) {
        (0..thin.max(1)).for_each(|_| chains.fill(&mut row));
        for (index, (column, lanes)) in columns.iter().zip(row.chunks(LANES)).enumerate() {
            for (lane, &x) in lanes.iter().enumerate() {
                draws[(lane * length + draw) * width + index] =
                    column.origin + column.unit * f64::from(x);
            }
        }
    }
    (draws, width)
}
