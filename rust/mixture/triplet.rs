//! A batch's data, and one triplet of it on the scale of z-scores (M1).

use nalgebra::DMatrix;
use ndarray::ArrayView2;

/// An error beyond this factor of the unit is as good as zero or infinite, and is brought to it.
pub const WIDEST_ERROR: f64 = 1e6;

/// Triplet `j` owns the entries from `starts[j]` to `starts[j + 1]`.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    pub starts: &'a [i64],
    /// The unit in which the prior is stated, for each triplet.
    pub unit: &'a [f64],
    pub estimate: &'a [f64],
    pub se: &'a [f64],
    /// Each entry's study, as a position among the batch's own labels.
    pub study: &'a [i64],
    /// For each of those labels, its position among the prior's studies.
    pub in_prior: &'a [i64],
    /// Of the errors, by the batch's own labels.
    pub correlation: Option<ArrayView2<'a, f64>>,
}

impl Batch<'_> {
    pub fn triplets(&self) -> usize {
        self.unit.len()
    }
}

#[derive(Clone, Copy, Default)]
pub struct Entry {
    pub study: usize,
    pub in_prior: usize,
    pub z: f64,
    /// The z-score of an effect of one unit, d in (M1).
    pub gain: f64,
}

/// The errors of the studies that a triplet has.
#[derive(Default)]
pub struct Errors {
    pub correlation: DMatrix<f64>,
    pub precision: DMatrix<f64>,
    pub log_determinant: f64,
    pub independent: bool,
}

impl Errors {
    fn new(batch: &Batch, studies: &[i64]) -> Self {
        let size = studies.len();
        let correlation = DMatrix::from_fn(size, size, |i, j| match batch.correlation {
            Some(all) => all[(studies[i] as usize, studies[j] as usize)],
            None => f64::from(i == j),
        });
        // NaN, which ends as a numerical failure, stands for an inverse that does not exist.
        let (precision, log_determinant) = match correlation.clone().cholesky() {
            Some(factor) => (factor.inverse(), factor.ln_determinant()),
            None => (DMatrix::from_element(size, size, f64::NAN), f64::NAN),
        };
        Self { independent: correlation.is_identity(0.0), correlation, precision, log_determinant }
    }
}

/// One triplet after another, in the same memory.
#[derive(Default)]
pub struct Triplet<'a> {
    pub entries: Vec<Entry>,
    pub errors: Errors,
    pub unit: f64,
    /// This number changes with the studies or their gains. While it stays, so does every
    /// covariance, as when the data are z-scores.
    pub design: u64,
    studies: &'a [i64],
}

impl<'a> Triplet<'a> {
    pub fn load(&mut self, batch: &Batch<'a>, index: usize) {
        let own = batch.starts[index] as usize..batch.starts[index + 1] as usize;
        let studies = &batch.study[own.clone()];
        let same_errors = match batch.correlation {
            Some(_) => studies == self.studies,
            None => studies.len() == self.studies.len(),
        };
        if !same_errors {
            self.errors = Errors::new(batch, studies);
        }
        let mut same_design = studies == self.studies;
        (self.studies, self.unit) = (studies, batch.unit[index]);
        self.entries.resize(studies.len(), Entry::default());
        for (loaded, entry) in self.entries.iter_mut().zip(own) {
            let study = batch.study[entry] as usize;
            // A very precise study keeps its estimate, and a very crude one its z-score.
            let se = batch.se[entry].max(self.unit / WIDEST_ERROR);
            // Gains that differ only by rounding error become equal.
            let gain = f64::from((self.unit / se).max(1.0 / WIDEST_ERROR) as f32);
            same_design &= gain == loaded.gain;
            *loaded = Entry {
                study,
                in_prior: batch.in_prior[study] as usize,
                z: batch.estimate[entry] / se,
                gain,
            };
        }
        self.design += u64::from(!same_design);
    }
}
