//! Reads the triplets that Python hands to the samplers.

use std::ops::Range;

use numpy::{PyReadonlyArray1, PyReadonlyArray2, PyUntypedArrayMethods};
use pyo3::prelude::*;

use super::support::{require, spans};
use crate::counting::tally::MAX_STUDIES;
use crate::sampler::{Prior, Regression, Regressions, Study, Triplet};

type Floats<'py> = PyReadonlyArray1<'py, f64>;

/// The fields of `_engines.problems.Problems`.
#[derive(FromPyObject)]
pub struct Problems<'py> {
    starts: PyReadonlyArray1<'py, i64>,
    seeds: PyReadonlyArray1<'py, u64>,
    beta: Priors<'py>,
    tau_beta: Priors<'py>,
    keys: PyReadonlyArray1<'py, u64>,
    labels: PyReadonlyArray1<'py, i64>,
    estimate: Floats<'py>,
    se: Floats<'py>,
    df: Floats<'py>,
    rows: Option<Rows<'py>>,
    correlation: Option<PyReadonlyArray2<'py, f64>>,
}

/// The fields of `_engines.problems.Prior`.
#[derive(FromPyObject)]
struct Priors<'py> {
    loc: Floats<'py>,
    scale: Floats<'py>,
}

/// The fields of `_engines.problems.Rows`.
#[derive(FromPyObject)]
struct Rows<'py> {
    alpha: Priors<'py>,
    tau_alpha: Priors<'py>,
    sigma: Priors<'py>,
    n: Floats<'py>,
    mean_x: Floats<'py>,
    mean_y: Floats<'py>,
    residual_sd: Floats<'py>,
}

fn at(values: &Floats, index: usize) -> PyResult<f64> {
    let value = values.get(index).copied();
    require(value.is_some(), "a value for each triplet and study")?;
    Ok(value.unwrap_or_default())
}

impl Priors<'_> {
    fn of(&self, triplet: usize) -> PyResult<Prior> {
        Ok(Prior { loc: at(&self.loc, triplet)?, scale: at(&self.scale, triplet)? })
    }
}

impl Rows<'_> {
    fn of(&self, triplet: usize, entries: Range<usize>) -> PyResult<Regressions> {
        let regression = |entry| {
            Ok(Regression {
                n: at(&self.n, entry)?,
                mean_x: at(&self.mean_x, entry)?,
                mean_y: at(&self.mean_y, entry)?,
                residual_sd: at(&self.residual_sd, entry)?,
            })
        };
        Ok(Regressions {
            studies: entries.map(regression).collect::<PyResult<_>>()?,
            alpha: self.alpha.of(triplet)?,
            tau_alpha: self.tau_alpha.of(triplet)?,
            sigma: self.sigma.of(triplet)?,
        })
    }
}

impl Problems<'_> {
    pub fn studies(&self) -> PyResult<Vec<Study>> {
        let (keys, labels) = (self.keys.as_slice()?, self.labels.as_slice()?);
        require(labels.len() == keys.len(), "a label for each study")?;
        require(labels.iter().all(|&label| label >= 0), "no negative label")?;
        if let Some(correlation) = &self.correlation {
            self.require_labels(correlation.shape().iter().copied().min().unwrap_or(0))?;
        }
        let study = |entry: usize| {
            Ok(Study {
                key: keys[entry],
                label: labels[entry] as usize,
                estimate: at(&self.estimate, entry)?,
                se: at(&self.se, entry)?,
                df: at(&self.df, entry)?,
            })
        };
        (0..keys.len()).map(study).collect()
    }

    pub fn require_labels(&self, known: usize) -> PyResult<()> {
        let labels = self.labels.as_slice()?;
        require(labels.iter().all(|&label| (label as usize) < known), "known labels")
    }

    pub fn triplets<'a>(&'a self, studies: &'a [Study]) -> PyResult<Vec<Triplet<'a>>> {
        let spans = spans(self.starts.as_slice()?, studies.len())?;
        let seeds = self.seeds.as_slice()?;
        require(seeds.len() == spans.len(), "a seed for each triplet")?;
        let triplet = |(index, entries): (usize, Range<usize>)| {
            require((1..=MAX_STUDIES).contains(&entries.len()), "studies in each triplet")?;
            Ok(Triplet {
                studies: &studies[entries.clone()],
                seed: seeds[index],
                beta: self.beta.of(index)?,
                tau_beta: self.tau_beta.of(index)?,
                regressions: self.rows.as_ref().map(|rows| rows.of(index, entries)).transpose()?,
                error_correlation: self.correlation.as_ref().map(|matrix| matrix.as_array()),
            })
        };
        spans.into_iter().enumerate().map(triplet).collect()
    }
}
