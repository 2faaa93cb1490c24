"""Long and wide files give what the table in memory gives, and are refused for the same faults."""

from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from replicability import BatchReplicabilityEstimator
from replicability._data.account import Account
from replicability._io import delimited, stored, streams
from replicability.datasets import simulate_eqtl
from replicability.genome import LongFile, WideFiles, score_to_parts
from replicability.genome import _runs as runs

BATCH = BatchReplicabilityEstimator(0.1, outcome="estimate", se="se")
TABLE = simulate_eqtl(12, summary=True, random_state=0)[["triplet", "study", "estimate", "se"]]
TABLE = TABLE.assign(study="é" + TABLE.study.astype(str), triplet="g" + TABLE.triplet.astype(str))
TEXT = TABLE.to_csv(index=False)


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 500)


def entries(reduced):
    s = reduced.studies.usable()
    table = pd.DataFrame({"estimate": s.estimate, "se": s.se})
    return table.set_index([s.triplets[s.triplet].astype(str), s.labels[s.study].astype(str)])


def assert_same(reduced, expected):
    pd.testing.assert_frame_equal(entries(reduced).sort_index(), entries(expected).sort_index())


@pytest.mark.parametrize(
    ("text", "options"),
    [
        (TEXT.replace(",", ";").replace(".", ","), ["--decimal", ","]),
        (TEXT.replace(",", "\t"), ["--encoding", "utf-16"]),
        ("Title\n\n" + TEXT.replace(",", " , ").replace("\n", "\n,,,\n"), ["--encoding", "cp1252"]),
    ],
)
def test_streaming_changes_no_result(command, tmp_path, text, options):
    (tmp_path / "clean.csv").write_text(TEXT, "utf-8")
    (tmp_path / "saved.csv").write_text(text, options[1] if "--encoding" in options else "utf-8")

    def run(name, *words):
        out = tmp_path / "out.csv"
        command("batch", tmp_path / name, *words, "--eps", 0.1, "--out", out, "--overwrite")
        return pd.read_csv(out, index_col="triplet").sort_index()

    clean = run("clean.csv")
    pd.testing.assert_frame_equal(run("saved.csv", *options), clean)
    pd.testing.assert_frame_equal(run("saved.csv", *options, "--stream"), clean)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("g1,Total,1,1", "'Total' in column 'study', line {} looks like a summary"),
        (f"g99,{TABLE.study[0].upper()},1,1", "differ only in case"),
        (f"g1,{TABLE.study[0]},1,1", "line {} repeats it"),
        ("g99,a,high,1", "'high' in column 'estimate', line {}"),
        ("g99,a,1,-1", "line {}), but se must be positive"),
    ],
)
def test_streaming_changes_no_refusal(command, tmp_path, row, message):
    (path := tmp_path / "long.csv").write_text(TEXT + row, "utf-8")
    words = "batch", path, "--eps", 0.1, "--out", tmp_path / "out.csv"
    for more in (), ("--stream",):
        assert message.format(len(TABLE) + 2) in command(*words, *more, code=2)


@pytest.mark.parametrize("order", ["triplet", "study"])
def test_a_summary_is_told_from_a_study_wherever_its_rows_stand(tmp_path, order):
    header, *rows = TABLE.sort_values(order).to_csv(index=False).splitlines()
    for place in range(0, len(rows), 5):
        lines = [header, *rows[:place], "g1,Pooled,1,1", *rows[place:]]
        (path := tmp_path / "long.csv").write_text("\n".join(lines), "utf-8")
        with pytest.raises(ValueError, match=f"line {place + 2} looks like a summary"):
            BATCH.reduce(LongFile(path))
        path.write_text("\n".join([*lines, "g2,Pooled,2,1"]), "utf-8")
        assert "Pooled" in BATCH.reduce(LongFile(path)).studies.labels


def test_other_containers(tmp_path):
    TABLE.to_parquet(tmp_path / "t.parquet")
    TABLE.to_excel(tmp_path / "t.xlsx", startrow=2)
    for name in ("t.parquet", "t.xlsx"):
        assert_same(BATCH.reduce(LongFile(tmp_path / name)), BATCH.reduce(TABLE))


@pytest.mark.parametrize("dtype", ["str", "category"])
def test_parquet_with_coded_labels_equals_the_text_file(tmp_path, monkeypatch, dtype):
    monkeypatch.setattr(stored, "BATCH_ROWS", 300)
    table = pd.concat([TABLE.assign(triplet=TABLE.triplet + f"_{i}") for i in range(20)])
    table = table.reset_index(drop=True)
    table.loc[::7, "study"] += " "
    table.loc[[3, 4], "study"] = ["", None]
    table.loc[5] = ["", " ", np.nan, np.nan]
    table.to_csv(tmp_path / "t.csv", index=False)
    table.astype({"study": dtype}).to_parquet(path := tmp_path / "t.parquet", row_group_size=500)
    [batch, *_] = streams.Stream.open(path).coded(["study"]).read(["study"], [])
    assert isinstance(batch.columns["study"], pa.DictionaryArray)
    found, expected = (BATCH.reduce(LongFile(file)) for file in (path, tmp_path / "t.csv"))
    assert_same(found, expected)
    assert (found.counts, found.account()) == (expected.counts, expected.account())


def test_wide_parquet_has_its_ids_in_the_index(tmp_path):
    table = TABLE.assign(triplet=TABLE.triplet.str[1:].astype(int) ** 2)
    paths = tmp_path / "estimate.parquet", tmp_path / "se.parquet"
    for path in paths:
        table.pivot(index="triplet", columns="study", values=path.stem).to_parquet(path)
    assert_same(BATCH.reduce(WideFiles(*paths)), BATCH.reduce(table))


def test_more_buckets_do_not_open_wide_workbooks_more_often(tmp_path, monkeypatch):
    paths = tmp_path / "estimate.xlsx", tmp_path / "se.xlsx"
    for path in paths:
        TABLE.pivot(index="triplet", columns="study", values=path.stem).to_excel(path)
    opened, real = Counter(), streams.read_sheet

    def read_sheet(*arguments):
        opened[runs.BUCKET_ROWS] += 1
        return real(*arguments)

    monkeypatch.setattr(streams, "read_sheet", read_sheet)
    batch = BatchReplicabilityEstimator(0.1, analysis="independent")
    for size in 1000, 30:
        monkeypatch.setattr(runs, "BUCKET_ROWS", size)
        summary = score_to_parts(batch, WideFiles(*paths), tmp_path / f"out{size}")
        assert summary["counts"]["triplets"] == 12
    assert opened[30] == opened[1000]


def test_a_batch_of_wide_files_does_not_grow_with_the_studies(tmp_path):
    paths = tmp_path / "estimate.parquet", tmp_path / "se.parquet"
    for path in paths:
        pd.DataFrame(np.ones((20, 50)), [f"g{i}" for i in range(20)]).to_parquet(path)
    sizes = list(map(len, WideFiles(*paths).batches(BATCH._roles(), Counter(), Account(), 1)))
    assert (max(sizes), sum(sizes)) == (20, 2 * 20 * 50)


def test_text_predictor_and_covariate(tmp_path):
    rows = simulate_eqtl(3, [30, 30], random_state=0)
    rows = rows.assign(x=np.where(rows.x > 0, "carrier", "None"), sex=np.resize([*"fm"], len(rows)))
    rows.to_csv(tmp_path / "rows.csv")
    batch = BatchReplicabilityEstimator(0.1, outcome="y", covariates=["sex"])
    reduced = batch.reduce(LongFile(tmp_path / "rows.csv"))
    assert_same(reduced, batch.reduce(rows))
    assert reduced.counts["triplets that compare 'None' with the baseline 'carrier'"] == 3


def test_wide_files_in_any_order_equal_the_long_table(tmp_path):
    table = TABLE.replace({"triplet": {"g3": "."}})
    table.loc[0, "se"] = 0
    paths = tmp_path / "estimate.csv", tmp_path / "se.csv"
    for seed, path in enumerate(paths):
        wide = table.pivot(index="triplet", columns="study", values=path.stem)
        wide = wide.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed)
        wide.to_csv(path, sep=";", decimal=",", encoding="cp1252")
    files, roles = WideFiles(*paths, decimal=",", encoding="cp1252"), BATCH._roles()
    streamed = files.reduce_rows(pl.concat(files.batches(roles, Counter(), Account(), 1)), roles, 1)
    expected = BATCH.reduce(table)
    for reduced in (BATCH.reduce(files), streamed):
        assert_same(reduced, expected)
        assert reduced.account() == expected.account()
    assert expected.account().lines[table.study[0]].left_out == {
        "no id": 1,
        "standard error of 0": 1,
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,A,B\ng,1,-1\n", "negative error for study 'B'"),
        ("id,A,B,\ng,1,1,1\n", "Column 4 .* has no name"),
        ("id,A,B\ng,1,1\ng,1,1\n", "Row 'g' .* exactly once"),
        ("id,A,a\ng,1,1\n", "only in case"),
        ("id,A,B\ng,1,1\nTotal,1,1\n", "sums up the others"),
        ("id,A,B\n", "no rows"),
    ],
)
def test_faults_of_wide_files_are_named(tmp_path, text, message):
    for name in "bs":
        (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match=message):
        BATCH.reduce(WideFiles(tmp_path / "b", tmp_path / "s"))


@pytest.mark.parametrize("more", [(), ("--stream",)])
def test_a_total_row_without_a_study_is_counted_and_has_no_probability(command, tmp_path, more):
    (path := tmp_path / "long.csv").write_text(TEXT + "Total,,9,1\n", "utf-8")
    words = "batch", path, "--eps", 0.1, "--mcse", 0.05, "--out", tmp_path / "out.csv"
    assert "rows dropped for missing values: 1" in command(*words, *more)
    found = pd.read_csv(tmp_path / "out.csv", index_col="triplet")
    assert found.status["Total"] == "too_few_studies"
    assert set(found.directional.dropna().index) == set(TABLE.triplet)
