"""Refits under wider and narrower priors."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from replicability._data.prior_table import positive_quantile, resolve
from replicability._engines.problems import Problems
from replicability._engines.sampling import sample_until_precise
from replicability._models.one_effect import OneEffect
from replicability._utils.errors import InputError
from replicability._utils.limits import check_size
from replicability._utils.types import Floats
from replicability._utils.validation import check_choice
from replicability.draws import replication_probabilities
from replicability.priors import Priors

HETEROGENEITIES = ("tau_beta", "tau_alpha")


def prior_sizes(priors: Priors, parameter: str, percentiles: ArrayLike) -> Floats:
    """Percentiles of a heterogeneity, or of the distance of `beta` from its prior's centre."""
    loc, scale = getattr(priors, f"{parameter}_loc"), getattr(priors, f"{parameter}_scale")
    if scale is None:
        raise InputError(f"This model has no {parameter}: it has no intercepts. Use 'tau_beta'.")
    shares = np.asarray(percentiles, dtype=np.float64).ravel() / 100
    if len(shares) == 0 or not ((shares > 0) & (shares < 1)).all():
        raise InputError(f"percentiles must lie strictly between 0 and 100, not {percentiles!r}.")
    return positive_quantile(shares, 0.0 if parameter == "beta" else loc, scale)


def prior_sensitivity(
    model: OneEffect,
    parameter: str = "tau_beta",
    percentiles: Sequence[float] = (10, 30, 50, 70, 90),
    *,
    eps: ArrayLike | None = None,
) -> xr.Dataset:
    """Every hierarchical probability, refitted with one prior rescaled.

    The prior keeps its shape, and is stretched until its median size sits at each percentile of
    the original. The 50th is the original itself.

    Parameters
    ----------
    model : a fitted ReplicabilityEstimator
    parameter : {"tau_beta", "tau_alpha", "beta"}
        The size of `beta` is its distance from `beta_loc`.
    percentiles : list of float
    eps : optional, in place of the estimator's

    Returns
    -------
    xarray.Dataset
        `probabilities()` with a `percentile` dimension, and the `prior_median` and
        `posterior_median` of the parameter's size.
    """
    check_choice("parameter", parameter, (*HETEROGENEITIES, "beta"))
    refits = model.refits(eps)
    sampler, priors = refits.sampler, refits.priors
    sizes = prior_sizes(priors, parameter, percentiles)
    stretched = ("scale",) if parameter == "beta" else ("loc", "scale")
    weak = refits.studies.is_weak(refits.eps.max().reshape(1), np.array([[refits.k]])).item()
    pairs = 2.5 * len(refits.order) ** 2 * refits.eps.size
    check_size(len(sizes) * pairs, "The result", "Ask for fewer percentiles or thresholds.")
    results = []
    for size, factor in zip(sizes, sizes / prior_sizes(priors, parameter, 50), strict=True):
        fields = (f"{parameter}_{part}" for part in stretched)
        moved = replace(priors, **{name: factor * getattr(priors, name) for name in fields})
        problem = Problems.of(refits.studies, resolve(moved, refits.studies), sampler.seed)
        fit = sample_until_precise(
            problem, refits.eps, sampler.mcse, sampler.engine, sampler.threads
        )
        centre = refits.prior_table()["beta_loc"] if parameter == "beta" else 0.0
        result = replication_probabilities(refits.labelled(fit.draws), eps=refits.eps)
        results.append(
            result.assign(
                prior_median=size,
                posterior_median=np.median(abs(fit.draws[parameter] - centre)),
                draws=result.attrs["draws"],
                status="weak_evidence" if weak and fit.status == "ok" else fit.status,
            )
        )
    combined = xr.concat(results, "percentile", combine_attrs="drop")
    return combined.assign_coords(percentile=np.ravel(percentiles)).assign_attrs(
        parameter=parameter
    )
