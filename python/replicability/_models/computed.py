"""Estimates are computed from columns of counts, means, correlations or ratios."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from replicability._data import intervals
from replicability._data.columns import as_frame, locate, numbers, place, study_columns
from replicability._data.missing import without_missing
from replicability._data.sources import Reduced, Roles, as_list
from replicability._data.studies import REASONS
from replicability._data.tables import reduce_table
from replicability._utils.errors import InputError
from replicability._utils.measures import CELLS, COUNTS, FORMULAS, GROUPS, PAIRED, RATES
from replicability._utils.messages import listing
from replicability._utils.validation import check_choice
from replicability.classical import effect_sizes
from replicability.classical.effect_sizes._counts import with_sizes

ESTIMATE, SE = "computed estimate", "computed se"
"""The table gains columns of these names."""
NON_EVENTS = re.compile(
    r"[bd]i?$|(?!.*(total|size)).*"
    r"(neg|no[nt]?[\W_]?(event|case|respon)|surviv(ed|or)|alive|fail(ed|ures)|others)",
    re.IGNORECASE,
)
"""Columns of a table's other two cells have such names. metafor's are bi and di."""


@dataclass(frozen=True)
class Recipe:
    """A recipe is a function of `classical.effect_sizes` and the columns that it takes."""

    kind: str
    columns: tuple[Hashable, ...]

    @classmethod
    def of(cls, effect: Sequence[Hashable]) -> Self:
        """`effect` lists the function's name and then its columns."""
        name, *columns = as_list(effect) or [None]
        kind = check_choice("The first item of effect", name, list(FORMULAS))
        needed = FORMULAS[kind].inputs
        if len(columns) != len(needed):
            raise InputError(
                f"The effect {kind} needs the columns of {', '.join(needed)}, in order."
            )
        return cls(kind, tuple(columns))

    @property
    def measure(self) -> str:
        return FORMULAS[self.kind].measure

    def without_missing(self, table: pd.DataFrame, missing: Any) -> pd.DataFrame:
        table = table.copy(deep=False)
        for column in self.columns if missing is not None else ():
            position = locate(table, column, "effect")
            table.isetitem(position, without_missing(table.iloc[:, position], missing).array)
        return table

    def add_estimates(self, table: pd.DataFrame) -> pd.DataFrame:
        self._check_sizes(table)
        computed = getattr(effect_sizes, self.kind)(*self._series(table))
        return table.assign(**{ESTIMATE: computed["estimate"].array, SE: computed["se"].array})

    def inputs(self, table: pd.DataFrame) -> pd.DataFrame:
        """The columns get the names of the function's arguments, and cells become `COUNTS`."""
        names, values = FORMULAS[self.kind].inputs, list(map(numbers, self._series(table)))
        if names == CELLS:
            names, values = COUNTS, list(with_sizes(*values))
        return pd.DataFrame(dict(zip(names, values, strict=True)))

    def check_intervals(self, table: pd.DataFrame, roles: Roles) -> None:
        """Among the few studies of one effect, a single wrong interval matters."""
        if self.kind == "log_ratio":
            columns = self._series(table)
            ratio, lower, upper = map(numbers, columns)
            where = partial(place, columns[0])
            tolerated = intervals.TOLERATED_SHARE if roles.triplet else 0
            intervals.check_intervals(
                ratio, lower, upper, roles.allow, where, log=True, tolerated=tolerated
            )

    def _check_sizes(self, table: pd.DataFrame) -> None:
        """With rare events, non-events pass for sizes and only shift the result."""
        sizes = [column.name for column in self._series(table)[1::2]]
        if FORMULAS[self.kind].inputs == COUNTS and all(NON_EVENTS.match(str(n)) for n in sizes):
            kind = f"{self.kind}_from_cells"
            raise InputError(
                f"{listing(sizes)} are given as the groups' sizes, but are named like their "
                f"non-events. For the four cells of a table, use --effect {kind.replace('_', '-')} "
                f"(in Python, {kind!r}). If they are the sizes, rename them."
            )

    def _series(self, table: pd.DataFrame) -> list["pd.Series[Any]"]:
        return [table.iloc[:, locate(table, column, "effect")] for column in self.columns]


@dataclass(frozen=True)
class Computed:
    reduced: Reduced
    inputs: pd.DataFrame | None
    """Each entry of the studies has a row, unless it is the mean of several."""


def reduce_computed(X: Any, recipe: Recipe, roles: Roles, threads: int) -> Computed:
    """A study that is complete but says nothing is left out for that reason, and not as missing."""
    given = roles.outcome, roles.se, roles.variance
    if any(column is not None for column in given):
        raise InputError("effect computes the estimates, so it takes no outcome, se or variance.")
    table = as_frame(X)
    # The new columns would shift a position that counts from the end.
    names = [table.columns[locate(table, name, "study")] for name in study_columns(roles.study)]
    table = recipe.without_missing(table, roles.design.missing)
    design = replace(roles.design, missing=None)
    # The errors are our own, so other columns that seem to give them are of no account.
    allow = roles.allow | {"error-column"}
    roles = replace(
        roles, study=[*names] or None, outcome=ESTIMATE, se=SE, design=design, allow=allow
    )
    reduced = reduce_table(recipe.add_estimates(table), None, roles, threads)

    recipe.check_intervals(table, roles)
    if design.within_study_correlation is not None:
        return Computed(replace(reduced, is_computed=True), None)

    # Reducing the rows' numbers in place of the estimates tells each entry's row.
    numbered = table.assign(**{ESTIMATE: np.arange(len(table)), SE: np.ones(len(table))})
    rows = reduce_table(numbered, None, roles, threads).studies.estimate.astype(np.int64)
    inputs = recipe.inputs(table).iloc[rows].reset_index(drop=True)

    reason, complete = reduced.studies.reason.copy(), inputs.notna().all(axis=1).to_numpy()
    silent = complete & (reason > 0)
    for words, applies in _silences(inputs).items():
        reason[silent & applies] = REASONS.index(words)
    studies = replace(reduced.studies, reason=reason)
    dropped = reduced.rows_dropped - int(silent.sum())
    return Computed(
        replace(reduced, studies=studies, rows_dropped=dropped, is_computed=True), inputs
    )


def _silences(inputs: pd.DataFrame) -> dict[str, NDArray[np.bool_]]:
    if tuple(inputs) == COUNTS:
        events = (inputs["events1"] + inputs["events2"]).to_numpy()
        return {
            "no events in either group": events == 0,
            "only events in both groups": events == (inputs["n1"] + inputs["n2"]).to_numpy(),
        }
    if tuple(inputs) == RATES:
        return {
            "no events in either group": (inputs["events1"] + inputs["events2"]).to_numpy() == 0
        }
    if tuple(inputs) == PAIRED:
        is_fixed = (inputs["sd1"] == inputs["sd2"]) & ((inputs["r"] == 1) | (inputs["sd1"] == 0))
        return {"standard error of 0": is_fixed.to_numpy()}
    if "sd" in inputs:
        return {"standard error of 0": inputs["sd"].to_numpy() == 0}
    if tuple(inputs) == GROUPS:
        return {"no variation in either group": (inputs["sd1"] + inputs["sd2"]).to_numpy() == 0}
    return {}
