"""Turns text cells into labels and numbers, as people write them."""

import re
import unicodedata
from collections import defaultdict
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from replicability._data.columns import place
from replicability._utils.errors import InputError
from replicability._utils.messages import listing
from replicability._utils.types import Ints

MISSING = ("", ".", "na", "n/a", "#na", "#n/a", "nan", "-nan", "null", "<na>")
COMMONLY_MISSING = ("", ".", "NA", "#NA", "N/A", "NaN", "nan", "-nan", "null")
"""These spellings of `MISSING` are recognised without slowing the reader."""
FIRST_CELLS = 100
_TOTAL = r"(grand |sub)?totals?:?|sum|mean|average|overall|pooled|combined|all( studies| sites)?"
_GROUP = {".": "[, '’]", ",": "[. '’]"}  # noqa: RUF001
_ANY_NUMBER = r"^[-+]?[.,]?\d[\d.,'’ ]*([eE][-+]?\d+)?$"  # noqa: RUF001


def labels(cells: Any) -> Any:
    """Only an empty cell is missing: a site may be called NA, and 007 is not 7."""
    if all(map(_is_tidy, getattr(cells, "chunks", [cells]))):
        return cells
    cells = pc.utf8_trim_whitespace(_one_spelling(cells))
    return pc.if_else(pc.equal(cells, ""), None, cells)


def _is_tidy(cells: Any) -> bool:
    """Most ids are ASCII without spaces, and none is empty, which their bytes show at a glance."""
    _, _, data = cells.buffers()
    # As signed numbers, the bytes beyond ASCII are negative.
    is_visible = bool(data) and np.frombuffer(data, np.int8).min() > ord(" ")
    return bool(is_visible and pc.min(pc.binary_length(cells)).as_py())


def check_studies(column: "pd.Series[Any]") -> None:
    """Refuses labels that would silently count as one study more.

    Each study's first two rows are enough.
    """
    names = pd.Series(column.dropna().unique()).astype(str)
    check_case(list(names), f"Column {column.name!r}")
    totals = names[names.str.casefold().str.fullmatch(_TOTAL)]
    if len(names) > 1 and totals.size:
        rows = np.flatnonzero(column == totals.iloc[0])
        if len(rows) == 1:
            raise InputError(
                f"{totals.iloc[0]!r} in {place(column, rows[0])} looks like a summary of the other "
                "rows, not a study. Remove that row, or rename the study."
            )


def check_case(studies: list[str], where: str) -> None:
    spellings = defaultdict(list)
    for name in studies:
        spellings[name.casefold()].append(name)
    if alike := next((names for names in spellings.values() if len(names) > 1), None):
        raise InputError(
            f"{where} has {listing(alike)}, which differ only in case. Spell one study in one "
            "way, and name different studies differently."
        )


def _one_spelling(cells: Any) -> Any:
    """Text that looks the same becomes the same: one kind of space, and accents composed."""
    if pc.all(pc.string_is_ascii(cells), min_count=0).as_py():
        return cells
    distinct = pc.unique(cells).drop_null()
    spelled = [unicodedata.normalize("NFC", text) for text in distinct.to_pylist()]
    spaced = pc.replace_substring_regex(pa.array(spelled, pa.string()), r"\p{Zs}", " ")
    return spaced.take(pc.index_in(cells, distinct))


class Numbers:
    """Reads the number columns of one file, a block of rows at a time.

    One decimal mark holds for the whole file. Unless it is given, the first cells that have a mark
    must settle it, except that a point is a decimal point where nothing suggests otherwise.
    """

    def __init__(self, decimal: str | None, separator: str) -> None:
        self.mark = decimal
        self.separator = separator

    @property
    def may_be_plain(self) -> bool:
        """Tells whether cells that a program would take for numbers need no second look."""
        return self.mark == "." or (self.mark is None and self.separator != ";")

    def read(self, columns: dict[str, Any], lines: Ints) -> dict[str, Any]:
        """Text becomes floats. A column with other text in it stays text."""
        if self.may_be_plain:
            plain = {name: _plain(cells) for name, cells in columns.items()}
            if all(values is not None for values in plain.values()):
                if self.mark is None and any(map(_has_fraction, plain.values())):
                    self.mark = "."
                return plain
        tidy = {name: _tidy(cells.cast(pa.string())) for name, cells in columns.items()}
        self.mark = self.mark or _decimal_mark(tidy, self.separator, lines)
        return {name: _parse(cells, self.mark or ".", name, lines) for name, cells in tidy.items()}


def is_text(values: Any) -> bool:
    return bool(pa.types.is_string(values.type) or pa.types.is_large_string(values.type))


def as_text(cell: Any) -> str:
    """A workbook or SPSS stores 7 as 7.0, but a site is called 7."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def is_number(cell: str) -> bool:
    return re.match(_ANY_NUMBER, cell.strip()) is not None


def are_numbers(cells: Any) -> bool:
    """Every cell that is not missing is a number with one decimal mark or the other."""
    if _plain(cells) is not None:
        return True
    tidy = _tidy(cells)
    return bool(pc.all(pc.or_(_fits(tidy, "."), _fits(tidy, ",")), min_count=0).as_py())


def _has_fraction(values: Any) -> bool:
    return bool(pc.any(pc.greater(values, pc.floor(values))).as_py())


def _plain(cells: Any) -> Any:
    if not is_text(cells):
        return cells
    try:
        # Arrow words an error for every cell that fails, which is slow in a column of words.
        _floats(cells[:FIRST_CELLS])
        return _floats(cells)
    except pa.ArrowInvalid:
        return None


def _floats(cells: Any) -> Any:
    is_missing = pc.is_in(cells, pa.array(COMMONLY_MISSING))
    return pc.if_else(is_missing, None, cells).cast(pa.float64())


def _tidy(cells: Any) -> Any:
    cells = pc.replace_substring_regex(cells, r"^\s*[\x{2212}\x{2013}]", "-")
    cells = pc.utf8_trim_whitespace(_one_spelling(cells))
    lower = pc.utf8_lower(cells)
    # Among numbers None is Python's missing value, but among texts it is a level, as of a dose.
    has_numbers = pc.any(pc.match_substring_regex(cells, _ANY_NUMBER)).as_py()
    missing = [*MISSING, "none"] if has_numbers else MISSING
    return pc.if_else(pc.is_in(lower, pa.array(missing)), None, cells)


def _fits(cells: Any, mark: str) -> Any:
    whole = rf"(\d+|[1-9]\d{{0,2}}({_GROUP[mark]}\d{{3}})+)"
    pattern = rf"^[-+]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?$"
    return pc.match_substring_regex(cells, pattern)


def _first(columns: dict[str, Any], flags: dict[str, Any], lines: Ints) -> str | None:
    for name, flagged in flags.items():
        if (row := pc.index(flagged, True).as_py()) >= 0:
            return f"{columns[name][row].as_py()!r} (column {name!r}, line {lines[row]})"
    return None


def _decimal_mark(columns: dict[str, Any], separator: str, lines: Ints) -> str | None:
    fits = {name: (_fits(cells, "."), _fits(cells, ",")) for name, cells in columns.items()}
    point = _first(columns, {name: pc.and_not(p, c) for name, (p, c) in fits.items()}, lines)
    comma = _first(columns, {name: pc.and_not(c, p) for name, (p, c) in fits.items()}, lines)
    if point and comma:
        raise InputError(
            f"Both decimal marks are in use, as in {point} and {comma}. Use one throughout."
        )
    if point or comma:
        return "." if point else ","
    doubtful = "[.,]" if separator == ";" else ","
    flags = {
        name: pc.and_(fits[name][0], pc.match_substring_regex(cells, doubtful))
        for name, cells in columns.items()
    }
    if example := _first(columns, flags, lines):
        raise InputError(
            f"The mark in {example} could stand for decimals or for thousands. "
            "Say which mark is the decimal one with --decimal . or --decimal ,"
        )
    has_point = {
        name: pc.and_(fits[name][0], pc.match_substring(cells, "."))
        for name, cells in columns.items()
    }
    return "." if _first(columns, has_point, lines) else None


def _parse(cells: Any, mark: str, name: str, lines: Ints) -> Any:
    fits = _fits(cells, mark)
    misfits = pc.and_not(pc.match_substring_regex(cells, _ANY_NUMBER), fits)
    if example := _first({name: cells}, {name: misfits}, lines):
        raise InputError(f"{example} is not a number with the decimal mark {mark!r}. Correct it.")
    digits = pc.replace_substring(pc.replace_substring_regex(cells, _GROUP[mark], ""), mark, ".")
    cells = pc.if_else(fits, digits, cells)
    return cells if (parsed := _plain(cells)) is None else parsed
