"""Probabilities, p-values and counts of studies are worded in one way everywhere."""

import numpy as np
import pandas as pd
from scipy import special

from replicability._counting import INTERVAL_TAIL
from replicability._utils.types import Floats

Z_95 = 1.959963984540054
"""A normal 95% interval reaches this many standard errors to either side."""
RARE = 0.01
"""A smaller probability is within the Monte Carlo error of 0."""
LEAST_P = 0.001
"""Journals print no smaller p-value."""


def percent(share: float) -> str:
    """Draws never prove a certainty, so the ends are bounds."""
    return "under 1%" if share < RARE else "over 99%" if share > 1 - RARE else f"{share:.0%}"


def p_value(p: float | Floats) -> str:
    if p < LEAST_P:
        return f"p < {LEAST_P}"
    return f"p = {p:.3f}" if p < 0.1 else f"p = {p:.2f}"


def quorum(k: int, count: int, noun: str = "studies") -> str:
    if k < count:
        return f"at least {k} of the {count} {noun}"
    return f"both {noun}" if count == 2 else f"all {count} {noun}"


def own_intervals(studies: pd.DataFrame) -> Floats:
    """Each row has a study's estimate and the ends of its 95% interval."""
    margin = special.stdtrit(studies["df"].to_numpy(), 1 - INTERVAL_TAIL) * studies["se"].to_numpy()
    return np.asarray(studies[["estimate"]].to_numpy() + margin[:, None] * [0, -1, 1])


def median_and_interval(draws: Floats) -> Floats:
    """The median comes first, and then the ends of the central 95% interval."""
    return np.asarray(np.quantile(draws, [0.5, INTERVAL_TAIL, 1 - INTERVAL_TAIL]))
