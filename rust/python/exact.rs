//! Binds the closed form of the independent analysis.

use std::sync::atomic::Ordering;

use ndarray::Array2;
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

use super::questions::Questions;
use super::support::{Matrix, Vector, interruptible, require, spans};
use crate::counting::exact::{self, Agreement, Classes, Patterns, Recursion};
use crate::threads;

/// Enough studies that handing a job to a thread costs nothing beside it.
const STUDIES_PER_JOB: usize = 4096;

/// Each array has a value for each study of each triplet.
#[derive(FromPyObject)]
struct StudyClasses<'py> {
    pos: PyReadonlyArray1<'py, f64>,
    neg: PyReadonlyArray1<'py, f64>,
    null: PyReadonlyArray1<'py, f64>,
}

/// The matrices are (triplet, k).
#[derive(IntoPyObject)]
struct Events<'py> {
    pos: Matrix<'py, f64>,
    neg: Matrix<'py, f64>,
    null: Matrix<'py, f64>,
    non_null: Matrix<'py, f64>,
    overall: Matrix<'py, f64>,
    cond: Matrix<'py, f64>,
    specific: Vector<'py, f64>,
    opposite: Vector<'py, f64>,
}

/// The results for a run of triplets.
#[derive(Default)]
struct Job {
    agreement: Vec<Agreement>,
    patterns: Vec<Patterns>,
}

#[pyfunction]
fn independent_events<'py>(
    py: Python<'py>,
    classes: StudyClasses,
    starts: PyReadonlyArray1<i64>,
    questions: Questions,
    threads: usize,
) -> PyResult<Events<'py>> {
    let (pos, neg, null) =
        (classes.pos.as_slice()?, classes.neg.as_slice()?, classes.null.as_slice()?);
    require(neg.len() == pos.len() && null.len() == pos.len(), "three classes for each study")?;
    let spans = spans(starts.as_slice()?, pos.len())?;
    let asked = questions.read(spans.len())?;

    let job_length = (STUDIES_PER_JOB * spans.len() / pos.len().max(1)).max(1);
    let jobs = interruptible(py, |cancelled| {
        threads::map(threads, spans.len().div_ceil(job_length), |index| {
            let (mut job, mut recursion, mut studies) =
                (Job::default(), Recursion::default(), vec![]);
            let triplets = index * job_length..spans.len().min((index + 1) * job_length);
            for triplet in triplets.take_while(|_| !cancelled.load(Ordering::Relaxed)) {
                let entries = spans[triplet].clone();
                studies.clear();
                studies.extend(entries.map(|i| Classes {
                    pos: pos[i],
                    neg: neg[i],
                    null: null[i],
                }));
                let original = asked.original(triplet, studies.len());
                job.agreement.extend(recursion.agreement(&studies, original, asked.ks(triplet)));
                job.patterns.push(exact::patterns(&studies));
            }
            job
        })
    })?;

    let by_k = |field: fn(&Agreement) -> f64| {
        let values = jobs.iter().flat_map(|job| &job.agreement).map(field).collect();
        let matrix = Array2::from_shape_vec((spans.len(), asked.width), values);
        matrix.expect("each triplet has a result for each k").into_pyarray(py)
    };
    let by_triplet = |field: fn(&Patterns) -> f64| {
        PyArray1::from_iter(py, jobs.iter().flat_map(|job| &job.patterns).map(field))
    };
    Ok(Events {
        pos: by_k(|found| found.pos),
        neg: by_k(|found| found.neg),
        null: by_k(|found| found.null),
        non_null: by_k(|found| found.non_null),
        overall: by_k(|found| found.overall),
        cond: by_k(|found| found.cond),
        specific: by_triplet(|found| found.specific),
        opposite: by_triplet(|found| found.opposite),
    })
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(independent_events, module)?)
}
