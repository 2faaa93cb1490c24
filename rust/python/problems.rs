//! Reads the triplets that Python hands to the samplers.

use numpy::{PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::support::require;
use crate::counting::total::MAX_STUDIES;
use crate::sampler::{Prior, Study, Triplet};

/// Triplets as `engines.problems` lays them out.
#[derive(FromPyObject)]
pub struct Problems<'py> {
    starts: PyReadonlyArray1<'py, i64>,
    seeds: PyReadonlyArray1<'py, u64>,
    priors: PyReadonlyArray2<'py, f64>,
    keys: PyReadonlyArray1<'py, u64>,
    labels: PyReadonlyArray1<'py, i64>,
    correlation: Option<PyReadonlyArray2<'py, f64>>,
    studies: PyReadonlyArray2<'py, f64>,
}

impl Problems<'_> {
    pub fn studies(&self) -> PyResult<Vec<Study>> {
        let (keys, table) = (self.keys.as_slice()?, self.studies.as_array());
        require(table.dim() == (keys.len(), 7), "seven numbers for each study")?;
        let labels = self.labels.as_slice()?;
        require(labels.len() == keys.len(), "a label for each study")?;
        if let Some(correlation) = &self.correlation {
            let (rows, columns) = correlation.as_array().dim();
            self.require_labels(rows.min(columns))?;
        }
        let studies = keys.iter().zip(labels).zip(table.rows()).map(|((&key, &label), row)| {
            let [estimate, se, df, n, mean_x, mean_y, sigma] = std::array::from_fn(|i| row[i]);
            Study { key, label: label as usize, estimate, se, df, n, mean_x, mean_y, sigma }
        });
        Ok(studies.collect())
    }

    pub fn require_labels(&self, known: usize) -> PyResult<()> {
        require(
            self.labels.as_slice()?.iter().all(|&label| (label as usize) < known),
            "known labels",
        )
    }

    pub fn triplets<'a>(&'a self, studies: &'a [Study]) -> PyResult<Vec<Triplet<'a>>> {
        let (starts, seeds) = (self.starts.as_slice()?, self.seeds.as_slice()?);
        let priors = self.priors.as_array();
        require(starts.len() == seeds.len() + 1, "a seed for each triplet")?;
        require(priors.dim() == (seeds.len(), 10), "ten prior numbers for each triplet")?;
        let triplet = |((span, &seed), row): ((&[i64], _), ndarray::ArrayView1<f64>)| {
            let studies = studies.get(span[0] as usize..span[1] as usize).unwrap_or_default();
            require((1..=MAX_STUDIES).contains(&studies.len()), "studies in each triplet")?;
            let [beta, tau_beta, nuisance @ ..]: [Prior; 5] =
                std::array::from_fn(|i| Prior { loc: row[2 * i], scale: row[2 * i + 1] });
            let nuisance = (!studies[0].sigma.is_nan()).then_some(nuisance);
            let error_correlation = self.correlation.as_ref().map(|matrix| matrix.as_array());
            Ok(Triplet { studies, seed, beta, tau_beta, nuisance, error_correlation })
        };
        starts.windows(2).zip(seeds).zip(priors.rows()).map(triplet).collect()
    }
}
