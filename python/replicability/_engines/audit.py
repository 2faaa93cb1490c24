"""Scores a batch with Stan, which is slow, and serves to check the native sampler."""

import numpy as np

from replicability import _counting
from replicability._counting import BY_K, StudyEffects
from replicability._engines.findings import Findings, Questions, Sampler
from replicability._engines.problems import Problems
from replicability._engines.sampling import count_every_k, sample_until_precise
from replicability._utils.types import Floats, Ints


def score(problems: Problems, questions: Questions, sampler: Sampler) -> Findings:
    """Fits one triplet after another, and keeps only what is asked of its draws."""
    labels = problems.labels.max() + 1
    same_sign = np.zeros((labels, labels)) if questions.sharing else None
    values, errors, effects, sizes, rhats, statuses = [], [], [], [], [], []
    for triplet, eps in enumerate(questions.eps):
        problem = problems.one(triplet)
        fit = sample_until_precise(problem, np.asarray(eps), sampler.mcse, "stan", sampler.threads)
        value, mcse = count_every_k(fit.draws, eps, questions.original[triplet], sampler.threads)
        values.append(_at_k(value, questions.k[triplet]))
        errors.append(_at_k(mcse, questions.k[triplet]))
        sizes.append(fit.draws["beta"].size)
        rhats.append(fit.rhat)
        statuses.append(fit.status)
        if questions.effects:
            effects.append(vars(_counting.study_effects(fit.draws["beta_s"])))
        if same_sign is not None:
            own = np.ix_(problem.labels, problem.labels)
            same_sign[own] += _counting.same_sign(fit.draws["beta_s"], eps)
    return Findings(
        value=_end_to_end(values),
        mcse=_end_to_end(errors),
        draws=np.array(sizes),
        rhat=np.array(rhats),
        status=np.array(statuses, dtype=object),
        effects=StudyEffects(**_end_to_end(effects)) if questions.effects else None,
        same_sign=same_sign,
    )


def _at_k(counted: dict[str, Floats], k: Ints) -> dict[str, Floats]:
    """Makes one triplet's row from its counts at every k from 2. A k beyond them gives NaN."""
    row = {name: np.atleast_1d(values) for name, values in counted.items()}
    for name in (*BY_K, "cond"):
        by_k = dict(enumerate(counted[name].flat, start=2))
        row[name] = np.array([[by_k.get(one, np.nan) for one in k]])
    return row


def _end_to_end(parts: list[dict[str, Floats]]) -> dict[str, Floats]:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
