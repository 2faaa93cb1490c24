"""Every effect size comes back in the same table."""

from typing import Any

import numpy as np
import pandas as pd

from replicability._utils.errors import InputError
from replicability.classical._arguments import common_index


def as_table(estimate: Any, se: Any, *given: Any) -> pd.DataFrame:
    """The table takes its index from the `given` arguments. A study without an error is NaN."""
    estimate, se = np.broadcast_arrays(np.atleast_1d(estimate), se)
    if estimate.ndim > 1:
        raise InputError(
            f"The arguments have the shape {estimate.shape}. Give each as one value or one column."
        )
    table = pd.DataFrame({"estimate": estimate, "se": se}, common_index(*given))
    return table.where((table["se"] > 0) & np.isfinite(table["estimate"]))


def relabelled(found: pd.DataFrame, *given: Any) -> pd.DataFrame:
    """A table that was computed from derived arrays gets the index of the `given` arguments."""
    return as_table(found["estimate"].to_numpy(), found["se"].to_numpy(), *given)
