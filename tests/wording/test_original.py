"""An original gives the direction. Nothing that is worded or planned leans on its size."""

import re

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from replicability import ReplicabilityEstimator, StandardizedEffect, planning, plots
from replicability._wording.answers import results_sentence, tell
from replicability._wording.notes import classical_notes
from replicability.datasets import load_penguins
from replicability.report import fit_report

OTHERS = [0.12, 0.02, 0.2, 0.05]


def table(estimates):
    studies = [f"s{i}" for i in range(len(estimates))]
    level = ["a", "a", "a", "b", "b"][: len(estimates)]
    return pd.DataFrame({"study": studies, "estimate": estimates, "se": 0.1, "level": level})


def fit(estimates, **settings):
    settings = {"engine": "native", "random_state": 0, "mcse": 0.02} | settings
    model = ReplicabilityEstimator(0.1, outcome="estimate", se="se", **settings)
    return model.fit(table(estimates))


def chances(model):
    return planning.new_study(model, se=[0.1, 0.03])["significant"].to_numpy()


@pytest.mark.parametrize("others", [OTHERS, [-0.3]])
def test_the_size_of_the_original_changes_nothing_that_is_read(others):
    modest, huge = (fit([claim, *others], original="s0") for claim in (0.5, 3))
    assert results_sentence(modest) == results_sentence(huge)
    assert tell(modest, [0.1]) == tell(huge, [0.1])
    assert classical_notes(modest) == classical_notes(huge)
    assert planning.required_size(modest, 0.3) == planning.required_size(huge, 0.3)
    np.testing.assert_array_equal(chances(modest), chances(huge))


def test_the_forests_summaries_do_not_lean_on_the_original():
    def summaries(claim):
        ax = plots.forest(fit([claim, *OTHERS], original="s0"), Figure().subplots())
        return [text.get_text() for text in ax.texts if "[" in text.get_text()][-2:]

    assert summaries(0.5) == summaries(3)
    assert float(summaries(3)[0].split()[0]) == pytest.approx(np.mean(OTHERS), abs=0.03)


def test_subgroups_do_not_lean_on_the_original():
    modest, huge = (fit([claim, *OTHERS], original="s0", subgroup="level") for claim in (0.5, 3))
    names = ["estimate", "upper", "probability", "difference"]
    assert modest.subgroups()[names].identical(huge.subgroups()[names])


def test_the_answers_are_those_of_a_fit_to_the_replications():
    model, alone = fit([3, *OTHERS], original="s0", mcse=0.01), fit(OTHERS, mcse=0.01)
    np.testing.assert_allclose(chances(model), chances(alone), atol=0.03)
    median = re.search(r"Across 4 replications, .*? was (\S+) ", results_sentence(model))[1]
    assert float(median) == pytest.approx(np.mean(OTHERS), abs=0.015)
    (story,) = tell(model, [0.1])
    assert "at least 3 of the 4 replications" in story.facets[0].answer


def test_a_plan_is_for_the_direction_that_the_original_claims():
    model = fit([0.5, -0.4, -0.45, -0.35], original="s0")
    assert planning.new_study(model, se=0.1).attrs["direction"] == 1
    assert chances(model).max() < 0.1


def test_the_answers_follow_a_change_of_original():
    model = fit([3, *OTHERS], original="s0")
    first = results_sentence(model)
    assert results_sentence(model.set_params(original="s1")) != first
    assert results_sentence(model.set_params(original=None)).startswith("Across 5 studies, the")
    assert results_sentence(model.set_params(original="s0")) == first


def test_rows_keep_the_eps_of_all_studies():
    columns = {"study": "species", "predictor": "bill_length_mm", "outcome": "bill_depth_mm"}
    eps = StandardizedEffect(0.2)
    model = ReplicabilityEstimator(eps, original="Adelie", engine="native", mcse=0.03, **columns)
    model.fit(load_penguins())
    assert planning.new_study(model, n=50)["eps"] == model.eps_ == model._witnesses().eps_


def test_one_replication_is_reported_as_itself(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table([0.9, 0.05]).to_csv("pair.csv", index=False)
    options = "--eps", 0.1, "--original", "s0", "--plan-se", 0.1, "--engine", "native"
    printed = " ".join(command("fit", "pair.csv", *options).split())
    assert "The replication's effect was 0.05 (95% interval -0.15 to 0.25)." in printed
    assert "Pooled" not in printed


@pytest.mark.slow
@pytest.mark.parametrize("others", [OTHERS, [0.05]])
def test_the_report_describes_the_fit_that_it_quotes(others):
    page = fit_report(fit([3, *others], original="s0"))
    assert re.search("hierarchical model to the (4 replications|replication)[.]", page)
    assert "Across 5 studies" not in page
