"""These functions compute an `estimate` and its `se` from what spreadsheets hold.

Each function returns a data frame, with the index of any Series that it was given, ready to join
a table and go to an estimator with `outcome="estimate", se="se"`. eps is then on the estimate's
scale. A study that carries no information about the effect gets NaN.
"""

from typing import Any, NamedTuple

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

__all__ = [
    "fisher_z",
    "hedges_g",
    "log_odds_ratio",
    "log_ratio",
    "log_risk_ratio",
    "mean_difference",
    "risk_difference",
]


class _Group(NamedTuple):
    mean: Floats
    sd: Floats
    n: Floats


class _Counts(NamedTuple):
    """A group is one row of a 2 x 2 table."""

    events: Floats
    others: Floats

    @property
    def n(self) -> Floats:
        return self.events + self.others

    @property
    def risk(self) -> Floats:
        return self.events / self.n


def _table(estimate: Any, se: Any, *given: Any) -> pd.DataFrame:
    """The table takes its index from the `given` arguments. A study without an error is NaN."""
    estimate, se = np.broadcast_arrays(np.atleast_1d(estimate), se)
    if estimate.ndim > 1:
        raise InputError(
            f"The arguments have the shape {estimate.shape}. Give each as one value or one column."
        )
    table = pd.DataFrame({"estimate": estimate, "se": se}, common_index(*given))
    return table.where((table["se"] > 0) & np.isfinite(table["estimate"]))


def _group(number: int, mean: ArrayLike, sd: ArrayLike, n: ArrayLike) -> _Group:
    return _Group(
        mean=finite(f"mean{number}", mean),
        sd=at_least(f"sd{number}", sd, 0),
        n=at_least(f"n{number}", n, 2),
    )


@elementwise
def mean_difference(
    mean1: ArrayLike, sd1: ArrayLike, n1: ArrayLike, mean2: ArrayLike, sd2: ArrayLike, n2: ArrayLike
) -> pd.DataFrame:
    """The difference mean1 - mean2 has the variance sd1^2 / n1 + sd2^2 / n2."""
    first, second = _group(1, mean1, sd1, n1), _group(2, mean2, sd2, n2)
    se = np.hypot(first.sd / np.sqrt(first.n), second.sd / np.sqrt(second.n))
    return _table(first.mean - second.mean, se, mean1, sd1, n1, mean2, sd2, n2)


@elementwise
def hedges_g(
    mean1: ArrayLike, sd1: ArrayLike, n1: ArrayLike, mean2: ArrayLike, sd2: ArrayLike, n2: ArrayLike
) -> pd.DataFrame:
    """The standardised mean difference gets the exact bias correction of Hedges (1981).

    Its variance is 1 / n1 + 1 / n2 + g^2 / (2 (n1 + n2)).
    """
    first, second = _group(1, mean1, sd1, n1), _group(2, mean2, sd2, n2)
    df = first.n + second.n - 2
    pooled_sd = np.hypot(
        first.sd * np.sqrt((first.n - 1) / df), second.sd * np.sqrt((second.n - 1) / df)
    )
    # This is Gamma(df / 2) / (Gamma((df - 1) / 2) sqrt(df / 2)).
    correction = special.poch((df - 1) / 2, 0.5) / np.sqrt(df / 2)
    g = correction * (first.mean - second.mean) / np.where(pooled_sd > 0, pooled_sd, np.nan)
    variance = 1 / first.n + 1 / second.n + g**2 / (2 * (first.n + second.n))
    return _table(g, np.sqrt(variance), mean1, sd1, n1, mean2, sd2, n2)


@elementwise
def fisher_z(r: ArrayLike, n: ArrayLike) -> pd.DataFrame:
    """The atanh of a correlation has the variance 1 / (n - 3).

    Examples
    --------
    >>> fisher_z(0.5, 28).round(3)
       estimate   se
    0     0.549  0.2
    """
    z, size = np.arctanh(within("r", r, -1, 1)), within("n", n, 3, np.inf)
    return _table(z, 1 / np.sqrt(size - 3), r, n)


def _counts(number: int, events: ArrayLike, n: ArrayLike) -> _Counts:
    count, size = at_least(f"events{number}", events, 0), positive(f"n{number}", n)
    if np.any(over := count > size):
        where = place(events, np.argmax(over)) if count.ndim else ""
        raise InputError(
            f"events{number} exceeds n{number}{where}. Give each group's events and its size."
        )
    return _Counts(count, size - count)


def _two_by_two(
    events1: ArrayLike, n1: ArrayLike, events2: ArrayLike, n2: ArrayLike
) -> tuple[_Counts, _Counts]:
    """A half is added to all four cells if any is 0."""
    first, second = _counts(1, events1, n1), _counts(2, events2, n2)
    has_empty_cell = (np.minimum(*first) == 0) | (np.minimum(*second) == 0)
    # With no events, or nothing else, in both groups, the half alone would make the estimate.
    says_nothing = (first.events + second.events == 0) | (first.others + second.others == 0)
    added = np.where(says_nothing, np.nan, 0.5 * has_empty_cell)
    return (
        _Counts(first.events + added, first.others + added),
        _Counts(second.events + added, second.others + added),
    )


@elementwise
def log_odds_ratio(
    events1: ArrayLike, n1: ArrayLike, events2: ArrayLike, n2: ArrayLike
) -> pd.DataFrame:
    """A 2 x 2 table gives log(a d / (b c)), with the variance 1/a + 1/b + 1/c + 1/d.

    As for the other measures of counts, a half is added to every cell if one is 0, and a study in
    which both groups have no events, or only events, is NaN.
    """
    first, second = _two_by_two(events1, n1, events2, n2)
    odds_ratio = (first.events / first.others) / (second.events / second.others)
    variance = sum(1 / group.events + 1 / group.others for group in (first, second))
    return _table(np.log(odds_ratio), np.sqrt(variance), events1, n1, events2, n2)


@elementwise
def log_risk_ratio(
    events1: ArrayLike, n1: ArrayLike, events2: ArrayLike, n2: ArrayLike
) -> pd.DataFrame:
    """The risks give log(p1 / p2), with the variance 1/events1 - 1/n1 + 1/events2 - 1/n2."""
    first, second = _two_by_two(events1, n1, events2, n2)
    variance = sum(group.others / (group.events * group.n) for group in (first, second))
    return _table(np.log(first.risk / second.risk), np.sqrt(variance), events1, n1, events2, n2)


@elementwise
def risk_difference(
    events1: ArrayLike, n1: ArrayLike, events2: ArrayLike, n2: ArrayLike
) -> pd.DataFrame:
    """The risks give p1 - p2, with the variance p1 (1 - p1) / n1 + p2 (1 - p2) / n2."""
    first, second = _two_by_two(events1, n1, events2, n2)
    variance = sum(group.events * group.others / group.n**3 for group in (first, second))
    return _table(first.risk - second.risk, np.sqrt(variance), events1, n1, events2, n2)


@elementwise
def log_ratio(
    ratio: ArrayLike, lower: ArrayLike, upper: ArrayLike, *, confidence: ArrayLike = 0.95
) -> pd.DataFrame:
    """The log of an odds, risk or hazard ratio has se = log(upper / lower) / (2 z)."""
    centre, low, high = positive("ratio", ratio), positive("lower", lower), positive("upper", upper)
    if np.any(wrong := (centre < low) | (centre > high) | (low >= high)):
        where = place(ratio, np.argmax(wrong)) if centre.ndim else ""
        raise InputError(
            f"The interval does not surround the ratio{where}. "
            "Give the ratio, its lower bound and its upper bound, in that order."
        )
    se = np.log(high / low) / (2 * interval_z(confidence))
    return _table(np.log(centre), se, ratio, lower, upper)
