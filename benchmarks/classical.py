"""The closed forms against the bare NumPy and SciPy calls that they need; REML against PyMARE."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import best, command, finish, target
from pymare.estimators import VarianceBasedLikelihoodEstimator
from replicability.classical import forecasts, meta_analysis, miller, pairwise
from scipy.special import ndtr, ndtri

random = np.random.default_rng(0)
PAIRS, TAU, Z = 1_000_000, 0.08, -ndtri(0.025)
so, sr = random.uniform(0.05, 0.3, (2, PAIRS))
o, r = random.normal(0.3, so), random.normal(0.2, sr)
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


def individual():
    z = -ndtri(p / 2)
    return z, ndtr(z - Z), ndtr(z - 2 * Z), ndtr(z)


FORECAST = {"tau": TAU, "prior": "sceptical"}
CLOSED_FORMS = {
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
    "miller.aggregate_given_p": (lambda: miller.aggregate_given_p(p, gamma, 0.4, 50), given_p),
    "miller.individual": (lambda: miller.individual(p), individual),
}


def against_pymare():
    se = random.uniform(0.05, 0.3, (100_000, 5))
    y = random.normal(random.normal(0, 0.2, se.shape), se)
    ours, result = best(lambda: meta_analysis(y, se))
    estimator = VarianceBasedLikelihoodEstimator(method="REML")
    theirs, fit = best(lambda: estimator.fit(y=y.T, v=se.T**2, X=np.ones((5, 1))), 1)
    tau2 = fit.params_["tau2"].ravel()

    def deviance(tau2):
        w = 1 / (se**2 + tau2[:, None])
        residuals = y - np.average(y, axis=1, weights=w, keepdims=True)
        return (w * residuals**2 - np.log(w)).sum(axis=1) + np.log(w.sum(axis=1))

    equal = abs(result.estimate - fit.params_["fe_params"].ravel()) < 1e-6
    print(f"REML, 100,000 x 5: {ours:.2f} s; PyMARE {theirs:.2f} s; {equal.sum():,} equal to 1e-6")
    assert (deviance(result.tau2) <= deviance(tau2) + 1e-9)[~equal].all(), (
        "PyMARE found a better peak"
    )
    target("times as fast as PyMARE", theirs / ours, least=1)
    return pd.DataFrame({"estimate": y.ravel(), "se": se.ravel()}).assign(
        triplet=lambda t: t.index // 5, study=lambda t: t.index % 5
    )


if __name__ == "__main__":
    for name, (ours, bare) in CLOSED_FORMS.items():
        (seconds, found), (least, expected) = best(ours, 9), best(bare, 9)
        np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-12)
        target(f"{name}, {seconds * 1e3:.1f} ms, over the bare calls", seconds / least, most=2)
    tables = {"meta": against_pymare()}
    tables["pairs"] = pd.DataFrame(
        {"original": o, "se_original": so, "replication": r, "se_replication": sr}
    )
    with tempfile.TemporaryDirectory() as folder:
        for name, options in [("pairs", []), ("meta", ["--se", "se", "--triplet", "triplet"])]:
            tables[name].round(6).to_csv(file := Path(folder, f"{name}.csv"), index=False)
            seconds, _ = command(name, file, *options, "--out", file.with_suffix(".parquet"))
            print(f"the command {name} on {len(tables[name]):,} rows: {seconds:.1f} s")
    finish()
