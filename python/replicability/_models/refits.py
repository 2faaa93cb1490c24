"""What it takes to fit the same model again: to other studies, or under other priors."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import xarray as xr

from replicability._data.prior_table import PriorTable, resolve
from replicability._data.studies import Studies
from replicability._engines import many
from replicability._utils.errors import InputError
from replicability._utils.types import Floats, Ints
from replicability.priors import Priors


@dataclass(frozen=True)
class Refits:
    studies: Studies
    """The usable ones."""
    priors: Priors
    eps: Floats
    k: int
    sampler: many.Sampler

    @property
    def order(self) -> Ints:
        """The entries in order of first appearance."""
        return np.argsort(self.studies.study)

    @property
    def labels(self) -> pd.Index:
        return self.studies.labels[self.studies.study[self.order]].to_flat_index().rename("study")

    @property
    def one_eps(self) -> float:
        if self.eps.size != 1:
            raise InputError("This takes one eps, but the estimator has several. Pass eps=.")
        return self.eps.item()

    def copies(self, numbers: range) -> Studies:
        """The studies as a triplet for each of `numbers`, which decide their seeds."""
        repeated = self.studies.select(np.zeros(len(numbers), dtype=np.int64))
        return replace(repeated, triplets=pd.Index(numbers))

    def prior_table(self) -> PriorTable:
        return resolve(self.priors, self.studies)

    def labelled(self, draws: dict[str, Floats]) -> xr.Dataset:
        chains, length, *_ = next(iter(draws.values())).shape
        variables = {
            name: (("chain", "draw", "study")[: v.ndim], v.take(self.order, 2) if v.ndim > 2 else v)
            for name, v in sorted(draws.items())
        }
        coords = {"chain": np.arange(chains), "draw": np.arange(length)}
        return xr.Dataset(variables, coords | {"study": self.labels.to_numpy()})
