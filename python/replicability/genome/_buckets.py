"""A stream of rows is dealt out to buckets on disk, so that all rows of a triplet share one."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.ipc

from replicability._utils.errors import InputError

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


def write_buckets(
    batches: Iterable[pl.DataFrame],
    key: Sequence[str],
    buckets: int,
    new_file: Callable[[], AbstractContextManager[Path]],
) -> list[Contents]:
    """Each file holds a record batch for each bucket, so only one file is ever open."""
    pending: list[pl.DataFrame] = []
    contents, size = [Contents()] * buckets, 0

    def spill() -> None:
        rows = pl.concat(pending, rechunk=True)
        pending.clear()
        # Struct hashes tell apart keys whose parts merely trade places.
        bucket = rows.select(pl.struct(key).hash() % buckets).to_series().to_numpy()
        # NumPy sorts the smallest whole numbers by counting.
        bucket = bucket.astype(np.min_scalar_type(buckets))
        rows = rows[np.argsort(bucket, kind="stable")].rechunk()
        hashes, sizes = rows.hash_rows().to_numpy(), np.bincount(bucket, minlength=buckets)
        table = rows.to_arrow(compat_level=pl.CompatLevel.oldest())
        [whole] = table.combine_chunks().to_batches()
        options = pyarrow.ipc.IpcWriteOptions(compression="lz4")
        with (
            new_file() as path,
            pa.OSFile(str(path), "wb") as sink,
            pyarrow.ipc.new_file(sink, table.schema, options=options) as file,
        ):
            start = 0
            for index, length in enumerate(sizes.tolist()):
                file.write_batch(whole.slice(start, length))
                contents[index] += Contents(length, int(hashes[start : start + length].sum()))
                start += length

    for batch in filter(len, batches):
        pending.append(batch)
        size += int(batch.estimated_size()) + 16 * batch.width * len(batch) // 2
        if size > SPILL_BYTES:
            spill()
            size = 0
    if pending:
        spill()
    if not any(bucket.rows for bucket in contents):
        raise InputError("The files have no rows to score.")
    return contents


def read_bucket(files: Sequence[Path], index: int) -> pl.DataFrame:
    batches = []
    for path in files:
        if not path.is_file():
            raise FileNotFoundError(f"{path} is absent. Every worker must see that folder.")
        with pa.OSFile(str(path)) as file:
            batches.append(pyarrow.ipc.open_file(file).get_batch(index))
    return pl.DataFrame(pa.Table.from_batches(batches))
