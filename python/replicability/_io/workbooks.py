"""Reads the sheet of a workbook that holds the wanted columns."""

import zipfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from replicability._io import qualtrics
from replicability._io.cells import as_text
from replicability._io.header import SEARCHED_LINES, Header, find_header, only_fitting
from replicability._io.sparse_sheets import Grid, without_gaps
from replicability._utils.errors import InputError
from replicability._utils.messages import listing
from replicability._utils.types import Ints


@dataclass(frozen=True)
class Sheet:
    header: Header
    rows: dict[int, list[Any]]
    """These are the rows that are not empty, by their numbers."""
    _texts: dict[int, Any] = field(default_factory=dict, init=False, repr=False)
    """A sheet may be read twice, and its columns become text only once."""

    def body(self, wanted: Sequence[int]) -> tuple[dict[int, Any], Ints]:
        lines = [line for line in self.rows if line > self.header.line]
        rows = [self.rows[line] for line in lines]
        for i in set(wanted) - set(self._texts):
            self._texts[i] = pa.array([as_text(row[i]) for row in rows], pa.string())
        return {i: self._texts[i] for i in wanted}, np.array(lines, np.int64)


def read_sheet(path: Path, wanted: Sequence[str], chosen: str | None) -> Sheet:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        source, grid = without_gaps(path)
        with CalamineWorkbook.from_object(source) as book:
            if chosen is not None and chosen not in book.sheet_names:
                raise InputError(
                    f"{path} has no sheet {chosen!r}, only {listing(book.sheet_names)}."
                )
            sheets = {
                name: _filled_rows(book, name, grid, merges=path.suffix.lower() != ".ods")
                for name in book.sheet_names
                if chosen in (None, name)
            }
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(f"{path} cannot be read as a workbook: {error}") from None

    found = {name: (_header(rows, wanted), len(rows)) for name, rows in sheets.items()}
    name = only_fitting(found, wanted, path, "sheets")
    return Sheet(found[name][0], sheets[name])


def _header(rows: dict[int, list[Any]], wanted: Sequence[str]) -> Header:
    top = [Header(n, list(map(as_text, row))) for n, row in islice(rows.items(), SEARCHED_LINES)]
    header = find_header(top, wanted) if wanted else _first_full_row(top)
    below = [row for row in top if row.line > header.line][:2]
    count = qualtrics.further_headings(header.cells, [row.cells for row in below])
    return replace(header, line=below[count - 1].line) if count else header


def _first_full_row(top: list[Header]) -> Header:
    return next((row for row in top if not row.is_title), Header(1, []))


def _filled_rows(book: Any, name: str, grid: Grid, merges: bool) -> dict[int, list[Any]]:
    """A cell merged down a column, such as a site's name beside its rows, fills each row."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=merges)
    every = zip(grid.rows, sheet.to_python(skip_empty_area=False), strict=False)
    rows = {line: row for line, row in every if row.count("") < len(row)}
    for (top, left), (bottom, _) in sheet.merged_cell_ranges if merges else ():
        if top + 1 not in rows or left + 1 not in grid.columns:
            continue
        column = grid.columns.index(left + 1)
        for line in range(top + 2, bottom + 2):
            if line in rows:
                rows[line][column : column + 1] = rows[top + 1][column : column + 1]
    return rows
