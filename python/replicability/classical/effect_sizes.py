"""An `estimate` and its `se` from what spreadsheets hold.

Each function returns a data frame, with the index of any Series that it was given, ready to join
a table and go to an estimator with `outcome="estimate", se="se"`. eps is then on the estimate's
scale. A study that carries no information about the effect gets NaN.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from replicability._utils.errors import InputError
from replicability._utils.types import Floats
from replicability.classical._arguments import (
    at_least,
    common_index,
    elementwise,
    finite,
    interval_z,
    place,
    positive,
    within,
)


def _table(estimate: Any, se: Any, *given: Any) -> pd.DataFrame:
    estimate, se = np.broadcast_arrays(np.atleast_1d(estimate), se)
    table = pd.DataFrame({"estimate": estimate, "se": se}, common_index(*given))
    return table.where((table["se"] > 0) & np.isfinite(table["estimate"]))


def _groups(*given: ArrayLike) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    mean1, sd1, n1, mean2, sd2, n2 = given
    difference = finite("mean1", mean1) - finite("mean2", mean2)
    spreads = at_least("sd1", sd1, 0), at_least("sd2", sd2, 0)
    return difference, *spreads, at_least("n1", n1, 2), at_least("n2", n2, 2)


@elementwise
def mean_difference(
    mean1: ArrayLike, sd1: ArrayLike, n1: ArrayLike, mean2: ArrayLike, sd2: ArrayLike, n2: ArrayLike
) -> pd.DataFrame:
    """mean1 - mean2, with the variance sd1^2 / n1 + sd2^2 / n2."""
    given = mean1, sd1, n1, mean2, sd2, n2
    difference, s1, s2, a, b = _groups(*given)
    return _table(difference, np.hypot(s1 / np.sqrt(a), s2 / np.sqrt(b)), *given)


@elementwise
def hedges_g(
    mean1: ArrayLike, sd1: ArrayLike, n1: ArrayLike, mean2: ArrayLike, sd2: ArrayLike, n2: ArrayLike
) -> pd.DataFrame:
    """The standardised mean difference, with the exact bias correction of Hedges (1981).

    Its variance is 1 / n1 + 1 / n2 + g^2 / (2 (n1 + n2)).
    """
    given = mean1, sd1, n1, mean2, sd2, n2
    difference, s1, s2, a, b = _groups(*given)
    df = a + b - 2
    pooled = np.hypot(s1 * np.sqrt((a - 1) / df), s2 * np.sqrt((b - 1) / df))
    correction = special.poch((df - 1) / 2, 0.5) / np.sqrt(df / 2)
    g = correction * difference / np.where(pooled > 0, pooled, np.nan)
    return _table(g, np.sqrt(1 / a + 1 / b + g * g / (2 * (a + b))), *given)


@elementwise
def fisher_z(r: ArrayLike, n: ArrayLike) -> pd.DataFrame:
    """atanh of a correlation, with the variance 1 / (n - 3).

    Examples
    --------
    >>> fisher_z(0.5, 28).round(3)
       estimate   se
    0     0.549  0.2
    """
    z, size = np.arctanh(within("r", r, -1, 1)), within("n", n, 3, np.inf)
    return _table(z, 1 / np.sqrt(size - 3), r, n)


def _cells(*given: ArrayLike) -> list[Floats]:
    """Events and non-events of each group, with a half added to all four if any is 0."""
    cells = []
    for group, (events, total) in enumerate((given[:2], given[2:]), 1):
        count, size = at_least(f"events{group}", events, 0), positive(f"n{group}", total)
        if np.any(over := count > size):
            where = place(events, np.argmax(over)) if count.ndim else ""
            raise InputError(
                f"events{group} exceeds n{group}{where}. Give each group's events and its size."
            )
        cells += [count, size - count]
    a, b, c, d = cells
    # With no events, or nothing else, in both groups, the half alone would make the estimate.
    half = np.where((a + c == 0) | (b + d == 0), np.nan, 0.5 * (a * b * c * d == 0))
    return [cell + half for cell in cells]


@elementwise
def log_odds_ratio(
    events1: ArrayLike, n1: ArrayLike, events2: ArrayLike, n2: ArrayLike
) -> pd.DataFrame:
    """log(a d / (b c)) of the 2 x 2 table, with the variance 1/a + 1/b + 1/c + 1/d.

    As for the other measures of counts, a half is added to every cell if one is 0, and a study in
    which both groups have no events, or only events, is NaN.
    """
    a, b, c, d = _cells(*(given := (events1, n1, events2, n2)))
    return _table(np.log(a * d / (b * c)), np.sqrt(1 / a + 1 / b + 1 / c + 1 / d), *given)


@elementwise
def log_risk_ratio(
    events1: ArrayLike, n1: ArrayLike, events2: ArrayLike, n2: ArrayLike
) -> pd.DataFrame:
    """log(p1 / p2), with the variance 1/events1 - 1/n1 + 1/events2 - 1/n2."""
    a, b, c, d = _cells(*(given := (events1, n1, events2, n2)))
    variance = b / (a * (a + b)) + d / (c * (c + d))
    return _table(np.log(a / (a + b) * (c + d) / c), np.sqrt(variance), *given)


@elementwise
def risk_difference(
    events1: ArrayLike, n1: ArrayLike, events2: ArrayLike, n2: ArrayLike
) -> pd.DataFrame:
    """p1 - p2, with the variance p1 (1 - p1) / n1 + p2 (1 - p2) / n2."""
    a, b, c, d = _cells(*(given := (events1, n1, events2, n2)))
    variance = a * b / (a + b) ** 3 + c * d / (c + d) ** 3
    return _table(a / (a + b) - c / (c + d), np.sqrt(variance), *given)


@elementwise
def log_ratio(
    ratio: ArrayLike, lower: ArrayLike, upper: ArrayLike, *, confidence: ArrayLike = 0.95
) -> pd.DataFrame:
    """The log of an odds, risk or hazard ratio, with se = log(upper / lower) / (2 z)."""
    centre, low, high = positive("ratio", ratio), positive("lower", lower), positive("upper", upper)
    if np.any(wrong := (centre < low) | (centre > high) | (low >= high)):
        where = place(ratio, np.argmax(wrong)) if centre.ndim else ""
        raise InputError(
            f"The interval does not surround the ratio{where}. "
            "Give the ratio, its lower bound and its upper bound, in that order."
        )
    se = np.log(high / low) / (2 * interval_z(confidence))
    return _table(np.log(centre), se, ratio, lower, upper)
