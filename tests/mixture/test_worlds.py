"""The default analysis is checked against the truth of simulated batches.

Most worlds are those of `worlds.py` in the shared folder. `docs/validation.md` has the results.
"""

import numpy as np
import pandas as pd
import pytest
from replicability import BatchReplicabilityEstimator

SEEDS = range(30, 35)
"""The method was developed on other seeds."""
MOST_FALSE = {0.01: 0.015, 0.05: 0.06, 0.1: 0.12}
LEAST_IN_BIN = 200
# For seed 0: the most true discoveries at 5% that any ranking had, mashr's error over that of the
# raw estimates, and the share of that error which is allowed.
REFERENCE = {
    "shared_3": (1333, 0.363, 1.01),
    "mostly_single_3": (415, 0.403, 1.01),
    "two_studies": (1076, 0.426, 1.01),
    "five_patterns": (3658, 0.641, 1.01),
    "biobank": (612, 0.130, 1.01),
    "ancestries": (1242, 0.160, 0.95),
    "skewed_10": (3016, 0.395, 1.01),
    "one_short_5": (691, 0.380, 0.95),
    "one_short_10": (704, 0.341, 0.95),
    "just_enough_10": (2708, 0.339, 1.01),
    "fixed_just_enough_14": (2615, 0.214, 0.95),
    "gtex_11": (784, 0.271, 1.01),
    "gtex_44": (975, 0.251, 1.01),
    "gtex_44_shared_donors": (742, 0.352, 0.95),
}


def three_tissue_groups(worlds, r, n):
    """Each group of tissues has its own heavy-tailed effects, beside some that all share."""
    group = np.repeat([0, 1, 2], [5, 4, 3])
    chosen = r.integers(3, size=(n, 1))
    size = 0.25 * r.standard_t(4, (n, 1)) * r.normal(1, 0.2, (n, 12))
    parts = (0.06, size), (0.12, size * (group == chosen)), (0.06, size * (group != chosen))
    se = worlds.errors(r, n, r.integers(100, 700, 12))
    return worlds.observe(r, worlds.blend(r, n, *parts), se, missing=0.15)


def fading_time_course(worlds, r, n):
    """The same donors are measured six times, and an effect fades at its own rate."""
    time = np.arange(6)
    fading = r.normal(0, 0.5, (n, 1)) * np.exp(-r.exponential(0.3, (n, 1)) * time)
    se = worlds.errors(r, n, [300]) * r.uniform(0.9, 1.1, (n, 6))
    correlation = 0.4 ** abs(time - time[:, None])
    return worlds.observe(r, worlds.blend(r, n, (0.15, fading)), se, correlation=correlation)


def one_sided_with_reversals(worlds, r, n):
    """Effects are positive and away from 0, but a study may reverse one or lack it."""
    factor = r.choice([1, 0, -1], (n, 5), p=[0.7, 0.2, 0.1])
    effect = r.gamma(3, 0.1, (n, 1)) * factor
    se = worlds.errors(r, n, [200, 250, 400, 800, 1500])
    return worlds.observe(r, worlds.blend(r, n, (0.12, effect)), se)


LATER_WORLDS = {
    make.__name__: make
    for make in (three_tissue_groups, fading_time_course, one_sided_with_reversals)
}
"""The method was not developed on these."""


def make_world(worlds, name, seed):
    if name in LATER_WORLDS:
        return LATER_WORLDS[name](worlds, np.random.default_rng(seed), 20_000)
    return worlds.world(name, seed=seed)


def fitted(world):
    batch = BatchReplicabilityEstimator(world.eps, se="se", outcome="estimate", random_state=0)
    data = batch.reduce(world.table())
    return batch.fit(data), data


def true_sharing(world):
    seen = ~np.isnan(world.estimate)
    pos, neg = (1.0 * (seen & (sign * world.effect > world.eps)) for sign in (1, -1))
    return (pos.T @ pos + neg.T @ neg) / ((pos + neg).T @ seen)


def measure(world):
    batch, data = fitted(world)
    listed, truth = batch.discoveries(data), world.replicates()
    p, q = listed.mixture_probability.to_numpy(), listed.q_value.to_numpy()
    found = {rate: (~truth[q <= rate]).mean() for rate in MOST_FALSE}
    found |= {"true": truth[q <= 0.05].sum(), "mean": p.mean() / truth.mean()}
    for fifth in range(5):
        own = np.minimum(5 * p, 4).astype(int) == fifth
        found[f"over {fifth}"] = (p - truth)[own].mean() if own.sum() >= LEAST_IN_BIN else np.nan

    rows = batch.by_study(data)
    effect = world.effect[rows.index, rows.study]
    squares = [((rows[name] - effect) ** 2).mean() for name in ("effect_mean", "estimate")]
    covered = (rows.effect_lower <= effect) & (effect <= rows.effect_upper)
    found |= {
        "error": np.sqrt(squares[0] / squares[1]),
        "coverage": covered[(q <= 0.05)[rows.index]].mean(),
    }
    sharing = batch.sharing(data).sort_index().sort_index(axis=1).to_numpy()
    return found, (sharing - true_sharing(world))[~np.eye(len(sharing), dtype=bool)]


@pytest.mark.slow
@pytest.mark.parametrize("name", [*REFERENCE, *LATER_WORLDS])
def test_list_and_probabilities_are_calibrated(worlds, name):
    runs, gaps = zip(*(measure(make_world(worlds, name, seed)) for seed in SEEDS), strict=True)
    mean = pd.DataFrame(runs).mean()
    overstated = mean.filter(like="over ").max()
    print(
        f"\n{name}: false {' / '.join(f'{mean[rate]:.1%}' for rate in MOST_FALSE)}; mean "
        f"{mean['mean']:.2f}; overstated {overstated:.3f}; coverage {mean['coverage']:.1%}; "
        f"sharing off by {np.abs(gaps).mean():.3f}, at most {np.abs(gaps).max(axis=1).mean():.3f}"
    )
    assert all(mean[rate] <= most for rate, most in MOST_FALSE.items())
    assert abs(mean["mean"] - 1) <= 0.15
    assert overstated <= 0.08
    assert mean["coverage"] >= 0.9
    assert np.abs(gaps).mean() <= 0.07


@pytest.mark.parametrize(
    "name",
    [
        name if name in ("shared_3", "one_short_5") else pytest.param(name, marks=pytest.mark.slow)
        for name in REFERENCE
    ],
)
@pytest.mark.thorough
def test_power_and_error_of_the_effects(worlds, name):
    found, _ = measure(worlds.world(name))
    most_true, mash_error, allowed = REFERENCE[name]
    print(f"\n{name}: true {found['true'] / most_true:.1%}; error {found['error']:.3f}")
    assert found["true"] >= 0.93 * most_true
    assert found["error"] <= allowed * mash_error


@pytest.mark.slow
def test_batches_without_effects_have_no_discoveries(worlds):
    lists = 0
    for seed in range(1000, 1200):
        batch, data = fitted(worlds.world("no_effects", seed=seed))
        lists += batch.discoveries(data).discovery.any()
    print(f"\nno effects: {lists} of 200 lists have a discovery")
    assert lists <= 5


@pytest.mark.thorough
def test_a_strong_effect_in_one_population_is_not_taken_for_shared(shared):
    table = pd.read_csv(shared / "data" / "geuvadis_chr22_sumstats.csv.gz")
    batch = BatchReplicabilityEstimator(
        0.1, triplet=["gene", "variant"], study="population", se="se", outcome="estimate"
    ).fit(table)
    new = table[:4].assign(se=table.se.median(), estimate=[8.3 * table.se.median(), 0, 0, 0])
    assert batch.error_correlation_ is None
    assert batch.score(new) < 0.2
