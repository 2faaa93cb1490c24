"""Ordinary errors are too small where the rows that decide a slope have the larger spread.

That is so when a small arm has the larger SD. Let a be a row's share of the predictor's sum of
squares, and e its residual. A study's HC2 variance over its ordinary one is then about

    R = 1 + sum((a - 1/n) e^2) / sigma^2

With one spread, R has the mean 1 and the variance (kurtosis - 1) * sum((a - 1/n)^2). In equal arms
every a is 1/n, and the two errors are the same.
"""

import numpy as np
from scipy import special

from replicability._data.reductions.groups import Basis, ratio
from replicability._data.reductions.regression import Regression
from replicability._utils.types import Floats

MATERIAL = 1.2
"""If the true variance is so many times the stated one, a 95% interval covers under 93%."""
CLEAR = float(special.ndtri(0.99))
"""The mean of R must exceed 1 at this one-sided level."""
LEAST_ROWS = 5
"""About 1 / sum(a^2) rows decide a slope. An HC2 error that rests on fewer is mostly noise."""


def variance_ratios(ordinary_se: Floats, robust_se: Floats) -> Floats:
    """A study that lacks either error gets NaN."""
    both = (ordinary_se > 0) & (robust_se > 0)
    return np.where(both, ratio(robust_se, ordinary_se) ** 2, np.nan)


def is_material(ratios: Floats) -> bool:
    """Two studies must have both errors, or the fit would be lost with the ordinary ones."""
    known = ratios[~np.isnan(ratios)]
    return len(known) > 1 and bool(known.mean() > MATERIAL)


def is_clear(ratios: Floats, rows: Regression) -> bool:
    entries = rows.entries
    basis = Basis(entries, (*rows.others, rows.x, rows.y))
    share, squared_residual = (unit**2 for unit in basis.directions[-2:])
    # Both columns sum to 1 in each study.
    concentration = entries.sum(share**2)
    known = ~np.isnan(ratios) & (concentration <= 1 / LEAST_ROWS)
    if not is_material(ratios[known]):
        return False
    n = entries.sizes[known]
    imbalance = concentration[known] - 1 / n
    kurtosis = np.average(n * entries.sum(squared_residual**2)[known], weights=n)
    sd_of_mean = np.sqrt(max((kurtosis - 1) * imbalance.sum(), 0)) / len(n)
    # A ratio of variances is skewed. Its log has the same SD, to first order, and is nearer normal.
    return bool(np.log(ratios[known].mean()) > CLEAR * sd_of_mean)
