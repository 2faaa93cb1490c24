"""A table with one outcome column for each arm becomes one with a row for each outcome."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from replicability._data import columns
from replicability._utils.errors import InputError
from replicability._utils.messages import listing, quoted
from replicability._utils.types import Ints

ARM, OUTCOME, PAIR = "arm", "outcome", "row"
"""The table gains columns of these names."""


def stacked(table: pd.DataFrame, arms: Sequence[Hashable], paired: bool | None) -> pd.DataFrame:
    """The first arm is the baseline. A row with neither outcome stays once, to be counted."""
    if isinstance(arms, str) or len(arms) != 2:
        raise InputError(f"arms must name two columns, the baseline's first, not {arms!r}.")
    places = [columns.locate(table, name, "arms") for name in arms]
    if places[0] == places[1]:
        raise InputError(f"Column {quoted(arms[0])} is given for both arms. Give each its own.")
    first, second = (table.iloc[:, place] for place in places)
    others = table.take([i for i in range(table.shape[1]) if i not in places], axis=1)
    if taken := [name for name in others if name in (ARM, OUTCOME, *[PAIR] * bool(paired))]:
        raise InputError(f"The stacked arms need the names {listing(taken)}. Rename those columns.")
    filled = np.column_stack([first.notna(), second.notna()])
    _check_rows(first, second, np.flatnonzero(filled.all(axis=1)), paired)
    filled[:, 0] |= ~filled[:, 1]
    row, arm = np.nonzero(filled)
    outcomes = pd.concat([first, second], ignore_index=True).array[row + arm * len(table)]
    added = {ARM: pd.Categorical.from_codes(arm, _names(first, second)), OUTCOME: outcomes}
    return others.take(row).assign(**added, **({PAIR: row} if paired else {}))


def _names(*arms: "pd.Series[Any]") -> pd.Index:
    """A name such as 10 would be taken for a dose."""
    names = pd.Series([str(arm.name) for arm in arms])
    has_number = pd.to_numeric(names, errors="coerce").notna().any()
    return pd.Index("column " + names if has_number else names)


def _check_rows(
    first: "pd.Series[Any]", second: "pd.Series[Any]", both: Ints, paired: bool | None
) -> None:
    if paired is None and len(both):
        raise InputError(
            f"Both arms have an outcome in {len(both):,} of {len(first):,} rows, first in "
            f"{columns.place(second, both[0])}. If a row is one person, measured twice, add "
            "--arm-rows paired (paired=True). If its outcomes are of different people, add "
            "--arm-rows independent (paired=False)."
        )
    if paired and not len(both):
        raise InputError(
            f"No row has both {quoted(first.name)} and {quoted(second.name)}, so there are no "
            "pairs. Leave out --arm-rows (paired=)."
        )
