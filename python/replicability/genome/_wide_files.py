"""Two matrices of triplets by studies hold the estimates and their errors."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa

from replicability._data.account import Account
from replicability._data.sources import Reduced, Roles, arrange, from_estimates
from replicability._data.tables import NO_ID, NOT_AN_ID
from replicability._io import cells
from replicability._io.streams import Dialect, Stream, as_polars
from replicability._utils.errors import InputError
from replicability._utils.forks import check_polars
from replicability._utils.limits import check_rows
from replicability._utils.messages import listing
from replicability._utils.types import Floats
from replicability.genome._streamed import File, Streamed, summary_only

MASHR_MISSING_SE = 1e6
ID = "\x01id"
"""The first column gets this name, which no study has."""


@dataclass(frozen=True)
class Matrix:
    ids: pl.Series
    values: Floats
    """It is (triplet, study)."""

    def with_ids(self) -> "Matrix":
        if not self.ids.has_nulls():
            return self
        return Matrix(self.ids.drop_nulls(), self.values[self.ids.is_not_null().to_numpy()])


@dataclass(frozen=True)
class WideFiles(Streamed):
    """Two matrices with a row for each triplet, and a column for each study.

    The first column holds the triplets' ids. mashr's mark of a missing cell, 0 with an error of
    1e6, is read as missing. With `variance`, the second matrix holds variances. `decimal`,
    `encoding` and `sheet` are as in `LongFile`.
    """

    estimates: File
    se: File
    _: KW_ONLY
    variance: bool = False
    decimal: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None
    _labels: list[str] | None = field(default=None, init=False, repr=False)

    def _dialect(self) -> Dialect:
        return Dialect(self.decimal, self.encoding, self.sheet)

    def paths(self) -> list[Path]:
        return [Path(self.estimates), Path(self.se)]

    def description(self) -> dict[str, object]:
        return {"variance": self.variance, **self._dialect().stated()}

    def key(self, roles: Roles) -> Sequence[str]:
        return ["id"]

    def expected_rows(self) -> int:
        streams, labels = self._open()
        return sum(stream.rows for stream in streams) * len(labels)

    def reduce(self, roles: Roles, threads: int) -> Reduced:
        """In memory the matrices keep their shape, which is much faster than cell by cell."""
        check_polars()
        summary_only(roles)
        check_rows(self.expected_rows(), listing(map(str, self.paths())))
        streams, labels = self._open()
        tables = (pl.concat(_rows(stream, labels)) for stream in streams)
        estimates, se = (Matrix(rows[ID], rows.drop(ID).to_numpy(order="c")) for rows in tables)
        return self._reduce_matrices(estimates, se, labels)

    def batches(
        self, roles: Roles, counts: Counter[str], account: Account, threads: int
    ) -> Iterator[pl.DataFrame]:
        summary_only(roles)
        streams, labels = self._open()
        for is_se, stream in zip((False, True), streams, strict=True):
            for rows in _rows(stream, labels):
                # All of a batch's cells at once could be gigabytes.
                for number, label in enumerate(labels):
                    study = pl.lit(number, pl.UInt16)
                    yield rows.select(id=pl.nth(0), study=study, value=rows[label], is_se=is_se)

    def surveyed(self, sample: Callable[[], pl.DataFrame], total: int, roles: Roles) -> Self:
        """The studies are noted, since opening a workbook or an R file reads all of it."""
        surveyed = replace(self)
        object.__setattr__(surveyed, "_labels", self._open()[1])
        return surveyed

    def reduce_rows(self, rows: pl.DataFrame, roles: Roles, threads: int) -> Reduced:
        labels = self._labels or self._open()[1]

        def matrix(is_se: bool) -> Matrix:
            own = rows.filter(pl.col("is_se") == is_se).sort("id", "study")
            ids = own["id"].gather_every(len(labels))
            return Matrix(ids, own["value"].to_numpy().reshape(-1, len(labels)))

        return self._reduce_matrices(matrix(False), matrix(True), labels)

    def _open(self) -> tuple[list[Stream], list[str]]:
        """Returns both files, and the studies that they share."""
        if Path(self.estimates).resolve() == Path(self.se).resolve():
            raise InputError("One file is given for both the estimates and their errors.")
        streams = [_with_study_names(Stream.open(path, self._dialect())) for path in self.paths()]
        labels, others = (sorted(filter(_is_named, stream.header)) for stream in streams)
        if labels != others or len(set(labels)) < max(len(labels), 2):
            raise InputError(
                "Both matrices need the same two or more studies, once each, not "
                f"{listing(labels)} and {listing(others)}."
            )
        cells.check_case(labels, f"The header of {self.estimates}")
        return streams, labels

    def _reduce_matrices(self, estimates: Matrix, errors: Matrix, labels: list[str]) -> Reduced:
        unnamed, recorded = estimates.ids.null_count(), Account()
        for label in labels if unnamed else ():
            recorded.leave_out(label, NO_ID, unnamed)
        estimates = estimates.with_ids()
        estimate, error = estimates.values, self._in_order(errors.with_ids(), estimates.ids)
        if (wrong := (error < 0) | np.isinf(estimate)).any():
            row, column = map(int, np.argwhere(wrong)[0])
            raise InputError(
                f"Row {estimates.ids[row]!r} has an infinite estimate or a negative error for "
                f"study {labels[column]!r}. Correct it, or make it NA."
            )
        se = np.sqrt(error) if self.variance else error
        absent = np.isinf(se) | ((estimate == 0) & (se == MASHR_MISSING_SE))
        estimate = np.where(absent, np.nan, estimate)

        triplets = pd.Index(estimates.ids.to_pandas(), name="triplet")
        # Every triplet has every study, so each repeats the layout of a single one.
        _, layout = arrange(None, np.arange(len(labels)), triplets, pd.Index(labels, name="study"))
        order = layout["study"]
        layout["triplet"] = np.repeat(np.arange(len(triplets)), len(labels))
        layout["study"] = np.tile(order, len(triplets))
        studies = from_estimates(estimate.take(order, 1).ravel(), se.take(order, 1).ravel(), layout)
        dropped = int(np.count_nonzero(np.isnan(estimate + se))) + unnamed * len(labels)
        return Reduced(studies, dropped, recorded=recorded)

    def _in_order(self, errors: Matrix, first: pl.Series) -> Floats:
        """The errors are put in the order of the `first` matrix's ids."""
        second = errors.ids
        if first.equals(second) and first.n_unique() == len(first):
            return errors.values
        for ids, other, path in zip((first, second), (second, first), self.paths(), strict=True):
            if len(odd := ids.filter(ids.is_duplicated() | ~ids.is_in(other.implode()))):
                raise InputError(
                    f"Row {odd[0]!r} of {path} must stand exactly once in each matrix."
                )
        rows = first.replace_strict(second, np.arange(len(second)))
        return np.asarray(errors.values.take(rows.to_numpy(), axis=0))


def _with_study_names(stream: Stream) -> Stream:
    """The ids and any unnamed columns get names that start with a control character."""
    names = cells.labels(pa.array(stream.header[1:], pa.string())).to_pylist()
    return stream.renamed([ID, *(name or f"\x01{i}" for i, name in enumerate(names, 2))])


def _is_named(column: str) -> bool:
    return not column.startswith("\x01")


def _rows(stream: Stream, labels: list[str]) -> Iterator[pl.DataFrame]:
    """Each batch has the ids, and then the studies in the order of `labels`."""
    unnamed = [name for name in stream.header[1:] if not _is_named(name)]
    batch = None
    for batch in stream.read([ID], [*labels, *unnamed]):
        for name in unnamed:
            if batch.columns[name].null_count < len(batch.lines):
                raise InputError(f"Column {name[1:]} of {stream.path} has no name. Give its study.")
        ids = stream.labels(batch, ID)
        rows = as_polars({ID: ids} | {label: stream.floats(batch, label) for label in labels})
        yield rows.with_columns(pl.when(pl.col(ID) != NOT_AN_ID).then(ID))
    if batch is None:
        raise InputError(f"{stream.path} has a header but no rows.")
    if (last := str(ids[-1].as_py())).casefold().rstrip(":") in ("total", "totals", "grand total"):
        raise InputError(f"The last row of {stream.path}, {last!r}, sums up the others. Remove it.")
