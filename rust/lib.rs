//! The hot loops of the `replicability` Python package. Only `python` knows about Python.
//!
//! "Equation" refers to `docs/derivations.md`.

pub mod counting;
pub mod mixture;
pub mod ranks;
pub mod reduction;
pub mod sampler;
pub mod simd;
pub mod threads;
mod triangle;
pub mod variant_ids;

#[cfg(feature = "python")]
mod python;

/// A study effect's central 95% interval leaves this probability on each side.
const TAIL: f64 = 0.025;
