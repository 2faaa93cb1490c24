"""Checks of array arguments, at the cost of a quick pass or two each."""

from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from replicability._data import columns
from replicability._utils.errors import InputError
from replicability._utils.limits import check_size
from replicability._utils.messages import quoted
from replicability._utils.types import Floats

P = ParamSpec("P")
R = TypeVar("R")


def in_range(measure: Callable[P, R]) -> Callable[P, R]:
    """An overflow on the way would give a NaN or a wrong number, so it is an error."""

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


def elementwise(measure: Callable[P, R]) -> Callable[P, R]:
    """`in_range`, for a measure all of whose arguments broadcast against one another."""
    guarded = in_range(measure)

    @wraps(measure)
    def checked(*arguments: P.args, **keywords: P.kwargs) -> R:
        given = *arguments, *keywords.values()
        common_index(*given)
        shapes = [np.shape(values) for values in given]  # type: ignore[call-overload]
        try:
            size = np.prod(np.broadcast_shapes(*shapes), dtype=float)
        except ValueError:
            raise InputError(
                f"The arguments of {measure.__name__} have the shapes "
                f"{', '.join(str(shape) for shape in shapes if shape)}. Give each one value, or "
                "one for every finding."
            ) from None
        check_size(size, "The result", "Is one argument a column and another a row?")
        return guarded(*arguments, **keywords)

    return checked


def within(name: str, values: ArrayLike, low: float, high: float, closed: bool = False) -> Floats:
    """Floats between `low` and `high`, or NaN. `closed` admits those ends that are finite."""
    try:
        array = (
            columns.numbers(values) if isinstance(values, pd.Series) else np.asarray(values, float)
        )
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers. {error}") from None
    least = low if closed and np.isfinite(low) else np.nextafter(low, high)
    most = high if closed and np.isfinite(high) else np.nextafter(high, low)
    with np.errstate(over="ignore", invalid="ignore"):
        flat = array.ravel("K")
        # A finite sum of squares proves both infinite bounds in one pass.
        bounded = np.isfinite(flat @ flat) if high == np.inf else flat.max(initial=low) <= most
    if not (bounded and (low == -np.inf or flat.min(initial=most) >= least)):
        wrong = np.flatnonzero((array < least) | (array > most))
        if len(wrong):
            rules = ["finite"]
            rules += [f"{'at least' if closed else 'above'} {low:g}"] * int(np.isfinite(low))
            rules += [f"{'at most' if closed else 'below'} {high:g}"] * int(np.isfinite(high))
            raise InputError(
                f"{name} must be {' and '.join(rules[-2:])}, not {array.flat[wrong[0]]:g}"
                f"{place(values, wrong[0])}."
            )
    return array


def place(values: Any, position: Any) -> str:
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


def critical(alpha: ArrayLike) -> Floats:
    """The z beyond which a two-sided test at `alpha` is significant."""
    return -special.ndtri(share("alpha", alpha) / 2)


def interval_z(confidence: ArrayLike) -> Floats:
    return critical(1 - share("confidence", confidence))


def common_index(*arguments: Any) -> pd.Index | None:
    """Arrays are matched by position, so labelled ones must agree."""
    labelled = [a for a in arguments if isinstance(a, pd.Series | pd.DataFrame)]
    for other in labelled[1:]:
        if not all(a.equals(b) for a, b in zip(labelled[0].axes, other.axes, strict=False)):
            raise InputError("The arguments have different indexes. Align them, or pass arrays.")
    return labelled[0].index if labelled else None


def pair(
    original: ArrayLike, se_original: ArrayLike, replication: ArrayLike, se_replication: ArrayLike
) -> tuple[Floats, Floats, Floats, Floats]:
    return (
        finite("original", original),
        positive("se_original", se_original),
        finite("replication", replication),
        positive("se_replication", se_replication),
    )


def hypot(a: Floats, b: Floats) -> Floats:
    """Several times as fast as NumPy's, which it falls back on where a square would not fit."""
    try:
        with np.errstate(over="raise", under="raise"):
            return np.sqrt(a * a + b * b)
    except FloatingPointError:
        return np.hypot(a, b)
