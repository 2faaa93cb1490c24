//! The hot loops of the `replicability` Python package. Only `python` knows about Python.

pub mod counting;
pub mod reduction;
pub mod sampler;
pub mod simd;
pub mod threads;

#[cfg(feature = "python")]
mod python;
