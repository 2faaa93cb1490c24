"""The small tables in ../shared/cases give the results that their case.txt calls right."""

import shutil

import pandas as pd
import pytest

BATCH = "--eps", 0.1, "--out", "out.csv", "--overwrite"


@pytest.fixture
def case(shared, tmp_path, monkeypatch):
    return lambda name: monkeypatch.chdir(shutil.copytree(shared / "cases" / name, tmp_path / name))


def result():
    return pd.read_csv("out.csv", index_col=1)


def test_unclosed_quote(case, command):
    case("unclosed-quote")
    batch = "batch", "--triplet", "note", *BATCH
    for words in ("fit", "--eps", 0.1), ("meta",), batch, (*batch, "--stream"):
        assert "quote opens on line 4" in command(*words, "--se", "se", "studies.csv", code=2)


def test_r_row_names(case, command):
    case("r-row-names")
    command("batch", "--wide", "b.tsv", "s.tsv", *BATCH)
    assert result().n_studies.to_dict() == {f"g{i}": 3 for i in range(12)}
    assert result().directional.min() > 0.99
    command("meta", "one.tsv", "--se", "se", "--out", "meta.csv")
    assert list(pd.read_csv("meta.csv").estimate) == pytest.approx([0.4] * 3)


@pytest.mark.parametrize("words", ["long.csv --se se", "long.csv --stream", "--wide b.tsv s.tsv"])
def test_zero_se_in_batch(case, command, words):
    case("zero-se-in-batch")
    assert "standard error of 0" in command("batch", *words.split(), *BATCH)
    assert result().n_studies.to_dict() == {f"g{i}": 3 for i in range(8)} | {"g0": 2}


@pytest.mark.parametrize("words", ["long.csv --se se", "long.csv --stream"])
def test_dot_as_id(case, command, words):
    case("dot-as-id")
    assert "rows dropped for missing values: 3" in command("batch", *words.split(), *BATCH)
    assert sorted(result().index) == [f"g{i}" for i in range(1, 8)]


def test_ratios_as_estimates(case, command):
    case("ratios-as-estimates")
    message = command("batch", "A=a.tsv", "B=b.tsv", "--fdr", 0.05, *BATCH, code=2)
    assert "all positive and centred on" in message


def test_same_data_twice(case, command):
    case("same-data-twice")
    words = "batch", "--fdr", 0.05, *BATCH, "A=a.tsv", "C=c.tsv"
    assert "'A', 'B' have the same numbers" in command(*words, "B=a_again.tsv", code=2)
    command(*words)
    assert not result().discovery.any()
