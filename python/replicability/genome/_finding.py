"""Single triplets are found again among a run's buckets, to be shown in full."""

from collections.abc import Iterable
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.parquet

from replicability._data.sources import Reduced
from replicability._models.explain import as_id, not_found, positions_of, take
from replicability._utils.threads import ahead, thread_count
from replicability.genome._parts import BUCKETS_AHEAD, TRIPLETS, part_name
from replicability.genome._steps import Run


def find_scored(run: Run, ids: pd.Index) -> list[Reduced]:
    """Each id has its data. The parts say which buckets hold them, so only those are read."""
    found: dict[int, Reduced] = {}
    batch = run.fitted()
    needed = takewhile(lambda _: len(found) < len(ids), _filled(run))
    holders = (index for index in needed if _may_hold(run, index, ids))
    jobs = (partial(run.reduce, batch, run.bucket(index)) for index in holders)
    for reduced in ahead(jobs, thread_count(run.n_jobs), BUCKETS_AHEAD):
        positions = positions_of(ids, reduced.studies.keys)
        for place in np.flatnonzero(positions >= 0):
            found[int(place)] = take(reduced, positions[[place]])
    return [found[place] for place in range(len(ids))]


def _may_hold(run: Run, index: int, ids: pd.Index) -> bool:
    """The ids are matched column by column, which is far quicker than making the part's keys."""
    with pyarrow.parquet.ParquetFile(run.work.path / part_name(TRIPLETS, index)) as file:
        own = file.read(file.schema_arrow.names[: ids.nlevels]).to_pandas()
    matches = [
        own.iloc[:, level].astype(str).isin(ids.get_level_values(level).astype(str))
        for level in range(ids.nlevels)
    ]
    return bool(np.all(matches, axis=0).any())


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
