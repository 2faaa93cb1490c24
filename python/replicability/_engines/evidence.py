"""The evidence is weak where a probability comes from the prior, or from one study alone.

Single fits, batches and checks all take `weak_evidence` from here, and so does the verdict.
"""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from replicability._data.studies import Studies, relative_weights
from replicability._utils.types import Floats, Ints

LIKELY = 0.8
"""A verdict takes a side from odds of four to one, the usual bar for a study's power."""
UNLIKELY = 0.2
"""These are the same odds against."""
SHOWN = 1.6448536269514722
"""From this z on, studies show a direction at the one-sided 5% level."""
VISIBLE = 2.0
"""Studies can see an effect of at least this many of their pooled standard errors."""
LARGEST_Z = 1e100
"""A larger z says nothing more, and its square could overflow."""


def is_weak(
    studies: Studies, eps: Floats, k: Ints, shares: Mapping[str, Floats]
) -> NDArray[np.bool_]:
    """The evidence is weak if it rests on one study, or leaves the answer open for want of data.

    `eps` has a value for each triplet. `k`, the `pos`, `neg` and `null` of `shares`, and the
    result are (triplet, k).
    """
    pos, neg = shares["pos"], shares["neg"]
    directional = np.maximum(pos, neg)
    weak = np.zeros(k.shape, dtype=bool)
    for direction, leads in ((1, pos >= neg), (-1, pos < neg)):
        likely = leads & (directional >= LIKELY)
        rows = np.flatnonzero(likely.any(axis=1))
        weak[rows] |= likely[rows] & rests_on_one(studies.select(rows), direction)[:, None]
    is_open = (directional > UNLIKELY) & (directional < LIKELY) & (shares["null"] < LIKELY)
    rows = np.flatnonzero(is_open.any(axis=1))
    weak[rows] |= is_open[rows] & too_imprecise(studies.select(rows), eps[rows], k[rows])
    return weak


def rests_on_one(studies: Studies, direction: int) -> NDArray[np.bool_]:
    """A triplet rests on one study if, without its strongest, the rest do not show `direction`.

    Pooling lets one precise study lend its effect to studies that measured almost nothing.
    """
    z = direction * z_scores(studies)
    rests = np.ones(len(studies.triplets), dtype=bool)
    for triplets, entries in studies.blocks():
        if entries.shape[1] > 1:
            is_rest = np.arange(entries.shape[1]) != z[entries].argmax(axis=1, keepdims=True)
            rest = entries[is_rest].reshape(len(triplets), -1)
            rests[triplets] = _pooled_z(studies, z, rest) < SHOWN
    return rests


def shows_direction(studies: Studies, direction: int) -> NDArray[np.bool_]:
    """A triplet's studies show `direction` if together they are significant in it."""
    z = direction * z_scores(studies)
    shown = np.zeros(len(studies.triplets), dtype=bool)
    for triplets, entries in studies.blocks():
        shown[triplets] = _pooled_z(studies, z, entries) >= SHOWN
    return shown


def leading_direction(studies: Studies, pos_less_neg: float) -> int:
    """Of one triplet: where neither sign ever reaches k, the studies' own z-scores decide."""
    lead = pos_less_neg or z_scores(studies).sum()
    return 1 if lead >= 0 else -1


def too_imprecise(studies: Studies, eps: Floats, k: Ints) -> NDArray[np.bool_]:
    """Without the k - 1 most precise studies, the rest could not see an effect of this size.

    The size is that of the fixed-effect estimate, or eps if that is larger. `k` is (triplet, k).
    """
    imprecise = np.zeros(k.shape, dtype=bool)
    for triplets, entries in studies.blocks():
        se, count = studies.se[entries], entries.shape[1]
        pooled = np.average(studies.estimate[entries], axis=1, weights=relative_weights(se))
        size = np.maximum(abs(pooled), eps[triplets])
        # Column j holds one over the pooled error of the j + 1 crudest studies.
        precision = np.hypot.accumulate(np.sort(1 / se, axis=1), axis=1)
        last = np.clip(count - k[triplets], 0, count - 1)
        error_of_rest = 1 / np.take_along_axis(precision, last, axis=1)
        imprecise[triplets] = error_of_rest > size[:, None] / VISIBLE
    return imprecise


def z_scores(studies: Studies) -> Floats:
    """Each study's t becomes the normal deviate of the same tail, by Wallace's (1959) formula."""
    with np.errstate(over="ignore"):
        z = np.clip(studies.estimate / studies.se, -LARGEST_Z, LARGEST_Z)
    finite = np.isfinite(studies.df)
    t, df = z[finite], studies.df[finite]
    z[finite] = np.sign(t) * (8 * df + 1) / (8 * df + 3) * np.sqrt(df * np.log1p(t**2 / df))
    return z


def _pooled_z(studies: Studies, z: Floats, entries: Ints) -> Floats:
    """Each row of `entries` is pooled by precision and equally, and the stronger result counts.

    Equal weights keep one large study with no effect from hiding many small ones that have it.
    """
    by_precision = np.sqrt(relative_weights(studies.se[entries]))
    pooled = [
        (weights * z[entries]).sum(axis=1) / null_sd(studies, weights, entries)
        for weights in (by_precision, np.ones_like(by_precision))
    ]
    return np.asarray(np.max(pooled, axis=0))


def null_sd(studies: Studies, weights: Floats, entries: Ints) -> Floats:
    """With no effect, a weighted sum of z has the variance w' R w, for the errors' correlation."""
    if studies.correlation is None:
        return np.asarray(np.linalg.norm(weights, axis=1))
    labels = studies.study[entries]
    variance = np.zeros(len(entries))
    for weight, label in zip(weights.T, labels.T, strict=True):
        variance += weight * (weights * studies.correlation[label[:, None], labels]).sum(axis=1)
    return np.sqrt(variance)
