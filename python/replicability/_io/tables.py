"""Reads chosen columns of a file into memory."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from replicability._data.repeats import id_columns
from replicability._io import cells
from replicability._io.streams import Batch, Dialect, Stream

__all__ = ["Dialect", "read_table"]


def read_table(
    path: Path,
    labels: Sequence[str],
    numbers: Sequence[str],
    dialect: Dialect,
    with_ids: bool = False,
) -> pd.DataFrame:
    """The columns have the names that were asked for, and each row its line as its index.

    Empty rows are passed over. A number column that holds other text stays text, for its user to
    take as categories or to refuse. `with_ids` adds the columns whose names speak of people or
    clusters.
    """
    stream = Stream.open(path, dialect, [*labels, *numbers])
    if with_ids:
        labels = [*labels, *id_columns(stream.header, [*labels, *numbers])]

    def with_labels(batch: Batch) -> Batch:
        texts = (name for name in labels if cells.is_text(batch.columns[name]))
        tidy = {name: cells.labels(batch.columns[name]).dictionary_encode() for name in texts}
        return Batch(batch.columns | tidy, batch.lines)

    return stream.gather(map(with_labels, stream.read(labels, numbers)))
