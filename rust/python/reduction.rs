//! Binds the least squares within each study.

use ndarray::Array2;
use numpy::{IntoPyArray, PyArray2, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::support::{level, require};
use crate::reduction::{Design, FLAWS, Fit};

/// Regresses rows of `y` on rows of `x`, as `pairs` matches them, within each group of columns.
/// Returns (field, pair and group): the flaw, then `studies.STATISTICS`.
#[pyfunction]
fn regress<'py>(
    py: Python<'py>,
    matrices: (PyReadonlyArray2<f64>, PyReadonlyArray2<f64>),
    pairs: Vec<(usize, usize)>,
    groups: (PyReadonlyArray1<u32>, u32),
    covariates: Vec<PyReadonlyArray1<f64>>,
    robust: bool,
    threads: usize,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let covariates: Vec<_> = covariates.iter().map(|c| c.as_slice()).collect::<Result<_, _>>()?;
    let (codes, groups) = (groups.0.as_slice()?, groups.1);
    let (x, y) = (matrices.0.as_array(), matrices.1.as_array());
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
    let fields =
        |f: &Fit| [f.flaw.into(), f.estimate, f.se, f.df, f.n, f.mean_x, f.mean_y, f.sigma, f.sd_x];
    Ok(Array2::from_shape_fn((9, fits.len()), |(i, study)| fields(&fits[study])[i])
        .into_pyarray(py))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("FLAWS", FLAWS)?;
    module.add_function(wrap_pyfunction!(regress, module)?)
}
