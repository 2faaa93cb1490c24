"""Meta-analysis and partial conjunction, for one effect or for many features at once."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from replicability._utils.errors import InputError
from replicability._utils.types import Floats
from replicability._utils.validation import check_choice, majority
from replicability.classical._arguments import (
    at_least,
    common_index,
    finite,
    in_range,
    interval_z,
    positive,
)

METHODS = ("REML", "DL", "FE")
GRID = 24
FARTHEST = 1e60
"""In least standard errors. Beyond it the squared weights underflow."""


class MetaAnalysis(NamedTuple):
    """Arrays over the features. Heterogeneity is NaN where fewer than two `studies` have data."""

    studies: Any
    estimate: Floats
    se: Floats
    z: Floats
    p: Floats
    lower: Floats
    upper: Floats
    tau2: Floats
    i2: Floats
    """A share, not a percentage."""
    h2: Floats
    q: Floats
    q_p: Floats
    prediction_lower: Floats
    prediction_upper: Floats


def _studies(estimates: ArrayLike, se: ArrayLike) -> tuple[Floats, Floats, tuple[int, ...]]:
    """As (study, feature), a missing study being 0 with an infinite error; and the shape."""
    common_index(estimates, se)
    y, error = np.broadcast_arrays(finite("estimates", estimates), positive("se", se))
    if y.ndim == 0 or y.shape[-1] == 0:
        raise InputError("estimates needs the studies along its last axis.")
    missing = np.isnan(y) | np.isnan(error)
    filled = np.where(missing, 0, y), np.where(missing, np.inf, error)
    y_rows, error_rows = (np.ascontiguousarray(a.reshape(-1, a.shape[-1]).T) for a in filled)
    return y_rows, error_rows, y.shape[:-1]


@in_range
def meta_analysis(
    estimates: ArrayLike, se: ArrayLike, method: str = "REML", *, confidence: float = 0.95
) -> MetaAnalysis:
    """The inverse-variance mean with weights 1 / (se^2 + tau^2). Studies are the last axis.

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
    y, error, shape = _studies(estimates, se)
    count = np.isfinite(error).sum(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        unit = error.min(axis=0)
        origin = np.take_along_axis(y, error.argmin(axis=0)[None], axis=0)[0]
        y, variance = (y - origin) / unit, (error / unit) ** 2
        if abs(y[np.isfinite(error)]).max(initial=0) > FARTHEST:
            raise FloatingPointError
        df = np.where(count > 1, count - 1, np.nan)
        weights, _, residuals = _pooled(y, variance, 0)
        q = (weights * residuals**2).sum(axis=0) + 0 * df
        typical = df / _effective_weight(weights)
        if method == "REML":
            tau2 = _reml(y, variance) + 0 * df
        else:
            tau2 = np.maximum(q / df - 1, 0) * typical * (method == "DL")
        weights, mean, _ = _pooled(y, variance, np.nan_to_num(tau2))
        estimate, sd = origin + unit * mean, unit / np.sqrt(weights.sum(axis=0))
        h2 = q / df if method == "FE" else 1 + tau2 / typical
        margin = interval_z(confidence)
        reach = np.nan if method == "FE" else margin * np.hypot(unit * np.sqrt(tau2), sd)
        fields = (
            *(count, estimate, sd, estimate / sd, 2 * special.ndtr(-abs(estimate / sd))),
            *(estimate - margin * sd, estimate + margin * sd, tau2 * unit * unit),
            *(np.maximum(1 - 1 / h2, 0), h2, q, special.chdtrc(df, q)),
            *(estimate - reach, estimate + reach),
        )
    return MetaAnalysis(*(np.reshape(field, shape)[()] for field in fields))


def _pooled(y: Floats, variance: Floats, tau2: Any) -> tuple[Floats, Floats, Floats]:
    weights = 1 / (variance + tau2)
    mean = (weights * y).sum(axis=0) / weights.sum(axis=0)
    return weights, mean, y - mean


def _effective_weight(weights: Floats) -> Floats:
    """sum(w) - sum(w^2) / sum(w), summed over pairs so that one giant study cancels nothing."""
    before, total = np.zeros_like(weights[0]), np.zeros_like(weights[0])
    for row in weights:
        total += row * before
        before += row
    return np.asarray(2 * total / before)


def _reml(y: Floats, variance: Floats) -> Floats:
    """Finds every peak that a grid brackets, and keeps the highest."""
    from scipy.optimize.elementwise import find_root

    def slope(tau2: Floats, features: Any = slice(None)) -> Floats:
        weights, _, residuals = _pooled(y[:, features], variance[:, features], tau2)
        return np.asarray(((weights * residuals) ** 2).sum(axis=0) / _effective_weight(weights) - 1)

    def deviance(tau2: Floats, features: Any) -> Floats:
        weights, _, residuals = _pooled(y[:, features], variance[:, features], tau2)
        logs = np.log(weights, where=weights > 0, out=np.zeros_like(weights)).sum(axis=0)
        return np.asarray((weights * residuals**2).sum(axis=0) - logs + np.log(weights.sum(axis=0)))

    # No peak lies above the squared range of the estimates; the least variance is 1.
    top = 2 * np.ptp(np.where(np.isfinite(variance), y, 0), axis=0) ** 2 + 1
    grid = np.vstack([0 * top, np.exp(np.linspace(np.log(0.02), np.log(top), GRID))])
    rising = np.array([slope(tau2) > 0 for tau2 in grid])
    step, feature = np.nonzero(rising[:-1] & ~rising[1:])
    peaks = find_root(slope, (grid[step, feature], grid[step + 1, feature]), args=(feature,)).x
    at_zero = np.flatnonzero(~rising[0])
    peaks, feature = np.append(peaks, np.zeros(len(at_zero))), np.append(feature, at_zero)
    order = np.lexsort((deviance(peaks, feature), feature))
    found, first = np.unique(feature[order], return_index=True)
    tau2 = np.full(len(top), np.nan)
    tau2[found] = peaks[order[first]]
    return tau2


@in_range
def partial_conjunction(
    estimates: ArrayLike,
    se: ArrayLike,
    k: int | None = None,
    eps: ArrayLike = 0,
    method: str = "fisher",
) -> Floats:
    """The p-value of "at least k studies have an effect beyond eps, in one direction".

    After Benjamini and Heller (2008). In each direction the one-sided p-values against eps are
    sorted, the k - 1 smallest are dropped, and the rest are combined: by "fisher", for independent
    studies, or by "bonferroni", for any. The smaller of the two directions is doubled. Studies are
    the last axis. k is by default a feature's majority; with fewer than k studies p is NaN.
    """
    check_choice("method", method, ("fisher", "bonferroni"))
    y, error, shape = _studies(estimates, se)
    if k is not None and k not in range(1, len(y) + 1):
        raise InputError(f"k must be between 1 and the number of studies, {len(y)}, not {k!r}.")
    bound = np.broadcast_to(at_least("eps", eps, 0), shape).ravel()
    present = np.isfinite(error)
    count = present.sum(axis=0)
    dropped = (majority(count) if k is None else k) - 1
    rest, kept = count - dropped, np.arange(len(y))[:, None] >= dropped
    sides = []
    for sign in (1, -1):
        log_p = (
            np.sort(np.where(present, special.log_ndtr((bound - sign * y) / error), 0), axis=0)
            * kept
        )
        if method == "fisher":
            sides.append(special.chdtrc(2 * rest, -2 * log_p.sum(axis=0)))
        else:
            sides.append(rest * np.exp(log_p.min(axis=0)))
    return np.where(rest > 0, np.minimum(2 * np.minimum(*sides), 1), np.nan).reshape(shape)[()]
