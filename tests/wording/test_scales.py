"""An effect knows its measure, and is read on that measure's natural scale."""

import json

import numpy as np
import pandas as pd
import pytest
from replicability import (
    BatchReplicabilityEstimator,
    Correlation,
    InputError,
    Priors,
    Ratio,
    ReplicabilityEstimator,
    StandardizedEffect,
    scorers,
)
from replicability._wording.answers import results_sentence
from replicability._wording.scale import Scale
from replicability.classical import effect_sizes
from replicability.datasets import load_bcg, simulate_eqtl

QUICK = {"engine": "native", "random_state": 0}
BCG = load_bcg()
COUNTS = ["vaccinated_cases", "vaccinated", "control_cases", "controls"]
MEANS = pd.DataFrame(
    {"study": list("abc"), "m1": [5, 6, 5.5], "s1": 2, "n1": 90, "m2": 4, "s2": 2.2, "n2": 80}
).assign(r=[0.3, 0.4, 0.35])


def bcg(eps, **settings):
    columns = {"study": "trial", "outcome": "log_risk_ratio", "se": "se"}
    return ReplicabilityEstimator(eps, **columns, **QUICK, **settings).fit(BCG)


@pytest.fixture
def run(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    BCG.rename(columns={"trial": "study"}).assign(triplet=1).to_csv("bcg.csv", index=False)
    MEANS.to_csv("means.csv", index=False)
    return lambda line, code=0: command(*line.format(counts=" ".join(COUNTS)).split(), code=code)


def test_a_ratio_is_its_log_and_its_reciprocal(tmp_path):
    bcg(Ratio(1.25)).save(tmp_path / "fit.nc")
    model = ReplicabilityEstimator.load(tmp_path / "fit.nc")
    assert model.eps_ == pytest.approx(np.log(1.25)) == bcg(Ratio(0.8)).eps_
    assert model.score() == bcg(np.log(1.25)).score()
    assert "a ratio below 0.8." in str(model.verdict())
    assert "a ratio below 0.5" in str(model.verdict(eps=Ratio(2)))
    assert model.set_params(eps=0.1).measure_ == "log_ratio"
    assert bcg(Ratio(2)).score(BCG) == pytest.approx(bcg(Ratio(2)).score(), abs=0.05)


def test_a_batch_takes_the_same_rules():
    table = simulate_eqtl(5, summary=True, random_state=0)
    for rule, eps in (Ratio(1.2), np.log(1.2)), (Correlation(0.3), np.arctanh(0.3)):
        batch = BatchReplicabilityEstimator(rule, se="se", outcome="estimate", priors=Priors())
        np.testing.assert_allclose(batch.fit_transform(table)["eps"], eps)


def test_a_correlation_of_rows_is_a_standardised_slope():
    rows = simulate_eqtl(random_state=0)
    first, second = (
        ReplicabilityEstimator(eps, outcome="y", **QUICK).fit(rows)
        for eps in (Correlation(0.1), StandardizedEffect(0.1, per="sd"))
    )
    assert (first.eps_, first.measure_) == (second.eps_, None)
    for settings in {"eps": Ratio(1.2)}, {"eps": 0.1, "measure": "log_ratio"}:
        with pytest.raises(InputError, match="summary data"):
            ReplicabilityEstimator(**settings, outcome="y").fit(rows)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Ratio(0), "above 0"),
        (lambda: Ratio(-2), "not negative"),
        (lambda: Correlation(1), "below 1"),
        (lambda: bcg(1.2, measure="log_risk_ratio"), r"Ratio\(1.2\);.*Ratio\(3.3201\)"),
        (lambda: bcg([0.1, 0.5], measure="log_ratio"), "could be a ratio or its log"),
        (lambda: bcg(Ratio(1.2)).verdict(eps=1.5), "could be a ratio or its log"),
        (lambda: bcg(Ratio(1.2)).set_params(eps=1.5).score(), "could be a ratio or its log"),
        (lambda: bcg(Ratio(1.2), measure="hedges_g"), "does not suit"),
        (lambda: bcg(StandardizedEffect(0.2), measure="log_ratio"), "Give eps as a ratio"),
        (lambda: bcg(0.1, measure="odds"), "measure must be one of"),
        (lambda: bcg(0.1, effect=["log_odds_ratio", *COUNTS]), "takes no outcome"),
        (lambda: bcg(0.1, effect=["log_odds_ratio", "a"]), "events1, n1, events2, n2"),
        (lambda: bcg(0.1, effect="odds"), "first item of effect must be one of"),
    ],
)
def test_wrong_settings_are_named(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_effect_computes_what_effect_sizes_does():
    model = ReplicabilityEstimator(0.1, study="trial", effect=["log_odds_ratio", *COUNTS], **QUICK)
    expected = effect_sizes.log_odds_ratio(*(BCG[name] for name in COUNTS))
    np.testing.assert_array_equal(model.fit(BCG).studies_[["estimate", "se"]], expected)
    assert model.measure_ == "log_odds_ratio"
    assert np.isfinite(scorers.held_out_log_density(model.fit(BCG[1:]), BCG[:1]))


@pytest.mark.parametrize("name", ["fit", "meta", "batch --out o.csv"])
@pytest.mark.parametrize(
    "data", ["--effect log-odds-ratio {counts}", "--estimate log_risk_ratio --measure log-ratio"]
)
def test_an_eps_that_could_be_a_ratio_is_refused_with_both_spellings(run, name, data):
    printed = run(f"{name} bcg.csv {data} --eps 1.2", code=2)
    assert "write --eps-ratio 1.2;" in printed
    assert "write --eps-ratio 3.3201." in printed


@pytest.mark.thorough
def test_every_output_states_eps_on_both_scales(run, tmp_path):
    data = "bcg.csv --effect log-risk-ratio {counts} --eps-ratio 1.25"
    printed = run(f"fit {data} --engine native --out r.json --report r.html --save r.nc")
    stated = "a risk ratio of 1.25 or its reciprocal, 0.8 (±0.223 on the log scale)"
    assert stated in printed
    assert stated in (tmp_path / "r.html").read_text("utf-8")
    assert "Pooled risk ratio (REML): 0.49, 95% interval 0.34 to 0.70" in printed
    assert "-0." not in printed.partition("Regression test")[0]
    (verdict,) = json.loads((tmp_path / "r.json").read_text())["verdicts"]
    assert (verdict["eps"], verdict["eps_natural"]) == pytest.approx((np.log(1.25), 1.25))
    assert stated in run("fit r.nc --out r.csv")
    np.testing.assert_allclose(pd.read_csv("r.csv")["eps_natural"], 1.25)
    assert "could be a ratio" in run("fit r.nc --eps 0.8", code=2)
    assert "risk ratio 1.25, or 0.223 on the log scale" in run(f"meta {data} --out m.csv")
    assert pd.read_csv("m.csv")["estimate_natural"][0] == pytest.approx(0.489, abs=0.001)


@pytest.mark.parametrize(
    ("options", "eps", "words"),
    [
        ("--effect hedges-g m1 s1 n1 m2 s2 n2 --eps-d 0.2", 0.2, "mean difference above 0.2"),
        ("--effect fisher-z r n1 --eps-r 0.2", np.arctanh(0.2), "a correlation above 0.2."),
        ("--estimate r --se s1 --eps-r 0.2", np.arctanh(0.2), "taken to be z-transformed"),
        (
            "--effect log-ratio m1 m2 n1 --allow asymmetric-intervals --measure log-hazard-ratio "
            "--eps 0.1",
            0.1,
            "hazard ratio",
        ),
    ],
)
@pytest.mark.one_case_in(3)
def test_eps_in_the_measures_own_terms(run, tmp_path, options, eps, words):
    assert words in run(f"fit means.csv {options} --engine native --out r.json")
    (verdict,) = json.loads((tmp_path / "r.json").read_text())["verdicts"]
    assert verdict["eps"] == pytest.approx(eps)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--effect fisher-z r n1 --eps-ratio 1.2", "Give eps as a correlation"),
        ("--effect mean-difference m1 s1 n1 m2 s2 n2 --eps-d 0.2", "needs individual rows"),
        ("--effect fisher-z r n1 --measure hedges-g --eps 0.1", "Give one"),
    ],
)
def test_a_rule_that_does_not_suit_the_measure_is_refused(run, options, message):
    assert message in run(f"fit means.csv {options}", code=2)


def test_the_results_sentence_holds_the_posteriors_quantiles():
    model = bcg(Ratio(1.1), measure="log_risk_ratio")
    beta, tau, new = (
        model.posterior_[name].quantile([0.5, 0.025, 0.975]).to_numpy()
        for name in ("beta", "tau_beta", "beta_new")
    )
    sentence = results_sentence(model)
    words = "risk ratio was {:.2f} (posterior median; 95% credible interval {:.2f} to {:.2f})"
    assert words.format(*np.exp(beta)) in sentence
    assert "tau, was {:.2f} ({:.2f} to {:.2f}) on the log scale".format(*tau) in sentence
    assert sentence.endswith("was {:.2f} to {:.2f}.".format(*np.exp(new[1:])))


@pytest.mark.parametrize(
    ("measure", "eps", "null"),
    [
        ("log_ratio", np.log(1.1), "between 0.909 and 1.1"),
        ("log_ratio", np.log(1.0005), "between 0.9995 and 1.0005"),
        ("log_ratio", 0.0, "between 1 and 1"),
        ("fisher_z", np.arctanh(0.15), "within ±0.15"),
        (None, 5000, "within ±5000"),
        (None, 2.5e-9, "within ±2.5e-09"),
    ],
)
def test_a_threshold_keeps_the_digits_that_matter(measure, eps, null):
    assert Scale.of(measure).sides(eps)["null"] == null
