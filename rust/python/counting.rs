//! Binds the counting kernel.

use std::collections::BTreeMap;

use ndarray::{ArrayView3, Axis};
use numpy::{Element, IntoPyArray, PyArray2, PyArrayMethods, PyReadonlyArray3};
use pyo3::prelude::*;
use pyo3::types::PySlice;

use super::support::{level, require};
use crate::counting::classify::Float;
use crate::counting::draws::{self, Counted, Draws};
use crate::counting::events::{BY_K, CLASSES, Given, PATTERNS, Quantity, Query};
use crate::counting::moments::{Dependence, MAX_DRAWS};
use crate::counting::tally::MAX_STUDIES;

/// Each array is (chain, draw, column).
#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct Arrays<'py, T: Element> {
    beta_s: PyReadonlyArray3<'py, T>,
    beta: Option<PyReadonlyArray3<'py, T>>,
    beta_new: Option<PyReadonlyArray3<'py, T>>,
}

#[derive(FromPyObject)]
enum AnyArrays<'py> {
    Double(Arrays<'py, f64>),
    Single(Arrays<'py, f32>),
}

impl<T: Element + Float> Arrays<'_, T> {
    fn draws(&self) -> PyResult<Draws<'_, T>> {
        let studies = self.beta_s.as_array();
        let [beta, beta_new] =
            [&self.beta, &self.beta_new].map(|array| array.as_ref().map(|a| a.as_array()));
        let (chains, length, count) = studies.dim();
        let matches = |array: &ArrayView3<T>| array.dim() == (chains, length, 1);
        require(beta.iter().chain(&beta_new).all(matches), "one beta for each draw")?;
        require((1..=MAX_DRAWS).contains(&(chains * length)), "between 1 and 2^32 - 1 draws")?;
        require((1..=MAX_STUDIES).contains(&count), "between 1 and 2^20 - 1 studies")?;
        Ok(Draws { studies, beta, beta_new })
    }

    fn studies(&self) -> usize {
        self.beta_s.as_array().len_of(Axis(2))
    }
}

/// A Python `range` of the studies that get a `cond`.
#[derive(FromPyObject)]
struct Originals {
    start: usize,
    stop: usize,
}

type ByName<'py> = BTreeMap<String, Bound<'py, PyAny>>;

#[derive(IntoPyObject)]
struct Named<'py> {
    value: ByName<'py>,
    mcse: ByName<'py>,
}

/// Each quantity is a view of `table`, since `cond` can be too large to copy cheaply.
fn by_name<'py>(py: Python<'py>, table: Vec<f64>, query: &Query) -> PyResult<ByName<'py>> {
    let table = table.into_pyarray(py).into_any();
    let view = |quantity: Quantity| {
        let entries = query.entries(quantity);
        let (start, end) = (entries.span.start as isize, entries.span.end as isize);
        Ok((quantity.name(), table.get_item(PySlice::new(py, start, end, entries.step as isize))?))
    };
    Quantity::all().map(view).collect()
}

#[pyfunction]
fn count<'py>(
    py: Python<'py>,
    arrays: AnyArrays<'py>,
    eps: f64,
    ks: Vec<usize>,
    originals: Originals,
    independent: bool,
    threads: usize,
) -> PyResult<Option<Named<'py>>> {
    let studies = match &arrays {
        AnyArrays::Double(arrays) => arrays.studies(),
        AnyArrays::Single(arrays) => arrays.studies(),
    };
    require(ks.is_sorted() && ks.iter().all(|k| (1..=studies).contains(k)), "ascending k up to S")?;
    let Originals { start, stop } = originals;
    require(start <= stop && stop <= studies, "originals among the studies")?;
    let query = Query { studies, ks, originals: start..stop };
    let dependence = if independent { Dependence::Independent } else { Dependence::Chain };
    let level = level()?;
    let counted = match &arrays {
        AnyArrays::Double(arrays) => {
            let draws = arrays.draws()?;
            py.detach(|| draws::count(level, &draws, eps, &query, dependence, threads))
        }
        AnyArrays::Single(arrays) => {
            let draws = arrays.draws()?;
            py.detach(|| draws::count(level, &draws, eps as f32, &query, dependence, threads))
        }
    };
    let Some(Counted { shares, ledgers }) = counted else { return Ok(None) };
    let value = by_name(py, shares.value, &query)?;
    let mut named = Named { value, mcse: by_name(py, shares.mcse, &query)? };
    if let Some(ledgers) = ledgers {
        // NumPy asks for huge pages. In small ones, first touching the tables is slow.
        let shape = (query.ks.len(), query.originals.len());
        let [value, mcse] = [(); 2].map(|()| PyArray2::<f64>::zeros(py, shape, false));
        let (mut shares, mut errors) = (value.readwrite(), mcse.readwrite());
        let (shares, errors) = (shares.as_array_mut(), errors.as_array_mut());
        py.detach(|| ledgers.settle(level, shares, errors, threads));
        named.value.insert(Quantity::Cond.name(), value.into_any());
        named.mcse.insert(Quantity::Cond.name(), mcse.into_any());
    }
    Ok(Some(named))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    let condition = |given| match given {
        Given::Nothing => None,
        Given::Overall => Some("overall".to_owned()),
        Given::Beta(class) => Some(Quantity::Beta(class).name()),
    };
    module.add("BY_K", BY_K.map(|(name, given)| (name, condition(given))))?;
    module.add("CLASSES", CLASSES)?;
    module.add("PATTERNS", PATTERNS)?;
    module.add_function(wrap_pyfunction!(count, module)?)
}
