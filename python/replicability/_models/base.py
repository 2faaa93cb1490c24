"""What the two models share: their settings, reading X, and saving.

Importing scikit-learn takes longer than a small fit. So the models do without it, the command uses
them directly, and `estimator` adds it for Python's users.
"""

import os
import warnings
from collections.abc import Hashable, Sequence
from dataclasses import KW_ONLY, dataclass, fields, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np

from replicability import _counting
from replicability._data.columns import as_frame
from replicability._data.sources import Reduced, Roles, as_list
from replicability._data.tables import reduce_table
from replicability._engines.many import Sampler
from replicability._io import saved
from replicability._utils.errors import InputError
from replicability._utils.messages import listing
from replicability._utils.threads import thread_count
from replicability._utils.types import Ints, Seed
from replicability._utils.validation import check_choice, check_mcse

ANALYSES = ("hierarchical", "independent", "prior")
COLUMNS = ("study", "predictor", "outcome", "se", "variance", "covariates")
ENGINES = ("auto", "stan", "native")


@dataclass(eq=False, repr=False)
class Model:
    _SAVED_AS: ClassVar[str]

    eps: Any = None
    _: KW_ONLY
    study: Hashable = "study"
    predictor: Hashable = "x"
    outcome: Hashable = None
    se: Hashable = None
    variance: Hashable = None
    covariates: Sequence[Hashable] | str | None = None
    robust: bool = False
    error_correlation: Any = None
    metric: str = "directional"
    analysis: str = "hierarchical"
    original: Hashable = None
    engine: str = "auto"
    mcse: float = 0.01
    random_state: Seed = None
    n_jobs: int | None = None
    verbose: bool = False

    def _require_fit(self) -> None:
        if not hasattr(self, "seed_"):
            from sklearn.exceptions import NotFittedError

            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")

    def _check_settings(self) -> None:
        check_choice("engine", self.engine, ENGINES)
        check_choice("analysis", self.analysis, ANALYSES)
        check_choice("metric", self.metric, _counting.METRICS)
        check_mcse(self.mcse)
        if self.metric == "cond" and self.original is None:
            raise InputError("metric='cond' needs original=, the study that the others replicate.")
        pooled = _counting.needs_beta(self.metric) or _counting.needs_beta_new(self.metric)
        if pooled and self.analysis == "independent":
            raise InputError(
                f"metric={self.metric!r} needs a generative effect, which the independent "
                "analysis does not have. Use analysis='hierarchical'."
            )

    def _analysis(self, analysis: str | None) -> str:
        return check_choice("analysis", self.analysis if analysis is None else analysis, ANALYSES)

    def roles(self) -> Roles:
        """Which column of X holds what."""
        return Roles(**{name: getattr(self, name) for name in COLUMNS}, robust=self.robust)

    def settings(self) -> dict[str, Any]:
        """The constructor's arguments."""
        return {name: getattr(self, name) for name in sorted(f.name for f in fields(self))}

    def deciding_settings(self) -> dict[str, Any]:
        """The settings on which a result depends."""
        return {k: v for k, v in self.settings().items() if k not in ("n_jobs", "verbose")}

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the fitted estimator to a versioned netCDF file, whole or not at all."""
        self._require_fit()
        fitted = {name: value for name, value in vars(self).items() if name.endswith("_")}
        saved.write(Path(path), self._SAVED_AS, self.settings(), fitted)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """The estimator that `save` wrote. No pickle is involved."""
        settings, fitted = saved.read(Path(path), cls._SAVED_AS)
        estimator = cls(**settings)
        estimator.__dict__.update({name: v for name, v in fitted.items() if name.endswith("_")})
        return estimator

    def _reduce(self, X: Any, y: Any, **roles: Any) -> Reduced:
        return reduce_table(X, y, replace(self.roles(), **roles), thread_count(self.n_jobs))

    def _sampler(self, seed: int) -> Sampler:
        """For work that takes many fits."""
        engine = "stan" if self.engine == "stan" else "native"
        return Sampler(engine, self.mcse, seed, thread_count(self.n_jobs))

    def _remember_features(self, X: Any) -> None:
        names = _column_names(X)
        self.n_features_in_ = len(names)
        self.__dict__.pop("feature_names_in_", None)
        if all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, dtype=object)

    def _check_features(self, X: Any) -> None:
        """Named columns may stand anywhere; positions and "remainder" need the fitted ones."""
        roles = self.roles()
        given = [n for role in (*COLUMNS, "triplet", "eps") for n in as_list(getattr(roles, role))]
        by_name = all(isinstance(name, str) and name != "remainder" for name in given)
        if by_name or not hasattr(self, "n_features_in_"):
            return
        names = _column_names(X)
        if len(names) != self.n_features_in_:
            raise InputError(
                f"X has {len(names)} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        fitted = list(getattr(self, "feature_names_in_", names))
        if isinstance(names[0], str) and names != fitted:
            raise InputError(f"X has the columns {listing(names)}, but fit saw {listing(fitted)}.")


def _column_names(X: Any) -> list[Hashable]:
    names = getattr(X, "column_names", getattr(X, "columns", None))
    return list(as_frame(X).columns if names is None else names)


def warn_not_converged(message: str, stacklevel: int) -> None:
    from sklearn.exceptions import ConvergenceWarning

    warnings.warn(message, ConvergenceWarning, stacklevel=stacklevel + 1)


def warn_of_minority(k: Ints, studies: Any) -> None:
    """For one k that the user chose; a list is a request to see the whole range."""
    if k.ndim == 0 and np.any(2 * k <= studies):
        warnings.warn(
            f"k={k} is no majority of {np.max(studies)} studies. So few can agree by chance: with "
            "dozens of studies, even an effect of zero reaches k.",
            UserWarning,
            stacklevel=3,
        )
