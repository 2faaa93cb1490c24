"""A binary outcome gives each study the coefficient of a logistic fit.

An estimate with its error stands for a parabola through the study's log-likelihood. With the score
U and the information I at an anchor a, the estimate is a + U / I and the variance 1 / I.

A study with enough events is anchored at its own maximum, which gives the usual fit. In a sparse
study that maximum may be infinite, and its weight depends on it, which pulls any pooled effect
towards 0. Such a study is anchored at the common effect of all studies, or as near to it as its own
95% score interval allows. At an anchor of 0 this is Peto's one-step odds ratio.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from replicability import _core
from replicability._data.reductions.groups import Basis, Groups, ratio
from replicability._data.reductions.regression import (
    Estimates,
    Regression,
    design_flaws,
    first_reason,
)
from replicability._utils.types import Floats

ENOUGH = 4.0
"""A 2 x 2 table with 16 in each cell has this information, as do two arms with 8 rare events."""
SEPARATED = 1.0
"""A table with less information at its own fit has a cell of at most 1."""
Z_95 = float(special.ndtri(0.975))
LARGEST_STEP = 2.0
"""Newton's method can overshoot from further away than this, in log odds."""
NO_INFORMATION = 3e-7
"""A study with less has every row fitted at a probability of 0 or 1, but for rounding."""
MOST_STEPS = 100
PRECISE, ROUGH = 1e-6, 1e-2
"""A study's own maximum is found to the first. The estimate corrects an anchor's error."""
FEW_VALUES = 16
"""Rows are counted by the value of x, and not fitted one by one, if it has at most so many."""

Mask = NDArray[np.bool_]


class _Profile:
    """Each entry's likelihood is maximised over the other coefficients, at a slope that is given.

    A move starts from the fit before it. The first must be to a slope of 0.
    """

    def __init__(self, rows: Regression, trials: Floats, threads: int) -> None:
        """The outcome of `rows` is a number of events in `trials`."""
        self.rows, self.threads, entries = rows, threads, rows.entries
        self.events, self.trials, self.x, self.others = rows.y, trials, rows.x, rows.others
        self.slope = np.zeros(len(entries))
        level = special.logit((entries.sum(rows.y) + 0.5) / (entries.sum(trials) + 1))
        self.log_odds = entries.to_rows(level * rows.has_intercept)
        self.tangent = np.zeros(len(trials))
        """It is the change of the fitted log odds with the slope, once an entry has been fitted."""
        self.score, self.information, self.adjustment = np.zeros((3, len(entries)))
        """rust/reduction/logistic.rs defines these."""

    def move(self, slope: Floats, active: Mask) -> None:
        entries = self.rows.entries
        self.log_odds += self.tangent * entries.to_rows(np.where(active, slope - self.slope, 0))
        self.slope = np.where(active, slope, self.slope)
        starts = np.append(entries.starts, len(self.x))
        found = _core.profile_logistic(self, starts, active, self.threads)
        self.score[active] = found["score"]
        self.information[active] = found["information"]
        self.adjustment[active] = found["adjustment"]


def _root(
    newton: Callable[[Floats, Mask], Floats], start: Floats, active: Mask, tolerance: float
) -> Floats:
    """`newton` gives the steps towards each root. One that passes an earlier point is halved."""
    point, low, high = start, np.full(len(start), -np.inf), np.full(len(start), np.inf)
    for _ in range(MOST_STEPS):
        step = newton(point, active).clip(-LARGEST_STEP, LARGEST_STEP)
        active = active & (abs(step) > tolerance) & (high - low > tolerance)
        if not active.any():
            break
        low, high = np.where(step > 0, point, low), np.where(step < 0, point, high)
        room = np.where(step > 0, high - point, point - low)
        step = np.where(abs(step) < room, step, np.copysign(room / 2, step))
        point = np.where(active, point + step, point)
    return point


def _anchor_in_common(profile: _Profile, usable: Mask) -> None:
    """Half an event in each arm of all studies together keeps the common effect finite."""
    triplets = profile.rows.triplets

    def newton(common: Floats, active: Mask) -> Floats:
        profile.move(triplets.to_rows(common), usable & triplets.to_rows(active))
        share = special.expit(common)
        score = triplets.sum(profile.score + profile.adjustment) + 0.5 - share
        return ratio(score, triplets.sum(profile.information) + share * (1 - share))

    _root(newton, np.zeros(len(triplets)), triplets.sum(usable) > 0, ROUGH)


def _anchor_at_maximum(profile: _Profile, chosen: Mask) -> None:
    """The search gives up on a separated study, whose information drains away."""

    def newton(slope: Floats, active: Mask) -> Floats:
        profile.move(slope, active)
        return ratio(profile.score, profile.information) * (profile.information >= SEPARATED)

    _root(newton, profile.slope, chosen, PRECISE)


def _anchor_within_interval(profile: _Profile, start: Floats, chosen: Mask) -> None:
    profile.move(start, chosen & (profile.slope != start))

    def excess(side: Floats) -> Floats:
        bound = side * Z_95 * np.sqrt(profile.information)
        return np.asarray(profile.score + profile.adjustment - bound)

    def newton(slope: Floats, active: Mask) -> Floats:
        profile.move(slope, active)
        return ratio(excess(side), profile.information)

    side = np.sign(profile.score + profile.adjustment)
    _root(newton, start, chosen & (side * excess(side) > 0), ROUGH)


def _tabulated(rows: Regression) -> tuple[Regression, Floats]:
    """Rows that differ only in their outcome become one, with its events and its trials."""
    if rows.covariates or len(pd.unique(rows.x[: FEW_VALUES**2])) > FEW_VALUES:
        return rows, np.ones(len(rows.y))
    value, values = pd.factorize(rows.x, sort=True)
    cell, cells = pd.factorize(rows.entries.codes * len(values) + value, sort=True)
    entry, value = np.divmod(cells, max(len(values), 1))
    entries = Groups.of(entry, len(rows.entries))
    counted = replace(
        rows, entries=entries, x=values[value], y=np.bincount(cell, rows.y).astype(np.float64)
    )
    return counted, np.bincount(cell).astype(np.float64)


def _unit(rows: Regression, trials: Floats, x: Floats) -> Floats:
    """Two SDs of the predictor are the gap between equal arms, in which the constants are stated.

    Two arms of any sizes keep their own gap.
    """
    entries, triplets = rows.entries, rows.triplets
    if not rows.has_intercept:
        return np.ones(len(entries))
    squares, count = triplets.sum(entries.sum(trials * x * x)), triplets.sum(entries.sum(trials))
    is_indicator = triplets.sum(entries.sum((rows.x != 0) & (rows.x != 1))) == 0
    return triplets.to_rows(
        np.where(is_indicator | (squares == 0), 1, 2 * ratio(squares, count) ** 0.5)
    )


def logistic(individuals: Regression, threads: int) -> Estimates:
    """The outcome is 0 or 1."""
    rows, trials = _tabulated(individuals)
    entries, basis = rows.entries, Basis(rows.entries, rows.others, trials)
    x = basis.residual(rows.x)
    n, events = entries.sum(trials), entries.sum(rows.y)
    flaws = {
        "too few rows": n <= basis.rank,
        **design_flaws(rows, entries.sum(trials * x * x)),
        "no events in either group": (events == 0) & rows.has_intercept,
        "only events in both groups": (events == n) & rows.has_intercept,
    }
    usable = first_reason(flaws) == 0

    unit = _unit(rows, trials, x)
    # Centring changes no slope, and keeps the digits of a covariate that lies far from 0.
    covariates = map(entries.centred, rows.covariates) if rows.has_intercept else rows.covariates
    scaled = replace(rows, x=rows.x / entries.to_rows(unit), covariates=tuple(covariates))
    profile = _Profile(scaled, trials, threads)
    _anchor_in_common(profile, usable)
    common, is_large = profile.slope, usable & (profile.information >= ENOUGH)
    _anchor_at_maximum(profile, is_large)
    is_sparse = usable & ~(is_large & (profile.information >= SEPARATED))
    _anchor_within_interval(profile, common, is_sparse)

    score = profile.score + is_sparse * profile.adjustment
    flaws["perfectly fitted outcome"] = profile.information < NO_INFORMATION
    return Estimates(
        reason=first_reason(flaws),
        estimate=(profile.slope + ratio(score, profile.information)) / unit,
        se=ratio(1 / unit, np.sqrt(profile.information)),
        df=np.full(len(entries), np.inf),
        sigma=np.full(len(entries), np.nan),
    )
