"""What the single and the batch estimator share: their settings, and reading X."""

import warnings
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import Tags

from replicability import probabilities
from replicability.reduction import Reduced, Roles, reduce_table
from replicability.settings import Ints, Seed, check_choice, check_mcse, thread_count

ANALYSES = ("hierarchical", "independent", "prior")
ENGINES = ("auto", "stan", "native")


class BaseReplicability(BaseEstimator):  # type: ignore[misc]
    study: Hashable
    predictor: Hashable
    outcome: Hashable
    se: Hashable
    variance: Hashable
    covariates: Sequence[Hashable] | str | None
    robust: bool
    metric: str
    analysis: str
    original: Hashable
    engine: str
    mcse: float
    random_state: Seed
    n_jobs: int | None

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.target_tags.required = self.outcome is None
        tags.non_deterministic = self.random_state is None
        return tags

    def _check_settings(self) -> None:
        check_choice("engine", self.engine, ENGINES)
        check_choice("analysis", self.analysis, ANALYSES)
        check_choice("metric", self.metric, probabilities.METRICS)
        check_mcse(self.mcse)
        if self.metric == "cond" and self.original is None:
            raise ValueError("metric='cond' needs original=, the study that the others replicate.")
        pooled = probabilities.needs_beta(self.metric) or probabilities.needs_beta_new(self.metric)
        if pooled and self.analysis == "independent":
            raise ValueError(
                f"metric={self.metric!r} needs a generative effect, which the independent "
                "analysis does not have. Use analysis='hierarchical'."
            )

    def _analysis(self, analysis: str | None) -> str:
        return check_choice("analysis", self.analysis if analysis is None else analysis, ANALYSES)

    def _reduce(self, X: Any, y: Any, **roles: Any) -> Reduced:
        names = ("study", "predictor", "outcome", "se", "variance", "covariates", "robust")
        own = {name: getattr(self, name) for name in names}
        return reduce_table(X, y, Roles(**own | roles), thread_count(self.n_jobs))

    def _remember_features(self, X: Any) -> None:
        names = getattr(X, "column_names", None) or list(getattr(X, "columns", []))
        names = list(X) if isinstance(X, dict) else names
        self.n_features_in_ = len(names) or np.shape(X)[-1]
        self.__dict__.pop("feature_names_in_", None)
        if names and all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, dtype=object)


def warn_of_minority(k: Ints, studies: Any) -> None:
    """For one k that the user chose; a list is a request to see the whole range."""
    if k.ndim == 0 and np.any(2 * k <= studies):
        warnings.warn(
            f"k={k} is no majority of {np.max(studies)} studies. So few can agree by chance: with "
            "dozens of studies, even an effect of zero reaches k.",
            UserWarning,
            stacklevel=3,
        )
