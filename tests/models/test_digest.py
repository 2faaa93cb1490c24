from functools import reduce
from operator import add

import numpy as np
import pandas as pd
import pytest
from replicability import BatchReplicabilityEstimator, Digest, InputError
from replicability._models import digest as digests
from replicability._models import digesting
from replicability.datasets import simulate_eqtl

TABLE = simulate_eqtl(600, shared=0.3, specific=0.2, summary=True, random_state=0)


def batch(eps=0.1, **settings):
    return BatchReplicabilityEstimator(eps, se="se", outcome="estimate", random_state=0, **settings)


@pytest.fixture(scope="module")
def fitted():
    return batch().fit(TABLE)


def test_digest_agrees_with_the_full_results(fitted):
    digest, result = fitted.digest(TABLE), fitted.probabilities(TABLE)
    for pattern, name in ("shared", "directional"), ("specific",) * 2, ("opposite",) * 2:
        p = result[name].to_numpy()
        expected = (p >= 0.95).sum(), (p >= 0.5).sum(), p.sum()
        np.testing.assert_allclose(digest.patterns.loc[pattern], expected)
    truth = TABLE.assign(size=TABLE.true_effect.abs()).sort_values("size").groupby("triplet").last()
    places = truth.study[result.specific.to_pandas() >= 0.95].value_counts()
    assert places.sum() > 10
    assert digest.specific_to["sure"].to_dict() == places.to_dict()
    pd.testing.assert_frame_equal(digest.sharing, fitted.sharing(TABLE))
    assert digest.top.directional.round(9).is_monotonic_decreasing
    certain = digest.top.query("directional > 1 - 1e-12")
    assert len(certain) > 5
    assert certain.z.is_monotonic_decreasing
    means = result.effect_mean.to_pandas().loc[digest.top.index]
    np.testing.assert_allclose(digest.top_effects[means.columns], means)


@pytest.mark.parametrize("fdr", [0.01, 0.05, 0.2])
@pytest.mark.one_case_in(3)
def test_curve_is_what_each_eps_would_give(fitted, fdr):
    curve = fitted.digest(TABLE).over_eps(fdr)
    for multiple, row in curve.iterrows():
        probability = fitted.probabilities(TABLE, eps=0.1 * multiple).directional.to_numpy()
        length = np.sum(np.cumsum(np.sort(1 - probability)) <= fdr * np.arange(1, 601))
        assert row["sure"] == np.sum(probability >= 0.95)
        assert row["discoveries"] == pytest.approx(length, abs=1, rel=fdr / 9)


def test_parts_add_up_to_the_whole_through_json_even_with_other_studies(fitted, monkeypatch):
    for module in digests, digesting:
        monkeypatch.setattr(module, "MOST_ROWS", 50)
    table = TABLE[(TABLE.triplet % 3 > 0) | (TABLE.study != "simulated_1")].astype({"study": str})
    whole = fitted.digest(table)
    parts = (fitted.digest(part)._to_json() for _, part in table.groupby(table.triplet % 3))
    total = reduce(add, map(Digest._from_json, parts))
    assert (total.total, total.eps, total.clear) == (600, 0.1, whole.clear)
    assert list(total.top.index) == list(whole.top.index)
    for name in ("patterns", "specific_to", "top", "top_effects", "sharing"):
        pd.testing.assert_frame_equal(getattr(total, name), getattr(whole, name), check_like=True)
    pd.testing.assert_frame_equal(total.over_eps(), whole.over_eps())


def test_digest_takes_one_eps():
    with pytest.raises(InputError, match="one eps"):
        batch([0.1, 0.2], analysis="independent").fit(TABLE[:30]).digest(TABLE[:30])


def test_curve_by_gene_is_what_each_eps_would_give():
    table = TABLE.assign(gene=TABLE.triplet // 4)
    fitted = batch().fit(table)
    curve = fitted.digest(table, by="gene").over_eps()
    for multiple in (0.25, 1, 4):
        genes = fitted.set_params(eps=0.1 * multiple).discoveries(table, by="gene")
        assert curve["sure"][multiple] == np.sum(genes.mixture_probability >= 0.95)
        assert curve["discoveries"][multiple] == pytest.approx(genes.discovery.sum(), abs=1)
