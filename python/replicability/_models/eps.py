"""An `eps` setting becomes a threshold for each triplet."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from replicability._data.scales import check_scales
from replicability._data.studies import Studies
from replicability._utils.errors import InputError
from replicability._utils.messages import quoted
from replicability._utils.types import Floats
from replicability._utils.validation import check_eps
from replicability.thresholds import Correlation, Rule, StandardizedEffect


def resolve_eps(eps: Any, studies: Studies) -> Floats:
    """The shape is (triplet), or (triplet, eps) where several thresholds are asked for."""
    if isinstance(eps, Rule):
        return eps._apply(studies)
    values = check_eps(eps)
    return np.broadcast_to(values, (len(studies.triplets), *values.shape))


def check_pooled_unit(eps: Any, studies: Studies, allow: Collection[str]) -> None:
    """A threshold in pooled SDs needs studies that share their scales."""
    if isinstance(eps, StandardizedEffect | Correlation):
        check_scales(studies, allow)


def by_triplet(eps: Any) -> bool:
    return isinstance(eps, pd.Series | Mapping)


def look_up_eps(eps: Any, triplets: pd.Index) -> Floats:
    """`eps` is a Series or a dict, keyed by triplet."""
    table = pd.Series(eps)
    if table.index.has_duplicates:
        raise InputError(f"eps lists {quoted(table.index[table.index.duplicated()][0])} twice.")
    if table.index.nlevels > 1 and set(table.index.names) == set(triplets.names):
        table = table.reorder_levels([table.index.names.index(name) for name in triplets.names])
    return require_eps(table.reindex(triplets).to_numpy(), triplets)


def require_eps(values: Any, triplets: pd.Index) -> Floats:
    if (missing := pd.isna(values)).any():
        raise InputError(
            f"eps is missing for triplet {quoted(triplets[missing.argmax()])}. "
            "Give every triplet a threshold."
        )
    return check_eps(values, len(triplets))
