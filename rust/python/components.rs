//! Binds the mixture prior of `sampler::mixture`.

use std::sync::atomic::Ordering;

use numpy::{IntoPyArray, PyReadonlyArray2};
use pyo3::prelude::*;

use super::problems::Problems;
use super::support::{Vector, interruptible, level, require};
use crate::sampler::mixture::{Component, Mixture};
use crate::sampler::subsets::Subsets;
use crate::threads;

/// A mixture prior as `mixture.py` lays it out.
#[derive(FromPyObject)]
pub struct Components<'py> {
    patterns: PyReadonlyArray2<'py, f64>,
    table: PyReadonlyArray2<'py, f64>,
    slabs: PyReadonlyArray2<'py, f64>,
    kinds: PyReadonlyArray2<'py, f64>,
    subset_weights: PyReadonlyArray2<'py, f64>,
}

impl Components<'_> {
    pub fn mixture(&self, problems: &Problems) -> PyResult<Mixture<'_>> {
        let (patterns, table) = (self.patterns.as_array(), self.table.as_array());
        problems.require_labels(patterns.ncols())?;
        require(table.ncols() == 5, "five numbers for each component")?;
        let components = table.rows().into_iter().map(|row| Component {
            own_sd: row[0],
            pattern: row[1] as usize,
            amplitude_sd: row[2],
            class: row[3] as usize,
            log_weight: row[4],
        });
        let components: Vec<_> = components.collect();
        require(components.iter().all(|c| c.pattern < patterns.nrows()), "known patterns")?;
        let [slabs, kinds, weights] =
            [&self.slabs, &self.kinds, &self.subset_weights].map(|array| array.as_array());
        require(slabs.ncols() == 2, "a mean and an SD for each slab")?;
        require(
            kinds.dim() == (weights.nrows(), slabs.nrows()),
            "a weight for each kind and slab",
        )?;
        require(weights.ncols() > patterns.ncols(), "a weight for each size of subset")?;
        Ok(Mixture { patterns, components, subsets: Subsets::new(slabs, kinds, weights) })
    }
}

/// As (triplet, class).
#[pyfunction]
fn class_masses<'py>(
    py: Python<'py>,
    problems: Problems,
    components: Components,
    threads: usize,
) -> PyResult<Vector<'py, f64>> {
    let (studies, mixture) = (problems.studies()?, components.mixture(&problems)?);
    let triplets = problems.triplets(&studies)?;
    let level = level()?;
    let classes = mixture.components.iter().map(|c| c.class + 1).max().unwrap_or(0);
    let masses = interruptible(py, |cancelled| {
        threads::map(threads, triplets.len(), |index| match cancelled.load(Ordering::Relaxed) {
            false => mixture.class_masses(level, &triplets[index], classes),
            true => vec![],
        })
    })?;
    Ok(masses.concat().into_pyarray(py))
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(class_masses, module)?)
}
