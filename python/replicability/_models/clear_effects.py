"""An eps in the wrong units hides every effect. The estimates alone show when that has happened."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from replicability._data.studies import Studies, relative_weights
from replicability._engines import evidence
from replicability._utils.types import Floats

CLEAR_Z = 6.0
"""Noise reaches this once in 500 million tests, so not even in a whole genome."""
STEPS_PER_DECADE = 20
"""Sizes are counted in steps of 12%, so that the counts of parts add up and still give a median."""
NEARLY_ALL = 0.9
LEAST_CLEAR = 3
"""One or two small effects say nothing about eps."""


@dataclass(frozen=True)
class ClearEffects:
    """An effect is clear if a study, or the fixed-effect estimate, is `CLEAR_Z` errors from 0."""

    by_step: dict[int, int]
    """Step s counts those whose size over eps has a log10 from s to s + 1 `STEPS_PER_DECADE`ths."""

    @classmethod
    def of(cls, studies: Studies, eps: Floats) -> Self:
        """The `studies` are usable, and `eps` has a value for each triplet."""
        size = _clear_sizes(studies)
        counted = (size > 0) & (eps > 0)
        decades = np.log10(size[counted]) - np.log10(eps[counted])
        steps, counts = np.unique(np.floor(STEPS_PER_DECADE * decades), return_counts=True)
        return cls({int(step): int(count) for step, count in zip(steps, counts, strict=True)})

    @classmethod
    def from_plain(cls, plain: dict[str, int]) -> Self:
        return cls({int(step): count for step, count in plain.items()})

    def to_plain(self) -> dict[str, int]:
        return {str(step): count for step, count in sorted(self.by_step.items())}

    def __add__(self, other: Self) -> Self:
        steps = self.by_step | other.by_step
        return type(self)({s: self.by_step.get(s, 0) + other.by_step.get(s, 0) for s in steps})

    @property
    def count(self) -> int:
        return sum(self.by_step.values())

    @property
    def below_eps(self) -> int:
        return sum(count for step, count in self.by_step.items() if step < 0)

    @property
    def are_hidden(self) -> bool:
        """Then eps exceeds nearly every one."""
        return self.count >= LEAST_CLEAR and self.below_eps >= NEARLY_ALL * self.count

    @property
    def median_over_eps(self) -> float:
        steps, counts = np.transpose(sorted(self.by_step.items()))
        middle = steps[np.searchsorted(np.cumsum(counts), self.count / 2)]
        return float(10 ** ((middle + 0.5) / STEPS_PER_DECADE))


def _clear_sizes(studies: Studies) -> Floats:
    """A triplet's size is its largest clear estimate, the pooled one included, or else 0."""
    z, size = evidence.z_scores(studies), np.zeros(len(studies.triplets))
    clear = abs(z) >= CLEAR_Z
    np.maximum.at(size, studies.triplet[clear], abs(studies.estimate[clear]))

    # By Cauchy and Schwarz no sum of independent z is clear otherwise, and few triplets are left.
    could_be = np.flatnonzero(np.bincount(studies.triplet, z**2, len(size)) >= CLEAR_Z**2)
    candidates = studies.select(could_be)
    z = evidence.z_scores(candidates)
    for triplets, entries in candidates.blocks():
        weights = relative_weights(candidates.se[entries])
        pooled = np.average(candidates.estimate[entries], axis=1, weights=weights)
        null_sd = evidence.null_sd(candidates, np.sqrt(weights), entries)
        pooled_z = (np.sqrt(weights) * z[entries]).sum(axis=1) / null_sd
        own = could_be[triplets]
        size[own] = np.maximum(size[own], abs(pooled) * (abs(pooled_z) >= CLEAR_Z))
    return size
