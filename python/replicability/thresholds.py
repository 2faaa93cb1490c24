"""From an `eps` setting to a threshold for each triplet, and named rules that choose one."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from replicability.priors import effect_unit, residual_sd
from replicability.settings import Floats, check_choice, check_eps, quoted
from replicability.studies import Studies

CLEARLY_POSITIVE = 4.0
"""In standard errors."""


@dataclass(frozen=True)
class Rule:
    """A way to derive eps from individual rows."""

    size: float

    def __post_init__(self) -> None:
        if check_eps(self.size).ndim:
            raise ValueError(f"{type(self).__name__} takes one number, not {self.size!r}.")

    def apply(self, studies: Studies) -> Floats:
        if not studies.has_rows:
            raise ValueError(f"{self!r} needs individual rows. For summary data, give a number.")
        eps = np.zeros(len(studies.triplets))
        for triplets, entries in studies.blocks():
            eps[triplets] = self.size * self._unit(studies, entries)
        return eps

    def _unit(self, studies: Studies, entries: np.ndarray) -> Floats:
        raise NotImplementedError


@dataclass(frozen=True)
class FractionOfBaseline(Rule):
    """eps as a fraction of the mean outcome at predictor = 0.

    The baseline is the mean of the studies' least-squares intercepts, weighted by their sizes. It
    is refused unless it lies four standard errors above zero: a fraction of a centred or
    standardised outcome means nothing.

    Examples
    --------
    >>> FractionOfBaseline(0.1)
    FractionOfBaseline(size=0.1)
    """

    def _unit(self, studies: Studies, entries: np.ndarray) -> Floats:
        intercept, se = studies.intercepts(entries)
        weights = studies.n[entries] / studies.n[entries].sum(axis=1, keepdims=True)
        baseline = (weights * intercept).sum(axis=1)
        error = np.hypot.reduce(weights * se, axis=1)
        if (doubtful := baseline <= CLEARLY_POSITIVE * error).any():
            first = doubtful.argmax()
            triplet = studies.triplets[studies.triplet[entries[first, 0]]]
            where = f" of triplet {quoted(triplet)}" if len(studies.triplets) > 1 else ""
            raise ValueError(
                f"The baseline mean outcome{where} is {baseline[first]:.3g} (standard error "
                f"{error[first]:.2g}), which is not clearly positive, so a fraction of it is no "
                "threshold. Give eps as a number, or as a StandardizedEffect."
            )
        return np.asarray(baseline)


@dataclass(frozen=True)
class StandardizedEffect(Rule):
    """eps in pooled within-study SDs.

    Parameters
    ----------
    size : float
    per : {"unit", "sd"}, default "unit"
        "unit" is `size` residual SDs of y for one unit of x: Cohen's d for a 0/1 predictor.
        "sd" is `size` SDs of y for one SD of x: a correlation.
    """

    per: str = "unit"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("per", self.per, ("unit", "sd"))

    def _unit(self, studies: Studies, entries: np.ndarray) -> Floats:
        return effect_unit(studies, entries) if self.per == "sd" else residual_sd(studies, entries)


def resolve_eps(eps: Any, studies: Studies) -> Floats:
    """(triplet), or (triplet, eps) where several thresholds are asked for."""
    if isinstance(eps, Rule):
        return eps.apply(studies)
    values = check_eps(eps)
    return np.broadcast_to(values, (len(studies.triplets), *values.shape))


def by_triplet(eps: Any) -> bool:
    return isinstance(eps, pd.Series | Mapping)


def look_up_eps(eps: Any, triplets: pd.Index) -> Floats:
    """From a Series or a dict keyed by triplet."""
    table = pd.Series(eps)
    if table.index.has_duplicates:
        raise ValueError(f"eps lists {quoted(table.index[table.index.duplicated()][0])} twice.")
    if table.index.nlevels > 1 and set(table.index.names) == set(triplets.names):
        table = table.reorder_levels([table.index.names.index(name) for name in triplets.names])
    return require_eps(table.reindex(triplets).to_numpy(), triplets)


def require_eps(values: Any, triplets: pd.Index) -> Floats:
    if (missing := pd.isna(values)).any():
        raise ValueError(
            f"eps is missing for triplet {quoted(triplets[missing.argmax()])}. "
            "Give every triplet a threshold."
        )
    return check_eps(values, len(triplets))
