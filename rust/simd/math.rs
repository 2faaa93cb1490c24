//! Elementary functions on lanes, to single precision. The SIMD crate has none.

use std::f32::consts::{FRAC_1_SQRT_2, FRAC_PI_2, LN_2, LOG2_E};

use fearless_simd::{i32x16, mask32x16, prelude::*};

use super::Lanes;

const MANTISSA_BITS: u32 = 23;
/// Single precision holds exp(-80), even times a small factor.
const LONGEST_DECAY: f32 = 80.0;

#[inline(always)]
pub fn splat<S: Simd>(simd: S, value: f32) -> Lanes<S> {
    Lanes::splat(simd, value)
}

/// Coefficients run from the constant term up.
#[inline(always)]
fn polynomial<S: Simd, const N: usize>(x: Lanes<S>, coefficients: [f32; N]) -> Lanes<S> {
    let mut total = splat(x.simd, coefficients[N - 1]);
    for &coefficient in coefficients[..N - 1].iter().rev() {
        total = total.mul_add(x, coefficient);
    }
    total
}

/// A product of positive numbers that cannot overflow: its power of two is kept apart.
#[derive(Clone, Copy)]
pub struct Product<S: Simd> {
    /// Between sqrt(1/2) and sqrt(2).
    mantissa: Lanes<S>,
    exponent: i32x16<S>,
}

impl<S: Simd> Product<S> {
    #[inline(always)]
    pub fn of(x: Lanes<S>) -> Self {
        let bits: i32x16<S> = x.bitcast();
        let exponent = (bits - FRAC_1_SQRT_2.to_bits() as i32) >> MANTISSA_BITS;
        Self { mantissa: (bits - (exponent << MANTISSA_BITS)).bitcast(), exponent }
    }

    #[inline(always)]
    pub fn times(self, x: Lanes<S>) -> Self {
        let next = Self::of(self.mantissa * x);
        Self { exponent: next.exponent + self.exponent, ..next }
    }

    #[inline(always)]
    pub fn over(self, other: Self) -> Self {
        let ratio = Self::of(self.mantissa / other.mantissa);
        Self { exponent: ratio.exponent + self.exponent - other.exponent, ..ratio }
    }

    #[inline(always)]
    pub fn replace(&mut self, lanes: mask32x16<S>, other: Self) {
        self.mantissa = lanes.select(other.mantissa, self.mantissa);
        self.exponent = lanes.select(other.exponent, self.exponent);
    }

    /// By the series of 2 atanh((m - 1) / (m + 1)), which keeps its relative precision near 1.
    #[inline(always)]
    pub fn ln(self) -> Lanes<S> {
        let s = (self.mantissa - 1.0) / (self.mantissa + 1.0);
        let series = polynomial(s * s, [2.0, 2.0 / 3.0, 2.0 / 5.0, 2.0 / 7.0, 2.0 / 9.0]);
        s.mul_add(series, self.exponent.to_float::<Lanes<S>>() * LN_2)
    }
}

/// For positive x. Zero gives -88 and infinity 89.
#[inline(always)]
pub fn ln<S: Simd>(x: Lanes<S>) -> Lanes<S> {
    Product::of(x).ln()
}

/// The `value` of exp(x) is 2^`twos` (1 + rest `series`), with x = `twos` ln 2 + rest.
struct Exponential<S: Simd> {
    twos: Lanes<S>,
    series: Lanes<S>,
    value: Lanes<S>,
}

impl<S: Simd> Exponential<S> {
    /// For x from -80 to 80.
    #[inline(always)]
    fn of(x: Lanes<S>) -> Self {
        let twos = (x * LOG2_E).round_ties_even();
        let rest = twos.mul_add(-LN_2, x);
        let series = polynomial(rest, [1.0, 0.5, 1.0 / 6.0, 1.0 / 24.0, 1.0 / 120.0, 1.0 / 720.0]);
        let power: Lanes<S> = ((twos.to_int::<i32x16<S>>() + 127) << MANTISSA_BITS).bitcast();
        Self { twos, series, value: series.mul_add(rest, 1.0) * power }
    }
}

/// (exp(x) - 1) / x, for x from 0 to 80.
#[inline(always)]
pub fn exprel<S: Simd>(x: Lanes<S>) -> Lanes<S> {
    let Exponential { twos, series, value } = Exponential::of(x);
    twos.simd_eq(0.0).select(series, (value - 1.0) / x)
}

/// exp(-x), for x from 0 up. It stops falling at `LONGEST_DECAY`.
#[inline(always)]
pub fn decay<S: Simd>(x: Lanes<S>) -> Lanes<S> {
    Exponential::of(-x.min(LONGEST_DECAY)).value
}

/// The sine and cosine of pi x, for x from -1 to 1.
#[inline(always)]
pub fn sin_cos_pi<S: Simd>(x: Lanes<S>) -> (Lanes<S>, Lanes<S>) {
    // Taylor series at a quarter of the angle, which is then doubled twice.
    let angle = x * (FRAC_PI_2 / 2.0);
    let square = angle * angle;
    let sin = angle * polynomial(square, [1.0, -1.0 / 6.0, 1.0 / 120.0, -1.0 / 5040.0]);
    let cos = polynomial(square, [1.0, -0.5, 1.0 / 24.0, -1.0 / 720.0, 1.0 / 40320.0]);
    let (sin, cos) = ((sin + sin) * cos, (sin + sin).mul_add(-sin, 1.0));
    ((sin + sin) * cos, (sin + sin).mul_add(-sin, 1.0))
}

#[cfg(test)]
mod tests {
    use fearless_simd::dispatch;

    use super::*;
    use crate::simd::available;

    /// Compares `$lanes` with `$exact` at `$points`, on every instruction set.
    macro_rules! agrees {
        ($points:expr, $lanes:expr, $exact:expr, $tolerance:expr) => {
            for (name, level) in available() {
                for x in $points {
                    let got = f64::from(dispatch!(level, simd => $lanes(splat(simd, x))[0]));
                    let want: f64 = $exact(f64::from(x));
                    assert!((got - want).abs() <= $tolerance(want), "{name}: {x} gave {got}");
                }
            }
        };
    }

    #[test]
    fn logarithm_keeps_relative_precision() {
        let wide = (-700..700).map(|i| 1.13f32.powi(i));
        let near_one = (-500..500).map(|i| 1.0 + i as f32 * 1e-6);
        agrees!(wide.clone().chain(near_one.clone()), ln, f64::ln, |want: f64| 3e-7 * want.abs());
    }

    #[test]
    fn product_outlasts_the_range_of_a_float() {
        let power = |x| (1..100).fold(Product::of(x), |product, _| product.times(x)).ln();
        for x in [1e-30f32, 0.3, 1e30] {
            let got = power(splat(fearless_simd::Fallback::new(), x))[0];
            assert!((got / (100.0 * x.ln()) - 1.0).abs() < 1e-6);
        }
    }

    #[test]
    fn exprel_matches_expm1() {
        let points = (-300..45).map(|i| 1.1f32.powi(i));
        agrees!(points.clone(), exprel, |x: f64| x.exp_m1() / x, |want: f64| 1e-5 * want);
    }

    #[test]
    fn decay_matches_exp_until_it_stops() {
        let points = (-300..100).map(|i| 1.1f32.powi(i));
        agrees!(points.clone(), decay, |x: f64| (-x.min(80.0)).exp(), |want: f64| 1e-5 * want);
    }

    #[test]
    fn sine_and_cosine_cover_the_circle() {
        let points = (-1000..=1000).map(|i| i as f32 / 1000.0);
        let pi = std::f64::consts::PI;
        agrees!(points.clone(), |x| sin_cos_pi(x).0, |x: f64| (pi * x).sin(), |_| 4e-6);
        agrees!(points.clone(), |x| sin_cos_pi(x).1, |x: f64| (pi * x).cos(), |_| 4e-6);
    }
}
