"""Hostile tables end in an answer or a clear error."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from oracles import assert_agree, names
from replicability import BatchReplicabilityEstimator, Priors, ReplicabilityEstimator
from replicability.datasets import simulate_eqtl

# In the last four, one study is a million times as precise as the rest.
STAN_SEEDS = (*range(0, 60, 5), 1, 33, 89, 141)


def hostile_table(random):
    """Each study is sound or has one vice."""
    parts = []
    for study in range(random.integers(1, 7)):
        n = random.choice([1, 2, 3, 4, 6, 30, 20_000], p=[0.05, 0.05, 0.1, 0.2, 0.25, 0.3, 0.05])
        x, z, noise = random.normal(size=(3, n))
        vice = random.integers(12)
        x = {0: 0 * x, 1: 2 * z, 2: x * 1e-6, 3: x + 1e8}.get(vice, x)
        y = {4: 0 * x + 3, 5: 2 * x - z, 6: noise * 1e6, 7: noise + 1e9, 8: x + 1e-5 * noise}.get(
            vice, x + noise
        )
        parts.append(
            pd.DataFrame({"triplet": 0, "study": study, "x": x, "y": y, "z": z, "twice": 2 * z})
        )
    return pd.concat(parts, ignore_index=True)


@pytest.mark.parametrize(
    ("engine", "seed"), [*product(["native"], range(60)), *product(["stan"], STAN_SEEDS)]
)
@pytest.mark.one_case_in(6)
def test_hostile_tables_in_any_unit(engine, seed):
    random = np.random.default_rng(seed)
    table, (x_unit, y_unit) = hostile_table(random), 10.0 ** random.choice([-150, 0, 140], 2)
    scaled = table.assign(x=table.x * x_unit, y=table.y * y_unit)
    settings = {"outcome": "y", "covariates": ["z", "twice"][: seed % 3], "random_state": seed}
    batch = BatchReplicabilityEstimator(0.7, priors=Priors(), k="all", mcse=0.004, **settings)
    plain = batch.fit(table).probabilities(table).squeeze("triplet", drop=True)
    model = ReplicabilityEstimator(0.7 * y_unit / x_unit, engine=engine, **settings)
    if plain.n_studies < 2:
        assert (plain.status == "too_few_studies").all()
        with pytest.raises(ValueError, match="at least two usable studies"):
            model.fit(scaled)
        return
    result = model.fit(scaled).probabilities()
    for name in names(result):
        assert (result[name].notnull() | (result.get(f"{name}_draws", 1) == 0)).all()
    assert_agree(plain.drop_vars("eps"), result.drop_vars("eps"), limit=4.5)


def test_slope_beyond_the_range_of_floats_is_refused():
    table = simulate_eqtl(random_state=0)
    for unit in (1e200, 1e-200):
        with pytest.raises(ValueError, match="Rescale"):
            ReplicabilityEstimator(0.1).fit(table.assign(x=table.x / unit), table.y * unit)
