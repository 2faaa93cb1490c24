import numpy as np
import pandas as pd
import pytest
from replicability import BatchReplicabilityEstimator, EmpiricalBayes
from replicability.datasets import simulate_eqtl

ROWS = simulate_eqtl(12, (40, 90, 60), heterogeneity=0.15, random_state=0)
SUMMARY = simulate_eqtl(30, (100, 600, 350, 200), summary=True, random_state=1)


def rows_batch(**settings):
    return BatchReplicabilityEstimator(**{"eps": 0.1, "outcome": "y", "random_state": 0} | settings)


def summary_batch(**settings):
    return rows_batch(**{"outcome": "estimate", "se": "se"} | settings)


def test_the_authors_recipe():
    moments = []
    for _, triplet in ROWS.groupby("triplet"):
        fits = [
            np.polyfit(g.x, g.y, 1, cov=True) for _, g in triplet.groupby("study", observed=True)
        ]
        b, w = np.array([f[0] for f in fits]), 1 / np.array([np.diag(f[1]) for f in fits])
        m = (w * b).sum(axis=0) / w.sum(axis=0)
        t = np.sqrt((w * (b - m) ** 2).sum(axis=0) / w.sum(axis=0))
        groups = [g for _, g in triplet.groupby("study", observed=True)]
        df = np.array([len(g) - 2 for g in groups])
        rss = np.array(
            [((g.y - np.polyval(c, g.x)) ** 2).sum() for g, c in zip(groups, b, strict=True)]
        )
        moments.append([*m, *t, (df * np.sqrt(rss / df)).sum() / df.sum()])
    mean, sd, c = np.mean(moments, axis=0), np.std(moments, axis=0, ddof=1), np.sqrt(1 / 3)
    expected = {"beta_loc": mean[0], "beta_scale": c * sd[0], "tau_beta_scale": c * mean[2]}
    expected |= {"alpha_loc": mean[1], "alpha_scale": c * sd[1], "tau_alpha_scale": c * mean[3]}
    expected |= {
        "sigma_loc": mean[4],
        "sigma_scale": c * sd[4],
        "tau_beta_loc": 0,
        "tau_alpha_loc": 0,
    }
    lone = ROWS[(ROWS.triplet == 0) & (ROWS.study == "simulated_1")].assign(triplet=99)
    priors = (
        rows_batch(priors=EmpiricalBayes(standardize=False)).fit(pd.concat([ROWS, lone])).priors_
    )
    assert {name: getattr(priors, name) for name in expected} == pytest.approx(expected, rel=1e-12)
    assert (priors.intercept, priors.standardized) == ("zero", False)


def test_default_recipe_works_in_each_triplets_own_unit():
    estimate, se = (SUMMARY[name].to_numpy().reshape(30, 4) for name in ("estimate", "se"))
    m = np.average(estimate, axis=1, weights=se**-2) / np.median(se, axis=1)
    priors = summary_batch().fit(SUMMARY).priors_
    assert (priors.beta_loc, priors.standardized) == (0, True)
    assert priors.beta_scale == pytest.approx(np.sqrt(np.mean(m**2) / 3), rel=1e-12)
