"""Extreme and empty arrays each have one right outcome: a checked answer, or a named error.

The classical measures have theirs in classical/test_hostile_arguments.py.
"""

import numpy as np
import pandas as pd
import pytest
from oracles import assert_agree, events, names
from replicability import (
    BatchReplicabilityEstimator,
    InputError,
    Priors,
    ReplicabilityEstimator,
    replication_probabilities,
)
from replicability.datasets import simulate_eqtl
from sklearn.exceptions import ConvergenceWarning

SIZES = [1e-150, 1e-30, 0.3, 1.0, 7.0, 1e30, 1e150]


@pytest.mark.parametrize("seed", range(20))
def test_counting_extreme_draws(seed):
    random = np.random.default_rng(seed)
    draws = random.choice(
        [0, *SIZES, *np.negative(SIZES), 5e-324, 1.7e308], (random.integers(1, 200), 6)
    )
    eps = random.choice([0, *SIZES])
    arrays = draws[:, 2:], draws[:, 0], draws[:, 1]
    result = replication_probabilities(*arrays[:2], eps, beta_new=arrays[2])
    for name, (event, condition) in events(*arrays, eps).items():
        met = np.broadcast_to(condition, event.shape).sum(axis=0)
        expected = (event & condition).sum(axis=0) / np.where(met, met, np.nan)
        np.testing.assert_array_equal(result[name], expected)


@pytest.mark.parametrize("shape", [(0,), (0, 3), (5, 0), (0, 5, 3), (5, 1)])
def test_empty_draws_are_refused(shape):
    with pytest.raises(InputError, match="at least one draw and two studies"):
        replication_probabilities(np.ones(shape), eps=0.1)


@pytest.mark.parametrize("seed", range(48))
@pytest.mark.one_case_in(6)
def test_hostile_summary_data(seed):
    """One giant study among tiny ones, or one that measures nothing, in any unit."""
    random = np.random.default_rng(seed)
    se = random.uniform(0.1, 0.5, random.integers(2, 7))
    se[0] *= 10.0 ** random.choice([-150, -20, -8, -4, 4, 8, 20, 150])
    estimate = random.normal(0.4 + 0.2 * random.standard_t(3, len(se)), se * random.integers(2))
    table = pd.DataFrame({"triplet": 0, "study": range(len(se)), "y": estimate, "se": se})
    unit = 10.0 ** random.choice([-150, 0, 150])
    settings = {"outcome": "y", "se": "se", "random_state": seed}
    batch = BatchReplicabilityEstimator(0.3, priors=Priors(), k="all", **settings)
    scaled = table.assign(y=table.y * unit, se=table.se * unit)
    model = ReplicabilityEstimator(0.3 * unit, **settings)
    # With two studies, the crude one sets the priors.
    if abs(estimate[0]) > 1e12 or (len(se) == 2 and se[0] > 1e12):
        with pytest.raises(InputError, match="too many orders of magnitude"):
            model.fit(scaled)
        with pytest.warns(ConvergenceWarning):
            refused = batch.fit_transform(table)
        assert (refused.status_k2 == "numerical_failure").all()
        assert refused.directional_k2.isna().all()
        return
    native = batch.fit(table).probabilities(table).squeeze("triplet", drop=True)
    stan = model.fit(scaled).probabilities()
    assert all(
        native[name].notnull().all() for name in names(native) if f"{name}_draws" not in native
    )
    assert_agree(native.drop_vars("eps"), stan.drop_vars("eps"), limit=4.5)


def sound_data(triplets, summary):
    """A table that fits, and the settings that name its columns."""
    table = simulate_eqtl(triplets, (20, 30, 25), summary=summary, random_state=0)
    columns = {"outcome": "estimate", "se": "se"} if summary else {"outcome": "y"}
    return table, {"eps": 0.1, "engine": "native", "random_state": 0, **columns}


@pytest.mark.parametrize("estimator", [ReplicabilityEstimator, BatchReplicabilityEstimator])
@pytest.mark.parametrize("summary", [False, True])
def test_a_table_without_rows_is_refused(estimator, summary):
    table, settings = sound_data(5, summary)
    with pytest.raises(InputError, match="The table has no rows"):
        estimator(**settings).fit(table[:0])


@pytest.mark.parametrize(
    ("summary", "blank", "message"),
    [
        (False, "study", "found 0 of 0. Check that the study, outcome"),
        (False, "x", "found 0 of 3. Left out: 'simulated_1': too few rows"),
        (False, "y", "found 0 of 3. Left out: 'simulated_1': too few rows"),
        (True, "study", "found 0 of 0. Check that the study, outcome"),
        (True, "estimate", "found 0 of 3. Left out: 'simulated_1': missing estimate"),
        (True, "se", "found 0 of 3. Left out: 'simulated_1': missing standard error"),
    ],
)
def test_one_effect_with_one_blank_column(summary, blank, message):
    table, settings = sound_data(1, summary)
    model = ReplicabilityEstimator(**settings)
    assert model.fit(table).studies_.used.all()
    with pytest.raises(InputError, match=message):
        model.fit(table.assign(**{blank: np.nan}))


BLANKS = [(False, "study"), (False, "x"), (False, "y")]
BLANKS += [(True, "study"), (True, "estimate"), (True, "se")]


@pytest.mark.parametrize(("summary", "blank"), BLANKS)
def test_a_batch_with_one_blank_column(summary, blank):
    table, settings = sound_data(6, summary)
    batch = BatchReplicabilityEstimator(**settings)
    with pytest.raises(InputError, match=r"Too few triplets.* 0 with two.*columns hold values"):
        batch.fit(table.assign(**{blank: np.nan}))
    with pytest.raises(InputError, match="No row has a triplet"):
        batch.fit(table.assign(triplet=np.nan))


@pytest.mark.parametrize(("summary", "blank"), BLANKS)
def test_a_blank_triplet_changes_no_other(summary, blank):
    table, settings = sound_data(6, summary)
    rest = table[table.triplet != 0]
    spoiled = table.assign(**{blank: table[blank].mask(table.triplet == 0)})
    found, expected = (
        BatchReplicabilityEstimator(**settings).fit_transform(one) for one in (spoiled, rest)
    )
    assert found.status[0] == "too_few_studies"
    assert np.isnan(found.directional[0])
    assert list(found.directional.drop(0)) == list(expected.directional)
