//! Binds the normal scores behind R-hat.

use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::prelude::*;

use super::support::{Vector, require};
use crate::ranks;

#[derive(IntoPyObject)]
struct NormalScores<'py> {
    bulk: Vector<'py, f32>,
    folded: Vector<'py, f32>,
}

#[pyfunction]
fn normal_scores<'py>(
    py: Python<'py>,
    draws: PyReadonlyArray1<f64>,
    order: PyReadonlyArray1<isize>,
    quantiles: PyReadonlyArray1<f32>,
) -> PyResult<NormalScores<'py>> {
    let (draws, order, quantiles) = (draws.as_slice()?, order.as_slice()?, quantiles.as_slice()?);
    let order = order.iter().map(|&draw| draw as usize);
    let is_order = order.len() == draws.len() && order.clone().all(|draw| draw < draws.len());
    require(is_order, "a position for each draw")?;
    require(quantiles.len() + 1 == 2 * draws.len(), "a quantile for each whole and half rank")?;
    let (mut bulk, mut folded) = (vec![0.0; draws.len()], vec![0.0; draws.len()]);
    let scores = ranks::Scores { bulk: &mut bulk, folded: &mut folded };
    py.detach(|| ranks::fill(draws, order, quantiles, scores));
    Ok(NormalScores { bulk: bulk.into_pyarray(py), folded: folded.into_pyarray(py) })
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(normal_scores, module)?)
}
