"""Opens delimited text, and works out its separator and header from its first lines."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pyarrow as pa

from replicability._io import qualtrics
from replicability._io.binary import SAMPLED_BYTES, check_is_text
from replicability._io.cells import is_number
from replicability._io.header import SEARCHED_LINES, Header, find_header
from replicability._utils.limits import check_rows

SEPARATORS = ("\t", ";", ",", "|", " ")
COMPRESSIONS = {".gz": "gzip", ".bgz": "gzip", ".zst": "zstd", ".bz2": "bz2", ".lz4": "lz4"}
COMPRESSION_RATIO = 5
"""Tables of numbers shrink by about this factor."""
SAMPLED_CHARACTERS = 1 << 20
LEAST_SAMPLED_LINES = 5
SAMPLED_ROWS = 20
"""So many rows under the header show how a row is laid out."""
NOTE = "##"
"""VCF, REGENIE and others start their lines of metadata with this."""


def open_bytes(path: Path) -> Any:
    return pa.input_stream(path, compression=COMPRESSIONS.get(path.suffix.lower()))


def check_lines(path: Path) -> None:
    """They are counted in constant memory."""
    lines = 0
    with open_bytes(path) as file:
        while block := file.read(SAMPLED_CHARACTERS):
            lines += block.count(b"\n")
            check_rows(lines, path)


def split(line: str, separator: str, is_padded: bool = False) -> list[str]:
    text = line.strip() if is_padded else line
    try:
        return next(csv.reader([text], delimiter=separator, skipinitialspace=is_padded), [])
    except csv.Error:
        # Under the wrong separator, a line of many samples is one cell past the parser's limit.
        return [line]


def past_headings(header: Header, head: "Head", path: Path, encoding: str) -> Header:
    """The header ends on the last line of any further headings, which may span many."""
    has_ids = any(map(qualtrics.IMPORT_ID.search, head.lines.values()))
    if not (has_ids or qualtrics.is_export(header.cells)):
        return header
    with io.TextIOWrapper(open_bytes(path), encoding=encoding) as text:
        reader = csv.reader(islice(text, header.line, None), delimiter=header.separator)
        filled = ((row, reader.line_num) for row in reader if any(map(str.strip, row)))
        below = list(islice(filled, 2))
    count = qualtrics.further_headings(header.cells, [row for row, _ in below])
    return replace(header, line=header.line + below[count - 1][1]) if count else header


@dataclass(frozen=True)
class Head:
    """A file starts with these lines, less empty ones and leading metadata."""

    lines: dict[int, str]
    """The keys are their numbers."""
    rows: int
    """The whole file has about this many."""

    @classmethod
    def read(cls, path: Path, encoding: str) -> "Head":
        lines: dict[int, str] = {}
        size = 0
        with open_bytes(path) as file:
            check_is_text(file.read(SAMPLED_BYTES), path, encoding)
        with io.TextIOWrapper(open_bytes(path), encoding=encoding) as text:
            first = text.readline().lstrip("\ufeff")
            for number, line in enumerate(chain([first], text), 1):
                if line.strip() and (lines or not line.startswith(NOTE)):
                    lines[number] = line.rstrip("\n")
                    size += len(line)
                is_long = size > SAMPLED_CHARACTERS and len(lines) >= LEAST_SAMPLED_LINES
                if is_long or len(lines) == SEARCHED_LINES:
                    break
            else:
                return cls(lines, max(len(lines) - 1, 0))
        ratio = COMPRESSION_RATIO if path.suffix.lower() in COMPRESSIONS else 1
        return cls(lines, path.stat().st_size * ratio * len(lines) // size)

    def header(self, wanted: Sequence[str]) -> Header:
        """Without `wanted` names to go by, the header is the first line that is no title."""
        if wanted:
            every = (one for number in self.lines for one in self._readings(number))
            header = find_header(every, wanted)
        else:
            header = self._first_full_line()
        return self._with_unnamed_column(header, is_named=bool(wanted))

    def first_row(self) -> Header:
        """In a file without a header, the first line shows the separator."""
        number = next(iter(self.lines), 1)
        readings = self._readings(number) if self.lines else [Header(1, [], SEPARATORS[0])]
        return next((one for one in readings if len(one.cells) > 1), readings[0])

    def below(self, header: Header) -> list[str]:
        later = (line for number, line in self.lines.items() if number > header.line)
        return list(islice((line for line in later if line.strip(header.separator)), SAMPLED_ROWS))

    def _readings(self, number: int) -> list[Header]:
        line = self.lines[number]
        found = [Header(number, split(line, mark), mark) for mark in SEPARATORS[:-1]]
        is_padded = "  " in line or line != line.strip(" ")
        return [*found, Header(number, split(line, " ", is_padded), " ", is_padded)]

    def _rows(self, header: Header) -> list[list[str]]:
        return [split(line, header.separator, header.is_padded) for line in self.below(header)]

    def _first_full_line(self) -> Header:
        """A title has fewer cells than the rows under it, or only one that is filled."""
        for number in self.lines:
            readings = [one for one in self._readings(number) if not one.is_title]
            for header in readings[:1]:
                rows, width = self._rows(header), len(header.cells)
                fitting = [len(row) == width for row in rows]
                is_short = rows and len(rows[0]) == width + 1 and any(map(is_number, rows[0]))
                is_full = header.separator != " " and sum(map(bool, header.cells)) > 2
                if is_short or is_full or (any(fitting[:1]) and 2 * sum(fitting) >= len(rows)):
                    return header
        return self.first_row()

    def _with_unnamed_column(self, header: Header, *, is_named: bool) -> Header:
        """Every row may end in a separator, or start with a name as R's write.table has it."""
        rows = self._rows(header) if header.cells else []
        if not rows or any(len(row) != len(header.cells) + 1 for row in rows):
            return header
        if not any(row[-1].strip() for row in rows):
            return replace(header, cells=[*header.cells, ""])
        names = [row[0] for row in rows]
        are_quoted = all(line.startswith('"') for line in self.below(header))
        # An unquoted name could be a cell of a row that a stray separator has lengthened.
        are_plain = header.separator != "," and (not is_named or all(map(str.isdigit, names)))
        if len(set(names)) == len(names) and (are_quoted or are_plain):
            return replace(header, cells=["", *header.cells])
        return header
