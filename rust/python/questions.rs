//! Reads what Python asks of each triplet of a batch.

use numpy::{PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::support::require;

/// The fields of `_engines.findings.Questions`.
#[derive(FromPyObject)]
pub struct Questions<'py> {
    eps: PyReadonlyArray1<'py, f64>,
    k: PyReadonlyArray2<'py, i64>,
    original: PyReadonlyArray1<'py, i64>,
    pub effects: bool,
    pub sharing: bool,
}

/// The same arrays, checked, in a form that threads can share.
pub struct Asked<'a> {
    pub eps: &'a [f64],
    /// The number of ks that each triplet has.
    pub width: usize,
    ks: Vec<usize>,
    original: &'a [i64],
}

impl Questions<'_> {
    pub fn read(&self, triplets: usize) -> PyResult<Asked<'_>> {
        let (eps, k, original) =
            (self.eps.as_slice()?, self.k.as_array(), self.original.as_slice()?);
        require(eps.len() == triplets, "an eps for each triplet")?;
        require(k.nrows() == triplets, "a row of k for each triplet")?;
        require(original.len() == triplets, "an original, or -1, for each triplet")?;
        let ks = k.iter().map(|&k| usize::try_from(k).unwrap_or(0)).collect();
        Ok(Asked { eps, width: k.ncols(), ks, original })
    }
}

impl Asked<'_> {
    pub fn ks(&self, triplet: usize) -> &[usize] {
        &self.ks[triplet * self.width..][..self.width]
    }

    /// The original's position among the triplet's `studies`.
    pub fn original(&self, triplet: usize, studies: usize) -> Option<usize> {
        usize::try_from(self.original[triplet]).ok().filter(|&position| position < studies)
    }
}
