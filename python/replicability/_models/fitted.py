"""The fitted states of both models have these parts in common."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from replicability._data.columns import as_frame
from replicability._data.design import Estimand
from replicability._utils.errors import InputError
from replicability._utils.messages import listing


@dataclass(frozen=True)
class Features:
    """The features are the columns of the X that `fit` saw."""

    count: int
    names: tuple[str, ...] | None
    """As in scikit-learn, there are names only if all of them are text."""

    @classmethod
    def of(cls, X: Any) -> Self:
        labels = column_labels(X)
        names = tuple(label for label in labels if isinstance(label, str))
        return cls(count=len(labels), names=names if len(names) == len(labels) else None)

    def require_same(self, X: Any, estimator: str) -> None:
        """X must have these columns, in this order."""
        found = Features.of(X)
        if found.count != self.count:
            raise InputError(
                f"X has {found.count} features, but {estimator} is expecting {self.count} "
                "features as input."
            )
        if found.names and self.names and found.names != self.names:
            raise InputError(
                f"X has the columns {listing(found.names)}, but fit saw {listing(self.names)}."
            )

    def to_saved(self) -> dict[str, Any]:
        saved: dict[str, Any] = {"n_features_in_": self.count}
        if self.names is not None:
            saved["feature_names_in_"] = np.array(self.names, dtype=object)
        return saved

    @classmethod
    def from_saved(cls, saved: Mapping[str, Any]) -> Self | None:
        if "n_features_in_" not in saved:
            return None
        names = saved.get("feature_names_in_")
        return cls(count=saved["n_features_in_"], names=None if names is None else tuple(names))


@dataclass(frozen=True, kw_only=True, eq=False)
class Fit(ABC):
    """A fit is everything that `fit` learned. It is replaced whole, and never edited."""

    seed: int
    features: Features | None
    """Data other than a table have none."""
    error_correlation: pd.DataFrame | None
    levels: tuple[str, ...] = ()
    estimand: Estimand = field(default_factory=Estimand)

    def to_saved(self) -> dict[str, Any]:
        """The fields get the names that they have in a saved file."""
        features = {} if self.features is None else self.features.to_saved()
        return features | {
            "seed_": self.seed,
            "error_correlation_": self.error_correlation,
            "levels_": self.levels,
            "estimand_": self.estimand.to_plain(),
        }

    @classmethod
    @abstractmethod
    def from_saved(cls, saved: Mapping[str, Any], settings: Mapping[str, Any]) -> Self:
        """A fit is rebuilt from what `to_saved` gave. The `settings` supply what a file lacks."""


def column_labels(X: Any) -> list[Hashable]:
    labels = getattr(X, "column_names", getattr(X, "columns", None))
    return list(as_frame(X).columns if labels is None else labels)
