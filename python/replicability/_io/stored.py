"""Some files store typed columns, so they are read without parsing any text."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np
import pyarrow as pa

from replicability._io.delimited import BLOCK_BYTES, Block

BATCH_ROWS = 1 << 17
LENGTH_BYTES = 4
"""In Parquet, a text that is written out starts with its length in so many."""


class Stored(Protocol):
    @property
    def names(self) -> Sequence[str]: ...

    @property
    def rows(self) -> int: ...

    def value_labels(self, position: int) -> Mapping[Any, str]:
        """Each code of the column may have a name."""

    def blocks(self, wanted: Sequence[int]) -> Iterator[Block]:
        """Declared missing values are null. A file with value labels comes as one block."""


def one_block(columns: dict[int, Any]) -> Iterator[Block]:
    yield columns, np.arange(1, len(next(iter(columns.values()))) + 1)


@dataclass(frozen=True)
class ParquetFile:
    path: Path
    names: Sequence[str]
    rows: int
    coded: Collection[int] = ()
    """Of these columns, those whose texts repeat come as Arrow dictionaries."""

    @classmethod
    def open(cls, path: Path) -> Self:
        from pyarrow import parquet

        with parquet.ParquetFile(path) as file:
            return cls(path, _index_first(file.schema_arrow), file.metadata.num_rows)

    def value_labels(self, position: int) -> Mapping[Any, str]:
        return {}

    def blocks(self, wanted: Sequence[int]) -> Iterator[Block]:
        from pyarrow import parquet

        row, names = 1, {i: self.names[i] for i in wanted}
        metadata = parquet.read_metadata(self.path)
        coded = _repeating(metadata, [self.names[i] for i in self.coded])
        # Codes hold within a row group, so a batch that reached past one would be cut in two.
        groups = [[group] for group in range(metadata.num_row_groups)] if coded else [None]
        with parquet.ParquetFile(
            self.path,
            metadata=metadata,
            read_dictionary=coded,
            pre_buffer=False,
            buffer_size=BLOCK_BYTES,
        ) as file:
            batches = (file.iter_batches(BATCH_ROWS, own, list(names.values())) for own in groups)
            for batch in chain.from_iterable(batches):
                yield {i: batch[n] for i, n in names.items()}, np.arange(row, row + len(batch))
                row += len(batch)


def _repeating(metadata: Any, names: Collection[str]) -> list[str]:
    """Texts that take less room than their lengths alone would are stored as codes."""
    # A batch of codes ends with its row group, so small groups would give many small batches.
    if metadata.num_rows <= metadata.num_row_groups * BATCH_ROWS // 2:
        return []
    group = metadata.row_group(0)
    return [
        column.path_in_schema
        for column in map(group.column, range(group.num_columns))
        if column.path_in_schema in names
        and column.physical_type == "BYTE_ARRAY"
        and column.total_uncompressed_size < LENGTH_BYTES * column.num_values
    ]


def _index_first(schema: Any) -> list[str]:
    """pandas stores an index last. It leads here, as in CSV, unless it only numbers the rows."""
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    index = [name for name in index if name in schema.names]
    unnamed = [name for name in index if name.startswith("__index_level_")]
    numbering = [name for name in unnamed if pa.types.is_integer(schema.field(name).type)]
    ids = [name for name in index if name not in numbering]
    return ids + [name for name in schema.names if name not in index]
