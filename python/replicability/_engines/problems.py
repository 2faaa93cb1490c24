"""An engine is asked to sample `Problems`, and gives back a `Run`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from replicability._data.prior_table import PriorTable
from replicability._data.studies import Studies, stable_keys
from replicability._utils.types import Floats, Ints

MAX_SPAN = 1e10
"""Over a wider range of sizes, the samplers' rounding would show in the most precise study."""
TOO_WIDE = (
    "The estimates, standard errors and priors span too many orders of magnitude to be sampled. "
    "Check that all studies, the priors and eps are in the same units."
)


def too_wide(studies: Studies, priors: PriorTable, eps: Floats) -> NDArray[np.bool_]:
    """Marks the triplets whose most precise study the samplers' rounding would blur."""
    found = np.zeros(len(studies.triplets), dtype=bool)
    heterogeneity = priors["tau_beta_loc"].clip(0) + priors["tau_beta_scale"]
    for triplets, entries in studies.blocks():
        estimate, se = studies.estimate[entries], studies.se[entries]
        origin = estimate[np.arange(len(triplets)), se.argmin(axis=1)]
        reach = abs(estimate - origin[:, None]) + np.minimum(se, heterogeneity[triplets, None])
        detail = np.maximum(abs(origin) + se.min(axis=1), eps[triplets])
        found[triplets] = reach.max(axis=1) / MAX_SPAN > detail
    return found


@dataclass(frozen=True)
class Prior:
    """A t3 prior has a location and a scale for each triplet."""

    loc: Floats
    scale: Floats

    @classmethod
    def of(cls, priors: PriorTable, name: str) -> Self:
        return cls(priors[f"{name}_loc"], priors[f"{name}_scale"])

    def take(self, triplets: slice) -> Self:
        return replace(self, loc=self.loc[triplets], scale=self.scale[triplets])


@dataclass(frozen=True)
class Rows:
    """Summary data lack these priors of each triplet, and these statistics of each study."""

    alpha: Prior
    tau_alpha: Prior
    sigma: Prior
    n: Floats
    mean_x: Floats
    """The mean predictor counts from the x at which the intercept stands."""
    mean_y: Floats
    residual_sd: Floats

    @classmethod
    def of(cls, studies: Studies, priors: PriorTable) -> Self:
        return cls(
            alpha=Prior.of(priors, "alpha"),
            tau_alpha=Prior.of(priors, "tau_alpha"),
            sigma=Prior.of(priors, "sigma"),
            n=studies.n,
            mean_x=np.zeros_like(studies.mean_x) if priors.centred else studies.mean_x,
            mean_y=studies.mean_y,
            residual_sd=studies.sigma,
        )

    @property
    def mean_se(self) -> Floats:
        return self.residual_sd / np.sqrt(self.n)

    def take(self, triplets: slice, entries: slice) -> Self:
        return replace(
            self,
            alpha=self.alpha.take(triplets),
            tau_alpha=self.tau_alpha.take(triplets),
            sigma=self.sigma.take(triplets),
            n=self.n[entries],
            mean_x=self.mean_x[entries],
            mean_y=self.mean_y[entries],
            residual_sd=self.residual_sd[entries],
        )


@dataclass(frozen=True)
class Problems:
    """Triplets are plain arrays here. Triplet j owns the studies `starts[j] : starts[j + 1]`."""

    starts: Ints
    seeds: NDArray[np.uint64]
    beta: Prior
    tau_beta: Prior
    keys: NDArray[np.uint64]
    """Each study's key names its own random stream."""
    labels: Ints
    estimate: Floats
    se: Floats
    df: Floats
    rows: Rows | None
    correlation: Floats | None
    """The errors' correlation is indexed by `labels`."""

    @classmethod
    def of(cls, studies: Studies, priors: PriorTable, seed: int) -> Self:
        present, study = np.unique(studies.study, return_inverse=True)
        return cls(
            starts=studies.starts,
            seeds=stable_keys(studies.triplets) + np.uint64(seed),
            beta=Prior.of(priors, "beta"),
            tau_beta=Prior.of(priors, "tau_beta"),
            keys=stable_keys(studies.labels[present])[study],
            labels=studies.study,
            estimate=studies.estimate,
            se=studies.se,
            df=studies.df,
            rows=Rows.of(studies, priors) if studies.models_rows else None,
            correlation=studies.correlation,
        )

    def one(self, triplet: int) -> Self:
        start, end = self.starts[triplet : triplet + 2]
        own, entries = slice(triplet, triplet + 1), slice(start, end)
        return replace(
            self,
            starts=np.array([0, end - start]),
            seeds=self.seeds[own],
            beta=self.beta.take(own),
            tau_beta=self.tau_beta.take(own),
            keys=self.keys[entries],
            labels=self.labels[entries],
            estimate=self.estimate[entries],
            se=self.se[entries],
            df=self.df[entries],
            rows=None if self.rows is None else self.rows.take(own, entries),
        )

    @property
    def parameters(self) -> int:
        """A single triplet has this many numbers in each draw."""
        slopes = len(self.se) + len(("beta", "beta_new", "tau_beta"))
        intercepts_and_sigmas = 2 * len(self.se) + len(("alpha", "tau_alpha"))
        return slopes if self.rows is None else slopes + intercepts_and_sigmas


class Run(NamedTuple):
    """Each parameter's draws are (chain, draw) or (chain, draw, study)."""

    draws: dict[str, Floats]
    stats: dict[str, NDArray[Any]]
    """The sampler's statistics for each draw go by ArviZ's names."""

    @property
    def divergences(self) -> int:
        return int(np.sum(self.stats.get("diverging", 0)))

    @classmethod
    def join(cls, runs: Sequence[Self], combine: Callable[[list[Any]], NDArray[Any]]) -> Self:
        def joined(parts: Sequence[dict[str, Any]]) -> dict[str, Any]:
            return {name: combine([part[name] for part in parts]) for name in parts[0]}

        return cls(*map(joined, zip(*runs, strict=True)))
