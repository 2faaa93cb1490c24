"""What every kind of data is reduced to, and how it is put together."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from replicability._data.studies import REASONS, STATISTICS, Studies, stable_keys
from replicability._utils.errors import InputError
from replicability._utils.limits import MAX_STUDIES
from replicability._utils.types import Floats, Ints

SLOPE_RANGE = 1e306


@dataclass(frozen=True)
class Roles:
    """Which column holds what, by name or position."""

    study: Hashable
    predictor: Hashable = None
    outcome: Hashable = None
    se: Hashable = None
    variance: Hashable = None
    covariates: Sequence[Hashable] | str | None = None
    triplet: Sequence[Hashable] = ()
    eps: Hashable = None
    robust: bool = False


@dataclass(frozen=True)
class Reduced:
    """`BatchReplicabilityEstimator.reduce` gives each study's own fit in this form.

    The batch's methods take it in place of X and y, so that the data are read only once.
    """

    studies: Studies
    rows_dropped: int
    levels: tuple[str, ...] = ()
    """Of a text predictor: the baseline, then the level that is compared with it."""
    eps: Floats | None = None
    """Each triplet's own threshold, where a column gives it."""
    notes: pd.DataFrame | None = None
    """A row for each triplet, such as its alleles, to go into the results."""
    counts: dict[str, int] = field(default_factory=dict)
    """What happened to the rows of files."""

    def omissions(self) -> dict[str, int]:
        reasons = zip(REASONS, np.bincount(self.studies.reason), strict=False)
        found = {f"studies left out ({reason})": int(n) for reason, n in reasons if reason and n}
        return found | (
            {"rows dropped for missing values": self.rows_dropped} if self.rows_dropped else {}
        )


class Source(ABC):
    """Data other than a table, which a batch takes in place of X and y."""

    @abstractmethod
    def reduce(self, roles: Roles, threads: int) -> Reduced: ...


def as_list(names: Any) -> list[Hashable]:
    """No column, one column or several."""
    if names is None:
        return []
    return list(names) if pd.api.types.is_list_like(names) else [names]


def arrange(
    triplet: Ints | None, study: Ints, triplets: pd.Index, labels: pd.Index
) -> tuple[Ints, dict[str, Any]]:
    """Each row's entry, -1 if it lacks a label, and the fields of `Studies` that place entries."""
    order = np.argsort(stable_keys(labels))
    entry = np.append(np.argsort(order), -1)[study]
    cells = np.arange(len(labels))
    if triplet is not None:
        labelled = (triplet >= 0) & (study >= 0)
        cell = triplet[labelled] * len(labels) + entry[labelled]
        entry[~labelled] = -1
        if len(triplets) * len(labels) <= 4 * len(cell):
            present = np.bincount(cell, minlength=len(triplets) * len(labels)) > 0
            entry[labelled], cells = (np.cumsum(present) - 1)[cell], np.flatnonzero(present)
        else:
            entry[labelled], cells = pd.factorize(cell, sort=True)
    owner, rank = np.divmod(cells, max(len(labels), 1))
    if len(owner) and (most := np.bincount(owner).max()) > MAX_STUDIES:
        raise InputError(
            f"Found {most:,} studies of one effect; the limit is {MAX_STUDIES:,}. "
            "Check that the study column names sites or populations, not individuals."
        )
    return entry, {"triplets": triplets, "labels": labels, "triplet": owner, "study": order[rank]}


def from_fits(fits: Floats, layout: dict[str, Any], robust: bool) -> Studies:
    """From the (field, study) table of the Rust reduction."""
    reason, *statistics = fits
    size = abs(statistics[0]) + statistics[1]
    if np.any((size > SLOPE_RANGE) | (statistics[1] < 1 / SLOPE_RANGE)):
        raise InputError(
            "The slopes are beyond the range of floating-point numbers. Rescale x or y."
        )
    return Studies(
        **layout,
        has_rows=True,
        robust=robust,
        reason=reason.astype(np.uint8),
        **dict(zip(STATISTICS, statistics, strict=True)),
    )


def from_estimates(estimate: Floats, se: Floats, layout: dict[str, Any]) -> Studies:
    reason = np.zeros(len(se), dtype=np.uint8)
    reason[np.isnan(se)] = REASONS.index("missing standard error")
    reason[np.isnan(estimate)] = REASONS.index("missing estimate")
    absent: dict[str, Any] = dict.fromkeys(STATISTICS[3:], np.broadcast_to(np.nan, len(se)))
    return Studies(
        **layout,
        has_rows=False,
        reason=reason,
        estimate=estimate,
        se=se,
        df=np.broadcast_to(np.inf, len(se)),
        **absent,
    )
