"""Parses the rows of delimited text strictly, a block of lines at a time.

Arrow is fast, but lets an open quote swallow the lines after it. So it keeps only a block in which
each line gives one row. Any other block goes to the strict parser of Python's `csv`.
"""

import csv
import io
import mmap
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from replicability._io.cells import COMMONLY_MISSING, is_number
from replicability._io.header import Header
from replicability._io.text import open_bytes, split
from replicability._utils.errors import InputError
from replicability._utils.types import Ints

BLOCK_BYTES = 1 << 23
THREAD_BYTES = 1 << 20
"""Each of Arrow's threads parses this much at a time."""
COLUMN_BYTES = 1 << 12
"""Each column of a block has a fixed cost, so a block of thousands has this much for each."""
MANY_COLUMNS = BLOCK_BYTES // COLUMN_BYTES
LONGEST_LINE = 1 << 27
SPACE, NEWLINE, RETURN = b" \n\r"
LINE_END = re.compile(rb"\r\n?|\n")

Block = tuple[dict[int, Any], Ints]
"""A block has Arrow columns by their positions, and the line of each row."""


@dataclass(frozen=True)
class Piece:
    """These are some whole lines of a file."""

    text: memoryview
    may_have_quotes: bool


def blocks(
    path: Path, encoding: str, header: Header, wanted: Sequence[int], plain: Collection[int]
) -> Iterator[Block]:
    """The `wanted` columns are text, or floats if they are all `plain` numbers."""
    line = header.line + 1
    with open_bytes(path) as file:
        size = min(BLOCK_BYTES * (1 + len(wanted) // MANY_COLUMNS), LONGEST_LINE)
        pieces = _whole_lines(pa.transcoding_input_stream(file, encoding, "utf-8"), size, path)
        pieces = _after(pieces, header.line)
        if header.is_padded:
            pieces = map(_single_spaced, pieces)
        for piece in pieces:
            columns = _line_by_line(piece, header, wanted, plain)
            if columns is None and plain:
                columns = _line_by_line(piece, header, wanted, ())
            if columns is None:
                block, line = _strictly(piece, pieces, header, wanted, line, path)
                yield block
            else:
                count = len(columns[wanted[0]])
                yield columns, np.arange(line, line + count)
                line += count


def _whole_lines(file: Any, size: int, path: Path) -> Iterator[Piece]:
    """Each piece is overwritten by the next."""
    # Fresh memory for each read would cost as much as the reading. A map's pages come when used.
    data = mmap.mmap(-1, LONGEST_LINE + size, access=mmap.ACCESS_COPY)
    view, rest = memoryview(data), 0
    while count := file.readinto(view[rest : rest + size]):
        filled = rest + count
        # A return in the last place may be half of a line's end.
        end = data.rfind(b"\n", rest, filled) + 1 or data.rfind(b"\r", rest, filled - 1) + 1
        rest = filled - end
        if end:
            yield Piece(view[:end], data.find(b'"', 0, end) >= 0)
            data.move(0, end, rest)
        elif rest > LONGEST_LINE:
            raise InputError(f"{path} has a line of over {LONGEST_LINE:,} bytes. Is it a table?")
    if rest:
        data[rest] = NEWLINE
        yield Piece(view[: rest + 1], data.find(b'"', 0, rest) >= 0)


def _after(pieces: Iterator[Piece], skipped: int) -> Iterator[Piece]:
    for piece in pieces:
        start = 0
        while skipped and (end := LINE_END.search(piece.text, start)):
            start, skipped = end.end(), skipped - 1
        if start < len(piece.text):
            yield replace(piece, text=piece.text[start:])


def _single_spaced(piece: Piece) -> Piece:
    """A space stays only if it is the last of its run and stands between two cells."""
    text = np.frombuffer(piece.text, np.uint8)
    text = text[(text != SPACE) | ~np.isin(np.roll(text, -1), (SPACE, NEWLINE, RETURN))]
    text = text[(text != SPACE) | ~np.isin(np.roll(text, 1), (NEWLINE, RETURN))]
    return replace(piece, text=text.data)


def _line_by_line(
    piece: Piece, header: Header, wanted: Sequence[int], plain: Collection[int]
) -> dict[int, Any] | None:
    types = {str(i): pa.float64() if i in plain else pa.string() for i in wanted}
    # A quote that opens on the last line has this added one to swallow.
    padded = b"".join([piece.text, piece.text[-1:]]) if piece.may_have_quotes else None
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(padded or piece.text),
            pyarrow.csv.ReadOptions(
                column_names=[str(i) for i in range(len(header.cells))],
                block_size=min(max(THREAD_BYTES, COLUMN_BYTES * len(wanted)), LONGEST_LINE),
            ),
            pyarrow.csv.ParseOptions(delimiter=header.separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                include_columns=list(types), column_types=types, null_values=COMMONLY_MISSING
            ),
        )
    except pa.ArrowInvalid:
        return None
    if padded:
        if len(table) != _count_lines(padded):
            return None
        table = table.slice(0, len(table) - 1)
    return dict(zip(wanted, table.columns, strict=True))


def _count_lines(piece: bytes) -> int:
    text = np.frombuffer(piece, np.uint8)
    lone_returns = piece.count(b"\r") - piece.count(b"\r\n") if b"\r" in piece else 0
    return int(np.count_nonzero(text == NEWLINE)) + lone_returns


def _strictly(
    piece: Piece,
    later: Iterator[Piece],
    header: Header,
    wanted: Sequence[int],
    first: int,
    path: Path,
) -> tuple[Block, int]:
    """Returns the block and the next line. A cell of several lines may reach into `later`."""
    taken = 0

    def lines_of(piece: Piece) -> Iterator[str]:
        nonlocal taken
        data = bytes(piece.text)
        taken += _count_lines(data)
        return io.StringIO(data.decode(), newline="")

    text = chain.from_iterable(map(lines_of, chain([piece], later)))
    reader = csv.reader(text, delimiter=header.separator, strict=True)
    rows, lines, line = [], [], first
    try:
        for row in reader:
            if first + reader.line_num > line + 1:
                _check_swallowed(row, header, line, path)
            if any(map(str.strip, row)):
                _check_width(row, header, line, path)
                rows.append([row[i] for i in wanted])
                lines.append(line)
            line = first + reader.line_num
            if reader.line_num == taken:
                break
    except csv.Error:
        raise _open_quote(line, path) from None
    columns = {i: pa.array([row[n] for row in rows], pa.string()) for n, i in enumerate(wanted)}
    return (columns, np.array(lines, np.int64)), line


def _check_swallowed(row: list[str], header: Header, line: int, path: Path) -> None:
    """Two stray quotes, such as ditto marks, make one valid cell of the rows between them."""
    for inner in chain.from_iterable(cell.splitlines()[1:] for cell in row):
        cells = split(inner, header.separator)
        if len(cells) == len(header.cells) and any(map(is_number, cells)):
            raise _open_quote(line, path)


def _open_quote(line: int, path: Path) -> InputError:
    return InputError(
        f"A quote opens on line {line} of {path} and is not closed at the end of its cell, so it "
        "would swallow other cells. Close it or remove it."
    )


def _check_width(row: list[str], header: Header, line: int, path: Path) -> None:
    if len(row) == len(header.cells):
        return
    is_one_more = len(row) == len(header.cells) + 1
    raise InputError(
        f"Line {line} of {path} has {len(row)} cells, but the header has {len(header.cells)}: "
        f"{header.separator.join(row)[:80]!r}. Remove it if it is a note, and quote any cell that "
        f"contains {header.separator!r}."
        + (" If the rows start with row names, give that column a name." if is_one_more else "")
    )
