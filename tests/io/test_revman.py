"""RevMan's export gives its trials, on the scale of logs, and never a pooled row."""

import numpy as np
import pandas as pd
import pytest
from replicability import InputError, read_revman, read_table

HEADER = [
    *("Comparison Number", "Outcome Number", "Subgroup Number", "Name", "Data Type"),
    *("Effect Measure", "Effect Estimate", "SE", "CI Start", "CI End"),
]
EFFECTS = np.array([-0.4, 0.05, -0.25, 0.3])
ERRORS = np.array([0.2, 0.1, 0.3, 0.25])


def outcome(number, name, kind, measure, scale, subgroups=(0, 0, 0, 0)):
    def numbers(effect, se):
        estimate, lower, upper = scale(effect + np.array([0, -1.959964, 1.959964]) * se)
        return [estimate, se, lower, upper]

    rows = [[1, number, 0, name, kind, measure, *numbers(-0.1, 0.05)]]
    for i, group in enumerate(subgroups):
        if group and group not in subgroups[:i]:
            rows.append([1, number, group, f"Dose {group}", kind, measure, *numbers(0.2, 0.07)])
        rows.append([1, number, group, f"Trial {i}", "", "", *numbers(EFFECTS[i], ERRORS[i])])
    return rows


@pytest.fixture
def review():
    rows = [
        [1, 0, 0, "Drug against placebo", *[""] * 6],
        *outcome(1, "Death", "DIC", "RR", np.exp, subgroups=(1, 1, 2, 2)),
        [1, 1, 2, "No events", "", "", 0, 0, 0, "∞"],
        *outcome(2, "Pain", "CON", "Std. Mean Difference", np.array),
        *outcome(3, "Relapse", "IV", "Hazard Ratio", np.exp),
        *outcome(4, "Relapse in logs", "IV", "Hazard Ratio", np.array),
        *outcome(5, "Falls", "IV", "OTHER", np.exp),
        *outcome(6, "Score", "IV", "OTHER", np.array),
        *outcome(7, "Stroke", "DIC", "Risk Ratio (Non-event)", np.exp),
    ]
    return pd.DataFrame(rows, columns=HEADER)


@pytest.fixture
def path(review, tmp_path):
    review.to_csv(tmp_path / "review.csv", index=False)
    return tmp_path / "review.csv"


def test_each_outcome_has_its_trials_and_its_scale(path):
    table = read_revman(path, "all")
    assert table.estimate[table.study == "No events"].isna().all()
    table = table.dropna(subset="estimate")
    np.testing.assert_allclose(table.estimate, np.tile(EFFECTS, 7))
    np.testing.assert_allclose(table.se, np.tile(ERRORS, 7))
    assert list(table.measure.fillna("")[::4]) == [
        *("log_risk_ratio", "hedges_g", "log_hazard_ratio", "log_hazard_ratio", "log_ratio", ""),
        "log_risk_ratio",
    ]
    assert list(table.subgroup.fillna("")[1:5]) == ["1.1.1 Dose 1", *["1.1.2 Dose 2"] * 2, ""]


def test_an_export_with_fewer_fields_or_as_a_workbook(review, tmp_path):
    review.drop(columns=[*HEADER[:3], "SE"]).to_excel(path := tmp_path / "t.xlsx", index=False)
    table = read_revman(path, "pain")
    np.testing.assert_allclose(table[["estimate", "se"]].T, [EFFECTS, ERRORS], rtol=1e-6)
    review.drop(columns=["Data Type", "Effect Measure"]).to_excel(path, index=False)
    with pytest.raises(InputError, match="nothing in it tells pooled rows from trials"):
        read_revman(path)


def test_an_export_that_was_tidied_in_a_spreadsheet(review, tmp_path):
    trials = review[review["Data Type"] == ""].astype(dict.fromkeys(HEADER[:2], float))
    trials.to_csv(path := tmp_path / "t.csv", index=False)
    for number, measure in ("1.7", "log_ratio"), ("1.2", None):
        table = read_revman(path, number)
        np.testing.assert_allclose(table.estimate, EFFECTS)
        assert set(table.measure) == {measure}


def test_an_outcome_must_be_chosen(path, command):
    with pytest.raises(InputError, match=r"'1\.1 Death', '1\.2 Pain'.* outcome="):
        read_revman(path)
    with pytest.raises(InputError, match="pooled rows among its trials"):
        read_table(path)
    assert list(read_revman(path, "1.1.1").study) == ["Trial 0", "Trial 1"]
    assert "Choose one by its number with --outcome" in command("meta", path, code=2)
    assert "Pooled standardised mean difference" in command("meta", path, "--outcome", "1.2")
    wrong = ["--outcome", "Death", "--measure", "log-odds-ratio"]
    assert "of the measure 'log-risk-ratio'" in command("meta", path, *wrong, code=2)


def test_a_batch_takes_the_outcomes_of_one_measure(path, command, tmp_path):
    options = ["--eps-ratio", 1.1, "--learn", "none", "--mcse", 0.05, "--out", tmp_path / "out.csv"]
    assert "Choose from these with --measure" in command("batch", path, *options, code=2)
    said = command("batch", path, *options, "--measure", "log-risk-ratio")
    assert "left out: '1.2 Pain'" in said
    assert list(pd.read_csv(tmp_path / "out.csv").outcome) == ["1.1 Death", "1.7 Stroke"]


@pytest.mark.parametrize(
    "options",
    [
        [],
        ["--study", "Name", "--estimate", "Effect Estimate", "--se", "SE"],
        ["--effect", "log-odds-ratio", "Events 1", "Total 1", "Events 2", "Total 2"],
        ["--study", "name", "--effect", "log-ratio", "Effect Estimate", "CI Start", "CI End"],
    ],
)
def test_aspirin_has_seven_trials_and_prevents_deaths(shared, command, tmp_path, options):
    path, out = shared / "data/formats/revman5_aspirin.csv", tmp_path / "out.csv"
    command("meta", path, *options, "--method", "FE", "--out", out)
    pooled = pd.read_csv(out).iloc[0]
    assert pooled.studies == 7
    # These are RevMan's own Mantel-Haenszel figures, from the pooled row.
    found = pooled[["estimate_natural", "lower_natural", "upper_natural", "q"]].astype(float)
    np.testing.assert_allclose(found, [0.89687, 0.84051, 0.95699, 9.946], rtol=2e-4)
