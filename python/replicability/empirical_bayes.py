"""Priors learned from many triplets."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from replicability._data.prior_table import effect_unit
from replicability._data.studies import Studies, relative_weights
from replicability._utils.errors import InputError
from replicability._utils.types import Floats
from replicability.priors import Priors

__all__ = ["EmpiricalBayes"]

MIN_TRIPLETS = 5
T3_SCALE = np.sqrt(1 / 3)
"""The scale of a t3 whose variance is 1."""


@dataclass(frozen=True, kw_only=True)
class EmpiricalBayes:
    """Learn one set of priors from the least-squares fits of all triplets in a batch.

    Parameters
    ----------
    standardize : bool, default True
        Divide each triplet's effects by its own unit first, centre the prior on 0, and leave each
        triplet its own data-scaled priors for intercepts and residual SDs. Then neither a triplet's
        units nor its choice of effect allele matters. False is the recipe of Alongi, Altoè and
        Parmigiani, which assumes one unit and a meaningful sign for all triplets.
    """

    standardize: bool = True

    def learn(self, studies: Studies) -> Priors:
        """From the usable `studies`."""
        blocks = [entries for _, entries in studies.blocks() if entries.shape[1] >= 2]
        if (found := sum(map(len, blocks))) < MIN_TRIPLETS:
            raise InputError(
                f"Too few triplets to learn priors from: {found} with two usable studies or more, "
                f"where {MIN_TRIPLETS} are needed. Pass priors=Priors() to scale them from each "
                "triplet's own data (--learn none), or fit on a larger set and apply it to these."
            )
        parts = [self._moments(studies, entries) for entries in blocks]
        moments = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        learned: dict[str, Any] = {}
        for name, values in moments.items():
            # Sorted, so that the order of the triplets cannot change a digit.
            values = np.sort(values)
            if name.startswith("tau"):
                learned |= {f"{name}_loc": 0.0, f"{name}_scale": T3_SCALE * values.mean()}
            else:
                loc = 0.0 if self.standardize else values.mean()
                sd = np.hypot.reduce(values - loc) / np.sqrt(found - (not self.standardize))
                learned |= {f"{name}_loc": loc, f"{name}_scale": T3_SCALE * sd}
        if flat := [name for name, value in learned.items() if "scale" in name and not value > 0]:
            raise InputError(
                f"{flat[0]} cannot be learned: the data do not vary in it. Check for duplicated "
                "studies or triplets, or pass a Priors."
            )
        intercept = "study_mean" if self.standardize else "zero"
        return Priors(
            **learned,
            intercept=intercept if studies.models_rows else None,  # type: ignore[arg-type]
            standardized=self.standardize,
        )

    def _moments(self, studies: Studies, entries: np.ndarray) -> dict[str, Floats]:
        slope, se = studies.estimate[entries], studies.se[entries]
        if self.standardize:
            return _pool("beta", slope / effect_unit(studies, entries)[:, None], se)
        if not studies.models_rows:
            return _pool("beta", slope, se)
        return {
            **_pool("beta", slope, se),
            **_pool("alpha", *studies.intercepts(entries)),
            "sigma": np.average(studies.sigma[entries], axis=1, weights=studies.df[entries]),
        }


def _pool(name: str, estimates: Floats, se: Floats) -> dict[str, Floats]:
    """Each triplet's inverse-variance mean, and the weighted SD around it."""
    weights = relative_weights(se)
    weights /= weights.sum(axis=1, keepdims=True)
    mean = (weights * estimates).sum(axis=1)
    spread = np.hypot.reduce(np.sqrt(weights) * (estimates - mean[:, None]), axis=1)
    return {name: mean, f"tau_{name}": spread}
