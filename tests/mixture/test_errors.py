"""The correlation of the errors is learned where there is one, and only there."""

import numpy as np
import pandas as pd
import pytest
from replicability import Priors
from scenarios import estimator, simulate


@pytest.mark.parametrize("rho", [0.15, 0.3, 0.7])
@pytest.mark.thorough
def test_correlation_is_learned_despite_truncation(rho):
    table, _ = simulate(1, 4, shared=0.1, correlation=rho)
    learned = estimator().fit(table).error_correlation_.to_numpy()
    np.testing.assert_allclose(learned[np.triu_indices(4, 1)], rho, atol=0.02)


@pytest.mark.parametrize("shared", [0, 0.1, 0.5, 1])
@pytest.mark.one_case_in(2)
def test_shared_effects_are_not_taken_for_correlated_errors(shared):
    assert estimator().fit(simulate(2, 5, shared=shared)[0]).error_correlation_ is None


@pytest.mark.thorough
def test_many_independent_studies_show_no_correlation_by_chance():
    for seed in range(20):
        table, _ = simulate(seed, 90, 2000, shared=0.1)
        assert (
            estimator(analysis="independent", priors=Priors()).fit(table).error_correlation_ is None
        )


@pytest.mark.thorough
def test_one_correlated_pair_is_found_among_independent_studies():
    table, _ = simulate(0, 5, shared=0.2)
    noise = simulate(1, 5)[0].eval("estimate / se").to_numpy(copy=True).reshape(-1, 5)
    z = table.eval("estimate / se").to_numpy(copy=True).reshape(-1, 5)
    null = np.random.default_rng(0).random(len(z)) < 0.9
    noise[:, 1] = 0.6 * noise[:, 0] + 0.8 * noise[:, 1]
    z[null] = noise[null]
    learned = estimator().fit(table.assign(estimate=z.ravel() * table.se)).error_correlation_
    assert 0.5 < learned.loc[0, 1] < 0.62
    assert abs(learned.loc[[2, 3, 4], [0, 1]]).max(axis=None) < 0.03


@pytest.mark.parametrize("analysis", ["mixture", "hierarchical", "independent"])
@pytest.mark.parametrize("given", ["auto", pd.DataFrame(0.5 + 0.5 * np.eye(3))])
@pytest.mark.one_case_in(3)
def test_labels_that_became_text_keep_their_correlation(analysis, given):
    table, _ = simulate(0, 3, 2000, shared=0.2, correlation=0.5)
    batch, part = estimator(analysis=analysis, error_correlation=given).fit(table), table[:90]
    assert batch.error_correlation_ is not None
    pd.testing.assert_frame_equal(
        batch.transform(part.astype({"study": str})), batch.transform(part)
    )
