//! Binds the normal scores behind R-hat.

use ndarray::Array2;
use numpy::{IntoPyArray, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::support::{Matrix, require};
use crate::ranks::{Ranker, Scores};

/// Each is (parameter, draw).
#[derive(IntoPyObject)]
struct NormalScores<'py> {
    bulk: Matrix<'py, f32>,
    folded: Matrix<'py, f32>,
}

/// `draws` is (parameter, draw).
#[pyfunction]
fn normal_scores<'py>(
    py: Python<'py>,
    draws: PyReadonlyArray2<f64>,
    quantiles: PyReadonlyArray1<f32>,
) -> PyResult<NormalScores<'py>> {
    let (parameters, length) = draws.as_array().dim();
    require(draws.as_array().is_standard_layout(), "each parameter's draws side by side")?;
    let (draws, quantiles) = (draws.as_slice()?, quantiles.as_slice()?);
    require(quantiles.len() + 1 == 2 * length, "a quantile for each whole and half rank")?;
    let (mut bulk, mut folded) = (vec![0.0; draws.len()], vec![0.0; draws.len()]);
    py.detach(|| {
        let mut ranker = Ranker::default();
        let scores = bulk.chunks_mut(length).zip(folded.chunks_mut(length));
        for (draws, (bulk, folded)) in draws.chunks(length).zip(scores) {
            ranker.fill(draws, quantiles, Scores { bulk, folded });
        }
    });
    let matrix = |scores: Vec<f32>| {
        let shaped = Array2::from_shape_vec((parameters, length), scores);
        shaped.expect("each draw has a score").into_pyarray(py)
    };
    Ok(NormalScores { bulk: matrix(bulk), folded: matrix(folded) })
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(normal_scores, module)?)
}
