"""A regression of the estimates on their standard errors shows whether small studies differ.

With the weights, Q, C and deviance of `_meta`, and x for a standard error less the weighted mean
of them all:

    slope = sum(w x y) / sum(w x^2), with the variance 1 / sum(w x^2)                        (1)

The residuals become y - mean - slope x. C loses sum(w^2 x^2) / sum(w x^2), and the deviance gains
log(sum(w x^2)).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from replicability._utils.types import Floats, Ints
from replicability.classical._arguments import in_range
from replicability.classical._by_study import by_study
from replicability.classical._meta import Pooled, pool, reml, rescale

LEAST_STUDIES = 3
"""A line fits two studies exactly."""
SAME_ERRORS = 1e-6
"""Standard errors that differ by less than this share differ only by rounding."""


class SmallStudyTest(NamedTuple):
    """Each field has a value for every feature.

    All but `studies` are NaN with under three studies, or if their standard errors are the same.
    """

    studies: Ints
    """This many studies have data."""
    slope: Floats
    """The estimate changes by this much for one unit of standard error."""
    slope_se: Floats
    z: Floats
    p: Floats
    """The two-sided test is of a slope of 0."""
    limit: Floats
    """The line has this value at a standard error of 0."""
    limit_se: Floats
    most_precise: Floats
    """The line has this value at the least standard error."""
    most_precise_se: Floats
    tau2: Floats
    """The true effects have this variance around the line."""


@dataclass(frozen=True)
class _Line(Pooled):
    """The line passes through `mean` at the standard error 1 + `centre`."""

    centre: Floats
    x: Floats
    slope: Floats
    slope_precision: Floats

    @property
    def c(self) -> Floats:
        lost = ((self.weights * self.x) ** 2).sum(axis=0) / self.slope_precision
        return np.asarray(super().c - lost)

    @property
    def deviance(self) -> Floats:
        return np.asarray(super().deviance + np.log(self.slope_precision))

    def at(self, se: float) -> tuple[Floats, Floats]:
        """The line's value and its standard error follow from the uncorrelated mean and slope."""
        x = se - 1 - self.centre
        return self.mean + self.slope * x, np.hypot(self.se, x / np.sqrt(self.slope_precision))


def _line(y: Floats, variance: Floats, tau2: Floats) -> _Line:
    level = pool(y, variance, tau2)
    weights = level.weights
    # The least standard error is 1. Counting from it keeps one giant study from rounding.
    excess = np.where(weights > 0, np.sqrt(variance) - 1, 0)
    centre = (weights * excess).sum(axis=0) / weights.sum(axis=0)
    x = excess - centre
    slope_precision = (weights * x**2).sum(axis=0)
    slope = (weights * x * level.residuals).sum(axis=0) / slope_precision  # (1)
    residuals = level.residuals - slope * x
    return _Line(weights, level.mean, residuals, centre, x, slope, slope_precision)


@in_range
def small_study_test(estimates: ArrayLike, se: ArrayLike) -> SmallStudyTest:
    """The estimates, along the last axis, are regressed on their standard errors.

    This is Egger's test of a funnel plot's asymmetry in its random-effects form, with tau^2 by REML
    and a normal test, as in metafor's `regtest`. A slope with the effect's sign means that small
    studies found more. Selective publication does that, but so do real differences between small
    and large studies. With under ten studies the test has little power.

    Examples
    --------
    >>> test = small_study_test([0.1, 0.2, 0.5, 0.7, 1.0], [0.05, 0.1, 0.25, 0.35, 0.5])
    >>> print(test.slope.round(2), test.p.round(3))
    2.0 0.003
    """
    studies = by_study("small_study_test", estimates, se)
    # Features that cannot be tested divide 0 by 0, and are meant to be NaN.
    with np.errstate(divide="ignore", invalid="ignore"):
        origin, unit, y, variance = rescale(studies)
        crudest = np.sqrt(np.where(studies.present, variance, 0).max(axis=0))
        testable = (studies.count >= LEAST_STUDIES) & (crudest > 1 + SAME_ERRORS)
        tau2 = np.full(len(testable), np.nan)
        tau2[testable] = reml(_line, y[:, testable], variance[:, testable])

        line = _line(y, variance, tau2)
        slope_se = 1 / np.sqrt(line.slope_precision)
        z = line.slope / slope_se
        limit, limit_se = line.at(0)
        most_precise, most_precise_se = line.at(1)
        by_feature = SmallStudyTest(
            studies=studies.count,
            slope=line.slope,
            slope_se=slope_se,
            z=z,
            p=2 * special.ndtr(-abs(z)),
            limit=origin + unit * limit,
            limit_se=unit * limit_se,
            most_precise=origin + unit * most_precise,
            most_precise_se=unit * most_precise_se,
            tau2=tau2 * unit * unit,
        )
    return SmallStudyTest._make(map(studies.shaped, by_feature))
