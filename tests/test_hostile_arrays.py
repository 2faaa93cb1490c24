"""Extreme and empty arrays give an answer or a ValueError, never a warning or a silent NaN."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from oracles import assert_agree, events, names
from replicability import (
    BatchReplicabilityEstimator,
    Priors,
    ReplicabilityEstimator,
    classical,
    replication_probabilities,
)
from replicability.classical import effect_sizes, forecasts, miller, pairwise
from sklearn.exceptions import ConvergenceWarning

SIZES = [1e-150, 1e-30, 0.3, 1.0, 7.0, 1e30, 1e150]
VALUES = {
    "e": [0.0, *SIZES, *np.negative(SIZES)],
    "s": SIZES,
    "n": [2, 4, 50, 1e6, 1e15],
    "c": [0, 1, 2, 50, 1e15],
    "p": [1e-300, 1e-150, 0.01, 0.5, 1 - 1e-16],
}
"""Effects, scales, sizes, counts and shares."""


def with_tau(function, prior):
    return lambda *given: function(*given[:-1], tau=given[-1], prior=prior)


FUNCTIONS = {
    "significant": (pairwise.significant_same_direction, "eesp"),
    "q_test": (pairwise.q_test, "eses"),
    "bayes_factor": (pairwise.bayes_factor, "eses"),
    "bayes_factor_t": (pairwise.bayes_factor_t, "enen"),
    **{
        f"sceptical_p-{name}": (partial(pairwise.sceptical_p, calibration=name), "eses")
        for name in ("golden", "controlled")
    },
    "shrinkage": (lambda o, se, tau: forecasts.shrinkage(o, se, tau=tau), "ess"),
    **{
        f"{function.__name__}-{prior}": (with_tau(function, prior), kinds)
        for prior in forecasts.PRIORS
        for function, kinds in [
            (forecasts.prediction_interval, "esss"),
            (forecasts.significance_probability, "esss"),
            (forecasts.sample_size, "esps"),
        ]
    },
    "aggregate": (miller.aggregate, "pppn"),
    "false_positive_share": (miller.false_positive_share, "ppp"),
    "same_outcome": (miller.same_outcome, "ppp"),
    "aggregate_given_p": (miller.aggregate_given_p, "ppsn"),
    "individual": (miller.individual, "p"),
    "individual_t": (miller.individual, "pn"),
    "mean_difference": (effect_sizes.mean_difference, "esnesn"),
    "hedges_g": (effect_sizes.hedges_g, "esnesn"),
    "fisher_z": (effect_sizes.fisher_z, "pn"),
    "log_odds_ratio": (lambda a, n, m: effect_sizes.log_odds_ratio(a, n, 1, m), "cnn"),
    "log_risk_ratio": (lambda a, n, m: effect_sizes.log_risk_ratio(a, n, 1, m), "cnn"),
    "risk_difference": (lambda a, n, m: effect_sizes.risk_difference(a, n, 1, m), "cnn"),
    "log_ratio": (effect_sizes.log_ratio, "sss"),
    "meta": (
        lambda *v: classical.meta_analysis(np.stack(v[::2], -1), np.stack(v[1::2], -1)),
        "es" * 3,
    ),
    "meta-DL": (
        lambda *v: classical.meta_analysis(np.stack(v[::2], -1), np.stack(v[1::2], -1), "DL"),
        "es" * 3,
    ),
    "conjunction": (
        lambda *v: classical.partial_conjunction(np.stack(v[::2], -1), np.stack(v[1::2], -1)),
        "es" * 3,
    ),
}


@pytest.mark.parametrize(("function", "kinds"), FUNCTIONS.values(), ids=FUNCTIONS)
def test_classical_measures_at_the_extremes(function, kinds):
    random, answers = np.random.default_rng(0), 0
    for _ in range(150):
        given = [random.choice(VALUES[kind]) for kind in kinds]
        try:
            found = function(*given)
        except ValueError:
            continue
        answers += 1
        assert not np.isnan(np.asarray(found, float)).any(), given
    assert answers > 10
    assert np.size(function(*np.empty((len(kinds), 0)))) == 0


@pytest.mark.parametrize("name", [n for n, (_, kinds) in FUNCTIONS.items() if kinds[:2] == "es"])
@pytest.mark.parametrize("unit", [1e-150, 1e150])
def test_classical_measures_in_any_unit(name, unit):
    function, kinds = FUNCTIONS[name]
    random = np.random.default_rng(1)
    ranges = {"e": (-2, 2), "s": (0.1, 1), "n": (20, 21), "p": (0.5, 0.9)}
    given = [random.uniform(*ranges[kind], 20) for kind in kinds]
    scaled = [v * (unit if kind in "es" else 1) for v, kind in zip(given, kinds, strict=True)]
    plain, found = (np.asarray(function(*v), float) for v in (given, scaled))
    # Each output is a pure number, or in the unit, or in its square.
    with np.errstate(over="ignore"):
        assert np.any([np.isclose(found / unit**n, plain, 1e-6, 0) for n in range(3)], 0).all()


@pytest.mark.parametrize("seed", range(20))
def test_counting_extreme_draws(seed):
    random = np.random.default_rng(seed)
    draws = random.choice([*VALUES["e"], 5e-324, 1.7e308], (random.integers(1, 200), 6))
    eps = random.choice([0, *SIZES])
    arrays = draws[:, 2:], draws[:, 0], draws[:, 1]
    result = replication_probabilities(*arrays[:2], eps, beta_new=arrays[2])
    for name, (event, condition) in events(*arrays, eps).items():
        met = np.broadcast_to(condition, event.shape).sum(axis=0)
        expected = (event & condition).sum(axis=0) / np.where(met, met, np.nan)
        np.testing.assert_array_equal(result[name], expected)


@pytest.mark.parametrize("shape", [(0,), (0, 3), (5, 0), (0, 5, 3), (5, 1)])
def test_empty_draws_are_refused(shape):
    with pytest.raises(ValueError, match="at least one draw and two studies"):
        replication_probabilities(np.ones(shape), eps=0.1)


@pytest.mark.parametrize("seed", range(48))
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
        with pytest.raises(ValueError, match="too many orders of magnitude"):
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


@pytest.mark.parametrize("estimator", [ReplicabilityEstimator, BatchReplicabilityEstimator])
@pytest.mark.parametrize("columns", [{}, {"se": "x"}])
@pytest.mark.parametrize("blank", ["triplet", "study", "x", "y", None])
def test_empty_tables_and_columns_are_refused(estimator, columns, blank):
    table = pd.DataFrame({"triplet": 0, "study": [0, 1], "x": 1.0, "y": 2.0})
    table = table[:0] if blank is None else table.assign(**{blank: np.nan, "study": np.nan})
    with pytest.raises(ValueError, match=r"no rows|two usable studies|No row has|Too few"):
        estimator(0.1, outcome="y", **columns).fit(table)
