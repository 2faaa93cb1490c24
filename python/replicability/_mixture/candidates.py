"""The candidates are the components among which the weights choose (M2)."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from replicability import _core
from replicability._mixture.kernel import Batch, Components
from replicability._mixture.sample import Sample
from replicability._mixture.slabs import Slabs, Style
from replicability._utils.types import Floats

MAIN_SCALES = 13
"""With the far scales they fill the kernel's sixteen lanes."""
LARGEST_SCALE = 30.0
"""In the error of a typical study. Around larger effects the prior hardly matters."""
FAR_SCALES = (10.0, 300.0, 1e5)
"""These multiples of the largest scale take in any value, however wild."""
CORRELATIONS = (0.0, 0.5, 0.9, 1.0)
"""In a standard shape, all studies have one variance and all pairs one of these correlations."""
VISIBLE = 0.7
"""A component must add a covariance of this norm to the z-scores'. Less is no effect (M17)."""


@dataclass(frozen=True)
class Weights:
    """Each candidate has a weight, or some other number, here laid out by family."""

    null: NDArray[Any]
    gaussians: NDArray[Any]
    """The shape is (shape, scale)."""
    singles: NDArray[Any]
    """The shape is (study, scale)."""
    subsets: NDArray[Any]
    """The shape is (size, kind), with sizes from 1."""

    def flat(self) -> Floats:
        families = self.null, self.gaussians, self.singles, self.subsets
        return np.concatenate([family.ravel() for family in families])


@dataclass(frozen=True)
class Likelihoods:
    relative: NDArray[np.float32]
    """The shape is (candidate, triplet), in the order of `Weights.flat`."""
    log_unit: Floats
    """Each triplet's likelihoods have been divided by the exponential of this."""

    def followed_by(self, other: Likelihoods) -> Likelihoods:
        """The `other` candidates come after these, and all share one unit."""
        log_unit = np.maximum(self.log_unit, other.log_unit)
        parts = [
            part.relative * np.exp(part.log_unit - log_unit).astype(np.float32)
            for part in (self, other)
        ]
        return Likelihoods(np.vstack(parts), log_unit)

    def from_row(self, first: int) -> Likelihoods:
        return replace(self, relative=self.relative[first:])


@dataclass(frozen=True, kw_only=True)
class Candidates:
    """Everything here is in the prior's unit."""

    scales: Floats
    shapes: Floats
    """The shape is (shape, study, study). The standard shapes come first."""
    slabs: Slabs
    typical_se: float
    study_se: Floats
    """Each study has its median error."""

    @classmethod
    def standard(cls, sample: Sample, unit: Floats) -> Self:
        """The scales span what these studies can see, so no estimate has a say in them."""
        own_se = sample.median_se / unit
        with np.errstate(over="ignore"):
            precision = np.nansum((sample.median_se[:, None] / sample.se) ** 2, axis=1)
        pooled_se = own_se / np.sqrt(np.minimum(precision, _core.WIDEST_ERROR**2))
        # The range covers the more precise triplets and the cruder ones, but no stray few.
        smallest = VISIBLE * sample.quantile(pooled_se, 0.1)
        largest = LARGEST_SCALE * sample.quantile(own_se, 0.9)
        main = np.geomspace(smallest, largest, MAIN_SCALES)
        typical_se = sample.quantile(own_se, 0.5)
        # A kind spans a wide range of means, so every second scale is enough.
        for_slabs = np.flatnonzero(main > VISIBLE * typical_se)[::-2]
        identity = np.eye(len(sample.labels))
        return cls(
            scales=np.append(main, largest * np.array(FAR_SCALES)),
            shapes=np.array([np.maximum(identity, shared) for shared in CORRELATIONS]),
            slabs=Slabs.standard(main, for_slabs, typical_se),
            typical_se=typical_se,
            study_se=np.nanmedian(sample.se / unit[:, None], axis=0),
        )

    @property
    def studies(self) -> int:
        return len(self.study_se)

    @property
    def learned_shapes(self) -> Floats:
        return self.shapes[len(CORRELATIONS) :]

    def with_shapes(self, learned: Floats) -> Self:
        return replace(self, shapes=np.concatenate([self.shapes[: len(CORRELATIONS)], learned]))

    def with_styles(self, learned: Sequence[Style]) -> Self:
        """A kind's least level must be visible, or the data could not count its members (M17)."""
        least_scales = [VISIBLE * self.typical_se / style.levels.min() for style in learned]
        added = map(self._slabs_in, learned, least_scales, strict=True)
        return replace(self, slabs=Slabs.joined([self.slabs, *added]))

    def only(self, styles: Sequence[Style]) -> Self:
        """The result has no effect and the subsets of these styles, and nothing else."""
        slabs = Slabs.joined([Slabs.none(), *map(self._slabs_in, styles)])
        return replace(self, scales=self.scales[:0], shapes=self.shapes[:0], slabs=slabs)

    def without_subsets(self) -> Self:
        return replace(self, slabs=Slabs.none())

    @cached_property
    def covariance(self) -> Floats:
        """The shape is (shape, scale, study, study)."""
        return self.shapes[:, None] * self.scales[:, None, None] ** 2

    @cached_property
    def visible(self) -> NDArray[np.bool_]:
        """Only these candidates get weight: the data cannot tell the others from none (M17)."""
        gain = np.clip(1 / self.study_se, 1 / _core.WIDEST_ERROR, _core.WIDEST_ERROR)
        of_shapes = np.linalg.norm(self.shapes * np.outer(gain, gain), axis=(1, 2))
        norms = Weights(
            null=np.full(1, np.inf),
            gaussians=np.outer(of_shapes, self.scales**2),
            singles=np.outer(gain**2, self.scales**2),
            subsets=np.full((self.studies, len(self.slabs.kinds)), np.inf),
        )
        return norms.flat() > VISIBLE

    def split(self, flat: NDArray[Any]) -> Weights:
        """The result is the inverse of `Weights.flat`, and a view of `flat`."""
        scales = len(self.scales)
        ends = np.cumsum([1, len(self.shapes) * scales, self.studies * scales])
        null, gaussians, singles, subsets = np.split(flat, ends)
        return Weights(
            null=null,
            gaussians=gaussians.reshape(len(self.shapes), scales),
            singles=singles.reshape(self.studies, scales),
            subsets=subsets.reshape(self.studies, len(self.slabs.kinds)),
        )

    def likelihoods(self, batch: Batch, threads: int) -> Likelihoods:
        """A candidate that is not visible has a likelihood of 0."""
        every = self._components(self.split(np.ones(len(self.visible))))
        found = _core.mixture_likelihoods(batch, every, self.slabs.kinds, threads)
        found["relative"][~self.visible] = 0
        return Likelihoods(**found)

    def log_null(self, batch: Batch, threads: int) -> Floats:
        """This log likelihood of no effect holds where `Likelihoods.relative` underflows."""
        return self.only([]).likelihoods(batch, threads).log_unit

    def updated(self, earlier: Likelihoods, batch: Batch, threads: int) -> Likelihoods:
        """Only the shapes have changed since `earlier`, so the costly subsets are kept from it."""
        fresh = self.without_subsets().likelihoods(batch, threads)
        return fresh.followed_by(earlier.from_row(len(fresh.relative)))

    def components(self, weights: Floats) -> Components:
        """Those without weight are left out."""
        return self._components(self.split(weights))

    def _slabs_in(self, style: Style, least_scale: float = 0.0) -> Slabs:
        """The style takes its scales from the other slabs."""
        chosen = np.unique(self.slabs.scale_of_kind)
        chosen = chosen[self.scales[chosen] > least_scale]
        return Slabs.of_style(style, self.scales, chosen, self.typical_se)

    def _components(self, weights: Weights) -> Components:
        used = weights.gaussians > 0
        by_slab = weights.subsets @ self.slabs.kinds
        slabs = by_slab.any(axis=0)
        return Components(
            null_weight=weights.null.item(),
            covariance=self.covariance[used],
            gaussian_weight=weights.gaussians[used],
            single_sd=self.scales,
            single_weight=weights.singles,
            slab_mean=self.slabs.mean[slabs],
            slab_sd=self.slabs.sd[slabs],
            slab_outside_share=self.slabs.outside_share[slabs],
            slab_levels=self.slabs.levels[slabs],
            subset_weight=np.pad(by_slab[:, slabs], [(1, 0), (0, 0)]),
        )
