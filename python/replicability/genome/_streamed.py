"""Files that a batch takes in place of X, and that can be streamed, share this base."""

import os
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import polars as pl

from replicability._data.account import Account
from replicability._data.design import SETTINGS
from replicability._data.sources import Reduced, Roles, Source, arrange, from_estimates
from replicability._io.streams import Stream
from replicability._utils.errors import InputError
from replicability._utils.forks import check_polars
from replicability._utils.limits import check_rows
from replicability._utils.messages import listing

type File = str | os.PathLike[str]


class Streamed(Source):
    """Rows come in batches, in any order. Any set of whole triplets can be reduced."""

    @abstractmethod
    def paths(self) -> list[Path]: ...

    @abstractmethod
    def description(self) -> dict[str, object]:
        """With the contents of `paths`, it decides the result."""

    @abstractmethod
    def key(self, roles: Roles) -> Sequence[str | pl.Expr]:
        """All rows of a triplet agree in these columns."""

    @abstractmethod
    def batches(
        self, roles: Roles, counts: Counter[str], account: Account, threads: int
    ) -> Iterator[pl.DataFrame]:
        """`counts` and `account` learn what the rows that are yielded cannot show."""

    @abstractmethod
    def reduce_rows(self, rows: pl.DataFrame, roles: Roles, threads: int) -> Reduced: ...

    def surveyed(self, sample: Callable[[], pl.DataFrame], total: int, roles: Roles) -> Self:
        """A random sample of the `total` rows settles what no part of them could tell alone."""
        return self

    def survey(self) -> dict[str, object] | None:
        """It is what `surveyed` settled, in JSON's types."""
        return None

    def unit(self) -> str | None:
        """A sentence says what the estimates are, if they are not the files' own."""
        return None

    def expected_rows(self) -> int:
        return sum(Stream.open(path).rows for path in self.paths())

    def reduce(self, roles: Roles, threads: int) -> Reduced:
        check_polars()
        check_rows(self.expected_rows(), listing(map(str, self.paths())))
        counts, account = Counter[str](), Account()
        rows = [batch for batch in self.batches(roles, counts, account, threads) if len(batch)]
        if not rows:
            raise InputError(
                f"No rows are left of {listing(map(str, self.paths()))}: {dict(counts)}."
            )
        reduced = self.reduce_rows(pl.concat(rows), roles, threads)
        return replace(
            reduced,
            counts=dict(+(counts + Counter(reduced.counts))),
            recorded=Account.total([account, reduced.recorded]),
            unit=self.unit(),
        )


def check_min_maf(min_maf: float) -> None:
    if not 0 <= min_maf < 0.5:
        raise InputError(f"min_maf must be at least 0 and below 0.5, not {min_maf!r}.")


def summary_only(roles: Roles) -> None:
    if roles.covariates or roles.robust or roles.eps is not None:
        raise InputError(
            "These files hold estimates: covariates, robust and an eps column do not apply."
        )
    roles.design.refuse(SETTINGS, "to these files, only to a long table")


def reduce_entries(rows: pl.DataFrame, triplets: pd.Index, labels: Sequence[str]) -> Reduced:
    """`rows` has one for each study of each triplet, both as codes."""
    triplet, study = (rows[name].to_numpy().astype(np.int64) for name in ("triplet", "study"))
    entry, layout = arrange(triplet, study, triplets, pd.Index(labels, name="study"))
    order = np.argsort(entry, kind="stable")
    studies = from_estimates(
        rows["estimate"].to_numpy()[order], rows["se"].to_numpy()[order], layout
    )
    return Reduced(studies, int(np.count_nonzero(studies.reason)))
