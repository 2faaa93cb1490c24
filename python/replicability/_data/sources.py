"""Every kind of data is reduced to one form, which is put together here."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypedDict

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from replicability._data.account import Account
from replicability._data.design import Design, Estimand
from replicability._data.studies import REASONS, ROW_STATISTICS, STATISTICS, Studies, stable_keys
from replicability._utils.errors import InputError
from replicability._utils.limits import MAX_STUDIES
from replicability._utils.types import Floats, Ints

SLOPE_RANGE = 1e306
"""Within it, a slope plus a hundred of its errors is still a finite double."""
DENSE_CELLS_PER_ROW = 4
"""Up to this many (triplet, study) cells for each row, marking cells is faster than hashing."""


class Layout(TypedDict):
    """These fields of `Studies` place its entries."""

    triplets: pd.Index
    labels: pd.Index
    triplet: Ints
    study: Ints


@dataclass(frozen=True)
class Roles:
    """Each field says which column plays that part, by name or position."""

    study: Hashable | list[Hashable]
    predictor: Hashable = None
    outcome: Hashable = None
    se: Hashable = None
    variance: Hashable = None
    covariates: Sequence[Hashable] | str | None = None
    triplet: Sequence[Hashable] = ()
    eps: Hashable = None
    robust: bool = False
    needs_robust: bool | None = False
    """If true, each error is HC2 where that is larger. With None, the rows decide."""
    allow: frozenset[str] = frozenset()
    """The user has allowed the data that these guards would stop."""
    design: Design = field(default_factory=Design)


@dataclass(frozen=True)
class Samples:
    """All regressions over one set of samples share these, which `_core.regress` reads."""

    group: NDArray[np.uint32]
    """Each sample's entry. A number that is not below `groups` leaves the sample out."""
    groups: int
    covariates: Sequence[Floats]
    robust: bool
    """If true, the standard errors are HC2."""


@dataclass(frozen=True)
class Reduced:
    """`BatchReplicabilityEstimator.reduce` gives each study's own fit in this form.

    The batch's methods take it in place of X and y, so that the data are read only once.
    """

    studies: Studies
    rows_dropped: int
    levels: tuple[str, ...] = ()
    """A text predictor has its baseline here, and then the level that is compared with it."""
    eps: Floats | None = None
    """Each triplet has its own threshold where a column gives it."""
    notes: pd.DataFrame | None = None
    """Each triplet may have a row of notes, such as its alleles, that goes into the results."""
    counts: dict[str, int] = field(default_factory=dict)
    """These count what happened to the rows of files."""
    recorded: Account = field(default_factory=Account)
    """This part of the account is what `studies` cannot show, such as rows without an id."""
    unit: str | None = None
    """A sentence says what the estimates are, if the files had z-scores in their place."""
    is_computed: bool = False
    """If true, the estimates were computed here from counts, means or ratios."""
    estimand: Estimand = field(default_factory=Estimand)

    def account(self) -> Account:
        """The account says what became of each study's rows."""
        return Account.total([Account.of_studies(self.studies), self.recorded])

    def omissions(self) -> dict[str, int]:
        reasons = zip(REASONS, np.bincount(self.studies.reason), strict=False)
        found = {f"studies left out ({reason})": int(n) for reason, n in reasons if reason and n}
        return found | (
            {"rows dropped for missing values": self.rows_dropped} if self.rows_dropped else {}
        )


class Source(ABC):
    """A batch takes data other than a table in this form, in place of X and y."""

    @abstractmethod
    def reduce(self, roles: Roles, threads: int) -> Reduced: ...


def as_list(names: Any) -> list[Hashable]:
    """Accepts no column, one column or several."""
    if names is None:
        return []
    return list(names) if pd.api.types.is_list_like(names) else [names]


def arrange(
    triplet: Ints | None, study: Ints, triplets: pd.Index, labels: pd.Index
) -> tuple[Ints, Layout]:
    """Finds each row's entry, which is -1 if it lacks a label, and the layout of the entries."""
    order = np.argsort(stable_keys(labels))
    entry = np.append(np.argsort(order), -1)[study]
    cells = np.arange(len(labels))
    if triplet is not None:
        labelled = (triplet >= 0) & (study >= 0)
        cell = triplet[labelled] * len(labels) + entry[labelled]
        entry[~labelled] = -1
        if len(triplets) * len(labels) <= DENSE_CELLS_PER_ROW * len(cell):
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


def from_fits(fits: Mapping[str, NDArray[Any]], layout: Layout, robust: bool) -> Studies:
    """`fits` has the `reason` and the `STATISTICS` of each entry, as `_core.regress` gives them."""
    size = abs(fits["estimate"]) + fits["se"]
    if np.any((size > SLOPE_RANGE) | (fits["se"] < 1 / SLOPE_RANGE)):
        raise InputError(
            "The slopes are beyond the range of floating-point numbers. Rescale x or y."
        )
    kept = {name: fits[name] for name in ("reason", *STATISTICS)}
    return Studies(**layout, has_rows=True, has_design=False, robust=robust, **kept)


def from_estimates(estimate: Floats, se: Floats, layout: Layout) -> Studies:
    reason = np.zeros(len(se), dtype=np.uint8)
    reason[se == 0] = REASONS.index("standard error of 0")
    reason[np.isnan(se)] = REASONS.index("missing standard error")
    reason[np.isnan(estimate)] = REASONS.index("missing estimate")
    absent: dict[str, Any] = dict.fromkeys(ROW_STATISTICS, np.broadcast_to(np.nan, len(se)))
    return Studies(
        **layout,
        has_rows=False,
        reason=reason,
        estimate=estimate,
        se=se,
        df=np.broadcast_to(np.inf, len(se)),
        **absent,
    )
