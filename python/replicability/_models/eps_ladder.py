"""How many triplets replicate at other values of eps, in a form that the parts of a run add up."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from replicability._engines.evidence import LIKELY
from replicability._utils.messages import SURE
from replicability._utils.types import Floats, Ints

STEPS = (0.1, 0.25, 0.5, 1.0, 1.5, 2.0, 4.0)
"""The rungs are these multiples of eps."""
CHOSEN = STEPS.index(1)
BINS = 1000
"""The chances of error are counted in this many bins, with their sum in each."""
CERTAIN = 0.999
"""A triplet this probable at the chosen eps keeps that value at every smaller one, unscored."""
LEAST_LISTED = 0.1
"""A less probable triplet counts as a certain error at every larger eps, and is not scored there.
One that can never be this probable counts so at the smaller ones too.

A list at the rate q holds at most a share q / 0.9 of such triplets, so it shortens by under q / 9.
"""


@dataclass(frozen=True)
class Rung:
    """Some triplets have these results at one eps."""

    directional: Floats
    is_ok: np.ndarray

    def select(self, triplets: Ints) -> Self:
        return type(self)(self.directional[triplets], self.is_ok[triplets])


@dataclass(frozen=True, eq=False)
class Ladder:
    sure: Ints
    """At each step this many triplets have the status "ok", and replicate with `SURE`."""
    triplets: Ints
    errors: Floats
    """By (step, bin), this many triplets have this sum of 1 - `directional`."""

    @classmethod
    def climb(
        cls, chosen: Rung, at_most: Floats, score: Callable[[Ints, float], Rung], *, listed: bool
    ) -> Self:
        """`score` takes positions and a multiple of eps. `listed` asks for lists, too.

        No triplet becomes more probable as eps grows, so each step scores fewer than the last. At
        any eps a triplet is `at_most` this probable, which spares the first step most of them.
        """
        least = LEAST_LISTED if listed else LIKELY
        defined = np.flatnonzero(~np.isnan(chosen.directional))
        ladder = cls(
            sure=np.zeros(len(STEPS), dtype=np.int64),
            triplets=np.zeros((len(STEPS), BINS), dtype=np.int64),
            errors=np.zeros((len(STEPS), BINS)),
        )
        is_certain = chosen.is_ok[defined] & (chosen.directional[defined] >= CERTAIN)
        certain, left = defined[is_certain], defined[~is_certain]
        left = left[at_most[left] >= least]
        for index, step in enumerate(STEPS):
            if index == CHOSEN:
                certain, left, rung = defined[:0], defined, chosen.select(defined)
            else:
                rung = score(left, step) if len(left) else chosen.select(left)
            ladder._count(index, [rung, chosen.select(certain)], len(defined))
            left = left[rung.directional >= least]
        return ladder

    def _count(self, index: int, rungs: list[Rung], total: int) -> None:
        """Of the `total` triplets, those that the `rungs` lack count as certain errors."""
        directional = np.nan_to_num(np.concatenate([rung.directional for rung in rungs]))
        is_ok = np.concatenate([rung.is_ok for rung in rungs])
        error = np.pad(1 - directional, (0, total - len(directional)), constant_values=1)
        place = np.minimum((error * BINS).astype(np.int64), BINS - 1)
        self.sure[index] = np.sum(is_ok & (directional >= SURE))
        self.triplets[index] = np.bincount(place, minlength=BINS)
        self.errors[index] = np.bincount(place, error, minlength=BINS)

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.sure + other.sure, self.triplets + other.triplets, self.errors + other.errors
        )

    def discoveries(self, fdr: float) -> Ints:
        """A list takes whole bins while its mean error stays within `fdr`, and then a part."""
        found = []
        for triplets, errors in zip(self.triplets, self.errors, strict=True):
            slack = np.cumsum(fdr * triplets - errors)
            if (slack >= 0).all():
                found.append(triplets.sum())
                continue
            last = int(np.argmax(slack < 0))
            cost = errors[last] / triplets[last] - fdr
            found.append(triplets[:last].sum() + (int(slack[last - 1] / cost) if last else 0))
        return np.array(found, dtype=np.int64)
