//! Each study alone: exact draws from Student's t around its estimate.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use nalgebra::DMatrix;

use super::correlated::{add_product, root};
use super::{Chains, Column, Triplet};
use crate::simd::random::Random;
use crate::simd::{LANES, Lanes};

pub struct Independent<S: Simd> {
    simd: S,
    /// A stream for each study, so that changing one study moves no other's draws.
    studies: Vec<(Random<S>, f32)>,
    /// The Cholesky factor of the errors' correlation.
    root: Option<DMatrix<f32>>,
    columns: Vec<Column>,
}

impl<S: Simd> Independent<S> {
    pub fn new(simd: S, triplet: &Triplet) -> Self {
        let studies = triplet.studies.iter();
        let effects =
            studies.clone().map(|study| Column { origin: study.estimate, unit: study.se });
        Self {
            simd,
            studies: studies
                .map(|s| (Random::new(simd, triplet.seed, s.key), s.df as f32))
                .collect(),
            root: triplet.correlation().map(|correlation| root(correlation).cast()),
            // There is no `beta` or `beta_new`; their columns stay at zero.
            columns: effects.chain([Column { origin: 0.0, unit: 1.0 }; 2]).collect(),
        }
    }

    #[simd]
    fn draw(&mut self, simd: S, rows: &mut [f32]) {
        for (column, (stream, df)) in self.studies.iter_mut().enumerate() {
            let mut random = stream.clone();
            for row in rows.chunks_exact_mut(self.columns.len() * LANES) {
                random.student_t(*df).store_slice(&mut row[column * LANES..][..LANES]);
            }
            *stream = random;
        }
        let Some(root) = &self.root else { return };
        for row in rows.chunks_exact_mut(self.columns.len() * LANES) {
            let cells = &mut row.as_chunks_mut::<LANES>().0[..self.studies.len()];
            let z: Vec<_> = cells.iter().map(|cell| Lanes::load_array_ref(simd, cell)).collect();
            let mut errors = vec![Lanes::splat(simd, 0.0); z.len()];
            add_product(&mut errors, root, &z);
            cells.iter_mut().zip(errors).for_each(|(cell, error)| *cell = *error);
        }
    }
}

impl<S: Simd> Chains for Independent<S> {
    fn columns(&self) -> &[Column] {
        &self.columns
    }

    fn fill(&mut self, rows: &mut [f32]) {
        self.draw(self.simd, rows);
    }
}
