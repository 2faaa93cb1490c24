"""Studies agree more or less over many features, such as each gene's Cox coefficient."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from replicability._utils.errors import InputError
from replicability._utils.limits import check_size
from replicability._utils.types import Floats
from replicability.classical._arguments import (
    at_least,
    check_broadcast,
    finite,
    in_range,
    positive,
)

LEAST_FEATURES = 3
"""Any two points lie on a line, so their correlation says nothing."""
ROUNDING = 1e-12
"""A sum of squares that centring cuts to this share of itself is that of a constant."""


@in_range
def across_features(
    estimates: Any, se: Any = None, strengths: Sequence[float] = (0, 1, 2, 3, 5)
) -> xr.Dataset:
    """Each pair of studies gets its correlation and agreement in sign, over the features of both.

    Parameters
    ----------
    estimates, se : DataFrame or array of (feature, study)
    strengths : list of float
        The lower edges of bins of |estimate / se|, or of |estimate| without `se`.

    Returns
    -------
    xarray.Dataset of (study, other)
        `features`, `correlation` (Pearson's) and `sign_agreement`, which ignores exact zeros. Each
        has a `<name>_by_strength`, binned on `study` alone so that `other` is not selected on.
        With `se`, `corrected_correlation` is Spearman's (1904) correction for independent sampling
        errors, cov / sqrt((var - mean se^2)(var' - mean se'^2)), kept within -1 and 1. It is NaN
        where sampling error explains all of a study's variance, as any correlation is with fewer
        than three features.
    """
    check_broadcast("across_features", estimates, se)
    y = finite("estimates", estimates)
    if y.ndim != 2 or y.shape[1] < 2:
        raise InputError(f"estimates must be features by two or more studies, not {y.shape}.")
    edges = at_least("strengths", strengths, 0)
    if edges.ndim != 1 or len(edges) == 0 or not (np.diff(edges) > 0).all():
        raise InputError(f"strengths must be an increasing list, not {strengths!r}.")
    check_size(
        4.0 * (len(edges) + 1) * y.shape[1] ** 2, "The result", "Are the studies the columns?"
    )
    error = np.ones(()) if se is None else positive("se", se)
    strength = abs(y) / error
    present = ~np.isnan(strength)
    y = np.where(present, y, 0)
    signs, count = np.sign(y), np.maximum(present.sum(axis=0), 1)
    unit = np.maximum(abs(y).max(axis=0, initial=0), np.finfo(float).tiny)
    y = (y - y.sum(axis=0) / count) / unit * present
    noise = None if se is None else np.where(present, (error / unit) ** 2, 0)

    overall = _agreement(y, signs, present, present, noise)
    bins = pairwise([*edges, np.inf])
    binned = [
        _agreement(y, signs, (strength >= low) & (strength < high), present) for low, high in bins
    ]
    variables: dict[str, Any] = {name: (("study", "other"), v) for name, v in overall.items()}
    for name in binned[0]:
        dims = "study", "other", "strength"
        variables[f"{name}_by_strength"] = dims, np.stack([b[name] for b in binned], axis=-1)
    labels = np.asarray(
        estimates.columns if isinstance(estimates, pd.DataFrame) else range(y.shape[1])
    )
    return xr.Dataset(variables, {"study": labels, "other": labels, "strength": edges})


def _agreement(
    y: Floats, signs: Floats, chosen: Any, present: Any, noise: Floats | None = None
) -> dict[str, Any]:
    """Row i uses the features `chosen` in study i; column j those `present` in study j."""
    rows, columns = chosen.T.astype(float), present.astype(float)
    n, own, own_signs = rows @ columns, rows * y.T, rows * signs.T
    with np.errstate(divide="ignore", invalid="ignore"):
        enough = np.where(n >= LEAST_FEATURES, n, np.nan)
        first, second = own @ columns, rows @ y
        covariance = own @ y - first * second / enough
        squares = (own * y.T) @ columns, rows @ y**2
        spreads = [s - t**2 / enough for s, t in zip(squares, (first, second), strict=True)]

        def correlation(a: Floats, b: Floats) -> Floats:
            varies = (a > ROUNDING * squares[0]) & (b > ROUNDING * squares[1])
            return np.asarray(np.clip(covariance / np.sqrt(np.where(varies, a * b, np.nan)), -1, 1))

        found = {
            "features": n.astype(np.int64),
            "correlation": correlation(*spreads),
            "sign_agreement": (1 + own_signs @ signs / (abs(own_signs) @ abs(signs))) / 2,
        }
        if noise is not None:
            lost = noise.T @ columns * (1 - 1 / enough)
            found["corrected_correlation"] = correlation(spreads[0] - lost, spreads[1] - lost.T)
    return found
