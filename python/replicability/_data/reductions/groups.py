"""Sums and projections are taken within every group of rows at once."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from replicability._utils.types import Floats, Ints

EXPLAINED = 1e-7
"""What remains of a column counts as nothing below this share of its spread..."""
ROUNDING = 1e-13
"""...plus this share of its size. Both are as in rust/reduction.rs."""


@dataclass(frozen=True)
class Groups:
    """The rows are sorted by group. A group may have none."""

    sizes: Ints

    @classmethod
    def of(cls, codes: Ints, count: int) -> Self:
        return cls(np.bincount(codes, minlength=count))

    def __len__(self) -> int:
        return len(self.sizes)

    @cached_property
    def starts(self) -> Ints:
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def codes(self) -> Ints:
        return self.to_rows(np.arange(len(self)))

    def to_rows(self, values: NDArray[Any]) -> NDArray[Any]:
        """Each row gets its group's value."""
        return np.repeat(values, self.sizes, axis=0)

    def reduce(self, operation: np.ufunc, values: NDArray[Any]) -> Floats:
        """A group without rows gets 0."""
        found = np.zeros((len(self), *values.shape[1:]))
        filled = self.sizes > 0
        found[filled] = operation.reduceat(values, self.starts[filled], dtype=np.float64)
        return found

    def sum(self, values: NDArray[Any]) -> Floats:
        return self.reduce(np.add, values)

    def mean(self, values: Floats) -> Floats:
        return ratio(self.sum(values), self.sizes)

    def centred(self, values: Floats) -> Floats:
        return np.asarray(values - self.to_rows(self.mean(values)))

    def varies(self, values: Floats | Ints) -> NDArray[np.bool_]:
        return self.reduce(np.maximum, values) > self.reduce(np.minimum, values)

    def is_nothing(self, remainder: Floats, column: Floats) -> NDArray[np.bool_]:
        """The `remainder`, a sum of squares, is no more than the rounding of `column`."""
        size = np.sqrt(self.sum(column**2))
        spread = np.sqrt(self.sum(self.centred(column) ** 2))
        return np.asarray(np.sqrt(remainder) <= ROUNDING * size + EXPLAINED * spread)


def ratio(numerator: NDArray[Any], denominator: NDArray[Any]) -> Floats:
    """The ratio is 0 where the denominator is not positive."""
    found = np.zeros(len(denominator))
    np.divide(numerator, denominator, out=found, where=denominator > 0)
    return found


def sorted_cells(*keys: Ints) -> tuple[Ints, Groups]:
    """The rows get an order by the keys, in which those that agree in all keys form a group."""
    cell = np.zeros(len(keys[0]), dtype=np.int64)
    for key in keys:
        cell = cell * (key.max(initial=0) + 1) + key
    order = np.argsort(cell, kind="stable")
    starts = np.flatnonzero(np.diff(cell[order], prepend=-1))
    return order, Groups(np.diff(starts, append=len(cell)))


class Basis:
    """Gram-Schmidt makes the columns orthonormal within each group, under any weights.

    A column that the earlier ones explain in a group is 0 there.
    """

    def __init__(self, groups: Groups, columns: Iterable[Floats], weight: Floats | None = None):
        self.groups = groups
        self.directions: list[Floats] = []
        self.weighted: list[Floats] = []
        self.rank = np.zeros(len(groups))
        for column in columns:
            rest = self.residual(column)
            weighted = rest if weight is None else weight * rest
            squares = groups.sum(weighted * rest)
            if self.directions:
                squares[groups.is_nothing(squares, column)] = 0
            scale = groups.to_rows(ratio(np.ones(len(groups)), np.sqrt(squares)))
            self.directions.append(rest * scale)
            self.weighted.append(self.directions[-1] if weight is None else weighted * scale)
            self.rank += squares > 0

    def residual(self, values: Floats) -> Floats:
        for direction, weighted in zip(self.directions, self.weighted, strict=True):
            values = values - direction * self.groups.to_rows(self.groups.sum(weighted * values))
        return values

    def leverage(self) -> Floats:
        leverage = np.zeros(self.groups.sizes.sum())
        for direction, weighted in zip(self.directions, self.weighted, strict=True):
            leverage += direction * weighted
        return leverage
