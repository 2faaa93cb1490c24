"""Ordinary errors are too small where the rows that decide a slope have the larger spread.

That is so when a small arm has the larger SD. Let a be a row's share of the predictor's sum of
squares, and e its residual. A study's HC2 variance over its ordinary one is then about

    R = 1 + sum((a - 1/n) e^2) / sigma^2

With one spread, R has the mean 1 and the variance (kurtosis - 1) * sum((a - 1/n)^2). In equal arms
every a is 1/n, and the two errors are the same.

Each triplet is tested by the mean R of its studies. The choice holds for a whole batch.

An HC2 error rests on about 1 / sum(a^2) rows, which may be few in a large study. It is therefore
widened by a ratio of t quantiles, much as Imbens and Kolesár (2016) do.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from replicability._data.reductions.groups import Basis, Groups, ratio
from replicability._data.reductions.regression import Regression
from replicability._data.sources import Layout
from replicability._data.studies import stable_keys
from replicability._utils.types import Floats, Ints

MATERIAL = 1.2
"""If the true variance is so many times the stated one, a 95% interval covers under 93%."""
LEVEL = 0.01
"""The mean of R must exceed 1 at this one-sided level."""
LEAST_ROWS = 5
"""About 1 / sum(a^2) rows decide a slope. An HC2 error that rests on fewer is mostly noise."""
COVERAGE = 0.99
"""An interval of this level gets its right width. Lists are decided about so far into the tail."""
QUANTILE_NODES = 200
TESTED_TRIPLETS = 300
LEAST_SHARE = 0.03
"""This share of a batch's triplets must be clear, so that an odd one does not decide for all."""

type Mask = NDArray[np.bool_]


def tested_triplets(triplets: pd.Index) -> Ints:
    """The triplets are chosen by their ids, so that the order of the rows changes nothing."""
    return np.sort(np.argsort(stable_keys(triplets))[:TESTED_TRIPLETS])


def tested_entries(layout: Layout) -> Mask:
    return np.isin(layout["triplet"], tested_triplets(layout["triplets"]))


def needs_robust(
    ordinary_se: Floats, robust_se: Floats, triplets: Groups, rows_of: Callable[[Mask], Regression]
) -> bool:
    """The errors are by entry. `rows_of` gives the rows of some entries, which few cases need."""
    both = (ordinary_se > 0) & (robust_se > 0) & np.isfinite(ordinary_se)
    ratios = np.divide(robust_se, ordinary_se, out=np.zeros(len(both)), where=both) ** 2
    suspects = both & triplets.to_rows(_is_material(ratios, both, triplets))
    if not suspects.any():
        return False
    p = np.sort(_p_values(ratios, suspects, triplets, rows_of(suspects)))
    tests = np.count_nonzero(triplets.sum(both) > 1)
    # This is Simes's test that no triplet needs them. For one triplet it is that triplet's own.
    is_clear = (p * tests < LEVEL * np.arange(1, len(p) + 1)).any()
    return bool(is_clear and np.count_nonzero(p < LEVEL) >= LEAST_SHARE * tests)


def larger_errors(
    ordinary_se: Floats, robust_se: Floats, df: Floats, squared_shares: Floats
) -> Floats:
    """`df` is that of the residuals, and `squared_shares` is sum(a^2)."""
    deciding_rows = ratio(np.ones(len(df)), squared_shares)
    robust_df = np.clip(deciding_rows - 1, 1, df)
    widening = _critical_t(robust_df) / _critical_t(df)
    return np.asarray(np.maximum(ordinary_se, widening * robust_se))


def _critical_t(df: Floats) -> Floats:
    """Quantiles are slow, so they are interpolated. Their logs are nearly linear in 1 / df."""
    with np.errstate(divide="ignore"):
        return np.asarray(np.exp(np.interp(1 / df, *_log_quantiles())))


@cache
def _log_quantiles() -> tuple[Floats, Floats]:
    inverse_df = np.linspace(0, 1, QUANTILE_NODES)
    with np.errstate(divide="ignore"):
        return inverse_df, np.log(special.stdtrit(1 / inverse_df, (1 + COVERAGE) / 2))


def concentration(rows: Regression) -> Floats:
    """Each entry has its sum(a^2)."""
    share = Basis(rows.entries, (*rows.others, rows.x)).directions[-1] ** 2
    return rows.entries.sum(share**2)


def _mean(values: Floats, known: Mask, triplets: Groups) -> Floats:
    return ratio(triplets.sum(values * known), triplets.sum(known))


def _is_material(ratios: Floats, known: Mask, triplets: Groups) -> Mask:
    """Two studies must have both errors, or the fit would be lost with the ordinary ones."""
    return (triplets.sum(known) > 1) & (_mean(ratios, known, triplets) > MATERIAL)


def _p_values(ratios: Floats, known: Mask, triplets: Groups, rows: Regression) -> Floats:
    """Each triplet whose mean R is material has a one-sided p-value."""
    entries = rows.entries
    basis = Basis(entries, (*rows.others, rows.x, rows.y))
    share, squared_residual = (unit**2 for unit in basis.directions[-2:])
    # Both columns sum to 1 in each study.
    squared_shares = entries.sum(share**2)
    known = known & (squared_shares <= 1 / LEAST_ROWS)
    n = entries.sizes * known
    imbalance = triplets.sum(known * squared_shares - ratio(known, n))
    kurtosis = ratio(triplets.sum(n**2 * entries.sum(squared_residual**2)), triplets.sum(n))
    sd_of_mean = ratio(np.sqrt(np.maximum((kurtosis - 1) * imbalance, 0)), triplets.sum(known))
    material = _is_material(ratios, known, triplets)
    # A ratio of variances is skewed. Its log has the same SD, to first order, and is nearer normal.
    with np.errstate(divide="ignore"):
        z = np.log(_mean(ratios, known, triplets)[material]) / sd_of_mean[material]
    return np.asarray(special.ndtr(-z))
