"""The steps of a design are put in order: pairs, an interaction, the fit, and its unit."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from replicability._data.design import SPELLINGS, Design
from replicability._data.reductions import spread
from replicability._data.reductions.clusters import generalized_least_squares, with_design_effect
from replicability._data.reductions.groups import Groups, ratio
from replicability._data.reductions.logistic import logistic
from replicability._data.reductions.pairs import Pairs, discordant
from replicability._data.reductions.regression import Estimates, Regression, least_squares
from replicability._data.reductions.standardized import standardized
from replicability._data.sources import Layout
from replicability._data.studies import REASONS, Studies
from replicability._utils.errors import InputError
from replicability._utils.messages import quoted
from replicability._utils.types import Floats, Ints


@dataclass(frozen=True)
class Rows:
    """Each array has a value for each row of the table. NaN and -1 mark one that is missing."""

    entry: Ints
    y: Floats
    x: Floats | None
    covariates: list[Floats]
    moderator: Floats | None
    pair: Ints | None
    cluster: Ints | None
    place: Callable[[str, int], str]
    """It names a row's cell in the column of a setting."""

    def complete(self) -> Ints:
        """These rows lack nothing, and come sorted by entry."""
        is_complete = self.entry >= 0
        for values in (self.y, self.x, self.moderator, *self.covariates):
            is_complete &= True if values is None else ~np.isnan(values)
        for ids in (self.pair, self.cluster):
            is_complete &= True if ids is None else ids >= 0
        rows = np.flatnonzero(is_complete)
        # NumPy sorts numbers of up to 16 bits by counting, which is several times as fast.
        entry = self.entry[rows].astype(np.min_scalar_type(self.entry.max(initial=0)))
        return rows[np.argsort(entry, kind="stable")]

    def of_entries(self, chosen: NDArray[np.bool_]) -> Self:
        """Only the rows of the chosen entries are kept, with what a plain regression needs."""
        if chosen.all():
            return self
        rows = np.flatnonzero(np.append(chosen, False)[self.entry])
        return replace(
            self,
            entry=self.entry[rows],
            y=self.y[rows],
            x=None if self.x is None else self.x[rows],
            covariates=[column[rows] for column in self.covariates],
        )

    def regression(self, source: Ints, layout: Layout) -> Regression:
        """`source` lists the complete rows."""
        return Regression(
            entries=Groups.of(self.entry[source], len(layout["study"])),
            triplets=Groups.of(layout["triplet"], len(layout["triplets"])),
            y=self.y[source],
            x=np.ones(len(source)) if self.x is None else self.x[source],
            covariates=tuple(column[source] for column in self.covariates),
            has_intercept=self.x is not None,
            cluster=None if self.cluster is None else self.cluster[source],
        )


@dataclass(frozen=True)
class Reduction:
    studies: Studies
    unpaired: Ints
    """Each entry has so many complete rows whose pair lacks the other arm."""
    needed_robust: bool = False


def reduce_rows(
    table: Rows,
    layout: Layout,
    design: Design,
    robust: bool,
    needs_robust: bool | None,
    threads: int,
) -> Reduction:
    """The design's `family` is resolved. `robust` and `needs_robust` are those of `Roles`."""
    _check(table, design, robust)
    source = table.complete()
    rows = table.regression(source, layout)
    complete = used = rows.entries.sizes
    is_binary = design.family == "binomial"
    if table.pair is not None:
        rows, source, used = _paired(table, rows, source, is_binary)
    if table.moderator is not None:
        rows = _interaction(rows, table.moderator[source])
    if is_binary:
        fit = _logistic if table.pair is None else _conditional_logistic
        return Reduction(_as_studies(fit(rows, threads), used, layout), complete - used)

    ordinary = least_squares(rows, robust)
    if table.cluster is not None or not rows.has_intercept:
        needs_robust = False
    elif needs_robust is None:
        needs_robust = _needs_robust(rows, ordinary, layout)
    if needs_robust:
        other = least_squares(rows, robust=True)
        se = spread.larger_errors(ordinary.se, other.se, other.df, spread.concentration(rows))
        ordinary = replace(other, se=se)
    if table.cluster is not None and design.standardize:
        # One cluster variance suits studies on different scales only in their own SDs.
        rows = replace(rows, y=ratio(rows.y, rows.entries.to_rows(ordinary.sigma)))
        ordinary = replace(least_squares(rows), reason=ordinary.reason)
    found = ordinary if table.cluster is None else generalized_least_squares(rows, ordinary)
    studies = _as_studies(found, used, layout)
    if design.standardize:
        studies = standardized(studies, np.where(found.reason == 0, ordinary.df, np.nan))
    return Reduction(studies, complete - used, needs_robust)


def _needs_robust(rows: Regression, ordinary: Estimates, layout: Layout) -> bool:
    tested = rows.of_entries(spread.tested_entries(layout))
    fits = ordinary, least_squares(tested, robust=True)
    ordinary_se, robust_se = (fit.se * (fit.reason == 0) for fit in fits)
    return spread.needs_robust(ordinary_se, robust_se, rows.triplets, tested.of_entries)


def _check(table: Rows, design: Design, robust: bool) -> None:
    if table.x is None:
        design.refuse(("interaction", "baseline"), "without a predictor")
        if table.covariates:
            raise InputError(
                "Without a predictor the effect is the outcome's mean, which takes no covariates."
            )
    if design.family == "binomial":
        unsuited = ("standardize", *(["pair"] if table.x is None else []))
        design.refuse(
            unsuited,
            "to the logistic fit of a binary outcome. For a difference in risk, code the outcome "
            "as 0 and 1 and leave out --binary (family=)",
        )
    if robust and (design.family == "binomial" or table.cluster is not None):
        raise InputError("Robust errors are for least squares, not a binary outcome or clusters.")


def _paired(
    table: Rows, rows: Regression, source: Ints, is_binary: bool
) -> tuple[Regression, Ints, Ints]:
    """The result has a row for each pair, its place in the table, and each entry's rows used."""
    assert table.pair is not None
    pairs = Pairs.of(rows, table.pair[source])
    for setting, column in ("interaction", table.moderator), ("cluster", table.cluster):
        if column is not None and (varies := pairs.varies(column[source])).any():
            row = source[pairs.first_rows[varies.argmax()]]
            raise InputError(
                f"With pairs, {SPELLINGS[setting]} must be the same in all rows of a pair, but "
                f"differs in the pair of {table.place(setting, row)}. Compute each person's own "
                "contrast, and give it as the outcome with --no-predictor (predictor=None)."
            )
    if table.x is None:
        return pairs.means(rows), source[pairs.first_rows], rows.entries.sizes
    is_whole = pairs.varies(rows.x)
    if len(source) and not is_whole.any():
        raise InputError(
            f"No id has two values of the predictor within a study, as in "
            f"{table.place('pair', source[0])}, so there are no pairs. If rows that share an id "
            f"are in one arm, give it as {SPELLINGS['cluster']}."
        )
    if is_binary:
        is_odd = is_whole & ((pairs.groups.sizes > 2) | ~np.isin(rows.x, (0, 1)).all())
        if is_odd.any():
            raise InputError(
                "A binary outcome needs pairs of one row in each of two arms, unlike the pair of "
                f"{table.place('pair', source[pairs.first_rows[is_odd.argmax()]])}. For a "
                "difference in risk, code the outcome as 0 and 1 and leave out --binary (family=)."
            )
    differences = pairs.differences(rows)
    used = differences.entries.sum(pairs.groups.sizes * is_whole).astype(np.int64)
    return differences.take(is_whole), source[pairs.first_rows[is_whole]], used


def _interaction(rows: Regression, moderator: Floats) -> Regression:
    """Both main effects stay in the model. For differences, x is all ones and so the intercept."""
    if not rows.has_intercept:
        return replace(rows, x=moderator, has_intercept=True)
    # Centring changes only the main effects, and keeps the product's digits.
    x, moderator = rows.entries.centred(rows.x), rows.entries.centred(moderator)
    return replace(rows, x=x * moderator, covariates=(x, moderator, *rows.covariates))


def _logistic(rows: Regression, threads: int) -> Estimates:
    found = logistic(rows, threads)
    return found if rows.cluster is None else with_design_effect(rows, found)


def _conditional_logistic(differences: Regression, threads: int) -> Estimates:
    rows = discordant(differences)
    found = _logistic(rows, threads)
    all_agree = (rows.entries.sizes == 0) & (differences.entries.sizes > 0)
    found.reason[all_agree] = REASONS.index("no discordant pairs")
    return found


def _as_studies(found: Estimates, rows: Ints, layout: Layout) -> Studies:
    def usable(values: Floats) -> Floats:
        return np.where(found.reason == 0, values, np.nan)

    estimate, se = usable(found.estimate), usable(found.se)
    if (wrong := (found.reason == 0) & ~(np.isfinite(estimate + se) & (se > 0))).any():
        label = layout["labels"][layout["study"][wrong.argmax()]]
        raise InputError(
            f"The estimate of study {quoted(label)} is beyond the range of floating-point numbers. "
            "Rescale x or y."
        )
    absent = np.broadcast_to(np.nan, len(rows))
    return Studies(
        **layout,
        has_rows=False,
        has_design=True,
        reason=found.reason,
        estimate=estimate,
        se=se,
        df=usable(found.df),
        n=rows.astype(np.float64),
        sigma=usable(found.sigma),
        mean_x=absent,
        mean_y=absent,
        sd_x=absent,
    )
