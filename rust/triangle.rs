//! Symmetric and triangular matrices are stored as their lower triangle, row after row.

#[inline(always)]
pub fn row_start(row: usize) -> usize {
    row * (row + 1) / 2
}
