"""The Rust kernel, `rust/mixture`, reads its arguments under these names.

Equations throughout this folder are those of `docs/mixture.md`.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

from replicability._data.studies import Studies
from replicability._utils.types import Floats, Ints

LEAST_T = 1e-3
"""The ratio of a t to its normal score is 0 / 0 at zero, and is taken here instead."""


@dataclass(frozen=True, kw_only=True)
class Batch:
    """Triplet j owns the entries from `starts[j]` to `starts[j + 1]`."""

    starts: Ints
    unit: Floats
    """Each triplet's prior is stated in its own unit, u in (M1)."""
    estimate: Floats
    se: Floats
    study: Ints
    """Each entry's study is a position among the batch's labels."""
    in_prior: Ints
    """Each of those labels has a position among the studies of the components."""
    correlation: Floats | None
    """The errors' correlation is (label, label). None stands for independent errors."""

    @classmethod
    def of_table(
        cls, estimate: Floats, se: Floats, unit: Floats, correlation: Floats | None
    ) -> Self:
        """The tables are (triplet, study of the components), with NaN where a study is lacking."""
        measured = ~np.isnan(estimate)
        _, study = np.nonzero(measured)
        return cls(
            starts=np.append(0, np.cumsum(measured.sum(axis=1))),
            unit=unit,
            estimate=estimate[measured],
            se=se[measured],
            study=np.ascontiguousarray(study),
            in_prior=np.arange(estimate.shape[1]),
            correlation=correlation,
        )


@dataclass(frozen=True, kw_only=True)
class Components:
    """The prior is no effect, or a component of one of three families (M2)."""

    null_weight: float
    covariance: Floats
    """The shape is (component, study, study)."""
    gaussian_weight: Floats
    single_sd: Floats
    single_weight: Floats
    """The shape is (study, scale)."""
    slab_mean: Floats
    slab_sd: Floats
    slab_outside_share: Floats
    slab_levels: Floats
    """The shape is (slab, level)."""
    subset_weight: Floats
    """The shape is (size, slab), with sizes from 0 to the number of studies."""


@dataclass(frozen=True, kw_only=True)
class Request:
    """A request says which events are counted for each triplet, and how precisely."""

    seeds: NDArray[np.uint64]
    eps: Floats
    k: Ints
    """The shape is (triplet, k)."""
    original: int | None
    mcse: float
    sharing: bool


def normal_se(studies: Studies) -> Floats:
    """With these errors, a normal gives each slope the p-value that Student's t gives it."""
    if not studies.from_rows or np.isinf(studies.df).all():
        return studies.se
    t = np.maximum(abs(studies.estimate / studies.se), LEAST_T)
    tail = np.maximum(special.stdtr(studies.df, -t), np.finfo(np.float64).tiny)
    return np.asarray(studies.se * t / -special.ndtri(tail))


def median_se(studies: Studies, se: Floats) -> Floats:
    """Every triplet must have a study."""
    median = np.empty(len(studies.triplets))
    for triplets, entries in studies.blocks():
        ordered, count = np.sort(se[entries], axis=1), entries.shape[1]
        median[triplets] = ordered[:, (count - 1) // 2] / 2 + ordered[:, count // 2] / 2
    return median
