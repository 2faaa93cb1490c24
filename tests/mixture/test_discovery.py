import numpy as np
import pandas as pd
import pytest
from replicability import (
    BatchReplicabilityEstimator,
)
from replicability._mixture import styles
from replicability._mixture.discovery import discovery_columns
from replicability.datasets import simulate_eqtl
from scenarios import HARD, MAIN, VARIATIONS, estimator, outcome, simulate


def test_q_values_are_running_means_that_ties_share():
    found = discovery_columns(np.array([0.8, np.nan, 1, 0.8, 0.98]), 0.05)
    np.testing.assert_allclose(found["q_value"], [0.105, np.nan, 0, 0.105, 0.01])
    assert list(found["discovery"]) == [False, False, True, False, True]


@pytest.mark.parametrize(
    ("name", "studies"),
    [
        ("a random minority", 20),
        pytest.param("a random minority, uneven", 8, marks=pytest.mark.slow),
        pytest.param("a random minority, uneven", 44, marks=pytest.mark.slow),
        pytest.param("a bare majority", 10, marks=pytest.mark.slow),
        pytest.param("a bare majority", 30, marks=pytest.mark.slow),
        ("a random minority, correlated", 6),
        pytest.param("a random minority, correlated", 14, marks=pytest.mark.slow),
    ],
)
@pytest.mark.thorough
def test_error_rate_where_effects_are_in_ever_changing_subsets(name, studies):
    error, ours, theirs = outcome(*simulate(0, studies, **HARD[name]))
    assert error < 0.065
    assert ours > 1.5 * theirs


def one_short(seed, studies, varied, triplets):
    """Most effects are in one study fewer than k, so a misfit that adds a member shows."""
    table, truth = simulate(seed, studies, triplets, shared=0.05, minority=0.15, varied=varied)
    listed = estimator().fit(table).discoveries(table)
    return (~truth[listed.discovery]).mean(), listed.mixture_probability.mean() / truth.mean()


@pytest.mark.thorough
def test_uneven_effects_add_no_member_to_their_subset():
    _, stated_over_true = one_short(0, 30, "with a few large", 4000)
    assert stated_over_true == pytest.approx(1, abs=0.15)


@pytest.mark.thorough
def test_learned_levels_are_the_true_ones_and_survive_saving(tmp_path):
    table, truth = simulate(0, 12, 1500, shared=0.1, minority=0.5, varied="on two levels")
    table["gene"] = table.triplet // 3
    batch = estimator().fit(table)
    components = batch._mixture().components
    heaviest = max(styles.of(components), key=lambda style: weight_of(style, components))
    low, high = np.median(np.sort(heaviest.levels).reshape(2, -1), axis=1)
    assert high / low == pytest.approx(1.45 / 0.55, rel=0.2)

    batch.save(tmp_path / "batch.nc")
    loaded = BatchReplicabilityEstimator.load(tmp_path / "batch.nc")
    genes = batch.discoveries(table, by="gene")
    pd.testing.assert_frame_equal(loaded.discoveries(table, by="gene"), genes)
    assert truth.reshape(-1, 3).any(axis=1)[genes.index[genes.discovery]].mean() > 0.88


def weight_of(style, components):
    return components.subset_weight[:, styles.has_style(style, components)].sum()


@pytest.mark.slow
@pytest.mark.parametrize("varied", VARIATIONS)
def test_error_rate_however_the_effects_in_a_subset_vary(varied):
    error, mean = np.mean([one_short(seed, 44, varied, 10_000) for seed in (10, 11, 12)], axis=0)
    print(f"\neffects vary {varied}: {error:.1%} false; mean {mean:.2f}")
    assert error <= 0.065
    assert mean == pytest.approx(1, abs=0.15)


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


@pytest.mark.slow
@pytest.mark.parametrize("studies", [3, 5, 10, 44])
@pytest.mark.parametrize("name", [*MAIN, *HARD])
def test_error_rate_and_power(name, studies):
    runs = [outcome(*simulate(seed, studies, **(MAIN | HARD)[name])) for seed in range(3)]
    error, ours, theirs = np.mean(runs, axis=0)
    print(
        f"\n{name}, {studies} studies: {error:.1%} false; {ours:.0f} true, {ours / theirs:.2f} "
        "times"
    )
    assert error <= 0.065
    assert name in HARD or ours >= (1.7 if studies <= 10 else 1.5) * theirs


@pytest.mark.slow
@pytest.mark.parametrize("studies", [14, 30])
def test_error_rate_for_a_fixed_bare_majority(studies):
    design = HARD["a bare majority"] | {"fixed": True}
    error = np.mean([outcome(*simulate(seed, studies, **design))[0] for seed in range(3)])
    print(f"\na fixed bare majority, {studies} studies: {error:.1%} false")
    assert error <= 0.065
