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

    /// Adds N blocks, whose counts stand side by side.
    #[inline(always)]
    pub fn add<const N: usize>(&mut self, counts: &[[u32; N]]) {
        self.blocks += N as u32;
        for ((hits, square), x) in self.hits.iter_mut().zip(&mut self.squares).zip(counts) {
            *hits += x.iter().sum::<u32>();
            *square += dot(x, x);
        }
        let (head, cond) = self.products.split_at_mut(self.conditions.len());
        for ((product, x), &condition) in head.iter_mut().zip(counts).zip(&self.conditions) {
            *product += dot(x, &counts[condition]);
        }
        let given = &counts[self.query.cond_conditions()];
        let width = given.len().max(1);
        for (products, row) in cond.chunks_mut(width).zip(counts[head.len()..].chunks(width)) {
            for ((product, x), d) in products.iter_mut().zip(row).zip(given) {
                *product += dot(x, d);
            }
        }
    }

    #[inline(always)]
    fn met(&self, entry: usize) -> Met {
        Met::new(self.hits[entry], self.squares[entry] as f64)
    }

    /// The largest error of a share that has no condition, among the table's first `entries`.
    #[inline(always)]
    pub fn worst_mcse(&self, entries: usize) -> f64 {
        let judged = self.conditions.iter().take(entries);
        let unconditional = judged.enumerate().filter(|&(_, &given)| given == Query::DRAWS);
        let (all, factor) = (self.met(Query::DRAWS), self.block_factor());
        let mut worst: f64 = 0.0;
        for (entry, _) in unconditional {
            let (squares, products) = (self.squares[entry] as f64, self.products[entry] as f64);
            worst =
                worst.max(variance(Hits::new(self.hits[entry], squares, products), all, factor));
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
                let hits = Hits::new(sum, *square as f64, *product as f64);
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

#[inline(always)]
fn dot<const N: usize>(x: &[u32; N], y: &[u32; N]) -> u64 {
    x.iter().zip(y).map(|(&x, &y)| u64::from(x) * u64::from(y)).sum()
}

/// The sums over the blocks of x, the number of draws with an event.
#[derive(Clone, Copy)]
pub struct Hits {
    sum: f64,
    squares: f64,
    /// Of x times d.
    products: f64,
}

impl Hits {
    #[inline(always)]
    pub fn new(sum: u32, squares: f64, products: f64) -> Self {
        Self { sum: sum.into(), squares, products }
    }
}

/// The sums over the blocks of d, the number of draws that met the event's condition.
#[derive(Clone, Copy)]
pub struct Met {
    sum: f64,
    squares: f64,
    /// One over `sum`, and over `sum + 2`. Many events share a condition, and division is slow.
    inverse: f64,
    smoothed_inverse: f64,
}

impl Met {
    #[inline(always)]
    pub fn new(sum: u32, squares: f64) -> Self {
        let sum = f64::from(sum);
        Self { sum, squares, inverse: sum.recip(), smoothed_inverse: (sum + 2.0).recip() }
    }
}

/// Equation 36, and the root of `variance`. Both are NaN if no draw met the condition.
#[inline(always)]
pub fn share_and_mcse(hits: Hits, met: Met, block_factor: f64) -> (f64, f64) {
    let mcse = variance(hits, met, block_factor).sqrt();
    (hits.sum / met.sum, if met.sum == 0.0 { f64::NAN } else { mcse })
}

/// The larger of equations 37 and 38, so that a share of 0 or 1 keeps an error.
#[inline(always)]
fn variance(hits: Hits, met: Met, block_factor: f64) -> f64 {
    let share = hits.sum / met.sum;
    let scatter = hits.squares - 2.0 * share * hits.products + share * share * met.squares;
    let smoothed = (hits.sum + 1.0) * met.smoothed_inverse;
    (block_factor * scatter * met.inverse).max(smoothed * (1.0 - smoothed)) * met.inverse
}
