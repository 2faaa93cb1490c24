"""Samples one triplet until its chains agree and its probabilities are precise enough."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from replicability import _counting
from replicability._counting import BY_K, CONDITIONS, Layout
from replicability._engines import native
from replicability._engines.convergence import rhat_and_ess
from replicability._engines.problems import TOO_WIDE, Problems, Run
from replicability._engines.stan import run as stan
from replicability._utils.errors import InputError
from replicability._utils.limits import MAX_VALUES, check_size
from replicability._utils.types import Floats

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
    arrays = {name: np.atleast_3d(values) for name, values in draws.items()}
    worst = max(_worst_mcse(arrays, threshold, threads) for threshold in eps.flat)
    rhat, ess = rhat_and_ess(arrays.values(), threads)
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


def _worst_mcse(arrays: dict[str, Floats], eps: float, threads: int) -> float:
    studies = arrays["beta_s"].shape[-1]
    _, mcse = _counting.count(arrays, eps, np.arange(2, studies + 1), (0, 0), False, threads)
    start = Layout(studies, studies - 1, 0).by_k
    by_k = mcse[start:].reshape(-1, len(BY_K))[:, [name not in CONDITIONS for name in BY_K]]
    return float(max(mcse[:start].max(), by_k.max()))
