"""A long table can be streamed, and is then read and checked just as it is in memory."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd
import polars as pl
import pyarrow as pa

from replicability._data import columns
from replicability._data.account import Account
from replicability._data.missing import without_missing
from replicability._data.repeats import id_columns
from replicability._data.sources import Reduced, Roles, as_list
from replicability._data.tables import reduce_table
from replicability._io import cells, revman
from replicability._io.streams import Batch, Dialect, Stream, as_polars
from replicability._utils.errors import InputError
from replicability._utils.types import Ints
from replicability.genome._codes import Coded
from replicability.genome._streamed import File, Streamed

LINE = "\x01line"
"""Each row takes its line along under this name, which no column has, for errors to cite."""


@dataclass(frozen=True)
class LongFile(Streamed):
    """A long table in any file that `read_table` reads, with the estimator's columns.

    Parameters
    ----------
    path : file
    decimal : {".", ","}, optional
        The decimal mark, where the file leaves it in doubt.
    encoding : str, default "utf-8"
    sheet : str, optional
        Of a workbook or an R workspace in which several fit.
    """

    path: File
    _: KW_ONLY
    decimal: str | None = None
    encoding: str = "utf-8"
    sheet: str | None = None

    def _dialect(self) -> Dialect:
        return Dialect(self.decimal, self.encoding, self.sheet)

    def paths(self) -> list[Path]:
        return [Path(self.path)]

    def description(self) -> dict[str, object]:
        return self._dialect().stated()

    def key(self, roles: Roles) -> Sequence[str]:
        return list(map(str, roles.triplet))

    def expected_rows(self) -> int:
        return Stream.count_rows(Path(self.path), self._dialect())

    def batches(
        self, roles: Roles, counts: Counter[str], account: Account, threads: int
    ) -> Iterator[pl.DataFrame]:
        if roles.outcome is None:
            raise InputError("Name the file's column of outcomes or estimates with outcome=.")
        design, has_rows = roles.design, roles.se is None and roles.variance is None
        study = _names(*columns.study_columns(roles.study))
        labels = [*self.key(roles), *study, *_names(design.pair, design.cluster)]
        may_be_text = _names(*as_list(roles.covariates), design.interaction)
        may_be_text += _names(roles.outcome, roles.predictor) if has_rows else []
        measured = [*_names(roles.outcome, roles.se, roles.variance), *may_be_text]
        numbers = [*measured, *_names(roles.eps)]
        stream = Stream.open(Path(self.path), self._dialect(), [*labels, *numbers])
        revman.refuse(stream)
        if has_rows and design.pair is None and design.cluster is None:
            labels += id_columns(stream.header, [*labels, *numbers])
        factors: list[str] | None = None
        first_rows = _FirstRows()
        arms = _names(roles.predictor, design.interaction) if has_rows else []
        arms += _names(roles.outcome) if design.family == "binomial" else []
        stream = stream.coded([name for name in labels if name not in numbers])
        for batch in stream.read(labels, numbers, arms):
            batch = _without_codes(batch, measured, design.missing)
            if factors is None:
                factors = [name for name in may_be_text if _is_factor(batch.columns[name], name)]
            rows = _typed(stream, batch, [*labels, *factors])
            counts["rows read"] += len(rows)
            if study[1:]:
                joined = pl.concat_str(study, separator=" ", ignore_nulls=True)
                label = rows.select(joined).to_series()
                present = label.unique().drop_nulls().to_list()
            else:
                label, present = rows[study[0]], stream.distinct_labels(batch, study[0])
            first_rows.add(label, present, batch.lines)
            yield rows
        counts.update(stream.left_out)
        if factors is None:
            raise InputError(f"{self.path} has a header but no rows.")
        studies = first_rows.column().rename(" ".join(study))
        cells.check_studies(studies.rename_axis(Stream.unit(stream.path)))

    def reduce_rows(self, rows: pl.DataFrame, roles: Roles, threads: int) -> Reduced:
        texts = [*self.key(roles), *_names(*columns.study_columns(roles.study))]
        # Codes in the order of the texts sort as those do, and much faster.
        coded = {name: _sorted_categories(rows[name]) for name in texts}
        keys = pl.DataFrame({name: coded[name].codes for name in self.key(roles)})
        order = keys.select(pl.arg_sort_by(keys.columns, maintain_order=True)).to_series()
        table = rows.drop(texts)[order].to_pandas()
        for name, labels in coded.items():
            table[name] = labels.take(order.to_numpy())
        table = table[rows.columns]
        # A run that was staged in format 1 has no lines.
        if LINE in table:
            table.index = pd.Index(table.pop(LINE), name=Stream.unit(Path(self.path)))
        reduced = reduce_table(table, None, roles, threads)
        if len(reduced.levels) < 2:
            return reduced
        baseline, other = reduced.levels
        what = f"triplets that compare {other!r} with the baseline {baseline!r}"
        return replace(reduced, counts={what: len(reduced.studies.triplets)})


def _names(*roles: object) -> list[str]:
    return [str(name) for name in roles if name is not None]


def _sorted_categories(texts: pl.Series) -> pd.Categorical:
    """The categories are in alphabetical order."""
    coded = Coded.of(texts)
    return pd.Categorical.from_codes(coded.codes, pd.Index(coded.distinct.to_pandas()))


def _without_codes(batch: Batch, names: Sequence[str], missing: Any) -> Batch:
    """A text that is declared missing must go before its column is taken as numbers or levels."""
    texts = [name for name in names if missing is not None and cells.is_text(batch.columns[name])]
    kept = {name: without_missing(batch.columns[name].to_pandas(), missing) for name in texts}
    arrays = {name: pa.array(text, pa.string(), from_pandas=True) for name, text in kept.items()}
    return Batch(batch.columns | arrays, batch.lines)


def _is_factor(values: Any, name: str) -> bool:
    """Levels are taken in alphabetical order, so a file that orders them otherwise is refused."""
    is_coded = pa.types.is_dictionary(values.type)
    factor = columns.levels(values.to_pandas()) if is_coded or cells.is_text(values) else None
    if factor is not None and list(factor[1]) != sorted(factor[1], key=str.casefold):
        raise InputError(
            f"The levels of column {name!r} have an order of their own, which a streamed file "
            "loses. Code them as numbers without labels, or read the file in memory."
        )
    return factor is not None


def _typed(stream: Stream, batch: Batch, texts: Sequence[str]) -> pl.DataFrame:
    """The columns that are not `texts` are floats."""
    labels = {name: stream.labels(batch, name) for name in texts}
    numbers = {name: stream.floats(batch, name) for name in batch.columns if name not in texts}
    return as_polars(labels | numbers | {LINE: batch.lines})


@dataclass
class _FirstRows:
    """Each study keeps its first two rows, which tell a study from a single row of totals."""

    lines: dict[str, list[int]] = field(default_factory=dict)

    def add(self, study: pl.Series, present: list[str], lines: Ints) -> None:
        """`present` has at least the studies of these rows."""
        if wanting := [name for name in present if len(self.lines.get(name, ())) < 2]:
            rows = pl.DataFrame({"study": study, "line": lines}).filter(study.is_in(wanting))
            for name, line in rows.group_by("study").head(2).iter_rows():
                self.lines[name] = [*self.lines.get(name, ()), line][:2]

    def column(self) -> "pd.Series[str]":
        """It has the studies of those rows, by line."""
        studies = {line: name for name, own in self.lines.items() for line in own}
        return pd.Series(studies, dtype=str).sort_index()
