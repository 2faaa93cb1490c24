"""Reads chosen columns of a CSV, TSV, workbook or Parquet file."""

import csv
import io
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from replicability._io import cells
from replicability._io.header import SEARCHED_LINES, Header, find_header, position
from replicability._utils.errors import InputError
from replicability._utils.limits import MAX_ROWS, check_rows
from replicability._utils.messages import listing

SEPARATORS = (",", "\t", ";", "|", " ")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET = (".parquet", ".pq")


@dataclass(frozen=True)
class Dialect:
    """What a file cannot always say about itself."""

    decimal: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None


def read_table(
    path: Path, labels: Sequence[str], numbers: Sequence[str], dialect: Dialect
) -> pd.DataFrame:
    """The columns, under the names asked for, indexed by their line in the file.

    Empty rows are passed over. A number column that holds other text stays text, for its user to
    take as categories or to refuse.
    """
    wanted = list(dict.fromkeys([*labels, *numbers]))
    suffix = path.suffix.lower()
    read = _parquet if suffix in PARQUET else _workbook if suffix in WORKBOOKS else _delimited
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    try:
        header, columns = read(path, wanted, dialect)
    except (UnicodeError, pa.ArrowException, csv.Error) as error:
        if isinstance(error, UnicodeError) or "UTF8" in str(error):
            raise InputError(
                f"{path} is not {dialect.encoding} text. Save it as CSV UTF-8, or name its "
                "encoding, as in --encoding cp1252 or --encoding utf-16."
            ) from None
        raise InputError(f"{path} cannot be read: {error}") from None

    first = header.line + 1
    texts = {name: values for name, values in columns.items() if _is_text(values)}
    measured = {name: values for name, values in texts.items() if name not in labels}
    columns |= cells.numbers(measured, dialect.decimal, header.separator, first)
    columns |= {
        name: cells.labels(texts[name]).dictionary_encode() for name in labels if name in texts
    }
    table = pa.table(columns)
    del columns, texts, measured
    frame = table.to_pandas()
    frame.index = pd.RangeIndex(first, first + len(frame), name="line" if header.line else "row")
    del table
    pa.default_memory_pool().release_unused()
    filled = frame.notna().any(axis=1)
    return frame if filled.all() else frame[filled]  # type: ignore[no-any-return]


def _is_text(values: Any) -> bool:
    return bool(pa.types.is_string(values.type) or pa.types.is_large_string(values.type))


def _parquet(path: Path, wanted: list[str], _: Dialect) -> tuple[Header, dict[str, Any]]:
    from pyarrow import parquet

    with parquet.ParquetFile(path) as file:
        check_rows(file.metadata.num_rows, path)
        header = Header(0, file.schema_arrow.names)
        own = {name: header.cells[position(name, header, path)] for name in wanted}
        table = file.read(list(dict.fromkeys(own.values())))
    return header, {name: table[column] for name, column in own.items()}


def _delimited(path: Path, wanted: list[str], dialect: Dialect) -> tuple[Header, dict[str, Any]]:
    with io.TextIOWrapper(pa.input_stream(path), encoding=dialect.encoding) as text:
        lines = [line.lstrip("\ufeff") for line in islice(text, SEARCHED_LINES)]
    candidates = (
        Header(number, next(csv.reader([line], delimiter=separator), []), separator)
        for number, line in enumerate(lines, 1)
        for separator in SEPARATORS
    )
    header = find_header(candidates, wanted)
    own = {name: str(position(name, header, path)) for name in wanted}
    if len(lines) == header.line:
        raise InputError(f"{path} has a header but no rows.")
    _check_lines(path)
    ragged, blank = [], []

    def on_ragged(row: Any) -> str:
        if row.text.replace(header.separator, "").strip():
            ragged.append(row)
            return "error"
        blank.append(row.number - header.line - 1)
        return "skip"

    try:
        table = pyarrow.csv.read_csv(
            path,
            pyarrow.csv.ReadOptions(
                skip_rows=header.line,
                column_names=[str(i) for i in range(len(header.cells))],
                encoding=dialect.encoding,
                # Only a single thread knows the number of a faulty line.
                use_threads=False,
                block_size=1 << 22,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=header.separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_ragged,
            ),
            pyarrow.csv.ConvertOptions(
                include_columns=list(dict.fromkeys(own.values())),
                column_types=dict.fromkeys(own.values(), pa.string()),
            ),
        )
    except pa.ArrowInvalid:
        if not ragged:
            raise
        row = ragged[0]
        raise InputError(
            f"Line {row.number} of {path} has {row.actual_columns} cells, but the header has "
            f"{row.expected_columns}: {row.text[:80]!r}. Remove it if it is a note, and quote "
            f"any cell that contains {header.separator!r}."
        ) from None
    if blank:
        # Put the skipped lines back as empty rows, so that later lines keep their numbers.
        kept = pc.invert(pc.is_in(pa.array(range(len(table) + len(blank))), pa.array(blank)))
        rows = pc.subtract(pc.cumulative_sum(kept.cast(pa.int64())), 1)
        table = table.take(pc.if_else(kept, rows, None))
    return header, {name: table[column] for name, column in own.items()}


def _check_lines(path: Path) -> None:
    """Counts them, in constant memory, unless the file is too small to pass the limit."""
    with pa.input_stream(path) as stream:
        if isinstance(stream, pa.CompressedInputStream) or path.stat().st_size > 2 * MAX_ROWS:
            lines = 0
            while block := stream.read(1 << 22):
                lines += block.count(b"\n")
                check_rows(lines, path)


def _workbook(path: Path, wanted: list[str], dialect: Dialect) -> tuple[Header, dict[str, Any]]:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        with CalamineWorkbook.from_path(path) as book:
            if dialect.sheet is not None and dialect.sheet not in book.sheet_names:
                raise InputError(
                    f"{path} has no sheet {dialect.sheet!r}, only {listing(book.sheet_names)}."
                )
            sheets = {
                name: _sheet_rows(book, name, merges=path.suffix.lower() != ".ods")
                for name in book.sheet_names
                if dialect.sheet in (None, name)
            }
    except CalamineError as error:
        raise InputError(f"{path} cannot be read as a workbook: {error}") from None

    found, faults = {}, []
    for name, rows in sheets.items():
        top = enumerate(rows[:SEARCHED_LINES], 1)
        header = find_header((Header(line, list(map(_text, row))) for line, row in top), wanted)
        try:
            found[name] = header, {column: position(column, header, path) for column in wanted}
        except ValueError as fault:
            faults.append((len(rows), fault))
    if not found:
        raise max(faults, key=lambda fault: fault[0])[1]
    if len(found) > 1:
        raise InputError(f"The sheets {listing(found)} of {path} all fit. Choose one with --sheet.")
    [(name, (header, own))] = found.items()
    body = sheets[name][header.line :]
    return header, {
        column: pa.array([_text(row[i]) for row in body], pa.string()) for column, i in own.items()
    }


def _sheet_rows(book: Any, name: str, merges: bool) -> list[list[Any]]:
    """A cell merged down a column, such as a site's name beside its rows, fills each row."""
    sheet = book.get_sheet_by_name(name, load_merged_cells=merges)
    rows: list[list[Any]] = sheet.to_python(skip_empty_area=False)
    for (top, column), (bottom, _) in sheet.merged_cell_ranges if merges else ():
        for row in rows[top + 1 : bottom + 1]:
            row[column : column + 1] = rows[top][column : column + 1]
    return rows


def _text(cell: Any) -> str:
    """A workbook stores 7 as 7.0, but a site is called 7."""
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)
