"""Samples one triplet until its chains agree and its probabilities are precise enough."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from replicability import _counting
from replicability._counting import BY_K, CONDITIONS, StudyEffects
from replicability._engines import native
from replicability._engines.convergence import rhat_and_ess
from replicability._engines.findings import NO_ORIGINAL, Findings, Questions, Sampler
from replicability._engines.problems import TOO_WIDE, Problems, Run
from replicability._engines.stan import run as stan
from replicability._utils.errors import InputError
from replicability._utils.limits import MAX_VALUES, check_size
from replicability._utils.types import Floats, Ints

RHAT_LIMIT = 1.01
MIN_DRAWS = 2_000
PATIENCE = {"stan": 16, "native": 128}
"""The most draws that a fit gets, in multiples of its first round."""
FIRST_ROUND = {"stan": 2.0, "native": 3.0}
"""In multiples of the independent draws that a probability of one half would need."""
_NEXT_SEED = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class Posterior:
    draws: dict[str, Floats]
    stats: dict[str, NDArray[Any]]
    status: str
    """ok, or what is wrong: divergences, not_converged or mcse_not_met."""
    rhat: float
    ess_bulk: float
    mcse: float
    divergences: int


def sample_until_precise(
    problem: Problems, eps: Floats, mcse: float, engine: str, threads: int, progress: bool = False
) -> Posterior:
    """Adds rounds of draws, each from fresh chains, until all is well or patience runs out."""
    first = max(int(FIRST_ROUND[engine] * 0.25 / mcse**2), MIN_DRAWS)
    width = (3 if problem.has_rows else 1) * len(problem.keys) + 5
    check_size(first * width, "The posterior draws", "Ask for a larger mcse.")
    most = min(first * PATIENCE[engine], MAX_VALUES // width)
    runs: list[Run] = []
    wanted, care = first, 0
    with tqdm(
        total=0, desc="Sampling", unit="draw", delay=1, leave=False, disable=not progress
    ) as bar:
        while True:
            problem = replace(problem, seeds=problem.seeds + _NEXT_SEED)
            bar.total = bar.n + wanted
            if engine == "stan":
                runs.append(stan.sample(problem, wanted, care, threads, bar.update))
            else:
                runs.append(native.sample(problem, wanted))
                bar.update(wanted)
            if runs[-1].divergences and care + 1 < len(stan.ACCEPTANCE):
                runs.pop()
                care += 1
                continue
            if len(runs) > 1:
                runs = [Run.join(runs, partial(np.concatenate, axis=1))]
            posterior = _judge(runs[0], eps, mcse, threads)
            done = posterior.draws["beta"].size
            if posterior.status in ("ok", "divergences") or done >= most:
                return posterior
            missing = 1.0 if posterior.rhat > RHAT_LIMIT else 1.2 * (posterior.mcse / mcse) ** 2 - 1
            wanted = max(min(int(done * np.clip(missing, 0.25, 3)), most - done), MIN_DRAWS // 2)


def _judge(run: Run, eps: Floats, mcse: float, threads: int) -> Posterior:
    draws = run.draws
    if not all(np.isfinite(values).all() for values in draws.values()):
        raise InputError(TOO_WIDE)
    worst = max(_worst_mcse(draws, threshold, threads) for threshold in eps.flat)
    rhat, ess = rhat_and_ess(draws.values(), threads)
    divergences = run.divergences
    faults = {
        "divergences": divergences > 0,
        "not_converged": not rhat.max() <= RHAT_LIMIT,
        "mcse_not_met": worst > mcse,
    }
    status = next((name for name, found in faults.items() if found), "ok")
    return Posterior(
        draws, run.stats, status, float(rhat.max()), float(ess.min()), worst, divergences
    )


def _worst_mcse(draws: dict[str, Floats], eps: float, threads: int) -> float:
    """Finds the largest error of a probability that has no condition."""
    _, mcse = _count_every_k(draws, eps, NO_ORIGINAL, threads)
    return max(float(mcse[name].max()) for name in mcse if name not in CONDITIONS)


def _count_every_k(
    draws: dict[str, Floats], eps: float, original: int, threads: int
) -> tuple[dict[str, Floats], dict[str, Floats]]:
    arrays = {name: np.atleast_3d(values) for name, values in draws.items()}
    ks = np.arange(2, draws["beta_s"].shape[-1] + 1)
    originals = range(0) if original == NO_ORIGINAL else range(original, original + 1)
    return _counting.count(arrays, eps, ks, originals, False, threads)


def score_with_stan(problems: Problems, questions: Questions, sampler: Sampler) -> Findings:
    """Fits one triplet after another, and keeps only what is asked of its draws."""
    labels = problems.labels.max() + 1
    same_sign = np.zeros((labels, labels)) if questions.sharing else None
    values, errors, effects, sizes, rhats, statuses = [], [], [], [], [], []
    for triplet, eps in enumerate(questions.eps):
        problem = problems.one(triplet)
        fit = sample_until_precise(problem, np.asarray(eps), sampler.mcse, "stan", sampler.threads)
        value, mcse = _count_every_k(fit.draws, eps, questions.original[triplet], sampler.threads)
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
