"""Reads text or Parquet files whose first line is the header, as programs write them."""

import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from replicability._io.tables import PARQUET
from replicability._utils.errors import InputError
from replicability._utils.messages import listing

if TYPE_CHECKING:
    import polars as pl

MISSING = ["", ".", "NA", "#NA", "N/A", "NaN", "nan", "-nan", "null"]
BATCH_BYTES = 1 << 23
BATCH_ROWS = 1 << 17
SAMPLED_BYTES = 1 << 20


@contextmanager
def _naming(path: Path, *more: type[Exception]) -> Iterator[None]:
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    try:
        yield
    except (pa.ArrowException, ValueError, OSError, csv.Error, *more) as error:
        raise InputError(f"{path} cannot be read: {error}") from None


@dataclass(frozen=True)
class Stream:
    path: Path
    header: list[str]
    rows: int
    """An estimate, for a text file."""
    separator: str | None = None

    @classmethod
    def open(cls, path: Path) -> "Stream":
        with _naming(path):
            if path.suffix.lower() in PARQUET:
                with pyarrow.parquet.ParquetFile(path) as file:
                    return cls(path, file.schema_arrow.names, file.metadata.num_rows)
            with io.TextIOWrapper(pa.input_stream(path), encoding="utf-8-sig") as text:
                first, *lines = text.readlines(SAMPLED_BYTES) or [""]
            separator = next((mark for mark in "\t;," if mark in first), " ")
            header = next(csv.reader([first.rstrip("\n")], delimiter=separator), [])
        size = path.stat().st_size * (5 if path.suffix in (".gz", ".zst", ".bz2") else 1)
        return cls(path, header, size * len(lines) // max(sum(map(len, lines)), 1), separator)

    def whole(self, labels: int) -> pd.DataFrame:
        """Indexed by line. The first columns are text, in which NA and 007 stay as they are."""
        if len(self.header) < labels or len(set(self.header)) < len(self.header):
            raise InputError(
                f"{self.path} needs {labels} or more columns with different names, not "
                f"{listing(self.header)}."
            )
        with _naming(self.path):
            if self.separator is None:
                return pd.read_parquet(self.path)
            table = pd.read_csv(
                self.path,
                sep=self.separator,
                header=0,
                names=self.header,
                dtype=dict.fromkeys(self.header[:labels], str),
                keep_default_na=False,
                na_values=dict.fromkeys(self.header[labels:], MISSING),
            )
        if not isinstance(table.index, pd.RangeIndex):
            raise InputError(f"The rows of {self.path} have more cells than its header. Name each.")
        return table.set_axis(pd.RangeIndex(2, len(table) + 2, name="line"))

    def batches(self, texts: Sequence[str], numbers: Sequence[str]) -> Iterator["pl.DataFrame"]:
        import polars as pl

        types = dict.fromkeys(texts, pa.string()) | dict.fromkeys(numbers, pa.float64())
        schema = pl.Schema({name: pl.Float64 if name in numbers else pl.String for name in types})
        with _naming(self.path, pl.exceptions.PolarsError):
            if self.separator is None:
                file = pyarrow.parquet.ParquetFile(
                    self.path, pre_buffer=False, buffer_size=BATCH_BYTES
                )
                reader = file.iter_batches(BATCH_ROWS, columns=list(types))
            else:
                reader = pyarrow.csv.open_csv(
                    self.path,
                    pyarrow.csv.ReadOptions(
                        block_size=BATCH_BYTES, column_names=self.header, skip_rows=1
                    ),
                    pyarrow.csv.ParseOptions(delimiter=self.separator),
                    pyarrow.csv.ConvertOptions(
                        include_columns=list(types), column_types=types, null_values=MISSING
                    ),
                )
            for batch in reader:
                yield pl.DataFrame(batch).cast(schema)
