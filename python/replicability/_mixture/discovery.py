"""From probabilities of replication to a list with a false discovery rate."""

from numbers import Real
from typing import Any

import numpy as np

from replicability._utils.errors import InputError
from replicability._utils.types import Floats


def check_fdr(fdr: Any) -> float:
    if not isinstance(fdr, Real) or not 0 < float(fdr) < 1:
        raise InputError(f"fdr must lie strictly between 0 and 1, such as 0.05, not {fdr!r}.")
    return float(fdr)


def discovery_columns(probability: Floats, fdr: float) -> dict[str, Any]:
    """A q-value is the mean chance of error down to a triplet's rank; ties share the last."""
    defined = ~np.isnan(probability)
    error, rank, ties = np.unique(1 - probability[defined], return_inverse=True, return_counts=True)
    q = np.full(len(probability), np.nan)
    q[defined] = (np.cumsum(error * ties) / np.cumsum(ties))[rank]
    return {"mixture_probability": probability, "q_value": q, "discovery": q <= fdr}
