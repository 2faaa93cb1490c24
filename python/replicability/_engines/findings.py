"""What each engine is asked about a batch, and what it finds."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from replicability._counting import StudyEffects
from replicability._utils.types import Floats, Ints

NO_ORIGINAL = -1


@dataclass(frozen=True)
class Sampler:
    engine: str
    mcse: float
    seed: int
    threads: int
    least_studies: int = 2
    generative_only: bool = False
    """Whether it is enough that `beta_*` and `new_*` meet the `mcse`."""


@dataclass(frozen=True)
class Questions:
    """Each array has a row for each triplet."""

    eps: Floats
    k: Ints
    """(triplet, k)"""
    original: Ints
    """The original's position among the triplet's own studies, or `NO_ORIGINAL`."""
    effects: bool
    sharing: bool

    def select(self, triplets: Ints) -> Self:
        return replace(
            self, eps=self.eps[triplets], k=self.k[triplets], original=self.original[triplets]
        )


@dataclass(frozen=True)
class Findings:
    """One engine's results for the triplets that it was given."""

    value: dict[str, Floats]
    """By name: (triplet), (triplet, k), or for a study's class a value for each entry."""
    mcse: dict[str, Floats]
    draws: Ints
    rhat: Floats
    status: NDArray[np.object_]
    effects: StudyEffects | None = None
    same_sign: Floats | None = None
    """`Sharing.both` without its diagonal, which is left open."""
