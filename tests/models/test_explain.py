import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from replicability import (
    BatchReplicabilityEstimator,
    InputError,
    Priors,
    Ratio,
    ReplicabilityEstimator,
    plots,
)
from replicability.datasets import simulate_eqtl
from replicability.genome import _runs

pyplot.switch_backend("agg")
TABLE = simulate_eqtl(300, shared=0.3, specific=0.2, summary=True, random_state=0)
NAMED = TABLE.assign(gene="G" + (TABLE.triplet // 10).astype(str), variant=TABLE.triplet % 10)


def batch(eps=0.1, **settings):
    return BatchReplicabilityEstimator(eps, se="se", outcome="estimate", random_state=0, **settings)


def test_explanation_is_the_triplets_row_and_its_verdict_follows_it():
    eps = pd.Series(np.linspace(0.05, 0.2, 300))
    fitted = batch(eps, error_correlation=0.2, original="simulated_1").fit(TABLE)
    data, rows, by_study = fitted.reduce(TABLE), fitted.transform(TABLE), fitted.by_study(TABLE)
    kinds = set()
    for triplet in rows.sort_values("directional").index[::6]:
        one, row = fitted.explain(data, triplet), rows.loc[triplet]
        verdict = one.verdict()
        assert (verdict.probability, verdict.eps, verdict.k) == (row.directional, row.eps, row.k)
        assert (verdict.kind == "replicates") == (row.directional >= 0.8)
        assert (verdict.kind == "no_effect") == (row["null"] >= 0.8)
        assert one.probabilities()["specific"] == row.specific
        if row.specific > 0.99:
            assert "probably has one that matters" in str(verdict)
            assert "agree that there is no effect" not in str(verdict)
            kinds.add("specific")
        expected = by_study.loc[triplet].set_index("study").drop(columns="class")
        np.testing.assert_array_equal(one.studies_.loc[expected.index, expected.columns], expected)
        kinds.add(verdict.kind)
    assert kinds >= {"replicates", "no_effect", "uncertain", "specific"}

    ax = plots.forest(one)
    drawn = np.array(ax.collections[2].get_segments())[:, :, 0]
    np.testing.assert_allclose(drawn, one.studies_[["effect_lower", "effect_upper"]])
    pyplot.close(ax.figure)
    with pytest.raises(InputError, match="analysis='hierarchical'"):
        plots.densities(one)


@pytest.mark.parametrize("summary", [True, False])
def test_hierarchical_explanation_has_the_batchs_priors(summary):
    table = simulate_eqtl(8, shared=0.5, summary=summary, random_state=1)
    columns = {"se": "se", "outcome": "estimate"} if summary else {"outcome": "y"}
    # These priors are so narrow that a fit without them would be far off.
    priors = Priors(beta_scale=0.03, tau_beta_scale=0.02)
    fitted = BatchReplicabilityEstimator(0.1, priors=priors, random_state=0, **columns).fit(table)
    result, verdicts = fitted.probabilities(table), fitted.verdicts(table)
    np.testing.assert_array_equal(verdicts.probability, result.directional)
    for triplet in range(8):
        one, row = fitted.explain(table, triplet), result.sel(triplet=triplet)
        assert isinstance(one, ReplicabilityEstimator)
        assert one.priors_.beta_scale == 0.03
        assert one.score() == pytest.approx(row.directional.item(), abs=0.05)
        means = one.posterior_.beta_s.mean(("chain", "draw"))
        np.testing.assert_allclose(means, row.effect_mean.sel(study=means.study), atol=0.02)


@pytest.mark.parametrize("analysis", ["mixture", "hierarchical"])
def test_a_ratio_stays_on_its_scale(analysis):
    one = batch(Ratio(2), analysis=analysis).fit(TABLE).explain(TABLE, 0)
    assert "ratio" in str(one.verdict())
    assert one.verdict().eps == pytest.approx(np.log(2))


def test_a_wrong_id_says_what_an_id_looks_like():
    table = NAMED.iloc[2:]
    fitted = batch(triplet=["gene", "variant"]).fit(table)
    assert fitted.explain(table, ("G1", "2")).triplet == ("G1", 2)
    for id, message in [
        ("G1", r"2 parts \('gene', 'variant'\)"),
        (("G1", 10), r"no triplet \('G1', 10\)"),
        (("G0", 0), "at least two usable studies"),
    ]:
        with pytest.raises(InputError, match=message):
            fitted.explain(table, id)


@pytest.mark.parametrize("route", [[], ["--stream"]])
@pytest.mark.one_case_in(2)
def test_command_explains_a_row_of_its_results(command, tmp_path, monkeypatch, route):
    monkeypatch.setattr(_runs, "BUCKET_ROWS", 350)
    NAMED.to_csv(tmp_path / "t.csv", index=False)
    words = ["batch", tmp_path / "t.csv", "--triplet", "gene", "variant", "--se", "se", *route]
    words += ["--eps", 0.1]
    command(*words, "--out", tmp_path / "o.parquet")
    rows = pd.read_parquet(tmp_path / "o.parquet")
    row = rows.loc[(rows.directional - 0.5).abs().idxmin()]
    # The report is the same on either route, and takes long.
    files = ["--figure", tmp_path / "f.svg"] if route else ["--report", tmp_path / "r.html"]
    printed = command(*words, "--explain", row.gene, row.variant, *files)
    claim = f"Replication is uncertain. The probability is {row.directional:.0%} that"
    assert claim in printed
    assert ("<svg" if route else claim) in files[-1].read_text("utf-8")
    assert "no triplet ('G1', '99')" in command(*words, "--explain", "G1", 99, code=2)
    assert "--out" in command(*words, code=2)
