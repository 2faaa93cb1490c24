//! The normal scores of one parameter's draws, from which R-hat is computed (equation 39).

/// The scores of the draws, and those of their distances from the median.
pub struct Scores<'a> {
    pub bulk: &'a mut [f32],
    pub folded: &'a mut [f32],
}

#[derive(Clone, Copy)]
struct Ranked {
    value: f64,
    draw: usize,
}

/// `order` sorts the draws, of which there is at least one. `quantiles` has a score for each rank
/// and for each point midway between two ranks.
pub fn fill(draws: &[f64], order: impl Iterator<Item = usize>, quantiles: &[f32], out: Scores) {
    let sorted: Vec<_> = order.map(|draw| Ranked { value: draws[draw], draw }).collect();
    assign(&sorted, quantiles, out.bulk);
    assign(&fold(&sorted), quantiles, out.folded);
}

/// Equal values, which Metropolis leaves, share the score of their mean rank.
fn assign(sorted: &[Ranked], quantiles: &[f32], scores: &mut [f32]) {
    let mut first = 0;
    for equal in sorted.chunk_by(|a, b| a.value == b.value) {
        let last = first + equal.len() - 1;
        for one in equal {
            scores[one.draw] = quantiles[first + last];
        }
        first = last + 1;
    }
}

/// The distances from the median, sorted. The farthest draw left is always at one of the two ends,
/// so no second sort is needed.
fn fold(sorted: &[Ranked]) -> Vec<Ranked> {
    let (mut low, mut high) = (0, sorted.len() - 1);
    let median = sorted[high / 2].value.midpoint(sorted[sorted.len() / 2].value);
    let mut folded = sorted.to_vec();
    for farthest in folded.iter_mut().rev() {
        let low_is_farther = median - sorted[low].value >= sorted[high].value - median;
        let taken = sorted[if low_is_farther { low } else { high }];
        *farthest = Ranked { value: (taken.value - median).abs(), draw: taken.draw };
        low = (low + usize::from(low_is_farther)).min(high);
        high = high.saturating_sub(usize::from(!low_is_farther)).max(low);
    }
    folded
}
