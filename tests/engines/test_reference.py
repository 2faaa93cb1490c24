"""Both engines against posteriors computed without MCMC, and against the authors' tutorial."""

import numpy as np
import pytest
from oracles import (
    REFERENCE_CASES,
    assert_matches_reference,
    reference_case,
    tutorial_case,
    tutorial_entry,
)
from replicability import ReplicabilityEstimator


@pytest.mark.parametrize(
    ("engine", "seeds"),
    [
        pytest.param("native", range(5), id="native"),
        pytest.param("stan", range(1), id="stan"),
        pytest.param("stan", range(1, 5), id="stan, more seeds", marks=pytest.mark.slow),
    ],
)
@pytest.mark.parametrize("case", REFERENCE_CASES)
@pytest.mark.one_case_in(3)
def test_exact_posteriors(case, engine, seeds):
    table, settings, exact = reference_case(case)
    for seed in seeds:
        model = ReplicabilityEstimator(**settings, engine=engine, random_state=seed).fit(table)
        assert model.diagnostics_["converged"]
        assert model.diagnostics_["divergences"] == 0
        assert_matches_reference(model.probabilities(), exact)


@pytest.mark.parametrize("case", ["conflict", "summary_eight_schools"])
def test_native_engine_on_every_instruction_set(instruction_set, case):
    table, settings, exact = reference_case(case)
    model = ReplicabilityEstimator(**settings, engine="native", random_state=0).fit(table)
    assert_matches_reference(model.probabilities(), exact)


@pytest.mark.parametrize("engine", ["stan", "native"])
def test_replibayes_tutorial(shared, engine):
    table, settings, printed = tutorial_case(shared)
    model = ReplicabilityEstimator(**settings, engine=engine, random_state=0).fit(table)
    analyses = {"hierarchical": None, "prospective": None, "independence": "independent"}
    for theirs, analysis in analyses.items():
        result = model.probabilities(analysis)
        expected = printed[theirs].dropna()
        ours = [tutorial_entry(result, metric) for metric in expected.index]
        print(engine, theirs, f"largest difference {abs(ours - expected).max():.3f}")
        np.testing.assert_allclose(ours, expected, atol=0.03)
