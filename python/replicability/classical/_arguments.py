"""The classical measures check their array arguments with these functions."""

from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from replicability._data import columns
from replicability._utils.errors import InputError
from replicability._utils.limits import check_size
from replicability._utils.messages import quoted
from replicability._utils.types import Floats


class Estimate(NamedTuple):
    """A study's estimate comes with its standard error."""

    value: Floats
    se: Floats

    @property
    def z(self) -> Floats:
        return self.value / self.se


def in_range[**P, R](measure: Callable[P, R]) -> Callable[P, R]:
    """An overflow on the way would give a NaN or a wrong number, so it becomes an error."""

    @wraps(measure)
    def checked(*arguments: P.args, **keywords: P.kwargs) -> R:
        try:
            with np.errstate(all="raise", under="ignore"):
                return measure(*arguments, **keywords)
        except FloatingPointError:
            raise InputError(
                f"The arguments of {measure.__name__} differ by too many orders of magnitude to "
                "compute with. Check that estimates and errors are in the same units."
            ) from None

    return checked


def elementwise[**P, R](measure: Callable[P, R]) -> Callable[P, R]:
    """The measure is `in_range`, and all its arguments must broadcast against one another."""
    guarded = in_range(measure)

    @wraps(measure)
    def checked(*arguments: P.args, **keywords: P.kwargs) -> R:
        check_broadcast(measure.__name__, *arguments, *keywords.values())
        return guarded(*arguments, **keywords)

    return checked


def check_broadcast(measure: str, *arguments: Any) -> None:
    """The arguments must have matching indexes and shapes, and give a result of a sane size."""
    common_index(*arguments)
    try:
        shapes = [np.shape(values) for values in arguments]
    except ValueError:
        raise InputError(
            f"An argument of {measure} has rows of different lengths. Fill the gaps with NaN."
        ) from None
    try:
        size = np.prod(np.broadcast_shapes(*shapes), dtype=float)
    except ValueError:
        raise InputError(
            f"The arguments of {measure} have the shapes "
            f"{', '.join(str(shape) for shape in shapes if shape)}. Give each one value, or "
            "one for every finding."
        ) from None
    check_size(size, "The result", "Is one argument a column and another a row?")


def common_index(*arguments: Any) -> pd.Index | None:
    """Arrays are matched by position, so labelled ones must agree."""
    labelled = [a for a in arguments if isinstance(a, pd.Series | pd.DataFrame)]
    for other in labelled[1:]:
        if not all(a.equals(b) for a, b in zip(labelled[0].axes, other.axes, strict=False)):
            raise InputError("The arguments have different indexes. Align them, or pass arrays.")
    return labelled[0].index if labelled else None


def within(name: str, values: ArrayLike, low: float, high: float, closed: bool = False) -> Floats:
    """The values must be NaN, or finite and between `low` and `high`. `closed` admits the ends."""
    array = _numbers(name, values)
    outside = (array < low) | (array > high) if closed else (array <= low) | (array >= high)
    wrong = outside | np.isinf(array)
    if wrong.any():
        first = np.argmax(wrong)
        raise InputError(
            f"{name} must be {_range_in_words(low, high, closed)}, not {array.flat[first]:g}"
            f"{place(values, first)}."
        )
    return array


def _numbers(name: str, values: ArrayLike) -> Floats:
    try:
        if isinstance(values, pd.Series):
            return columns.numbers(values)
        if np.iscomplexobj(values):
            raise TypeError("Complex ones are not supported.")
        return np.asarray(values, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers. {error}") from None


def _range_in_words(low: float, high: float, closed: bool) -> str:
    if np.isinf(low):
        return "finite"
    from_below = f"at least {low:g}" if closed else f"above {low:g}"
    if np.isinf(high):
        return f"finite and {from_below}"
    from_above = f"at most {high:g}" if closed else f"below {high:g}"
    return f"{from_below} and {from_above}"


def place(values: Any, position: Any) -> str:
    """A flat position is named for a message, by its label if it has one. A scalar has none."""
    if isinstance(values, pd.Series):
        return f" ({columns.place(values, position)})"
    index = np.unravel_index(position, np.shape(values))
    return f" (at {quoted(index if len(index) > 1 else index[0])})" if index else ""


def finite(name: str, values: ArrayLike) -> Floats:
    return within(name, values, -np.inf, np.inf)


def positive(name: str, values: ArrayLike) -> Floats:
    return within(name, values, 0, np.inf)


def at_least(name: str, values: ArrayLike, low: float) -> Floats:
    return within(name, values, low, np.inf, closed=True)


def share(name: str, values: ArrayLike, closed: bool = False) -> Floats:
    return within(name, values, 0, 1, closed)


def estimate(name: str, value: ArrayLike, se: ArrayLike) -> Estimate:
    """The arguments called `<name>` and `se_<name>` are checked together."""
    return Estimate(finite(name, value), positive(f"se_{name}", se))


def critical(alpha: ArrayLike) -> Floats:
    """A two-sided test at `alpha` is significant beyond this z."""
    return -special.ndtri(share("alpha", alpha) / 2)


def interval_z(confidence: ArrayLike) -> Floats:
    """A central normal interval reaches this many standard errors to either side."""
    return -special.ndtri((1 - share("confidence", confidence)) / 2)
