"""Rank-normalised split R-hat and bulk effective sample size (Vehtari et al. 2021)."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
from numpy.typing import NDArray
from scipy import fft, special

from replicability import _core
from replicability._utils.types import Floats

VALUES_AT_ONCE = 1 << 18
"""Few enough to stay in the cache."""
LEAST_PARAMETERS_AT_ONCE = 8
"""Neighbouring parameters share a cache line, so fewer would read it several times."""
BLOM_OFFSET = 3 / 8
"""With it, a normal score is close to the expected value of that rank among normal draws."""

type Scores = NDArray[np.float32]


def rhat_and_ess(arrays: Iterable[Floats], threads: int = 1) -> tuple[Floats, Floats]:
    """Judges each parameter that varies, in arrays of (chain, draw) or (chain, draw, parameter)."""
    arrays = [np.atleast_3d(values) for values in arrays]
    chains, length, _ = arrays[0].shape
    size = chains * (length // 2 * 2)
    # Equal draws share their mean rank, which may be a half.
    ranks = np.arange(2, 2 * size + 1) / 2
    quantiles = special.ndtri((ranks - BLOM_OFFSET) / (size + 1 - 2 * BLOM_OFFSET))
    step = max(VALUES_AT_ONCE // size, LEAST_PARAMETERS_AT_ONCE)
    parts = [a[..., start : start + step] for a in arrays for start in range(0, a.shape[2], step)]
    with ThreadPoolExecutor(threads) as pool:
        judged = pool.map(partial(_judge, quantiles.astype(np.float32)), parts)
        rhat, ess = zip(*judged, strict=True)
    return np.concatenate(rhat), np.concatenate(ess)


def _judge(quantiles: Scores, draws: Floats) -> tuple[Floats, Floats]:
    chains, length, parameters = draws.shape
    half = length // 2
    by_parameter = draws[:, : 2 * half].transpose(2, 0, 1)
    flat = np.ascontiguousarray(by_parameter, dtype=np.float64).reshape(parameters, -1)
    # A parameter known to more digits than a float has is constant, and has no R-hat.
    varies = flat.min(axis=1) < flat.max(axis=1)
    scores = _core.normal_scores(flat if varies.all() else flat[varies], quantiles)
    split = -1, 2 * chains, half
    bulk, folded = scores["bulk"].reshape(split), scores["folded"].reshape(split)
    # Chains that never move give an infinite R-hat, and equal distances give no folded one.
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.fmax(_rhat(bulk), _rhat(folded)), _ess(bulk)


def _rhat(scores: Scores) -> Floats:
    """Applies equation 39 to (parameter, chain, draw)."""
    length = scores.shape[2]
    means = scores.mean(axis=2, keepdims=True)
    deviations = scores - means
    within = np.vecdot(deviations, deviations).mean(axis=1, dtype=np.float64) / (length - 1)
    between = means.var(axis=(1, 2), ddof=1, dtype=np.float64)
    return np.asarray(np.sqrt((length - 1) / length + between / within))


def _ess(scores: Scores) -> Floats:
    """Sums the autocorrelations of (parameter, chain, draw) as far as Geyer's rule allows."""
    _, chains, length = scores.shape
    means = scores.mean(axis=2, keepdims=True)
    padded = fft.next_fast_len(2 * length, real=True)
    spectrum = fft.rfft(scores - means, padded)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1).astype(np.float64)
    covariance = fft.irfft(power, padded)[:, :length] / length
    variance = covariance[:, :1]
    within = variance * length / (length - 1)
    total = variance + means.var(axis=1, ddof=1)
    correlation = 1 - (within - covariance) / total
    correlation[:, 0] = 1
    # The sums of neighbouring lags are made positive and decreasing.
    pairs = correlation[:, 0 : length - 1 : 2] + correlation[:, 1::2]
    time = 2 * np.minimum.accumulate(pairs, axis=1).clip(0).sum(axis=1) - 1
    size = chains * length
    return np.asarray(size / time.clip(1 / np.log10(size)))
