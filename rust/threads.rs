//! Worker threads that live for one call, so that a forked process inherits no dead pool.

use rayon::prelude::*;

/// `work` for each job in `0..jobs`, in order, on at most `threads` threads.
pub fn map<R: Send>(threads: usize, jobs: usize, work: impl Fn(usize) -> R + Sync) -> Vec<R> {
    let threads = threads.min(jobs);
    let pool = (threads > 1).then(|| rayon::ThreadPoolBuilder::new().num_threads(threads).build());
    match pool {
        Some(Ok(pool)) => pool.install(|| (0..jobs).into_par_iter().map(&work).collect()),
        // Results never depend on the threads, so a system that refuses more only costs time.
        _ => (0..jobs).map(work).collect(),
    }
}
