"""`n_jobs` decides how many threads a call uses."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from numbers import Integral
from typing import Any

import threadpoolctl

from replicability._core import usable_cores
from replicability._utils.errors import InputError

MOST_AHEAD = 4
"""Each job that is done ahead holds its memory until its result is taken."""


@cache
def _cores() -> int:
    """Counting them reads several files, which takes longer than a small job."""
    return usable_cores()


def thread_count(n_jobs: Any) -> int:
    """None and -1 are every core that this process may use, -2 all but one, and so on."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or int(n_jobs) == 0):
        raise InputError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}.")
    jobs = -1 if n_jobs is None else int(n_jobs)
    cores = _cores()
    return min(jobs, 4 * cores) if jobs > 0 else max(cores + 1 + jobs, 1)


def ahead[Result](
    jobs: Iterable[Callable[[], Result]], threads: int, most: int = MOST_AHEAD
) -> Generator[Result]:
    """The jobs' results come in order, while other threads do the next few."""
    if threads == 1:
        yield from (job() for job in jobs)
        return
    pending: deque[Future[Result]] = deque()
    workers, caller = min(threads, most), threading.current_thread()
    pool = ThreadPoolExecutor(workers)
    try:
        for job in jobs:
            pending.append(pool.submit(job))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        # The garbage collector may end up here on a worker, which cannot wait for itself.
        pool.shutdown(wait=threading.current_thread() is caller, cancel_futures=True)


_LIMITED = threading.Semaphore()
"""One caller at a time sets the limit, so that each restores what it found."""


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """On small matrices, BLAS threads that wait for a busy core cost ten times the work itself.

    The limit holds for the whole process, and is lifted on leaving.
    """
    if not _LIMITED.acquire(blocking=False):
        yield
        return
    try:
        # SciPy brings a BLAS of its own, which must be loaded to be found.
        import_module("scipy.linalg")
        with threadpoolctl.threadpool_limits(1, "blas"):
            yield
    finally:
        _LIMITED.release()
