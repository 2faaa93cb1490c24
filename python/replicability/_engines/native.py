"""Calls the Rust sampler, for one triplet whose draws are kept or for a batch."""

import math
from dataclasses import replace

import numpy as np

from replicability import _core
from replicability._counting import StudyEffects
from replicability._engines.findings import Findings, Questions, Sampler
from replicability._engines.problems import Problems, Run
from replicability._utils.types import Floats

UNINFORMATIVE = 1e6
"""A study whose error is this many times the prior's width moves no probability visibly."""
LARGEST_VARIANCE = 0.25
"""The variance of one draw of an event is largest when its probability is one half."""
INDEPENDENT_STEP = 64
"""Independent draws come in multiples of this for each chain."""
LEAST_THIN = 2
"""An iteration costs less than storing it."""
MOST_THIN = 4
"""This is reached near 64 studies, from where the sampler gives tau extra moves."""
STUDIES_PER_THIN = 4
"""The thinning grows with the root of the studies over this, as tau mixes more slowly."""


def sample(problem: Problems, draws: int) -> Run:
    """Makes at least `draws` draws of the hierarchical model."""
    thin = math.ceil(math.sqrt(len(problem.se) / STUDIES_PER_THIN))
    thin = min(max(thin, LEAST_THIN), MOST_THIN)
    length = math.ceil(draws / _core.LANES)
    return Run(_core.sample(problem, "hierarchical", length, thin), stats={})


def sample_independent(problem: Problems, mcse: float) -> Floats:
    """Draws each study's effect from that study alone, as (chain, draw, study).

    The number of draws suits a probability of one half, so it does not depend on the data.
    """
    steps = math.ceil(LARGEST_VARIANCE / mcse**2 / (_core.LANES * INDEPENDENT_STEP))
    return _core.sample(problem, "independent", steps * INDEPENDENT_STEP, thin=1)["beta_s"]


def score(problems: Problems, questions: Questions, analysis: str, sampler: Sampler) -> Findings:
    """Samples and counts in one loop, so that no draws come back."""
    found = _core.score(problems, questions, analysis, sampler)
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
    """Replaces the studies by ones that measure nothing, so that the posterior is the prior."""
    counts = np.diff(problems.starts)
    width = problems.beta.scale + abs(problems.tau_beta.loc) + problems.tau_beta.scale
    return replace(
        problems,
        estimate=np.repeat(problems.beta.loc, counts),
        se=np.repeat(UNINFORMATIVE * width, counts),
        df=np.full(len(problems.se), np.inf),
        rows=None,
        correlation=None,
    )
