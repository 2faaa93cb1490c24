"""What an engine is asked to sample, and what it gives back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from replicability._data.prior_table import PriorTable
from replicability._data.studies import STATISTICS, Studies, stable_keys
from replicability._utils.types import Floats, Ints

MAX_SPAN = 1e10
TOO_WIDE = (
    "The estimates, standard errors and priors span too many orders of magnitude to be sampled. "
    "Check that all studies, the priors and eps are in the same units."
)


def too_wide(studies: Studies, priors: PriorTable, eps: Floats) -> NDArray[np.bool_]:
    """The triplets whose most precise study the samplers' rounding would blur."""
    found = np.zeros(len(studies.triplets), dtype=bool)
    heterogeneity = priors["tau_beta_loc"].clip(0) + priors["tau_beta_scale"]
    for triplets, entries in studies.blocks():
        estimate, se = studies.estimate[entries], studies.se[entries]
        origin = np.take_along_axis(estimate, se.argmin(axis=1)[:, None], axis=1)
        reach = abs(estimate - origin) + np.minimum(se, heterogeneity[triplets, None])
        detail = np.maximum(abs(origin[:, 0]) + se.min(axis=1), eps[triplets])
        found[triplets] = reach.max(axis=1) / MAX_SPAN > detail
    return found


@dataclass(frozen=True)
class Problems:
    """Triplets as plain arrays. Triplet j owns the studies from `starts[j]` to `starts[j + 1]`."""

    starts: Ints
    seeds: NDArray[np.uint64]
    priors: Floats
    """(triplet, `priors.NUMBERS`)"""
    keys: NDArray[np.uint64]
    labels: Ints
    correlation: Floats | None
    """Of the errors, by `labels`."""
    studies: Floats
    """(study, `studies.STATISTICS` up to sigma). `mean_x` counts from the intercept's x."""

    @classmethod
    def of(cls, studies: Studies, priors: PriorTable, seed: int) -> Self:
        table = np.column_stack([getattr(studies, name) for name in STATISTICS[:-1]])
        if not studies.models_rows:
            table[:, STATISTICS.index("n") :] = np.nan
        if priors.centred:
            table[:, STATISTICS.index("mean_x")] = 0
        present, study = np.unique(studies.study, return_inverse=True)
        return cls(
            starts=studies.starts,
            seeds=stable_keys(studies.triplets) + np.uint64(seed),
            priors=priors.numbers,
            keys=stable_keys(studies.labels[present])[study],
            labels=studies.study,
            correlation=studies.correlation,
            studies=table,
        )

    def one(self, triplet: int) -> Self:
        start, end = self.starts[triplet : triplet + 2]
        own = slice(triplet, triplet + 1)
        by_triplet = {name: getattr(self, name)[own] for name in ("seeds", "priors")}
        by_study = {name: getattr(self, name)[start:end] for name in ("keys", "labels", "studies")}
        return replace(self, starts=np.array([0, end - start]), **by_triplet, **by_study)

    @property
    def has_rows(self) -> bool:
        return not np.isnan(self.studies[0, -1])


class Run(NamedTuple):
    """Each parameter's draws, as (chain, draw) or (chain, draw, study)."""

    draws: dict[str, Floats]
    stats: dict[str, NDArray[Any]]
    """The sampler's statistics for each draw, under ArviZ's names."""

    @property
    def divergences(self) -> int:
        return int(np.sum(self.stats.get("diverging", 0)))

    @classmethod
    def join(cls, runs: Sequence[Self], combine: Callable[[list[Any]], NDArray[Any]]) -> Self:
        def joined(parts: Sequence[dict[str, Any]]) -> dict[str, Any]:
            return {name: combine([part[name] for part in parts]) for name in parts[0]}

        return cls(*map(joined, zip(*runs, strict=True)))
