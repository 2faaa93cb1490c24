"""An original was selected for its result, so the replications are fitted again without it."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from replicability._data.prior_table import resolve
from replicability._data.studies import Studies, find_study
from replicability._engines import native
from replicability._engines.findings import Sampler
from replicability._engines.problems import TOO_WIDE, Problems, too_wide
from replicability._engines.sampling import sample_until_precise
from replicability._models.one_fit import OneFit, Sampling, entry_labels, label_draws
from replicability._utils.errors import InputError
from replicability._utils.types import Floats
from replicability._utils.validation import majority


def claimant(studies: Studies, original: Hashable) -> int | None:
    """This is the original's entry. One whose estimate is exactly 0 counts as any other study."""
    if original is None:
        return None
    order = np.argsort(studies.study)
    entry = int(order[find_study(original, entry_labels(studies, order))])
    return entry if studies.estimate[entry] != 0 else None


def k_of_replications(k: int, replications: int) -> int:
    """The original was one of the k, but most of the others must still agree."""
    return k - 1 if k > majority(replications) else k


def without_entry(fit: OneFit, entry: int, thresholds: Floats, sampler: Sampler) -> OneFit:
    """The other studies are fitted alone, and their unset priors are scaled from them only."""
    key = entry, thresholds.tobytes(), sampler.mcse
    refit = fit.last_refit.get(key)
    if refit is None:
        refit = _refit(fit, fit.studies.study[entry], thresholds, sampler)
        fit.last_refit.clear()
        fit.last_refit[key] = refit
    return refit


def _refit(fit: OneFit, left_out: int, thresholds: Floats, sampler: Sampler) -> OneFit:
    studies = fit.studies.take(fit.studies.study != left_out)
    prior_table = resolve(fit.given_priors, studies)
    if too_wide(studies, prior_table, thresholds.min().reshape(1)).item():
        raise InputError(TOO_WIDE)
    problem = Problems.of(studies, prior_table, fit.seed)
    # The native sampler takes a small part of the time that Stan does.
    posterior = sample_until_precise(problem, thresholds, sampler.mcse, "native", sampler.threads)
    independent = {"beta_s": native.sample_independent(problem, sampler.mcse)}
    return replace(
        fit,
        all_studies=fit.all_studies.take(fit.all_studies.study != left_out),
        studies=studies,
        prior_table=prior_table,
        posterior=label_draws(posterior.draws, studies),
        independent_posterior=label_draws(independent, studies),
        sample_stats=None,
        sampling=Sampling.of(posterior, "native"),
    )
