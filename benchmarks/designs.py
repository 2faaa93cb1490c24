"""Each design reduces a million rows, and binary effects are timed against statsmodels.

Pass a number of rows to try it.
"""

import sys

import numpy as np
import statsmodels.api as sm
from common import SEED, against, best, row
from projects import SETTINGS, World
from replicability import BatchReplicabilityEstimator

ROWS = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
SITES = 100
EFFECTS, STUDIES, STUDY_ROWS = ROWS // 1_000, 4, 250
MOST_SECONDS, LEAST_RATIO = 1, 10
NEAR_TRUTH = 0.1


def reduce(world, table):
    return BatchReplicabilityEstimator(0.1, **world.settings).reduce(table).studies


def by_statsmodels(table, terms):
    """The loop is given arrays that are already split, so only its fits are timed."""
    events = table["y"].to_numpy().reshape(-1, STUDY_ROWS)
    columns = sm.add_constant(table[terms].to_numpy()).reshape(len(events), STUDY_ROWS, -1)

    def loop():
        fits = (sm.Logit(y, X).fit(disp=0) for y, X in zip(events, columns, strict=True))
        return np.array([(fit.params[1], fit.bse[1]) for fit in fits])

    return loop


def same_fits(studies, expected):
    """The few studies with a rare outcome are not fitted at their own maximum."""
    order = np.lexsort((studies.study, studies.triplet))
    found = np.column_stack([studies.estimate, studies.se])[order]
    assert np.isclose(found, expected, rtol=1e-4, atol=1e-5).all(axis=1).mean() > 0.95
    np.testing.assert_allclose(found, expected, atol=0.3)


if __name__ == "__main__":
    for design in SETTINGS:
        world = World(design, SITES, ROWS // SITES, rooms=ROWS // SITES // 25 // 2 * 2)
        table = world.simulate(1, SEED).sample(frac=1, random_state=SEED)
        seconds, studies = best(lambda world=world, table=table: reduce(world, table))
        assert abs(studies.estimate.mean() - world.effect) < NEAR_TRUTH
        size = f"{ROWS:,} rows in {SITES} sites"
        row(f"reducing: {design}", size, seconds, "(seconds)", ratio=seconds, most=MOST_SECONDS)

    for design, terms in ("binary", ["x"]), ("binary with a covariate", ["x", "z"]):
        world = World(design, STUDIES, STUDY_ROWS)
        table = world.simulate(EFFECTS, SEED)
        seconds, their_seconds = against(
            lambda world=world, table=table: reduce(world, table),
            by_statsmodels(table, terms),
            same_fits,
        )
        size = f"{EFFECTS:,} effects × {STUDIES} × {STUDY_ROWS} rows"
        job = f"reducing a batch: {design}"
        row(job, size, seconds, "statsmodels' `Logit`", their_seconds, least=LEAST_RATIO)
