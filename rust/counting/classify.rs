//! Vector compares that turn draws into bits.

use std::ops::Neg;

use fearless_simd::{f64x8, i16x16, i32x16, mask32x16, prelude::*, u32x16};

use super::WORD;
use super::events::Signs;
use crate::simd::{CACHE_LINE, LANES, Lanes, prefetch};

/// `f32` or `f64`.
pub trait Float: Copy + Default + Neg<Output = Self> + Send + Sync {
    /// The lanes above `upper`, and those below `lower`.
    fn compare<S: Simd>(
        values: &[Self; LANES],
        bounds: (Self, Self),
        finite: &mut Finite<S>,
    ) -> [mask32x16<S>; 2];
}

impl Float for f32 {
    #[inline(always)]
    fn compare<S: Simd>(
        values: &[f32; LANES],
        (lower, upper): (f32, f32),
        finite: &mut Finite<S>,
    ) -> [mask32x16<S>; 2] {
        let x = Lanes::load_array_ref(finite.0.simd, values);
        finite.0 = x.mul_add(0.0, finite.0);
        [x.simd_gt(upper), x.simd_lt(lower)]
    }
}

impl Float for f64 {
    #[inline(always)]
    fn compare<S: Simd>(
        values: &[f64; LANES],
        (lower, upper): (f64, f64),
        finite: &mut Finite<S>,
    ) -> [mask32x16<S>; 2] {
        let (low, high) = values.split_at(LANES / 2);
        let simd = finite.0.simd;
        let (low, high) = (f64x8::from_slice(simd, low), f64x8::from_slice(simd, high));
        finite.0 = high.mul_add(0.0, low.mul_add(0.0, finite.0.bitcast::<f64x8<S>>())).bitcast();
        [
            low.simd_gt(upper).narrow(high.simd_gt(upper)),
            low.simd_lt(lower).narrow(high.simd_lt(lower)),
        ]
    }
}

/// The sum of 0 times each x, in the precision of x. It is +0, without a bit set, until an x is not
/// finite, and NaN from then on.
#[derive(Clone, Copy)]
pub struct Finite<S: Simd>(Lanes<S>);

impl<S: Simd> Finite<S> {
    #[inline(always)]
    pub fn new(simd: S) -> Self {
        Self(Lanes::splat(simd, 0.0))
    }

    #[inline(always)]
    pub fn all(self) -> bool {
        self.0.to_bits().simd_eq(0).all_true()
    }
}

/// Asks for the sixteen values from `start` on, which may lie outside `values`.
#[inline(always)]
fn fetch<T>(values: &[T], start: usize) {
    for line in 0..LANES * size_of::<T>() / CACHE_LINE {
        prefetch(values, start.wrapping_add(line * CACHE_LINE / size_of::<T>()));
    }
}

/// One column of a table with `WORD` rows of `width` cells. The first row becomes the highest bit.
///
/// The loads go down the column, which the CPU cannot foresee. So as many values are fetched, along
/// the memory from `ahead` on.
#[inline(always)]
pub fn word<S: Simd, T: Float>(
    table: &[[T; LANES]],
    (column, width): (usize, usize),
    bounds: (T, T),
    ahead: Option<usize>,
    finite: &mut Finite<S>,
) -> Signs<S> {
    let zero = i32x16::splat(finite.0.simd, 0);
    let (mut pos, mut neg, mut seen) = (zero, zero, *finite);
    for (row, cells) in table[..WORD * width].chunks_exact(width).enumerate() {
        if let Some(ahead) = ahead {
            fetch(table.as_flattened(), ahead.wrapping_add(row * LANES));
        }
        let [above, below] = T::compare(&cells[column], bounds, &mut seen);
        // A true lane is -1.
        pos = pos + pos - above.to_vector();
        neg = neg + neg - below.to_vector();
    }
    *finite = seen;
    Signs { pos: pos.bitcast(), neg: neg.bitcast() }
}

/// Sets `bit` in a word of `pos` or `neg` for each of `values`, and keeps only the bits below it.
/// As many values are fetched from `ahead` on.
#[inline(always)]
pub fn set_bit<S: Simd, T: Float>(
    values: &[T],
    eps: T,
    ahead: usize,
    bit: u32,
    [pos, neg]: [&mut [u32]; 2],
    finite: &mut Finite<S>,
) {
    let (simd, mut seen) = (finite.0.simd, *finite);
    let words = pos.as_chunks_mut().0.iter_mut().zip(neg.as_chunks_mut().0);
    for (first, (pos, neg)) in (0..values.len()).step_by(LANES).zip(words) {
        fetch(values, ahead.wrapping_add(first));
        let mut spare = None;
        let masks = T::compare(chunk(values, first, &mut spare), (-eps, eps), &mut seen);
        for (words, mask) in [pos, neg].into_iter().zip(masks) {
            let kept = u32x16::load_array_ref(simd, words) & (bit - 1);
            *words = *(kept | mask.to_vector().cast_unsigned() & bit);
        }
    }
    *finite = seen;
}

/// The pos and the neg bits of 32 values from `first` on, the first of them the lowest. As many are
/// fetched from `ahead` on.
#[inline(always)]
pub fn bits<S: Simd, T: Float>(
    values: &[T],
    first: usize,
    eps: T,
    ahead: usize,
    finite: &mut Finite<S>,
) -> [u32; 2] {
    fetch(values, ahead);
    fetch(values, ahead + LANES);
    let mut spare = None;
    let halves = chunk::<T, WORD>(values, first, &mut spare).as_chunks::<LANES>().0;
    let low = lane_signs(&halves[0], eps, finite);
    let signs = low.saturating_narrow(lane_signs(&halves[1], eps, finite));
    [signs.simd_gt(0).to_bitmask() as u32, signs.simd_lt(0).to_bitmask() as u32]
}

/// The N values from `first` on. If there are fewer, zeros complete them in `spare`.
#[inline(always)]
fn chunk<'a, T: Float, const N: usize>(
    values: &'a [T],
    first: usize,
    spare: &'a mut Option<[T; N]>,
) -> &'a [T; N] {
    let rest = &values[first..];
    match rest.first_chunk() {
        Some(whole) => whole,
        None => {
            std::hint::cold_path();
            spare.insert(std::array::from_fn(|index| rest.get(index).copied().unwrap_or_default()))
        }
    }
}

/// Each is 1 above eps, -1 below -eps, and otherwise 0.
#[inline(always)]
fn lane_signs<S: Simd, T: Float>(values: &[T; LANES], eps: T, finite: &mut Finite<S>) -> i16x16<S> {
    let [above, below] = T::compare(values, (-eps, eps), finite);
    let (low, high) = (below.to_vector() - above.to_vector()).split();
    low.saturating_narrow(high)
}
