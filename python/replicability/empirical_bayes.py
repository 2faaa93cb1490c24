"""A batch learns the priors of the Student-t model from its own triplets."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from replicability._data.prior_table import effect_unit
from replicability._data.studies import Studies, relative_weights
from replicability._engines.prior_scales import Block, fit_scales
from replicability._utils.errors import InputError
from replicability._utils.types import Floats, Ints
from replicability.priors import Priors

__all__ = ["EmpiricalBayes"]

MIN_TRIPLETS = 5
"""Fewer triplets say less about a scale than each one's own data-scaled prior does."""
MOST_TRIPLETS = 4_000
MOST_ESTIMATES = 20_000
"""The marginal likelihood takes a sample within both limits, which bound its memory and time."""
MOST_LEFT_OUT = 0.1
"""If rare studies hold a larger share of the estimates, they are the batch's design, and stay."""
T3_SCALE = np.sqrt(1 / 3)
"""A t3 of this scale has a variance of 1."""


@dataclass(frozen=True, kw_only=True)
class EmpiricalBayes:
    """A batch with these priors learns one set of them from its triplets' least-squares fits.

    Parameters
    ----------
    standardize : bool, default True
        If true, each triplet's effects are divided by its own unit, the prior is centred on 0, and
        `beta_scale` and `tau_beta_scale` maximise the marginal likelihood. Each triplet keeps its
        own data-scaled priors for intercepts and residual SDs. Then neither a triplet's units nor
        its choice of effect allele matters. Wild estimates and rare studies are left out.
        False is the recipe of Alongi, Altoè and Parmigiani, which matches moments. It assumes one
        unit and a meaningful sign for all triplets, and data without gross errors.
    """

    standardize: bool = True

    def learn(self, studies: Studies, threads: int = 1) -> Priors:
        """The priors are learned from the triplets that have two or more of the usable studies."""
        studies = _replicated(studies)
        if len(studies.triplets) < MIN_TRIPLETS:
            raise _too_few(len(studies.triplets))
        if self.standardize:
            return _by_marginal_likelihood(studies, threads)
        return _by_moments(studies)


def _replicated(studies: Studies) -> Studies:
    """Only a triplet with two studies or more can tell an effect from its heterogeneity."""
    enough = studies.counts >= 2
    return studies if enough.all() else studies.select(np.flatnonzero(enough))


def _too_few(found: int) -> InputError:
    if found == 0:
        remedy = (
            "Check that the study, outcome and predictor or se columns hold values, and that a "
            "triplet has the same id in every study."
        )
    else:
        remedy = (
            "Pass priors=Priors() to scale them from each triplet's own data (--learn none), or "
            "fit on a larger set and apply it to these."
        )
    return InputError(
        f"Too few triplets to learn priors from: {found} with two usable studies or more, where "
        f"{MIN_TRIPLETS} are needed. {remedy}"
    )


def _does_not_vary(name: str) -> InputError:
    return InputError(
        f"{name} cannot be learned: the data do not vary in it. Check for duplicated studies or "
        "triplets, or pass a Priors."
    )


def _by_marginal_likelihood(studies: Studies, threads: int) -> Priors:
    sample = _sample(_without_rare_studies(studies))
    blocks = [_standardized(sample, entries) for _, entries in sample.blocks()]
    if not any(np.ptp(block.estimate, axis=1).any() for block in blocks):
        raise _does_not_vary("tau_beta_scale")
    scales = fit_scales(blocks, threads)
    return Priors(
        beta_loc=0.0,
        beta_scale=scales.beta,
        tau_beta_loc=0.0,
        tau_beta_scale=scales.tau_beta,
        intercept="study_mean" if studies.models_rows else None,
        standardized=True,
    )


def _without_rare_studies(studies: Studies) -> Studies:
    is_rare = studies.rare_labels()[studies.study]
    if 0 < is_rare.mean() <= MOST_LEFT_OUT:
        return _replicated(studies.take(~is_rare))
    return studies


def _sample(studies: Studies) -> Studies:
    """The triplets are chosen by their ids, so neither the rows' order nor a value changes them."""
    sample = studies.sample(MOST_TRIPLETS)
    within_limit = sample.counts.cumsum() <= MOST_ESTIMATES
    within_limit[:MIN_TRIPLETS] = True
    return sample.select(np.flatnonzero(within_limit))


def _standardized(studies: Studies, entries: Ints) -> Block:
    """Each triplet is put in its own unit, with its errors split into shared and independent parts.

    Errors with a common correlation rho are se_s (sqrt(rho) u + sqrt(1 - rho) e_s), for standard
    normal u and e_s. All studies share sqrt(rho) u times the weighted mean of se_s. What is left of
    each error is taken as independent.
    """
    unit = effect_unit(studies, entries)[:, None]
    se = studies.se[entries] / unit
    rho = _mean_correlation(studies, entries)[:, None]
    mean_se = np.average(se, axis=1, weights=relative_weights(se), keepdims=True)
    return Block(
        estimate=studies.estimate[entries] / unit,
        se=np.hypot(np.sqrt(1 - rho) * se, np.sqrt(rho) * (se - mean_se)),
        shared_se=(np.sqrt(rho) * mean_se).ravel(),
    )


def _mean_correlation(studies: Studies, entries: Ints) -> Floats:
    """The errors' correlation is averaged over each triplet's pairs of studies, and at least 0."""
    if studies.correlation is None:
        return np.zeros(len(entries))
    labels = studies.study[entries]
    first, second = np.triu_indices(entries.shape[1], 1)
    by_pair = studies.correlation[labels[:, first], labels[:, second]]
    return np.asarray(np.maximum(by_pair.mean(axis=1), 0))


class _Pooled(NamedTuple):
    """Each triplet has an inverse-variance mean, and a weighted SD of its studies around it."""

    mean: Floats
    spread: Floats


def _by_moments(studies: Studies) -> Priors:
    """The authors' recipe gives each t3 the moments of the triplets' pooled fits."""
    blocks = [entries for _, entries in studies.blocks()]
    slopes = [_pool(studies.estimate[entries], studies.se[entries]) for entries in blocks]
    learned: dict[str, Any] = _level("beta", slopes)
    if studies.models_rows:
        intercepts = [_pool(*studies.intercepts(entries)) for entries in blocks]
        residual_sds = [
            np.average(studies.sigma[entries], axis=1, weights=studies.df[entries])
            for entries in blocks
        ]
        learned |= _level("alpha", intercepts) | _matched("sigma", residual_sds)
    for name, value in learned.items():
        if name.endswith("_scale") and not value > 0:
            raise _does_not_vary(name)
    return Priors(**learned, intercept="zero" if studies.models_rows else None)


def _pool(estimates: Floats, se: Floats) -> _Pooled:
    weights = relative_weights(se)
    weights /= weights.sum(axis=1, keepdims=True)
    mean = (weights * estimates).sum(axis=1)
    spread = np.hypot.reduce(np.sqrt(weights) * (estimates - mean[:, None]), axis=1)
    return _Pooled(mean, spread)


def _level(name: str, blocks: list[_Pooled]) -> dict[str, float]:
    """The slopes, like the intercepts, get a prior for their mean and one for their spread."""
    mean_spread = _in_order([block.spread for block in blocks]).mean()
    heterogeneity = {f"tau_{name}_loc": 0.0, f"tau_{name}_scale": T3_SCALE * mean_spread}
    return _matched(name, [block.mean for block in blocks]) | heterogeneity


def _matched(name: str, blocks: list[Floats]) -> dict[str, float]:
    """A t3 with this location and scale has the mean and the variance of the values."""
    values = _in_order(blocks)
    sd = np.hypot.reduce(values - values.mean()) / np.sqrt(len(values) - 1)
    return {f"{name}_loc": values.mean(), f"{name}_scale": T3_SCALE * sd}


def _in_order(blocks: list[Floats]) -> Floats:
    """The values are sorted, so that the order of the triplets cannot change a digit of a sum."""
    return np.sort(np.concatenate(blocks))
