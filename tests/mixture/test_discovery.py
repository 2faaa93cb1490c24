from dataclasses import replace
from functools import cache
from itertools import product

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
from replicability._mixture.discovery import discovery_columns
from replicability.datasets import simulate_eqtl
from scenarios import HARD, MAIN, estimator, outcome, simulate
from scipy import special, stats

CORRELATION = pd.DataFrame(
    [[1, 0.6, -0.2], [0.6, 1, 0.1], [-0.2, 0.1, 1]], list("abc"), list("abc")
)
THREE = pd.DataFrame({"study": list("cab"), "y": [0.1, 0.45, 0.3], "se": [0.1, 0.15, 0.3]})


def test_q_values_are_running_means_that_ties_share():
    found = discovery_columns(np.array([0.8, np.nan, 1, 0.8, 0.98]), 0.05)
    np.testing.assert_allclose(found["q_value"], [0.105, np.nan, 0, 0.105, 0.01])
    assert list(found["discovery"]) == [False, False, True, False, True]


def gaussians(mixture, labels):
    """Every component's weight, mean and covariance, with the subsets listed one by one."""
    size, everyone = len(labels), mixture.indexes["study"]
    patterns = mixture.patterns.sel(study=labels)[mixture.pattern].to_numpy()
    outer = np.einsum("c,ci,cj->cij", mixture.amplitude_sd**2, patterns, patterns)
    listed = outer + np.multiply.outer(mixture.own_sd.to_numpy() ** 2, np.eye(size))
    subsets = np.array(list(product((0, 1), repeat=len(everyone))))
    sizes, inside = subsets.sum(axis=1), subsets[:, everyone.get_indexer(labels)]
    by_size = mixture.slab_weight.to_numpy().T @ mixture.subset_weight.to_numpy()
    weights = by_size[:, sizes] / special.comb(len(everyone), sizes)
    slab, subset = np.nonzero(weights)
    means = mixture.slab_mean.to_numpy()[slab, None] * inside[subset]
    variances = mixture.slab_sd.to_numpy()[slab, None] ** 2 * inside[subset]
    return (
        np.append(mixture.weight, weights[slab, subset]),
        np.vstack([0 * patterns, means]),
        np.vstack([listed, variances[:, None] * np.eye(size)]),
    )


def by_dense_algebra(batch, table, rho):
    """Some triplets, and their probabilities."""
    part = table[(table.triplet < 12) & (table.study != table.triplet)]
    random, exact = np.random.default_rng(0), []
    for _, own in part.groupby("triplet"):
        unit, size = own.se.median(), len(own)
        noise = np.outer(own.se, own.se) * np.where(np.eye(size), 1, rho) / unit**2
        weight, mean, prior = gaussians(batch.mixture_, own.study.to_numpy())
        gap, inverse = own.estimate.to_numpy() / unit - mean, np.linalg.inv(prior + noise)
        misfit = np.einsum("ci,cij,cj->c", gap, inverse, gap) - np.linalg.slogdet(inverse)[1]
        mass = weight * np.exp((misfit.min() - misfit) / 2)
        chosen = random.choice(len(mass), 30_000, p=mass / mass.sum())
        gain = (prior @ inverse)[chosen]
        spread = np.linalg.cholesky(gain @ noise + 1e-9 * np.eye(size))
        draws = mean[chosen] + np.einsum("cij,cj->ci", gain, gap[chosen])
        draws += np.einsum("cij,cj->ci", spread, random.standard_normal(draws.shape))
        found = replication_probabilities(draws * unit, eps=0.1, k=size // 2 + 1)
        exact.append(found.directional.item())
    return part, exact


@cache
def mixture_case(studies, rho):
    design = {"shared": 0.3, "single": 0.1, "minority": 0.4, "uneven": 0.5, "correlation": rho}
    table, _ = simulate(0, studies, 600, **design)
    batch = estimator(error_correlation=rho, mcse=0.003).fit(table)
    return batch, *by_dense_algebra(batch, table, rho)


def test_learned_patterns_equal_dense_algebra(instruction_set):
    table, _ = simulate(0, 12, 600, shared=0.3, single=0.2, minority=0.2, fixed=True)
    batch = estimator(error_correlation=0, mcse=0.003).fit(table)
    # Twelve studies have too many subsets to list under every slab.
    listed = batch.mixture_.assign(subset_weight=0 * batch.mixture_.subset_weight)
    batch._adopt(replace(batch._fitted(), mixture=listed))
    part, exact = by_dense_algebra(batch, table, 0)
    np.testing.assert_allclose(batch.mixture_probabilities(part), exact, atol=0.015)


@pytest.mark.parametrize(("studies", "rho"), [(4, 0), (4, 0.4), (7, 0), (7, 0.4)])
def test_mixture_posterior_equals_dense_algebra(instruction_set, studies, rho):
    batch, part, exact = mixture_case(studies, rho)
    assert batch.mixture_.subset_weight.sum() > 0.2
    np.testing.assert_allclose(batch.mixture_probabilities(part), exact, atol=0.015)


@pytest.mark.parametrize(
    ("name", "studies"),
    [
        ("a random minority", 20),
        ("a random minority, uneven", 8),
        ("a random minority, uneven", 44),
        ("a bare majority", 10),
        ("a bare majority", 30),
        ("a random minority, correlated", 14),
    ],
)
def test_error_rate_where_effects_are_in_ever_changing_subsets(name, studies):
    error, ours, theirs = outcome(*simulate(0, studies, **HARD[name]))
    assert error < 0.065
    assert ours > 1.5 * theirs


@pytest.mark.parametrize("z", [30, 1e3, 1e6])
def test_effects_far_beyond_those_that_were_learned(z):
    table, _ = simulate(0, 4, 500, shared=0.1)
    new = table[:12].assign(
        se=0.1, estimate=z / 10 * np.ravel([[1, 1, 1, 1], [1, 1, 1, -1], [1, 0, 0, 0]])
    )
    found = estimator(k=4).fit(table).mixture_probabilities(new)
    np.testing.assert_allclose(found, [1, 0, 0], atol=0.02)


@pytest.mark.parametrize("rho", [0, 0.4])
@pytest.mark.parametrize(
    ("plain", "extreme"), [(1e3, 1e6), (1e3, 1e40), (1e-3, 1e-6), (1e-3, 1e-40)]
)
def test_a_very_crude_or_precise_study_in_the_list(rho, plain, extreme):
    table, _ = simulate(0, 5, 500, shared=0.3, minority=0.3, correlation=rho)
    batch, part = estimator(error_correlation=rho, mcse=0.003).fit(table), table[:150]

    def found(factor):
        changed = np.where(part.study == 0, factor, 1)
        scaled = part.assign(se=part.se * changed, estimate=part.estimate * changed.clip(1))
        return batch.mixture_probabilities(scaled)

    np.testing.assert_allclose(found(extreme), found(plain), atol=0.03, equal_nan=False)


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
@pytest.mark.parametrize("studies", [3, 5, 10, 44])
@pytest.mark.parametrize("name", [*MAIN, *HARD])
def test_error_rate_and_power(name, studies, request):
    if name == "shared, skewed" and studies >= 10:
        request.applymarker(pytest.mark.xfail(reason="a limit: see docs/genome.md", strict=True))
    runs = [outcome(*simulate(seed, studies, **(MAIN | HARD)[name])) for seed in range(3)]
    error, ours, theirs = np.mean(runs, axis=0)
    print(
        f"\n{name}, {studies} studies: {error:.1%} false; {ours:.0f} true, {ours / theirs:.2f} "
        "times"
    )
    assert error <= 0.065
    assert name in HARD or ours >= (1.7 if studies <= 10 else 1.5) * theirs


@pytest.mark.slow
@pytest.mark.xfail(reason="a limit: see docs/genome.md", strict=True)
@pytest.mark.parametrize("studies", [14, 30])
def test_error_rate_for_a_fixed_bare_majority(studies):
    design = HARD["a bare majority"] | {"fixed": True}
    error = np.mean([outcome(*simulate(seed, studies, **design))[0] for seed in range(3)])
    print(f"\na fixed bare majority, {studies} studies: {error:.1%} false")
    assert error <= 0.065


@pytest.mark.slow
def test_error_rate_with_no_effects():
    errors = [
        outcome(*simulate(seed, (3, 3, 5, 3, 5, 3, 5, 3, 5, 10)[seed % 10]))[0]
        for seed in range(200)
    ]
    print(f"\nno effects: {np.mean(errors):.1%} of 200 lists have a discovery")
    assert np.mean(errors) <= 0.065
