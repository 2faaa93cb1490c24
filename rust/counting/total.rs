//! How many studies are of a class, for 64 draws at once.

use fearless_simd::prelude::*;

use super::events::{Presence, Words};

/// A million studies are far more than Python admits.
const DIGITS: usize = 20;
/// The most studies that a `Total` can count.
pub const MAX_STUDIES: usize = (1 << DIGITS) - 1;

/// A number for each draw, in binary: entry j holds digit j of every draw, the same in each lane.
pub struct Total<S: Simd> {
    digits: [Words<S>; DIGITS + 1],
}

/// The binary digits that it takes to count `studies`.
pub fn digits(studies: usize) -> usize {
    (usize::BITS - studies.leading_zeros()) as usize
}

#[inline(always)]
fn full_adder<S: Simd>(a: Words<S>, b: Words<S>, c: Words<S>) -> (Words<S>, Words<S>) {
    (a ^ b ^ c, (a & b) | (c & (a ^ b)))
}

impl<S: Simd> Total<S> {
    pub fn new(simd: S) -> Self {
        Self { digits: [Words::splat(simd, 0); DIGITS + 1] }
    }

    /// Adds up one word for each of `studies`, using `words` to hold the carries.
    #[inline(always)]
    pub fn sum(&mut self, simd: S, words: &mut [Words<S>], studies: usize) {
        let zero = Words::splat(simd, 0);
        let (mut remaining, mut used) = (words.len(), 0);
        while remaining > 0 {
            let mut sum = if remaining % 2 == 1 { words[remaining - 1] } else { zero };
            remaining /= 2;
            for pair in 0..remaining {
                (sum, words[pair]) = full_adder(sum, words[2 * pair], words[2 * pair + 1]);
            }
            self.digits[used] = sum;
            used += 1;
        }
        // Each lane now counts its own eighth of the studies.
        self.fold::<1>(&mut used);
        self.fold::<2>(&mut used);
        if studies > 4 {
            self.fold::<4>(&mut used);
        } else {
            for digit in &mut self.digits[..3] {
                *digit = Words::splat(simd, digit[0]);
            }
        }
    }

    #[inline(always)]
    fn fold<const LANES: usize>(&mut self, used: &mut usize) {
        let mut carry = Words::splat(self.digits[0].simd, 0);
        for digit in &mut self.digits[..*used] {
            (*digit, carry) = full_adder(*digit, digit.rotate_elements_left::<LANES>(), carry);
        }
        self.digits[*used] = carry;
        *used += 1;
    }

    /// `places` is the number of digits in use.
    #[inline(always)]
    pub fn presence(&self, places: usize) -> Presence {
        let at_least_two = self.digits[1..places].iter().fold(0, |any, digit| any | digit[0]);
        Presence { at_least_one: at_least_two | self.digits[0][0], at_least_two }
    }

    /// The draws in which the total is at least k, for a k in each lane. `spare` has an entry for
    /// each digit, lowest first: all ones where that digit of k is 0.
    #[inline(always)]
    pub fn at_least(&self, spare: &[Words<S>], mut reached: Words<S>) -> Words<S> {
        for (&has, &spare) in self.digits.iter().zip(spare) {
            reached = (has & reached) | (spare & (has | reached));
        }
        reached
    }
}
