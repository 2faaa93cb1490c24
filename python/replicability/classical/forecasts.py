"""The original alone forecasts a replication, as in Pawel and Held (2020), PLOS ONE 15, e0231416.

With `tau` for the SD of the effect between studies, the replication's estimate is

    Normal(s original, s (se_o^2 + tau^2) + tau^2 + se_r^2)                                  (1)

and the `prior` sets the shrinkage s:

- "flat": s = 1.
- "sceptical": s = max(1 - (se_o^2 + tau^2) / original^2, 0).
- "point": the original is taken as the true effect, as in an ordinary power calculation, so the
  estimate is Normal(original, se_r^2).
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import special

from replicability._utils.errors import InputError
from replicability._utils.types import Floats
from replicability._utils.validation import check_choice
from replicability.classical._arguments import (
    Estimate,
    at_least,
    critical,
    elementwise,
    estimate,
    interval_z,
    positive,
    share,
)

__all__ = [
    "PRIORS",
    "Interval",
    "SampleSize",
    "evaluate",
    "prediction_interval",
    "sample_size",
    "shrinkage",
    "significance_probability",
]

PRIORS = ("flat", "sceptical", "point")
"""`prior` takes these values."""


class Interval(NamedTuple):
    """A central interval surrounds the forecast's mean."""

    lower: Floats
    mean: Floats
    upper: Floats


class SampleSize(NamedTuple):
    """A replication needs this size to reach a probability of significance."""

    relative_size: Floats
    """The replication's sample size is divided by the original's; infinite if none is enough."""
    limit: Floats
    """An infinite replication would have this probability."""


class _TrueEffect(NamedTuple):
    """The replication's true effect is normal: (1) without the replication's own error."""

    mean: Floats
    sd: Floats


def _true_effect(original: Estimate, tau: ArrayLike, prior: str) -> _TrueEffect:
    check_choice("prior", prior, PRIORS)
    heterogeneity = at_least("tau", tau, 0)
    value = np.where(np.isnan(original.se), np.nan, original.value)
    if prior == "point":
        return _TrueEffect(value, sd=np.zeros(()))
    # The original estimates the mean of all studies' effects with this error.
    error = np.hypot(original.se, heterogeneity)
    s = 1.0 if prior == "flat" else _sceptical_shrinkage(value, error)
    return _TrueEffect(s * value, sd=np.hypot(np.sqrt(s) * error, heterogeneity))


def _sceptical_shrinkage(original: Floats, error: Floats) -> Floats:
    """max(1 - error^2 / original^2, 0) is written so that an original of 0 divides nothing."""
    return 1 - (error / np.maximum(abs(original), error)) ** 2


@elementwise
def shrinkage(original: ArrayLike, se_original: ArrayLike, *, tau: ArrayLike = 0) -> Floats:
    """The sceptical prior keeps this share s of the original estimate.

    Examples
    --------
    >>> shrinkage([0.5, 2, 4], 1)
    array([0.    , 0.75  , 0.9375])
    """
    o = estimate("original", original, se_original)
    return _sceptical_shrinkage(o.value, np.hypot(o.se, at_least("tau", tau, 0)))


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
    """The replication's estimate falls in this central interval of (1)."""
    effect = _true_effect(estimate("original", original, se_original), tau, prior)
    sd = np.hypot(effect.sd, positive("se_replication", se_replication))
    mean, margin = np.broadcast_arrays(effect.mean, interval_z(confidence) * sd)
    return Interval(lower=mean - margin, mean=mean.copy()[()], upper=mean + margin)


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
    """A replication is significant in the original's direction with this probability.

    For the mean and SD of (1), and the critical z, it is Phi((|mean| - z se_r) / SD).
    """
    effect = _true_effect(estimate("original", original, se_original), tau, prior)
    se_r = positive("se_replication", se_replication)
    sd = np.hypot(effect.sd, se_r)
    least_significant = critical(alpha) * se_r
    same_direction = special.ndtr((abs(effect.mean) - least_significant) / sd)
    if not either_direction:
        return same_direction
    return same_direction + special.ndtr((-abs(effect.mean) - least_significant) / sd)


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
    """A replication of the relative size se_o^2 / se_r^2 has this `significance_probability`.

    Let the replication's true effect have the mean m > 0 and the variance v, let z be the critical
    value, and let q be the normal quantile of `probability`. Then se_r solves the quadratic

        m - z se_r = q sqrt(v + se_r^2).                                                     (2)
    """
    o = estimate("original", original, se_original)
    effect = _true_effect(o, tau, prior)
    z, q = critical(alpha), special.ndtri(share("probability", probability))
    if np.any(q <= -z):
        raise InputError(
            "Any replication reaches alpha / 2 by chance. Ask for a higher probability."
        )
    # In units of the original's standard error, the relative size is 1 / se_r^2.
    m, v = abs(effect.mean) / o.se, (effect.sd / o.se) ** 2

    # Both branches of each choice are computed, and the one not taken may be undefined.
    with np.errstate(divide="ignore", invalid="ignore"):
        root = np.sqrt(m**2 + v * (z**2 - q**2))
        # These are two forms of one solution of (2), each free of cancellation for its sign of q.
        above_half = (m**2 - q**2 * v) / (m * z + q * root)
        below_half = (m * z - q * root) / (z**2 - q**2)
        se_r = np.where(q > 0, above_half, below_half)
        unreachable = m <= q * np.sqrt(v)
        relative_size = np.where(unreachable, np.inf, 1 / se_r**2)
        # An effect of exactly 0 is significant by chance alone, at any size.
        limit = special.ndtr(np.where((m == 0) & (v == 0), -z, m / np.sqrt(v)))
    return SampleSize(relative_size[()], limit)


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
    """The forecasts are scored against the replications, over the `n` complete pairs of a project.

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
    o, r, heterogeneity = _complete_pairs(
        estimate("original", original, se_original),
        estimate("replication", replication, se_replication),
        at_least("tau", tau, 0),
    )
    effect = _true_effect(o, heterogeneity, prior)
    sd = np.hypot(effect.sd, r.se)
    residual = (r.value - effect.mean) / sd
    significant = np.sign(o.value) * r.z > critical(alpha)
    chance = significance_probability(
        o.value, o.se, r.se, tau=heterogeneity, prior=prior, alpha=alpha
    )
    scores = {
        "n": len(residual),
        "coverage": np.mean(abs(residual) <= interval_z(confidence)),
        **_observed_and_expected(significant, chance),
        **_scores_of_estimates(residual, sd),
        **_scores_of_significance(significant, chance),
    }
    return pd.Series(scores, dtype=float)


def _complete_pairs(o: Estimate, r: Estimate, tau: Floats) -> tuple[Estimate, Estimate, Floats]:
    """The pairs without a missing value are laid out along one axis."""
    missing = np.isnan(o.value) | np.isnan(o.se) | np.isnan(r.value) | np.isnan(r.se)
    missing = missing | np.isnan(tau)
    if missing.all():
        raise InputError("There is no complete pair to evaluate.")

    def kept(values: Floats) -> Floats:
        return np.asarray(np.broadcast_to(values, missing.shape)[~missing])

    return Estimate(kept(o.value), kept(o.se)), Estimate(kept(r.value), kept(r.se)), kept(tau)


def _observed_and_expected(significant: NDArray[np.bool_], chance: Floats) -> dict[str, float]:
    """Pearson's chi-squared, on 1 df, compares the significant replications with the forecast."""
    n, observed, expected = len(chance), float(significant.sum()), float(chance.sum())
    chi_squared = _ratio(n * (observed - expected) ** 2, expected * (n - expected))
    p_value = float(special.chdtrc(1, chi_squared))
    return {"observed": observed, "expected": expected, "goodness_of_fit_p": p_value}


def _scores_of_estimates(residual: Floats, sd: Floats) -> dict[str, float]:
    """Three proper scores of a normal forecast f have closed forms in the standardised residual.

    The log score is -log f(y), the quadratic score is the integral of f^2 less 2 f(y), and the
    continuous ranked probability score is E|Y - y| - E|Y - Y'| / 2 for independent Y and Y' from f.
    """
    density = np.exp(-(residual**2) / 2) / np.sqrt(2 * np.pi)
    log_score = residual**2 / 2 + np.log(sd * np.sqrt(2 * np.pi))
    quadratic_score = (1 / (2 * np.sqrt(np.pi)) - 2 * density) / sd
    mean_distance = residual * special.erf(residual / np.sqrt(2)) + 2 * density
    crps = sd * (mean_distance - 1 / np.sqrt(np.pi))
    return {
        "log_score": log_score.mean(),
        "quadratic_score": quadratic_score.mean(),
        "crps": crps.mean(),
    }


def _scores_of_significance(significant: NDArray[np.bool_], chance: Floats) -> dict[str, float]:
    """Spiegelhalter's z standardises the Brier score by its mean and SD under calibration."""
    error = significant - chance
    brier = float(np.mean(error**2))
    excess = np.sum(error * (1 - 2 * chance))
    sd_of_excess = np.sqrt(np.sum((1 - 2 * chance) ** 2 * chance * (1 - chance)))
    return {
        "brier": brier,
        "brier_normalized": 1 - _ratio(brier, float(significant.var())),
        "spiegelhalter_z": _ratio(excess, sd_of_excess),
    }


def _ratio(numerator: float, denominator: float) -> float:
    return numerator / denominator if denominator > 0 else np.nan
