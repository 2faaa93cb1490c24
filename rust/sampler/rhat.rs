//! Gelman and Rubin's R-hat from running sums, for draws that are not kept.

use fearless_simd::prelude::*;

use crate::simd::math::splat;
use crate::simd::{LANES, Lanes};

/// Draws are clipped at this many typical deviations, since the posterior has heavy tails.
const CLIP: f32 = 4.0;

struct Column {
    centre: f32,
    precision: f32,
    sums: [f64; LANES],
    squares: [f64; LANES],
}

#[derive(Default)]
pub struct Rhat {
    columns: Vec<Column>,
    length: usize,
}

impl Rhat {
    /// `rows` is (iteration, column, lane).
    #[inline(always)]
    pub fn add<S: Simd>(&mut self, simd: S, rows: &[f32], width: usize) {
        if self.columns.is_empty() {
            self.columns = rows[..width * LANES].chunks(LANES).map(Column::around).collect();
        }
        self.length += rows.len() / (width * LANES);
        for (index, column) in self.columns.iter_mut().enumerate() {
            let (mut sum, mut square) = (splat(simd, 0.0), splat(simd, 0.0));
            for row in rows.chunks_exact(width * LANES) {
                let x = Lanes::from_slice(simd, &row[index * LANES..][..LANES]);
                let x = ((x - column.centre) * column.precision).max(-CLIP).min(CLIP);
                sum += x;
                square = x.mul_add(x, square);
            }
            for lane in 0..LANES {
                column.sums[lane] += f64::from(sum[lane]);
                column.squares[lane] += f64::from(square[lane]);
            }
        }
    }

    /// The largest over the columns.
    pub fn worst(&self) -> f64 {
        let (n, chains) = (self.length as f64, LANES as f64);
        let of = |column: &Column| {
            let mean = column.sums.iter().sum::<f64>() / (n * chains);
            let scatter: f64 = column.sums.iter().map(|sum| (sum / n - mean).powi(2)).sum();
            let within = (column.squares.iter().sum::<f64>() / n - scatter) / chains - mean * mean;
            // `within` divides by n, and the factor makes it the usual n - 1.
            ((n - 1.0) / n * (1.0 + scatter / (chains - 1.0) / within)).sqrt()
        };
        self.columns.iter().map(of).fold(0.0, f64::max)
    }
}

impl Column {
    fn around(first: &[f32]) -> Self {
        let centre = first.iter().sum::<f32>() / LANES as f32;
        let deviation = first.iter().map(|x| (x - centre).abs()).sum::<f32>() / LANES as f32;
        let precision = deviation.max(f32::MIN_POSITIVE).recip();
        Self { centre, precision, sums: [0.0; LANES], squares: [0.0; LANES] }
    }
}
