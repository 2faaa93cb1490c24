"""A meta-analysis pools the studies of one effect, or of many features at once.

For estimates y with variances v, and a variance tau^2 between the studies' true effects:

    w        = 1 / (v + tau^2)
    mean     = sum(w y) / sum(w), with the variance 1 / sum(w)                               (1)
    Q        = sum(w (y - mean)^2)                                                           (2)
    C        = sum(w) - sum(w^2) / sum(w)                                                    (3)
    deviance = Q - sum(log w) + log(sum(w))                                                  (4)

Cochran's Q is (2) at tau^2 = 0. (4) is -2 times the restricted log likelihood, up to a constant.
Its derivative in tau^2 is C - sum(w^2 (y - mean)^2), so the likelihood rises wherever

    sum(w^2 (y - mean)^2) / C - 1 > 0.                                                       (5)
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from replicability._utils.types import Floats, Ints
from replicability._utils.validation import check_choice
from replicability.classical._arguments import in_range, interval_z
from replicability.classical._by_study import ByStudy, by_study

METHODS = ("REML", "DL", "FE")
GRID = 24
"""REML looks for peaks between this many values of tau^2, evenly spaced in their logarithm."""
GRID_START = 0.02
"""Below this share of the least variance, the weights change too little to hide a second peak."""
FARTHEST = 1e60
"""No estimate may lie this many least standard errors from the rest, or w^2 would underflow."""


class MetaAnalysis(NamedTuple):
    """Each field has a value for every feature. Heterogeneity is NaN with under two `studies`."""

    studies: Ints
    """This many studies have data."""
    estimate: Floats
    se: Floats
    z: Floats
    p: Floats
    """The two-sided test is of a pooled effect of 0."""
    lower: Floats
    upper: Floats
    tau2: Floats
    """The studies' true effects have this variance."""
    i2: Floats
    """I^2 is a share, not a percentage."""
    h2: Floats
    q: Floats
    q_p: Floats
    """Cochran's test is of equal true effects."""
    prediction_lower: Floats
    prediction_upper: Floats


@dataclass(frozen=True)
class Pooled:
    """The studies are pooled at one tau^2 for each feature. Arrays of two axes start with study."""

    weights: Floats
    mean: Floats
    residuals: Floats

    @property
    def se(self) -> Floats:
        """The mean has this standard error, by (1)."""
        return np.asarray(1 / np.sqrt(self.weights.sum(axis=0)))

    @property
    def q(self) -> Floats:
        """Q follows (2)."""
        return np.asarray((self.weights * self.residuals**2).sum(axis=0))

    @property
    def c(self) -> Floats:
        """C of (3) is summed over pairs of studies, so that one giant study cancels nothing."""
        total, pairs = np.zeros_like(self.mean), np.zeros_like(self.mean)
        for weight in self.weights:
            pairs += weight * total
            total += weight
        return np.asarray(2 * pairs / total)

    @property
    def deviance(self) -> Floats:
        """The deviance follows (4), without the missing studies."""
        log_weights = np.log(np.where(self.weights > 0, self.weights, 1))
        return np.asarray(self.q - log_weights.sum(axis=0) + np.log(self.weights.sum(axis=0)))

    @property
    def rise(self) -> Floats:
        """The left side of (5) is 0 at a peak of the likelihood."""
        return np.asarray(((self.weights * self.residuals) ** 2).sum(axis=0) / self.c - 1)


class Rescaled(NamedTuple):
    origin: Floats
    unit: Floats
    y: Floats
    variance: Floats


def rescale(studies: ByStudy) -> Rescaled:
    """The most precise study is the origin and the unit, so that no square leaves the range."""
    unit = studies.se.min(axis=0)
    origin = np.take_along_axis(studies.estimate, studies.se.argmin(axis=0)[None], axis=0)[0]
    y = np.where(studies.present, (studies.estimate - origin) / unit, 0)
    if abs(y).max(initial=0) > FARTHEST:
        raise FloatingPointError
    return Rescaled(origin, unit, y, variance=(studies.se / unit) ** 2)


def pool(y: Floats, variance: Floats, tau2: Floats | float) -> Pooled:
    weights = 1 / (variance + tau2)
    mean = (weights * y).sum(axis=0) / weights.sum(axis=0)  # (1)
    return Pooled(weights, mean, residuals=y - mean)


@in_range
def meta_analysis(
    estimates: ArrayLike, se: ArrayLike, method: str = "REML", *, confidence: float = 0.95
) -> MetaAnalysis:
    """The studies, along the last axis, are averaged with the weights w = 1 / (se^2 + tau^2).

    "FE" has tau^2 = 0. "DL" is DerSimonian and Laird's (1986) max(0, (Q - df) / C), with
    C = sum(w) - sum(w^2) / sum(w). "REML" maximises the restricted likelihood, over all its modes.
    I^2 is tau^2 / (tau^2 + df / C), or 1 - df / Q for "FE" (Higgins and Thompson 2002). Tests and
    intervals are normal; the prediction interval is estimate +- z sqrt(tau^2 + se^2), NaN for "FE".

    Examples
    --------
    >>> print(meta_analysis([0.1, 0.3, 0.8], [0.1, 0.1, 0.1]).tau2.round(3))
    0.12
    """
    check_choice("method", method, METHODS)
    studies = by_study("meta_analysis", estimates, se)
    margin = interval_z(confidence)
    several = studies.count > 1
    df = np.where(several, studies.count - 1, np.nan)

    # Features with too few studies divide 0 by 0, and are meant to be NaN.
    with np.errstate(divide="ignore", invalid="ignore"):
        origin, unit, y, variance = rescale(studies)
        fixed = pool(y, variance, tau2=0)
        q = np.where(several, fixed.q, np.nan)
        typical_variance = df / fixed.c
        if method == "REML":
            tau2 = np.where(several, reml(pool, y, variance), np.nan)
        elif method == "DL":
            tau2 = np.maximum((q - df) / fixed.c, 0)
        else:
            tau2 = np.where(several, 0.0, np.nan)
        h2 = q / df if method == "FE" else 1 + tau2 / typical_variance

        pooled = pool(y, variance, np.where(several, tau2, 0))
        estimate, pooled_se = origin + unit * pooled.mean, unit * pooled.se
        z = estimate / pooled_se
        new_effect_sd = np.nan if method == "FE" else np.hypot(unit * np.sqrt(tau2), pooled_se)
        by_feature = MetaAnalysis(
            studies=studies.count,
            estimate=estimate,
            se=pooled_se,
            z=z,
            p=2 * special.ndtr(-abs(z)),
            lower=estimate - margin * pooled_se,
            upper=estimate + margin * pooled_se,
            tau2=tau2 * unit * unit,
            i2=np.maximum(1 - 1 / h2, 0),
            h2=h2,
            q=q,
            q_p=special.chdtrc(df, q),
            prediction_lower=estimate - margin * new_effect_sd,
            prediction_upper=estimate + margin * new_effect_sd,
        )
    return MetaAnalysis._make(map(studies.shaped, by_feature))


def reml(model: Callable[[Floats, Floats, Floats], Pooled], y: Floats, variance: Floats) -> Floats:
    """Of all the peaks that a grid of tau^2 brackets, each feature keeps its highest.

    `model` fits the estimates at one tau^2, as `pool` does.
    """
    from scipy.optimize.elementwise import find_root

    def rise(tau2: Floats, features: Ints) -> Floats:
        return model(y[:, features], variance[:, features], tau2).rise

    # No peak lies above twice the squared range of the estimates. The least variance is 1.
    top = 2 * np.ptp(y, axis=0) ** 2 + 1
    grid = np.vstack([np.zeros_like(top), np.geomspace(GRID_START, top, GRID)])
    rising = np.array([model(y, variance, tau2).rise > 0 for tau2 in grid])

    # A peak lies wherever the likelihood stops rising, and at 0 if it falls from the start.
    step, inside = np.nonzero(rising[:-1] & ~rising[1:])
    roots = find_root(rise, (grid[step, inside], grid[step + 1, inside]), args=(inside,)).x
    at_zero = np.flatnonzero(~rising[0])
    peak = np.concatenate([roots, np.zeros(len(at_zero))])
    feature = np.concatenate([inside, at_zero])

    deviance = model(y[:, feature], variance[:, feature], peak).deviance
    best_first = np.argsort(deviance, kind="stable")
    with_peak, best = np.unique(feature[best_first], return_index=True)
    tau2 = np.full(len(top), np.nan)
    tau2[with_peak] = peak[best_first[best]]
    return tau2
