"""The command takes every design, for one effect and for a batch, and says what it estimated."""

import json

import numpy as np
import pandas as pd
import pytest
from projects import World
from replicability import BatchReplicabilityEstimator, Ratio, ReplicabilityEstimator

PUBLISHED = {
    "manylabs2_framing": ("--study site --predictor price --outcome would_travel", -0.792, 0.053),
    "manylabs2_similarity_paired": (
        "--study site --predictor order --outcome similarity --pair person",
        0.029,
        0.033,
    ),
    "star_classrooms": (
        "--study site --predictor small_class --outcome math --cluster classroom",
        8.05,
        2.83,
    ),
    "metadat_assink2016": (
        "--estimate yi --variance vi --within-study-correlation 0.5",
        0.302,
        0.082,
    ),
}
"""These are metafor's REML estimates and errors, from the data's own SOURCES.md."""
DESIGNS = {
    "binary": ("--binary --eps-ratio 1.2", "odds ratio"),
    "pair": ("--pair person --eps-d 0.2", "only differences within pairs"),
    "no predictor": ("--no-predictor --eps 0.1", "the mean of its outcome"),
    "cluster": ("--cluster room --eps-d 0.2", "one cluster variance"),
    "interaction": ("--interaction m --eps 0.1", "from '0' to '1' in 'm'"),
    "standardize": ("--standardize --eps-d 0.2", "its own residual SD"),
    "several estimates": (
        "--estimate y --within-study-correlation 0.5 --eps 0.1",
        "of 0.5 between",
    ),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_figures(command, shared, name):
    options, estimate, se = PUBLISHED[name]
    command("meta", shared / "data" / f"{name}.csv", *options.split(), "--out", "pooled.csv")
    found = pd.read_csv("pooled.csv", index_col="method").loc["REML"]
    assert (found["estimate"], found["se"]) == pytest.approx((estimate, se), rel=0.01)
    assert found["i2"] < 0.05 or name == "metadat_assink2016"


@pytest.mark.parametrize("design", DESIGNS)
def test_a_saved_fit_says_the_same(command, design):
    options, words = DESIGNS[design]
    World(design, 4, 40).simulate(1).to_csv("rows.csv")
    printed = command("fit", "rows.csv", *options.split(), "--engine", "native", "--save", "fit.nc")
    assert words in printed
    assert command("fit", "fit.nc") == printed


@pytest.mark.slow
@pytest.mark.parametrize("design", DESIGNS)
def test_reports_and_checks(command, folder, design):
    options, words = DESIGNS[design]
    World(design, 4, 40).simulate(6).to_csv("batch.csv")
    World(design, 4, 40).simulate(1).to_csv("rows.csv")
    checks = ["--check", "all", "--plan-se", 0.1, "--engine", "native", "--out", "fit.json"]
    command("fit", "rows.csv", *options.split(), *checks, "--report", "fit.html")
    command("batch", "batch.csv", *options.split(), "--explain", 1, "--report", "one.html")
    command("batch", "batch.csv", *options.split(), "--out", "out.csv", "--report", "all.html")
    for page in ("fit.html", "one.html", "all.html"):
        assert words in (folder / page).read_text("utf-8").replace("&#39;", "'")
    assert "estimand" in json.loads((folder / "fit.json").read_text("utf-8"))


@pytest.mark.parametrize("design", DESIGNS)
def test_streaming_changes_nothing(command, design):
    options, words = DESIGNS[design]
    table = World(design, 4, 40).simulate(6).sample(frac=1, random_state=0)
    if design == "binary":
        table["y"] = table.y.map({0: "No", 1: "Yes"})
        options = options.removeprefix("--binary")
    table["y"] = table.y.astype(object).mask(np.arange(len(table)) % 50 == 0, "refused")
    table.assign(year=2000 + table.study % 2, study=table.study // 2).to_csv("rows.csv")
    shared = [*options.split(), "--missing", "refused", "--study", "study", "year"]
    shared += ["--analysis", "independent"]
    assert words in command("batch", "rows.csv", *shared, "--out", "whole.parquet")
    assert words in command("batch", "rows.csv", *shared, "--out", "parts.parquet", "--stream")
    whole, parts = (
        pd.read_parquet(name).set_index("triplet").sort_index()
        for name in ("whole.parquet", "parts.parquet")
    )
    assert (whole["n_studies"] == 4).all()
    assert whole["directional"].to_numpy() == pytest.approx(parts["directional"], abs=1e-6)


def test_the_arms_are_named_and_the_baseline_chooses(command):
    table = World("binary", 4, 200, effect=1).simulate(1)
    table.assign(
        x=table.x.map({0: "placebo", 1: "drug"}), y=table.y.map({0: "No", 1: "Yes"})
    ).to_csv("rows.csv")
    fit = ["fit", "rows.csv", "--eps-ratio", 1.2, "--engine", "native"]
    usual, chosen = command(*fit), command(*fit, "--baseline", "Placebo")
    assert "'placebo' against the baseline 'drug'. The odds are those of the outcome 'Yes'" in usual
    assert "an odds ratio below 0.833" in usual
    assert "'drug' against the baseline 'placebo'" in chosen
    assert "an odds ratio above 1.2" in chosen
    assert "--eps-ratio 1.2" in command("fit", "rows.csv", "--eps", 1.2, code=2)
    assert "Give eps as a ratio" in command("fit", "rows.csv", "--eps-d", 0.2, code=2)
    table.assign(x=2 * table.x - 1).to_csv("rows.csv")
    assert "coded -1 and 1. The effect is the slope" in command("meta", "rows.csv")
    assert "'1' against the baseline '-1'" in command("meta", "rows.csv", "--baseline", -1)


@pytest.mark.parametrize("words", [["fit"], ["batch"], ["batch", "--stream"]])
def test_repeated_ids_are_seen_in_a_column_that_no_option_names(command, words):
    World("pair", 3, 20).simulate(1).to_csv("rows.csv")
    error = command(*words, "rows.csv", "--eps", 0.1, "--out", "out.csv", code=2)
    assert "Add --pair person" in error


def test_several_columns_name_a_study(command, shared):
    path = shared / "data" / "metadat_bcg.csv"
    numbers = ["--estimate", "yi", "--variance", "vi", "--eps", 0.1, "--engine", "native"]
    assert "--study author year" in command("fit", path, "--study", "author", *numbers, code=2)
    chosen = ["--original", "Aronson 1948", "--subgroup", "alloc"]
    printed = command("fit", "--study", "author", "year", path, *numbers, *chosen)
    assert "13 studies" in printed


def test_computed_effects_take_missing_codes_and_several_rows(command):
    table = pd.DataFrame({"study": list("aabbc"), "r": [0.3, 0.4, 0.2, -9, 0.1], "n": 103})
    table.to_csv("rows.csv")
    options = ["--effect", "fisher-z", "r", "n", "--missing", -9, "--within-study-correlation", 0]
    command("fit", "rows.csv", *options, "--eps-r", 0.1, "--engine", "native", "--save", "fit.nc")
    expected = [np.arctanh([0.3, 0.4]).mean(), *np.arctanh([0.2, 0.1])]
    assert ReplicabilityEstimator.load("fit.nc").studies_["estimate"].tolist() == pytest.approx(
        expected
    )


def test_a_saved_batch_of_binary_effects_scores_alike():
    table = World("binary", 4, 60).simulate(120)
    X, y = table.drop(columns="y"), table.y.map({0: "no", 1: "yes"})
    batch = BatchReplicabilityEstimator(Ratio(1.2), random_state=0).fit(X, y)
    batch.save("batch.nc")
    loaded = BatchReplicabilityEstimator.load("batch.nc")
    assert (loaded.analysis_, loaded.measure_) == ("mixture", "log_odds_ratio")
    pd.testing.assert_frame_equal(loaded.transform(X, y), batch.transform(X, y))
    assert "odds ratio" in str(loaded.explain(table.assign(y=y), 0).verdict())


@pytest.mark.parametrize("seed", range(3))
def test_sites_of_one_size_show_no_small_study_effect(command, seed):
    World("standardize", 20, 60, tau=0.1).simulate(1, seed).to_csv("rows.csv")
    printed = command("fit", "rows.csv", "--standardize", "--eps-d", 0.2, "--engine", "native")
    assert "The effect replicates" in printed
    assert "three studies of unequal size" in printed


@pytest.mark.parametrize("design", [[], ["--standardize"]])
def test_a_trend_among_sites_is_not_blamed_on_publication(command, design):
    small = World("standardize", 12, 40, effect=1).simulate(1)
    large = World("standardize", 2, 2000, effect=0).simulate(1, 1)
    table = pd.concat([small, large.assign(study=large.study + 12)])
    table["y"] /= table.groupby("study").y.transform("std")
    table.to_csv("rows.csv")
    printed = command("fit", "rows.csv", *design, "--eps", 0.2, "--engine", "native")
    assert "rests on the small studies" in printed
    assert "their people or their procedure" in printed
    assert "publication" not in printed


def test_sites_may_have_the_same_counts(command):
    table = World("binary", 3, 100).simulate(1)
    pd.concat([table, table[:100].assign(study=3)]).to_csv("rows.csv")
    assert "odds ratio" in command("meta", "rows.csv", "--binary")


def test_a_third_arm_is_left_out_and_only_its_studies_are_listed(command):
    table = World("standardize", 3, 40).simulate(1)
    table["x"] = table.x.map({0: "water", 1: "bitter"}).mask(table.index < 6, "sweet")
    table.to_csv("rows.csv")
    fit = ["fit", "rows.csv", "--eps", 0.1, "--engine", "native"]
    assert "leave the others out with --missing" in command(*fit, code=2)
    printed = command(*fit, "--missing", "sweet")
    assert "lost rows: 0: 40 read, 34 usable; 6 left out (missing value) Pooled" in printed


def test_difference_scores_are_told_their_option(command):
    World("no predictor", 3, 10).simulate(1).drop(columns="x").to_csv("rows.csv")
    assert "--no-predictor" in command("meta", "rows.csv", "--outcome", "y", code=2)
    assert "--no-predictor" not in command("meta", "rows.csv", "--outcome", "z", code=2)


def test_a_batch_scores_triplets_that_have_no_event():
    table = World("binary", 4, 60).simulate(8)
    table["y"] = table.y.map({0: "no", 1: "yes"}).mask(table.triplet == 0, "no")
    batch = BatchReplicabilityEstimator(Ratio(1.2), outcome="y", random_state=0).fit(table)
    assert batch.transform(table[table.triplet == 0])["status"].item() == "too_few_studies"
