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
from replicability.datasets import simulate_eqtl
from replicability.discovery import discovery_columns
from scenarios import HARD, MAIN, estimator, outcome, simulate
from scipy import stats

CORRELATION = pd.DataFrame(
    [[1, 0.6, -0.2], [0.6, 1, 0.1], [-0.2, 0.1, 1]], list("abc"), list("abc")
)
THREE = pd.DataFrame({"study": list("cab"), "y": [0.1, 0.45, 0.3], "se": [0.1, 0.15, 0.3]})


def test_q_values_are_running_means_that_ties_share():
    found = discovery_columns(np.array([0.8, np.nan, 1, 0.8, 0.98]), 0.05)
    np.testing.assert_allclose(found["q_value"], [0.105, np.nan, 0, 0.105, 0.01])
    assert list(found["discovery"]) == [False, False, True, False, True]


@pytest.mark.parametrize(("studies", "rho"), [(4, 0), (4, 0.4), (12, 0)])
def test_mixture_posterior_equals_dense_algebra(instruction_set, studies, rho):
    table, _ = simulate(
        0, studies, 600, shared=0.3, single=0.2, minority=0.2, fixed=True, correlation=rho
    )
    batch = estimator(error_correlation=rho, mcse=0.003).fit(table)
    mixture, random = batch.mixture_, np.random.default_rng(0)
    part = table[(table.triplet < 12) & (table.study != table.triplet)]
    for (_, own), ours in zip(
        part.groupby("triplet"), batch.mixture_probabilities(part), strict=True
    ):
        patterns = mixture.patterns.sel(study=own.study.to_numpy())[mixture.pattern].to_numpy()
        unit, size = own.se.median(), len(own)
        noise = np.outer(own.se, own.se) * np.where(np.eye(size), 1, rho)
        parts = zip(
            patterns, mixture.amplitude_sd.to_numpy(), mixture.own_sd.to_numpy(), strict=True
        )
        priors = [unit**2 * (a**2 * np.outer(v, v) + h**2 * np.eye(size)) for v, a, h in parts]
        mass = mixture.weight.to_numpy() * [
            stats.multivariate_normal.pdf(own.estimate, cov=u + noise) for u in priors
        ]
        draws = []
        for prior, count in zip(priors, random.multinomial(30_000, mass / mass.sum()), strict=True):
            gain = prior @ np.linalg.inv(prior + noise)
            draws.append(
                random.multivariate_normal(
                    gain @ own.estimate, gain @ noise, count, check_valid="ignore"
                )
            )
        exact = replication_probabilities(np.vstack(draws), eps=0.1, k=size // 2 + 1).directional
        assert ours == pytest.approx(exact.item(), abs=0.015)


def test_list_keeps_its_error_rate_where_effects_belong_to_one_study():
    error, ours, theirs = outcome(*simulate(0, 3, **MAIN["10% shared, 10% in one study"]))
    assert error < 0.065
    assert ours > 1.7 * theirs


def test_tiny_studies_of_no_effect_make_no_discoveries():
    table = simulate_eqtl(5000, (6, 6, 6), shared=0, random_state=0)
    batch = BatchReplicabilityEstimator(0.1, outcome="y", random_state=0).fit(table)
    assert not batch.discoveries(table).discovery.any()


def test_list_ignores_row_order_and_survives_saving(tmp_path):
    table, _ = simulate(0, 3, 1500, shared=0.2, correlation=0.5)
    table = table.drop(index=[0, 1])
    expected = estimator().fit(table).discoveries(table)
    assert np.isnan(expected.q_value[0])
    shuffled = table.sample(frac=1, random_state=0)
    estimator().fit(shuffled).save(tmp_path / "batch.nc")
    loaded = BatchReplicabilityEstimator.load(tmp_path / "batch.nc")
    assert loaded.error_correlation_ is not None
    pd.testing.assert_frame_equal(
        loaded.discoveries(shuffled).sort_index(), expected, check_exact=True
    )


def test_list_needs_enough_triplets_and_a_rate():
    table, _ = simulate(0, 3, 50, shared=0.5)
    with pytest.raises(ValueError, match="at least 100 triplets"):
        estimator().fit(table).discoveries(table)
    with pytest.raises(ValueError, match="fdr must lie"):
        estimator().fit(table).discoveries(table, fdr=5)


@pytest.mark.parametrize("rho", [0.15, 0.3, 0.7])
def test_correlation_is_learned_despite_truncation(rho):
    table, _ = simulate(1, 4, shared=0.1, correlation=rho)
    learned = estimator().fit(table).error_correlation_.to_numpy()
    np.testing.assert_allclose(learned[np.triu_indices(4, 1)], rho, atol=0.05)


@pytest.mark.parametrize("shared", [0, 0.1, 0.5, 1])
def test_shared_effects_are_not_taken_for_correlated_errors(shared):
    assert estimator().fit(simulate(2, 5, shared=shared)[0]).error_correlation_ is None


def test_many_independent_studies_show_no_correlation_by_chance():
    for seed in range(20):
        table, _ = simulate(seed, 90, 2000, shared=0.1)
        assert estimator().fit(table).error_correlation_ is None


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


@pytest.mark.slow
@pytest.mark.parametrize("studies", [3, 5, 10])
@pytest.mark.parametrize("name", [*MAIN, *HARD])
def test_error_rate_and_power(name, studies):
    runs = [outcome(*simulate(seed, studies, **(MAIN | HARD)[name])) for seed in range(3)]
    error, ours, theirs = np.mean(runs, axis=0)
    print(
        f"\n{name}, {studies} studies: {error:.1%} false; {ours:.0f} true, {ours / theirs:.2f} "
        "times"
    )
    assert error <= 0.065
    assert name in HARD or ours >= 1.7 * theirs


@pytest.mark.slow
def test_error_rate_with_no_effects():
    errors = [
        outcome(*simulate(seed, (3, 3, 5, 3, 5, 3, 5, 3, 5, 10)[seed % 10]))[0]
        for seed in range(200)
    ]
    print(f"\nno effects: {np.mean(errors):.1%} of 200 lists have a discovery")
    assert np.mean(errors) <= 0.065
