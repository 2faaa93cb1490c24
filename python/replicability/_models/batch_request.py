"""A request says what is asked of each triplet, and how a batch is cut into chunks for it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Self

import numpy as np

from replicability._data.studies import Studies
from replicability._engines.many import Sampler
from replicability._utils.errors import InputError
from replicability._utils.types import Floats, Ints
from replicability._utils.validation import majority

LEAST_K = 2
"""One study alone replicates nothing."""
ENTRIES_PER_THREAD = 20_000
"""A thread scores this many studies in a fraction of a second, and their results are small."""


@dataclass(frozen=True, kw_only=True)
class Request:
    eps: Floats
    """The shape is (triplet), or (triplet, eps) for a list of thresholds."""
    shared_eps: Floats | None
    """It is None where each triplet has its own."""
    k: Ints | None
    """It is one number or a list. None stands for each triplet's majority."""
    original: int | None
    """This is the position of the original study among the labels."""

    @property
    def lists_eps(self) -> bool:
        """A list of thresholds gives the result an `eps` dimension."""
        return self.eps.ndim > 1

    @property
    def lists_k(self) -> bool:
        """A list of k gives the result a `k` dimension."""
        return self.k is not None and self.k.ndim > 0

    @property
    def eps_count(self) -> int:
        return int(self.eps.shape[-1]) if self.lists_eps else 1

    @property
    def k_count(self) -> int:
        return 1 if self.k is None else self.k.size

    def select(self, triplets: Ints) -> Self:
        return replace(self, eps=self.eps[triplets])

    def ks(self, studies: Studies) -> Ints:
        """The result holds each triplet's values of k, as (triplet, k)."""
        if self.k is None:
            return np.asarray(np.maximum(majority(studies.counts), LEAST_K)[:, None])
        return np.broadcast_to(self.k.ravel(), (len(studies.triplets), self.k_count))

    def require_one_eps(self, what: str) -> None:
        if self.eps_count > 1:
            raise InputError(f"{what} takes one eps. Use probabilities() for several.")

    def require_one_k(self, what: str) -> None:
        if self.k_count > 1:
            raise InputError(f"{what} takes one k. Use probabilities() for several.")

    def require_single(self, what: str) -> None:
        if self.eps_count > 1 or self.k_count > 1:
            raise InputError(f"{what} takes one eps and one k. Use probabilities() for several.")


def split(studies: Studies, sampler: Sampler, request: Request) -> Iterator[Ints]:
    """Each chunk is a run of triplets, by position, that takes little time and memory."""
    if sampler.engine == "stan":
        # One Stan fit is already as long as a chunk should be.
        entries_per_chunk = 1
    else:
        # A result grows with its thresholds, and with its k where they outnumber the studies.
        most_studies = max(int(studies.counts.max()), 1)
        growth = request.eps_count * math.ceil(request.k_count / most_studies)
        entries_per_chunk = math.ceil(ENTRIES_PER_THREAD * sampler.threads / growth)
    chunk_of_triplet = studies.starts[:-1] // entries_per_chunk
    first_triplets = np.flatnonzero(np.diff(chunk_of_triplet, prepend=-1))
    for start, end in pairwise([*first_triplets, len(studies.triplets)]):
        yield np.arange(start, end)
