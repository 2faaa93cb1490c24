"""Single triplets are found again among a run's buckets, to be shown in full."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet

from replicability._data.sources import Reduced
from replicability._data.studies import stable_keys
from replicability._models.explain import as_id, not_found, positions_of, take
from replicability.genome._parts import TRIPLETS, part_name
from replicability.genome._steps import Run


def find_scored(run: Run, ids: pd.Index) -> list[Reduced]:
    """Each id has its data. The parts say which buckets hold them, so only those are read."""
    found: dict[int, Reduced] = {}
    batch = run.fitted()
    for index in _filled(run):
        if len(found) == len(ids):
            break
        with pyarrow.parquet.ParquetFile(run.work.path / part_name(TRIPLETS, index)) as file:
            names = file.schema_arrow.names[: ids.nlevels]
            own = file.read(names).to_pandas().set_index(names).index
        if (positions_of(ids, stable_keys(own)) >= 0).any():
            reduced = run.reduce(batch, run.bucket(index))
            positions = positions_of(ids, reduced.studies.keys)
            for place in np.flatnonzero(positions >= 0):
                found[int(place)] = take(reduced, positions[[place]])
    return [found[place] for place in range(len(ids))]


def find_staged(run: Run, triplet: Any) -> Reduced:
    """The buckets are reduced one by one, until the triplet turns up."""
    batch = run.fitted()
    for index in _filled(run):
        reduced = run.reduce(batch, run.bucket(index))
        triplets = reduced.studies.triplets
        positions = positions_of(as_id(triplet, triplets), reduced.studies.keys)
        if positions.item() >= 0:
            return take(reduced, positions)
    raise not_found(as_id(triplet, triplets), triplets)


def _filled(run: Run) -> Iterable[int]:
    return (index for index, bucket in enumerate(run.staged.buckets) if bucket.rows)
