//! Sixteen numbers in double precision, which the compiler turns into vectors.
//!
//! A large effect beside a small error cancels more digits than single precision has.

use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};
use std::ops::{Add, AddAssign, Div, Mul, MulAssign, Sub, SubAssign};

use crate::simd::LANES;

const MANTISSA_BITS: u32 = 52;
/// Adding this rounds a number to a whole one, which then stands in the sum's lowest bits.
const ROUNDER: f64 = 1.5 * (1u64 << MANTISSA_BITS) as f64;
/// `exp` stops at 1e-100, so that products of a few such factors are still normal numbers.
const LEAST_EXPONENT: f64 = -230.0;

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct Wide(pub [f64; LANES]);

impl Wide {
    pub const ZERO: Self = Self([0.0; LANES]);
    pub const ONE: Self = Self([1.0; LANES]);

    #[inline(always)]
    pub fn splat(value: f64) -> Self {
        Self([value; LANES])
    }

    /// Block number `block` of the values `value(0..count)`, filled up with `padding`.
    pub fn block(block: usize, count: usize, padding: f64, value: impl Fn(usize) -> f64) -> Self {
        let index = |lane| block * LANES + lane;
        Self(std::array::from_fn(
            |lane| if index(lane) < count { value(index(lane)) } else { padding },
        ))
    }

    #[inline(always)]
    pub fn zip(mut self, other: Self, combine: impl Fn(f64, f64) -> f64) -> Self {
        for lane in 0..LANES {
            self.0[lane] = combine(self.0[lane], other.0[lane]);
        }
        self
    }

    #[inline(always)]
    pub fn map(mut self, change: impl Fn(f64) -> f64) -> Self {
        for lane in &mut self.0 {
            *lane = change(*lane);
        }
        self
    }

    #[inline(always)]
    pub fn max(self, other: Self) -> Self {
        self.zip(other, |a, b| if a < b { b } else { a })
    }

    #[inline(always)]
    pub fn sqrt(self) -> Self {
        self.map(f64::sqrt)
    }

    /// Combines the lanes in halves, so that the order is the same on every instruction set.
    #[inline(always)]
    fn reduce(mut self, combine: impl Fn(f64, f64) -> f64) -> f64 {
        for half in [8, 4, 2, 1] {
            for lane in 0..half {
                self.0[lane] = combine(self.0[lane], self.0[lane + half]);
            }
        }
        self.0[0]
    }

    #[inline(always)]
    pub fn sum(self) -> f64 {
        self.reduce(|a, b| a + b)
    }

    #[inline(always)]
    pub fn greatest(self) -> f64 {
        self.reduce(|a, b| if a < b { b } else { a })
    }

    /// Coefficients run from the constant term up.
    #[inline(always)]
    fn polynomial<const N: usize>(self, coefficients: [f64; N]) -> Self {
        let mut total = Self::splat(coefficients[N - 1]);
        for &coefficient in coefficients[..N - 1].iter().rev() {
            total = total * self + coefficient;
        }
        total
    }

    /// The exponential of numbers up to 700, to a relative 2e-7.
    #[inline(always)]
    pub fn exp(self) -> Self {
        const TAYLOR: [f64; 7] = [1.0, 1.0, 0.5, 1.0 / 6.0, 1.0 / 24.0, 1.0 / 120.0, 1.0 / 720.0];
        let bounded = self.max(Self::splat(LEAST_EXPONENT));
        let twos = bounded * LOG2_E + ROUNDER;
        let rest = bounded - (twos - ROUNDER) * LN_2;
        let power = twos.map(|x| f64::from_bits(x.to_bits().wrapping_add(1023) << MANTISSA_BITS));
        rest.polynomial(TAYLOR) * power
    }

    /// The logarithm of positive numbers, to 1e-9, by the series of 2 atanh((m - 1) / (m + 1)).
    #[inline(always)]
    pub fn ln(self) -> Self {
        let offset = 1f64.to_bits() - FRAC_1_SQRT_2.to_bits();
        let biased = |x: f64| x.to_bits().wrapping_add(offset) >> MANTISSA_BITS;
        let twos = self.map(|x| f64::from_bits(ROUNDER.to_bits() + biased(x)) - (ROUNDER + 1023.0));
        let mantissa = self.map(|x| {
            f64::from_bits(x.to_bits().wrapping_sub(biased(x).wrapping_sub(1023) << MANTISSA_BITS))
        });
        let ratio = (mantissa - 1.0) / (mantissa + 1.0);
        let series = (ratio * ratio).polynomial([2.0, 2.0 / 3.0, 2.0 / 5.0, 2.0 / 7.0, 2.0 / 9.0]);
        ratio * series + twos * LN_2
    }

    /// The standard normal's distribution function and density. The lower tail keeps a relative
    /// precision of 3e-7 down to 1e-100.
    #[inline(always)]
    pub fn normal(self) -> (Self, Self) {
        // A Chebyshev interpolant of tail(x) exp(x^2 / 2) / t, in t = 4 / (4 + x).
        const TAIL: [f64; 11] = [
            0.0997345431921,
            0.0997718729079,
            0.0929661132603,
            0.0854013680531,
            0.0416663131396,
            0.1136273044,
            -0.124902910299,
            0.207660141533,
            -0.164600328106,
            0.0550972331337,
            -0.00642164986412,
        ];
        let kernel = (self * self * -0.5).exp();
        let t = self.map(|x| 4.0 / (4.0 + x.abs()));
        let tail = t.polynomial(TAIL) * t * kernel;
        let below = self.zip(tail, |x, tail| if x < 0.0 { tail } else { 1.0 - tail });
        (below, kernel * std::f64::consts::TAU.sqrt().recip())
    }
}

macro_rules! operator {
    ($trait:ident, $method:ident $(, $assign_trait:ident, $assign:ident)?) => {
        impl $trait for Wide {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                self.zip(other, f64::$method)
            }
        }
        impl $trait<f64> for Wide {
            type Output = Self;
            #[inline(always)]
            fn $method(self, other: f64) -> Self {
                self.zip(Self::splat(other), f64::$method)
            }
        }
        $(impl $assign_trait for Wide {
            #[inline(always)]
            fn $assign(&mut self, other: Self) {
                *self = self.zip(other, f64::$method);
            }
        })?
    };
}

operator!(Add, add, AddAssign, add_assign);
operator!(Sub, sub, SubAssign, sub_assign);
operator!(Mul, mul, MulAssign, mul_assign);
operator!(Div, div);

#[inline(always)]
pub fn dot(first: &[Wide], second: &[Wide]) -> Wide {
    let mut total = Wide::ZERO;
    for (&a, &b) in first.iter().zip(second) {
        total += a * b;
    }
    total
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn elementary_functions_match_the_standard_library() {
        for step in -2000..2000 {
            let x = f64::from(step) * 0.113;
            assert!((Wide::splat(x).exp().0[3] / x.exp() - 1.0).abs() < 2e-7, "exp({x})");
            assert!((Wide::splat(x.exp()).ln().0[3] - x).abs() < 1e-9, "ln(exp({x}))");
        }
    }

    #[test]
    fn normal_has_its_known_tails() {
        for (x, below) in [(0.0, 0.5), (1.959963985, 0.975), (-10.0, 7.619853024e-24)] {
            assert!((Wide::splat(x).normal().0.0[0] / below - 1.0).abs() < 3e-7, "{x}");
        }
    }
}
