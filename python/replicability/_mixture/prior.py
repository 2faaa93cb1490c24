"""The learned prior of the mixture analysis, and the form in which it is stored."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr

from replicability._data.studies import positions_by_text
from replicability._mixture.kernel import Components
from replicability._utils.types import Floats, Ints

FARTHEST_UNIT = 1e3
"""A unit stays within this factor of the triplet's errors, where the kernel keeps its digits."""
_DIMENSIONS = {
    "null_weight": (),
    "covariance": ("gaussian", "study", "other_study"),
    "gaussian_weight": ("gaussian",),
    "single_sd": ("scale",),
    "single_weight": ("study", "scale"),
    "slab_mean": ("slab",),
    "slab_sd": ("slab",),
    "slab_outside_share": ("slab",),
    "slab_levels": ("slab", "level"),
    "subset_weight": ("size", "slab"),
}


@dataclass(frozen=True)
class Unit:
    """The prior is stated in a unit that can follow each triplet's median error (M1)."""

    reference_se: float
    exponent: float

    def of(self, median_se: Floats) -> Floats:
        unit = self.reference_se ** (1 - self.exponent) * median_se**self.exponent
        return np.asarray(np.clip(unit, median_se / FARTHEST_UNIT, median_se * FARTHEST_UNIT))


@dataclass(frozen=True, kw_only=True, eq=False)
class MixturePrior:
    labels: pd.Index
    """The prior was learned from these studies."""
    unit: Unit
    components: Components

    def positions(self, labels: pd.Index) -> Ints:
        """Each label has a place in `with_new_study`. All new studies share one."""
        known = positions_by_text(labels, self.labels)
        return np.where(known < 0, len(self.labels), known)

    @cached_property
    def with_new_study(self) -> Components:
        """A study that the prior has not seen is like an average one (M19).

        It comes last but one. The last study is its twin, and gives the covariance of two new ones.
        """
        covariance, count = self.components.covariance, len(self.labels)
        averaging = np.vstack([np.eye(count), np.full((2, count), 1 / count)])
        extended = averaging @ covariance @ averaging.T
        for new in (count, count + 1):
            extended[:, new, new] = covariance.diagonal(axis1=1, axis2=2).mean(axis=1)
        single_weight = averaging @ self.components.single_weight
        return replace(self.components, covariance=extended, single_weight=single_weight)

    def to_dataset(self) -> xr.Dataset:
        variables = {
            name: (dimensions, np.copy(getattr(self.components, name)))
            for name, dimensions in _DIMENSIONS.items()
        }
        attrs = {"reference_se": self.unit.reference_se, "unit_exponent": self.unit.exponent}
        return xr.Dataset(variables, {"study": self.labels.to_numpy()}, attrs)

    @classmethod
    def from_dataset(cls, stored: xr.Dataset) -> Self:
        arrays = {name: stored[name].to_numpy() for name in _DIMENSIONS}
        return cls(
            labels=stored.indexes["study"],
            unit=Unit(float(stored.attrs["reference_se"]), float(stored.attrs["unit_exponent"])),
            components=Components(null_weight=arrays.pop("null_weight").item(), **arrays),
        )
