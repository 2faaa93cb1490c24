//! Binds the splitting of variant ids.

use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::prelude::*;

use super::support::{Vector, spans};
use crate::variant_ids;

#[derive(IntoPyObject)]
struct SplitIds<'py> {
    position: Vector<'py, i64>,
    pattern: Vector<'py, u32>,
    patterns: Vec<String>,
}

/// As in Arrow, the ids stand end to end in `text`, between their `offsets`.
#[pyfunction]
fn split_ids<'py>(
    py: Python<'py>,
    text: PyReadonlyArray1<u8>,
    offsets: PyReadonlyArray1<i64>,
) -> PyResult<SplitIds<'py>> {
    let text = text.as_slice()?;
    let spans = spans(offsets.as_slice()?, text.len())?;
    let split = py.detach(|| variant_ids::split(spans.into_iter().map(|span| &text[span])));
    Ok(SplitIds {
        position: split.position.into_pyarray(py),
        pattern: split.pattern.into_pyarray(py),
        patterns: split.patterns,
    })
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(split_ids, module)?)
}
