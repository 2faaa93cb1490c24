"""Reads chosen columns of a file into memory."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from replicability._data.repeats import id_columns
from replicability._io import cells, revman
from replicability._io.header import position
from replicability._io.streams import Batch, Dialect, Stream
from replicability._utils.errors import InputError

__all__ = ["Dialect", "read_table"]


def read_table(
    path: Path,
    labels: Sequence[str],
    numbers: Sequence[str],
    dialect: Dialect,
    with_ids: bool = False,
    arms: Sequence[str] = (),
    tell: Callable[[str], object] = lambda _: None,
) -> pd.DataFrame:
    """The columns have the names that were asked for, and each row its line as its index.

    Empty rows are passed over. A number column that holds other text stays text, for its user to
    take as categories or to refuse. `with_ids` adds the columns whose names speak of people or
    clusters. Those `numbers` that are `arms` take their value labels if they have two values.
    `tell` hears of rows that were left out, and of value labels that were not used.
    """
    stream = Stream.open(path, dialect, [*labels, *numbers])
    revman.refuse(stream)
    if with_ids:
        labels = [*labels, *id_columns(stream.header, [*labels, *numbers])]
    table = gather(stream, labels, numbers, arms)
    for note in [*stream.notes, *left_out(stream)]:
        tell(note)
    return table


def gather(
    stream: Stream, labels: Sequence[str], numbers: Sequence[str], arms: Sequence[str] = ()
) -> pd.DataFrame:
    def with_labels(batch: Batch) -> Batch:
        texts = (name for name in labels if cells.is_text(batch.columns[name]))
        tidy = {name: _coded(cells.labels(batch.columns[name])) for name in texts}
        return Batch(batch.columns | tidy, batch.lines)

    return stream.gather(map(with_labels, stream.read(labels, numbers, arms)))


def _coded(texts: Any) -> Any:
    """The codes form one chunk, or their shared dictionary would be merged again for each."""
    codes = texts.dictionary_encode()
    return codes.combine_chunks() if isinstance(codes, pa.ChunkedArray) else codes


def every_column(stream: Stream, labels: Sequence[str]) -> pd.DataFrame:
    """Columns of dates, addresses or free text stay text, without a word about their numbers."""
    names = list(stream.header)
    for name in labels:
        names[position(name, stream.layout, stream.path)] = name
    names = [name or f"column {number}" for number, name in enumerate(names, 1)]
    stream, others = stream.renamed(names), [name for name in names if name not in labels]
    words = set[str]()
    if not stream.is_stored:
        for batch in replace(stream, left_out=Counter()).read(others or labels, []):
            undecided = [name for name in others if name not in words]
            words |= {name for name in undecided if not cells.are_numbers(batch.columns[name])}
    texts = [*labels, *(name for name in others if name in words)]
    try:
        table = gather(stream, texts, [name for name in others if name not in words])
    except InputError as error:
        raise InputError(
            f"{error} Or read only the columns that you need, with columns=."
        ) from None
    for name in words:
        coded = table[name].cat
        distinct = coded.categories.astype("str")
        kept = distinct.where(~distinct.str.lower().isin(cells.MISSING)).array
        table[name] = kept.take(coded.codes.to_numpy(), allow_fill=True)
    return table[names]


def left_out(stream: Stream) -> list[str]:
    return [f"{why[0].upper()}{why[1:]}: {count:,}." for why, count in stream.left_out.items()]
