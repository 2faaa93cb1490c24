"""Each hostile argument of a classical measure has one right outcome: a value, NaN or an error."""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose
from replicability import InputError
from replicability.classical import (
    effect_sizes,
    forecasts,
    meta_analysis,
    miller,
    pairwise,
    partial_conjunction,
)
from scipy import stats


class Kind(NamedTuple):
    """An argument has two ordinary values, extremes that are answered, and some that are not."""

    ordinary: tuple
    extremes: tuple
    refused: tuple
    in_the_unit: bool = False


EFFECT = Kind((0.9, -0.4), (0, -1e-30, 1e-30, -1e20, 1e20), (), in_the_unit=True)
SE = Kind((0.2, 0.3), (1e-20, 1e20), (0, -1), in_the_unit=True)
SD = Kind((0.2, 0.3), (1e-20, 1e20), (-1,), in_the_unit=True)
TAU = SD._replace(extremes=(0, 1e-20, 1e20))
NUMBER = Kind((2.5, -1.0), (0, 1e-30, -1e4, 1e4), ())
SIZE = Kind((20, 50), (2, 1e15), (0, -3))
EVENTS = Kind((1, 2), (1e-30, 2), (-1,))
LEVEL = Kind((0.05, 0.2), (1e-100, 1 - 1e-16), (0, 1))
SHARE = Kind((0.3, 0.8), (1e-300, 1), (-0.1, 1.1))
TRIES = Kind((1, 3), (1e15,), (0.5,))

PROBABILITY, ANY, POSITIVE = (0, 1), (-np.inf, np.inf), (0, np.inf)


class Output(NamedTuple):
    bounds: tuple
    power_of_unit: int = 0


class Measure(NamedTuple):
    function: Callable
    arguments: dict[str, Kind]
    outputs: tuple[Output, ...] = (Output(PROBABILITY),)

    def ordinary(self):
        return {name: np.array(kind.ordinary, float) for name, kind in self.arguments.items()}

    def __call__(self, **changed):
        """The result has the axes (output, finding)."""
        found = self.function(**self.ordinary() | changed)
        return found.to_numpy().T if hasattr(found, "columns") else np.atleast_2d(found)


ORIGINAL = {"original": EFFECT, "se_original": SE}
REPLICATION = {"replication": Kind((0.5, 0.1), EFFECT.extremes, (), True), "se_replication": SE}
FORECAST = ORIGINAL | {"se_replication": SE, "tau": TAU}
FIELD = {"gamma": SHARE, "power": SHARE, "alpha": LEVEL}
GROUPS = {"mean1": EFFECT, "sd1": SD, "n1": SIZE, "mean2": EFFECT._replace(ordinary=(0.1, 0.2))}
GROUPS |= {"sd2": SD, "n2": SIZE}
COUNTS = {"events1": EVENTS, "n1": SIZE, "events2": EVENTS._replace(ordinary=(0.5, 1)), "n2": SIZE}
PURE_ESTIMATE = Output(ANY), Output(POSITIVE)
INDIVIDUAL = Output(POSITIVE), *[Output(PROBABILITY)] * 3

MEASURES = {
    "significant": Measure(
        pairwise.significant_same_direction, {"original": EFFECT, **REPLICATION, "alpha": LEVEL}
    ),
    "relative": Measure(
        pairwise.relative_effect_size,
        {"original": EFFECT._replace(extremes=(1e-30, 1e30)), "replication": EFFECT},
        (Output(ANY),),
    ),
    "q_test": Measure(pairwise.q_test, ORIGINAL | REPLICATION),
    **{
        f"sceptical_p-{name}": Measure(
            partial(pairwise.sceptical_p, calibration=name), ORIGINAL | REPLICATION
        )
        for name in ("golden", "nominal", "controlled")
    },
    "bayes_factor": Measure(pairwise.bayes_factor, ORIGINAL | REPLICATION, (Output(POSITIVE),)),
    "bayes_factor_t": Measure(
        pairwise.bayes_factor_t,
        {"t_original": NUMBER, "n_original": SIZE, "t_replication": NUMBER, "n_replication": SIZE},
        (Output(POSITIVE),),
    ),
    "shrinkage": Measure(forecasts.shrinkage, ORIGINAL | {"tau": TAU}),
    **{
        f"{function.__name__}-{prior}": Measure(
            partial(function, prior=prior),
            {name: kind for name, kind in arguments.items() if (name, prior) != ("tau", "point")},
            outputs,
        )
        for prior in forecasts.PRIORS
        for function, arguments, outputs in [
            (forecasts.prediction_interval, FORECAST, (Output(ANY, 1),) * 3),
            (forecasts.significance_probability, FORECAST, (Output(PROBABILITY),)),
            (
                forecasts.sample_size,
                ORIGINAL | {"tau": TAU},
                (Output(POSITIVE), Output(PROBABILITY)),
            ),
        ]
    },
    "aggregate": Measure(miller.aggregate, FIELD | {"replications": TRIES}),
    "false_positive_share": Measure(miller.false_positive_share, FIELD),
    "same_outcome": Measure(miller.same_outcome, FIELD),
    "aggregate_given_p": Measure(
        miller.aggregate_given_p,
        {"p_value": LEVEL, "gamma": SHARE, "effect": NUMBER, "n": SIZE, "opportunities": TRIES},
    ),
    "aggregate_given_binomial_p": Measure(
        miller.aggregate_given_binomial_p,
        {
            "p_value": Kind((0.041, 0.015), (), (0, 1)),
            "gamma": SHARE,
            "rate": LEVEL,
            "n": Kind((20, 50), (), (0, 20.5)),
            "opportunities": TRIES,
        },
    ),
    "individual": Measure(miller.individual, {"p_value": LEVEL, "alpha": LEVEL}, INDIVIDUAL),
    "individual_t": Measure(miller.individual, {"p_value": LEVEL, "n_per_group": SIZE}, INDIVIDUAL),
    "mean_difference": Measure(
        effect_sizes.mean_difference, GROUPS, (Output(ANY, 1), Output(POSITIVE, 1))
    ),
    "hedges_g": Measure(effect_sizes.hedges_g, GROUPS, PURE_ESTIMATE),
    "fisher_z": Measure(
        effect_sizes.fisher_z,
        {"r": Kind((0.3, -0.5), (0, 1 - 1e-16), (1, -1)), "n": Kind((20, 50), (4, 1e15), (3,))},
        PURE_ESTIMATE,
    ),
    "log_odds_ratio": Measure(effect_sizes.log_odds_ratio, COUNTS, PURE_ESTIMATE),
    "log_risk_ratio": Measure(effect_sizes.log_risk_ratio, COUNTS, PURE_ESTIMATE),
    "risk_difference": Measure(effect_sizes.risk_difference, COUNTS, PURE_ESTIMATE),
    "log_ratio": Measure(
        effect_sizes.log_ratio,
        {
            "ratio": Kind((1, 2), (0.5, 3), (0,)),
            "lower": Kind((0.5, 0.4), (1e-150,), (0,)),
            "upper": Kind((3, 4), (1e150,), (-1,)),
        },
        PURE_ESTIMATE,
    ),
}
each_measure = pytest.mark.parametrize("measure", MEASURES.values(), ids=MEASURES)


@each_measure
def test_every_pair_of_extremes_is_answered(measure):
    cases = [(name, [v, v]) for name, kind in measure.arguments.items() for v in kind.extremes]
    assert cases
    for changed in map(dict, product(cases, cases)):
        for values, output in zip(measure(**changed), measure.outputs, strict=True):
            low, high = output.bounds
            assert ((low <= values) & (values <= high)).all(), (changed, values)


@each_measure
def test_a_missing_value_spoils_its_own_finding_only(measure):
    complete = measure()
    assert not np.isnan(complete).any()
    for name, values in measure.ordinary().items():
        found = measure(**{name: [np.nan, values[1]]})
        assert np.isnan(found[-1, 0]), name
        assert_allclose(found[:, 1], complete[:, 1], rtol=1e-9, err_msg=name)


@each_measure
def test_a_value_outside_the_domain_is_refused_by_name(measure):
    for name, kind in measure.arguments.items():
        for wrong in (*kind.refused, np.inf, -np.inf, "text", 1j):
            with pytest.raises(InputError, match=f"^{name} must "):
                measure(**{name: [kind.ordinary[0], wrong]})


@each_measure
def test_shapes_must_match_and_may_be_empty(measure):
    first, kind = next(iter(measure.arguments.items()))
    with pytest.raises(InputError, match=r"have the shapes \(3,\), \(2,\)"):
        measure(**{first: np.resize(kind.ordinary, 3)})
    with pytest.raises(InputError, match="rows of different lengths"):
        measure(**{first: [kind.ordinary, kind.ordinary[:1]]})
    assert measure(**dict.fromkeys(measure.arguments, ())).shape == (len(measure.outputs), 0)


WITH_UNITS = {n: m for n, m in MEASURES.items() if any(k.in_the_unit for k in m.arguments.values())}


@pytest.mark.parametrize("measure", WITH_UNITS.values(), ids=WITH_UNITS)
@pytest.mark.parametrize("unit", [1e-150, 1e150])
def test_any_unit(measure, unit):
    ordinary = measure.ordinary()
    scaled = {n: ordinary[n] * unit for n, kind in measure.arguments.items() if kind.in_the_unit}
    factors = [[unit**output.power_of_unit] for output in measure.outputs]
    assert_allclose(measure(**scaled), measure() * factors, rtol=1e-9)


Z, PHI = stats.norm.isf(0.025), stats.norm.cdf
LIMITS = {
    "an exact replication leaves the original's error": (
        lambda: pairwise.q_test(1, 0.5, 0, 1e-150),
        2 * PHI(-2),
    ),
    "a replication that measures nothing agrees": (lambda: pairwise.q_test(1, 1, 5, 1e150), 1),
    "and favours neither hypothesis": (lambda: pairwise.bayes_factor(3, 1, 5, 1e150), 1),
    "an overwhelming Bayes factor is infinite": (
        lambda: pairwise.bayes_factor(99, 1, 99, 1),
        np.inf,
    ),
    "t is normal in huge samples": (
        lambda: pairwise.bayes_factor_t(3, 1e15, 2, 1e15),
        stats.norm.pdf(2, 3, np.sqrt(2)) / stats.norm.pdf(2),
    ),
    "a certain original leaves the replication's p": (
        lambda: pairwise.sceptical_p(1e30, 1, 2, 1, "nominal"),
        PHI(-2),
    ),
    "two zeros are no evidence": (lambda: pairwise.sceptical_p(0, 1, 0, 1), 0.5),
    "nor when controlled": (lambda: pairwise.sceptical_p(0, 1, 0, 1, "controlled"), 0.5),
    "an original of zero has no direction": (
        lambda: pairwise.significant_same_direction(0, 9, 1),
        0,
    ),
    "nor a ratio": (lambda: pairwise.relative_effect_size(0, [0, 1]), [np.nan, np.nan]),
    "nothing is kept of zero": (lambda: forecasts.shrinkage([0, 1e-150, 1e150], 1), [0, 0, 1]),
    "boundless heterogeneity is a coin toss": (
        lambda: forecasts.significance_probability(3, 1, 1, tau=1e150),
        0.5,
    ),
    "a useless replication succeeds by chance": (
        lambda: forecasts.significance_probability(3, 1, 1e150),
        0.025,
    ),
    "an exact original is a power calculation": (
        lambda: forecasts.prediction_interval(3, 1e-150, 1),
        [3 - Z, 3, 3 + Z],
    ),
    "no size detects zero": (lambda: forecasts.sample_size(0, 1, prior="point"), [np.inf, 0.025]),
    "a field without significant results": (lambda: miller.aggregate(1, 0), np.nan),
    "a field without effects": (lambda: miller.aggregate_given_p(1e-300, 0, 0.5, 50), 0.025),
    "a huge effect would have shown": (lambda: miller.aggregate_given_p(0.01, 0.5, 1, 1e15), 0.025),
    "a tiny p means a real effect": (
        lambda: miller.aggregate_given_p(1e-300, 0.01, 0.5, 36),
        PHI(3 - Z),
    ),
    "all successes in many trials": (
        lambda: miller.aggregate_given_binomial_p(2.0**-899, 0.5, 0.52, 900),
        stats.binom.sf(479, 900, 0.52),
    ),
    "the t test is a z test in huge samples": (
        lambda: miller.individual(0.01, 1e15)[1:],
        PHI(stats.norm.isf(0.005) - Z + np.array([0, -Z, Z])),
    ),
    "constant groups have no g": (lambda: effect_sizes.hedges_g(1, 0, 9, 0, 0, 9), [[np.nan] * 2]),
    "a study that measures nothing has no weight": (
        lambda: meta_analysis([0.1, 0.3, 0.8, 5], [0.1, 0.1, 0.1, 1e150])[1:3],
        [0.4, np.sqrt(0.13 / 3)],
    ),
    "exact studies have their sample variance": (
        lambda: [meta_analysis([1, 2, 6], 1e-30, method).tau2 for method in ("REML", "DL")],
        [7, 7],
    ),
    "one exact study cannot make two": (
        lambda: partial_conjunction([1, 1], [1e-150, 1], k=2),
        2 * PHI(-1),
    ),
}


@pytest.mark.parametrize(("call", "expected"), LIMITS.values(), ids=LIMITS)
def test_limits(call, expected):
    assert_allclose(call(), expected, rtol=1e-5)


@pytest.mark.parametrize(
    "call",
    [
        lambda: pairwise.sceptical_p(1e150, 1e-150, 1, 1),
        lambda: pairwise.bayes_factor(1, 1, 1e150, 1e-150),
        lambda: pairwise.bayes_factor_t(1e200, 9, 1, 9),
        lambda: pairwise.relative_effect_size(1e-200, 1e200),
        lambda: forecasts.sample_size(1e150, 1e-150),
        lambda: miller.aggregate_given_p(0.01, 0.5, 1e200, 9),
        lambda: meta_analysis([0, 1e150], 1),
        lambda: meta_analysis([0, 1], [1e-150, 1e150]),
    ],
)
def test_what_would_overflow_is_refused(call):
    with pytest.raises(InputError, match="too many orders of magnitude"):
        call()


ESTIMATES = np.array([[0.1, 0.3, 0.8], [0.5, -0.2, 0.4]])
ERRORS = np.array([[0.1, 0.2, 0.1], [0.3, 0.1, 0.2]])
POOLING = {method: partial(meta_analysis, method=method) for method in ("REML", "DL", "FE")}
POOLING["conjunction"] = partial_conjunction


@pytest.mark.parametrize("pool", POOLING.values(), ids=POOLING)
def test_hostile_studies(pool):
    with_missing = np.insert(ESTIMATES, 1, [np.nan, 9], 1), np.insert(ERRORS, 1, [1, np.nan], 1)
    assert_allclose(pool(*with_missing), pool(ESTIMATES, ERRORS), rtol=1e-9)
    assert np.size(pool(ESTIMATES[:0], ERRORS[:0])) == 0
    for estimates, se, message in [
        (ESTIMATES, 0, "^se must be finite and above 0"),
        (ESTIMATES * np.inf, ERRORS, "^estimates must be finite"),
        (ESTIMATES, ERRORS.T, r"have the shapes \(2, 3\), \(3, 2\)"),
        ([[1, 2], [1]], 1, "rows of different lengths"),
        ([], [], "studies along its last axis"),
        (1, 1, "studies along its last axis"),
    ]:
        with pytest.raises(InputError, match=message):
            pool(estimates, se)


@pytest.mark.parametrize("unit", [1e-150, 1e150])
def test_pooling_in_any_unit(unit):
    in_the_unit = "estimate", "se", "lower", "upper", "prediction_lower", "prediction_upper"
    powers = dict.fromkeys(in_the_unit, 1) | {"tau2": 2}
    scaled = ESTIMATES * unit, ERRORS * unit
    for method in ("REML", "DL", "FE"):
        plain = meta_analysis(ESTIMATES, ERRORS, method)
        for name, found in meta_analysis(*scaled, method)._asdict().items():
            assert_allclose(found, getattr(plain, name) * unit ** powers.get(name, 0), rtol=1e-9)
    assert_allclose(partial_conjunction(*scaled), partial_conjunction(ESTIMATES, ERRORS))


def test_shapes_that_only_some_measures_refuse():
    with pytest.raises(InputError, match=r"eps has the shape \(3,\), and the features \(2,\)"):
        partial_conjunction(ESTIMATES, ERRORS, eps=[0, 0, 0])
    with pytest.raises(InputError, match="one value or one column"):
        effect_sizes.fisher_z(ERRORS, 20)
