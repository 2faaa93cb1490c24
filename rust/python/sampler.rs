//! Binds the native sampler.

use std::sync::atomic::Ordering;

use ndarray::Array3;
use numpy::{IntoPyArray, PyArray1, PyArray3, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::components::Components;
use super::problems::Problems;
use super::support::{Vector, interruptible, level, require};
use crate::counting::events::Query;
use crate::sampler::fused::{self, STATUSES};
use crate::sampler::{self, Analysis};
use crate::simd::LANES;
use crate::threads;

#[derive(FromPyObject)]
enum Wanted<'py> {
    /// Whether the analysis is the independent one.
    Model(bool),
    Mixture(Components<'py>),
}

fn analysis<'a>(independent: bool) -> Analysis<'a> {
    if independent { Analysis::Independent } else { Analysis::Hierarchical }
}

#[pyfunction]
fn sample<'py>(
    py: Python<'py>,
    problem: Problems,
    independent: bool,
    length: usize,
    thin: usize,
) -> PyResult<Bound<'py, PyArray3<f64>>> {
    let studies = problem.studies()?;
    let triplets = problem.triplets(&studies)?;
    require(triplets.len() == 1, "one triplet")?;
    let level = level()?;
    let (draws, width) = interruptible(py, |cancelled| {
        sampler::sample(level, &triplets[0], analysis(independent), (length, thin), cancelled)
    })?;
    let draws = Array3::from_shape_vec((LANES, length, width), draws);
    Ok(draws.map_err(|error| PyValueError::new_err(error.to_string()))?.into_pyarray(py))
}

#[derive(IntoPyObject)]
struct Scores<'py> {
    value: Vector<'py, f64>,
    mcse: Vector<'py, f64>,
    draws: Vector<'py, u32>,
    rhat: Vector<'py, f64>,
    status: Vector<'py, u8>,
}

#[pyfunction]
fn score<'py>(
    py: Python<'py>,
    problems: Problems,
    eps: PyReadonlyArray1<f64>,
    originals: PyReadonlyArray1<i64>,
    wanted: Wanted,
    precision: (f64, bool),
    threads: usize,
) -> PyResult<Scores<'py>> {
    let studies = problems.studies()?;
    let triplets = problems.triplets(&studies)?;
    let (eps, originals) = (eps.as_slice()?, originals.as_slice()?);
    require(eps.len() == triplets.len(), "an eps for each triplet")?;
    require(originals.len() == triplets.len(), "an original, or -1, for each triplet")?;
    let (mcse, generative_only) = precision;
    require(mcse >= 1e-4, "an mcse of at least 1e-4")?;
    let level = level()?;
    let mixture;
    let analysis = match &wanted {
        Wanted::Model(independent) => analysis(*independent),
        Wanted::Mixture(components) => {
            mixture = components.mixture(&problems)?;
            Analysis::Mixture(&mixture)
        }
    };
    let outcomes = interruptible(py, |cancelled| {
        threads::map(threads, triplets.len(), |index| {
            let studies = triplets[index].studies.len();
            let original = usize::try_from(originals[index]).ok().filter(|&s| s < studies);
            let originals = original.map_or(0..0, |study| study..study + 1);
            let query = Query { studies, ks: (2..=studies).collect(), originals };
            (!cancelled.load(Ordering::Relaxed)).then(|| {
                fused::score(
                    level,
                    &triplets[index],
                    analysis,
                    (eps[index], fused::Precision { mcse, generative_only }),
                    &query,
                    cancelled,
                )
            })
        })
    })?;
    let outcomes = || outcomes.iter().flatten();
    Ok(Scores {
        value: PyArray1::from_iter(py, outcomes().flat_map(|o| o.shares.value.iter().copied())),
        mcse: PyArray1::from_iter(py, outcomes().flat_map(|o| o.shares.mcse.iter().copied())),
        draws: PyArray1::from_iter(py, outcomes().map(|o| o.shares.draws)),
        rhat: PyArray1::from_iter(py, outcomes().map(|o| o.rhat)),
        status: PyArray1::from_iter(py, outcomes().map(|o| o.status)),
    })
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("LANES", LANES)?;
    module.add("STATUSES", STATUSES)?;
    module.add_function(wrap_pyfunction!(sample, module)?)?;
    module.add_function(wrap_pyfunction!(score, module)?)
}
