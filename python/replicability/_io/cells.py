"""Turns text cells into labels and numbers, as people write them."""

import unicodedata
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from replicability._data.columns import place
from replicability._utils.errors import InputError
from replicability._utils.messages import listing

MISSING = ("", ".", "na", "n/a", "#na", "#n/a", "nan", "-nan", "null", "none", "<na>")
_TOTAL = r"(grand |sub)?totals?:?|sum|mean|average|overall|pooled|combined|all( studies| sites)?"
_GROUP = {".": "[, '’]", ",": "[. '’]"}  # noqa: RUF001
_ANY_NUMBER = r"^[-+]?[.,]?\d[\d.,'’ ]*([eE][-+]?\d+)?$"  # noqa: RUF001


def labels(cells: Any) -> Any:
    """Only an empty cell is missing: a site may be called NA, and 007 is not 7."""
    cells = pc.utf8_trim_whitespace(_one_spelling(cells))
    return pc.if_else(pc.equal(cells, ""), None, cells)


def check_studies(column: "pd.Series[Any]") -> None:
    """Refuses labels that would silently count as one study more."""
    names = pd.Series(column.dropna().unique()).astype(str)
    folded = names.str.casefold()
    if len(alike := names[folded == folded[folded.duplicated()].min()]):
        raise InputError(
            f"Column {column.name!r} has {listing(alike)}, which differ only in case. Spell one "
            "study in one way, and name different studies differently."
        )
    if len(names) > 1 and (totals := names[folded.str.fullmatch(_TOTAL)]).size:
        rows = np.flatnonzero(column == totals.iloc[0])
        if len(rows) == 1:
            raise InputError(
                f"{totals.iloc[0]!r} in {place(column, rows[0])} looks like a summary of the other "
                "rows, not a study. Remove that row, or rename the study."
            )


def _one_spelling(cells: Any) -> Any:
    """Text that looks the same becomes the same: one kind of space, and accents composed."""
    if pc.all(pc.string_is_ascii(cells)).as_py():
        return cells
    distinct = pc.unique(cells).drop_null()
    spelled = [unicodedata.normalize("NFC", text) for text in distinct.to_pylist()]
    spaced = pc.replace_substring_regex(pa.array(spelled, pa.string()), r"\p{Zs}", " ")
    return spaced.take(pc.index_in(cells, distinct))


def numbers(
    columns: dict[str, Any], decimal: str | None, separator: str, first: int
) -> dict[str, Any]:
    """Float columns; a column with other text in it stays text. `first` is the first cell's line.

    One decimal mark holds for the whole file. Unless it is given, the cells must settle it, except
    that a point is a decimal point where nothing suggests otherwise.
    """
    plain = {name: _plain(cells) for name, cells in columns.items()}
    if decimal != "," and separator != ";" and all(v is not None for v in plain.values()):
        return plain
    tidy = {name: _tidy(cells) for name, cells in columns.items()}
    mark = decimal or _decimal_mark(tidy, separator, first)
    return {name: _parse(cells, mark, name, first) for name, cells in tidy.items()}


def _plain(cells: Any) -> Any:
    try:
        return pc.if_else(pc.is_in(cells, pa.array(["", "NA"])), None, cells).cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def _tidy(cells: Any) -> Any:
    cells = pc.replace_substring_regex(cells, r"^\s*[\x{2212}\x{2013}]", "-")
    cells = pc.utf8_trim_whitespace(_one_spelling(cells))
    return pc.if_else(pc.is_in(pc.utf8_lower(cells), pa.array(MISSING)), None, cells)


def _fits(cells: Any, mark: str) -> Any:
    whole = rf"(\d+|[1-9]\d{{0,2}}({_GROUP[mark]}\d{{3}})+)"
    pattern = rf"^[-+]?({whole}([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?$"
    return pc.match_substring_regex(cells, pattern)


def _first(columns: dict[str, Any], flags: dict[str, Any], first: int) -> str | None:
    for name, flagged in flags.items():
        if (row := pc.index(flagged, True).as_py()) >= 0:
            return f"{columns[name][row].as_py()!r} (column {name!r}, line {first + row})"
    return None


def _decimal_mark(columns: dict[str, Any], separator: str, first: int) -> str:
    fits = {name: (_fits(cells, "."), _fits(cells, ",")) for name, cells in columns.items()}
    point = _first(columns, {name: pc.and_not(p, c) for name, (p, c) in fits.items()}, first)
    comma = _first(columns, {name: pc.and_not(c, p) for name, (p, c) in fits.items()}, first)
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
    if example := _first(columns, flags, first):
        raise InputError(
            f"The mark in {example} could stand for decimals or for thousands. "
            "Say which mark is the decimal one with --decimal . or --decimal ,"
        )
    return "."


def _parse(cells: Any, mark: str, name: str, first: int) -> Any:
    fits = _fits(cells, mark)
    misfits = pc.and_not(pc.match_substring_regex(cells, _ANY_NUMBER), fits)
    if example := _first({name: cells}, {name: misfits}, first):
        raise InputError(f"{example} is not a number with the decimal mark {mark!r}. Correct it.")
    digits = pc.replace_substring(pc.replace_substring_regex(cells, _GROUP[mark], ""), mark, ".")
    cells = pc.if_else(fits, digits, cells)
    return cells if (parsed := _plain(cells)) is None else parsed
