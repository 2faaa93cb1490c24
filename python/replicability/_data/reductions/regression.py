"""Every design ends in one coefficient of a regression within each study."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from replicability._data.reductions.groups import Basis, Groups, ratio
from replicability._data.studies import REASONS
from replicability._utils.types import Floats, Ints

NO_LEVERAGE = 1e-10
"""A leverage within this of 0 or 1 is exactly that, but for rounding."""


@dataclass(frozen=True)
class Regression:
    """The rows are complete, and sorted by their entry of `Studies`."""

    entries: Groups
    triplets: Groups
    """These group the entries."""
    y: Floats
    x: Floats
    """The effect is this column's coefficient. For a mean it is all ones."""
    covariates: tuple[Floats, ...] = ()
    has_intercept: bool = True
    cluster: Ints | None = None

    @property
    def others(self) -> tuple[Floats, ...]:
        """These columns have the coefficients that are of no interest."""
        return (np.ones(len(self.y)), *self.covariates) if self.has_intercept else self.covariates

    def take(self, rows: NDArray[Any]) -> Self:
        """The chosen rows must still be sorted by entry."""
        return replace(
            self,
            entries=Groups.of(self.entries.codes[rows], len(self.entries)),
            y=self.y[rows],
            x=self.x[rows],
            covariates=tuple(column[rows] for column in self.covariates),
            cluster=None if self.cluster is None else self.cluster[rows],
        )

    def of_entries(self, chosen: NDArray[np.bool_]) -> Self:
        """The other entries are left without rows."""
        return self if chosen.all() else self.take(self.entries.to_rows(chosen))


@dataclass(frozen=True)
class Estimates:
    """Each field has a value for each entry, and means what it does in `Studies`."""

    reason: NDArray[np.uint8]
    estimate: Floats
    se: Floats
    df: Floats
    sigma: Floats


def first_reason(flaws: Mapping[str, NDArray[np.bool_]]) -> NDArray[np.uint8]:
    codes = [REASONS.index(words) for words in flaws]
    return np.select(list(flaws.values()), codes).astype(np.uint8)


def design_flaws(rows: Regression, x_squares: Floats) -> dict[str, NDArray[np.bool_]]:
    """`x_squares` is what the other columns leave of the predictor's sum of squares."""
    return {
        "constant predictor": ~rows.entries.varies(rows.x) & rows.has_intercept,
        "predictor explained by the covariates": rows.entries.is_nothing(x_squares, rows.x),
    }


def least_squares(rows: Regression, robust: bool = False) -> Estimates:
    """With `robust`, the standard errors are HC2."""
    entries, basis = rows.entries, Basis(rows.entries, rows.others)
    x, y = basis.residual(rows.x), basis.residual(rows.y)
    x_squares = entries.sum(x * x)
    estimate = ratio(entries.sum(x * y), x_squares)
    residual = y - x * entries.to_rows(estimate)
    residual_squares = entries.sum(residual * residual)
    df = entries.sizes - basis.rank - 1
    sigma = np.sqrt(ratio(residual_squares, df))
    flaws = {
        "too few rows": df < 1,
        **design_flaws(rows, x_squares),
        "constant outcome": ~entries.varies(rows.y),
        "perfectly fitted outcome": entries.is_nothing(residual_squares, rows.y),
    }
    spread = sigma
    if robust:
        share = ratio(x * x, entries.to_rows(x_squares))
        free = 1 - basis.leverage() - share
        free[free < NO_LEVERAGE] = 0
        spread = np.sqrt(entries.sum(ratio(share * residual * residual, free)))
        is_decisive = entries.sum((free == 0) & (share > NO_LEVERAGE)) > 0
        flaws["one row alone decides the slope"] = is_decisive | (spread <= NO_LEVERAGE * sigma)
    return Estimates(first_reason(flaws), estimate, ratio(spread, np.sqrt(x_squares)), df, sigma)
