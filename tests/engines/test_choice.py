"""`engine="auto"` for one effect."""

import numpy as np
import pandas as pd
import pytest
from replicability import ReplicabilityEstimator
from replicability._engines.stan import run as stan
from replicability.datasets import simulate_eqtl


class StanWasChosen(Exception):
    pass


def summaries(studies):
    random = np.random.default_rng(studies)
    se = random.uniform(0.1, 0.3, studies)
    return pd.DataFrame({"study": range(studies), "y": random.normal(0.2, se), "se": se})


def rows(studies):
    return simulate_eqtl(sizes=[40] * studies, random_state=0)


@pytest.mark.parametrize(
    ("table", "settings", "expected"),
    [
        (summaries(188), {"se": "se"}, "stan"),
        (summaries(189), {"se": "se"}, "native"),
        (summaries(189), {"se": "se", "engine": "stan"}, "stan"),
        (rows(53), {}, "stan"),
        (rows(54), {}, "native"),
        (summaries(32), {"se": "se", "error_correlation": 0.2}, "stan"),
        (summaries(33), {"se": "se", "error_correlation": 0.2}, "native"),
        (summaries(16), {"se": "se", "mcse": 0.003}, "stan"),
        (summaries(17), {"se": "se", "mcse": 0.003}, "native"),
    ],
)
def test_the_engine_changes_where_the_manual_says(monkeypatch, table, settings, expected):
    def refuse(*_):
        raise StanWasChosen

    monkeypatch.setattr(stan, "sample", refuse)
    model = ReplicabilityEstimator(0.1, outcome="y", random_state=0, **settings)
    if expected == "stan":
        with pytest.raises(StanWasChosen):
            model.fit(table)
    else:
        found = model.fit(table).diagnostics_
        assert (found["engine"], found["converged"]) == ("native", True)
