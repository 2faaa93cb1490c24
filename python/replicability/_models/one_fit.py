"""The fitted state of one effect is frozen, and every answer is computed from it."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import xarray as xr

from replicability._data.account import Account
from replicability._data.correlation import for_labels
from replicability._data.design import Estimand
from replicability._data.prior_table import PriorTable, resolve
from replicability._data.studies import Studies
from replicability._engines.sampling import Posterior
from replicability._models.computed import Recipe
from replicability._models.fitted import Features, Fit
from replicability._utils.types import Floats, Ints
from replicability.priors import Priors

DRAW_DIMS = ("chain", "draw", "study")


class RandomStream(IntEnum):
    """Each use of random numbers after the fit has its own stream, so none disturbs another."""

    SIMULATION = 1
    PREDICTIVE_CHECK = 2
    EXPORT = 3


@dataclass(frozen=True, kw_only=True)
class Sampling:
    """The diagnostics say how the sampling of the posterior went."""

    engine: str
    status: str
    rhat: float
    ess_bulk: float
    mcse: float
    divergences: int

    @classmethod
    def of(cls, posterior: Posterior, engine: str) -> Self:
        return cls(
            engine=engine,
            status=posterior.status,
            rhat=posterior.rhat,
            ess_bulk=posterior.ess_bulk,
            mcse=posterior.mcse,
            divergences=posterior.divergences,
        )


@dataclass(frozen=True, kw_only=True, eq=False)
class OneFit(Fit):
    """The fit holds the studies and the draws. eps and k only decide how the draws are counted."""

    all_studies: Studies
    """The studies that were left out are among them."""
    studies: Studies
    """The usable studies carry the correlation of their errors."""
    rows_dropped: int
    account: Account | None
    """A fit that was saved in format 1 has none."""
    given_priors: Priors
    """A refit to fewer studies scales the unset fields again."""
    prior_table: PriorTable
    posterior: xr.Dataset
    independent_posterior: xr.Dataset
    sample_stats: xr.Dataset | None
    sampling: Sampling
    measure: str | None
    recipe: Recipe | None
    inputs: pd.DataFrame | None
    """The `recipe` computed the estimates from these, which have a row for each study's label."""
    subgroups: "pd.Series[Any] | None"
    """Each study's label has its level."""
    from_batch: bool = False
    """The studies and the priors came from a batch, and not from a table and the user."""

    @cached_property
    def priors(self) -> Priors:
        """Every field that applies is set."""
        return self.prior_table.to_priors()

    @cached_property
    def last_refit(self) -> dict[Hashable, "OneFit"]:
        """The refit without an original is kept, since every sentence and figure asks for it."""
        return {}

    @property
    def study_count(self) -> int:
        return len(self.studies.study)

    @property
    def order(self) -> Ints:
        return appearance_order(self.studies)

    @property
    def labels(self) -> pd.Index:
        """The usable studies' labels come in order of first appearance."""
        return entry_labels(self.studies, self.order)

    def generator(self, stream: RandomStream) -> np.random.Generator:
        return np.random.default_rng([self.seed, stream.value])

    def copies(self, numbers: range) -> Studies:
        """The studies are repeated as a triplet for each of `numbers`, which decide their seeds."""
        repeated = self.studies.select(np.zeros(len(numbers), dtype=np.int64))
        return replace(repeated, triplets=pd.Index(numbers))

    def to_saved(self) -> dict[str, Any]:
        """`eps_` and `diagnostics_` also depend on the settings, so the model adds them."""
        return super().to_saved() | {
            "studies_": self.all_studies.to_frame(),
            "account_": self.account and self.account.to_json(),
            "given_priors_": self.given_priors,
            "priors_": self.priors,
            "posterior_": self.posterior,
            "independent_posterior_": self.independent_posterior,
            "sample_stats_": self.sample_stats,
            "measure_": self.measure,
            "effect_": self.recipe and (self.recipe.kind, *self.recipe.columns),
            "inputs_": self.inputs,
            "from_batch_": self.from_batch,
            "subgroups_": None if self.subgroups is None else self.subgroups.to_frame(),
        }

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any], settings: Mapping[str, Any]) -> Self:
        priors, diagnostics = saved["priors_"], saved["diagnostics_"]
        # Rows that have no prior for their residual SD were fitted with robust errors.
        robust = "mean_x" in saved["studies_"] and priors.sigma_scale is None
        all_studies = Studies.from_frame(saved["studies_"], robust)
        correlation = for_labels(saved["error_correlation_"], all_studies.labels)
        studies = replace(all_studies.usable(), correlation=correlation)
        effect, subgroups = saved.get("effect_"), saved.get("subgroups_")
        return cls(
            seed=saved["seed_"],
            features=Features.from_saved(saved),
            error_correlation=saved["error_correlation_"],
            all_studies=all_studies,
            studies=studies,
            levels=saved["levels_"],
            estimand=Estimand.from_plain(saved.get("estimand_")),
            rows_dropped=diagnostics["rows_dropped"],
            account=Account.from_json(saved["account_"]) if saved.get("account_") else None,
            given_priors=saved.get("given_priors_", settings["priors"] or Priors()),
            prior_table=resolve(priors, studies),
            posterior=saved["posterior_"],
            independent_posterior=saved["independent_posterior_"],
            sample_stats=saved["sample_stats_"],
            sampling=Sampling(
                engine=diagnostics["engine"],
                status=diagnostics["sampling"],
                rhat=diagnostics["rhat"],
                ess_bulk=diagnostics["ess_bulk"],
                mcse=diagnostics["mcse"],
                divergences=diagnostics["divergences"],
            ),
            measure=saved.get("measure_"),
            recipe=None if effect is None else Recipe.of(effect),
            inputs=saved.get("inputs_"),
            from_batch=saved.get("from_batch_", False),
            subgroups=None if subgroups is None else subgroups.iloc[:, 0].astype(object),
        )


def appearance_order(studies: Studies) -> Ints:
    """The entries are listed in the order in which their studies first appeared."""
    return np.argsort(studies.study)


def entry_labels(studies: Studies, entries: Ints) -> pd.Index:
    return studies.labels[studies.study[entries]].to_flat_index().rename("study")


def left_out(all_studies: Studies) -> dict[Hashable, str]:
    """Each study that cannot be used has a reason."""
    if not all_studies.reason.any():
        return {}
    frame = all_studies.to_frame()
    return dict(frame["reason"][~frame["used"]].items())


def label_draws(draws: Mapping[str, Floats], studies: Studies) -> xr.Dataset:
    """An engine's arrays get their dimensions, with the studies in order of first appearance."""
    order = appearance_order(studies)
    variables = {}
    for name, values in sorted(draws.items()):
        dims = DRAW_DIMS[: values.ndim]
        ordered = values.take(order, axis=dims.index("study")) if "study" in dims else values
        variables[name] = dims, ordered
    chains, length, *_ = next(iter(draws.values())).shape
    labels = entry_labels(studies, order).to_numpy()
    coords = {"chain": np.arange(chains), "draw": np.arange(length), "study": labels}
    return xr.Dataset(variables, coords)


def read_only(draws: xr.Dataset) -> xr.Dataset:
    """A view shares the draws, which may be too large to copy, but cannot change them."""
    views = {name: variable.to_numpy().view() for name, variable in draws.items()}
    for view in views.values():
        view.flags.writeable = False
    return draws.copy(deep=True, data=views)
