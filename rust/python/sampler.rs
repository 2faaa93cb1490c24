//! Binds the native sampler.

use std::collections::BTreeMap;
use std::sync::atomic::Ordering;

use ndarray::{Array1, Array2, ArrayD, Axis};
use numpy::{IntoPyArray, PyArray1, PyArrayDyn};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyString;

use super::problems::Problems;
use super::questions::{Asked, Questions};
use super::support::{Matrix, Vector, interruptible, level, require};
use crate::counting::events::{Quantity, Query};
use crate::counting::moments::Shares;
use crate::sampler::effects::Effect;
use crate::sampler::fused::{self, Outcome, Precision, Status, Task};
use crate::sampler::{self, Analysis, Kept, Shape, Triplet};
use crate::simd::LANES;
use crate::threads;

/// Below this, a triplet's draws could outnumber what the kernel can count.
pub const LEAST_MCSE: f64 = 1e-4;
/// The results of fewer take less time to gather than a thread takes to start.
const TRIPLETS_PER_GATHERER: usize = 1000;

fn named_analysis(name: &str) -> PyResult<Analysis> {
    match name {
        "hierarchical" => Ok(Analysis::Hierarchical),
        "independent" => Ok(Analysis::Independent),
        _ => Err(PyValueError::new_err(format!("The sampler has no analysis {name:?}."))),
    }
}

/// Each parameter's draws, as (chain, draw) or (chain, draw, study).
#[pyfunction]
fn sample<'py>(
    py: Python<'py>,
    problem: Problems,
    analysis: &str,
    length: usize,
    thin: usize,
) -> PyResult<BTreeMap<&'static str, Bound<'py, PyAny>>> {
    let studies = problem.studies()?;
    let triplets = problem.triplets(&studies)?;
    require(triplets.len() == 1, "one triplet")?;
    let (level, analysis) = (level()?, named_analysis(analysis)?);
    let kept = interruptible(py, |cancelled| {
        sampler::sample(level, &triplets[0], analysis, length, thin, cancelled)
    })?;
    let named = |Kept { name, shape, draws }| match shape {
        Shape::ByStudy => (name, draws.into_pyarray(py).into_any()),
        Shape::Single => (name, draws.remove_axis(Axis(2)).into_pyarray(py).into_any()),
    };
    Ok(kept.into_iter().map(named).collect())
}

/// The fields of `_engines.findings.Sampler` that the native sampler needs.
#[derive(FromPyObject)]
struct Sampler {
    mcse: f64,
    generative_only: bool,
    threads: usize,
}

/// Each array has a value for each study of each triplet.
#[derive(IntoPyObject)]
struct Effects<'py> {
    mean: Vector<'py, f64>,
    sd: Vector<'py, f64>,
    lower: Vector<'py, f64>,
    upper: Vector<'py, f64>,
    lfsr: Vector<'py, f64>,
}

#[derive(IntoPyObject)]
struct Scores<'py> {
    value: BTreeMap<String, Bound<'py, PyArrayDyn<f64>>>,
    mcse: BTreeMap<String, Bound<'py, PyArrayDyn<f64>>>,
    draws: Vector<'py, u32>,
    rhat: Vector<'py, f64>,
    status: Vec<Bound<'py, PyString>>,
    effects: Option<Effects<'py>>,
    same_sign: Option<Matrix<'py, f64>>,
}

#[pyfunction]
fn score<'py>(
    py: Python<'py>,
    problems: Problems,
    questions: Questions,
    analysis: &str,
    sampler: Sampler,
) -> PyResult<Scores<'py>> {
    let studies = problems.studies()?;
    let triplets = problems.triplets(&studies)?;
    let asked = questions.read(triplets.len())?;
    require(sampler.mcse >= LEAST_MCSE, "an mcse of at least 1e-4")?;
    let precision = Precision { mcse: sampler.mcse, generative_only: sampler.generative_only };
    let level = level()?;
    let analysis = named_analysis(analysis)?;
    let (effects, pairs) = (questions.effects, questions.sharing);
    let scored = interruptible(py, |cancelled| {
        threads::map(sampler.threads, triplets.len(), |index| {
            if cancelled.load(Ordering::Relaxed) {
                return None;
            }
            let studies = triplets[index].studies.len();
            let originals = asked.original(index, studies).map_or(0..0, |study| study..study + 1);
            // Every k is counted, so that the draws do not depend on which were asked for.
            let query = Query { studies, ks: (2..=studies).collect(), originals };
            let task = Task { eps: asked.eps[index], query: &query, precision, effects, pairs };
            let outcome = fused::score(level, &triplets[index], analysis, task, cancelled);
            Some((query, outcome))
        })
    })?;
    let (queries, outcomes): (Vec<_>, Vec<_>) = scored.into_iter().flatten().unzip();

    let by_name = |table: fn(&Shares) -> &[f64]| {
        let tables: Vec<_> = outcomes.iter().map(|outcome| table(&outcome.shares)).collect();
        let workers = sampler.threads.min(tables.len() / TRIPLETS_PER_GATHERER);
        let gathered = threads::each(workers, Quantity::all().collect(), |quantity| {
            (quantity.name(), gather(quantity, &queries, &tables, &asked))
        });
        gathered.into_iter().map(|(name, values)| (name, values.into_pyarray(py))).collect()
    };
    let status = |outcome: &Outcome| PyString::intern(py, outcome.status.name());
    Ok(Scores {
        value: by_name(|shares| &shares.value),
        mcse: by_name(|shares| &shares.mcse),
        draws: PyArray1::from_iter(py, outcomes.iter().map(|outcome| outcome.shares.draws)),
        rhat: PyArray1::from_iter(py, outcomes.iter().map(|outcome| outcome.rhat)),
        status: outcomes.iter().map(status).collect(),
        effects: effects.then(|| gather_effects(py, &outcomes)),
        same_sign: pairs.then(|| sum_pairs(&triplets, &outcomes).into_pyarray(py)),
    })
}

/// One quantity of every triplet: as (triplet, k) if it has a k, and otherwise end to end.
fn gather(quantity: Quantity, queries: &[Query], tables: &[&[f64]], asked: &Asked) -> ArrayD<f64> {
    let own = |triplet: usize| {
        let entries = queries[triplet].entries(quantity);
        tables[triplet][entries.span].iter().copied().step_by(entries.step)
    };
    if !quantity.has_k() {
        return Array1::from_iter((0..tables.len()).flat_map(own)).into_dyn();
    }
    let at_k = |(triplet, column): (usize, usize)| {
        let row = queries[triplet].ks.binary_search(&asked.ks(triplet)[column]);
        row.ok().and_then(|row| own(triplet).nth(row)).unwrap_or(f64::NAN)
    };
    Array2::from_shape_fn((tables.len(), asked.width), at_k).into_dyn()
}

fn gather_effects<'py>(py: Python<'py>, outcomes: &[Outcome]) -> Effects<'py> {
    let column = |field: fn(&Effect) -> f64| {
        PyArray1::from_iter(py, outcomes.iter().flat_map(|outcome| &outcome.effects).map(field))
    };
    Effects {
        mean: column(|effect| effect.mean),
        sd: column(|effect| effect.sd),
        lower: column(|effect| effect.lower),
        upper: column(|effect| effect.upper),
        lfsr: column(|effect| effect.lfsr),
    }
}

/// The sum over triplets of the probability that two different studies pass eps with the same sign,
/// as (label, label) up to the last label that a triplet has.
fn sum_pairs(triplets: &[Triplet], outcomes: &[Outcome]) -> Array2<f64> {
    let studies = triplets.iter().flat_map(|triplet| triplet.studies);
    let labels = studies.map(|study| study.label + 1).max().unwrap_or(0);
    let mut sums = Array2::zeros((labels, labels));
    for (triplet, outcome) in triplets.iter().zip(outcomes) {
        let pairs = outcome.pairs.iter().filter(|_| outcome.status != Status::NumericalFailure);
        for ((one, other), count) in pairs.flat_map(|pairs| pairs.each()) {
            let (one, other) = (triplet.studies[one].label, triplet.studies[other].label);
            let share = f64::from(count) / f64::from(outcome.shares.draws);
            sums[(one, other)] += share;
            sums[(other, one)] += share;
        }
    }
    sums
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("LANES", LANES)?;
    module.add_function(wrap_pyfunction!(sample, module)?)?;
    module.add_function(wrap_pyfunction!(score, module)?)
}
