"""These effect sizes come from counts of events, and from published ratios."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from replicability._utils.errors import InputError
from replicability._utils.measures import CELLS
from replicability._utils.types import Floats
from replicability.classical._arguments import at_least, elementwise, interval_z, place, positive
from replicability.classical.effect_sizes._table import as_table, relabelled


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


def _counts(number: int | str, events: ArrayLike, n: ArrayLike) -> _Counts:
    count, size = at_least(f"events{number}", events, 0), positive(f"n{number}", n)
    if np.any(over := count > size):
        where = place(events, np.argmax(over)) if count.ndim else ""
        raise InputError(
            f"events{number} exceeds n{number}{where}. Give each group's events and its size"
            f"{', or use the effect that ends in -from-cells (_from_cells)' if number else ''}."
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
    return as_table(np.log(odds_ratio), np.sqrt(variance), events1, n1, events2, n2)


@elementwise
def log_risk_ratio(
    events1: ArrayLike, n1: ArrayLike, events2: ArrayLike, n2: ArrayLike
) -> pd.DataFrame:
    """The risks give log(p1 / p2), with the variance 1/events1 - 1/n1 + 1/events2 - 1/n2."""
    first, second = _two_by_two(events1, n1, events2, n2)
    variance = sum(group.others / (group.events * group.n) for group in (first, second))
    return as_table(np.log(first.risk / second.risk), np.sqrt(variance), events1, n1, events2, n2)


@elementwise
def risk_difference(
    events1: ArrayLike, n1: ArrayLike, events2: ArrayLike, n2: ArrayLike
) -> pd.DataFrame:
    """The risks give p1 - p2, with the variance p1 (1 - p1) / n1 + p2 (1 - p2) / n2."""
    first, second = _two_by_two(events1, n1, events2, n2)
    variance = sum(group.events * group.others / group.n**3 for group in (first, second))
    return as_table(first.risk - second.risk, np.sqrt(variance), events1, n1, events2, n2)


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
    return as_table(np.log(centre), se, ratio, lower, upper)


def with_sizes(*cells: ArrayLike) -> tuple[Any, ...]:
    """The four cells become each group's events and size, and a Series keeps its index."""
    a, b, c, d = (at_least(name, cell, 0) for name, cell in zip(CELLS, cells, strict=True))
    return cells[0], a + b, cells[2], c + d


@elementwise
def log_odds_ratio_from_cells(
    events1: ArrayLike, others1: ArrayLike, events2: ArrayLike, others2: ArrayLike
) -> pd.DataFrame:
    """This is `log_odds_ratio` of a table's four cells: each group's events and non-events."""
    cells = events1, others1, events2, others2
    return relabelled(log_odds_ratio(*with_sizes(*cells)), *cells)


@elementwise
def log_risk_ratio_from_cells(
    events1: ArrayLike, others1: ArrayLike, events2: ArrayLike, others2: ArrayLike
) -> pd.DataFrame:
    """This is `log_risk_ratio` of a table's four cells: each group's events and non-events."""
    cells = events1, others1, events2, others2
    return relabelled(log_risk_ratio(*with_sizes(*cells)), *cells)


@elementwise
def risk_difference_from_cells(
    events1: ArrayLike, others1: ArrayLike, events2: ArrayLike, others2: ArrayLike
) -> pd.DataFrame:
    """This is `risk_difference` of a table's four cells: each group's events and non-events."""
    cells = events1, others1, events2, others2
    return relabelled(risk_difference(*with_sizes(*cells)), *cells)


def _one_group(events: ArrayLike, n: ArrayLike) -> _Counts:
    """A half is added to both cells if either is 0."""
    group = _counts("", events, n)
    added = 0.5 * (np.minimum(*group) == 0)
    return _Counts(group.events + added, group.others + added)


@elementwise
def proportion(events: ArrayLike, n: ArrayLike) -> pd.DataFrame:
    """One group's share p of events has the variance p (1 - p) / n.

    A half is added to the events and to the others if either is 0. Near 0 or 1,
    `logit_proportion` is closer to normal.
    """
    group = _one_group(events, n)
    return as_table(group.risk, np.sqrt(group.events * group.others / group.n**3), events, n)


@elementwise
def logit_proportion(events: ArrayLike, n: ArrayLike) -> pd.DataFrame:
    """The log odds of a `proportion` have the variance 1/events + 1/(n - events)."""
    group = _one_group(events, n)
    variance = 1 / group.events + 1 / group.others
    return as_table(np.log(group.events / group.others), np.sqrt(variance), events, n)


def _some_events(events: ArrayLike) -> Floats:
    count = at_least("events", events, 0)
    return np.where(count == 0, 0.5, count)


@elementwise
def rate(events: ArrayLike, time: ArrayLike) -> pd.DataFrame:
    """The rate events / time has the variance events / time^2. No events count as a half."""
    count, exposure = _some_events(events), positive("time", time)
    return as_table(count / exposure, np.sqrt(count) / exposure, events, time)


@elementwise
def log_rate(events: ArrayLike, time: ArrayLike) -> pd.DataFrame:
    """The log of a `rate` has the variance 1 / events."""
    count, exposure = _some_events(events), positive("time", time)
    return as_table(np.log(count / exposure), 1 / np.sqrt(count), events, time)


@elementwise
def log_rate_ratio(
    events1: ArrayLike, time1: ArrayLike, events2: ArrayLike, time2: ArrayLike
) -> pd.DataFrame:
    """Two rates give log(rate1 / rate2), with the variance 1/events1 + 1/events2.

    A half is added to both counts if one is 0. A study without any event is NaN.
    """
    first, second = at_least("events1", events1, 0), at_least("events2", events2, 0)
    added = np.where(first + second == 0, np.nan, 0.5 * (np.minimum(first, second) == 0))
    first, second = first + added, second + added
    ratio = (first / positive("time1", time1)) / (second / positive("time2", time2))
    se = np.sqrt(1 / first + 1 / second)
    return as_table(np.log(ratio), se, events1, time1, events2, time2)
