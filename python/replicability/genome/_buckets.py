"""Deals a stream of rows out to buckets on disk, so that all rows of a triplet share one."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import polars as pl
import pyarrow as pa
import pyarrow.ipc

from replicability._io.output import atomic
from replicability._utils.errors import InputError

SPILL_BYTES = 1 << 26


def write_buckets(
    batches: Iterable[pl.DataFrame], key: Sequence[str], buckets: int, folder: Path
) -> None:
    """Each file holds a record batch for each bucket, so only one file is ever open."""
    pending: list[pl.DataFrame] = []
    size = spills = 0

    def spill() -> None:
        rows = pl.concat(pending)
        pending.clear()
        # Struct hashes tell apart keys whose parts merely trade places.
        bucket = rows.select(pl.struct(key).hash() % buckets).to_series()
        table = rows[bucket.arg_sort()].rechunk().to_arrow(compat_level=pl.CompatLevel.oldest())
        [whole], sizes = table.combine_chunks().to_batches(), dict(bucket.value_counts().rows())
        options = pyarrow.ipc.IpcWriteOptions(compression="lz4")
        with (
            atomic(folder / f"{spills:06}.arrow") as path,
            pyarrow.ipc.new_file(path, table.schema, options=options) as file,
        ):
            start = 0
            for index in range(buckets):
                file.write_batch(whole.slice(start, sizes.get(index, 0)))
                start += sizes.get(index, 0)

    for batch in filter(len, batches):
        pending.append(batch)
        size += int(batch.estimated_size()) + 16 * batch.width * len(batch) // 2
        if size > SPILL_BYTES:
            spill()
            size, spills = 0, spills + 1
    if pending:
        spill()
    elif spills == 0:
        raise InputError("The files have no rows to score.")


def read_bucket(folder: Path, index: int) -> pl.DataFrame:
    batches = []
    for path in sorted(folder.glob("*.arrow")):
        with pa.OSFile(str(path)) as file:
            batches.append(pyarrow.ipc.open_file(file).get_batch(index))
    if not batches:
        raise FileNotFoundError(f"{folder} is empty or absent. Every worker must see that folder.")
    return pl.DataFrame(pa.Table.from_batches(batches))
