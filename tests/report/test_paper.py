"""The figures and paragraphs that go into a paper say what was done and found."""

import html
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from replicability import FractionOfBaseline, InputError, Ratio, ReplicabilityEstimator, plots
from replicability.checks import predictive_check, prior_sensitivity
from replicability.datasets import load_bcg, simulate_eqtl
from replicability.report import fit_report

pyplot.switch_backend("agg")
QUICK = {"engine": "native", "random_state": 0}
TRIALS = pd.DataFrame(
    [
        ("Large", 100, 2000, 150, 2000),
        ("Empty cell", 0, 30, 4, 30),
        ("Double zero", 0, 20, 0, 20),
        ("Small", 5, 50, 9, 50),
        ("All ill", 8, 8, 9, 9),
        ("Unreported", None, 40, 3, 40),
    ],
    columns=["study", "deaths", "treated", "control_deaths", "controls"],
)
EFFECT = ["log_odds_ratio", *TRIALS.columns[1:]]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def trials(tmp_path_factory):
    """The fit has been through a file, which must keep all that the paper needs."""
    path = tmp_path_factory.mktemp("trials") / "fit.nc"
    ReplicabilityEstimator(Ratio(1.2), effect=EFFECT, **QUICK).fit(TRIALS).save(path)
    return ReplicabilityEstimator.load(path)


def part(page, name):
    found = re.search(rf'<(\w+) id="{name}"[^>]*>(.*?)</\1>', page, re.DOTALL)
    return html.unescape(found[2]) if found else ""


def test_a_trial_that_says_nothing_is_not_called_missing(trials, command, tmp_path):
    assert trials.diagnostics_["studies_left_out"] == {
        "Double zero": "no events in either group",
        "All ill": "only events in both groups",
        "Unreported": "missing estimate",
    }
    assert trials.diagnostics_["rows_dropped"] == 1
    TRIALS.to_csv(tmp_path / "t.csv", index=False)
    printed = command("meta", tmp_path / "t.csv", "--effect", "log-odds-ratio", *EFFECT[1:])
    assert "Left out (no events in either group): 'Double zero'." in printed


def test_methods_of_counts(trials):
    text = part(fit_report(trials, groups=["aspirin", "placebo"], outcome="death"), "methods")
    for words in (
        "The outcome was death.",
        "the aspirin group ('deaths' of 'treated')",
        "we computed log odds ratios",
        "0.5 was added to all four cells in 1 study with an empty cell ('Empty cell')",
        "We excluded 1 study ('Double zero'): no events in either group.",
        "an odds ratio of 1.2 or its reciprocal, 0.833 (±0.182 on the log scale)",
    ):
        assert words in text


@pytest.mark.parametrize(
    ("spread", "words"), [("se", "standard errors ('se')"), ("variance", "variances ('variance')")]
)
def test_methods_say_whether_errors_or_variances_were_given(spread, words):
    model = ReplicabilityEstimator(0.1, study="trial", outcome="log_risk_ratio", **QUICK)
    trials = load_bcg().assign(variance=lambda trials: trials["se"] ** 2)
    text = part(fit_report(model.set_params(**{spread: spread}).fit(trials)), "methods")
    assert "estimates ('log_risk_ratio')" in text
    assert words in text
    assert "continuity" not in text


def test_methods_of_rows_give_the_rule_as_it_was_asked_for():
    rows = simulate_eqtl(random_state=0).eval("y = y + 20")
    model = ReplicabilityEstimator(FractionOfBaseline(0.05), outcome="y", **QUICK).fit(rows)
    text = part(fit_report(model), "methods")
    assert "the slope of the outcome 'y' on 'x'" in text
    assert f"5% of the mean outcome at a predictor of 0, which is ±{model.eps_:.4g}" in text


def test_misfit_reaches_the_report(command, tmp_path):
    rows = simulate_eqtl(random_state=0)
    model = ReplicabilityEstimator(0.1, outcome="y", **QUICK).fit(rows)
    page = fit_report(model, checks={"predictive": predictive_check(model, rows)})
    assert part(page, "doubts") == ""
    assert "The residuals give no reason" in page
    rows["y"] += np.random.default_rng(0).lognormal(0, 1.5, len(rows))
    rows.to_csv(tmp_path / "t.csv", index=False)
    command("fit", tmp_path / "t.csv", "--eps", 0.1, "--report", tmp_path / "r.html")
    assert "residuals are skewed" in part((tmp_path / "r.html").read_text("utf-8"), "doubts")


def test_an_answer_that_the_prior_decides_reaches_the_report():
    table = pd.DataFrame({"study": list("ab"), "y": [0.6, 0.1], "se": [0.1, 0.2]})
    model = ReplicabilityEstimator(0.1, outcome="y", se="se", **QUICK).fit(table)
    page = fit_report(model, checks={"sensitivity": prior_sensitivity(model)})
    assert "The prior of tau_beta matters" in part(page, "doubts")


def test_forest_marks_the_original():
    model = ReplicabilityEstimator(0.1, effect=EFFECT, original="Small", **QUICK).fit(TRIALS)
    names = [label.get_text() for label in plots.forest(model).get_yticklabels()]
    assert [name for name in names if "original" in name] == ["Small, original"]


def test_forest_has_the_counts_the_numbers_and_a_log_axis(trials):
    ax = plots.forest(trials, sides=["Favours aspirin", "Favours placebo"])
    rows = {label.get_text(): label.get_position()[1] for label in ax.get_yticklabels()}

    def cells(study):
        return {text.get_text() for text in ax.texts if text.xy[1] == rows[study]}

    # By hand: (5 / 45) / (9 / 41) = 0.506, and its log has the standard error 0.598.
    assert cells("Small") == {"5/50", "9/50", "0.51 [0.16, 1.63]"}
    assert cells("Double zero") == {"0/20", "not estimable"}
    assert {"105/2,080", "163/2,080"} < cells("Underlying effect")
    assert ax.get_xscale() == "log"
    small = ax.collections[0].get_segments()[2]
    np.testing.assert_allclose(small, [[0.157, rows["Small"]], [1.635, rows["Small"]]], atol=0.001)
    assert {"← Favours aspirin", "Favours placebo →"} < {text.get_text() for text in ax.texts}
    with pytest.raises(InputError, match="sides must be two texts"):
        plots.forest(trials, sides="ab")


def test_funnel_draws_the_studies_and_metafors_line():
    studies = load_bcg().rename(columns={"log_risk_ratio": "estimate"})
    ax = plots.funnel(studies, measure="log_risk_ratio")
    *_, line, points = ax.lines
    np.testing.assert_allclose(points.get_xydata().T, [np.exp(studies.estimate), studies.se])
    np.testing.assert_allclose(line.get_xydata()[0], [np.exp(-0.510432), 0], atol=1e-6)
    assert line.get_label() == "regression test, p = 0.42"
    assert ax.yaxis_inverted()
    with pytest.raises(InputError, match="two or more studies"):
        plots.funnel(load_bcg())


@pytest.mark.parametrize(("suffix", "start"), [("svg", b"<?xml"), ("pdf", b"%PDF")])
@pytest.mark.one_case_in(2)
def test_the_commands_write_figures(command, tmp_path, monkeypatch, suffix, start):
    monkeypatch.chdir(tmp_path)
    TRIALS.to_csv("t.csv", index=False)
    data = "t.csv", "--effect", "log-odds-ratio", *EFFECT[1:], "--eps", 0.1
    forest, funnel, pooled = (Path(f"{name}.{suffix}") for name in "abc")
    command("fit", *data, "--engine", "native", "--figure", forest, "--funnel", funnel)
    assert "Regression test for small-study" in command("meta", *data, "--funnel", pooled)
    assert forest.read_bytes().startswith(start)
    assert forest.read_bytes() != funnel.read_bytes() == pooled.read_bytes()
    assert "exists" in command("fit", *data, "--figure", forest, code=2)
    assert "must end in .svg or .pdf" in command("fit", *data, "--figure", "a.gif", code=2)
