"""Samples one triplet until its chains agree and its probabilities are precise enough."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from replicability import _counting
from replicability._counting import CONDITIONS
from replicability._engines import native
from replicability._engines.convergence import rhat_and_ess
from replicability._engines.findings import NO_ORIGINAL
from replicability._engines.problems import TOO_WIDE, Problems, Run
from replicability._engines.stan import run as stan
from replicability._utils.errors import InputError
from replicability._utils.limits import MAX_VALUES, check_size
from replicability._utils.types import Floats

RHAT_LIMIT = 1.01
"""Vehtari et al. (2021) advise this limit."""
MIN_DRAWS = 2_000
"""With fewer, R-hat and the errors are themselves too noisy to judge a fit."""
PATIENCE = {"stan": 16, "native": 128}
"""A fit gets at most this many times the draws of its first round."""
FIRST_ROUND = {"stan": 2.0, "native": 3.0}
"""The first round has this many times the independent draws that `mcse` would need."""
MARGIN = 1.2
"""A further round aims this much past the goal, since the error is itself an estimate."""
LEAST_GROWTH, MOST_GROWTH = 0.25, 3.0
"""Beside the draws so far, a smaller round would be mostly warm-up, and a larger a guess."""
NEXT_SEED = np.uint64(0x9E3779B97F4A7C15)
"""SplitMix64's increment keeps the rounds of neighbouring seeds apart."""


@dataclass(frozen=True)
class Posterior:
    draws: dict[str, Floats]
    stats: dict[str, NDArray[Any]]
    status: str
    """This is ok, or what is wrong: divergences, not_converged or mcse_not_met."""
    rhat: float
    ess_bulk: float
    mcse: float
    divergences: int


def first_round(engine: str, mcse: float) -> int:
    """Sizes the first round of draws, which is the only one in most fits."""
    return max(int(FIRST_ROUND[engine] * native.LARGEST_VARIANCE / mcse**2), MIN_DRAWS)


def sample_until_precise(
    problem: Problems, eps: Floats, mcse: float, engine: str, threads: int, progress: bool = False
) -> Posterior:
    """Adds rounds of draws, each from fresh chains, until all is well or patience runs out."""
    least = min(first_round(either, mcse) for either in FIRST_ROUND)
    check_size(least * problem.parameters, "The posterior draws", "Ask for a larger mcse.")
    room = MAX_VALUES // problem.parameters
    first = min(first_round(engine, mcse), room)
    most = min(first * PATIENCE[engine], room)
    runs: list[Run] = []
    wanted, care = first, 0
    with tqdm(
        total=0, desc="Sampling", unit="draw", delay=1, leave=False, disable=not progress
    ) as bar:
        while True:
            problem = replace(problem, seeds=problem.seeds + NEXT_SEED)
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
            wanted = min(int(done * _growth(posterior, mcse)), most - done)
            wanted = max(wanted, MIN_DRAWS // 2)


def _growth(posterior: Posterior, mcse: float) -> float:
    """Sizes the next round by equation 40, or doubles the draws while the chains disagree."""
    if posterior.rhat > RHAT_LIMIT:
        return 1.0
    missing = MARGIN * (posterior.mcse / mcse) ** 2 - 1
    return min(max(missing, LEAST_GROWTH), MOST_GROWTH)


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
        draws=draws,
        stats=run.stats,
        status=status,
        rhat=float(rhat.max()),
        ess_bulk=float(ess.min()),
        mcse=worst,
        divergences=divergences,
    )


def _worst_mcse(draws: dict[str, Floats], eps: float, threads: int) -> float:
    """Finds the largest error of a probability that has no condition."""
    _, mcse = count_every_k(draws, eps, NO_ORIGINAL, threads)
    return max(float(mcse[name].max()) for name in mcse if name not in CONDITIONS)


def count_every_k(
    draws: dict[str, Floats], eps: float, original: int, threads: int
) -> tuple[dict[str, Floats], dict[str, Floats]]:
    """Counts a fit's draws at every k from 2, or at 1 for a lone study, with their errors."""
    arrays = {name: np.atleast_3d(values) for name, values in draws.items()}
    studies = draws["beta_s"].shape[-1]
    ks = np.arange(min(2, studies), studies + 1)
    originals = range(0) if original == NO_ORIGINAL else range(original, original + 1)
    return _counting.count(arrays, eps, ks, originals, independent=False, threads=threads)
