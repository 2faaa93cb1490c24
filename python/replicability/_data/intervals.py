"""An interval gives a standard error only if it is about symmetric around its estimate."""

from collections.abc import Callable, Collection

import numpy as np
from numpy.typing import NDArray

from replicability._utils.allow import refuse
from replicability._utils.types import Floats

LOPSIDED = 2.5
"""One arm is this many times the other. Exact intervals from a single event reach about 2."""
TOLERATED_SHARE = 0.05
"""Among many rows, a few sparse ones have such intervals honestly."""
MOST_DECIMALS = 6


def lopsided(estimate: Floats, lower: Floats, upper: Floats, *, log: bool) -> NDArray[np.bool_]:
    """Marks the intervals that no rounding of their numbers explains. Ratios need `log`."""

    def ends(values: Floats) -> tuple[Floats, Floats]:
        least, most = values - rounding, values + rounding
        return (np.log(np.maximum(least, 0)), np.log(most)) if log else (least, most)

    rounding = np.minimum.reduce([_rounding(values) for values in (estimate, lower, upper)])
    with np.errstate(divide="ignore", invalid="ignore"):
        (least_low, most_low), (least, most), (least_high, most_high) = map(
            ends, (lower, estimate, upper)
        )
        long_above = least_high - most > LOPSIDED * (most - least_low)
        long_below = least - most_low > LOPSIDED * (most_high - least)
    return long_above | long_below


def _rounding(values: Floats) -> Floats:
    """Half a unit of the last decimal, of which there is taken to be at least one."""
    half = np.zeros(len(values))
    for decimals in range(MOST_DECIMALS, 0, -1):
        half[np.round(values, decimals) == values] = 0.5 * 10.0**-decimals
    return half


def check_intervals(
    estimate: Floats,
    lower: Floats,
    upper: Floats,
    allow: Collection[str],
    place: Callable[[int], str],
    *,
    log: bool,
    tolerated: float = TOLERATED_SHARE,
) -> None:
    """`place` names a row by its position."""
    wrong = np.flatnonzero(lopsided(estimate, lower, upper, log=log))
    if len(wrong) <= tolerated * np.count_nonzero(~np.isnan(estimate + lower + upper)):
        return
    row = int(wrong[0])
    more = f", as are {len(wrong) - 1:,} more" if len(wrong) > 1 else ""
    refuse(
        "asymmetric-intervals",
        allow,
        f"The interval from {lower[row]:g} to {upper[row]:g} is far from symmetric about "
        f"{estimate[row]:g}{' on the log scale' if log else ''} ({place(row)}){more}, so it gives "
        "no standard error. Check for a typing error, and that the three columns share a scale.",
    )
