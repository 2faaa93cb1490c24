"""Simulations show what the probabilities would be, in this design, at a known heterogeneity."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from replicability import _counting
from replicability._counting import BY_STUDY
from replicability._data.prior_table import resolve
from replicability._data.studies import Studies, find_study
from replicability._engines import many
from replicability._models.one_fit import OneFit, RandomStream
from replicability._utils.errors import InputError
from replicability._utils.limits import check_size
from replicability._utils.types import Floats
from replicability._utils.validation import check_choice
from replicability.checks._sensitivity import HETEROGENEITIES, prior_sizes

if TYPE_CHECKING:
    from replicability import ReplicabilityEstimator

LEVELS = {"low": 10, "medium": 50, "high": 90}
"""Each level is a percentile of the heterogeneity's prior."""
VALUES_PER_STUDY = 100.0
"""Each study adds a k, whose probabilities and errors are held in a few copies."""


def simulation_calibration(
    model: "ReplicabilityEstimator",
    parameter: str = "tau_beta",
    values: Sequence[float] | None = None,
    *,
    n_simulations: int = 30,
    eps: float | None = None,
) -> xr.Dataset:
    """Each hierarchical probability is averaged over data sets simulated in the fitted design.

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
    fit, threshold = model._fitted(), model._single_threshold(eps)
    taus = prior_sizes(fit.priors, parameter, list(LEVELS.values()))
    if values is not None:
        taus = np.asarray(values, dtype=np.float64).ravel()
        if len(taus) == 0 or not (np.isfinite(taus) & (taus >= 0)).all():
            raise InputError(f"values must be finite and not negative, not {values!r}.")
    size = VALUES_PER_STUDY * len(taus) * n_simulations * fit.study_count
    check_size(size, "The simulations' probabilities", "Ask for fewer simulations.")
    studies = _simulate(fit, parameter, np.repeat(taus, n_simulations))
    total, ks = len(studies.triplets), np.arange(2, fit.study_count + 1)
    scores = many.score(
        studies,
        resolve(fit.priors, studies),
        np.full(total, threshold),
        np.broadcast_to(ks, (total, len(ks))),
        "hierarchical",
        model._sampler(fit.seed),
        -1 if model.original is None else find_study(model.original, studies.labels),
    )

    def by_study(shares: dict[str, Floats]) -> dict[str, Floats]:
        return shares | {name: shares[name].reshape(total, -1)[:, fit.order] for name in BY_STUDY}

    found = scores.shares
    shares = replace(found, value=by_study(found.value), mcse=by_study(found.mcse))
    each = _counting.describe(shares, ("level",), ("k",), ())
    variables = {}
    for name in (name for name in each if f"{name}_mcse" in each):
        dims, value = each[name]
        _, error = each[f"{name}_mcse"]
        shape = len(taus), n_simulations, *value.shape[1:]
        value, error = (np.ma.masked_invalid(v.reshape(shape)) for v in (value, error))
        variance = np.ma.maximum(value.var(axis=1, ddof=1), (error**2).mean(axis=1))
        variables[name] = dims, value.mean(axis=1).filled(np.nan)
        variables[f"{name}_mcse"] = dims, np.sqrt((variance / value.count(axis=1)).filled(np.nan))
    unsettled = ~np.isin(scores.status[:, 0], ("ok", "weak_evidence"))
    variables["unsettled"] = ("level",), unsettled.reshape(len(taus), -1).sum(axis=1)
    coords = {"level": list(LEVELS) if values is None else taus, parameter: ("level", taus)}
    return xr.Dataset(
        variables,
        coords | {"eps": threshold, "k": ks, "study": fit.labels.to_numpy()},
        {"parameter": parameter, "n_simulations": n_simulations},
    )


def _simulate(fit: OneFit, parameter: str, taus: Floats) -> Studies:
    """Each study's least-squares fit is drawn from its exact distribution, without rows."""
    random = fit.generator(RandomStream.SIMULATION)
    studies = fit.copies(range(len(taus)))
    medians = {name: np.median(draws, axis=(0, 1)) for name, draws in fit.posterior.items()}
    truth = medians | {parameter: taus[studies.triplet]}

    def members(name: str) -> Floats:
        return np.asarray(
            truth[name] + truth[f"tau_{name}"] * random.standard_t(3, len(studies.se))
        )

    slope = members("beta")
    if not studies.models_rows:
        noise = random.standard_normal((len(taus), fit.study_count))
        if studies.correlation is not None:
            own = fit.studies.study
            noise = noise @ np.linalg.cholesky(studies.correlation[np.ix_(own, own)]).T
        return replace(studies, estimate=slope + studies.se * noise.ravel())
    sigma = np.tile(medians["sigma_s"][np.argsort(fit.order)], len(taus))
    lever, x_norm = 0.0 if fit.priors.centred else studies.mean_x, studies.sigma / studies.se
    fitted_sigma = sigma * np.sqrt(random.chisquare(studies.df) / studies.df)
    return replace(
        studies,
        estimate=random.normal(slope, sigma / x_norm),
        se=fitted_sigma / x_norm,
        mean_y=random.normal(members("alpha") + slope * lever, sigma / np.sqrt(studies.n)),
        sigma=fitted_sigma,
    )
