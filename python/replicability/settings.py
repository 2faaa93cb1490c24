"""Checks of the settings that several entry points share, and the stated limits."""

import difflib
from collections.abc import Iterable, Sequence
from functools import cache
from numbers import Integral, Real
from typing import Any, TypeAlias

import joblib
import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
Seed: TypeAlias = int | np.random.RandomState | np.random.Generator | None

MAX_STUDIES = 5_000
MAX_ROWS = 200_000_000
"""Of a table that is held in memory."""
MAX_THRESHOLDS = 1_000
MAX_VALUES = 250_000_000
"""The most numbers in one result, or in the draws of one fit: 2 GB."""
SURE = 0.95
"""The probability from which a summary says that something holds."""
MIN_MCSE = 1e-4


def check_size(values: float, what: str, remedy: str) -> None:
    if values > MAX_VALUES:
        raise ValueError(
            f"{what} would hold {values:,.0f} numbers; the limit is {MAX_VALUES:,}. {remedy}"
        )


def check_rows(rows: int, what: object) -> None:
    if rows > MAX_ROWS:
        raise ValueError(
            f"{what} has over {MAX_ROWS:,} rows, the limit for a table in memory. Reduce each "
            "study to an estimate and its error, or score a batch in parts (--stream)."
        )


def check_choice(name: str, value: Any, choices: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {listing(choices, 40)}, not {value!r}.")
    return value


def check_eps(eps: Any, most: int = MAX_THRESHOLDS) -> Floats:
    """One threshold as a 0-d array, or several as a 1-d array."""
    if eps is None:
        raise ValueError(
            "eps is missing. Give the smallest effect that matters in practice, in the units of "
            "the effect; it is a judgement, so there is no default."
        )
    values = np.asarray(eps)
    if values.dtype.kind not in "iuf" or values.ndim > 1 or values.size == 0:
        raise ValueError(f"eps must be a number or a list of numbers, not {eps!r}.")
    if values.size > most:
        raise ValueError(
            f"eps has {values.size:,} values; the limit is {most:,}. To give each triplet its own, "
            "pass a column's name, or a Series indexed by triplet."
        )
    wrong = ~np.isfinite(values) | (values < 0)
    if wrong.any():
        raise ValueError(f"eps must be finite and not negative, not {values[wrong][0]}.")
    return values.astype(np.float64)


def check_k(k: Any, studies: int) -> Ints:
    """One k as a 0-d array, or several as an ascending 1-d array; None is every k."""
    if k is None or (isinstance(k, str) and k == "all"):
        return np.arange(2, studies + 1)
    values = np.asarray(k)
    if values.dtype.kind not in "iu" or values.ndim > 1 or values.size == 0:
        raise ValueError(f"k must be a whole number, a list of them or 'all', not {k!r}.")
    wrong = (values < 2) | (values > studies)
    if wrong.any():
        raise ValueError(
            f"k must be between 2 and the number of usable studies, {studies}, "
            f"not {values[wrong][0]}."
        )
    return (np.unique(values) if values.ndim else values).astype(np.int64)


def majority(studies: Any) -> Any:
    return studies // 2 + 1


def check_mcse(mcse: Any) -> float:
    if not isinstance(mcse, Real) or not MIN_MCSE <= float(mcse) <= 0.5:
        raise ValueError(f"mcse must be a number from {MIN_MCSE} to 0.5, not {mcse!r}.")
    return float(mcse)


@cache
def _cores() -> int:
    """Counting them reads several files, which takes longer than a small job."""
    return int(joblib.cpu_count())


def thread_count(n_jobs: Any) -> int:
    """None and -1 are every core that this process may use, -2 all but one, and so on."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or int(n_jobs) == 0):
        raise ValueError(f"n_jobs must be None or a whole number other than 0, not {n_jobs!r}.")
    jobs = -1 if n_jobs is None else int(n_jobs)
    cores = _cores()
    return min(jobs, 4 * cores) if jobs > 0 else max(cores + 1 + jobs, 1)


def draw_seed(random_state: Any) -> int:
    """A well-mixed 63-bit seed."""
    try:
        if isinstance(random_state, np.random.RandomState):
            random_state = random_state.randint(2**31, size=4)
        return int(np.random.default_rng(random_state).integers(2**63))
    except (TypeError, ValueError):
        raise ValueError(
            "random_state must be None, a whole number from 0 up or a NumPy generator, "
            f"not {random_state!r}."
        ) from None


def short(value: float) -> str:
    """Three significant digits, with 5000 as 5000."""
    return f"{float(f'{value:.3g}'):g}"


def listing(items: Iterable[Any], most: int = 12) -> str:
    names = list(items)
    shown = ", ".join(map(quoted, names[:most]))
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")


def quoted(label: Any) -> str:
    if isinstance(label, tuple):
        return f"({listing(label)})"
    return repr(label.item() if isinstance(label, np.generic) else label)


def suggestion(name: Any, candidates: Iterable[Any]) -> str:
    """A sentence naming the closest candidate, with a leading space; empty if none is close."""
    folded = {str(candidate).casefold(): candidate for candidate in candidates}
    close = difflib.get_close_matches(str(name).casefold(), folded, n=1)
    return f" Did you mean {quoted(folded[close[0]])}?" if close else ""
