"""A study's several estimates of one effect become their GLS mean."""

import numpy as np

from replicability._data.reductions.groups import Groups
from replicability._utils.types import Floats


def correlated_mean(
    entries: Groups, estimate: Floats, se: Floats, correlation: float
) -> tuple[Floats, Floats]:
    """The result is each entry's mean and its error. The entry must have an estimate.

    The m errors have the covariance D R D, where R has the correlation r off its diagonal. Then
    R^-1 = (I - c 11') / (1 - r) with c = r / (1 + (m - 1) r), by Sherman and Morrison's formula.
    """
    least = entries.reduce(np.minimum, se)
    precision = entries.to_rows(least) / se
    c = correlation / (1 + (entries.sizes - 1) * correlation)
    weight = precision * (precision - entries.to_rows(c * entries.sum(precision)))
    total = entries.sum(weight)
    return entries.sum(weight * estimate) / total, least * np.sqrt((1 - correlation) / total)
