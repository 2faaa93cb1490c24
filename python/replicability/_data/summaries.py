"""Summary data have an estimate and its error for each study, or several that are averaged."""

from typing import Any

import numpy as np
import pandas as pd

from replicability._data import columns, error_columns
from replicability._data.account import Account, Line
from replicability._data.design import ROW_SETTINGS, SPELLINGS, Estimand
from replicability._data.guards import check_ratio_column
from replicability._data.missing import check_codes
from replicability._data.parts import Parts
from replicability._data.reductions.groups import Groups
from replicability._data.reductions.several import correlated_mean
from replicability._data.sources import Layout, Reduced, Roles, as_list, from_estimates
from replicability._data.studies import Studies
from replicability._utils.errors import InputError
from replicability._utils.messages import quoted
from replicability._utils.types import Floats, Ints


def reduce_summaries(
    table: Parts, outcome: "pd.Series[Any]", roles: Roles, entry: Ints, layout: Layout
) -> Reduced:
    if as_list(roles.covariates) or roles.robust:
        raise InputError("Covariates and robust errors need individual rows, not summary data.")
    roles.design.refuse(ROW_SETTINGS, "to summary data, only to individual rows")
    estimate = columns.numbers(outcome)
    check_ratio_column(outcome.name, estimate, roles.allow)
    if not roles.triplet:
        check_codes(outcome, estimate, roles, is_outcome=False)
    part = "se" if roles.variance is None else "variance"
    column = table.measured(getattr(roles, part), part)
    spread = columns.numbers(column)
    rows = np.flatnonzero(entry >= 0)
    count, correlation = len(layout["study"]), roles.design.within_study_correlation

    def describe(row: int) -> str:
        study = f"Study {quoted(layout['labels'][layout['study'][entry[row]]])}"
        triplet = layout["triplets"][layout["triplet"][entry[row]]]
        return f"{study} of triplet {quoted(triplet)}" if roles.triplet else study

    # In a batch, a failed test with an error of 0 costs only its own cell.
    is_wrong = spread < 0 if roles.triplet else spread <= 0
    if len(wrong := rows[is_wrong[rows]]):
        raise InputError(
            f"{describe(int(wrong[0]))} has {part} = {spread[wrong[0]]:g} "
            f"({columns.place(column, wrong[0])}), but {part} must be positive. "
            "Correct it, or leave it empty to leave the study out."
        )
    error_columns.check_name(column.name, part, roles.allow)
    others = {other.name: other for other in table.remainder()}
    for name in error_columns.witnesses(others, column.name, bool(roles.triplet)):
        error_columns.check_against(others[name], column, part, estimate, spread, roles.allow)
    if len(rows) > count and correlation is None:
        again = int(rows[pd.Index(entry[rows]).duplicated()][0])
        raise InputError(
            f"{describe(again)} is given twice ({columns.place(column, again)} repeats it). If "
            "these are several estimates from one study, average them with "
            f"{SPELLINGS['within_study_correlation']}, for example at 0.5 for the same people or "
            "at 0 for separate samples: as separate studies they would make the interval too "
            "narrow. If they are different studies, add a column that tells them apart, as in "
            "--study author year. Otherwise remove the duplicate."
        )
    source = np.empty(count, dtype=np.int64)
    source[entry[rows]] = rows
    se = spread if roles.variance is None else np.sqrt(spread.clip(0))
    if correlation is None:
        studies = from_estimates(estimate[source], se[source], layout)
        missing = np.isnan(studies.estimate) | np.isnan(studies.se)
        return Reduced(studies, len(entry) - int((~missing).sum()))

    # A study without a usable row keeps any one of its rows, which gives it its reason.
    means, errors = estimate[source], se[source]
    used = rows[~np.isnan(estimate[rows]) & (se[rows] > 0)]
    used = used[np.argsort(entry[used], kind="stable")]
    sizes = np.bincount(entry[used], minlength=count)
    means[sizes > 0], errors[sizes > 0] = correlated_mean(
        Groups(sizes[sizes > 0]), estimate[used], se[used], correlation
    )
    studies = from_estimates(means, errors, layout)
    return Reduced(
        studies,
        rows_dropped=len(entry) - int(np.count_nonzero(~np.isnan(estimate[rows] + se[rows]))),
        recorded=_further_rows(studies, np.bincount(entry[rows], minlength=count), sizes),
        estimand=Estimand(within_study_correlation=float(correlation)),
    )


def _further_rows(studies: Studies, read: Ints, used: Ints) -> Account:
    """An entry counts as one row of the account, so each of its other rows is added."""

    def by_study(rows: Ints) -> Floats:
        return np.bincount(studies.study, rows, len(studies.labels)).astype(np.float64)

    further = np.maximum(used - 1, 0)
    is_joined = np.bincount(studies.triplet, used > 0)[studies.triplet] > 1
    counts = by_study(further), by_study(further * is_joined), by_study(read - further - 1)
    account = Account()
    for label, usable, joined, unusable in zip(studies.labels, *counts, strict=True):
        account.lines[str(label)].add(Line(usable=int(usable), joined=int(joined)))
        account.leave_out(label, "no estimate or no error", unusable)
    return account
