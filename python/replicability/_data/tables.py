"""A long table of rows, or of summary data, becomes `Studies` here."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from replicability import _core
from replicability._data import columns
from replicability._data.account import Account, Line
from replicability._data.guards import check_ratio_column
from replicability._data.sources import (
    Layout,
    Reduced,
    Roles,
    Samples,
    arrange,
    as_list,
    from_estimates,
    from_fits,
)
from replicability._data.studies import REASONS, Studies
from replicability._utils.errors import InputError
from replicability._utils.limits import check_size
from replicability._utils.messages import listing, quoted
from replicability._utils.types import Floats, Ints

MAX_COVARIATES = 2_000
"""The time grows with the square of the covariates, indicators of text columns included."""
NOT_AN_ID = "."
"""VCF and PLINK write this for every variant that has no id."""
NO_ID = "no id"


class _Table:
    """Hands out each column once, so that no column plays two parts."""

    def __init__(self, frame: pd.DataFrame) -> None:
        self.frame = frame
        self.parts: dict[int, str] = {}

    def claim(self, column: Hashable, part: str) -> "pd.Series[Any]":
        position = columns.locate(self.frame, column, part)
        series = self.frame.iloc[:, position]
        if position in self.parts:
            raise InputError(
                f"Column {quoted(series.name)} is given as both {self.parts[position]} and {part}. "
                "Give each its own column."
            )
        self.parts[position] = part
        return series

    def remainder(self) -> list["pd.Series[Any]"]:
        return [self.frame.iloc[:, i] for i in range(self.frame.shape[1]) if i not in self.parts]


def reduce_table(X: Any, y: Any, roles: Roles, threads: int) -> Reduced:
    table = _Table(columns.as_frame(X))
    if len(table.frame) == 0:
        raise InputError("The table has no rows.")
    if roles.se is not None and roles.variance is not None:
        raise InputError("Give either se or variance, not both.")
    triplet, triplets = _triplets(table, roles.triplet)
    study, labels = _studies(table, roles.study)
    entry, layout = arrange(triplet, study, triplets, labels)
    eps = None if roles.eps is None else _own_eps(table.claim(roles.eps, "eps"), triplet, triplets)
    recorded = _rows_without_id(triplet, study, labels, roles)
    del triplet, study
    outcome = _outcome(table, X, y, roles.outcome)
    if roles.se is None and roles.variance is None:
        studies, names = _from_rows(table, outcome, roles, entry, layout, threads)
        recorded = recorded if roles.triplet else _incomplete_rows(entry, studies)
        return Reduced(studies, len(entry) - int(studies.n.sum()), names, eps, recorded=recorded)
    check_ratio_column(roles.outcome or getattr(y, "name", None), outcome, roles.allow)
    studies = _from_summaries(table, outcome, roles, entry, layout)
    missing = np.isnan(studies.estimate) | np.isnan(studies.se)
    return Reduced(studies, len(entry) - int((~missing).sum()), (), eps, recorded=recorded)


def _rows_without_id(triplet: Ints | None, study: Ints, labels: pd.Index, roles: Roles) -> Account:
    """The account counts estimates, which individual rows are not."""
    account = Account()
    if triplet is not None and (roles.se is not None or roles.variance is not None):
        rows = np.bincount(study[(triplet < 0) & (study >= 0)])
        for position in np.flatnonzero(rows):
            account.leave_out(labels[int(position)], NO_ID, rows[position])
    return account


def _ids(column: "pd.Series[Any]") -> tuple[Ints, pd.Index]:
    codes, names = columns.labels(column)
    if names.dtype.kind in "OUS":
        for dot in np.flatnonzero(names.isin([NOT_AN_ID])):
            codes, names = np.where(codes == dot, -1, codes - (codes > dot)), names.delete(dot)
    return codes, names


def _triplets(table: _Table, keys: Sequence[Hashable]) -> tuple[Ints | None, pd.Index]:
    if not keys:
        return None, pd.RangeIndex(1)
    parts = [_ids(table.claim(key, "triplet")) for key in keys]
    if len(parts) == 1:
        return parts[0]
    codes = np.zeros(len(table.frame), dtype=np.int64)
    labelled = np.logical_and.reduce([part >= 0 for part, _ in parts])
    for part, names in parts:
        codes[labelled] = pd.factorize((codes * len(names) + part)[labelled])[0]
    codes[~labelled] = -1
    # Codes count up in order of first appearance, so their running maximum marks first rows.
    first = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))
    return codes, pd.MultiIndex(
        levels=[names for _, names in parts],  # type: ignore[misc]
        codes=[part[first] for part, _ in parts],  # type: ignore[misc]
        names=[names.name for _, names in parts],
        verify_integrity=False,
    )


def _own_eps(column: "pd.Series[Any]", triplet: Ints | None, triplets: pd.Index) -> Floats:
    values = columns.numbers(column)
    owner = np.zeros(len(values), dtype=np.int64) if triplet is None else triplet
    rows = np.flatnonzero((owner >= 0) & ~np.isnan(values))
    eps = np.full(len(triplets), np.nan)
    eps[owner[rows]] = values[rows]
    differing = rows[eps[owner[rows]] != values[rows]]
    if len(differing):
        raise InputError(
            f"Triplet {quoted(triplets[owner[differing[0]]])} has more than one eps "
            f"({columns.place(column, differing[0])}). Give all its rows the same value."
        )
    return eps


def _outcome(table: _Table, X: Any, y: Any, column: Hashable) -> Floats:
    own = None if column is None else columns.numbers(table.claim(column, "outcome"))
    if y is None:
        if own is None:
            raise InputError(
                "The estimator requires y to be passed, but the target y is None. "
                "Pass the outcome as y, or name its column with outcome=."
            )
        return own
    values = y.to_numpy() if hasattr(y, "to_numpy") else np.asarray(y)
    if values.shape not in ((len(table.frame),), (len(table.frame), 1)):
        raise InputError(
            f"y must have one value for each of the {len(table.frame):,} rows of X, "
            f"but has shape {values.shape}."
        )
    indexed = isinstance(X, pd.DataFrame) and isinstance(y, pd.Series | pd.DataFrame)
    if indexed and not X.index.equals(y.index):
        raise InputError(
            "X and y have different indexes, so their rows may not belong together. "
            "Align them with y.loc[X.index], or pass y.to_numpy() to match by position."
        )
    name = y.name if isinstance(y, pd.Series) and y.name is not None else "y"
    given = columns.numbers(pd.Series(values.ravel(), table.frame.index, name=name, copy=False))
    if own is not None and not np.array_equal(own, given, equal_nan=True):
        raise InputError(f"Both y and outcome={quoted(column)} are given, and differ. Give one.")
    return given


def _from_rows(
    table: _Table, y: Floats, roles: Roles, entry: Ints, layout: Layout, threads: int
) -> tuple[Studies, tuple[str, ...]]:
    x, names, covariates = _regressors(table, y, roles)
    samples = Samples(entry.astype(np.uint32), len(layout["study"]), covariates, roles.robust)
    only_pair = [(0, 0)]
    fits = _core.regress(x[None], y[None], only_pair, samples, threads)
    return from_fits(fits, layout, roles.robust), names


def study_rows(X: Any, y: Any, roles: Roles) -> dict[Hashable, Floats]:
    """Returns each study's complete rows, with the columns y, x and the covariates."""
    table = _Table(columns.as_frame(X))
    study, labels = _studies(table, roles.study)
    outcome = _outcome(table, X, y, roles.outcome)
    x, _, covariates = _regressors(table, outcome, roles)
    rows = pd.DataFrame(np.column_stack([outcome, x, *covariates]), study)[study >= 0].dropna()
    return {labels[int(part.index[0])]: part.to_numpy() for _, part in rows.groupby(level=0)}


def _incomplete_rows(entry: Ints, studies: Studies) -> Account:
    account, read = Account(), np.bincount(entry[entry >= 0], minlength=len(studies.study))
    for label, rows in zip(studies.labels[studies.study], read - studies.n, strict=True):
        account.leave_out(label, "missing value", rows)
    return account


def account_of_rows(reduced: Reduced) -> Account:
    """With one effect the account is of individuals, where a batch's is of regressions."""
    studies = reduced.studies
    if not studies.has_rows or len(studies.triplets) > 1:
        return reduced.account()
    account = Account.total([reduced.recorded])
    entries = zip(studies.labels[studies.study], studies.n, studies.reason, strict=True)
    for label, complete, reason in entries:
        if reason:
            account.leave_out(label, REASONS[reason], complete)
        else:
            account.lines[str(label)].add(Line(usable=int(complete), joined=int(complete)))
    return account


def _studies(table: _Table, column: Hashable) -> tuple[Ints, pd.Index]:
    own = table.frame.index.to_series() if column is None else table.claim(column, "study")
    return columns.labels(own)


def _regressors(
    table: _Table, y: Floats, roles: Roles
) -> tuple[Floats, tuple[str, ...], list[Floats]]:
    """Returns the predictor, its levels if it is text, and the covariates."""
    x, names = _predictor(table.claim(roles.predictor, "predictor"))
    if isinstance(roles.covariates, str) and roles.covariates == "remainder":
        chosen = table.remainder()
        # X often holds the outcome too, and no outcome is its own covariate.
        chosen = [column for column in chosen if not _holds(column, y)]
    else:
        chosen = [table.claim(name, "covariates") for name in as_list(roles.covariates)]
    return x, names, covariate_columns(chosen)


def _holds(column: "pd.Series[Any]", values: Floats) -> bool:
    numeric = column.dtype.kind in "biuf"
    return numeric and np.array_equal(columns.numbers(column), values, equal_nan=True)


def _predictor(column: "pd.Series[Any]") -> tuple[Floats, tuple[str, ...]]:
    factor = columns.levels(column)
    if factor is None:
        return columns.numbers(column), ()
    codes, names = factor
    if len(names) > 2:
        raise InputError(
            f"The predictor {quoted(column.name)} is text with {len(names)} levels: "
            f"{listing(names)}. Keep the rows of two levels, or code it as numbers."
        )
    return columns.indicators(codes, names, column.name)[0], tuple(map(str, names))


def covariate_columns(chosen: Iterable["pd.Series[Any]"]) -> list[Floats]:
    """Returns each column itself, or an indicator for each of its levels but one."""
    found: list[Floats] = []
    for column in chosen:
        factor = columns.levels(column)
        count = len(found) + (1 if factor is None else len(factor[1]))
        what = f"With column {quoted(column.name)}, the covariates"
        if count > MAX_COVARIATES:
            raise InputError(
                f"{what} have {count:,} columns and levels; the limit is {MAX_COVARIATES:,}. "
                "Leave some out."
            )
        check_size(len(column) * count, what, "Leave some out.")
        found += (
            [columns.numbers(column)]
            if factor is None
            else columns.indicators(*factor, column.name)
        )
    return found


def _from_summaries(
    table: _Table, estimate: Floats, roles: Roles, entry: Ints, layout: Layout
) -> Studies:
    if as_list(roles.covariates) or roles.robust:
        raise InputError("Covariates and robust errors need individual rows, not summary data.")
    part = "se" if roles.variance is None else "variance"
    column = table.claim(getattr(roles, part), part)
    spread = columns.numbers(column)
    rows = np.flatnonzero(entry >= 0)
    count = len(layout["study"])

    def describe(row: int) -> str:
        study = f"Study {quoted(layout['labels'][layout['study'][entry[row]]])}"
        triplet = layout["triplets"][layout["triplet"][entry[row]]]
        return f"{study} of triplet {quoted(triplet)}" if roles.triplet else study

    # In a batch, a failed test with an error of 0 costs only its own cell.
    is_wrong = spread < 0 if roles.triplet else spread <= 0
    if len(wrong := rows[is_wrong[rows]]):
        raise InputError(
            f"{describe(wrong[0])} has {part} = {spread[wrong[0]]:g} "
            f"({columns.place(column, wrong[0])}), but {part} must be positive. "
            "Correct it, or leave it empty to leave the study out."
        )
    if len(rows) > count:
        again = rows[pd.Index(entry[rows]).duplicated()][0]
        raise InputError(
            f"{describe(again)} is given twice ({columns.place(column, again)} repeats it). "
            "Summary data need one row for each study: remove the duplicate or relabel it."
        )
    source = np.empty(count, dtype=np.int64)
    source[entry[rows]] = rows
    se = spread[source] if roles.variance is None else np.sqrt(spread[source])
    return from_estimates(estimate[source], se, layout)
