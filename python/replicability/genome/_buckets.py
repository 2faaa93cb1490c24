"""A stream of rows is dealt out to buckets on disk, so that all rows of a triplet share one."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from operator import add
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.ipc

from replicability._utils.errors import InputError
from replicability._utils.threads import ahead

SPILL_BYTES = 1 << 26
HASHES = 1 << 64


@dataclass(frozen=True)
class Contents:
    """This describes a bucket's rows, whatever their order."""

    rows: int = 0
    hash: int = 0
    """It is the sum of the rows' hashes."""

    @classmethod
    def of(cls, rows: pl.DataFrame) -> Self:
        return cls(len(rows), int(rows.hash_rows().to_numpy().sum()))

    def __add__(self, other: Self) -> Self:
        return type(self)(self.rows + other.rows, (self.hash + other.hash) % HASHES)


@dataclass(frozen=True)
class Spill:
    """Some rows are ready to be written."""

    file: pa.Buffer
    """It holds a record batch for each bucket, so that only one file is ever open."""
    contents: list[Contents]


def write_buckets(
    batches: Iterable[pl.DataFrame],
    key: Sequence[str | pl.Expr],
    buckets: int,
    new_file: Callable[[], AbstractContextManager[Path]],
    threads: int,
) -> list[Contents]:
    """One file's rows are dealt while the next file's are read."""
    contents = [Contents()] * buckets
    jobs = (partial(_dealt, group, key, buckets) for group in _groups(batches))
    for spill in ahead(jobs, threads, most=1):
        with new_file() as path, pa.OSFile(str(path), "wb") as sink:
            sink.write(spill.file)
        contents = list(map(add, contents, spill.contents, strict=True))
    if not any(bucket.rows for bucket in contents):
        raise InputError("The files have no rows to score.")
    return contents


def _groups(batches: Iterable[pl.DataFrame]) -> Iterator[list[pl.DataFrame]]:
    """Each group has enough rows for a file."""
    group, size = [], 0
    for batch in filter(len, batches):
        group.append(batch)
        size += int(batch.estimated_size()) + 16 * batch.width * len(batch) // 2
        if size > SPILL_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group


def _dealt(group: list[pl.DataFrame], key: Sequence[str | pl.Expr], buckets: int) -> Spill:
    """The `group` is emptied, which frees its memory."""
    rows = pl.concat(group, rechunk=True)
    group.clear()
    # Struct hashes tell apart keys whose parts merely trade places.
    bucket = rows.select(pl.struct(key).hash() % buckets).to_series().to_numpy()
    # NumPy sorts the smallest whole numbers by counting.
    order = np.argsort(bucket.astype(np.min_scalar_type(buckets)), kind="stable")
    sizes = np.bincount(bucket.astype(np.intp), minlength=buckets)
    # Texts are hashed faster in the order in which they lie in memory.
    hashes = rows.hash_rows().to_numpy()[order]
    whole = _record_batch(rows[order])

    sink, contents, start = pa.BufferOutputStream(), [], 0
    options = pyarrow.ipc.IpcWriteOptions(compression="lz4")
    with pyarrow.ipc.new_file(sink, whole.schema, options=options) as file:
        for length in sizes.tolist():
            file.write_batch(whole.slice(start, length))
            contents.append(Contents(length, int(hashes[start : start + length].sum())))
            start += length
    return Spill(sink.getvalue(), contents)


def _record_batch(rows: pl.DataFrame) -> pa.RecordBatch:
    """Texts get the shorter kind of offsets, which are much faster to compress."""
    table = rows.rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())
    fields = (f.with_type(pa.string()) if f.type == pa.large_string() else f for f in table.schema)
    [whole] = table.cast(pa.schema(fields)).combine_chunks().to_batches()
    return whole


def read_bucket(files: Sequence[Path], index: int) -> pl.DataFrame:
    batches = []
    for path in files:
        if not path.is_file():
            raise FileNotFoundError(f"{path} is absent. Every worker must see that folder.")
        with pa.OSFile(str(path)) as file:
            batches.append(pyarrow.ipc.open_file(file).get_batch(index))
    return pl.DataFrame(pa.Table.from_batches(batches))
