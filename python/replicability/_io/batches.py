"""A table is read a batch of rows at a time."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from replicability._io import cells
from replicability._utils.threads import ahead
from replicability._utils.types import Ints


@dataclass(frozen=True)
class Batch:
    columns: dict[str, Any]
    """They are Arrow arrays, under the names that were asked for."""
    lines: Ints
    """Each row has its line in the file."""


def read_ahead[T](items: Iterator[T]) -> Iterator[T]:
    """A thread fetches the next item while this one is used. No item may be None."""
    fetched = ahead(repeat(partial(next, items, None)), threads=2, most=1)
    while (item := next(fetched)) is not None:
        yield item


def without_empty_rows(batch: Batch) -> Batch:
    columns = batch.columns.values()
    if any(not _has_text(values) and values.null_count == 0 for values in columns):
        return batch
    filled = np.zeros(len(batch.lines), dtype=bool)
    for values in columns:
        if _has_text(values):
            trimmed = pc.utf8_trim_whitespace(values.cast(pa.string()))
            has_value = pc.not_equal(trimmed, "").fill_null(False)
        else:
            has_value = values.is_valid()
        filled |= has_value.to_numpy(zero_copy_only=False)
        if filled.all():
            return batch
    kept = {name: values.filter(pa.array(filled)) for name, values in batch.columns.items()}
    return Batch(kept, batch.lines[filled])


def _has_text(values: Any) -> bool:
    return cells.is_text(getattr(values, "dictionary", values))


def joined(parts: list[Any]) -> Any:
    """A column that is text in one batch is text in all."""
    if len({part.type for part in parts}) > 1:
        parts = [part.cast(pa.string()) for part in parts]
    chunks = [chunk for part in parts for chunk in getattr(part, "chunks", [part])]
    return pa.chunked_array(chunks, parts[0].type)
