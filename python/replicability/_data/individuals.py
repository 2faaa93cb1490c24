"""Individual rows are read under their design, checked, and reduced within each study."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from replicability._data import columns
from replicability._data.account import Account
from replicability._data.arms import Arms, two_levels
from replicability._data.design import SPELLINGS, Estimand
from replicability._data.missing import check_codes, check_codes_by_triplet, without_missing
from replicability._data.parts import Parts
from replicability._data.reductions import slopes, spread
from replicability._data.reductions.groups import Groups
from replicability._data.reductions.regression import Regression
from replicability._data.reductions.rows import Rows, reduce_rows
from replicability._data.repeats import check_repeats
from replicability._data.sources import Layout, Reduced, Roles, Samples, as_list, from_fits
from replicability._data.studies import Studies
from replicability._utils.errors import InputError
from replicability._utils.limits import check_size
from replicability._utils.messages import listing, quoted
from replicability._utils.types import Floats, Ints

MAX_COVARIATES = 2_000
"""The time grows with the square of the covariates, indicators of text columns included."""
NO_OTHER_ARM = "no other arm"
UNPAIRED = "rows dropped for want of the other arm of their pair"


@dataclass(frozen=True)
class Individuals:
    rows: Rows
    levels: tuple[str, ...]
    estimand: Estimand
    """It lacks what only the layout shows: the codes of the arms, and the measure."""


def read_individuals(
    table: Parts, outcome: "pd.Series[Any]", roles: Roles, entry: Ints
) -> Individuals:
    design = roles.design
    design.refuse(("within_study_correlation",), "to individual rows, only to several estimates")
    y, event = _outcome(outcome, roles)
    x = moderator = None
    levels: tuple[str, ...] = ()
    moderator_levels: tuple[str, ...] = ()
    named: dict[str, pd.Series[Any]] = {}
    if roles.predictor is not None:
        predictor = table.measured(roles.predictor, "predictor")
        x, levels = _regressor(predictor, "predictor", roles, design.baseline)
    if design.interaction is not None:
        named["interaction"] = table.measured(design.interaction, "interaction")
        moderator, moderator_levels = _regressor(
            named["interaction"], "interaction's column", roles
        )
    for setting in ("pair", "cluster"):
        if (column := getattr(design, setting)) is not None:
            named[setting] = table.claim(column, setting)
    ids = {name: columns.labels(named[name])[0] for name in named.keys() - {"interaction"}}
    rows = Rows(
        entry=entry,
        y=y,
        x=x,
        covariates=covariate_columns(_covariates(table, y, roles)),
        moderator=moderator,
        pair=ids.get("pair"),
        cluster=ids.get("cluster"),
        place=lambda setting, row: columns.place(named[setting], row),
    )
    names = {setting: str(column.name) for setting, column in named.items()}
    estimand = Estimand(
        has_predictor=x is not None,
        event=event,
        pair=names.get("pair"),
        cluster=names.get("cluster"),
        interaction=names.get("interaction"),
        moderator_levels=moderator_levels,
        is_standardized=bool(design.standardize),
    )
    return Individuals(rows, levels, estimand)


def reduce_individuals(
    table: Parts, outcome: "pd.Series[Any]", roles: Roles, entry: Ints, layout: Layout, threads: int
) -> Reduced:
    read = read_individuals(table, outcome, roles, entry)
    rows, estimand = read.rows, read.estimand
    if len(layout["triplets"]) > 1 and estimand.event is None:
        check_codes_by_triplet(outcome, rows.y, entry, layout, roles)
    ignored_ids = None
    if rows.pair is None and rows.cluster is None:
        ignored_ids = check_repeats(table.remainder(), entry, rows.y, rows.x, roles.allow)
    arms = None if rows.x is None or read.levels else Arms.of(rows.x, entry, layout)
    codes = () if arms is None else arms.codes
    if estimand == Estimand():
        studies = _slopes(rows, arms, roles, layout, threads)
        unpaired = np.zeros(len(studies.n), dtype=np.int64)
        estimand = Estimand(codes=codes, is_per_unit=bool(codes))
        needed_robust = studies.robust and not roles.robust
    else:
        if rows.x is not None and arms is not None:
            rows = replace(rows, x=arms.as_indicator(rows.x, entry))
        if rows.moderator is not None and not estimand.moderator_levels:
            groups = Arms.of(rows.moderator, entry, layout)
            rows = replace(rows, moderator=groups.as_indicator(rows.moderator, entry))
            estimand = replace(estimand, moderator_levels=tuple(f"{c:g}" for c in groups.codes))
        design = replace(roles.design, family=None if estimand.event is None else "binomial")
        reduction = reduce_rows(rows, layout, design, roles.robust, roles.needs_robust, threads)
        studies, unpaired = reduction.studies, reduction.unpaired
        needed_robust = reduction.needed_robust
        has_arms = arms is None or arms.are_everywhere
        estimand = replace(estimand, codes=codes, measure=_measure(estimand, has_arms))
    return Reduced(
        studies,
        rows_dropped=len(entry) - int(np.sum(studies.n + unpaired)),
        levels=read.levels,
        counts={UNPAIRED: int(np.sum(unpaired))} if np.any(unpaired) else {},
        recorded=Account() if roles.triplet else _rows_left_out(entry, studies, unpaired),
        estimand=replace(estimand, ignored_ids=ignored_ids, needed_robust=needed_robust),
    )


def _slopes(rows: Rows, arms: Arms | None, roles: Roles, layout: Layout, threads: int) -> Studies:
    """Independent normal rows need no design: the model has their intercepts and residual SDs."""
    fit, is_needed = _fitter(rows, layout, threads), roles.needs_robust
    if is_needed is None:
        some = rows.of_entries(spread.tested_entries(layout))
        fit_some = fit if some is rows else _fitter(some, layout, threads)
        is_needed = _needs_robust(some, fit_some, layout)
    fits = slopes.with_larger_errors(fit(True), fit(False)) if is_needed else fit(roles.robust)
    studies = from_fits(fits, layout, roles.robust or is_needed)
    if arms is None or (arms.gap == 1).all():
        return studies
    return replace(studies, arm_gap=arms.gap[:-1])


def _fitter(rows: Rows, layout: Layout, threads: int) -> Callable[[bool], slopes.Fits]:
    """The rows are fitted with robust errors, or without, once each at most."""
    group = rows.entry.astype(np.uint32)

    @cache
    def fit(robust: bool) -> slopes.Fits:
        # The table is one pair of an x and a y, with a group of samples for each entry.
        assert rows.x is not None
        samples = Samples(group, len(layout["study"]), rows.covariates, robust)
        return slopes.regress(rows.x[None], rows.y[None], [(0, 0)], samples, threads)

    return fit


def _needs_robust(rows: Rows, fit: Callable[[bool], slopes.Fits], layout: Layout) -> bool:
    def rows_of(entries: spread.Mask) -> Regression:
        chosen = rows.of_entries(entries)
        return chosen.regression(chosen.complete(), layout)

    triplets = Groups.of(layout["triplet"], len(layout["triplets"]))
    return spread.needs_robust(fit(False)["se"], fit(True)["se"], triplets, rows_of)


def _measure(estimand: Estimand, has_arms: bool) -> str | None:
    is_interaction = estimand.interaction is not None
    if estimand.event is not None:
        if is_interaction:
            return "log_ratio_of_odds_ratios"
        return "log_odds_ratio" if estimand.has_predictor else "log_odds"
    if estimand.is_standardized:
        return "cohens_d" if has_arms and not is_interaction else "standardized_effect"
    if is_interaction:
        return "interaction"
    if not estimand.has_predictor:
        return "mean"
    return "mean_difference" if has_arms else None


def _rows_left_out(entry: Ints, studies: Studies, unpaired: Ints) -> Account:
    account, read = Account(), np.bincount(entry[entry >= 0], minlength=len(studies.study))
    left_out = {"missing value": read - studies.n - unpaired, NO_OTHER_ARM: unpaired}
    for reason, counts in left_out.items():
        for label, rows in zip(studies.labels[studies.study], counts, strict=True):
            account.leave_out(label, reason, rows)
    return account


def _outcome(column: "pd.Series[Any]", roles: Roles) -> tuple[Floats, str | None]:
    """A binary outcome comes with its event: the second of two texts, or the larger number."""
    family = roles.design.family
    factor = None if family == "gaussian" else columns.levels(column)
    if factor is None:
        y = columns.numbers(column)
        check_codes(column, y, roles, is_outcome=True)
        if family != "binomial":
            return y, None
        if ((y == 0) | (y == 1) | np.isnan(y)).all():
            return y, "1"
        codes, values = pd.factorize(y, sort=True)
        factor = codes, pd.Index([f"{value:.10g}" for value in values])
    codes, names = factor
    # Part of a batch may have one value of a rare outcome. Its studies then get a reason.
    if len(names) == 2 or (len(names) == 1 and roles.triplet and roles.predictor is not None):
        return np.where(codes < 0, np.nan, codes == len(names) - 1), str(names[-1])
    raise InputError(
        f"The outcome {quoted(column.name)} has {len(names):,} value{'s' * (len(names) > 1)}: "
        f"{listing(names)}. Expected a number in each row, or the two values of a binary outcome. "
        f"Recode it, or declare values that mean no answer with {SPELLINGS['missing']}."
    )


def _regressor(
    column: "pd.Series[Any]", part: str, roles: Roles, baseline: Hashable = None
) -> tuple[Floats, tuple[str, ...]]:
    values, levels = two_levels(column, part, baseline)
    if not levels:
        check_codes(column, values, roles, is_outcome=False)
    return values, levels


def _covariates(table: Parts, y: Floats, roles: Roles) -> list["pd.Series[Any]"]:
    if isinstance(roles.covariates, str) and roles.covariates == "remainder":
        chosen = [without_missing(column, table.missing) for column in table.take_remainder()]
        # X often holds the outcome too, and no outcome is its own covariate.
        chosen = [column for column in chosen if not _holds(column, y)]
    else:
        chosen = [table.measured(name, "covariates") for name in as_list(roles.covariates)]
    for column in chosen:
        if column.dtype.kind in "iuf":
            check_codes(column, columns.numbers(column), roles, is_outcome=False)
    return chosen


def _holds(column: "pd.Series[Any]", values: Floats) -> bool:
    if column.dtype.kind in "biuf":
        return np.array_equal(columns.numbers(column), values, equal_nan=True)
    factor = columns.levels(column)
    return factor is not None and np.array_equal(factor[0], np.nan_to_num(values, nan=-1))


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
