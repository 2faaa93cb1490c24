"""A file as people save it gives the clean file's table, or a message that names the cause."""

import gzip

import numpy as np
import pandas as pd
import pytest
from replicability._data import columns
from replicability._io.tables import Dialect, read_table

CLEAN = "site,y,se\nNA,-1.5,0.25\n007,1200.5,2\n7,,0.125\n"
EXPECTED = {"site": ["NA", "007", "7"], "y": [-1.5, 1200.5, np.nan], "se": [0.25, 2, 0.125]}


def read(path, **dialect):
    table = read_table(path, ["site"], ["y", "se"], Dialect(**dialect))
    return {"site": list(table.site), **{n: list(columns.numbers(table[n])) for n in ("y", "se")}}


def saved(tmp_path, text, name="table.csv"):
    (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return tmp_path / name


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
        CLEAN.replace("1200.5", '"1,200.5"'),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n,,\n  \n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("site,y,se", "SITE,Y,Se"),
        CLEAN.replace("-", "\N{MINUS SIGN}"),
        CLEAN.replace(",,", ",#N/A,"),
        CLEAN.replace(",,", ",.,"),
        CLEAN.rstrip(),
        "\ufeff" + CLEAN,
        "Table 1: effects, by site\n\nsite\n" + CLEAN,
    ],
)
def test_variants_of_a_text_file(tmp_path, text):
    np.testing.assert_equal(read(saved(tmp_path, text)), EXPECTED)


def test_other_containers(tmp_path):
    frame = pd.DataFrame(EXPECTED)
    frame.to_parquet(tmp_path / "t.parquet")
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"Notes": ["see the next sheet"]}).to_excel(book, sheet_name="About")
        frame.assign(site=["NA", "007", 7]).to_excel(
            book, sheet_name="Data", startrow=3, startcol=1
        )
    zipped = saved(tmp_path, gzip.compress(CLEAN.encode()), "t.csv.gz")
    for path in (tmp_path / "t.parquet", tmp_path / "t.xlsx", zipped):
        np.testing.assert_equal(read(path), EXPECTED)
    np.testing.assert_equal(
        read(saved(tmp_path, CLEAN.encode("utf-16")), encoding="utf-16"), EXPECTED
    )


def test_labels_that_look_alike_are_one(tmp_path):
    text = "site,y,se\nS\u00e3o Paulo,1,1\nSa\u0303o\u00a0Paulo,1,1\n"
    assert read(saved(tmp_path, text))["site"] == ["São Paulo"] * 2


@pytest.mark.parametrize(
    ("label", "message"), [("Total", "line 4 looks like a summary"), ("OSLO", "only in case")]
)
def test_row_that_is_no_further_study_is_refused(command, tmp_path, label, message):
    path = saved(tmp_path, f"study,estimate,se\nOslo,1,1\nKyoto,2,1\n{label},3,2\n")
    assert message in command("fit", path, "--se", "se", "--eps", 0.1, code=2)


def test_merged_label_names_all_its_rows(tmp_path):
    frame = pd.DataFrame(EXPECTED).assign(site=["a", "a", "b"], row=[1, 2, 3])
    frame.set_index(["site", "row"]).to_excel(tmp_path / "t.xlsx", merge_cells=True)
    assert read(tmp_path / "t.xlsx")["site"] == ["a", "a", "b"]


def test_two_sheets_that_fit_need_a_choice(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame(EXPECTED)[:1].to_excel(book, sheet_name="Pilot")
        pd.DataFrame(EXPECTED).to_excel(book, sheet_name="Main")
    with pytest.raises(ValueError, match="--sheet"):
        read(tmp_path / "t.xlsx")
    np.testing.assert_equal(read(tmp_path / "t.xlsx", sheet="Main"), EXPECTED)


def test_a_doubtful_mark_is_settled_by_the_user(tmp_path):
    path = saved(tmp_path, "site;y;se\na;1.234;1\n")
    with pytest.raises(ValueError, match=r"'1.234' \(column 'y', line 2\).*--decimal"):
        read(path)
    assert read(path, decimal=".")["y"] == [1.234]
    assert read(path, decimal=",")["y"] == [1234]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("site,y,se\n", "no rows"),
        ("site,y,Y ,se,se\na,1,1,1,1\n", "2 columns called 'se'"),
        ("title\nsite,y,se\n\n  \na,1,1\nb,<0.1,1\n", "'<0.1' in column 'y', line 6"),
        ("site,y,se\na,1,5,1\n", "Line 2 .* has 4 cells"),
        ("site;y;se\na;1,5;0.5\n", "Both decimal marks"),
        ("site,y,se\na,1.2.3,1\n", "'1.2.3' .*line 2"),
        ("site,y,se\na,inf,1\n", "infinite value"),
        ("site,y,se\nZürich,1,1\n".encode("cp1252"), "--encoding"),
    ],
)
def test_unreadable_files_name_the_cause(tmp_path, text, message):
    with pytest.raises(ValueError, match=message):
        read(saved(tmp_path, text))
