"""SPSS, Stata, R and Qualtrics give what the same rows give as CSV."""

import csv
import gzip
import json
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest
from replicability import InputError, ReplicabilityEstimator, read_table, stack_arms
from replicability._io import tables

R_DATA = Path(__file__).parent / "r_data"
SITES = {1: "Oslo", 2: "Zürich", 3: "NA", 4: "Lima"}
ARMS = {1: "treated", 2: "placebo"}
"""Their alphabetical order is not that of their codes."""
RATINGS = dict(enumerate(["never", "rarely", "seldom", "at times", "often", "mostly", "always"], 1))
LABELS = {"site": SITES, "arm": ARMS, "rating": RATINGS}
COLUMNS = ("--study", "site", "--predictor", "arm", "--outcome", "rating")


@pytest.fixture(scope="module")
def rows():
    random = np.random.default_rng(0)
    arm = random.integers(1, 3, 160)
    rating = np.clip(random.normal(2.5 + arm, 1.3).round(), 1, 7)
    rating[::17] = np.nan
    site, effect = np.repeat(list(SITES), 40), np.tile(list("abcde"), 32)
    return pd.DataFrame({"site": site, "arm": arm, "rating": rating, "triplet": effect})


def qualtrics(table, path, headings=3, **dialect):
    """Its second response is a preview, and a question's text spans several lines."""
    own = {"StartDate": "2026-01-02 10:00:00", "EndDate": "2026-01-02 10:05:00", "Status": 0}
    own |= {"IPAddress": "1.2.3.4", "ResponseId": [f"R_{i}" for i in range(len(table))]}
    body = pd.DataFrame(own).join(table.astype(object).where(table.notna(), ""))
    texts = ["Start Date", "End Date", "Response Type", "IP Address", "Response ID"]
    texts += [f'Your "{name}",\n\nfrom 1, to 7?' for name in table]
    ids = [json.dumps({"ImportId": name}, separators=(",", ":")) for name in body]
    lines = [list(body), texts, ids][:headings] + body.to_numpy().tolist()
    lines.insert(headings + 1, [*lines[-1][:2], 1, "", "R_preview", *["junk"] * table.shape[1]])
    if path.suffix == ".xlsx":
        pd.DataFrame(lines).to_excel(path, header=False, index=False)
        return
    with path.open("w", encoding=dialect.pop("encoding", "utf-8"), newline="") as file:
        csv.writer(file, **dialect).writerows(lines)


@pytest.fixture(scope="module")
def files(rows, tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    named = rows.assign(site=rows.site.map(SITES))
    named.to_csv(folder / "plain.csv", index=False)
    coded = rows.fillna({"rating": 9})
    for name, compress in ("t.sav", False), ("t.zsav", True):
        declared = {"missing_ranges": {"rating": [9]}, "compress": compress}
        pyreadstat.write_sav(coded, folder / name, variable_value_labels=LABELS, **declared)
    lettered = rows.assign(rating=rows.rating.astype(object).fillna("a"))
    declared = {"missing_user_values": {"rating": ["a"]}}
    pyreadstat.write_dta(lettered, folder / "t.dta", variable_value_labels=LABELS, **declared)
    rows.to_stata(folder / "pandas.dta", write_index=False, value_labels=LABELS, version=118)
    qualtrics(named, folder / "survey.csv")
    qualtrics(named, folder / "older.csv", headings=2)
    qualtrics(named, folder / "survey.xlsx", headings=2)
    return folder


@pytest.fixture
def result(command, tmp_path):
    def run(verb, path, *options):
        said = command(verb, path, *options, "--out", tmp_path / "out.csv", "--overwrite")
        return pd.read_csv(tmp_path / "out.csv"), said

    return run


NAMES = ["t.sav", "t.zsav", "t.dta", "pandas.dta", "survey.csv", "older.csv", "survey.xlsx"]


@pytest.mark.parametrize("name", NAMES)
def test_the_same_rows_give_the_same_result(files, result, name):
    expected, _ = result("meta", files / "plain.csv", *COLUMNS)
    found, said = result("meta", files / name, *COLUMNS)
    pd.testing.assert_frame_equal(found, expected)
    assert "Zürich" in said
    if name.endswith(("sav", "dta")):
        assert "'rating' has value labels, and is read as its codes, from 1 ('never') to 7" in said
    else:
        assert "Previews and test responses of Qualtrics left out: 1." in said


@pytest.mark.parametrize("verb", ["fit", "batch"])
@pytest.mark.one_case_in(2)
def test_fit_and_batch_agree_with_csv(files, result, rows, verb, tmp_path):
    # Named arms are taken as 0 and 1, and a seeded fit draws the intercepts too.
    named = rows.assign(site=rows.site.map(SITES), arm=rows.arm - 1)
    named.to_csv(tmp_path / "plain.csv", index=False)
    qualtrics(named, tmp_path / "survey.csv")
    options = [*COLUMNS, "--eps", 0.3, "--engine", "native", "--mcse", 0.05]
    expected, _ = result(verb, tmp_path / "plain.csv", *options)
    for path in tmp_path / "survey.csv", files / "t.dta", files / "t.sav":
        found, said = result(verb, path, *options)
        pd.testing.assert_frame_equal(found, expected)
    assert "that of 'placebo' against the baseline 'treated'" in said


def test_the_tab_separated_export_is_utf_16(rows, files, result, command, tmp_path):
    path = tmp_path / "survey.tsv"
    qualtrics(rows.assign(site=rows.site.map(SITES)), path, delimiter="\t", encoding="utf-16")
    assert "--encoding utf-16" in command("meta", path, *COLUMNS, code=2)
    found, _ = result("meta", path, *COLUMNS, "--encoding", "utf-16")
    pd.testing.assert_frame_equal(found, result("meta", files / "plain.csv", *COLUMNS)[0])


def test_a_survey_in_python_keeps_its_lines_and_other_columns(files, rows):
    with pytest.warns(UserWarning, match="left out: 1"):
        table = read_table(files / "survey.csv", labels=["site"])
    np.testing.assert_equal(table.rating.to_numpy(), rows.rating.to_numpy())
    assert table.IPAddress.iloc[0] == "1.2.3.4"
    assert "NA" in set(table.site)
    lines = (files / "survey.csv").read_text("utf-8").splitlines()
    assert ",R_1," in lines[table.index[1] - 1]


def test_other_tables_with_dates_and_a_status_lose_no_row(tmp_path):
    (path := tmp_path / "t.csv").write_text(
        "StartDate,EndDate,Status,y\nunknown,ongoing,1,5\n3,4,2,6\n"
    )
    assert list(read_table(path, ["y"]).y) == [5, 6]


def test_a_survey_with_other_names_and_order_loses_its_preview(files, rows, tmp_path):
    table = pd.read_csv(files / "older.csv", dtype=str, keep_default_na=False)
    table = table.rename(columns={"StartDate": "start_date", "EndDate": "End Date"})
    table.iloc[:, ::-1].to_csv(tmp_path / "t.csv", index=False)
    with pytest.warns(UserWarning, match="left out: 1"):
        np.testing.assert_equal(read_table(tmp_path / "t.csv").arm.to_numpy(), rows.arm.to_numpy())


def test_a_streamed_file_has_its_labels_too(rows, result, tmp_path):
    labels = LABELS | {"arm": {1: "control", 2: "drug"}}
    pyreadstat.write_sav(rows, path := tmp_path / "t.sav", variable_value_labels=labels)
    options = [*COLUMNS, "--eps", 0.3, "--mcse", 0.05]
    expected, _ = result("batch", path, *options)
    found, said = result("batch", path, *options, "--stream")
    pd.testing.assert_frame_equal(found.sort_values("triplet", ignore_index=True), expected)
    assert "'drug' against the baseline 'control'" in said


def test_value_labels_never_merge_or_renumber(tmp_path):
    table = pd.DataFrame({"site": [1, 2, 3, 4], "dose": [1, 2, 1, 2], "yes": [0, 1, 1, 0]})
    labels = {
        "site": {1: "Lab", 2: "lab", 3: "4"},
        "dose": {1: "50", 2: "5"},
        "yes": {0: "n", 1: "y"},
    }
    pyreadstat.write_sav(table, path := tmp_path / "t.sav", variable_value_labels=labels)
    found = tables.read_table(path, ["site"], ["dose", "yes"], tables.Dialect(), arms=["dose"])
    assert list(found.site) == ["Lab (1)", "lab (2)", "4 (3)", "4 (4)"]
    assert list(found.dose) == [1, 2, 1, 2]
    assert list(found.yes) == [0, 1, 1, 0]


def test_a_labelled_outcome_is_binary_only_if_asked(rows, command, tmp_path):
    table = rows.assign(rating=(rows.rating > 4) + 1)
    labels = LABELS | {"rating": {1: "stayed", 2: "left"}}
    pyreadstat.write_sav(table, path := tmp_path / "t.sav", variable_value_labels=labels)
    assert "odds" not in command("meta", path, *COLUMNS)
    options = ["--binary", "--eps-ratio", 1.2, "--engine", "native", "--mcse", 0.05]
    assert "odds are those of the outcome 'left'" in command("fit", path, *COLUMNS, *options)


def test_an_r_data_frame():
    names = ["rating", "count", "number", "done", "scaled"]
    table = read_table(R_DATA / "survey.rds", names, labels=["site", "arm", "town"])
    assert list(table.site) == ["Zürich", "Zürich", "Oslo", "Oslo", "7", "7"]
    assert list(table.arm.cat.categories) == ["treated", "placebo"]
    assert list(table.arm.cat.codes) == [0, 1, 0, -1, 1, 0]
    assert list(table.town.dropna()) == ["NA", "Zürich", "007", "a", "b"]
    nan = np.nan
    expected = [[1, 7, nan, nan, nan, 4], [1, nan, 3, 4, 5, 6], range(1, 7), [1, 0, nan, 1, 1, 0]]
    np.testing.assert_equal(table[names].to_numpy(float).T, [*expected, np.arange(6) - 2.5])
    with pytest.raises(InputError, match=r"'nested' .* no single number"):
        read_table(R_DATA / "survey.rds", ["nested"])


def test_a_workspace_has_several_data_frames():
    path = R_DATA / "workspace.RData"
    with pytest.raises(InputError, match=r"data frames 'first', 'second' .* --sheet"):
        read_table(path)
    assert list(read_table(path, ["estimate", "year"]).estimate) == [-0.1, -0.3]
    assert read_table(path, sheet="first").to_numpy().tolist() == [["a", 0.1, 0.1], ["b", 0.3, 0.2]]
    with pytest.raises(InputError, match="no data frame 'helper'"):
        read_table(path, sheet="helper")


@pytest.mark.parametrize("name", ["t.sav", "t.zsav", "t.dta", "survey.rds"])
def test_a_file_that_was_cut_short_is_refused(files, tmp_path, name):
    data = (R_DATA / name if name.endswith("rds") else files / name).read_bytes()
    for share in (0, 0.02, 0.3, 0.6, 0.9):
        (tmp_path / name).write_bytes(data[: int(share * len(data))])
        with pytest.raises(InputError, match="cannot be read as"):
            read_table(tmp_path / name, ["rating"], labels=["site"])


@pytest.mark.parametrize("options", [[], ["--encoding", "latin-1"]])
def test_a_binary_file_is_named_for_what_it_is(files, command, tmp_path, options):
    with zipfile.ZipFile(tmp_path / "export.zip", "w") as archive:
        archive.writestr("survey.csv", "site,arm,rating")
    contents = {
        "SPSS": (files / "t.sav").read_bytes(),
        "Stata": (files / "pandas.dta").read_bytes(),
        "zip archive": (tmp_path / "export.zip").read_bytes(),
        "gzip": gzip.compress(b"site,arm,rating"),
        "binary file": np.random.default_rng(0).bytes(3000),
        "a binary file": bytes(600) + b"SAS FILE\xff",
    }
    for kind, data in contents.items():
        (path := tmp_path / "data.csv").write_bytes(data)
        said = command("meta", path, *COLUMNS, *options, code=2)
        assert kind in said
        assert "encoding" not in said


def test_a_column_for_each_arm(rows, files, result, command, tmp_path):
    named = rows.assign(site=rows.site.map(SITES))
    wide = named.assign(
        **{name: rows.rating.where(rows.arm == code) for code, name in ARMS.items()}
    )
    wide.drop(columns="arm").to_csv(path := tmp_path / "wide.csv", index=False, na_rep="-99")
    arms = ["--study", "site", "--arms", "treated", "placebo", "--missing", -99]
    expected, _ = result("meta", files / "plain.csv", *COLUMNS)
    pd.testing.assert_frame_equal(result("meta", path, *arms)[0], expected)
    quick = ["--eps", 0.3, "--engine", "native", "--mcse", 0.05]
    for verb in ("fit", "batch"):
        said = result(verb, path, *arms, *quick)[1]
        assert "'placebo' against the baseline 'treated'" in said
        assert "missing values: 10" in said
    assert "no pairs" in command("meta", path, *arms, "--arm-rows", "paired", code=2)
    assert "--outcome does not apply" in command("meta", path, *arms, "--outcome", "y", code=2)


def test_rows_with_both_arms_are_pairs_only_if_said(result, command, tmp_path):
    random = np.random.default_rng(1)
    before = random.normal(0, 3, 60)
    table = pd.DataFrame({"study": np.repeat(list("abc"), 20), "before": before})
    table["after"] = before + random.normal(0.5, 1, 60)
    table.assign(who=range(60)).to_csv(path := tmp_path / "t.csv", index=False)
    arms = ["--arms", "before", "after", "--method", "FE"]
    assert "60 of 60 rows, first in column 'after', line 2" in command("meta", path, *arms, code=2)
    table.assign(y=table.after - before).to_csv(tmp_path / "scores.csv", index=False)
    expected, _ = result("meta", tmp_path / "scores.csv", "--no-predictor", "--method", "FE")
    for way in ["--arm-rows", "paired"], ["--pair", "who"]:
        pd.testing.assert_frame_equal(result("meta", path, *arms, *way)[0], expected)
    apart, _ = result("meta", path, *arms, "--arm-rows", "independent")
    assert apart.se.item() > 2 * expected.se.item()

    long = stack_arms(table, ["before", "after"], paired=True)
    settings = {"predictor": "arm", "outcome": "outcome", "pair": "row", "engine": "native"}
    model = ReplicabilityEstimator(0.1, mcse=0.05, **settings).fit(long)
    changes = (table.after - before).groupby(table.study).mean()
    np.testing.assert_allclose(model.studies_.estimate[changes.index], changes)
