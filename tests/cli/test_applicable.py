"""An option that would have no effect is refused, and a plain file needs none."""

import pandas as pd
import pytest


@pytest.mark.parametrize(
    "words",
    [
        "fit saved.nc --error-correlation 0.3",
        "fit saved.nc --study site",
        "fit saved.nc --mcse 0.002",
        "fit a.csv --percentiles 5 95",
        "fit a.csv --check sensitivity --simulations 5",
        "fit a.csv --sides left right",
        "fit a.csv --sheet Main",
        "meta a.parquet --encoding cp1252",
        "batch a.csv --covariate-file c.txt",
        "batch a.csv --wide-variances",
        "batch a.csv --min-maf 0.01",
        "batch --wide b.csv s.csv --triplet gene",
        "batch A=a.tsv B=b.tsv --window 100",
        "batch --genotypes g.bed --covariates age",
    ],
)
def test_the_last_option_does_not_apply(command, tmp_path, words):
    option = [word for word in words.split() if word.startswith("--")][-1]
    message = command(*words.split(), "--eps", 0.1, "--out", tmp_path / "out.csv", code=2)
    assert f"{option} does not apply" in message


@pytest.mark.parametrize(("name", "value"), [("SE", 0.5), ("variance", 0.25)])
def test_summary_data_are_known_by_their_header(command, tmp_path, name, value):
    (tmp_path / "a.csv").write_text(f"Title\nstudy,estimate,{name}\na,1,{value}\nb,2,{value}\n")
    command("meta", tmp_path / "a.csv", "--method", "fe", "--out", tmp_path / "out.csv")
    found = pd.read_csv(tmp_path / "out.csv").iloc[0]
    assert (found.estimate, found.se) == pytest.approx((1.5, 0.5 / 2**0.5))


def test_an_error_escapes_control_characters(command, tmp_path):
    assert "no file \\x1b[2J.csv" in command("meta", "\x1b[2J.csv", code=2)
