//! R-hat from running sums, for draws that are not kept (equation 39).
//!
//! Ranks would need the draws, so two transformations stand in for normal scores. The bulk is
//! clipped. The distance from the centre is replaced by its root, which is close to normal.

use fearless_simd::prelude::*;

use crate::simd::math::splat;
use crate::simd::{LANES, Lanes};

/// Draws are clipped at this many typical deviations, since the posterior has heavy tails.
const CLIP: f32 = 4.0;
/// Each half takes one iteration in so many. Neighbours are alike, and roots are slow.
const BULK_STEP: usize = 2;
const FOLDED_STEP: usize = 4;

/// Each chain's sums of one statistic and of its square.
#[derive(Default)]
struct ChainSums {
    length: usize,
    sums: [f64; LANES],
    squares: [f64; LANES],
}

impl ChainSums {
    #[inline(always)]
    fn add<S: Simd>(&mut self, length: usize, sum: Lanes<S>, square: Lanes<S>) {
        self.length += length;
        for lane in 0..LANES {
            self.sums[lane] += f64::from(sum[lane]);
            self.squares[lane] += f64::from(square[lane]);
        }
    }

    fn mean(&self) -> f64 {
        self.sums.iter().sum::<f64>() / (self.length * LANES) as f64
    }

    fn rhat(&self) -> f64 {
        let (n, chains, mean) = (self.length as f64, LANES as f64, self.mean());
        let scatter: f64 = self.sums.iter().map(|sum| (sum / n - mean).powi(2)).sum();
        let within = (self.squares.iter().sum::<f64>() / n - scatter) / chains - mean * mean;
        // `within` divides by n, and the factor makes it the usual n - 1.
        ((n - 1.0) / n * (1.0 + scatter / (chains - 1.0) / within)).sqrt()
    }
}

struct Parameter {
    /// The mean of the first iteration, and one over its mean absolute deviation.
    origin: f32,
    precision: f32,
    /// The mean of the first clipped draws, around which all are folded.
    centre: Option<f32>,
    bulk: ChainSums,
    folded: ChainSums,
}

impl Parameter {
    fn around(first: &[f32]) -> Self {
        let origin = first.iter().sum::<f32>() / LANES as f32;
        let deviation = first.iter().map(|x| (x - origin).abs()).sum::<f32>() / LANES as f32;
        let precision = deviation.max(f32::MIN_POSITIVE).recip();
        let (bulk, folded) = Default::default();
        Self { origin, precision, centre: None, bulk, folded }
    }

    #[inline(always)]
    fn clipped<S: Simd>(&self, simd: S, lanes: &[f32]) -> Lanes<S> {
        let draws = Lanes::from_slice(simd, &lanes[..LANES]);
        ((draws - self.origin) * self.precision).max(-CLIP).min(CLIP)
    }
}

#[derive(Default)]
pub struct Rhat {
    parameters: Vec<Parameter>,
}

impl Rhat {
    /// `rows` is (iteration, column, lane), with `width` columns.
    #[inline(always)]
    pub fn add<S: Simd>(&mut self, simd: S, rows: &[f32], width: usize) {
        if self.parameters.is_empty() {
            self.parameters = rows[..width * LANES].chunks(LANES).map(Parameter::around).collect();
        }
        let iterations = rows.chunks_exact(BULK_STEP * width * LANES);
        let thinned = rows.chunks_exact(FOLDED_STEP * width * LANES);
        for (column, parameter) in self.parameters.iter_mut().enumerate() {
            let (mut sum, mut square) = (splat(simd, 0.0), splat(simd, 0.0));
            for row in iterations.clone() {
                let draws = parameter.clipped(simd, &row[column * LANES..]);
                sum += draws;
                square = draws.mul_add(draws, square);
            }
            parameter.bulk.add(iterations.len(), sum, square);

            let centre = *parameter.centre.get_or_insert_with(|| parameter.bulk.mean() as f32);
            let (mut sum, mut square) = (splat(simd, 0.0), splat(simd, 0.0));
            for row in thinned.clone() {
                let distance = (parameter.clipped(simd, &row[column * LANES..]) - centre).abs();
                sum += distance.sqrt();
                square += distance;
            }
            parameter.folded.add(thinned.len(), sum, square);
        }
    }

    /// The largest over the parameters and the two halves. A constant parameter has none.
    pub fn worst(&self) -> f64 {
        let halves = self.parameters.iter().flat_map(|one| [&one.bulk, &one.folded]);
        halves.map(ChainSums::rhat).fold(0.0, f64::max)
    }
}

#[cfg(test)]
mod tests {
    use fearless_simd::Fallback;

    use super::*;
    use crate::counting::WORD;

    /// Logistic draws from a Lehmer generator, which Python can repeat. `change` alters chain 0.
    ///
    /// ```python
    /// u = np.array([pow(48271, i + 1, 2**31 - 1) for i in range(512 * 16)]) / (2**31 - 1)
    /// chains = np.log(u / (1 - u)).reshape(512, 16).T
    /// chains[0] = change(chains[0])
    /// arviz.rhat(chains)
    /// ```
    fn rhat_with(change: fn(f32) -> f32) -> f64 {
        const MODULUS: u64 = (1 << 31) - 1;
        let mut state = 1;
        let draw = |index: usize| {
            state = state * 48271 % MODULUS;
            let draw = (state as f64 / (MODULUS - state) as f64).ln() as f32;
            if index.is_multiple_of(LANES) { change(draw) } else { draw }
        };
        let rows: Vec<_> = (0..512 * LANES).map(draw).collect();
        let mut rhat = Rhat::default();
        rows.chunks(WORD * LANES).for_each(|word| rhat.add(Fallback::new(), word, 1));
        rhat.worst()
    }

    #[test]
    fn running_sums_come_close_to_arviz() {
        type Change = fn(f32) -> f32;
        let cases: [(&str, Change, f64); 4] = [
            ("mixed", |x| x, 1.0004),
            ("shifted", |x| x + 3.0, 1.0709),
            ("stuck at the centre", |_| 0.0, 1.1526),
            ("too wide", |x| 5.0 * x, 1.0752),
        ];
        for (name, change, arviz) in cases {
            let ours = rhat_with(change);
            // Ranks level off where a root does not, so a wide chain looks worse here.
            let (least, most) = (0.7 * (arviz - 1.0) - 0.005, 2.0 * (arviz - 1.0) + 0.005);
            assert!((least..most).contains(&(ours - 1.0)), "{name}: {ours}");
        }
    }
}
