"""The range and the overlap say how far apart the study effects lie, with no threshold."""

from typing import TYPE_CHECKING

import numpy as np
import xarray as xr
from scipy import special

from replicability._utils.errors import InputError
from replicability._utils.types import Floats

if TYPE_CHECKING:
    from replicability import ReplicabilityEstimator

KERNELS = 200
"""This many quantiles stand for the draws, each for half a percent of the mass."""
CELLS = 800
"""The densities are compared on this many cells, which hold equal shares of all draws."""
MAX_OVERLAPPING = 1_000
"""The work grows with the square of the studies."""
NORMAL_IQR = 1.349
"""Silverman's rule of thumb takes a normal's interquartile range, which is this many SDs."""


def effect_range(model: "ReplicabilityEstimator", analysis: str | None = None) -> xr.DataArray:
    """The range is the largest study effect less the smallest, as (chain, draw)."""
    effects = model.draws(analysis)["beta_s"]
    return (effects.max("study") - effects.min("study")).rename("effect_range")


def density_overlap(model: "ReplicabilityEstimator", analysis: str | None = None) -> xr.Dataset:
    """The overlap is the area that the effects' densities share: 0 if disjoint, 1 if identical.

    The densities are kernel estimates from the draws, so the result is good to about 0.03.

    Returns
    -------
    xarray.Dataset
        `pairwise` (study, other), and `common`, the area under all densities at once.
    """
    effects = model.draws(analysis)["beta_s"]
    if effects.sizes["study"] > MAX_OVERLAPPING:
        raise InputError(f"The overlap is limited to {MAX_OVERLAPPING:,} studies.")
    draws = effects.to_numpy().reshape(-1, effects.sizes["study"])
    edges = np.quantile(draws[:: max(len(draws) // 5000, 1)], np.linspace(0, 1, CELLS))
    masses = np.diff(smoothed_cdf(draws, edges), axis=1, prepend=0, append=1)
    pairwise = [np.minimum(mass, masses).sum(axis=1) for mass in masses]
    labels = effects["study"].to_numpy()
    return xr.Dataset(
        {"pairwise": (("study", "other"), pairwise), "common": masses.min(axis=0).sum()},
        {"study": labels, "other": labels},
    )


def smoothed_cdf(draws: Floats, points: Floats, smoothing: float = 1.0) -> Floats:
    """The CDFs are (column, point), from Gaussian kernels on each column's quantiles."""
    centres = np.quantile(draws, (np.arange(KERNELS) + 0.5) / KERNELS, axis=0).T
    spread = (centres[:, 3 * KERNELS // 4] - centres[:, KERNELS // 4]) / NORMAL_IQR
    widths = np.maximum(
        0.9 * smoothing * spread * len(draws) ** -0.2, np.spacing(abs(centres).max(axis=1))
    )
    # In the tails, where quantiles lie far apart, the kernels widen to meet.
    pairs = zip(centres, np.maximum(widths[:, None], np.gradient(centres, axis=1)), strict=True)
    return np.array([special.ndtr((points[:, None] - c) / w).mean(axis=1) for c, w in pairs])
