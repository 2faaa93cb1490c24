"""This is the fitted state of a batch."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import pandas as pd
import xarray as xr

from replicability._models.fitted import Features, Fit
from replicability.priors import Priors


@dataclass(frozen=True, kw_only=True, eq=False)
class BatchFit(Fit):
    """A batch keeps what it learned, and no results: each call scores the triplets it is given."""

    priors: Priors
    given_correlation: float | pd.DataFrame | None
    """A number or a labelled matrix also speaks of studies that `fit` did not see."""
    outcome_name: Hashable
    """This is the name of y. A later X that comes without y holds the outcome under it."""
    columns_out: tuple[str, ...]
    """These are the columns of `transform`."""
    mixture_sample: xr.Dataset | None
    """The mixture is learned from these triplets. A batch that is too small has none."""
    mixture: xr.Dataset | None = None
    """It is solved on first use, so that only those who want a discovery list pay for it."""

    def to_saved(self) -> dict[str, Any]:
        solved = {} if self.mixture is None else {"mixture_": self.mixture}
        return super().to_saved() | {
            "priors_": self.priors,
            "given_correlation_": self.given_correlation,
            "outcome_name_": self.outcome_name,
            "columns_out_": list(self.columns_out),
            "mixture_sample_": self.mixture_sample,
            **solved,
        }

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any], settings: Mapping[str, Any]) -> Self:
        given = saved.get("given_correlation_", settings["error_correlation"])
        return cls(
            seed=saved["seed_"],
            features=Features.from_saved(saved),
            error_correlation=saved["error_correlation_"],
            priors=saved["priors_"],
            given_correlation=given_correlation(given),
            outcome_name=saved["outcome_name_"],
            columns_out=tuple(saved["columns_out_"]),
            mixture_sample=saved["mixture_sample_"],
            mixture=saved.get("mixture_"),
        )


def given_correlation(setting: object) -> float | pd.DataFrame | None:
    """The result is a copy of an `error_correlation` setting, if it can apply to other studies."""
    if isinstance(setting, pd.DataFrame):
        return setting.copy()
    return float(setting) if isinstance(setting, Real) else None
