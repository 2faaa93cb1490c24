"""A long table, or two wide ones, can be streamed."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path

import pandas as pd
import polars as pl

from replicability._data.sources import Reduced, Roles, as_list
from replicability._data.tables import reduce_table
from replicability._io.header import Header, position
from replicability._io.streams import Stream
from replicability._utils.errors import InputError
from replicability._utils.messages import listing
from replicability.genome._streamed import File, Streamed, reduce_entries, summary_only

MASHR_MISSING_SE = 1e6


@dataclass(frozen=True)
class WideFiles(Streamed):
    """Two matrices with a row for each triplet, and a column for each study.

    The first column holds the triplets' ids. mashr's mark of a missing cell, 0 with an error of
    1e6, is read as missing. With `variance`, the second matrix holds variances.
    """

    estimates: File
    se: File
    _: KW_ONLY
    variance: bool = False

    def paths(self) -> list[Path]:
        return [Path(self.estimates), Path(self.se)]

    def description(self) -> dict[str, object]:
        return {"variance": self.variance}

    def key(self, roles: Roles) -> Sequence[str]:
        return ["id"]

    def _labels(self) -> list[str]:
        labels, others = (sorted(Stream.open(path).header[1:]) for path in self.paths())
        if labels != others or len(set(labels)) < max(len(labels), 2):
            raise InputError(
                "Both matrices need the same two or more studies, once each, not "
                f"{listing(labels)} and {listing(others)}."
            )
        return labels

    def expected_rows(self) -> int:
        return super().expected_rows() * len(self._labels())

    def batches(self, roles: Roles, counts: Counter[str]) -> Iterator[pl.DataFrame]:
        summary_only(roles)
        labels = self._labels()
        for name, path in zip(("estimate", "se"), self.paths(), strict=True):
            stream = Stream.open(path)
            for batch in stream.batches(stream.header[:1], labels):
                cells = [
                    batch.select(id=pl.nth(0), study=pl.lit(i, pl.UInt16), value=pl.nth(i + 1))
                    for i in range(len(labels))
                ]
                yield pl.concat(cells).with_columns(is_se=name == "se")

    def reduce_rows(self, rows: pl.DataFrame, roles: Roles, threads: int) -> Reduced:
        estimates, se = (
            rows.filter(pl.col("is_se") == flag).sort("id", "study") for flag in (False, True)
        )
        for part, other, path in zip((estimates, se), (se, estimates), self.paths(), strict=True):
            ids = part.filter(pl.col("study") == 0)["id"]
            if len(odd := ids.filter(ids.is_duplicated() | ~ids.is_in(other["id"].implode()))):
                raise InputError(
                    f"Row {odd[0]!r} of {path} must stand exactly once in each matrix."
                )
        error = se["value"].fill_nan(None)
        if len(wrong := se.filter((error <= 0) | estimates["value"].is_infinite())):
            raise InputError(
                f"Row {wrong['id'][0]!r} has an infinite estimate or an error that is not "
                "positive. Make it NA."
            )
        error = error.sqrt() if self.variance else error
        absent = error.is_infinite() | ((estimates["value"] == 0) & (error == MASHR_MISSING_SE))
        entries = estimates.select(
            "study",
            triplet=pl.col("id").rle_id(),
            se=error,
            estimate=pl.when(~absent).then("value"),
        )
        return reduce_entries(
            entries,
            pd.Index(estimates["id"].unique(maintain_order=True), name="triplet"),
            self._labels(),
        )


@dataclass(frozen=True)
class LongFile(Streamed):
    """A long table in a Parquet or plain delimited file, with the estimator's columns."""

    path: File

    def paths(self) -> list[Path]:
        return [Path(self.path)]

    def description(self) -> dict[str, object]:
        return {}

    def key(self, roles: Roles) -> Sequence[str]:
        return list(map(str, roles.triplet))

    def batches(self, roles: Roles, counts: Counter[str]) -> Iterator[pl.DataFrame]:
        stream = Stream.open(Path(self.path))
        measured = [roles.outcome, roles.se or roles.variance or roles.predictor, roles.eps]
        if roles.outcome is None:
            raise InputError("Name the file's column of outcomes or estimates with outcome=.")
        texts, numbers = (
            {
                str(name): stream.header[position(str(name), Header(1, stream.header), stream.path)]
                for name in names
                if name is not None
            }
            for names in ([*roles.triplet, roles.study], [*measured, *as_list(roles.covariates)])
        )
        for batch in stream.batches(list(texts.values()), list(numbers.values())):
            counts["rows read"] += len(batch)
            labels = {
                name: pl.col(own).str.strip_chars().replace("", None) for name, own in texts.items()
            }
            yield batch.select(**labels, **numbers)

    def reduce_rows(self, rows: pl.DataFrame, roles: Roles, threads: int) -> Reduced:
        return reduce_table(rows.sort(self.key(roles), maintain_order=True), None, roles, threads)
