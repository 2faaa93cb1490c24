"""Refits under wider and narrower priors show how much the prior matters."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from replicability._data.prior_table import positive_quantile, resolve
from replicability._engines.problems import Problems
from replicability._engines.sampling import sample_until_precise
from replicability._models.one_fit import label_draws
from replicability._models.status import status_of
from replicability._utils.errors import InputError
from replicability._utils.limits import check_size
from replicability._utils.types import Floats
from replicability._utils.validation import check_choice
from replicability.draws import replication_probabilities
from replicability.priors import Priors

if TYPE_CHECKING:
    from replicability import ReplicabilityEstimator

HETEROGENEITIES = ("tau_beta", "tau_alpha")
VALUES_PER_PAIR = 2.5
"""`cond` has a value, an error and at times a count for each original study and each k."""


def prior_sizes(priors: Priors, parameter: str, percentiles: ArrayLike) -> Floats:
    """The sizes are percentiles of a heterogeneity, or of `beta`'s distance from its centre."""
    loc, scale = getattr(priors, f"{parameter}_loc"), getattr(priors, f"{parameter}_scale")
    if scale is None:
        raise InputError(f"This model has no {parameter}: it has no intercepts. Use 'tau_beta'.")
    shares = np.asarray(percentiles, dtype=np.float64).ravel() / 100
    if len(shares) == 0 or not ((shares > 0) & (shares < 1)).all():
        raise InputError(f"percentiles must lie strictly between 0 and 100, not {percentiles!r}.")
    return positive_quantile(shares, 0.0 if parameter == "beta" else loc, scale)


def prior_sensitivity(
    model: "ReplicabilityEstimator",
    parameter: str = "tau_beta",
    percentiles: Sequence[float] = (10, 30, 50, 70, 90),
    *,
    eps: ArrayLike | None = None,
) -> xr.Dataset:
    """Every hierarchical probability is refitted with one prior rescaled.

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
    fit, thresholds, k = model._fitted(), model._thresholds(eps), model._headline_k()
    sampler, priors, studies = model._sampler(fit.seed), fit.priors, fit.studies
    sizes = prior_sizes(priors, parameter, percentiles)
    stretched = ("scale",) if parameter == "beta" else ("loc", "scale")
    centre = (priors.beta_loc or 0.0) if parameter == "beta" else 0.0
    per_refit = VALUES_PER_PAIR * fit.study_count**2 * thresholds.size
    check_size(len(sizes) * per_refit, "The result", "Ask for fewer percentiles or thresholds.")
    results = []
    for size, factor in zip(sizes, sizes / prior_sizes(priors, parameter, 50), strict=True):
        fields = (f"{parameter}_{part}" for part in stretched)
        moved = replace(priors, **{name: factor * getattr(priors, name) for name in fields})
        problem = Problems.of(studies, resolve(moved, studies), sampler.seed)
        refit = sample_until_precise(
            problem, thresholds, sampler.mcse, sampler.engine, sampler.threads
        )
        result = replication_probabilities(label_draws(refit.draws, studies), eps=thresholds)
        headline = result.sel(k=k)
        if thresholds.ndim:
            headline = headline.isel(eps=thresholds.argmax())
        results.append(
            result.assign(
                prior_median=size,
                posterior_median=np.median(abs(refit.draws[parameter] - centre)),
                draws=result.attrs["draws"],
                status=status_of(headline, studies, refit.status),
            )
        )
    combined = xr.concat(results, "percentile", combine_attrs="drop")
    return combined.assign_coords(percentile=np.ravel(percentiles)).assign_attrs(
        parameter=parameter
    )
