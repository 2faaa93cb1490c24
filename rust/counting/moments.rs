//! Shares of draws and their Monte Carlo errors, by batch means.
//!
//! Every share is a ratio of two counts, x / d. Its variance follows from their scatter over blocks
//! of draws (equation 37). The sums are integers, so the order in which threads bring
//! their blocks cannot change a digit.

use super::events::Query;

/// Counts are 32 bits wide.
pub const MAX_DRAWS: usize = u32::MAX as usize;

/// Whether neighbouring draws may resemble one another.
#[derive(Clone, Copy, PartialEq)]
pub enum Dependence {
    Chain,
    Independent,
}

/// Tables in the layout of a `Query`.
pub struct Shares {
    pub draws: u32,
    pub value: Vec<f64>,
    pub mcse: Vec<f64>,
}

/// Running sums over the blocks.
pub struct Moments<'a> {
    query: &'a Query,
    dependence: Dependence,
    conditions: Vec<usize>,
    blocks: u32,
    hits: Vec<u32>,
    squares: Vec<u64>,
    products: Vec<u64>,
}

impl<'a> Moments<'a> {
    pub fn new(query: &'a Query, dependence: Dependence) -> Self {
        let entries = query.cond().end;
        Self {
            query,
            dependence,
            conditions: query.conditions(),
            blocks: 0,
            hits: vec![0; entries],
            squares: vec![0; entries],
            products: vec![0; entries],
        }
    }

    #[inline(always)]
    pub fn add(&mut self, counts: &[u32]) {
        self.blocks += 1;
        for ((hits, square), &x) in self.hits.iter_mut().zip(&mut self.squares).zip(counts) {
            *hits += x;
            *square += u64::from(x) * u64::from(x);
        }
        let (head, cond) = self.products.split_at_mut(self.conditions.len());
        for ((product, &x), &condition) in head.iter_mut().zip(counts).zip(&self.conditions) {
            *product += u64::from(x) * u64::from(counts[condition]);
        }
        let given = &counts[self.query.cond_conditions()];
        let width = given.len().max(1);
        for (products, row) in cond.chunks_mut(width).zip(counts[head.len()..].chunks(width)) {
            for ((product, &x), &d) in products.iter_mut().zip(row).zip(given) {
                *product += u64::from(x) * u64::from(d);
            }
        }
    }

    #[inline(always)]
    fn met(&self, entry: usize) -> Met {
        Met { sum: self.hits[entry], squares: self.squares[entry] }
    }

    /// The largest error of a share that has no condition, among the table's first `entries`.
    #[inline(always)]
    pub fn worst_mcse(&self, entries: usize) -> f64 {
        let judged = self.conditions.iter().take(entries);
        let unconditional = judged.enumerate().filter(|&(_, &given)| given == Query::DRAWS);
        let mut worst: f64 = 0.0;
        for (entry, _) in unconditional {
            let (sum, squares) = (self.hits[entry], self.squares[entry]);
            let hits = Hits { sum, squares, products: self.products[entry] };
            worst = worst.max(variance(hits, self.met(Query::DRAWS), self.block_factor()));
        }
        worst.sqrt()
    }

    #[inline(always)]
    pub fn finish(mut self) -> Shares {
        let factor = self.block_factor();
        let given = |entry: usize| self.met(entry);
        let head: Vec<_> = self.conditions.iter().map(|&entry| given(entry)).collect();
        let cond_row: Vec<_> = self.query.cond_conditions().map(given).collect();
        let rows = std::iter::repeat_n(&cond_row, self.query.ks.len());
        // Results overwrite the sums: `cond` can be large enough for fresh memory to dominate.
        let mut start = 0;
        for row in std::iter::once(&head).chain(rows) {
            let sums = self.squares[start..].iter_mut().zip(&mut self.products[start..]);
            for (((square, product), &sum), &given) in sums.zip(&self.hits[start..]).zip(row) {
                let hits = Hits { sum, squares: *square, products: *product };
                let (share, mcse) = share_and_mcse(hits, given, factor);
                (*square, *product) = (share.to_bits(), mcse.to_bits());
            }
            start += row.len();
        }
        Shares {
            draws: self.hits[Query::DRAWS],
            value: self.squares.into_iter().map(f64::from_bits).collect(),
            mcse: self.products.into_iter().map(f64::from_bits).collect(),
        }
    }

    /// B / (B - 1) for B blocks, or 0 where the binomial error is the whole error.
    #[inline(always)]
    pub fn block_factor(&self) -> f64 {
        if self.dependence == Dependence::Chain && self.blocks > 1 {
            f64::from(self.blocks) / f64::from(self.blocks - 1)
        } else {
            0.0
        }
    }
}

/// The sums over the blocks of x, the number of draws with an event.
#[derive(Clone, Copy)]
pub struct Hits {
    pub sum: u32,
    pub squares: u64,
    /// Of x times d.
    pub products: u64,
}

/// The sums over the blocks of d, the number of draws that met the event's condition.
#[derive(Clone, Copy)]
pub struct Met {
    pub sum: u32,
    pub squares: u64,
}

/// Equation 36, and the root of `variance`. Both are NaN if no draw met the condition.
#[inline(always)]
pub fn share_and_mcse(hits: Hits, met: Met, block_factor: f64) -> (f64, f64) {
    let mcse = variance(hits, met, block_factor).sqrt();
    (f64::from(hits.sum) / f64::from(met.sum), if met.sum == 0 { f64::NAN } else { mcse })
}

/// The larger of equations 37 and 38, so that a share of 0 or 1 keeps an error.
#[inline(always)]
fn variance(hits: Hits, met: Met, block_factor: f64) -> f64 {
    let (x, d) = (f64::from(hits.sum), f64::from(met.sum));
    let share = x / d;
    let scatter = hits.squares as f64 - 2.0 * share * hits.products as f64
        + share * share * met.squares as f64;
    let smoothed = (x + 1.0) / (d + 2.0);
    (block_factor * scatter / d).max(smoothed * (1.0 - smoothed)) / d
}
