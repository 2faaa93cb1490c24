//! The choice of instruction set, and arithmetic on sixteen lanes.

pub mod math;
pub mod random;
pub mod variates;

use fearless_simd::{Level, f32x16};

/// The same on every instruction set, so that a seed means the same chains everywhere.
pub const LANES: usize = 16;
pub type Lanes<S> = f32x16<S>;

/// In bytes.
pub const CACHE_LINE: usize = 64;

const OVERRIDE: &str = "REPLICABILITY_SIMD";

/// The instruction sets that this CPU runs, fastest first.
pub fn available() -> Vec<(&'static str, Level)> {
    let best = Level::new();
    let candidates = [
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        ("avx512", best.as_avx512().map(Level::Avx512)),
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        ("avx2", best.as_avx2().map(Level::Avx2)),
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        ("sse4.2", best.as_sse4_2().map(Level::Sse4_2)),
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        ("sse2", best.as_sse2().map(Level::Sse2)),
        #[cfg(target_arch = "aarch64")]
        ("neon", best.as_neon().map(Level::Neon)),
        #[cfg(test)]
        ("portable", Some(Level::fallback())),
        #[cfg(not(any(test, target_arch = "x86_64", target_arch = "aarch64")))]
        ("portable", Some(Level::baseline())),
    ];
    candidates.into_iter().filter_map(|(name, level)| Some((name, level?))).collect()
}

/// The fastest instruction set, or the one that the environment names.
pub fn selected() -> Result<Level, String> {
    let levels = available();
    let wanted = std::env::var(OVERRIDE).unwrap_or_default();
    let found = levels.iter().find(|(name, _)| wanted.is_empty() || *name == wanted);
    found.map(|&(_, level)| level).ok_or_else(|| {
        let names: Vec<_> = levels.iter().map(|(name, _)| *name).collect();
        format!("{OVERRIDE} is {wanted:?}; unset it or choose from: {}.", names.join(", "))
    })
}

/// Asks for `values[index]` to be brought into the cache. The index may lie past the end.
#[inline(always)]
#[allow(unsafe_code, unused_variables)]
pub fn prefetch<T>(values: &[T], index: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 CPU has the instruction, and it neither reads nor faults.
    unsafe {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T1>(values.as_ptr().wrapping_add(index).cast());
    }
}

#[inline(always)]
pub fn prefetch_all<T>(values: &[T]) {
    (0..values.len())
        .step_by(CACHE_LINE / size_of::<T>())
        .for_each(|index| prefetch(values, index));
}
