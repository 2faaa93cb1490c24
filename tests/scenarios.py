"""Simulated batches with known truth, for the discovery list."""

import numpy as np
import pandas as pd
from replicability import BatchReplicabilityEstimator
from replicability.classical import partial_conjunction
from scipy import stats

EPS = 0.1
MAIN = {
    "10% shared": {"shared": 0.1},
    "10% shared, 10% in one study": {"shared": 0.1, "single": 0.1},
    "3% shared, 20% in one study": {"shared": 0.03, "single": 0.2},
}
HARD = {
    "errors tripled": {"shared": 0.1, "single": 0.1, "inflation": 3},
    "a random minority": {"shared": 0.05, "minority": 0.15},
    "a random minority, uneven": {"shared": 0.05, "minority": 0.15, "uneven": 0.5},
    "a random minority, correlated": {"shared": 0.05, "minority": 0.15, "correlation": 0.3},
    "a fixed minority": {"shared": 0.05, "minority": 0.15, "fixed": True},
    "a bare majority": {"shared": 0.05, "minority": 0.15, "more": 1},
    "shared, skewed": {"shared": 0.2, "skew": 0.7},
    "opposite signs": {"shared": 0.05, "opposite": 0.15},
    "mixed units": {"shared": 0.1, "single": 0.1, "units": 3},
    "error correlation 0.3": {"shared": 0.1, "single": 0.1, "correlation": 0.3},
}

VARIATIONS = {
    "slightly": lambda random, shape: random.normal(1, 0.2, shape),
    "lognormally": lambda random, shape: random.lognormal(0, 0.35, shape),
    "on two levels": lambda random, shape: random.choice([0.55, 1.45], shape),
    "with a few large": lambda random, shape: 1 + 0.8 * (random.random(shape) < 0.2),
    "more in some triplets": lambda random, shape: random.lognormal(
        0, random.choice([0.2, 0.6], (shape[0], 1)), shape
    ),
    "as a gamma": lambda random, shape: random.gamma(6, 1 / 6, shape),
    "with a few small": lambda random, shape: 1.4 * random.beta(5, 1.5, shape),
}
"""How the effects within a minority vary."""


def simulate(
    seed, studies, triplets=20_000, *, shared=0, single=0, minority=0, opposite=0, **twists
):
    """A long table with an eps column, and whether each triplet truly replicates."""
    random, shape = np.random.default_rng([seed, studies]), (triplets, studies)
    kind = np.searchsorted(
        np.cumsum([shared, single, minority, opposite]), random.random((triplets, 1))
    )
    rank = np.arange(studies) if twists.get("fixed") else random.random(shape).argsort(axis=1)
    common = random.normal(random.normal(0, 0.4, (triplets, 1)), 0.05, shape)
    if "skew" in twists:
        common *= random.lognormal(0, twists["skew"], shape)
    inside = rank < studies // 2 + twists.get("more", 0)
    alone = random.normal(0, 0.5, (triplets, 1))
    if "varied" in twists:
        inside = inside * VARIATIONS[twists["varied"]](random, shape)
    choices = (
        common,
        alone * (rank == 0),
        common * inside * (1 + twists.get("uneven", 0) * np.cos(rank)),
        common * np.where(rank % 2, 1, -1),
    )
    effect = np.select([kind == i for i in range(4)], choices, 0)
    frequency, n = random.uniform(0.1, 0.5, shape), np.resize([120, 600, 350, 200, 150], studies)
    se = twists.get("inflation", 1) / np.sqrt(2 * frequency * (1 - frequency) * n)
    rho = twists.get("correlation", 0)
    noise = random.normal(random.normal(0, np.sqrt(rho), (triplets, 1)), np.sqrt(1 - rho), shape)
    unit = 10 ** (twists.get("units", 0) * random.uniform(-1, 1, (triplets, 1)))
    columns = {
        "estimate": (effect + se * noise) * unit,
        "se": se * unit,
        "eps": EPS * unit + 0 * se,
    }
    triplet, study = np.divmod(np.arange(effect.size), studies)
    table = pd.DataFrame(
        {"triplet": triplet, "study": study} | {n: v.ravel() for n, v in columns.items()}
    )
    return table, np.maximum((effect > EPS).sum(axis=1), (effect < -EPS).sum(axis=1)) > studies // 2


def estimator(**settings):
    return BatchReplicabilityEstimator(
        "eps", se="se", outcome="estimate", random_state=0, **settings
    )


def outcome(table, truth):
    """Our false discovery proportion and true discoveries, and those of partial conjunction."""
    ours = estimator().fit(table).discoveries(table, fdr=0.05).discovery.to_numpy()
    estimate, se, eps = (
        table[name].to_numpy().reshape(len(truth), -1) for name in ("estimate", "se", "eps")
    )
    theirs = stats.false_discovery_control(partial_conjunction(estimate, se, eps=eps[:, 0])) <= 0.05
    return (ours & ~truth).sum() / max(ours.sum(), 1), (ours & truth).sum(), (theirs & truth).sum()
