"""Data that are most likely a mistake are stopped, and honest data are not."""

import runpy

import numpy as np
import pandas as pd
import pytest
from replicability import BatchReplicabilityEstimator, Priors, Ratio, ReplicabilityEstimator
from replicability._data.guards import check_studies
from replicability._data.intervals import lopsided
from scipy import stats

SUMMARY = {"outcome": "estimate", "se": "se"}
SE = 0.05


def effects(triplets=300, studies=3, correlation=0.0, seed=0):
    """A third of the triplets have a strong effect that all studies share."""
    random = np.random.default_rng(seed)
    effect = random.normal(0, 0.6, (triplets, 1)) * (np.arange(triplets) % 3 == 0)[:, None]
    shared, own = random.normal(size=(triplets, 1)), random.normal(size=(triplets, studies))
    return effect + SE * (np.sqrt(correlation) * shared + np.sqrt(1 - correlation) * own)


def long(estimates):
    wide = pd.DataFrame(estimates).rename(columns="s{}".format).rename_axis("triplet")
    return wide.reset_index().melt("triplet", var_name="study", value_name="estimate").assign(se=SE)


def check(table, measure=None, **settings):
    batch = BatchReplicabilityEstimator(0.1, **SUMMARY | settings)
    check_studies(batch.reduce(table), (), measure)


def check_one(table, **settings):
    check(table.assign(triplet=0), **settings)


@pytest.mark.parametrize("studies", [2, 60])
@pytest.mark.parametrize("copy", [np.copy, np.negative, np.float32, lambda b: b.round(3)])
def test_a_copy_is_found(copy, studies):
    estimates = effects(studies=studies)
    estimates[:, 1] = copy(estimates[:, 0])
    estimates[::4, 1] = np.nan
    with pytest.raises(ValueError, match=r"'s0', 's1' have the same numbers.*same-numbers"):
        check(long(estimates))


def test_shared_donors_are_no_copies():
    check(long(effects(correlation=0.99)))


@pytest.mark.parametrize("studies", [3, 4, 10])
@pytest.mark.parametrize("triplets", [60, 3000])
def test_a_turned_study_is_named(triplets, studies):
    estimates = effects(triplets, studies)
    estimates[:, 1] *= -1
    with pytest.raises(ValueError, match=r"of study 's1' oppose the other studies"):
        check(long(estimates))


def test_two_studies_that_oppose_each_other_are_both_named():
    with pytest.raises(ValueError, match=r"'s0', 's1' oppose each other"):
        check(long(effects(studies=2) * [1, -1]))


@pytest.mark.parametrize("seed", range(10))
def test_effects_that_are_often_truly_opposite_pass(seed):
    estimates = effects(30 * (seed + 1), seed=seed)
    estimates[:, 0] *= np.random.default_rng(seed).choice([-1, 1], len(estimates))
    check(long(estimates))


def test_one_gene_may_be_opposite_in_all_its_variants():
    estimates = np.random.default_rng(0).normal(0, SE, (200, 2))
    estimates[:50] += [0.5, -0.5]
    table = long(estimates)
    check(table.assign(gene=table.triplet // 50), triplet=["gene", "triplet"])


@pytest.mark.parametrize("se", [0.01, 0.6])
def test_ratios_in_one_study_are_named(se):
    table = long(effects() / SE * se * 0.2).assign(se=se)
    table["estimate"] = table.estimate.mask(table.study == "s2", np.exp(table.estimate))
    with pytest.raises(ValueError, match=r"study 's2' are all positive.*--allow ratios"):
        check(table)


def test_a_study_that_gives_or_joins_almost_nothing_is_named():
    table = long(effects())
    is_lost = (table.study == "s1") & (table.triplet > 2)
    with pytest.raises(ValueError, match=r"'s1' gives 3 usable rows of 300 \(standard error of 0"):
        check(table.assign(se=table.se.mask(is_lost, 0)))
    with pytest.raises(ValueError, match=r"'s1' shares 3 of 300 .* sparse-study"):
        check(table.assign(triplet=table.triplet + 1000 * is_lost))
    check(table[~is_lost])


def test_hits_that_are_turned_to_be_positive_are_no_ratios():
    random = np.random.default_rng(0)
    check(long(random.lognormal(0, 0.6, (300, 1)) + random.normal(0.2, SE, (300, 3))))


@pytest.mark.parametrize(
    ("guard", "spoil"),
    [
        ("same-numbers", lambda b: b[:, [0, 0, 1]]),
        ("opposed-effects", lambda b: b * [1, 1, -1]),
        ("ratios", np.exp),
    ],
)
def test_a_batch_stops_unless_allowed(command, tmp_path, guard, spoil):
    table = long(spoil(effects(60)))
    batch = BatchReplicabilityEstimator(0.1, **SUMMARY, priors=Priors())
    with pytest.raises(ValueError, match=rf"allow=\['{guard}'\]"):
        batch.fit(table)
    batch.set_params(allow=guard).fit(table)

    table.to_csv(path := tmp_path / "long.csv")
    for words in (
        ["meta", path, "--triplet", "triplet"],
        ["batch", path, "--eps", 0.1, "--stream", "--learn", "none", "--out", tmp_path / "out"],
    ):
        assert f"--allow {guard}" in command(*words, code=2)
        command(*words, "--allow", guard)


def test_an_unknown_guard_is_refused():
    with pytest.raises(ValueError, match="allow takes any of 'same-numbers'"):
        BatchReplicabilityEstimator(0.1, **SUMMARY, allow=["copies"]).fit(long(effects()))


def one_effect(estimates, se):
    return pd.DataFrame({"study": list("abcde")[: len(se)], "estimate": estimates, "se": se})


def test_a_single_fit_stops_at_a_study_given_twice():
    table = one_effect([0.5213, 0.5213, 0.01], [0.1042, 0.1042, 0.1])
    model = ReplicabilityEstimator(0.1, **SUMMARY, engine="native")
    with pytest.raises(ValueError, match="'a', 'b' have the same estimate"):
        model.fit(table)
    assert len(model.set_params(allow=["same-numbers"]).fit(table).studies_) == 3

    random = np.random.default_rng(0)
    rows = pd.DataFrame({"study": np.arange(40) // 20, "x": random.random(40)})
    rows["y"] = random.normal(rows.x)
    with pytest.raises(ValueError, match="0, 2 have the same estimate"):
        ReplicabilityEstimator(0.1, outcome="y").fit(pd.concat([rows, rows[:20].assign(study=2)]))


def test_numbers_that_coincide_by_chance_pass():
    check_one(one_effect([0.52, 0.52, 0.3], [0.11, 0.11, 0.2]))
    check_one(one_effect(np.arctanh([0.3, 0.3, 0.2]), [97**-0.5] * 3))


def test_ratios_of_one_effect_are_stopped():
    table = one_effect([1.1, 0.9, 1.05, 0.97], [0.1, 0.12, 0.2, 0.08])
    check_one(table)
    with pytest.raises(ValueError, match="should be log ratios"):
        ReplicabilityEstimator(Ratio(1.1), **SUMMARY).fit(table)
    with pytest.raises(ValueError, match="Column 'OR' holds ratios"):
        ReplicabilityEstimator(0.1, outcome="OR", se="se").fit(table.assign(OR=table.estimate * 2))


def test_a_lopsided_interval_is_stopped(command, tmp_path):
    path = tmp_path / "ratios.csv"
    path.write_text("study,or,low,high\na,1.2,1.0,1.44\nb,1.3,1.13,15.0\nc,1.00,0.99,1.00\n")
    words = "--effect", "log-ratio", "or", "low", "high"
    for start in ("meta", path), ("fit", path, "--eps", 0.1):
        message = command(*start, *words, code=2)
        assert "from 1.13 to 15 is far from symmetric" in message
        assert "line 3), so" in message
    command("meta", path, *words, "--allow", "asymmetric-intervals")


def test_rounded_and_exact_intervals_are_not_lopsided():
    random = np.random.default_rng(0)
    centre, arm = random.normal(0, 1, 5000), random.lognormal(-2, 1.5, 5000)
    for decimals in (1, 2, 3):
        ends = (np.exp(centre + side * arm).round(decimals) for side in (0, -1, 1))
        assert not lopsided(*ends, log=True).any()
    fits = [stats.contingency.odds_ratio([[1, 49], [n, 50 - n]]) for n in (1, 3, 8)]
    exact = np.array([[fit.statistic, *fit.confidence_interval()] for fit in fits])
    assert not lopsided(*exact.T, log=True).any()


def test_the_simulated_worlds_pass(shared):
    worlds = runpy.run_path(shared / "worlds" / "worlds.py")
    for name in worlds["NAMES"]:
        check(worlds["world"](name, 1000).table())


@pytest.mark.parametrize(
    ("name", "triplet", "study"),
    [
        ("manylabs1_site_summaries.csv", "effect", "site"),
        ("manylabs2_site_effects.csv", "analysis", "site"),
        ("metadat_sets.csv", "set", "study"),
    ],
)
def test_published_studies_pass(shared, name, triplet, study):
    table = pd.read_csv(shared / "data" / name).drop_duplicates([triplet, study])
    check(table, triplet=triplet, study=study)
    for _, own in table.groupby(triplet):
        check_one(own, study=study)


def test_real_eqtls_pass(shared):
    table = pd.read_csv(shared / "data" / "geuvadis_chr22_sumstats.csv.gz")
    check(table, triplet=["gene", "variant"], study="population")
    z = pd.read_csv(shared / "data" / "gtex_v6_zscores.csv", index_col=0)
    check(long(z.to_numpy() * SE))
