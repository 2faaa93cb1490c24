"""What the probabilities would be, in this design, under a known heterogeneity."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral

import numpy as np
import xarray as xr

from replicability import _counting
from replicability._counting import BY_STUDY, Shares
from replicability._data.prior_table import resolve
from replicability._data.studies import Studies, find_study
from replicability._engines import many
from replicability._models.one_effect import OneEffect
from replicability._models.refits import Refits
from replicability._utils.errors import InputError
from replicability._utils.limits import check_size
from replicability._utils.types import Floats
from replicability._utils.validation import check_choice
from replicability.checks._sensitivity import HETEROGENEITIES, prior_sizes

LEVELS = {"low": 10, "medium": 50, "high": 90}
"""Percentiles of the heterogeneity's prior."""


def simulation_calibration(
    model: OneEffect,
    parameter: str = "tau_beta",
    values: Sequence[float] | None = None,
    *,
    n_simulations: int = 30,
    eps: float | None = None,
) -> xr.Dataset:
    """Each hierarchical probability's mean over data sets simulated in the fitted design.

    Every study keeps its size, predictor values and covariates; summary data keep their standard
    errors. One heterogeneity is set, the other parameters stand at their posterior medians, study
    effects are drawn anew, and each data set is refitted under `priors_`.

    Parameters
    ----------
    model : a fitted ReplicabilityEstimator
    parameter : {"tau_beta", "tau_alpha"}
    values : list of float, optional
        By default low, medium and high: the 10th, 50th and 90th percentiles of the prior.
    n_simulations : int
        For each value.
    eps : float, optional, in place of the estimator's

    Returns
    -------
    xarray.Dataset
        Means along a `level` dimension, each with the `<name>_mcse` of the simulation. A
        conditional's mean is over the data sets that define it. `unsettled` counts the refits that
        did not converge. `cond` is given if the estimator has an `original`.
    """
    check_choice("parameter", parameter, HETEROGENEITIES)
    if not isinstance(n_simulations, Integral) or n_simulations < 2:
        raise InputError(f"n_simulations must be a whole number from 2 up, not {n_simulations!r}.")
    refits = model.refits(eps)
    taus = prior_sizes(refits.priors, parameter, list(LEVELS.values()))
    if values is not None:
        taus = np.asarray(values, dtype=np.float64).ravel()
        if len(taus) == 0 or not (np.isfinite(taus) & (taus >= 0)).all():
            raise InputError(f"values must be finite and not negative, not {values!r}.")
    size = 100.0 * len(taus) * n_simulations * len(refits.order)
    check_size(size, "The simulations' probabilities", "Ask for fewer simulations.")
    studies = _simulate(model, refits, parameter, np.repeat(taus, n_simulations))
    total, ks = len(studies.triplets), np.arange(2, len(refits.order) + 1)
    scores = many.score(
        studies,
        resolve(refits.priors, studies),
        np.full(total, refits.one_eps),
        np.broadcast_to(ks, (total, len(ks))),
        "hierarchical",
        refits.sampler,
        -1 if model.original is None else find_study(model.original, studies.labels),
    )

    def by_study(shares: dict[str, Floats]) -> dict[str, Floats]:
        return shares | {
            name: shares[name].reshape(total, -1)[:, refits.order] for name in BY_STUDY
        }

    found = scores.shares
    shares = Shares(
        by_study(found.value), by_study(found.mcse), found.draws, found.original_non_null
    )
    each = _counting.describe(shares, ("level",), ("k",), ())
    variables = {}
    for name in (name for name in each if f"{name}_mcse" in each):
        dims, value = each[name]
        shape = len(taus), n_simulations, *value.shape[1:]
        value, error = (
            np.ma.masked_invalid(v.reshape(shape)) for v in (value, each[f"{name}_mcse"][1])
        )
        variance = np.ma.maximum(value.var(axis=1, ddof=1), (error**2).mean(axis=1))
        variables[name] = dims, value.mean(axis=1).filled(np.nan)
        variables[f"{name}_mcse"] = dims, np.sqrt((variance / value.count(axis=1)).filled(np.nan))
    unsettled = ~np.isin(scores.status[:, 0], ("ok", "weak_evidence"))
    variables["unsettled"] = ("level",), unsettled.reshape(len(taus), -1).sum(axis=1)
    coords = {"level": list(LEVELS) if values is None else taus, parameter: ("level", taus)}
    return xr.Dataset(
        variables,
        coords | {"eps": refits.one_eps, "k": ks, "study": refits.labels.to_numpy()},
        {"parameter": parameter, "n_simulations": n_simulations},
    )


def _simulate(model: OneEffect, refits: Refits, parameter: str, taus: Floats) -> Studies:
    """Draws each study's least-squares fit from its exact distribution, so no rows are needed."""
    random = np.random.default_rng([refits.sampler.seed, 1])
    studies = refits.copies(range(len(taus)))
    medians = {name: np.median(draws, axis=(0, 1)) for name, draws in model.posterior_.items()}
    truth = medians | {parameter: taus[studies.triplet]}

    def members(name: str) -> Floats:
        return np.asarray(
            truth[name] + truth[f"tau_{name}"] * random.standard_t(3, len(studies.se))
        )

    slope = members("beta")
    if not studies.models_rows:
        noise = random.standard_normal((len(taus), len(refits.order)))
        if studies.correlation is not None:
            own = refits.studies.study
            noise = noise @ np.linalg.cholesky(studies.correlation[np.ix_(own, own)]).T
        return replace(studies, estimate=slope + studies.se * noise.ravel())
    sigma = np.tile(medians["sigma_s"][np.argsort(refits.order)], len(taus))
    lever, x_norm = 0.0 if refits.priors.centred else studies.mean_x, studies.sigma / studies.se
    fitted_sigma = sigma * np.sqrt(random.chisquare(studies.df) / studies.df)
    return replace(
        studies,
        estimate=random.normal(slope, sigma / x_norm),
        se=fitted_sigma / x_norm,
        mean_y=random.normal(members("alpha") + slope * lever, sigma / np.sqrt(studies.n)),
        sigma=fitted_sigma,
    )
