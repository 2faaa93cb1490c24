"""A batch has a discovery list for each eps. With several, its columns have the eps as a suffix."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from replicability._mixture.discovery import discovery_columns
from replicability._models.batch_request import Request
from replicability._models.batch_scores import Scored
from replicability._utils.types import Floats

PROBABILITY = "mixture_probability"
DISCOVERY = "discovery"
EPS_SUFFIX = "_eps"
RANK_DECIMALS = 9
"""Probabilities are rounded to this before ranking, or rounding error would break their ties."""


def probability_columns(chunks: Iterable[Scored], request: Request) -> dict[str, Floats]:
    """The mixture's `directional` becomes a column for each eps. There is one k."""
    found = np.concatenate([scored.probabilities["directional"].values for scored in chunks])
    by_eps = found.reshape(len(found), request.eps_count).T
    if request.shared_eps is None or request.eps_count == 1:
        return {PROBABILITY: by_eps.ravel()}
    names = [f"{PROBABILITY}{EPS_SUFFIX}{eps}" for eps in request.shared_eps]
    return dict(zip(names, by_eps, strict=True))


def list_columns(probabilities: Mapping[str, Floats], fdr: float) -> dict[str, Any]:
    """Each column of probabilities, over all triplets, is followed by its q-values and its list."""
    columns: dict[str, Any] = {}
    for name, probability in probabilities.items():
        suffix = name.removeprefix(PROBABILITY)
        found = discovery_columns(np.asarray(probability, np.float64), fdr)
        columns |= {column + suffix: values for column, values in found.items()}
    return columns


def list_counts(columns: Mapping[str, Any]) -> dict[str, int]:
    """A run's summary gives the length of each list."""
    counts = {}
    for name, values in columns.items():
        if name.startswith(DISCOVERY):
            _, _, eps = name.partition(EPS_SUFFIX)
            counts[f"discoveries at eps {eps}" if eps else "discoveries"] = int(np.sum(values))
    return counts
