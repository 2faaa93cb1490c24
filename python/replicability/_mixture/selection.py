"""Hits that were selected by their strength show an edge that noise would have blurred (M26)."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass

import numpy as np
import scipy

from replicability._data.studies import Studies
from replicability._mixture.conditional import RAREST_HIT
from replicability._mixture.sample import LEAST_TRIPLETS, MOST_TRIPLETS, WILDEST_Z
from replicability._utils.types import Floats, Ints

STEPS = 8
"""A window slides along a statistic in this many steps to its width."""
FARTHEST_Z = 40.0
"""No double holds the p-value of a greater z-score, so no threshold lies beyond."""
LEAST_GREATEST_Z = 1.5
"""Below this, the greatest of many z-scores has an edge of its own."""
HOLE = 0.5
"""All that lies below a window is a hole if it holds at most this share of the window's count."""
CLEAR_DEVIANCE = 25.0
"""Five standard errors, since thousands of windows are tried."""
TOLERATED_CHANGE = 0.02
"""Selection matters if it accounts for more than this share of the effects that pass eps."""


@dataclass(frozen=True, kw_only=True)
class Statistic:
    """Each triplet has a z-score by which it may have been selected."""

    name: str
    study: Hashable = None
    loading: Floats
    """The z-score is the sum of the entries' own, each times this. Their squares add up to 1."""
    width: float = 1.0
    """Noise gives the statistic at least this SD."""
    least: float = 1.0


@dataclass(frozen=True, kw_only=True)
class Edge:
    statistic: Statistic
    deviance: float
    place: float
    """Few triplets lie below this |z|."""
    share_below: float
    curse: float
    """The statistic is inflated by this much at the edge, by Tweedie's formula."""
    sample: Studies
    positions: Ints
    """The sample's triplets have these places in the batch."""

    def changes_answers(self, eps: Floats) -> bool:
        """Without the inflation, fewer effects would pass eps. Each triplet has its own eps."""
        sample, loading = self.sample, self.statistic.loading
        z, eps = _z(sample), eps[self.positions]
        shift = -self.curse * loading * np.sign(_sum(sample, loading * z))[sample.triplet]
        pooling = _pooling(sample, 1 / sample.se)
        pooled_se = 1 / _sum(sample, pooling / sample.se)

        def passing(z: Floats, shift: Floats, threshold: Floats) -> Floats:
            return np.asarray(scipy.special.ndtr(abs(z) + np.sign(z) * shift - threshold))

        def expected(shift: Floats) -> Floats:
            """Each study has its expected number of effects that pass, and so has their mean."""
            own = passing(z, shift, eps[sample.triplet] / sample.se)
            pooled = passing(
                _sum(sample, pooling * z), _sum(sample, pooling * shift), eps / pooled_se
            )
            return np.append(np.bincount(sample.study, own), pooled.sum())

        as_given = expected(0 * shift)
        return bool((as_given - expected(shift) > TOLERATED_CHANGE * as_given + 1).any())


def find_edges(studies: Studies) -> list[Edge]:
    """The result has each statistic's edge among the usable `studies`, the clearest first."""
    positions = np.flatnonzero(studies.counts > 0)
    if len(positions) > MOST_TRIPLETS:
        positions = positions[np.argpartition(studies.keys[positions], MOST_TRIPLETS)]
        positions = positions[:MOST_TRIPLETS]
    if len(positions) == 0:
        return []
    # Variants in perfect linkage repeat one test, which counts once.
    sample = studies.select(positions)
    _, distinct = np.unique(_sum(sample, _z(sample) * np.sqrt(sample.study + 1)), return_index=True)
    sample, positions = sample.select(distinct), positions[distinct]
    z = _z(sample)
    edges = [_edge(sample, z, positions, statistic) for statistic in _statistics(sample, z)]
    return sorted(filter(None, edges), key=lambda edge: -edge.deviance)


def _statistics(sample: Studies, z: Floats) -> Iterator[Statistic]:
    triplets = np.bincount(sample.study)
    for study in np.flatnonzero(triplets >= max(LEAST_TRIPLETS, len(sample.triplets) / 2) / 2):
        label, own = sample.labels[int(study)], (sample.study == study).astype(np.float64)
        yield Statistic(name="z-score", study=label, loading=own)
    yield Statistic(name="pooled z-score", loading=_pooling(sample, 1 / sample.se))
    yield Statistic(name="mean z-score", loading=_pooling(sample, np.ones(len(sample.se))))
    greatest = np.zeros(len(sample.se))
    for _, entries in sample.blocks():
        greatest[entries[:, 0] + abs(z[entries]).argmax(axis=1)] = 1
    width = 1 / np.sqrt(sample.counts.max())
    yield Statistic(name="greatest z-score", loading=greatest, width=width, least=LEAST_GREATEST_Z)


def _edge(sample: Studies, z: Floats, positions: Ints, statistic: Statistic) -> Edge | None:
    has_value = _sum(sample, statistic.loading) > 0
    values = abs(_sum(sample, statistic.loading * z))[has_value]
    borders = np.arange(0, FARTHEST_Z, statistic.width / STEPS)
    below = np.searchsorted(np.sort(values), borders).astype(np.float64)
    # Three windows lie side by side, and `first` is the border at which the middle one starts.
    counts = below[STEPS:] - below[:-STEPS]
    first = np.arange(STEPS, len(counts) - STEPS)
    first = first[(borders[first] >= statistic.least) & (below[first] < HOLE * counts[first])]
    if len(first) == 0:
        return None
    left, middle, right = counts[first - STEPS], counts[first], counts[first + STEPS]
    deviance = _deviance(left, middle, right)
    best = deviance.argmax()
    if deviance[best] < CLEAR_DEVIANCE:
        return None
    slope = np.log((middle[best] + 0.5) / (right[best] + 0.5)) / statistic.width
    place = borders[first[best]]
    # A normal tail of that slope holds exp(-slope × place / 2) of the tests.
    steepest = min(place, -2 * np.log(RAREST_HIT) / place)
    return Edge(
        statistic=statistic,
        deviance=float(deviance[best]),
        place=float(place),
        share_below=float(below[first[best]] / len(values)),
        curse=float(np.clip(slope, 0, steepest)),
        sample=sample,
        positions=positions,
    )


def _deviance(left: Floats, middle: Floats, right: Floats) -> Floats:
    """The counts are compared with the likeliest ones for which left × right >= middle² / e."""
    # Those move the same number from the middle window to each side, a root of a quadratic.
    ratio = np.exp(-1)
    square, linear = 4 * ratio - 1, 4 * middle * ratio + left + right
    constant = np.maximum(middle**2 * ratio - left * right, 0)
    moved = 2 * constant / (linear + np.sqrt(linear**2 - 4 * square * constant))
    pairs = (left, left + moved), (middle, middle - 2 * moved), (right, right + moved)
    return np.asarray(2 * sum(scipy.special.rel_entr(seen, fitted) for seen, fitted in pairs))


def _z(studies: Studies) -> Floats:
    with np.errstate(over="ignore"):
        return np.asarray(np.clip(studies.estimate / studies.se, -WILDEST_Z, WILDEST_Z))


def _sum(studies: Studies, values: Floats) -> Floats:
    return np.add.reduceat(values, studies.starts[:-1])


def _pooling(studies: Studies, weights: Floats) -> Floats:
    """Each triplet's weights are scaled so that their squares add up to 1."""
    relative = weights / np.maximum.reduceat(weights, studies.starts[:-1])[studies.triplet]
    return np.asarray(relative / np.sqrt(_sum(studies, relative**2))[studies.triplet])
