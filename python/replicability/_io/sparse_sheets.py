"""A stray cell far from the table must not cost the memory of the whole rectangle up to it."""

import io
import re
import zipfile
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from operator import itemgetter
from pathlib import Path

from replicability._utils.errors import InputError

MOST_EMPTY_CELLS = 10_000_000
"""The library holds a sheet's whole rectangle, at 32 bytes a cell, however few are filled."""
SCANNED_BYTES = 1 << 22
_CELL = re.compile(rb"""(<(?:\w+:)?c\s[^>]*?\br=["'])([A-Z]{1,3})(\d{1,9})(?=["'])""")
_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s[^>]*?\br=["']([A-Z]{1,3})(\d{1,9})["'][^>]*(?<!/)>""")
_EVERY = range(1, 1 << 32)


@dataclass(frozen=True)
class Grid:
    """The rows and columns that the library sees have these numbers in the user's workbook."""

    rows: Sequence[int] = _EVERY
    columns: Sequence[int] = _EVERY


@dataclass(frozen=True)
class _Filled:
    rows: set[int]
    columns: set[int]
    cells: int

    def is_too_sparse(self, height: int, width: int) -> bool:
        return height * width - self.cells > max(MOST_EMPTY_CELLS, 10 * self.cells)


def without_gaps(path: Path) -> tuple[Path | io.BytesIO, Grid]:
    """A workbook with a very sparse sheet is copied without the rows and columns that none uses."""
    if path.suffix.lower() not in (".xlsx", ".xlsm"):
        return path, Grid()
    with zipfile.ZipFile(path) as archive:
        members = (name for name in archive.namelist() if "worksheets/" in name)
        sheets = {name: one for name in members if (one := _filled(archive, name)).cells}
        if not any(one.is_too_sparse(max(one.rows), max(one.columns)) for one in sheets.values()):
            return path, Grid()
        grid = Grid(
            rows=sorted({row for one in sheets.values() for row in one.rows}),
            columns=sorted({column for one in sheets.values() for column in one.columns}),
        )
        for one in sheets.values():
            height, width = grid.rows.index(max(one.rows)), grid.columns.index(max(one.columns))
            if one.is_too_sparse(height + 1, width + 1):
                raise InputError(
                    f"A sheet of {path} has {one.cells:,} cells scattered over {height + 1:,} rows "
                    f"and {width + 1:,} columns. Delete those outside the table, or save the table "
                    "as CSV."
                )
        return _closed_up(archive, list(sheets), grid), grid


def _whole_tags(archive: zipfile.ZipFile, member: str) -> Iterator[bytes]:
    rest = b""
    with archive.open(member) as file:
        while data := file.read(SCANNED_BYTES):
            text, end, rest = (rest + data).rpartition(b">")
            yield text + end


def _filled(archive: zipfile.ZipFile, member: str) -> _Filled:
    rows, letters, cells = set[bytes](), set[bytes](), 0
    for text in _whole_tags(archive, member):
        found = _FILLED_CELL.findall(text)
        letters.update(map(itemgetter(0), found))
        rows.update(map(itemgetter(1), found))
        cells += len(found)
    return _Filled(set(map(int, rows)), set(map(_column_number, letters)), cells)


def _closed_up(archive: zipfile.ZipFile, sheets: Sequence[str], grid: Grid) -> io.BytesIO:
    @cache
    def column(letters: bytes) -> bytes:
        return _column_letters(bisect_left(grid.columns, _column_number(letters)) + 1)

    def moved(cell: re.Match[bytes]) -> bytes:
        return b"%b%b%d" % (cell[1], column(cell[2]), bisect_left(grid.rows, int(cell[3])) + 1)

    with zipfile.ZipFile(copy := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as new:
        for member in archive.namelist():
            if member not in sheets:
                new.writestr(member, archive.read(member))
                continue
            with new.open(member, "w", force_zip64=True) as file:
                file.writelines(_CELL.sub(moved, text) for text in _whole_tags(archive, member))
    copy.seek(0)
    return copy


def _column_number(letters: bytes) -> int:
    return sum((letter - ord("A") + 1) * 26**i for i, letter in enumerate(reversed(letters)))


def _column_letters(number: int) -> bytes:
    higher, last = divmod(number - 1, 26)
    return (_column_letters(higher) if higher else b"") + bytes([ord("A") + last])
