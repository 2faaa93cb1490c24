import numpy as np
import pandas as pd
import pytest
from oracles import assert_agree
from replicability import (
    BatchReplicabilityEstimator,
    Priors,
    ReplicabilityEstimator,
    replication_probabilities,
)
from scipy import stats

CORRELATION = pd.DataFrame(
    [[1, 0.6, -0.2], [0.6, 1, 0.1], [-0.2, 0.1, 1]], list("abc"), list("abc")
)
THREE = pd.DataFrame({"study": list("cab"), "y": [0.1, 0.45, 0.3], "se": [0.1, 0.15, 0.3]})


@pytest.mark.parametrize("engine", ["stan", "native"])
def test_correlated_posterior_equals_importance_sampling(engine):
    priors = Priors(beta_scale=0.3, tau_beta_scale=0.15)
    model = ReplicabilityEstimator(
        0.2, se="se", priors=priors, error_correlation=CORRELATION, engine=engine, random_state=0
    )
    model.fit(THREE, THREE.y)
    random, size = np.random.default_rng(0), 2_000_000
    beta = 0.3 * random.standard_t(3, (size, 1))
    effects = beta + 0.15 * abs(random.standard_t(3, (size, 1))) * random.standard_t(3, (size, 4))
    noise = CORRELATION.loc[THREE.study, THREE.study].to_numpy() * np.outer(THREE.se, THREE.se)
    likelihood = stats.multivariate_normal.pdf(effects[:, :3], THREE.y, noise)
    kept = random.random(size) < likelihood / likelihood.max()
    exact = replication_probabilities(
        effects[kept, :3], beta[kept, 0], 0.2, beta_new=effects[kept, 3]
    )
    assert_agree(model.probabilities().drop_vars("study"), exact.drop_vars("study"))
    alone = replication_probabilities(random.multivariate_normal(THREE.y, noise, 100_000), eps=0.2)
    assert_agree(model.probabilities("independent").drop_vars("study"), alone.drop_vars("study"))


@pytest.mark.parametrize("analysis", ["hierarchical", "independent"])
def test_batch_uses_the_correlation_of_the_studies_that_a_triplet_has(analysis):
    settings = {
        "se": "se",
        "outcome": "y",
        "priors": Priors(),
        "error_correlation": CORRELATION,
        "random_state": 0,
    }
    table = pd.concat([THREE.assign(triplet=0), THREE[1:].assign(triplet=1)])
    found = (
        BatchReplicabilityEstimator(0.2, **settings)
        .fit(table)
        .probabilities(table, analysis=analysis)
    )
    single = ReplicabilityEstimator(0.2, **settings).fit(THREE[1:]).probabilities(analysis, k=2)
    assert_agree(
        found.sel(triplet=1).drop_vars("k"), single.drop_vars(["cond", "cond_mcse"]).drop_vars("k")
    )


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (1, "eigenvalue"),
        (-0.6, "eigenvalue"),
        (np.eye(2), "symmetric matrix of the 3"),
        (CORRELATION[:2], "no row and column for 'c'"),
    ],
)
def test_bad_correlations_are_named(given, message):
    with pytest.raises(ValueError, match=message):
        ReplicabilityEstimator(0.2, se="se", error_correlation=given).fit(THREE, THREE.y)
