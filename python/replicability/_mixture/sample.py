"""The mixture is learned from a weighted sample of the triplets, rich in those with effects."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from replicability._data.studies import Studies, stable_keys
from replicability._mixture.kernel import Batch, median_se, normal_se
from replicability._mixture.linkage import linked_triplets
from replicability._utils.types import Floats, Ints

LEAST_TRIPLETS = 100
"""Fewer triplets cannot tell how common effects are."""
MOST_TRIPLETS = 20_000
MOST_STUDIES = 100
"""The work on a triplet grows with the cube of its studies."""
LEAST_PER_STUDY = 50
NULL_Z = 2.0
"""Triplets up to this strength look null, and are all equally likely to be sampled."""
SURE_Z = 8.0
"""Triplets from this strength on have the highest priority, so a wild cell gains no more."""
WILD = 100.0
"""An estimate is wild at this many times its error and every other estimate of its triplet."""
WILDEST_Z = 1e6
"""A larger z-score teaches nothing more, and could overflow."""
CLUSTERS = 64
CLEAR = 2.0
"""In its standard errors. A gain in log likelihood reaches this at a z-score of about 4."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Sample:
    labels: pd.Index
    estimate: Floats
    """The shape is (triplet, study), with NaN where a triplet lacks a study."""
    se: Floats
    median_se: Floats
    weight: Floats
    """Each triplet stands for this many of the batch."""
    priority: Floats
    rank: Floats
    """A smaller sample keeps the triplets of least rank (M13)."""
    cluster: Ints
    """Triplets that may be linked share a cluster."""

    @classmethod
    def of(cls, studies: Studies) -> Self | None:
        """There is no sample if the usable `studies` are too few or too many to learn from."""
        common = ~studies.rare_labels(LEAST_PER_STUDY)
        if not (kept := common[studies.study] & ~_is_wild(studies)).all():
            studies = studies.take(kept)
        if (studies.counts < 2).any():
            studies = studies.select(np.flatnonzero(studies.counts >= 2))
        if len(studies.triplets) < LEAST_TRIPLETS or common.sum() > MOST_STUDIES:
            return None

        priority = _priority(studies)
        rank = studies.keys / 2.0**64 / priority
        drawn, weight = _choose(rank, priority, MOST_TRIPLETS)
        chosen = studies.select(drawn)
        # The studies are ordered by their keys, so that the order of the rows changes nothing.
        columns = np.unique(chosen.study)
        columns = columns[np.argsort(stable_keys(studies.labels[columns]))]
        whole = cls.whole(chosen, columns)
        return replace(whole, weight=weight, priority=priority[drawn], rank=rank[drawn])

    @classmethod
    def whole(cls, studies: Studies, columns: Ints) -> Self:
        """Every triplet counts once. `columns` orders the labels that occur, by position."""
        se, once = normal_se(studies), np.ones(len(studies.triplets))
        estimate = np.clip(studies.estimate, -WILDEST_Z * se, WILDEST_Z * se)
        return cls(
            labels=studies.labels[columns],
            estimate=studies.by_label(estimate, columns),
            se=studies.by_label(se, columns),
            median_se=median_se(studies, se),
            weight=once,
            priority=once,
            rank=studies.keys / 2.0**64,
            cluster=_clusters(studies.triplets),
        )

    def __len__(self) -> int:
        return len(self.weight)

    @cached_property
    def measured(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.estimate)

    @cached_property
    def z(self) -> Floats:
        """A study that a triplet lacks has 0."""
        return np.where(self.measured, self.estimate / self.se, 0.0)

    @cached_property
    def repeats(self) -> float:
        """So many linked triplets repeat each signal. It is 1 if the signals are many anyway."""
        linked = linked_triplets(self.z, self.measured, self.weight)
        return linked if self.weight.sum() / linked < LEAST_TRIPLETS else 1.0

    def quantile(self, values: Floats, share: float) -> float:
        """The quantile is that of the batch, from a value for each triplet of the sample."""
        return float(np.quantile(values, share, weights=self.weight, method="inverted_cdf"))

    def sure_total(self, gains: Floats) -> Floats:
        """The batch's total of the triplets' `gains` is cut by the error that sampling causes."""
        sampling_se = np.sqrt(gains**2 @ (self.weight * (self.weight - 1)))
        return np.asarray(gains @ self.weight - CLEAR * sampling_se)

    def batch(self, unit: Floats, correlation: Floats | None) -> Batch:
        return Batch.of_table(self.estimate, self.se, unit, correlation)

    def alone(self, study: int) -> Self:
        """The triplets keep only the study at this position."""
        is_other = np.arange(len(self.labels)) != study
        return replace(self, estimate=np.where(is_other, np.nan, self.estimate))

    def without(self, study: int) -> Self:
        """The triplets lose the study at this position."""
        is_lost = np.arange(len(self.labels)) == study
        return replace(self, estimate=np.where(is_lost, np.nan, self.estimate))

    def thinned(self, most: int) -> Self:
        """The result has at most `most` triplets, and stands for the same batch."""
        kept, weight = _choose(self.rank, self.priority, most)
        return replace(self.select(kept), weight=np.maximum(weight, self.weight[kept]))

    def select(self, kept: Ints) -> Self:
        fields = {name: getattr(self, name)[kept] for name in (*_BY_STUDY, *_BY_TRIPLET)}
        return replace(self, **fields)

    def to_dataset(self) -> xr.Dataset:
        by_study = {name: (("triplet", "study"), getattr(self, name)) for name in _BY_STUDY}
        by_triplet = {name: (("triplet",), getattr(self, name)) for name in _BY_TRIPLET}
        return xr.Dataset({**by_study, **by_triplet}, {"study": self.labels.to_numpy()})

    @classmethod
    def from_dataset(cls, stored: xr.Dataset) -> Self:
        fields = {name: stored[name].to_numpy() for name in (*_BY_STUDY, *_BY_TRIPLET)}
        return cls(labels=stored.indexes["study"], **fields)


_BY_STUDY = ("estimate", "se")
_BY_TRIPLET = ("median_se", "weight", "priority", "rank", "cluster")


def chance_excess(studies: int | Ints) -> Floats:
    """The greatest of this many null z-scores exceeds a single one by about this much."""
    return np.asarray(np.sqrt(2 * np.log(studies)) - 1)


def _is_wild(studies: Studies) -> NDArray[np.bool_]:
    """A code such as -9999 is left out, so that the rest of its triplet still counts."""
    size = abs(studies.estimate)
    suspects = np.unique(studies.triplet[size / WILD > studies.se])
    wild = np.zeros(len(size), dtype=bool)
    part = studies.select(suspects)
    for triplets, entries in part.blocks():
        if entries.shape[1] > 1:
            own = abs(part.estimate[entries])
            runner_up = np.sort(own + part.se[entries], axis=1)[:, -2:-1]
            in_batch = studies.starts[suspects[triplets], None] + np.arange(entries.shape[1])
            wild[in_batch] = own / WILD > np.maximum(runner_up, part.se[entries])
    return wild


def _priority(studies: Studies) -> Floats:
    """A triplet's chance of being sampled grows with the cube of its strength (M13)."""
    with np.errstate(over="ignore"):
        z = np.clip(studies.estimate / studies.se, -WILDEST_Z, WILDEST_Z)
    first = studies.starts[:-1]
    pooled = abs(np.add.reduceat(z, first)) / np.sqrt(studies.counts)
    greatest = np.maximum.reduceat(abs(z), first) - chance_excess(studies.counts)
    strength = np.clip(np.maximum(pooled, greatest), NULL_Z, SURE_Z)
    return np.asarray((strength / NULL_Z) ** 3)


def _choose(rank: Floats, priority: Floats, most: int) -> tuple[Ints, Floats]:
    """Priority sampling gives the triplets of least rank, in order, and their weights (M13)."""
    if len(rank) <= most:
        return np.argsort(rank), np.ones(len(rank))
    candidates = np.argpartition(rank, most)
    kept, threshold = candidates[:most], rank[candidates[most]]
    kept = kept[np.argsort(rank[kept])]
    return kept, np.maximum(1 / (priority[kept] * threshold), 1)


def _clusters(triplets: pd.Index) -> Ints:
    """Variants of one gene are linked, so the coarsest key column decides the cluster."""
    keys = [triplets.get_level_values(level) for level in range(triplets.nlevels)]
    coarse = [key for key in keys if key.nunique() >= CLUSTERS] or [triplets]
    coarsest = min(coarse, key=lambda key: key.nunique())
    return (stable_keys(coarsest) % CLUSTERS).astype(np.int64)
