"""Rows of results as Parquet or CSV, written as they come."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet

from replicability._core import __version__
from replicability._io.marks import FORMAT_VERSION, MARK, METADATA_KEY
from replicability._io.output import atomic, for_spreadsheet

SUFFIXES = (".parquet", ".csv")


def context(
    settings: Mapping[str, Any], priors: Mapping[str, Any], correlation: pd.DataFrame | None
) -> dict[str, Any]:
    """What decided a batch's results, in plain values."""
    matrix = None if correlation is None else correlation.rename(index=str, columns=str).to_dict()
    plain = json.loads(json.dumps(dict(settings), default=lambda value: repr(value)[:200]))
    return {"settings": plain, "priors": dict(priors), "error_correlation": matrix}


def write(path: Path, frames: Iterable[pd.DataFrame], context: Mapping[str, Any]) -> None:
    """Parquet also carries the `context`, as JSON in its metadata."""
    with atomic(path) as draft:
        fill(draft, frames, context)


def fill(draft: Path, frames: Iterable[pd.DataFrame], context: Mapping[str, Any]) -> None:
    """The file is closed on return, since Windows cannot rename one that is open."""
    as_text = draft.suffix.lower() == ".csv"
    note = json.dumps({MARK: FORMAT_VERSION, "version": __version__, **context})
    with ExitStack() as stack:
        writer = schema = None
        for frame in frames:
            rows = for_spreadsheet(_with_ids(frame)) if as_text else _with_ids(frame)
            table = pa.Table.from_pandas(rows, preserve_index=False)
            if writer is not None:
                table = table.cast(schema)
            schema = table.schema
            table = table.replace_schema_metadata({METADATA_KEY: note})
            if writer is None:
                open_file = pyarrow.csv.CSVWriter if as_text else _parquet_writer
                # A writer that is given a path leaves its file open until it is collected.
                sink = stack.enter_context(pa.OSFile(str(draft), "wb"))
                writer = stack.enter_context(open_file(sink, table.schema))
            writer.write_table(table)


def write_parquet(path: Path, table: pa.Table) -> None:
    """The table is written as it is, with its own metadata."""
    with (
        atomic(path) as draft,
        pa.OSFile(str(draft), "wb") as sink,
        _parquet_writer(sink, table.schema) as writer,
    ):
        writer.write_table(table)


def _parquet_writer(sink: pa.OSFile, schema: pa.Schema) -> pyarrow.parquet.ParquetWriter:
    """Floats seldom repeat, so a dictionary of them would only cost time and space."""
    repeating = [field.name for field in schema if not pa.types.is_floating(field.type)]
    return pyarrow.parquet.ParquetWriter(sink, schema, use_dictionary=repeating)


def read(paths: Iterable[Path]) -> Iterator[pd.DataFrame]:
    """Parquet files of results come back one at a time, as `write` takes them."""
    for path in paths:
        with pyarrow.parquet.ParquetFile(path) as file:
            frame = file.read().to_pandas()
        yield frame.set_index(frame.columns[0])


def _with_ids(frame: pd.DataFrame) -> pd.DataFrame:
    names = [f"{name}_id" if name in frame else name for name in frame.index.names]
    ids = frame.index.to_frame(index=False).set_axis(names, axis=1)
    return pd.concat([ids, frame.reset_index(drop=True)], axis=1)
