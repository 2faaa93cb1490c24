"""Files that a batch takes in place of X, and that can be streamed, share this base."""

import os
from abc import abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import polars as pl

from replicability._data.sources import Reduced, Roles, Source, arrange, from_estimates
from replicability._io.streams import Stream
from replicability._utils.errors import InputError
from replicability._utils.forks import check_polars
from replicability._utils.limits import check_rows
from replicability._utils.messages import listing

File: TypeAlias = str | os.PathLike[str]


class Streamed(Source):
    """Rows come in batches, in any order. Any set of whole triplets can be reduced."""

    @abstractmethod
    def paths(self) -> list[Path]: ...

    @abstractmethod
    def description(self) -> dict[str, object]:
        """With the contents of `paths`, it decides the result."""

    @abstractmethod
    def key(self, roles: Roles) -> Sequence[str]:
        """The columns that identify a triplet."""

    @abstractmethod
    def batches(self, roles: Roles, counts: Counter[str]) -> Iterator[pl.DataFrame]: ...

    @abstractmethod
    def reduce_rows(self, rows: pl.DataFrame, roles: Roles, threads: int) -> Reduced: ...

    def expected_rows(self) -> int:
        return sum(Stream.open(path).rows for path in self.paths())

    def reduce(self, roles: Roles, threads: int) -> Reduced:
        check_polars()
        check_rows(self.expected_rows(), listing(map(str, self.paths())))
        counts: Counter[str] = Counter()
        rows = [batch for batch in self.batches(roles, counts) if len(batch)]
        if not rows:
            raise InputError(
                f"No rows are left of {listing(map(str, self.paths()))}: {dict(counts)}."
            )
        reduced = self.reduce_rows(pl.concat(rows), roles, threads)
        return replace(reduced, counts=dict(+(counts + Counter(reduced.counts))))


def summary_only(roles: Roles) -> None:
    if roles.covariates or roles.robust or roles.eps is not None:
        raise InputError(
            "These files hold estimates: covariates, robust and an eps column do not apply."
        )


def reduce_entries(rows: pl.DataFrame, triplets: pd.Index, labels: Sequence[str]) -> Reduced:
    """`rows` has one for each study of each triplet, both as codes."""
    triplet, study = (rows[name].to_numpy().astype(np.int64) for name in ("triplet", "study"))
    entry, layout = arrange(triplet, study, triplets, pd.Index(labels, name="study"))
    order = np.argsort(entry, kind="stable")
    studies = from_estimates(
        rows["estimate"].to_numpy()[order], rows["se"].to_numpy()[order], layout
    )
    return Reduced(studies, int(np.count_nonzero(studies.reason)))
