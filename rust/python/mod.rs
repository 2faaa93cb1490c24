//! The `replicability._core` module, with a file for each job. `_core.pyi` declares its types.

mod counting;
mod exact;
mod mixture;
mod problems;
mod questions;
mod ranks;
mod reduction;
mod sampler;
mod support;
mod variant_ids;

use pyo3::prelude::*;

use crate::simd;

#[pyfunction]
fn instruction_sets() -> Vec<&'static str> {
    simd::available().into_iter().map(|(name, _)| name).collect()
}

/// The cores that this process may use, within its affinity mask and its container's quota.
#[pyfunction]
fn usable_cores() -> usize {
    std::thread::available_parallelism().map_or(1, usize::from)
}

#[pymodule]
fn _core(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_function(wrap_pyfunction!(instruction_sets, module)?)?;
    module.add_function(wrap_pyfunction!(usable_cores, module)?)?;
    mixture::register(module)?;
    counting::register(module)?;
    exact::register(module)?;
    ranks::register(module)?;
    reduction::register(module)?;
    sampler::register(module)?;
    variant_ids::register(module)?;
    Ok(())
}
