"""Linked variants repeat one signal, so a region of them says less than its size suggests (M28).

Noise makes the density of independent triplets smooth, whatever their effects. Linked ones have
nearly the same z-scores, up to sign, and so form clumps. Neither ids nor an order are needed.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import special

from replicability._utils.types import Floats

DIRECTIONS = 64
MARGIN = 2.0
"""At a squared frequency of log n plus this, the smooth density of n triplets hardly shows."""
CLEAR = 3.0
"""Independent triplets have a clumping of about 1, and seldom this much by chance."""
EMPTY_Z = 0.1
"""Failed tests have no larger z-score in any study. Their clump at 0 is no linkage."""
NOISE_TRIPLETS = 1_000
"""So many show the width of the noise well enough."""
NORMAL_MEDIAN = float(special.ndtri(0.75))
"""This is the median size of a standard normal number."""


def linked_triplets(z: Floats, measured: NDArray[np.bool_], weight: Floats) -> float:
    """The result estimates a triplet's sum of r^2 with all triplets, itself included.

    `z` is (triplet, study), with 0 where a study is missing.
    """
    kept = (abs(z) > EMPTY_Z).any(axis=1)
    if not kept.any():
        return 1.0
    z, measured, weight = z[kept], measured[kept], weight[kept]
    directions = np.random.default_rng(0).standard_normal((z.shape[1], DIRECTIONS))
    projected = z @ directions / np.sqrt(measured @ directions**2)
    # Correlated errors, or errors that are overstated, leave less noise in some directions.
    some = projected[:: 1 + len(projected) // NOISE_TRIPLETS]
    noise = np.minimum(np.median(abs(some), axis=0) / NORMAL_MEDIAN, 1)
    squared_frequency = np.log(weight.sum() ** 2 / (weight @ weight)) + MARGIN
    phases = projected * (np.sqrt(squared_frequency) / noise)
    waves = weight @ np.cos(phases, dtype=np.float32)
    clumping = np.mean(waves**2) / (weight @ weight / 2)
    return float(1 + (clumping - 1) * squared_frequency / 2) if clumping > CLEAR else 1.0
