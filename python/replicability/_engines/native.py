"""Calls the Rust sampler, for one triplet whose draws are kept or for a batch."""

from dataclasses import replace

import numpy as np

from replicability import _core
from replicability._counting import StudyEffects
from replicability._engines.findings import Findings, Questions, Sampler
from replicability._engines.problems import Problems, Run
from replicability._utils.types import Floats
from replicability.priors import SLOPE_NUMBERS

UNINFORMATIVE = 1e6


def sample(problem: Problems, draws: int) -> Run:
    """At least `draws` draws of the hierarchical model."""
    # An iteration costs less than storing it, and tau mixes more slowly among more studies,
    # until the sampler gives it extra moves.
    thin = int(np.clip(np.ceil(np.sqrt(len(problem.keys) / 4)), 2, 4))
    table = _core.sample(problem, False, -(-draws // _core.LANES), thin)
    names = ["beta_s", "beta", "beta_new", "tau_beta"]
    if problem.has_rows:
        names += ["alpha_s", "alpha", "tau_alpha", "sigma_s"]
    values, start = {}, 0
    for name in names:
        width = len(problem.keys) if name.endswith("_s") else 1
        values[name] = table[..., slice(start, start + width) if name.endswith("_s") else start]
        start += width
    return Run(values, {})


def sample_independent(problem: Problems, mcse: float) -> Floats:
    """Each study's effect from that study alone, as (chain, draw, study).

    The number of draws suits a probability of one half, so it does not depend on the data.
    """
    words = int(np.ceil(0.25 / mcse**2 / (_core.LANES * _core.WORD)))
    return _core.sample(problem, True, words * _core.WORD, 1)[..., : len(problem.keys)]


def score(
    problems: Problems, questions: Questions, wanted: "bool | _core._Components", sampler: Sampler
) -> Findings:
    """Samples and counts in one loop, so that no draws come back."""
    found = _core.score(problems, questions, wanted, sampler)
    return Findings(
        value=found["value"],
        mcse=found["mcse"],
        draws=found["draws"].astype(np.int64),
        rhat=found["rhat"],
        status=np.array(found["status"], dtype=object),
        effects=None if found["effects"] is None else StudyEffects(**found["effects"]),
        same_sign=found["same_sign"],
    )


def without_data(problems: Problems) -> Problems:
    """Studies that measure nothing, so that the posterior is the prior."""
    slopes = np.repeat(problems.priors[:, : len(SLOPE_NUMBERS)], np.diff(problems.starts), axis=0)
    studies = np.full_like(problems.studies, np.nan)
    studies[:, 0] = slopes[:, 0]
    studies[:, 1] = UNINFORMATIVE * abs(slopes[:, 1:]).sum(axis=1)
    studies[:, 2] = np.inf
    return replace(problems, studies=studies, correlation=None)
