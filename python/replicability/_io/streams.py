"""Every table is read here, a batch of rows at a time: text, workbooks and stored columns."""

import csv
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, cast

import numpy as np
import pandas as pd
import pyarrow as pa

from replicability._data import columns as series
from replicability._io import cells, delimited, qualtrics, r_data, spss_stata, value_labels
from replicability._io.batches import Batch, joined, read_ahead, without_empty_rows
from replicability._io.header import Header, position
from replicability._io.stored import BATCH_ROWS, ParquetFile, Stored
from replicability._io.text import Head, check_lines, past_headings
from replicability._io.workbooks import Sheet, read_sheet
from replicability._utils.errors import InputError
from replicability._utils.limits import check_rows
from replicability._utils.messages import listing
from replicability._utils.types import Ints

if TYPE_CHECKING:
    import polars as pl

__all__ = [
    "PARQUET",
    "STORED",
    "WITH_SHEETS",
    "WORKBOOKS",
    "Batch",
    "Dialect",
    "Stream",
    "as_polars",
]

WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
STORED = (*PARQUET, *spss_stata.PROGRAMS, *r_data.SUFFIXES)
WITH_SHEETS = (*WORKBOOKS, *r_data.SUFFIXES)
"""These files may hold several tables, and are opened whole."""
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


@contextmanager
def _naming(path: Path, encoding: str) -> Iterator[None]:
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    try:
        yield
    except UnicodeError:
        if path.suffix.lower() in (*STORED, *WORKBOOKS):
            raise InputError(
                f"{path} holds a name or a text that is damaged, or that an old program wrote. "
                "Save the file again with a current one."
            ) from None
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
    stored: Stored | None = None
    left_out: Counter[str] = field(default_factory=Counter)
    """Reading counts here the rows that it leaves out, by their reasons."""
    notes: list[str] = field(default_factory=list)
    """Reading says here what it made of value labels."""

    @classmethod
    def open(
        cls, path: Path, dialect: Dialect | None = None, wanted: Sequence[str] = ()
    ) -> "Stream":
        """The names of `wanted` columns help to find the header, and the sheet."""
        dialect = dialect or Dialect()
        with _naming(path, dialect.encoding):
            if path.suffix.lower() in STORED:
                stored = _open_stored(path, dialect, wanted)
                return cls(path, dialect, Header(0, stored.names), stored.rows, stored=stored)
            if path.suffix.lower() in WORKBOOKS:
                sheet = read_sheet(path, wanted, dialect.sheet)
                return cls(path, dialect, sheet.header, len(sheet.rows), sheet)
            head = Head.read(path, dialect.encoding)
            header = past_headings(head.header(wanted), head, path, dialect.encoding)
            return cls(path, dialect, header, head.rows)

    @classmethod
    def count_rows(cls, path: Path, dialect: Dialect) -> int:
        """It is an estimate. A workbook is too small to need one, and slow to open."""
        return 1 if path.suffix.lower() in WITH_SHEETS else cls.open(path, dialect).rows

    @staticmethod
    def unit(path: Path) -> str:
        return "row" if path.suffix.lower() in STORED else "line"

    @property
    def header(self) -> list[str]:
        """R's row names are a first column with an empty name."""
        return [cell.strip() for cell in self.layout.cells]

    @property
    def is_stored(self) -> bool:
        return self.stored is not None

    def renamed(self, names: Sequence[str]) -> Self:
        return replace(self, layout=replace(self.layout, cells=names))

    def coded(self, names: Sequence[str]) -> Self:
        """These columns are only for `labels`, so those that Parquet has as codes can stay so."""
        if not isinstance(self.stored, ParquetFile):
            return self
        return replace(self, stored=replace(self.stored, coded=list(self._places(names).values())))

    def without_header(self, names: Sequence[str] = ()) -> Self:
        """The first line becomes a row. Columns past `names` are called by their numbers."""
        if self.is_stored:
            return self
        first = self.layout
        if self.sheet is None:
            with _naming(self.path, self.dialect.encoding):
                first = Head.read(self.path, self.dialect.encoding).first_row()
        own = [*names, *map(str, range(len(names) + 1, len(first.cells) + 1))]
        layout = replace(first, line=first.line - 1, cells=own[: len(first.cells)])
        sheet = self.sheet and replace(self.sheet, header=layout)
        return replace(self, layout=layout, rows=self.rows + 1, sheet=sheet)

    def read(
        self, texts: Sequence[str], numbers: Sequence[str], arms: Sequence[str] = ()
    ) -> Iterator[Batch]:
        """Empty rows are passed over. A stored column keeps its own type.

        A number column that holds other text stays text, for its user to take as categories or to
        refuse. Value labels replace the codes of `texts`, and of those `arms` that have two.
        """
        places = self._places([*texts, *numbers])
        plain = set(places.values()) - {places[name] for name in texts}
        measured = [name for name in places if name not in texts]
        reader = cells.Numbers(self.dialect.decimal, self.layout.separator)
        with _naming(self.path, self.dialect.encoding):
            for block, lines in self._responses(places, plain if reader.may_be_plain else set()):
                columns = {name: block[place] for name, place in places.items()}
                own = (n for n in measured if not self.is_stored or cells.is_text(columns[n]))
                columns |= reader.read({name: columns[name] for name in own}, lines)
                for name, place in places.items() if self.stored else ():
                    columns[name] = self._labelled(name, place, columns[name], texts, arms)
                batch = without_empty_rows(Batch(columns, lines))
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
            values = batch.columns[name]
            return values if cells.is_text(values) else values.cast(pa.string())

    def labels(self, batch: Batch, name: str) -> Any:
        """A coded column has each of its texts tidied only once."""
        values = batch.columns[name]
        if not (isinstance(values, pa.DictionaryArray) and cells.is_text(values.dictionary)):
            return cells.labels(self.texts(batch, name))
        import polars as pl

        with _naming(self.path, self.dialect.encoding):
            distinct = pl.Series(cells.labels(values.dictionary))
        texts = distinct.gather(pl.Series(values.indices))
        return texts.to_arrow(compat_level=pl.CompatLevel.newest())

    def distinct_labels(self, batch: Batch, name: str) -> list[str]:
        """A coded column may list some that no row of the batch has."""
        values = batch.columns[name]
        distinct = values.dictionary if isinstance(values, pa.DictionaryArray) else values.unique()
        with _naming(self.path, self.dialect.encoding):
            return list(cells.labels(distinct.cast(pa.string())).drop_null().to_pylist())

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
        if self.is_stored:
            check_rows(self.rows, self.path)
        for batch in batches:
            if rows <= MANY_ROWS < rows + len(batch.lines) and not self.is_stored:
                check_lines(self.path)
            rows += len(batch.lines)
            parts.append(batch)
        if not parts:
            others = "".join(f" ({why}: {count:,})" for why, count in self.left_out.items())
            raise InputError(f"{self.path} has a header but no rows{others}.")
        index = self.index(np.concatenate([part.lines for part in parts]))
        table = pa.table({n: joined([part.columns[n] for part in parts]) for n in batch.columns})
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

    def _labelled(
        self, name: str, place: int, codes: Any, texts: Sequence[str], arms: Sequence[str]
    ) -> Any:
        if not (self.stored and (labels := self.stored.value_labels(place))):
            return codes
        if name in texts or (name in arms and value_labels.are_arms(codes, labels)):
            return value_labels.named(codes, labels)
        self.notes.extend(filter(None, [value_labels.note(name, codes, labels)]))
        return codes

    def _responses(self, places: Mapping[str, int], plain: set[int]) -> Iterator[delimited.Block]:
        """The blocks come without the trial runs of a survey."""
        trials = qualtrics.TrialRuns.of(self.layout.cells)
        wanted = list(dict.fromkeys([*places.values(), *trials.marks]))
        blocks = self._blocks(wanted, plain - set(trials.marks))
        for block, lines in read_ahead(blocks) if self.rows > BATCH_ROWS else blocks:
            if trials.marks and (is_trial := trials.among(block)).any():
                self.left_out[qualtrics.TRIAL_RUNS] += int(is_trial.sum())
                block = {i: values.filter(pa.array(~is_trial)) for i, values in block.items()}
                lines = lines[~is_trial]
            yield block, lines

    def _blocks(self, wanted: list[int], plain: set[int]) -> Iterator[delimited.Block]:
        if self.stored is not None:
            return self.stored.blocks(wanted)
        if self.sheet is not None:
            return iter([self.sheet.body(wanted)])
        return delimited.blocks(self.path, self.dialect.encoding, self.layout, wanted, plain)


def _open_stored(path: Path, dialect: Dialect, wanted: Sequence[str]) -> Stored:
    if path.suffix.lower() in PARQUET:
        return ParquetFile.open(path)
    if path.suffix.lower() in r_data.SUFFIXES:
        return r_data.RFrame.open(path, wanted, dialect.sheet, dialect.encoding)
    return spss_stata.ReadStatFile.open(
        path, dialect.encoding if "encoding" in dialect.stated() else None
    )


def as_polars(columns: Mapping[str, Any]) -> "pl.DataFrame":
    import polars as pl

    # Arrow's chunks stay apart, since joining them would copy every text.
    return cast("pl.DataFrame", pl.from_arrow(pa.table(columns), rechunk=False))
