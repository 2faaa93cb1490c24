"""Finds the header of a table, and the wanted columns in it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from replicability._utils.errors import InputError
from replicability._utils.messages import listing, suggestion

SEARCHED_LINES = 200


class MissingColumnError(InputError):
    """A caller that has other names to try catches this."""


@dataclass(frozen=True)
class Header:
    line: int
    """Counted from 1."""
    cells: Sequence[str]
    separator: str = ""
    is_padded: bool = False
    """If true, runs of spaces align the columns."""

    @property
    def is_title(self) -> bool:
        """A title fills one cell. So does the header of one column beside unnamed row names."""
        filled = list(map(bool, self.cells))
        return sum(filled) < 2 and filled != [False, True]


def find_header(candidates: Iterable[Header], wanted: Sequence[str]) -> Header:
    """The first line that names the most wanted columns, which passes over any titles."""
    folded = set(map(_fold, wanted))
    best, most = Header(1, []), (-1, 0)
    for header in candidates:
        found = len(folded & set(map(_fold, header.cells)))
        if found == len(folded):
            return header
        if (merit := (found, sum(map(bool, header.cells)))) > most:
            best, most = header, merit
    return best


def position(name: str, header: Header, path: Path) -> int:
    """An exact match wins; otherwise case and surrounding spaces do not count."""
    cells = list(enumerate(header.cells))
    found = [i for i, cell in cells if cell == name]
    found = found or [i for i, cell in cells if _fold(cell) == _fold(name)]
    if len(found) > 1:
        raise InputError(f"{path} has {len(found)} columns called {name!r}. Rename all but one.")
    if not any(header.cells):
        raise InputError(f"{path} is empty.")
    if not found:
        raise MissingColumnError(
            f"{path} has no column {name!r}.{suggestion(name, header.cells)} "
            f"Its columns are {listing(cell[:40] for cell in header.cells)}."
        )
    return found[0]


def only_fitting(
    tables: Mapping[str, tuple[Header, int]], wanted: Sequence[str], path: Path, plural: str
) -> str:
    """Of a file's tables, each with its header and its size, just one may have the columns."""
    found, faults = [], [(-1, InputError(f"{path} is empty."))]
    for name, (header, rows) in tables.items():
        try:
            for column in wanted:
                position(column, header, path)
        except InputError as fault:
            faults.append((rows, fault))
        else:
            found += [name] if header.cells else []
    if not found:
        raise max(faults, key=lambda fault: fault[0])[1]
    if len(found) > 1:
        raise InputError(
            f"The {plural} {listing(found)} of {path} all fit. Choose one with --sheet (sheet=)."
        )
    return found[0]


def _fold(name: str) -> str:
    return " ".join(name.split()).casefold()
