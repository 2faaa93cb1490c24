//! Sixteen streams of random variates. Nothing here rejects.

use fearless_simd::{prelude::*, u32x16};
use rand_xoshiro::SplitMix64;
use rand_xoshiro::rand_core::{Rng, SeedableRng};

use super::Lanes;
use super::math::{exprel, ln, sin_cos_pi};
use super::variates::Variates;

#[derive(Clone)]
pub struct Random<S: Simd> {
    /// Blackman and Vigna's xoshiro128+, one generator a lane.
    state: [u32x16<S>; 4],
    /// If set, it gives the normals, the t3s and the chi-squareds, which are otherwise computed.
    pub tables: Option<Variates>,
}

impl<S: Simd> Random<S> {
    /// Different `stream`s of one `seed` are unrelated.
    pub fn new(simd: S, seed: u64, stream: u64) -> Self {
        let mut seeds =
            SplitMix64::seed_from_u64(SplitMix64::seed_from_u64(seed).next_u64() ^ stream);
        let state = std::array::from_fn(|_| u32x16::from_fn(simd, |_| seeds.next_u32()));
        Self { state, tables: None }
    }

    #[inline(always)]
    fn bits(&mut self) -> u32x16<S> {
        let [a, b, c, d] = self.state;
        let (ac, bd) = (a ^ c, b ^ d);
        self.state = [a ^ bd, b ^ ac, ac ^ (b << 9), (bd << 11) | (bd >> 21)];
        a + d
    }

    /// Strictly between 0 and 1.
    #[inline(always)]
    pub fn uniform(&mut self) -> Lanes<S> {
        let one_to_two: Lanes<S> = ((self.bits() >> 9) | 1f32.to_bits()).bitcast();
        one_to_two - (1.0 - f32::EPSILON / 2.0)
    }

    /// Strictly between -1 and 1.
    #[inline(always)]
    pub fn signed(&mut self) -> Lanes<S> {
        self.uniform().mul_add(2.0, -1.0)
    }

    /// Two independent standard normals, by Box and Muller's method.
    #[inline(always)]
    pub fn normals(&mut self) -> (Lanes<S>, Lanes<S>) {
        if let Some(tables) = &mut self.tables {
            return (tables.normal(self.state[0].simd), tables.normal(self.state[0].simd));
        }
        let radius = (ln(self.uniform()) * -2.0).sqrt();
        let (sin, cos) = sin_cos_pi(self.signed());
        (radius * sin, radius * cos)
    }

    #[inline(always)]
    pub fn normal(&mut self) -> Lanes<S> {
        match &mut self.tables {
            Some(tables) => tables.normal(self.state[0].simd),
            None => self.normals().0,
        }
    }

    /// Student's t by Bailey's polar method. At least one degree of freedom, or infinitely many.
    #[inline(always)]
    pub fn student_t(&mut self, df: f32) -> Lanes<S> {
        let square = ln(self.uniform()) * -2.0;
        (square * exprel(square * df.recip())).sqrt() * sin_cos_pi(self.signed()).0
    }

    #[inline(always)]
    pub fn student_t_3(&mut self) -> Lanes<S> {
        match &mut self.tables {
            Some(tables) => tables.student_t_3(self.state[0].simd),
            None => self.student_t(3.0),
        }
    }

    /// `scale` over a chi-squared with four degrees of freedom.
    #[inline(always)]
    pub fn over_chi_squared_4(&mut self, scale: Lanes<S>) -> Lanes<S> {
        match &mut self.tables {
            Some(tables) => scale * tables.inverse_chi_squared_4(scale.simd),
            None => scale / (ln(self.uniform() * self.uniform()) * -2.0),
        }
    }
}

#[cfg(test)]
mod tests {
    use fearless_simd::Fallback;
    use rand_xoshiro::Xoshiro128Plus;

    use super::*;

    #[test]
    fn each_lane_is_the_reference_generator() {
        let mut random = Random::new(Fallback::new(), 1, 2);
        let state = random.state.map(|word| word[5].to_le_bytes());
        let mut reference = Xoshiro128Plus::from_seed(state.as_flattened().try_into().unwrap());
        for _ in 0..100 {
            assert_eq!(random.bits()[5], reference.next_u32());
        }
    }

    #[test]
    fn variates_have_their_known_tails() {
        type Draw = fn(&mut Random<Fallback>) -> Lanes<Fallback>;
        let upper_5_percent: [(Draw, f32); 7] = [
            (|random| random.uniform(), 0.95),
            (|random| random.normals().0, 1.644854),
            (|random| random.normals().1, 1.644854),
            (|random| random.student_t(1.0), 6.313752),
            (|random| random.student_t_3(), 2.353363),
            (|random| random.student_t(f32::INFINITY), 1.644854),
            (
                |random| random.over_chi_squared_4(Lanes::splat(Fallback::new(), 1.0)),
                1.0 / 0.710723,
            ),
        ];
        let mut random = Random::new(Fallback::new(), 3, 0);
        for tables in [None, Some(Variates::new(3, 0))] {
            random.tables = tables;
            for (draw, quantile) in upper_5_percent {
                let beyond = (0..10_000).flat_map(|_| *draw(&mut random)).filter(|&x| x > quantile);
                let share = beyond.count() as f64 / 160_000.0;
                assert!((share - 0.05).abs() < 0.002, "{share} beyond {quantile}");
            }
        }
    }
}
