"""Rank-normalised split R-hat and bulk effective sample size (Vehtari et al. 2021)."""

import numpy as np
from scipy import fft, special

from replicability.settings import Floats


def rhat_and_ess(draws: Floats) -> tuple[Floats, Floats]:
    """For each parameter of (chain, draw, parameter)."""
    half = draws.shape[1] // 2
    split = np.concatenate([draws[:, :half], draws[:, -half:]]).transpose(2, 0, 1)
    flat = np.ascontiguousarray(split).reshape(len(split), -1)
    quantiles = special.ndtri((np.arange(flat.shape[1]) + 0.625) / (flat.shape[1] + 0.25))
    ranked = np.empty_like(flat)
    # Repeats, which Metropolis leaves, get neighbouring ranks in place of their mean.
    np.put_along_axis(ranked, flat.argsort(axis=1), quantiles, axis=1)
    scores = ranked.reshape(split.shape)

    means = scores.mean(axis=2, keepdims=True)
    size = fft.next_fast_len(2 * half, real=True)
    power = np.square(abs(fft.rfft(scores - means, size))).mean(axis=1)
    covariance = fft.irfft(power, size)[:, :half] / half
    within = covariance[:, :1] * half / (half - 1)
    total = covariance[:, :1] + means.var(axis=1, ddof=1)
    correlation = 1 - (within - covariance) / total
    correlation[:, 0] = 1
    # Geyer's initial monotone sequence of the sums of neighbouring lags.
    pairs = correlation[:, : half // 2 * 2].reshape(len(flat), -1, 2).sum(axis=2)
    time = 2 * np.minimum.accumulate(pairs, axis=1).clip(0).sum(axis=1) - 1
    return np.sqrt(total / within)[:, 0], flat.shape[1] / time.clip(1 / np.log10(flat.shape[1]))
