"""A long table of rows, or of summary data, becomes `Studies` here."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from replicability._data import columns
from replicability._data.account import Account, Line
from replicability._data.individuals import read_individuals, reduce_individuals
from replicability._data.missing import without_missing
from replicability._data.parts import Parts
from replicability._data.sources import (
    Reduced,
    Roles,
    arrange,
)
from replicability._data.studies import REASONS
from replicability._data.summaries import reduce_summaries
from replicability._utils.errors import InputError
from replicability._utils.messages import quoted
from replicability._utils.types import Floats, Ints

NOT_AN_ID = "."
"""VCF and PLINK write this for every variant that has no id."""
NO_ID = "no id"


def reduce_table(X: Any, y: Any, roles: Roles, threads: int) -> Reduced:
    table = Parts(columns.as_frame(X), roles.design.missing)
    if len(table.frame) == 0:
        raise InputError("The table has no rows.")
    if roles.se is not None and roles.variance is not None:
        raise InputError("Give either se or variance, not both.")
    triplet, triplets = _triplets(table, roles.triplet)
    study, labels = columns.labels(table.studies(roles.study))
    entry, layout = arrange(triplet, study, triplets, labels)
    eps = None if roles.eps is None else _own_eps(table.claim(roles.eps, "eps"), triplet, triplets)
    without_id = _rows_without_id(triplet, study, labels, roles)
    del triplet, study
    outcome = _outcome(table, X, y, roles.outcome)
    if roles.se is None and roles.variance is None:
        reduced = reduce_individuals(table, outcome, roles, entry, layout, threads)
    else:
        reduced = reduce_summaries(table, outcome, roles, entry, layout)
    return replace(reduced, eps=eps, recorded=Account.total([without_id, reduced.recorded]))


def _rows_without_id(triplet: Ints | None, study: Ints, labels: pd.Index, roles: Roles) -> Account:
    """The account counts estimates, which individual rows are not."""
    account = Account()
    if triplet is not None and (roles.se is not None or roles.variance is not None):
        rows = np.bincount(study[(triplet < 0) & (study >= 0)])
        for position in np.flatnonzero(rows):
            account.leave_out(labels[int(position)], NO_ID, int(rows[position]))
    return account


def _ids(column: "pd.Series[Any]") -> tuple[Ints, pd.Index]:
    codes, names = columns.labels(column)
    if names.dtype.kind in "OUS":
        for dot in np.flatnonzero(names.isin([NOT_AN_ID])):
            codes, names = np.where(codes == dot, -1, codes - (codes > dot)), names.delete(dot)
    return codes, names


def _triplets(table: Parts, keys: Sequence[Hashable]) -> tuple[Ints | None, pd.Index]:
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


def _outcome(table: Parts, X: Any, y: Any, column: Hashable) -> "pd.Series[Any]":
    own = None if column is None else table.measured(column, "outcome")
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
    # A Series keeps its type, and with it any order of its categories.
    cells = y.array if isinstance(y, pd.Series) else values.ravel()
    given = pd.Series(cells, table.frame.index, name=name, copy=False)
    given = without_missing(given, table.missing)
    if own is not None and not _are_same(own, given):
        raise InputError(f"Both y and outcome={quoted(column)} are given, and differ. Give one.")
    return given if own is None else own


def _are_same(first: "pd.Series[Any]", second: "pd.Series[Any]") -> bool:
    if columns.levels(first) is None:
        return np.array_equal(columns.numbers(first), columns.numbers(second), equal_nan=True)
    return first.astype("string").equals(second.astype("string"))


def study_rows(X: Any, y: Any, roles: Roles) -> dict[Hashable, Floats]:
    """Returns each study's complete rows, with the columns y, x and the covariates."""
    table = Parts(columns.as_frame(X), roles.design.missing)
    study, labels = columns.labels(table.studies(roles.study))
    read = read_individuals(table, _outcome(table, X, y, roles.outcome), roles, study).rows
    assert read.x is not None
    rows = pd.DataFrame(np.column_stack([read.y, read.x, *read.covariates]), study)
    complete = rows[study >= 0].dropna().groupby(level=0)
    return {labels[int(part.index[0])]: part.to_numpy() for _, part in complete}


def account_of_rows(reduced: Reduced) -> Account:
    """With one effect the account is of individuals, where a batch's is of regressions."""
    studies = reduced.studies
    if not studies.from_rows or len(studies.triplets) > 1:
        return reduced.account()
    account = Account.total([reduced.recorded])
    entries = zip(studies.labels[studies.study], studies.n, studies.reason, strict=True)
    for label, complete, reason in entries:
        if reason:
            account.leave_out(label, REASONS[reason], complete)
        else:
            account.lines[str(label)].add(Line(usable=int(complete), joined=int(complete)))
    return account
