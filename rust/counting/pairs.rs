//! How often two studies pass eps with the same sign.

/// A count of draws for each pair of different studies.
pub struct Pairs {
    studies: usize,
    /// In the order of `Pairs::each`.
    counts: Vec<u32>,
}

impl Pairs {
    pub fn new(studies: usize) -> Self {
        Self { studies, counts: vec![0; studies * studies.saturating_sub(1) / 2] }
    }

    /// Counts 64 draws. `pos` and `neg` start with a word for each study.
    #[inline(always)]
    pub fn add(&mut self, pos: &[u64], neg: &[u64]) {
        let mut rows = &mut self.counts[..];
        for later in 1..self.studies {
            let row;
            (row, rows) = rows.split_at_mut(later);
            for ((count, earlier_pos), earlier_neg) in row.iter_mut().zip(pos).zip(neg) {
                *count += (earlier_pos & pos[later] | earlier_neg & neg[later]).count_ones();
            }
        }
    }

    /// Every pair of positions once, with its count.
    pub fn each(&self) -> impl Iterator<Item = ((usize, usize), u32)> {
        let pairs = (1..self.studies).flat_map(|later| (0..later).map(move |other| (later, other)));
        pairs.zip(self.counts.iter().copied())
    }
}
