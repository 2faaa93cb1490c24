"""Selected hits are refused, or scored at the stated error rate by one of the two remedies."""

import numpy as np
import pandas as pd
import pytest
from replicability import BatchReplicabilityEstimator, InputError, Priors
from replicability._mixture import selection
from replicability._mixture.candidates import Likelihoods
from replicability._mixture.conditional import Conditional
from scipy import optimize, special, stats

SEEDS = range(30, 35)
"""The method was developed on other seeds."""
RULES = ("threshold", "top_per_gene", "pooled_noise")
BOTH_REMEDIES = r"selected hits.*--learn-from.*--selected-in"


def estimator(eps=0.1, **settings):
    return BatchReplicabilityEstimator(eps, se="se", outcome="estimate", random_state=0, **settings)


def false_and_true(batch, world):
    listed = world.replicates()[batch.discoveries(world.table()).discovery]
    return (~listed).sum() / max(len(listed), 1), listed.sum()


def has_edge(world):
    return bool(selection.find_edges(estimator().reduce(world.table()).studies.usable()))


def observed(worlds, effect, se=0.1, seed=0):
    return worlds.observe(np.random.default_rng(seed), effect, np.full(effect.shape, se))


def subset(worlds, world, chosen):
    return worlds.World(world.effect[chosen], world.estimate[chosen], world.se[chosen], world.eps)


@pytest.fixture(scope="module")
def hits(worlds):
    return {rule: worlds.selected(rule, SEEDS[0]) for rule in RULES}


@pytest.fixture(scope="module")
def sparse(worlds):
    random = np.random.default_rng(1)
    size = random.normal(0, 0.2, (100_000, 1)) * (random.random((100_000, 1)) < 0.05)
    return observed(worlds, size * np.ones(5))


@pytest.mark.slow
@pytest.mark.parametrize("rule", RULES)
def test_both_remedies_keep_the_rate(worlds, rule):
    learned, given = [], []
    for seed in SEEDS:
        chosen, random = worlds.selected(rule, seed)
        with pytest.raises(InputError, match=BOTH_REMEDIES):
            estimator(chosen.eps).fit(chosen.table())
        learned.append(false_and_true(estimator(chosen.eps).fit(random.table()), chosen))
        if rule != "pooled_noise":
            batch = estimator(chosen.eps, selected_in=0).fit(chosen.table())
            given.append(false_and_true(batch, chosen))
    false, true = np.mean(learned, axis=0)
    print(f"\n{rule}: learned from random tests {false:.1%} false, {true:.0f} true")
    assert false <= 0.065
    if given:
        own_false, own_true = np.mean(given, axis=0)
        print(f"{rule}: selected_in {own_false:.1%} false, {own_true:.0f} true")
        assert own_false <= 0.065
        assert own_true >= 0.8 * true


@pytest.mark.parametrize("rule", RULES)
@pytest.mark.parametrize("analysis", ["auto", "hierarchical"])
def test_hits_are_refused_with_both_remedies(hits, rule, analysis):
    chosen, _ = hits[rule]
    with pytest.raises(InputError, match=BOTH_REMEDIES):
        estimator(chosen.eps, analysis=analysis).fit(chosen.table())


@pytest.mark.parametrize(
    ("rule", "found"),
    [
        (lambda z: abs(z[:, 2]) > 1.96, "z-score below 1.9 in study 2"),
        (lambda z: z[:, 0] > 3, "in study 0"),
        (lambda z: abs(z.sum(1)) > 3 * np.sqrt(5), "pooled z-score"),
        (lambda z: abs(z).max(1) > 3.5, "greatest z-score"),
    ],
)
def test_other_rules_of_selection_are_found(worlds, sparse, rule, found):
    chosen = subset(worlds, sparse, rule(sparse.estimate / sparse.se))
    with pytest.raises(InputError, match=found):
        estimator().fit(chosen.table())


def test_selected_in_corrects_the_best_of_each_gene_and_is_saved(hits, tmp_path):
    chosen, _ = hits["top_per_gene"]
    batch = estimator(selected_in="0").fit(chosen.table())
    false, true = false_and_true(batch, chosen)
    assert false < 0.08
    assert true > 600
    batch.save(tmp_path / "batch.nc")
    assert false_and_true(type(batch).load(tmp_path / "batch.nc"), chosen) == (false, true)


@pytest.mark.parametrize(
    ("rule", "settings", "message"),
    [
        ("pooled_noise", {"selected_in": 0}, "not selected in 0 alone.*--learn-from"),
        ("threshold", {"selected_in": 1}, "in study 0.*not selected in 1 alone"),
        ("threshold", {"selected_in": "discovery"}, "no study.*Choose from 0, 1, 2"),
        ("threshold", {"selected_in": 0, "analysis": "hierarchical"}, "mixture analysis alone"),
    ],
)
def test_a_wrong_selected_in_is_refused(hits, rule, settings, message):
    chosen, _ = hits[rule]
    with pytest.raises(InputError, match=message):
        estimator(chosen.eps, **settings).fit(chosen.table())


def test_given_priors_score_hits_but_make_no_list(hits):
    table = hits["pooled_noise"][0].table()
    batch = estimator(priors=Priors()).fit(table)
    assert 0 < batch.score(table[:30]) < 1
    with pytest.raises(InputError, match=BOTH_REMEDIES):
        batch.discoveries(table)
    assert estimator(allow="selected").fit(table).analysis_ == "mixture"


def test_hits_that_are_all_very_strong_are_simply_scored(worlds):
    world = observed(worlds, np.random.default_rng(0).normal(0, 0.5, (5000, 1)) * np.ones(3), 0.02)
    chosen = subset(worlds, world, abs(world.estimate[:, 0]) > 20 * 0.02)
    assert has_edge(chosen)
    assert false_and_true(estimator().fit(chosen.table()), chosen) == (0, len(chosen.effect))


@pytest.mark.parametrize("studies", [2, 4, 44])
@pytest.mark.parametrize("size", [0, 0.1, 0.2, 0.4, 1.5])
def test_equal_effects_without_any_null_have_no_edge(worlds, studies, size):
    """No prior gives z-scores that are more alike than these."""
    assert not has_edge(observed(worlds, np.full((10_000, studies), size), seed=studies))


@pytest.mark.thorough
def test_unselected_worlds_have_no_edge(worlds):
    assert not [name for name in worlds.NAMES if has_edge(worlds.world(name))]


def test_geuvadis_is_not_refused(shared):
    columns = {"triplet": ["gene", "variant"], "study": "population"}
    summaries = pd.read_csv(shared / "data" / "geuvadis_chr22_sumstats.csv.gz")
    assert not selection.find_edges(estimator(**columns).reduce(summaries).studies.usable())
    rows = pd.read_csv(shared / "data" / "geuvadis_chr22_individual.csv.gz")
    batch = BatchReplicabilityEstimator(0.1, predictor="dosage", outcome="expression", **columns)
    assert batch.fit(rows).analysis_ == "mixture"


def test_the_deviance_is_that_of_the_best_counts_that_noise_allows():
    seen = np.array([3.0, 48, 27])

    def deviance(log_sides):
        fitted = np.exp([log_sides[0], (log_sides.sum() + 1) / 2, log_sides[1]])
        return 2 * special.kl_div(seen, fitted).sum()

    best = optimize.minimize(deviance, np.log([10, 30])).fun
    assert selection._deviance(*seen[:, None]) == pytest.approx(best)
    assert selection._deviance(*np.array([[30.0], [48], [30]])) == 0


def test_the_conditional_weights_are_the_best():
    random, sd = np.random.default_rng(0), np.array([[0.0], [1.5], [4]])
    z = random.choice(sd.ravel(), (50_000, 1), p=[0.9, 0.07, 0.03]) * random.normal(
        size=(50_000, 1)
    )
    z = z + random.normal(size=(50_000, 2))
    z = z[abs(z[:, 0]) > 2.5]
    given = stats.norm.pdf(z[:, 0], 0, np.hypot(sd, 1))
    joint = np.array([stats.multivariate_normal(cov=np.eye(2) + own**2).pdf(z) for own in sd])

    def loss(logs):
        weights = special.softmax(logs)
        return -np.log(weights @ joint / (weights @ given)).sum()

    best = special.softmax(optimize.minimize(loss, np.zeros(3)).x)
    both = (Likelihoods(own.astype(np.float32), np.zeros(len(z))) for own in (joint, given))
    found = Conditional.of(*both, np.ones(len(z))).solve(None, 1.0).weights
    np.testing.assert_allclose(found, best, atol=0.005)
    np.testing.assert_allclose(found, [0.9, 0.07, 0.03], atol=0.02)
