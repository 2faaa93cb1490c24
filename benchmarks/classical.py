"""The closed forms against the bare NumPy and SciPy calls that they need; REML against PyMARE."""

from functools import partial

import numpy as np
import pandas as pd
from common import SEED, against, best, close, compare, row
from inputs import pairs
from one_effect import EMPTY, pictures
from pymare.estimators import VarianceBasedLikelihoodEstimator
from replicability import plots
from replicability.classical import (
    across_features,
    effect_sizes,
    forecasts,
    meta_analysis,
    miller,
    pairwise,
    partial_conjunction,
)
from scipy import special, stats
from scipy.special import ndtr, ndtri

random = np.random.default_rng(SEED)
PAIRS, TAU, Z = 1_000_000, 0.08, -ndtri(0.025)
o, so, r, sr = pairs(PAIRS)
gamma, power, p = random.uniform(0.001, 0.999, (3, PAIRS))


def shrunk():
    s = np.maximum(1 - (1 + TAU**2 / so**2) / (o / so) ** 2, 0)
    return s * o, s * (so**2 + TAU**2) + TAU**2


def interval():
    mean, variance = shrunk()
    half = Z * np.sqrt(variance + sr**2)
    return mean - half, mean, mean + half


def significance():
    mean, variance = shrunk()
    return ndtr((abs(mean) - Z * sr) / np.sqrt(variance + sr**2))


def size():
    (mean, variance), q = shrunk(), ndtri(0.8)
    se = (abs(mean) * Z - q * np.sqrt(mean**2 + variance * (Z**2 - q**2))) / (Z**2 - q**2)
    return np.where(se > 0, (so / se) ** 2, np.inf), ndtr(abs(mean) / np.sqrt(variance))


def sceptical():
    a, b, c = (o / so) ** 2, (r / sr) ** 2, (so / sr) ** 2
    half = ndtr(-np.sqrt(2 * a * b / (a + b + np.sqrt((a - b) ** 2 + 4 * c * a * b))))
    return np.where(o * r > 0, half, 1 - half)


def bayes_factor():
    variance = so**2 + sr**2
    return np.exp(0.5 * ((r / sr) ** 2 - (r - o) ** 2 / variance)) * sr / np.sqrt(variance)


def given_p():
    z, delta = -ndtri(p / 2), 0.4 * np.sqrt(50)
    same, other = (gamma / 2 * np.exp(sign * z * delta - delta**2 / 2) for sign in (1, -1))
    total = same * ndtr(delta - Z) + other * ndtr(-delta - Z) + (1 - gamma) * 0.025
    return total / (same + other + 1 - gamma)


COUNTS = random.integers(31, 50, PAIRS // 100)
BINOMIAL_P = 2 * stats.binom.sf(COUNTS - 1, 50, 0.5)


def given_binomial_p():
    """From the counts themselves, which our function must first find from the p-values."""
    states = np.array([[0.7], [0.3], [0.5]])
    weights = [[0.15], [0.15], [0.7]] * stats.binom.pmf(COUNTS, 50, states)
    return (weights * stats.binom.sf(32, 50, states)).sum(axis=0) / weights.sum(axis=0)


def binomial(_):
    ours = partial(miller.aggregate_given_binomial_p, BINOMIAL_P, 0.3, 0.7, 50)
    return against(ours, given_binomial_p, close)


def individual():
    z = -ndtri(p / 2)
    return z, ndtr(z - Z), ndtr(z - 2 * Z), ndtr(z)


FORECAST = {"tau": TAU, "prior": "sceptical"}
CLOSED_FORMS = {
    "shrinkage": (
        lambda: forecasts.shrinkage(o, so, tau=TAU),
        lambda: np.maximum(1 - (so**2 + TAU**2) / o**2, 0),
    ),
    "prediction_interval": (lambda: forecasts.prediction_interval(o, so, sr, **FORECAST), interval),
    "significance_probability": (
        lambda: forecasts.significance_probability(o, so, sr, **FORECAST),
        significance,
    ),
    "sample_size": (lambda: forecasts.sample_size(o, so, **FORECAST), size),
    "significant_same_direction": (
        lambda: pairwise.significant_same_direction(o, r, sr),
        lambda: np.sign(o) * r / sr > Z,
    ),
    "relative_effect_size": (lambda: pairwise.relative_effect_size(o, r), lambda: r / o),
    "q_test": (
        lambda: pairwise.q_test(o, so, r, sr),
        lambda: 2 * ndtr(-abs(o - r) / np.sqrt(so**2 + sr**2)),
    ),
    "sceptical_p": (lambda: pairwise.sceptical_p(o, so, r, sr, "nominal"), sceptical),
    "bayes_factor": (lambda: pairwise.bayes_factor(o, so, r, sr), bayes_factor),
    "miller.aggregate": (
        lambda: miller.aggregate(gamma, power),
        lambda: (
            (gamma * power**2 + (1 - gamma) * 0.05 * 0.025) / (gamma * power + (1 - gamma) * 0.05)
        ),
    ),
    "miller.false_positive_share": (
        lambda: miller.false_positive_share(gamma, power),
        lambda: (1 - gamma) * 0.05 / (gamma * power + (1 - gamma) * 0.05),
    ),
    "miller.same_outcome": (
        lambda: miller.same_outcome(gamma, power),
        lambda: 1 - 2 * (gamma * power * (1 - power) + (1 - gamma) * 0.05 * 0.95),
    ),
    "miller.aggregate_given_p": (lambda: miller.aggregate_given_p(p, gamma, 0.4, 50), given_p),
    "miller.individual": (lambda: miller.individual(p), individual),
}


def features(count):
    se = random.uniform(0.05, 0.3, (count, 5))
    return random.normal(random.normal(0, 0.2, se.shape), se), se


def against_pymare(count):
    y, se = features(count)
    ours, result = best(lambda: meta_analysis(y, se))
    estimator = VarianceBasedLikelihoodEstimator(method="REML")
    theirs, fit = best(lambda: estimator.fit(y=y.T, v=se.T**2, X=np.ones((5, 1))), 1)
    tau2 = fit.params_["tau2"].ravel()

    def deviance(tau2):
        w = 1 / (se**2 + tau2[:, None])
        residuals = y - np.average(y, axis=1, weights=w, keepdims=True)
        return (w * residuals**2 - np.log(w)).sum(axis=1) + np.log(w.sum(axis=1))

    equal = abs(result.estimate - fit.params_["fe_params"].ravel()) < 1e-6
    assert (deviance(result.tau2) <= deviance(tau2) + 1e-9)[~equal].all(), (
        "PyMARE found a better peak"
    )
    return ours, theirs


def conjunction(count):
    y, se = features(count)

    def with_scipy():
        sides = (np.sort(stats.norm.sf(sign * y / se))[:, 2:] for sign in (1, -1))
        return np.minimum(2 * np.minimum(*(stats.combine_pvalues(p, axis=1)[1] for p in sides)), 1)

    return against(partial(partial_conjunction, y, se), with_scipy, close)


def agreement(count):
    y, se = features(count)

    def with_pandas():
        table, strength = pd.DataFrame(y), np.digitize(abs(y / se), [1, 2, 3, 5])
        return [table.corr(), *(table.groupby(own).corr() for own in strength.T)]

    ours = partial(across_features, y, se)
    return against(ours, with_pandas, lambda found, tables: close(found.correlation, tables[0]))


def sizes(count):
    n1, n2 = random.integers(20, 200, (2, count))
    a, c = random.integers(1, n1), random.integers(1, n2)
    groups = o[:count], so[:count], n1, r[:count], sr[:count], n2
    p1, p2 = a / n1, c / n2

    def ours():
        counted = (
            effect_sizes.log_odds_ratio,
            effect_sizes.log_risk_ratio,
            effect_sizes.risk_difference,
        )
        found = [f(*groups) for f in (effect_sizes.mean_difference, effect_sizes.hedges_g)]
        found += [f(a, n1, c, n2) for f in counted]
        return [*found, effect_sizes.fisher_z(p1, n1), effect_sizes.log_ratio(p1, p1 / 2, p1 * 2)]

    def bare():
        difference, v1, v2, df = groups[0] - groups[3], groups[1] ** 2, groups[4] ** 2, n1 + n2 - 2
        unbias = np.exp(special.gammaln(df / 2) - special.gammaln((df - 1) / 2)) / np.sqrt(df / 2)
        g = unbias * difference / np.sqrt(((n1 - 1) * v1 + (n2 - 1) * v2) / df)
        found = [
            (difference, v1 / n1 + v2 / n2),
            (g, 1 / n1 + 1 / n2 + g**2 / (2 * (n1 + n2))),
            (special.logit(p1) - special.logit(p2), 1 / a + 1 / (n1 - a) + 1 / c + 1 / (n2 - c)),
            (np.log(p1 / p2), 1 / a - 1 / n1 + 1 / c - 1 / n2),
            (p1 - p2, p1 * (1 - p1) / n1 + p2 * (1 - p2) / n2),
            (np.arctanh(p1), 1 / (n1 - 3)),
            (np.log(p1), (np.log(p1 * 2 / (p1 / 2)) / (2 * Z)) ** 2),
        ]
        return [pd.DataFrame({"estimate": value, "se": np.sqrt(v)}) for value, v in found]

    return against(ours, bare, close)


def evaluation(count):
    original, se_o, replication, se_r = pairs(count)

    def with_scipy():
        forecast = stats.norm(original, np.hypot(se_o, se_r))
        uniform = stats.kstest(forecast.cdf(replication), "uniform")
        return -forecast.logpdf(replication).mean(), uniform

    ours = partial(forecasts.evaluate, original, se_o, replication, se_r)
    return against(ours, with_scipy, lambda found, own: close(found["log_score"], own[0]))


def exact_bayes_factor(count, n=40, checked=5):
    """SciPy integrates a few pairs, and its time is scaled to all."""
    t_o, t_r = o[:count] / so[:count], r[:count] / sr[:count]
    grid = np.linspace(-8, 16, 300)

    def with_scipy():
        prior, likelihood = (stats.nct.pdf(t[:checked, None], n - 1, grid) for t in (t_o, t_r))
        return np.average(likelihood, 1, prior) / stats.t.pdf(t_r[:checked], n - 1)

    def same(found, expected):
        np.testing.assert_allclose(found[:checked], expected, rtol=1e-3)

    ours, theirs = against(partial(pairwise.bayes_factor_t, t_o, n, t_r, n), with_scipy, same)
    return ours, theirs * count / checked


def curves(_):
    return pictures(plots.shrinkage_curves, plots.forecast_curves, plots.miller_curves)


OPERATIONS = [
    ("`partial_conjunction`", "SciPy", conjunction),
    ("`across_features`", "pandas, the correlations alone", agreement),
    ("seven effect sizes", "the bare calls", sizes),
    ("`forecasts.evaluate`", "SciPy, two of its scores", evaluation),
    ("`bayes_factor_t`", "SciPy's noncentral t on a grid", exact_bayes_factor),
]

if __name__ == "__main__":
    for name, (ours, bare) in CLOSED_FORMS.items():
        seconds, theirs = against(ours, bare, close, 9)
        row(f"`{name}`", "1e6 pairs", seconds, "the bare calls", theirs)
    counts, inputs = (30, 100_000), "30 / 1e5 findings"
    for count in counts:
        seconds, theirs = against_pymare(count)
        least = 1 if count == counts[-1] else None
        row(
            "`meta_analysis`, REML",
            f"{count:,} × 5 studies",
            seconds,
            "PyMARE",
            theirs,
            least=least,
        )
    compare(OPERATIONS, counts, inputs)
    operation = "`miller.aggregate_given_binomial_p`", "SciPy, given the counts", binomial
    compare([operation], [None], "1e4 p-values")
    compare([("three classical plots", EMPTY, curves)], [None], "")
