//! Vector compares that turn up to 64 draws of each column into bits.

use fearless_simd::{SimdFloatElement, prelude::*};

use super::WORD;
use crate::simd::prefetch;

/// Columns in the widest vector; thresholds and words carry this much slack.
pub const SLACK: usize = 16;
/// Rows compared before a vector of bits goes to memory.
const RUN: usize = 32;

/// Bytes between the value being read and the one being fetched.
const LOOKAHEAD: usize = 4096;

/// `f32` or `f64`.
pub trait Float: SimdFloatElement<Bits: Into<u64>> + Send + Sync {}
impl Float for f32 {}
impl Float for f64 {}

/// An integer for each lane of a vector of `T`.
type Bits<S, T> = <<T as SimdFloatElement>::Native<S> as SimdFloat<S>>::Bits;

/// Adds draws stored one row after another to `pos` and `neg`, as bits `0..rows`.
///
/// `values` may run on past the last row. Returns whether all values read were finite.
#[inline(always)]
pub fn rows<S: Simd, T: Float>(
    simd: S,
    values: &[T],
    (rows, columns): (usize, usize),
    (lower, upper): (&[T], &[T]),
    (pos, neg): (&mut [u64], &mut [u64]),
) -> bool {
    let lanes = T::Native::<S>::LEN;
    let mut finite = Finite::<S, T>::new(simd);
    for first in (0..rows).step_by(RUN) {
        // The loads go down columns, which the CPU cannot foresee; the fetches go along the memory.
        let mut ahead = first * columns + (RUN * columns).max(LOOKAHEAD / size_of::<T>());
        for column in (0..columns).step_by(lanes) {
            let span = column..column + lanes;
            let below = T::Native::<S>::from_slice(simd, &lower[span.clone()]);
            let above = T::Native::<S>::from_slice(simd, &upper[span.clone()]);
            let mut bit = Bits::<S, T>::splat(simd, true.into());
            let [mut is_pos, mut is_neg] = [Bits::<S, T>::splat(simd, false.into()); 2];
            // Lanes past the last column see the next row, and land in the slack.
            for row in first..rows.min(first + RUN) {
                let x = load::<S, T>(simd, values, row * columns + column);
                prefetch(values, ahead);
                ahead += lanes.min(columns - column);
                finite.check(x);
                is_pos = set_where::<S, T>(x.simd_gt(above), is_pos, bit);
                is_neg = set_where::<S, T>(x.simd_lt(below), is_neg, bit);
                bit += bit;
            }
            for (words, bits) in [(&mut pos[span.clone()], is_pos), (&mut neg[span], is_neg)] {
                for (word, &bits) in words.iter_mut().zip(bits.as_slice()) {
                    *word |= bits.into() << first;
                }
            }
        }
    }
    finite.all()
}

/// The words (pos, neg) of up to 64 draws of one column, and whether all were finite.
#[inline(always)]
pub fn column<S: Simd, T: Float>(simd: S, values: &[T], eps: T) -> (u64, u64, bool) {
    let mut finite = Finite::<S, T>::new(simd);
    let (mut pos, mut neg) = (0, 0);
    for first in (0..WORD).step_by(T::Native::<S>::LEN) {
        let x = load::<S, T>(simd, values, first);
        prefetch(values, first + LOOKAHEAD / size_of::<T>());
        finite.check(x);
        pos |= x.simd_gt(T::Native::<S>::splat(simd, eps)).to_bitmask() << first;
        neg |= x.simd_lt(T::Native::<S>::splat(simd, -eps)).to_bitmask() << first;
    }
    (pos, neg, finite.all())
}

#[inline(always)]
fn set_where<S: Simd, T: Float>(
    lanes: <T::Native<S> as SimdBase<S>>::Mask,
    word: Bits<S, T>,
    bit: Bits<S, T>,
) -> Bits<S, T> {
    lanes.select(T::Native::<S>::from_bits(word | bit), T::Native::<S>::from_bits(word)).to_bits()
}

/// A vector from `start` on, with zeros past the end.
#[inline(always)]
fn load<S: Simd, T: Float>(simd: S, values: &[T], start: usize) -> T::Native<S> {
    let lanes = T::Native::<S>::LEN;
    match values.get(start..start + lanes) {
        Some(whole) => T::Native::<S>::from_slice(simd, whole),
        None => T::Native::<S>::from_slice(simd, &padded(values, start)[..lanes]),
    }
}

#[cold]
fn padded<T: Float>(values: &[T], start: usize) -> [T; SLACK] {
    std::array::from_fn(|lane| values.get(start + lane).copied().unwrap_or_default())
}

/// x - x has no bit set for a finite x, and is NaN otherwise.
struct Finite<S: Simd, T: Float>(Bits<S, T>);

impl<S: Simd, T: Float> Finite<S, T> {
    #[inline(always)]
    fn new(simd: S) -> Self {
        Self(T::Native::<S>::splat(simd, T::default()).to_bits())
    }

    #[inline(always)]
    #[expect(clippy::eq_op)]
    fn check(&mut self, x: T::Native<S>) {
        self.0 |= (x - x).to_bits();
    }

    #[inline(always)]
    fn all(self) -> bool {
        T::Native::<S>::from_bits(self.0).is_finite().all_true()
    }
}
