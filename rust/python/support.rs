//! What every binding needs: checks of its arguments, the instruction set, and Ctrl-C.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::time::Duration;

use numpy::{PyArray1, PyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::simd;

pyo3::import_exception!(replicability._utils.errors, InputError);

/// Ctrl-C then seems immediate, and the waiting thread costs nothing.
const SIGNAL_CHECKS: Duration = Duration::from_millis(50);

pub type Vector<'py, T> = Bound<'py, PyArray1<T>>;
pub type Matrix<'py, T> = Bound<'py, PyArray2<T>>;

/// Python has already checked the user's input, so a failure here is a bug.
pub fn require(condition: bool, what: &str) -> PyResult<()> {
    if condition { Ok(()) } else { Err(PyValueError::new_err(format!("Expected {what}."))) }
}

/// The entries of each triplet, from `Studies.starts`.
pub fn spans(starts: &[i64], entries: usize) -> PyResult<Vec<Range<usize>>> {
    let in_range = |&start: &i64| usize::try_from(start).is_ok_and(|start| start <= entries);
    require(starts.is_sorted() && starts.iter().all(in_range), "ascending starts of triplets")?;
    Ok(starts.windows(2).map(|pair| pair[0] as usize..pair[1] as usize).collect())
}

pub fn level() -> PyResult<fearless_simd::Level> {
    simd::selected().map_err(InputError::new_err)
}

/// Runs `work` without the GIL, and raises its flag when a signal such as Ctrl-C arrives.
pub fn interruptible<R: Send>(
    py: Python,
    work: impl FnOnce(&AtomicBool) -> R + Send,
) -> PyResult<R> {
    let cancelled = AtomicBool::new(false);
    py.detach(|| {
        std::thread::scope(|scope| {
            let (sender, receiver) = mpsc::channel();
            let flag = &cancelled;
            std::thread::Builder::new()
                .spawn_scoped(scope, move || sender.send(work(flag)).is_ok())?;
            loop {
                match receiver.recv_timeout(SIGNAL_CHECKS) {
                    Ok(result) => return Ok(result),
                    Err(mpsc::RecvTimeoutError::Timeout) => Python::attach(|py| py.check_signals())
                        .inspect_err(|_| cancelled.store(true, Ordering::Relaxed))?,
                    Err(error) => return Err(PyValueError::new_err(error.to_string())),
                }
            }
        })
    })
}
