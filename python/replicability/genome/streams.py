"""Reads a large text or Parquet file a batch of rows at a time."""

import csv
import io
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from replicability.io.tables import PARQUET

MISSING = ["", ".", "NA", "#NA", "N/A", "NaN", "nan", "-nan", "null"]
BATCH_BYTES = 1 << 23
BATCH_ROWS = 1 << 17
SAMPLED_BYTES = 1 << 20


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}.")
    try:
        yield
    except (pa.ArrowException, UnicodeError, OSError, pl.exceptions.PolarsError) as error:
        raise ValueError(f"{path} cannot be read: {error}") from None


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
        separator = next((mark for mark in "\t,;" if mark in first), " ")
        header = next(csv.reader([first.rstrip("\n")], delimiter=separator), [])
        size = path.stat().st_size * (5 if path.suffix in (".gz", ".zst", ".bz2") else 1)
        return cls(path, header, size * len(lines) // max(sum(map(len, lines)), 1), separator)

    def batches(self, texts: Sequence[str], numbers: Sequence[str]) -> Iterator[pl.DataFrame]:
        types = dict.fromkeys(texts, pa.string()) | dict.fromkeys(numbers, pa.float64())
        schema = pl.Schema({name: pl.Float64 if name in numbers else pl.String for name in types})
        with _naming(self.path):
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
