"""The rule for weak evidence agrees with a slow reading of its definition."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from replicability import BatchReplicabilityEstimator, Priors, ReplicabilityEstimator, checks
from replicability._data.sources import Roles
from replicability._data.tables import reduce_table
from replicability._engines import evidence
from scipy import stats


def studies_of(table):
    roles = Roles("study", outcome="estimate", se="se", triplet=["triplet"])
    return reduce_table(table, None, roles, 1).studies


def slowly(estimate, se, correlation, eps, k, pos, neg, null):
    if max(pos, neg) >= 0.8:
        z = np.sign(pos - neg) * estimate / se
        rest = np.arange(len(z)) != z.argmax()
        linked = correlation[np.ix_(rest, rest)]
        weightings = 1 / se[rest], np.ones(rest.sum())
        return all(stats.norm.sf(w @ z[rest] / np.sqrt(w @ linked @ w)) > 0.05 for w in weightings)
    if null >= 0.8 or max(pos, neg) <= 0.2:
        return False
    size = max(abs(np.average(estimate, weights=se**-2)), eps)
    return np.sum(np.sort(se)[k - 1 :] ** -2) ** -0.5 > size / 2


@pytest.mark.parametrize("correlated", [False, True])
def test_the_rule_follows_its_definition(correlated):
    random = np.random.default_rng(0)
    rows = [
        (triplet, study, random.normal(0, 0.4), random.lognormal(-1.5, 0.8))
        for triplet in range(400)
        for study in random.permutation(6)[: random.integers(3, 7)]
    ]
    studies = studies_of(pd.DataFrame(rows, columns=["triplet", "study", "estimate", "se"]))
    correlation = np.corrcoef(random.normal(size=(6, 9))) if correlated else np.eye(6)
    studies = replace(studies, correlation=correlation if correlated else None)
    k, eps = np.broadcast_to([2, 3], (400, 2)), random.uniform(0, 0.3, 400)
    pos, neg, null = random.dirichlet([0.3] * 3, k.shape).transpose(2, 0, 1)
    found = evidence.is_weak(studies, eps, k, {"pos": pos, "neg": neg, "null": null})
    for at, weak in np.ndenumerate(found):
        own = studies.select(np.array(at[:1]))
        linked = correlation[np.ix_(own.study, own.study)]
        shares = pos[at], neg[at], null[at]
        assert weak == slowly(own.estimate, own.se, linked, eps[at[0]], k[at], *shares)
    assert 0.2 < found.mean() < 0.8


@pytest.mark.parametrize("df", [2, 5, 30, 1e6])
def test_a_small_study_counts_by_its_tail(df):
    t = np.array([-3, 0, 1, 2, 4])
    table = pd.DataFrame({"triplet": range(5), "study": "a", "estimate": t, "se": 1.0})
    studies = replace(studies_of(table), df=np.full(5, df))
    np.testing.assert_allclose(evidence.z_scores(studies), stats.norm.isf(stats.t.sf(t, df)), 0.02)


@pytest.mark.parametrize(
    ("estimate", "se", "status"),
    [
        ([0, 0, 0], [10, 10, 10], "weak_evidence"),
        ([1, 0, 0], [0.01, 10, 10], "weak_evidence"),
        ([0.8, 0.8, -0.8, -0.8], [0.1] * 4, "ok"),
        ([0.6, 0.0], [0.25, 0.03], "ok"),
    ],
)
def test_a_fit_a_batch_and_a_check_give_one_status(estimate, se, status):
    table = pd.DataFrame({"triplet": 0, "study": range(len(se)), "y": estimate, "se": se})
    settings = {"se": "se", "outcome": "y", "engine": "native", "random_state": 0}
    model = ReplicabilityEstimator(0.1, **settings).fit(table)
    batch = BatchReplicabilityEstimator(0.1, priors=Priors(), **settings)
    assert model.diagnostics_["status"] == model.probabilities().status == status
    assert batch.fit_transform(table).status.item() == status
    assert checks.prior_sensitivity(model, percentiles=[50]).status.item() == status
