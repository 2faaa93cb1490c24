"""Measures of several studies take the studies along the last axis, for any number of features."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from replicability._utils.errors import InputError
from replicability._utils.types import Floats, Ints
from replicability.classical._arguments import check_broadcast, finite, positive


@dataclass(frozen=True)
class ByStudy:
    """The arrays have the axes (study, feature). A missing study is 0 with an infinite error."""

    estimate: Floats
    se: Floats
    shape: tuple[int, ...]
    """The caller's features have this shape."""

    @property
    def present(self) -> NDArray[np.bool_]:
        return np.isfinite(self.se)

    @property
    def count(self) -> Ints:
        """Each feature has this many studies."""
        return np.asarray(self.present.sum(axis=0))

    def shaped(self, by_feature: NDArray[Any]) -> Any:
        """A result gets the caller's shape, and is a scalar for a single feature."""
        return by_feature.reshape(self.shape)[()]


def by_study(measure: str, estimates: ArrayLike, se: ArrayLike) -> ByStudy:
    """The arguments of `measure` are checked, and their studies moved to the first axis."""
    check_broadcast(measure, estimates, se)
    values, errors = np.broadcast_arrays(finite("estimates", estimates), positive("se", se))
    if values.ndim == 0 or values.shape[-1] == 0:
        raise InputError("estimates needs the studies along its last axis.")
    missing = np.isnan(values) | np.isnan(errors)

    def studies_first(array: Floats) -> Floats:
        return np.ascontiguousarray(array.reshape(-1, array.shape[-1]).T)

    return ByStudy(
        estimate=studies_first(np.where(missing, 0, values)),
        se=studies_first(np.where(missing, np.inf, errors)),
        shape=values.shape[:-1],
    )
