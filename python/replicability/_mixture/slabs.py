"""Slabs are the distributions of the effects within a subset of the studies (M2)."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import scipy

from replicability._utils.types import Floats, Ints


class Style(NamedTuple):
    spread: float
    """The SD of the effects, over their mean."""
    outside_share: float
    """The studies outside the subset have this share of such an effect."""


STYLES = (Style(0.1, 0.0), Style(0.4, 0.0), Style(0.4, 0.25))
"""Effects are alike in the subset, uneven in it, or skewed: a few large and the rest small."""
LEAST_SD = 0.4
"""In a typical error. Data hardly tell this from less, and less would have all pass eps alike."""
KNEE = 2.0
"""In a typical error. The grid of means is even up to here, and geometric beyond."""
LEAST_STEP = 0.15
STEP_PER_SPREAD = 0.75
"""Neighbouring slabs lie less than an SD apart, so that together they make a smooth density."""
REACH = 2.5
"""The grid ends at this many times the largest scale."""
NEGLIGIBLE_SDS = 4.5
"""A kind has no share in slabs this many of its SDs from 0, which saves weighing them."""


@dataclass(frozen=True, kw_only=True)
class Slabs:
    mean: Floats
    sd: Floats
    outside_share: Floats
    kinds: Floats
    """The shape is (kind, slab). A kind is a distribution over the slabs, and has one scale."""
    scale_of_kind: Ints

    @classmethod
    def none(cls) -> Self:
        empty, no_kinds = np.zeros(0), np.zeros((0, 0))
        no_scales = np.zeros(0, dtype=np.int64)
        return cls(
            mean=empty, sd=empty, outside_share=empty, kinds=no_kinds, scale_of_kind=no_scales
        )

    @classmethod
    def on_grid(cls, all_scales: Floats, chosen: Ints, typical_se: float) -> Self:
        """Each style has a kind for each chosen scale, in which the slab's mean is normal."""
        scales, knee = all_scales[chosen], KNEE * typical_se
        # Under the first kinds, the effects within a subset are unrelated.
        means, sds, outside = [np.zeros(len(scales))], [scales], [np.zeros(len(scales))]
        kinds = [np.eye(len(scales))]
        for style in STYLES:
            step = max(STEP_PER_SPREAD * style.spread, LEAST_STEP)
            half = np.arange(step / 2, np.arcsinh(REACH * scales.max() / knee), step)
            grid = np.append(half, -half)
            mean = knee * np.sinh(grid)
            standardised = mean / scales[:, None]
            share = np.exp(-0.5 * standardised**2) * np.cosh(grid)
            share[abs(standardised) > NEGLIGIBLE_SDS] = 0
            means.append(mean)
            sds.append(np.hypot(style.spread * mean, LEAST_SD * typical_se))
            outside.append(np.full(len(mean), style.outside_share))
            kinds.append(share / share.sum(axis=1, keepdims=True))
        return cls(
            mean=np.concatenate(means),
            sd=np.concatenate(sds),
            outside_share=np.concatenate(outside),
            kinds=scipy.linalg.block_diag(*kinds),
            scale_of_kind=np.tile(chosen, len(kinds)),
        )
