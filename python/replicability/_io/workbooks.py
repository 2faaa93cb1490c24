"""Reads the sheet of a workbook that holds the wanted columns."""

import re
import zipfile
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from replicability._io.header import SEARCHED_LINES, Header, find_header, position
from replicability._utils.errors import InputError
from replicability._utils.messages import listing
from replicability._utils.types import Ints

MOST_EMPTY_CELLS = 10_000_000
"""The library holds a sheet's whole rectangle, at 32 bytes a cell, however few are filled."""
SCANNED_BYTES = 1 << 22
_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^>]*?\br=["']([A-Z]{1,3})(\d{1,9})["'][^>]*(?<!/)>""")


@dataclass(frozen=True)
class Sheet:
    header: Header
    rows: dict[int, list[Any]]
    """These are the rows that are not empty, by their numbers."""

    def body(self, wanted: Sequence[int]) -> tuple[dict[int, Any], Ints]:
        lines = [line for line in self.rows if line > self.header.line]
        texts = {i: [_text(self.rows[line][i]) for line in lines] for i in wanted}
        return {i: pa.array(texts[i], pa.string()) for i in wanted}, np.array(lines, np.int64)


def read_sheet(path: Path, wanted: Sequence[str], chosen: str | None) -> Sheet:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        _check_extent(path)
        with CalamineWorkbook.from_path(path) as book:
            if chosen is not None and chosen not in book.sheet_names:
                raise InputError(
                    f"{path} has no sheet {chosen!r}, only {listing(book.sheet_names)}."
                )
            sheets = {
                name: _filled_rows(book, name, merges=path.suffix.lower() != ".ods")
                for name in book.sheet_names
                if chosen in (None, name)
            }
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} cannot be read as a workbook: {error}") from None

    found: dict[str, Sheet] = {}
    faults = [(-1, InputError(f"{path} is empty."))]
    for name, rows in sheets.items():
        top = [Header(n, list(map(_text, row))) for n, row in islice(rows.items(), SEARCHED_LINES)]
        header = find_header(top, wanted) if wanted else _first_full_row(top)
        try:
            for column in wanted:
                position(column, header, path)
        except InputError as fault:
            faults.append((len(rows), fault))
        else:
            found |= {name: Sheet(header, rows)} if header.cells else {}
    if not found:
        raise max(faults, key=lambda fault: fault[0])[1]
    if len(found) > 1:
        raise InputError(f"The sheets {listing(found)} of {path} all fit. Choose one with --sheet.")
    [sheet] = found.values()
    return sheet


def _first_full_row(top: list[Header]) -> Header:
    return next((row for row in top if not row.is_title), Header(1, []))


def _check_extent(path: Path) -> None:
    """A stray cell far from the table is refused before the memory for it is taken."""
    if path.suffix.lower() not in (".xlsx", ".xlsm"):
        return
    with zipfile.ZipFile(path) as archive:
        for member in (name for name in archive.namelist() if "worksheets/" in name):
            letters, height, filled, rest = {b"A"}, 0, 0, b""
            with archive.open(member) as file:
                while data := file.read(SCANNED_BYTES):
                    text, _, rest = (rest + data).rpartition(b">")
                    found = _FILLED_CELL.findall(text + b">")
                    letters |= {column for column, _ in found}
                    height = max([height, *(int(row) for _, row in found)])
                    filled += len(found)
            last = max(letters, key=_column_number)
            if _column_number(last) * height - filled > max(MOST_EMPTY_CELLS, 10 * filled):
                raise InputError(
                    f"A sheet of {path} reaches to {last.decode()}{height} but has only "
                    f"{filled:,} cells, so a stray one lies far from the table. Delete it "
                    "(Ctrl+End goes there), or save the table as CSV."
                )


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**i for i, letter in enumerate(reversed(letters)))


def _filled_rows(book: Any, name: str, merges: bool) -> dict[int, list[Any]]:
    """A cell merged down a column, such as a site's name beside its rows, fills each row."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=merges)
    every = enumerate(sheet.to_python(skip_empty_area=False), 1)
    rows = {line: row for line, row in every if row.count("") < len(row)}
    for (top, column), (bottom, _) in sheet.merged_cell_ranges if merges else ():
        for line in range(top + 2, bottom + 2):
            if line in rows and top + 1 in rows:
                rows[line][column : column + 1] = rows[top + 1][column : column + 1]
    return rows


def _text(cell: Any) -> str:
    """A workbook stores 7 as 7.0, but a site is called 7."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
