"""The 95% interval of the generative effect covers it, also in small sites and for rare events."""

from dataclasses import replace

import pytest
from projects import World
from replicability import BatchReplicabilityEstimator, Priors

SMALL = [
    World("binary", 0, 10, effect=1),
    World("binary", 0, 100, effect=1, risk=0.02),
    World("binary", 0, 200, effect=2, risk=0.005),
    World("binary", 0, 300, effect=1, risk=0.04),
    World("binary", 0, 100),
    World("binary with a covariate", 0, 20, effect=1),
    World("binary with a covariate", 0, 100, effect=1, risk=0.02),
    World("binary pairs", 0, 20, effect=1),
    World("binary pairs", 0, 100, effect=1, risk=0.02),
    World("binary clusters", 0, 40, rooms=2),
    World("binary clusters", 0, 120, rooms=6),
    World("binary clusters", 0, 200, effect=1, risk=0.03, rooms=8),
    World("pair", 0, 10),
    World("pair", 0, 60),
    World("no predictor", 0, 5),
    World("no predictor", 0, 30),
    World("cluster", 0, 12),
    World("cluster", 0, 40, rooms=2),
    World("cluster", 0, 120, rooms=6),
    World("interaction", 0, 8),
    World("interaction", 0, 60),
    World("standardize", 0, 8, effect=0.8),
    World("standardize", 0, 60, effect=0.8),
    World("several estimates", 0, 4),
]
WORLDS = [replace(w, sites=sites, tau=tau) for w in SMALL for sites in (3, 20) for tau in (0, 0.3)]


def coverage(world, projects):
    """With eps at the truth, `beta_pos` is the posterior's share above it.

    `Priors()` scales each project's priors from its own data, as a single fit does.
    """
    table = world.simulate(projects)
    batch = BatchReplicabilityEstimator(
        world.effect,
        priors=Priors(),
        error_correlation=None,
        random_state=0,
        **world.settings,
    )
    if "family" in world.settings:
        batch.eps = dict.fromkeys(range(projects), world.effect)
    above = batch.fit(table).probabilities(table)["beta_pos"].to_series().dropna()
    assert len(above) > 0.8 * projects
    return above.between(0.025, 0.975).mean()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_rare_events_in_small_sites():
    assert coverage(World("binary", 20, 100, effect=1, risk=0.02), 200) >= 0.92


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("world", WORLDS, ids=lambda w: " ".join(map(str, vars(w).values())))
def test_coverage(world):
    found = coverage(world, 500)
    print(f"{world}: {found:.1%}")
    assert found >= 0.92
