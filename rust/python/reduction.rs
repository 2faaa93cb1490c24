//! Binds the least squares within each study.

use numpy::{PyArray1, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::support::{Vector, level, require};
use crate::reduction::{Design, Fit, Flaw};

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
    })
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("FLAWS", Flaw::REASONS)?;
    module.add_function(wrap_pyfunction!(regress, module)?)
}
