//! Worker threads that live for one call, so that a forked process inherits no dead pool.

use rayon::prelude::*;

/// `work` for each job in `0..jobs`, in order, on at most `threads` threads.
pub fn map<R: Send>(threads: usize, jobs: usize, work: impl Fn(usize) -> R + Sync) -> Vec<R> {
    each(threads, (0..jobs).collect(), work)
}

/// As `map`, for jobs that bring something of their own, such as a part of the result to fill.
pub fn each<J: Send, R: Send>(
    threads: usize,
    jobs: Vec<J>,
    work: impl Fn(J) -> R + Sync,
) -> Vec<R> {
    let threads = threads.min(jobs.len());
    let pool = (threads > 1).then(|| rayon::ThreadPoolBuilder::new().num_threads(threads).build());
    match pool {
        Some(Ok(pool)) => pool.install(|| jobs.into_par_iter().map(&work).collect()),
        // Results never depend on the threads, so a system that refuses more only costs time.
        _ => jobs.into_iter().map(work).collect(),
    }
}
