"""These functions score one chunk of a batch under one analysis."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from replicability import _counting
from replicability._counting import BY_STUDY, PATTERNS, Sharing
from replicability._data.prior_table import resolve
from replicability._data.studies import Studies
from replicability._engines import many
from replicability._engines.findings import NO_ORIGINAL
from replicability._mixture import scoring
from replicability._mixture.prior import MixturePrior
from replicability._models.batch_request import Request
from replicability._utils.types import Floats
from replicability.priors import Priors

UNSETTLED = ("not_converged", "mcse_not_met", "divergences", "numerical_failure")
"""These statuses are faults of the sampling. The others describe the data."""
LEADING = tuple(name + part for name in ("directional", *PATTERNS) for part in ("", "_mcse"))
"""Most readers need only these probabilities, so they come first."""
WITH_CHAINS = ("hierarchical", "prior")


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
    by_entry: dict[str, Floats]
    """Each study's effect and class, if they were asked for at one eps, are also here by entry."""
    sharing: Sharing | None
    several_effects: Floats | float

    @classmethod
    def along_eps(cls, each: Sequence[Self]) -> Self:
        def joined(parts: Sequence[dict[str, Quantity]]) -> dict[str, Quantity]:
            return {name: Quantity.along_eps([part[name] for part in parts]) for name in parts[0]}

        return cls(
            status=Quantity.along_eps([one.status for one in each]),
            probabilities=joined([one.probabilities for one in each]),
            diagnostics=joined([one.diagnostics for one in each]),
            by_entry={},
            sharing=each[0].sharing if len(each) == 1 else None,
            several_effects=each[0].several_effects,
        )

    def quantities(self) -> dict[str, Quantity]:
        """The quantities come in the order of a result's columns."""
        leading = {name: self.probabilities[name] for name in LEADING}
        return {"status": self.status, **leading, **self.probabilities, **self.diagnostics}

    def count_unsettled(self) -> int:
        """A triplet counts if its sampling failed at any eps or k."""
        status = self.status.values
        unsettled = pd.Index(status.ravel(), dtype=object).isin(UNSETTLED)
        return int(unsettled.reshape(len(status), -1).any(axis=1).sum())


@dataclass(frozen=True, kw_only=True)
class Scorer:
    """A scorer holds what one analysis needs, other than the data."""

    analysis: str
    priors: Priors | MixturePrior
    sampler: many.Sampler
    by_study: bool = False
    """Each study's own effect and class take time, and come only if this is set."""
    sharing: bool = False

    def score(self, studies: Studies, request: Request) -> Scored:
        if not request.lists_eps:
            return self._at(request.eps, studies, request)
        # Each eps is sampled anew, so that it gives what it would alone.
        return Scored.along_eps([self._at(eps, studies, request) for eps in request.eps.T])

    def _at(self, eps: Floats, studies: Studies, request: Request) -> Scored:
        k, sampler = request.ks(studies), self.sampler
        wanted = {"effects": self.by_study, "sharing": self.sharing}
        if isinstance(self.priors, MixturePrior):
            found = scoring.score(self.priors, studies, eps, k, sampler, request.original, **wanted)
        else:
            table = resolve(self.priors, studies)
            original = NO_ORIGINAL if request.original is None else request.original
            found = many.score(studies, table, eps, k, self.analysis, sampler, original, **wanted)
        return _label(found, studies, request, self.analysis)


def _label(scores: many.Scores, studies: Studies, request: Request, analysis: str) -> Scored:
    """The engine's arrays get the shapes, and the names of axes, that the request implies."""
    k_dims = ("k",) if request.lists_k else ()

    def drop_single_k(values: NDArray[Any]) -> NDArray[Any]:
        has_k_axis = values.ndim > 1
        return values.squeeze(axis=1) if has_k_axis and not request.lists_k else values

    def shaped(shares: dict[str, Floats]) -> dict[str, Floats]:
        found = {name: drop_single_k(v) for name, v in shares.items() if name not in BY_STUDY}
        if scores.effects is not None:
            found |= {name: studies.by_label(shares[name]) for name in BY_STUDY}
        return found

    shares = replace(
        scores.shares, value=shaped(scores.shares.value), mcse=shaped(scores.shares.mcse)
    )
    # The triplet's axis leads every quantity, so it needs no name.
    described = _counting.describe(shares, (), k_dims, ())
    probabilities = {name: Quantity(values, dims) for name, (dims, values) in described.items()}
    by_entry = {}
    if scores.effects is not None:
        for name in (field.name for field in fields(scores.effects)):
            by_entry["lfsr" if name == "lfsr" else f"effect_{name}"] = getattr(scores.effects, name)
        for name, values in by_entry.items():
            probabilities[name] = Quantity(studies.by_label(values), ("study",))
        by_entry |= {name: scores.shares.value[name] for name in BY_STUDY}
    diagnostics = {"draws": Quantity(shares.draws)}
    if analysis in WITH_CHAINS:
        diagnostics["rhat"] = Quantity(scores.rhat)
    return Scored(
        status=Quantity(drop_single_k(scores.status), k_dims),
        probabilities=probabilities,
        diagnostics=diagnostics,
        by_entry=by_entry,
        sharing=scores.sharing,
        several_effects=scores.several_effects,
    )
