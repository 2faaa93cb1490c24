"""A predictor with two values marks two arms, whatever their codes."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from replicability._data import columns
from replicability._data.design import SPELLINGS
from replicability._data.sources import Layout
from replicability._utils.errors import InputError
from replicability._utils.messages import listing, quoted, suggestion
from replicability._utils.types import Floats, Ints

GLANCE = 1_000
"""So many rows nearly always show that the predictor of a single effect is continuous."""


@dataclass(frozen=True)
class Arms:
    """Each entry has its lower code and the gap to the other, and a last value for rows of none.

    They are 0 and 1 throughout a triplet in which any study has a third value.
    """

    low: Floats
    gap: Floats
    codes: tuple[float, ...]
    """These are the two values, if all studies have the same."""
    are_everywhere: bool

    @classmethod
    def of(cls, x: Floats, entry: Ints, layout: Layout) -> Self:
        count = len(layout["study"]) + 1
        first = entry[:GLANCE].max()
        glimpse = pd.Series(x[:GLANCE][entry[:GLANCE] == first])
        if len(layout["triplets"]) == 1 and first >= 0 and glimpse.nunique() > 2:
            return cls(np.zeros(count), np.ones(count), (), False)
        low, high = np.full((2, count), np.nan)
        np.fmin.at(low, entry, x)
        np.fmax.at(high, entry, x)
        has_third = np.zeros(count, dtype=bool)
        has_third[entry[(x > low[entry]) & (x < high[entry])]] = True
        is_dose = np.isin(layout["triplet"], layout["triplet"][has_third[:-1]])
        has_arms = np.append(~is_dose, False) & (high > low)
        are_everywhere = bool(has_arms.any() and not is_dose.any())
        codes: tuple[float, ...] = ()
        if are_everywhere and np.ptp(low[has_arms]) == np.ptp(high[has_arms]) == 0:
            codes = float(low[has_arms][0]), float(high[has_arms][0])
        gap = np.where(has_arms, high - low, 1)
        return cls(np.where(has_arms, low, 0), gap, codes, are_everywhere)

    def as_indicator(self, x: Floats, entry: Ints) -> Floats:
        return x if self.codes == (0, 1) else (x - self.low[entry]) / self.gap[entry]


def two_levels(
    column: "pd.Series[Any]", part: str, baseline: Hashable = None
) -> tuple[Floats, tuple[str, ...]]:
    """Text, or numbers with a `baseline`, become 0 and 1 with their levels. Other numbers stay."""
    factor = columns.levels(column)
    if factor is None and baseline is None:
        return columns.numbers(column), ()
    if factor is None:
        codes, values = pd.factorize(columns.numbers(column), sort=True)
        if len(values) > 2:
            raise InputError(
                f"{SPELLINGS['baseline']} chooses one of two arms, but the {part} "
                f"{quoted(column.name)} has {len(values):,} values. Keep the rows of two."
            )
        names = [f"{value:.10g}" for value in values]
    else:
        codes, names = factor[0], list(map(str, factor[1]))
    if len(names) > 2:
        raise InputError(
            f"The {part} {quoted(column.name)} is text with {len(names)} levels: "
            f"{listing(names)}. Keep the rows of two levels, leave the others out with "
            f"{SPELLINGS['missing']}, or code it as numbers."
        )
    first = 0 if baseline is None else _position(baseline, names, column.name, factor is None)
    return np.where(codes < 0, np.nan, codes != first), (*names[first:], *names[:first])


def _position(baseline: Hashable, names: list[str], column: Hashable, is_number: bool) -> int:
    """An option is text, which may stand for a number or be in another case."""
    wanted = str(baseline)
    if is_number:
        number = pd.to_numeric(pd.Series([baseline], dtype=object), errors="coerce").iloc[0]
        wanted = f"{float(number):.10g}"
    for candidates in (names, [name.casefold() for name in names]):
        if wanted in candidates:
            return candidates.index(wanted)
        wanted = wanted.casefold()
    raise InputError(
        f"The baseline {quoted(baseline)} is no level of column {quoted(column)}."
        f"{suggestion(baseline, names)} Choose from {listing(names)}."
    )
