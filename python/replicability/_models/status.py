"""The probabilities of one effect get a status at each eps and k."""

from typing import Any

import numpy as np
import xarray as xr

from replicability._data.studies import Studies
from replicability._engines.evidence import is_weak


def status_of(
    result: xr.Dataset, studies: Studies, sampling: str, uses_data: bool = True
) -> "xr.Variable[Any, Any]":
    """`sampling` says how the draws of `result` went. A fault there comes before weak evidence."""
    eps, k = result["eps"].to_numpy().ravel(), result["k"].to_numpy().ravel()
    shape = len(eps), len(k)
    shares = {name: result[name].to_numpy().reshape(shape) for name in ("pos", "neg", "null")}
    # Each eps stands as a triplet of its own.
    copies = studies.select(np.zeros(len(eps), dtype=np.int64))
    weak = uses_data & is_weak(copies, eps, np.broadcast_to(k, shape), shares)
    status = np.where(weak & (sampling == "ok"), "weak_evidence", sampling)
    return xr.Variable(result["pos"].dims, status.reshape(result["pos"].shape))
