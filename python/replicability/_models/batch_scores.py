"""These functions score one chunk of a batch under one analysis."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from replicability import _counting
from replicability._counting import BY_STUDY
from replicability._data.prior_table import resolve
from replicability._data.studies import Studies
from replicability._engines import many
from replicability._models.batch_request import Request
from replicability._utils.types import Floats
from replicability.priors import Priors

UNSETTLED = ("not_converged", "mcse_not_met", "divergences", "numerical_failure")
"""These statuses are faults of the sampling. The others describe the data."""


@dataclass(frozen=True)
class Quantity:
    """A quantity has one or more values for each triplet."""

    values: NDArray[Any]
    """The first axis is the triplet."""
    dims: tuple[str, ...] = ()
    """These name the other axes, from "eps", "k" and "study"."""

    @classmethod
    def along_eps(cls, each: Sequence[Self]) -> Self:
        """The quantities of several thresholds become one, whose second axis is eps."""
        return cls(np.stack([one.values for one in each], axis=1), ("eps", *each[0].dims))


@dataclass(frozen=True, kw_only=True)
class Scored:
    """This is what one analysis found for one chunk."""

    status: Quantity
    probabilities: dict[str, Quantity]
    """Each comes with its `<name>_mcse`, and a conditional one also with its `<name>_draws`."""
    diagnostics: dict[str, Quantity]
    """These are `draws`, and `rhat` where the draws come from chains."""

    @classmethod
    def along_eps(cls, each: Sequence[Self]) -> Self:
        def joined(parts: Sequence[dict[str, Quantity]]) -> dict[str, Quantity]:
            return {name: Quantity.along_eps([part[name] for part in parts]) for name in parts[0]}

        return cls(
            status=Quantity.along_eps([one.status for one in each]),
            probabilities=joined([one.probabilities for one in each]),
            diagnostics=joined([one.diagnostics for one in each]),
        )

    def quantities(self) -> dict[str, Quantity]:
        """The quantities come in the order of a result's columns."""
        return {"status": self.status, **self.probabilities, **self.diagnostics}

    def count_unsettled(self) -> int:
        """A triplet counts if its sampling failed at any eps or k."""
        by_triplet = self.status.values.reshape(len(self.status.values), -1)
        return int(pd.DataFrame(by_triplet, dtype=object).isin(UNSETTLED).any(axis=1).sum())


def score(
    studies: Studies,
    priors: Priors,
    request: Request,
    analysis: str,
    sampler: many.Sampler,
    *,
    by_study: bool,
) -> Scored:
    """The probabilities of the single studies are included only if `by_study` is set."""
    table, ks = resolve(priors, studies), request.ks(studies)
    original = -1 if request.original is None else request.original

    def at(eps: Floats) -> Scored:
        scores = many.score(studies, table, eps, ks, analysis, sampler, original)
        return _label(scores, studies, request, analysis, by_study)

    if not request.lists_eps:
        return at(request.eps)
    # Each eps is sampled anew, so that it gives what it would alone.
    return Scored.along_eps([at(np.ascontiguousarray(eps)) for eps in request.eps.T])


def _label(
    scores: many.Scores, studies: Studies, request: Request, analysis: str, by_study: bool
) -> Scored:
    """The engine's arrays get the shapes, and the names of axes, that the request implies."""
    k_dims = ("k",) if request.lists_k else ()

    def drop_single_k(values: NDArray[Any]) -> NDArray[Any]:
        has_k_axis = values.ndim > 1
        return values.squeeze(axis=1) if has_k_axis and not request.lists_k else values

    def shaped(shares: dict[str, Floats]) -> dict[str, Floats]:
        found = {name: drop_single_k(v) for name, v in shares.items() if name not in BY_STUDY}
        if by_study:
            found |= {name: studies.by_label(shares[name]) for name in BY_STUDY}
        return found

    shares = replace(
        scores.shares, value=shaped(scores.shares.value), mcse=shaped(scores.shares.mcse)
    )
    # The triplet's axis leads every quantity, so it needs no name.
    described = _counting.describe(shares, (), k_dims, ())
    diagnostics = {"draws": Quantity(shares.draws)}
    if analysis != "independent":
        diagnostics["rhat"] = Quantity(scores.rhat)
    return Scored(
        status=Quantity(drop_single_k(scores.status), k_dims),
        probabilities={name: Quantity(values, dims) for name, (dims, values) in described.items()},
        diagnostics=diagnostics,
    )
