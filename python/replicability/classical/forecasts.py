"""Forecasts of a replication from the original alone: Pawel and Held (2020), PLOS ONE 15, e0231416.

With t = original / se_o and d = tau^2 / se_o^2, the replication's estimate is

    Normal(s original, s (se_o^2 + tau^2) + se_r^2 + tau^2)

where `tau` is the SD of the effect between studies, and the `prior` sets the shrinkage s:

- "flat": s = 1.
- "sceptical": s = max(1 - (1 + d) / t^2, 0).
- "point": the original is taken as the true effect, as in an ordinary power calculation, so the
  estimate is Normal(original, se_r^2).
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from replicability._utils.errors import InputError
from replicability._utils.types import Floats
from replicability._utils.validation import check_choice
from replicability.classical._arguments import (
    at_least,
    critical,
    elementwise,
    finite,
    interval_z,
    pair,
    positive,
    share,
)

PRIORS = ("flat", "sceptical", "point")


class Interval(NamedTuple):
    lower: Floats
    mean: Floats
    upper: Floats


class SampleSize(NamedTuple):
    relative_size: Floats
    """The replication's sample size over the original's; infinite where none is enough."""
    limit: Floats
    """The probability that an infinite replication would have."""


class _Effect(NamedTuple):
    """The replication's true effect, in units of the original's standard error."""

    mean: Floats
    variance: Floats
    unit: Floats

    def sd(self, se: Floats) -> Floats:
        return np.sqrt(self.variance + se * se)


def _standardised(
    original: ArrayLike, se_original: ArrayLike, tau: ArrayLike
) -> tuple[Floats, Floats, Floats]:
    """The original's z, the heterogeneity's variance over the original's, and their unit."""
    unit = positive("se_original", se_original)
    t, tau = finite("original", original) / unit, at_least("tau", tau, 0)
    return t, (tau / unit) ** 2 if tau.any() else tau, unit


def _shrinkage(t: Floats, spread: Floats) -> Floats:
    # In place, since fresh memory costs more than this arithmetic.
    s = np.multiply(t, t, out=np.empty(np.broadcast(t, spread).shape))
    np.divide(spread, np.maximum(s, spread, out=s), out=s)
    return np.subtract(1, s, out=s)[()]


def _effect(original: ArrayLike, se_original: ArrayLike, tau: ArrayLike, prior: str) -> _Effect:
    check_choice("prior", prior, PRIORS)
    t, d, unit = _standardised(original, se_original, tau)
    if prior == "point":
        return _Effect(t, np.zeros(()), unit)
    if prior == "flat":
        return _Effect(t, 1 + 2 * d, unit)
    s = _shrinkage(t, spread := 1 + d)
    return _Effect(s * t, s * spread + d, unit)


@elementwise
def shrinkage(original: ArrayLike, se_original: ArrayLike, *, tau: ArrayLike = 0) -> Floats:
    """The factor s of the sceptical prior.

    Examples
    --------
    >>> shrinkage([0.5, 2, 4], 1)
    array([0.    , 0.75  , 0.9375])
    """
    t, d, _ = _standardised(original, se_original, tau)
    return _shrinkage(t, 1 + d)


@elementwise
def prediction_interval(
    original: ArrayLike,
    se_original: ArrayLike,
    se_replication: ArrayLike,
    *,
    tau: ArrayLike = 0,
    prior: str = "flat",
    confidence: ArrayLike = 0.95,
) -> Interval:
    """The central interval of the replication's estimate."""
    effect = _effect(original, se_original, tau, prior)
    se = positive("se_replication", se_replication) / effect.unit
    mean, half = effect.mean * effect.unit, interval_z(confidence) * effect.sd(se) * effect.unit
    return Interval(mean - half, np.broadcast_arrays(mean, half)[0][()], mean + half)


@elementwise
def significance_probability(
    original: ArrayLike,
    se_original: ArrayLike,
    se_replication: ArrayLike,
    *,
    tau: ArrayLike = 0,
    prior: str = "flat",
    alpha: ArrayLike = 0.05,
    either_direction: bool = False,
) -> Floats:
    """Of a significant replication in the original's direction: Phi((|mean| - z se_r) / SD)."""
    effect = _effect(original, se_original, tau, prior)
    se = positive("se_replication", se_replication) / effect.unit
    mean, bound, sd = abs(effect.mean), critical(alpha) * se, effect.sd(se)
    same = special.ndtr((mean - bound) / sd)
    return same + special.ndtr((-mean - bound) / sd) if either_direction else same


@elementwise
def sample_size(
    original: ArrayLike,
    se_original: ArrayLike,
    probability: ArrayLike = 0.8,
    *,
    tau: ArrayLike = 0,
    prior: str = "flat",
    alpha: ArrayLike = 0.05,
) -> SampleSize:
    """Solves `significance_probability` for se_o^2 / se_r^2, which is a quadratic in se_r."""
    effect = _effect(original, se_original, tau, prior)
    m, v = abs(effect.mean), effect.variance
    z, q = critical(alpha), special.ndtri(share("probability", probability))
    if np.any(q <= -z):
        raise InputError(
            "Any replication reaches alpha / 2 by chance. Ask for a higher probability."
        )
    with np.errstate(divide="ignore", invalid="ignore"):
        root = np.sqrt(m * m + v * (z * z - q * q))
        # Two forms of one root, each free of cancellation on its own side of one half.
        se = np.where(
            q > 0, (m * m - q * q * v) / (m * z + q * root), (m * z - q * root) / (z * z - q * q)
        )
        limit = special.ndtr(np.where((m == 0) & (v == 0), -z, m / np.sqrt(v)))
        return SampleSize(np.where(m <= q * np.sqrt(v), np.inf, 1 / (se * se))[()], limit)


@elementwise
def evaluate(
    original: ArrayLike,
    se_original: ArrayLike,
    replication: ArrayLike,
    se_replication: ArrayLike,
    *,
    tau: ArrayLike = 0,
    prior: str = "flat",
    alpha: float = 0.05,
    confidence: float = 0.95,
) -> "pd.Series[float]":
    """How well the forecasts did over the `n` complete pairs of a project.

    Returns
    -------
    pandas.Series
        The intervals' `coverage`. Of replications significant in the original's direction, the
        `observed` and `expected` numbers, and `goodness_of_fit_p` from their chi-squared. Mean
        scores, for which lower is better: `log_score`, `quadratic_score` and `crps` of the
        estimate; `brier` of significance. `brier_normalized` is 1 less the ratio of `brier` to that
        of the observed rate, and `spiegelhalter_z` tests calibration. A statistic is NaN where all
        replications, or all forecasts, are certain to be alike.
    """
    given = (*pair(original, se_original, replication, se_replication), at_least("tau", tau, 0))
    table = np.column_stack([values.ravel() for values in np.broadcast_arrays(*given)])
    o, se_o, r, se_r, taus = table[~np.isnan(table).any(axis=1)].T
    if len(o) == 0:
        raise InputError("There is no complete pair to evaluate.")
    effect = _effect(o, se_o, taus, prior)
    sd = effect.sd(se_r / se_o) * se_o
    z = (r - effect.mean * se_o) / sd
    density = np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
    chance = significance_probability(o, se_o, se_r, tau=taus, prior=prior, alpha=alpha)
    hit = np.sign(o) * r / se_r > critical(alpha)
    n, observed, expected = len(o), hit.sum(), chance.sum()
    brier, lean = np.mean((hit - chance) ** 2), 1 - 2 * chance

    def over(top: float, bottom: float) -> float:
        return top / bottom if bottom > 0 else np.nan

    misfit = over(n * (observed - expected) ** 2, expected * (n - expected))
    spread = np.sqrt(np.sum(lean**2 * chance * (1 - chance)))
    scores = {
        "n": n,
        "coverage": np.mean(abs(z) <= interval_z(confidence)),
        "observed": observed,
        "expected": expected,
        "goodness_of_fit_p": special.chdtrc(1, misfit),
        "log_score": np.mean(z * z / 2 + np.log(sd * np.sqrt(2 * np.pi))),
        "quadratic_score": np.mean((0.5 / np.sqrt(np.pi) - 2 * density) / sd),
        "crps": np.mean(sd * (z * special.erf(z / np.sqrt(2)) + 2 * density - 1 / np.sqrt(np.pi))),
        "brier": brier,
        "brier_normalized": 1 - over(brier, hit.var()),
        "spiegelhalter_z": over(np.sum((hit - chance) * lean), spread),
    }
    return pd.Series(scores, dtype=float)
