"""These functions check the settings that several entry points share."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from replicability._utils.errors import InputError
from replicability._utils.limits import MAX_THRESHOLDS, MIN_MCSE
from replicability._utils.messages import listing
from replicability._utils.types import Floats, Ints


def check_choice(name: str, value: Any, choices: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {listing(choices, 40)}, not {value!r}.")
    return value


def check_eps(eps: Any, most: int = MAX_THRESHOLDS) -> Floats:
    """One threshold becomes a 0-d array, and several a 1-d array."""
    if eps is None:
        raise InputError(
            "eps is missing. Give the smallest effect that matters in practice, in the units of "
            "the effect; it is a judgement, so there is no default."
        )
    values = np.asarray(eps)
    if values.dtype.kind not in "iuf" or values.ndim > 1 or values.size == 0:
        raise InputError(f"eps must be a number or a list of numbers, not {eps!r}.")
    if values.size > most:
        raise InputError(
            f"eps has {values.size:,} values; the limit is {most:,}. To give each triplet its own, "
            "pass a column's name, or a Series indexed by triplet."
        )
    wrong = ~np.isfinite(values) | (values < 0)
    if wrong.any():
        raise InputError(f"eps must be finite and not negative, not {values[wrong][0]}.")
    return values.astype(np.float64)


def check_k(k: Any, studies: int) -> Ints:
    """One k becomes a 0-d array, and several an ascending 1-d array. None is every k."""
    if k is None or (isinstance(k, str) and k == "all"):
        return np.arange(2, studies + 1)
    values = np.asarray(k)
    if values.dtype.kind not in "iu" or values.ndim > 1 or values.size == 0:
        raise InputError(f"k must be a whole number, a list of them or 'all', not {k!r}.")
    wrong = (values < 2) | (values > studies)
    if wrong.any():
        raise InputError(
            f"k must be between 2 and the number of usable studies, {studies}, "
            f"not {values[wrong][0]}."
        )
    return (np.unique(values) if values.ndim else values).astype(np.int64)


def majority(studies: Any) -> Any:
    return studies // 2 + 1


def check_mcse(mcse: Any) -> float:
    if not isinstance(mcse, Real) or not MIN_MCSE <= float(mcse) <= 0.5:
        raise InputError(f"mcse must be a number from {MIN_MCSE} to 0.5, not {mcse!r}.")
    return float(mcse)


def draw_seed(random_state: Any) -> int:
    """Any kind of `random_state` gives a well-mixed 63-bit seed."""
    try:
        if isinstance(random_state, np.random.RandomState):
            random_state = random_state.randint(2**31, size=4)
        return int(np.random.default_rng(random_state).integers(2**63))
    except TypeError, ValueError:
        raise InputError(
            "random_state must be None, a whole number from 0 up or a NumPy generator, "
            f"not {random_state!r}."
        ) from None
