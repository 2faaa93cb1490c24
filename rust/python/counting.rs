//! Binds the counting kernel.

use ndarray::{ArrayView3, Axis};
use numpy::{Element, IntoPyArray, PyReadonlyArray3};
use pyo3::prelude::*;

use super::support::{Vector, level, require};
use crate::counting::WORD;
use crate::counting::classify::Float;
use crate::counting::draws::{self, Draws};
use crate::counting::events::{BY_K, CLASSES, Given, Query};
use crate::counting::moments::{Dependence, MAX_DRAWS};
use crate::counting::total::MAX_STUDIES;

#[derive(FromPyObject)]
struct Arrays<'py, T: Element>(
    PyReadonlyArray3<'py, T>,
    Option<PyReadonlyArray3<'py, T>>,
    Option<PyReadonlyArray3<'py, T>>,
);

#[derive(FromPyObject)]
enum AnyArrays<'py> {
    Double(Arrays<'py, f64>),
    Single(Arrays<'py, f32>),
}

impl<T: Element + Float> Arrays<'_, T> {
    fn draws(&self) -> PyResult<Draws<'_, T>> {
        let studies = self.0.as_array();
        let [beta, beta_new] = [&self.1, &self.2].map(|array| array.as_ref().map(|a| a.as_array()));
        let (chains, length, count) = studies.dim();
        let matches = |array: &ArrayView3<T>| array.dim() == (chains, length, 1);
        require(beta.iter().chain(&beta_new).all(matches), "one beta for each draw")?;
        require((1..=MAX_DRAWS).contains(&(chains * length)), "between 1 and 2^32 - 1 draws")?;
        require((1..=MAX_STUDIES).contains(&count), "between 1 and 2^20 - 1 studies")?;
        Ok(Draws { studies, beta, beta_new })
    }

    fn studies(&self) -> usize {
        self.0.as_array().len_of(Axis(2))
    }
}

#[pyfunction]
fn count<'py>(
    py: Python<'py>,
    arrays: AnyArrays<'py>,
    eps: f64,
    ks: Vec<usize>,
    originals: (usize, usize),
    independent: bool,
    threads: usize,
) -> PyResult<Option<(Vector<'py, f64>, Vector<'py, f64>)>> {
    let studies = match &arrays {
        AnyArrays::Double(arrays) => arrays.studies(),
        AnyArrays::Single(arrays) => arrays.studies(),
    };
    require(ks.is_sorted() && ks.iter().all(|k| (1..=studies).contains(k)), "ascending k up to S")?;
    require(originals.0 <= originals.1 && originals.1 <= studies, "originals among the studies")?;
    let query = Query { studies, ks, originals: originals.0..originals.1 };
    let dependence = if independent { Dependence::Independent } else { Dependence::Chain };
    let level = level()?;
    let shares = match &arrays {
        AnyArrays::Double(arrays) => {
            let draws = arrays.draws()?;
            py.detach(|| draws::count(level, &draws, eps, &query, dependence, threads))
        }
        AnyArrays::Single(arrays) => {
            let draws = arrays.draws()?;
            py.detach(|| draws::count(level, &draws, eps as f32, &query, dependence, threads))
        }
    };
    Ok(shares.map(|shares| (shares.value.into_pyarray(py), shares.mcse.into_pyarray(py))))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    let condition = |given| match given {
        Given::Nothing => None,
        Given::Overall => Some("overall".to_owned()),
        Given::Beta(class) => Some(format!("beta_{}", CLASSES[class])),
    };
    module.add("BY_K", BY_K.map(|(name, given)| (name, condition(given))))?;
    module.add("CLASSES", CLASSES)?;
    module.add("WORD", WORD)?;
    module.add_function(wrap_pyfunction!(count, module)?)
}
