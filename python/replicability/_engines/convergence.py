"""Rank-normalised split R-hat and bulk effective sample size (Vehtari et al. 2021)."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy import fft, special

from replicability._utils.types import Floats

VALUES_AT_ONCE = 1 << 18
"""Few enough to stay in the cache."""


def rhat_and_ess(arrays: Iterable[Floats], threads: int = 1) -> tuple[Floats, Floats]:
    """For each parameter that varies, from arrays of (chain, draw) or (chain, draw, parameter)."""
    arrays = [np.atleast_3d(values) for values in arrays]
    chains, length, _ = arrays[0].shape
    size, step = chains * (length // 2 * 2), max(VALUES_AT_ONCE // (chains * length), 8)
    quantiles = special.ndtri((np.arange(size) + 0.625) / (size + 0.25)).astype(np.float32)
    parts = [a[..., start : start + step] for a in arrays for start in range(0, a.shape[2], step)]
    with ThreadPoolExecutor(threads) as pool:
        rhat, ess = zip(*pool.map(partial(_of_part, quantiles), parts), strict=True)
    return np.concatenate(rhat), np.concatenate(ess)


def _of_part(quantiles: NDArray[np.float32], draws: Floats) -> tuple[Floats, Floats]:
    half, chains, size = draws.shape[1] // 2, 2 * len(draws), len(quantiles)
    flat = np.ascontiguousarray(draws[:, : 2 * half].transpose(2, 0, 1)).reshape(-1, size)
    # A parameter known to more digits than a float has is constant, and has no R-hat.
    varying = [values for values in flat if values.min() < values.max()]
    scores = np.empty((len(varying), chains, half), np.float32)
    for values, own in zip(varying, scores, strict=True):
        # Repeats, which Metropolis leaves, get neighbouring ranks in place of their mean.
        own.ravel()[values.argsort()] = quantiles

    means = scores.mean(axis=2, keepdims=True)
    padded = fft.next_fast_len(2 * half, real=True)
    power = np.square(abs(fft.rfft(scores - means, padded))).mean(axis=1, dtype=np.float64)
    covariance = fft.irfft(power, padded)[:, :half] / half
    within = covariance[:, :1] * half / (half - 1)
    total = covariance[:, :1] + means.var(axis=1, ddof=1)
    correlation = 1 - (within - covariance) / total
    correlation[:, 0] = 1
    # Geyer's initial monotone sequence of the sums of neighbouring lags.
    pairs = correlation[:, 0 : half - 1 : 2] + correlation[:, 1::2]
    time = 2 * np.minimum.accumulate(pairs, axis=1).clip(0).sum(axis=1) - 1
    return np.sqrt(total / within)[:, 0], size / time.clip(1 / np.log10(size))
