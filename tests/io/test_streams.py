"""The reader loses no row, wherever its blocks end."""

import csv
import gzip
import io
import tracemalloc

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from replicability._io import delimited
from replicability._io.streams import Dialect, Stream
from replicability._io.tables import read_table

CLEAN = "id\tA\tB\ng1\t0.5\t-1\ng2\tNA\t2\ng3\t1.5\t3\n"
ROWS = [["g1", 0.5, -1], ["g2", np.nan, 2], ["g3", 1.5, 3]]


@pytest.fixture(params=[7, 64, 1 << 23])
def any_block(request, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", request.param)


def saved(folder, text, name="table.txt"):
    (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return folder / name


def assert_rows(stream):
    np.testing.assert_equal(stream.whole(1).to_numpy().tolist(), ROWS)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\t", " "),
        "  " + CLEAN.replace("\t", "    ").replace("\n", " \n  "),
        CLEAN.replace("\t", ";").replace(".", ","),
        CLEAN.removeprefix("id\t"),
        CLEAN.removeprefix("id"),
        '"A","B"\n"g1",0.5,-1\n"g2",NA,2\n"g3",1.5,3',
        '##MASKS=<M1="LoF,a\tb">\n' * 300 + CLEAN,
        "Table 1: effects, by gene\n\n" + CLEAN,
        "Effects\t\t\n" + CLEAN,
    ],
)
def test_a_header_is_found_without_its_names(tmp_path, any_block, text):
    stream = Stream.open(saved(tmp_path, text))
    assert stream.header[1:] == ["A", "B"]
    assert_rows(stream)


def test_a_header_may_name_many_samples(tmp_path):
    names = [f"sample_{i:06}" for i in range(12_000)]
    path = saved(tmp_path, "\t".join(["id", *names]) + "\ng" + "\t0.5" * len(names))
    assert Stream.open(path).header[1:] == names


def test_compressed_files(tmp_path):
    members = gzip.compress(CLEAN[:20].encode()) + gzip.compress(CLEAN[20:].encode())
    assert_rows(Stream.open(saved(tmp_path, members, "table.bgz")))
    assert_rows(Stream.open(saved(tmp_path, pa.compress(CLEAN.encode(), "zstd", True), "t.ZST")))
    with pytest.raises(ValueError, match="cannot be read"):
        Stream.open(saved(tmp_path, members[:-12], "cut.gz")).whole(1)


def test_a_file_without_a_header_keeps_its_first_line(tmp_path):
    stream = Stream.open(saved(tmp_path, CLEAN.partition("\n")[2])).without_header(["id"])
    assert stream.header == ["id", "2", "3"]
    assert_rows(stream)


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_quoted_cells_are_read_as_they_were_written(tmp_path, any_block, end):
    random = np.random.default_rng(0)
    pieces = ["a", ",", '"', end, " ", "é"]
    notes = ["x" + "".join(random.choice(pieces, 4)) for _ in range(60)]
    text = io.StringIO()
    csv.writer(text, lineterminator=end).writerows([["y", "note"], *enumerate(notes)])
    stream = Stream.open(saved(tmp_path, text.getvalue()), wanted=["y", "note"])
    table = stream.gather(stream.read(["note"], ["y"]))
    assert list(table.note) == notes
    assert list(table.index) == list(2 + np.cumsum([0, *(n.count(end) + 1 for n in notes[:-1])]))


@pytest.mark.parametrize(
    "notes", [{2: '"pilot'}, {9: '"pilot'}, {3: '"pilot', 7: '5" disk'}, {4: '"', 6: '"'}]
)
def test_a_stray_quote_names_its_line(tmp_path, any_block, notes):
    rows = "\n".join(f"s{line},0.5,{notes.get(line, '')}" for line in range(2, 10))
    with pytest.raises(ValueError, match=f"quote opens on line {min(notes)} "):
        read_table(saved(tmp_path, f"site,y,note\n{rows}"), ["site"], ["y"], Dialect())


def test_one_decimal_mark_holds_for_all_blocks(tmp_path, any_block):
    path = saved(tmp_path, "id\ty\n" + "a\t1\n" * 20 + "b\t0,5\n" + "c\t2\n" * 20 + "d\t1,250\n")
    assert Stream.open(path).whole(1).y.iloc[[20, -1]].tolist() == [0.5, 1.25]
    with pytest.raises(ValueError, match=r"'0,5' \(column 'y', line 22\)"):
        Stream.open(saved(tmp_path, path.read_text().replace("a\t1", "a\t0.1"))).whole(1)


def test_an_unnamed_last_column_is_not_taken_for_row_names(tmp_path):
    path = saved(tmp_path, "site\ty\na\t1\t5\nb\t2\t6\n")
    with pytest.raises(ValueError, match=r"Line 2 .* 3 cells.*row names"):
        read_table(path, ["site"], ["y"], Dialect())


def test_a_stray_cell_in_a_workbook_takes_no_memory(tmp_path):
    pd.DataFrame({"site": ["a", "b"], "y": [1, 2]}).to_excel(path := tmp_path / "t.xlsx")
    book = openpyxl.load_workbook(path)
    book.active["XFD1048576"].number_format = "0.00"
    book.save(path)
    assert list(read_table(path, ["site"], ["y"], Dialect()).y) == [1, 2]
    book.active["AZ1048576"] = "x"
    book.active["B900000"], book.active["C900000"], book.active["C900001"] = "c", 3, 4
    book.active.merge_cells("B900000:B900001")
    book.create_sheet("Notes")["XFD70000"] = "y"
    book.save(path)
    tracemalloc.start()
    table = read_table(path, ["site"], ["y"], Dialect())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20e6
    assert list(table.itertuples(name=None)) == [
        (2, "a", 1),
        (3, "b", 2),
        (900000, "c", 3),
        (900001, "c", 4),
    ]


def test_cells_scattered_over_a_whole_sheet_are_refused(tmp_path):
    book = openpyxl.Workbook()
    for place in range(1, 3500):
        book.active.cell(place, place, 1)
    book.save(path := tmp_path / "t.xlsx")
    with pytest.raises(ValueError, match="3,499 cells scattered"):
        read_table(path, ["site"], ["y"], Dialect())


def test_a_file_that_is_read_ahead_keeps_its_order_and_its_errors(tmp_path, monkeypatch):
    monkeypatch.setattr("replicability._io.streams.BATCH_ROWS", 10)
    monkeypatch.setattr("replicability._io.delimited.BLOCK_BYTES", 256)
    text = "site,y\n" + "".join(f"s{i},{i}\n" for i in range(500))
    table = read_table(saved(tmp_path, text), ["site"], ["y"], Dialect())
    assert list(table.y) == list(table.index - 2) == list(range(500))
    with pytest.raises(ValueError, match=r"Line 502 .* 3 cells"):
        read_table(saved(tmp_path, text + "a,1,2\n"), ["site"], ["y"], Dialect())
