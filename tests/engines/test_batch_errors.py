"""One triplet, scored with many seeds, shows the bias of a batch and its true error."""

from dataclasses import replace

import numpy as np
import pytest
from oracles import REFERENCE_CASES, reference_case
from replicability import BatchReplicabilityEstimator
from replicability._counting import CONDITIONS
from replicability._data.prior_table import resolve
from replicability._engines import native
from replicability._engines.findings import NO_ORIGINAL, Questions, Sampler
from replicability._engines.problems import Problems

MCSE = 0.01


def repeats(case, copies):
    table, settings, exact = reference_case(case)
    studies = BatchReplicabilityEstimator(**settings).reduce(table.assign(triplet=0)).studies
    size = len(studies.se)
    ks = np.arange(2, size + 1)[None]
    questions = Questions(
        np.array([settings["eps"]], float), ks, np.array([NO_ORIGINAL]), False, False
    )
    problem = Problems.of(studies, resolve(settings["priors"], studies), 0)
    sampler = Sampler("native", MCSE, 0, 1)
    seeded = (replace(problem, seeds=problem.seeds + np.uint64(seed)) for seed in range(copies))
    return [native.score(one, questions, "hierarchical", sampler) for one in seeded], exact


@pytest.mark.parametrize("copies", [200, pytest.param(2000, marks=pytest.mark.slow)])
@pytest.mark.parametrize("case", REFERENCE_CASES)
@pytest.mark.one_case_in(3)
def test_a_batch_is_unbiased_and_knows_its_error(case, copies):
    found, exact = repeats(case, copies)
    names = [name for name in exact if name in found[0].value and name not in CONDITIONS]
    truth = np.hstack([exact[name] for name in names])
    value = np.array([np.hstack([one.value[name].ravel() for name in names]) for one in found])
    mcse = np.array([np.hstack([one.mcse[name].ravel() for name in names]) for one in found])
    bias, spread = value.mean(axis=0) - truth, value.std(axis=0, ddof=1)
    ratio = (spread / np.sqrt(np.mean(mcse**2, axis=0)))[abs(truth - 0.5) < 0.45]
    print(f"\n{case}: bias to {abs(bias).max():.4f}, spread over MCSE {np.sort(ratio).round(2)}")
    # The exact posteriors have a numerical error of their own, which very long runs show.
    assert (abs(bias) <= 4 * spread / np.sqrt(copies) + 0.002).all()
    assert (abs(ratio - 1) <= 0.1 + 4 / np.sqrt(2 * copies)).all()
    assert spread.max() <= MCSE * (1.1 + 4 / np.sqrt(2 * copies))
