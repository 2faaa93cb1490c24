"""Slabs are the distributions of the effects within a subset of the studies (M2)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import scipy

from replicability._utils.types import Floats, Ints

LEVELS = 8
"""They are equally likely, since a rare one could lie near 0 and take null studies for members."""


class Style(NamedTuple):
    spread: float
    """The SD of the slab's normal, over its mean."""
    levels: Floats = np.ones(LEVELS)
    """A study inside the subset has a draw from that normal, times any one of these."""
    outside_share: float = 0.0
    """A study outside has such a draw times this."""
    step: float = 0.15
    """That of the grid of means, on which neighbouring slabs make a smooth density."""


STYLES = (Style(0.1), Style(0.4, outside_share=0.25, step=0.3))
"""Effects are alike in the subset, or skewed: a few large and the rest small. More are learned."""
LEAST_SD = 0.4
"""In a typical error. Data hardly tell this from less, and less would have all pass eps alike."""
KNEE = 2.0
"""In a typical error. The grid of means is even up to here, and geometric beyond."""
REACH = 2.5
"""The grid ends at this many times the largest scale."""
NEGLIGIBLE_SDS = 4.5
"""A kind has no share in slabs this many of its SDs from 0, which saves weighing them."""


@dataclass(frozen=True, kw_only=True)
class Slabs:
    mean: Floats
    sd: Floats
    outside_share: Floats
    levels: Floats
    """The shape is (slab, level)."""
    kinds: Floats
    """The shape is (kind, slab). A kind is a distribution over the slabs, and has one scale."""
    scale_of_kind: Ints

    @classmethod
    def none(cls) -> Self:
        return cls.unrelated(np.zeros(0), np.zeros(0, dtype=np.int64))

    @classmethod
    def unrelated(cls, all_scales: Floats, chosen: Ints) -> Self:
        """Each chosen scale has a kind in which the effects within a subset have a mean of 0."""
        count = len(chosen)
        return cls(
            mean=np.zeros(count),
            sd=all_scales[chosen],
            outside_share=np.zeros(count),
            levels=np.ones((count, LEVELS)),
            kinds=np.eye(count),
            scale_of_kind=chosen,
        )

    @classmethod
    def of_style(cls, style: Style, all_scales: Floats, chosen: Ints, typical_se: float) -> Self:
        """Each chosen scale has a kind, in which the slab's mean is normal."""
        scales, knee = all_scales[chosen], KNEE * typical_se
        half = np.arange(style.step / 2, np.arcsinh(REACH * scales.max() / knee), style.step)
        grid = np.append(half, -half)
        mean = knee * np.sinh(grid)
        standardised = mean / scales[:, None]
        share = np.exp(-0.5 * standardised**2) * np.cosh(grid)
        share[abs(standardised) > NEGLIGIBLE_SDS] = 0
        return cls(
            mean=mean,
            sd=np.hypot(style.spread * mean, LEAST_SD * typical_se),
            outside_share=np.full(len(mean), style.outside_share),
            levels=np.tile(style.levels, (len(mean), 1)),
            kinds=share / share.sum(axis=1, keepdims=True),
            scale_of_kind=chosen,
        )

    @classmethod
    def standard(cls, all_scales: Floats, chosen: Ints, typical_se: float) -> Self:
        styled = [cls.of_style(style, all_scales, chosen, typical_se) for style in STYLES]
        return cls.joined([cls.unrelated(all_scales, chosen), *styled])

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(
            mean=np.concatenate([part.mean for part in parts]),
            sd=np.concatenate([part.sd for part in parts]),
            outside_share=np.concatenate([part.outside_share for part in parts]),
            levels=np.concatenate([part.levels for part in parts]),
            kinds=scipy.linalg.block_diag(*(part.kinds for part in parts)),
            scale_of_kind=np.concatenate([part.scale_of_kind for part in parts]),
        )
