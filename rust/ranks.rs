//! The normal scores of one parameter's draws, from which R-hat is computed (equation 39).

use std::hint::select_unpredictable;

/// Each has a score for each draw.
pub struct Scores<'a> {
    pub bulk: &'a mut [f32],
    /// Of the distances from the median.
    pub folded: &'a mut [f32],
}

#[derive(Clone, Copy)]
struct Ranked {
    value: f64,
    draw: usize,
}

/// Working space, which one parameter after another reuses.
#[derive(Default)]
pub struct Ranker {
    keys: Vec<u64>,
    sorted: Vec<Ranked>,
    folded: Vec<Ranked>,
}

impl Ranker {
    /// There is at least one draw. `quantiles` has a score for each rank, and for each point midway
    /// between two ranks.
    pub fn fill(&mut self, draws: &[f64], quantiles: &[f32], scores: Scores) {
        self.sort(draws);
        assign(&self.sorted, quantiles, scores.bulk);
        self.fold();
        assign(&self.folded, quantiles, scores.folded);
    }

    /// Plain integers sort fastest, so a draw's position takes the place of its last digits.
    fn sort(&mut self, draws: &[f64]) {
        let position = draws.len().next_power_of_two() as u64 - 1;
        self.keys.clear();
        self.keys.extend((0..).zip(draws).map(|(draw, &value)| ordered(value) & !position | draw));
        self.keys.sort_unstable();
        let order = self.keys.iter().map(|key| (key & position) as usize);
        self.sorted.clear();
        self.sorted.extend(order.map(|draw| Ranked { value: draws[draw], draw }));
        // This is a single pass, unless some draws differ in those last digits alone.
        self.sorted.sort_by(|a, b| a.value.total_cmp(&b.value));
    }

    /// Sorts the distances from the median. The farthest draw left is always at one of the two ends.
    fn fold(&mut self) {
        let sorted = &self.sorted[..];
        let (mut low, mut high) = (0, sorted.len() - 1);
        let median = sorted[high / 2].value.midpoint(sorted[sorted.len() / 2].value);
        self.folded.clear();
        self.folded.extend_from_slice(sorted);
        for farthest in self.folded.iter_mut().rev() {
            let low_is_farther = median - sorted[low].value >= sorted[high].value - median;
            let taken = sorted[select_unpredictable(low_is_farther, low, high)];
            *farthest = Ranked { value: (taken.value - median).abs(), draw: taken.draw };
            low += usize::from(low_is_farther);
            high = high.wrapping_sub(usize::from(!low_is_farther));
        }
    }
}

/// The integer whose order among integers is that of `value` among floats.
fn ordered(value: f64) -> u64 {
    const SIGN: u64 = 1 << 63;
    if value.is_sign_negative() { !value.to_bits() } else { value.to_bits() | SIGN }
}

/// Equal values, which Metropolis leaves, share the score of their mean rank.
fn assign(sorted: &[Ranked], quantiles: &[f32], scores: &mut [f32]) {
    let mut first = 0;
    for (rank, one) in sorted.iter().enumerate() {
        if sorted.get(rank + 1).is_some_and(|next| next.value == one.value) {
            continue;
        }
        let score = quantiles[first + rank];
        scores[one.draw] = score;
        for earlier in &sorted[first..rank] {
            scores[earlier.draw] = score;
        }
        first = rank + 1;
    }
}
