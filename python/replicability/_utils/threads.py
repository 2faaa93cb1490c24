"""`n_jobs` decides how many threads a call uses."""

from functools import cache
from numbers import Integral
from typing import Any

from replicability._core import usable_cores
from replicability._utils.errors import InputError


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
