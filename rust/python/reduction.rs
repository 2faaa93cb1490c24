//! Binds the least squares and the logistic fit within each study.

use numpy::{PyArray1, PyReadonlyArray1, PyReadonlyArray2, PyReadwriteArray1};
use pyo3::prelude::*;

use super::support::{Vector, level, require, spans};
use crate::reduction::logistic::{Profile, Rows};
use crate::reduction::{Design, Fit, Flaw};
use crate::threads;

/// The fields of `_data.regression.Samples`.
#[derive(FromPyObject)]
struct Samples<'py> {
    group: PyReadonlyArray1<'py, u32>,
    groups: u32,
    covariates: Vec<PyReadonlyArray1<'py, f64>>,
    robust: bool,
}

/// Each array has a value for each group of each pair.
#[derive(IntoPyObject)]
struct Fits<'py> {
    /// A place in `FLAWS`.
    reason: Vector<'py, u8>,
    estimate: Vector<'py, f64>,
    se: Vector<'py, f64>,
    df: Vector<'py, f64>,
    n: Vector<'py, f64>,
    mean_x: Vector<'py, f64>,
    mean_y: Vector<'py, f64>,
    sigma: Vector<'py, f64>,
    sd_x: Vector<'py, f64>,
    concentration: Vector<'py, f64>,
}

/// Regresses rows of `y` on rows of `x`, as `pairs` matches them, within each group of columns.
#[pyfunction]
fn regress<'py>(
    py: Python<'py>,
    x: PyReadonlyArray2<f64>,
    y: PyReadonlyArray2<f64>,
    pairs: Vec<(usize, usize)>,
    samples: Samples,
    threads: usize,
) -> PyResult<Fits<'py>> {
    let covariates = samples.covariates.iter().map(|column| column.as_slice());
    let covariates: Vec<_> = covariates.collect::<Result<_, _>>()?;
    let (codes, groups, robust) = (samples.group.as_slice()?, samples.groups, samples.robust);
    let (x, y) = (x.as_array(), y.as_array());
    let [x, y]: [Vec<_>; 2] =
        [&x, &y].map(|m| m.rows().into_iter().filter_map(|row| row.to_slice()).collect());
    let pairs: Option<Vec<_>> =
        pairs.iter().map(|&(i, j)| Some((*x.get(i)?, *y.get(j)?))).collect();
    require(pairs.is_some(), "pairs of contiguous rows")?;
    let equal = x.iter().chain(&y).chain(&covariates).all(|c| c.len() == codes.len());
    require(equal && u32::try_from(codes.len()).is_ok(), "equal columns of under 2^32 rows")?;
    let level = level()?;
    let fits = py.detach(|| {
        let design = Design::new(codes, groups as usize, covariates, robust);
        design.fit(level, &pairs.unwrap_or_default(), threads.max(1))
    });
    let column = |field: fn(&Fit) -> f64| PyArray1::from_iter(py, fits.iter().map(field));
    Ok(Fits {
        reason: PyArray1::from_iter(py, fits.iter().map(|fit| fit.flaw as u8)),
        estimate: column(|fit| fit.estimate),
        se: column(|fit| fit.se),
        df: column(|fit| fit.df),
        n: column(|fit| fit.n),
        mean_x: column(|fit| fit.mean_x),
        mean_y: column(|fit| fit.mean_y),
        sigma: column(|fit| fit.sigma),
        sd_x: column(|fit| fit.sd_x),
        concentration: column(|fit| fit.concentration),
    })
}

/// The fields of `_data.reductions.logistic._Profile`. Each array has a value for each row.
#[derive(FromPyObject)]
struct Logistic<'py> {
    events: PyReadonlyArray1<'py, f64>,
    trials: PyReadonlyArray1<'py, f64>,
    x: PyReadonlyArray1<'py, f64>,
    others: Vec<PyReadonlyArray1<'py, f64>>,
    log_odds: PyReadwriteArray1<'py, f64>,
    tangent: PyReadwriteArray1<'py, f64>,
}

/// Each array has a value for each chosen study.
#[derive(IntoPyObject)]
struct Profiles<'py> {
    score: Vector<'py, f64>,
    information: Vector<'py, f64>,
    adjustment: Vector<'py, f64>,
}

/// Fewer rows take less time than starting a thread.
const ROWS_PER_FITTER: usize = 10_000;

/// Refits the `chosen` studies, whose rows begin at `starts`. `log_odds` and `tangent` change.
#[pyfunction]
fn profile_logistic<'py>(
    py: Python<'py>,
    mut fit: Logistic,
    starts: PyReadonlyArray1<i64>,
    chosen: PyReadonlyArray1<bool>,
    threads: usize,
) -> PyResult<Profiles<'py>> {
    let (events, trials, x) = (fit.events.as_slice()?, fit.trials.as_slice()?, fit.x.as_slice()?);
    let others = fit.others.iter().map(|column| column.as_slice());
    let others: Vec<_> = others.collect::<Result<_, _>>()?;
    let (mut log_odds, mut tangent) = (fit.log_odds.as_slice_mut()?, fit.tangent.as_slice_mut()?);
    let columns = [events, trials, &*log_odds, &*tangent];
    require(columns.iter().chain(&others).all(|c| c.len() == x.len()), "equal columns")?;
    let (studies, chosen) = (spans(starts.as_slice()?, x.len())?, chosen.as_slice()?);
    require(studies.len() == chosen.len(), "a choice for each study")?;
    let mut jobs = vec![];
    // From the last study to the first, so that each takes the end of what is left.
    for (span, _) in studies.into_iter().zip(chosen).filter(|(_, is_chosen)| **is_chosen).rev() {
        let own = [&mut log_odds, &mut tangent].map(|left| {
            let (before, onwards) = std::mem::take(left).split_at_mut(span.start);
            *left = before;
            &mut onwards[..span.len()]
        });
        jobs.push((span, own));
    }
    jobs.reverse();
    let workers =
        threads.min(jobs.iter().map(|(span, _)| span.len()).sum::<usize>() / ROWS_PER_FITTER);
    let profiles = py.detach(|| {
        threads::each(workers, jobs, |(span, [log_odds, tangent])| {
            let rows = Rows {
                events: &events[span.clone()],
                trials: &trials[span.clone()],
                x: &x[span.clone()],
                others: others.iter().map(|column| &column[span.clone()]).collect(),
            };
            rows.profile(log_odds, tangent)
        })
    });
    let column = |field: fn(&Profile) -> f64| PyArray1::from_iter(py, profiles.iter().map(field));
    Ok(Profiles {
        score: column(|profile| profile.score),
        information: column(|profile| profile.information),
        adjustment: column(|profile| profile.adjustment),
    })
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("FLAWS", Flaw::REASONS)?;
    module.add_function(wrap_pyfunction!(profile_logistic, module)?)?;
    module.add_function(wrap_pyfunction!(regress, module)?)
}
