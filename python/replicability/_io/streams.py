"""Every table is read here, a batch of rows at a time: delimited text, workbooks and Parquet."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from replicability._data import columns as series
from replicability._io import cells, delimited
from replicability._io.header import Header, position
from replicability._io.text import Head, check_lines
from replicability._io.workbooks import Sheet, read_sheet
from replicability._utils.errors import InputError
from replicability._utils.limits import check_rows
from replicability._utils.messages import listing
from replicability._utils.types import Ints

if TYPE_CHECKING:
    import polars as pl

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
BATCH_ROWS = 1 << 17
MANY_ROWS = 5_000_000
"""A text file with more has its lines counted, so that one past the limit is refused in time."""


@dataclass(frozen=True)
class Dialect:
    """A file cannot always say these things about itself."""

    decimal: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        try:
            "".encode(self.encoding)
        except LookupError, TypeError:
            raise InputError(f"{self.encoding!r} is not a known encoding.") from None

    def stated(self) -> dict[str, object]:
        """Returns the fields that are not at their defaults."""
        defaults = vars(Dialect())
        return {name: value for name, value in vars(self).items() if value != defaults[name]}


@dataclass(frozen=True)
class Batch:
    columns: dict[str, Any]
    """They are Arrow arrays, under the names that were asked for."""
    lines: Ints
    """Each row has its line in the file."""


@contextmanager
def _naming(path: Path, encoding: str) -> Iterator[None]:
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    try:
        yield
    except UnicodeError:
        raise InputError(
            f"{path} is not {encoding} text. Save it as CSV UTF-8, or name its encoding, as in "
            "--encoding cp1252 or --encoding utf-16."
        ) from None
    except (pa.ArrowException, OSError, csv.Error) as error:
        raise InputError(f"{path} cannot be read: {error}") from None


@dataclass(frozen=True)
class Stream:
    path: Path
    dialect: Dialect
    layout: Header
    rows: int
    """It is an estimate for a text file."""
    sheet: Sheet | None = None
    stored: Sequence[str] = ()
    """Parquet stores the columns of `layout` under these names."""

    @classmethod
    def open(
        cls, path: Path, dialect: Dialect | None = None, wanted: Sequence[str] = ()
    ) -> "Stream":
        """The names of `wanted` columns help to find the header, and the sheet."""
        dialect = dialect or Dialect()
        with _naming(path, dialect.encoding):
            if path.suffix.lower() in PARQUET:
                from pyarrow import parquet

                with parquet.ParquetFile(path) as file:
                    names, rows = _index_first(file.schema_arrow), file.metadata.num_rows
                return cls(path, dialect, Header(0, names), rows, stored=names)
            if path.suffix.lower() in WORKBOOKS:
                sheet = read_sheet(path, wanted, dialect.sheet)
                return cls(path, dialect, sheet.header, len(sheet.rows), sheet)
            head = Head.read(path, dialect.encoding)
            return cls(path, dialect, head.header(wanted), head.rows)

    @classmethod
    def count_rows(cls, path: Path, dialect: Dialect) -> int:
        """It is an estimate. A workbook is too small to need one, and slow to open."""
        return 1 if path.suffix.lower() in WORKBOOKS else cls.open(path, dialect).rows

    @staticmethod
    def unit(path: Path) -> str:
        return "row" if path.suffix.lower() in PARQUET else "line"

    @property
    def header(self) -> list[str]:
        """R's row names are a first column with an empty name."""
        return [cell.strip() for cell in self.layout.cells]

    @property
    def is_parquet(self) -> bool:
        return self.path.suffix.lower() in PARQUET

    def renamed(self, names: Sequence[str]) -> Self:
        return replace(self, layout=replace(self.layout, cells=names))

    def without_header(self, names: Sequence[str] = ()) -> Self:
        """The first line becomes a row. Columns past `names` are called by their numbers."""
        if self.is_parquet:
            return self
        first = self.layout
        if self.sheet is None:
            with _naming(self.path, self.dialect.encoding):
                first = Head.read(self.path, self.dialect.encoding).first_row()
        own = [*names, *map(str, range(len(names) + 1, len(first.cells) + 1))]
        layout = replace(first, line=first.line - 1, cells=own[: len(first.cells)])
        sheet = self.sheet and replace(self.sheet, header=layout)
        return replace(self, layout=layout, rows=self.rows + 1, sheet=sheet)

    def read(self, texts: Sequence[str], numbers: Sequence[str]) -> Iterator[Batch]:
        """Empty rows are passed over. Parquet's own types are kept.

        A number column that holds other text stays text, for its user to take as categories or to
        refuse.
        """
        places = self._places([*texts, *numbers])
        wanted = list(dict.fromkeys(places.values()))
        plain = set(wanted) - {places[name] for name in texts}
        measured = [name for name in places if name not in texts]
        reader = cells.Numbers(self.dialect.decimal, self.layout.separator)
        with _naming(self.path, self.dialect.encoding):
            for block, lines in self._blocks(wanted, plain if reader.may_be_plain else set()):
                columns = {name: block[place] for name, place in places.items()}
                own = (n for n in measured if not self.is_parquet or cells.is_text(columns[n]))
                columns |= reader.read({name: columns[name] for name in own}, lines)
                batch = _without_empty_rows(Batch(columns, lines))
                if len(batch.lines):
                    yield batch

    def batches(self, texts: Sequence[str], numbers: Sequence[str]) -> Iterator["pl.DataFrame"]:
        """Texts come as they are written, and numbers as floats."""
        for batch in self.read(texts, numbers):
            yield as_polars(
                {name: self.texts(batch, name) for name in texts}
                | {name: self.floats(batch, name) for name in numbers}
            )

    def texts(self, batch: Batch, name: str) -> Any:
        with _naming(self.path, self.dialect.encoding):
            return batch.columns[name].cast(pa.string())

    def floats(self, batch: Batch, name: str) -> Any:
        values = batch.columns[name]
        if pa.types.is_floating(values.type) or pa.types.is_integer(values.type):
            return values.cast(pa.float64(), safe=False)
        column = values.to_pandas().set_axis(self.index(batch.lines)).rename(name)
        try:
            return pa.array(series.numbers(column), from_pandas=True)
        except InputError as error:
            raise InputError(f"{self.path} cannot be read: {error}") from None

    def index(self, lines: Ints) -> pd.Index:
        """Errors name a row by this index."""
        name = self.unit(self.path)
        if len(lines) and lines[-1] - lines[0] == len(lines) - 1:
            return pd.RangeIndex(lines[0], lines[-1] + 1, name=name)
        return pd.Index(lines, name=name)

    def gather(self, batches: Iterator[Batch]) -> pd.DataFrame:
        """The batches become one table, indexed by line."""
        parts, rows = [], 0
        if self.is_parquet:
            check_rows(self.rows, self.path)
        for batch in batches:
            if rows <= MANY_ROWS < rows + len(batch.lines) and not self.is_parquet:
                check_lines(self.path)
            rows += len(batch.lines)
            parts.append(batch)
        if not parts:
            raise InputError(f"{self.path} has a header but no rows.")
        index = self.index(np.concatenate([part.lines for part in parts]))
        table = pa.table({n: _joined([part.columns[n] for part in parts]) for n in batch.columns})
        del parts, batch
        frame: pd.DataFrame = table.to_pandas().set_axis(index)
        del table
        pa.default_memory_pool().release_unused()
        return frame

    def whole(self, labels: int) -> pd.DataFrame:
        """The first columns are text, in which NA and 007 stay as they are."""
        names = self.header
        if len(names) < labels or len(set(names)) < len(names):
            raise InputError(
                f"{self.path} needs {labels} or more columns with different names, not "
                f"{listing(names)}."
            )
        return self.gather(self.read(names[:labels], names[labels:]))

    def _places(self, names: Sequence[str]) -> dict[str, int]:
        """Thousands of samples are looked up at once, and only the other names one by one."""
        own = pd.Series(self.header, dtype=object).drop_duplicates(keep=False)
        exact = dict(zip(own, own.index, strict=True))
        return {n: exact[n] if n in exact else position(n, self.layout, self.path) for n in names}

    def _blocks(self, wanted: list[int], plain: set[int]) -> Iterator[delimited.Block]:
        if self.is_parquet:
            return self._parquet_blocks(wanted)
        if self.sheet is not None:
            return iter([self.sheet.body(wanted)])
        return delimited.blocks(self.path, self.dialect.encoding, self.layout, wanted, plain)

    def _parquet_blocks(self, wanted: list[int]) -> Iterator[delimited.Block]:
        from pyarrow import parquet

        row, buffer = 1, delimited.BLOCK_BYTES
        with parquet.ParquetFile(self.path, pre_buffer=False, buffer_size=buffer) as file:
            names = {i: self.stored[i] for i in wanted}
            for batch in file.iter_batches(BATCH_ROWS, columns=list(names.values())):
                yield {i: batch[n] for i, n in names.items()}, np.arange(row, row + len(batch))
                row += len(batch)


def as_polars(columns: Mapping[str, Any]) -> "pl.DataFrame":
    import polars as pl

    return pl.DataFrame({name: pl.Series(name, values) for name, values in columns.items()})


def _index_first(schema: Any) -> list[str]:
    """pandas stores an index last. It leads here, as in CSV, unless it only numbers the rows."""
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    index = [name for name in index if name in schema.names]
    unnamed = [name for name in index if name.startswith("__index_level_")]
    numbering = [name for name in unnamed if pa.types.is_integer(schema.field(name).type)]
    ids = [name for name in index if name not in numbering]
    return ids + [name for name in schema.names if name not in index]


def _without_empty_rows(batch: Batch) -> Batch:
    columns = batch.columns.values()
    if any(not cells.is_text(values) and values.null_count == 0 for values in columns):
        return batch
    filled = np.zeros(len(batch.lines), dtype=bool)
    for values in columns:
        if cells.is_text(values):
            has_value = pc.not_equal(pc.utf8_trim_whitespace(values), "").fill_null(False)
        else:
            has_value = values.is_valid()
        filled |= has_value.to_numpy(zero_copy_only=False)
        if filled.all():
            return batch
    kept = {name: values.filter(pa.array(filled)) for name, values in batch.columns.items()}
    return Batch(kept, batch.lines[filled])


def _joined(parts: list[Any]) -> Any:
    """A column that is text in one batch is text in all."""
    if len({part.type for part in parts}) > 1:
        parts = [part.cast(pa.string()) for part in parts]
    chunks = [chunk for part in parts for chunk in getattr(part, "chunks", [part])]
    return pa.chunked_array(chunks, parts[0].type)
