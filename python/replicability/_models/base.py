"""The two models share their settings, the reading of X, and saving.

Importing scikit-learn takes longer than a small fit. So the models do without it, the command uses
them directly, and `estimator` adds it for Python's users.

A model holds its settings and, once fitted, one frozen `Fit`. The attributes that end in an
underscore are views of it. Methods that start with one serve the whole package, but not its users.
"""

import os
import warnings
from collections.abc import Hashable, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from pathlib import Path
from typing import Any, ClassVar, Self, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from replicability import _counting
from replicability._data.design import SETTINGS as DESIGN_SETTINGS
from replicability._data.design import Design
from replicability._data.sources import Reduced, Roles, as_list
from replicability._data.tables import reduce_table
from replicability._engines.many import Sampler
from replicability._io import saved
from replicability._models.fitted import Fit
from replicability._utils.allow import allowed
from replicability._utils.errors import InputError
from replicability._utils.threads import thread_count
from replicability._utils.types import Ints, Seed
from replicability._utils.validation import check_choice, check_mcse

ANALYSES = ("hierarchical", "independent", "prior")
ENGINES = ("auto", "stan", "native")
COLUMNS = ("study", "predictor", "outcome", "se", "variance", "covariates")
"""These settings name columns of X."""
INCIDENTAL = ("n_jobs", "verbose")
"""These settings change how the work is done, but no result."""


@dataclass(eq=False, repr=False)
class Model[FitT: Fit]:
    _SAVED_AS: ClassVar[str]
    """A saved file names its estimator by this."""
    _FIT_TYPE: ClassVar[type[Fit]]
    _ANALYSES: ClassVar[tuple[str, ...]] = ANALYSES
    _ON_REQUEST: ClassVar[tuple[str, ...]] = ()
    """These attributes start long work when they are read."""

    eps: Any = None
    _: KW_ONLY
    study: Hashable | list[Hashable] = "study"
    predictor: Hashable = "x"
    outcome: Hashable = None
    se: Hashable = None
    variance: Hashable = None
    covariates: Sequence[Hashable] | str | None = None
    robust: bool | None = None
    family: str | None = None
    pair: Hashable = None
    cluster: Hashable = None
    interaction: Hashable = None
    standardize: bool = False
    baseline: Hashable = None
    within_study_correlation: float | None = None
    missing: Any = None
    error_correlation: Any = None
    metric: str = "directional"
    analysis: str = "hierarchical"
    original: Hashable = None
    engine: str = "auto"
    mcse: float = 0.01
    random_state: Seed = None
    n_jobs: int | None = None
    verbose: bool = False
    allow: str | Sequence[str] | None = None

    @property
    def seed_(self) -> int:
        return self._fitted().seed

    @property
    def error_correlation_(self) -> pd.DataFrame | None:
        matrix = self._fitted().error_correlation
        return None if matrix is None else matrix.copy()

    @property
    def n_features_in_(self) -> int:
        features = self._fitted().features
        if features is None:
            raise AttributeError("There is no n_features_in_, because fit saw no table.")
        return features.count

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        features = self._fitted().features
        if features is None or features.names is None:
            raise AttributeError("There is no feature_names_in_, because fit saw no column names.")
        return np.array(features.names, dtype=object)

    def save(self, path: str | os.PathLike[str]) -> None:
        """The fitted estimator is written to a versioned netCDF file, whole or not at all."""
        contents = saved.Contents(settings=self._settings(), fitted=self._to_saved())
        saved.write(Path(path), self._SAVED_AS, contents)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """The estimator that `save` wrote is read back. No pickle is involved."""
        contents = saved.read(Path(path), cls._SAVED_AS)
        model = cls(**contents.settings)
        model._adopt(cast(FitT, cls._FIT_TYPE.from_saved(contents.fitted, contents.settings)))
        return model

    def __sklearn_is_fitted__(self) -> bool:
        return "_fit" in vars(self)

    def __dir__(self) -> list[str]:
        """Notebooks and debuggers read every name listed here, so each must be quick and safe."""
        names = (name for name in object.__dir__(self) if name not in self._ON_REQUEST)
        return [name for name in names if _is_readable(self, name)]

    def _adopt(self, fit: FitT) -> None:
        """This one assignment is all that fitting changes, so a failure leaves the earlier fit."""
        self._fit = fit

    def _fitted(self) -> FitT:
        if not self.__sklearn_is_fitted__():
            from sklearn.exceptions import NotFittedError

            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._fit

    def _to_saved(self) -> dict[str, Any]:
        return self._fitted().to_saved()

    def _roles(self) -> Roles:
        """The roles say which column of X holds what."""
        columns = {name: getattr(self, name) for name in COLUMNS}
        design = Design(**{name: getattr(self, name) for name in DESIGN_SETTINGS})
        return Roles(
            **columns,
            robust=bool(self.robust),
            needs_robust=None if self.robust is None else False,
            allow=allowed(self.allow),
            design=design,
        )

    def _settings(self) -> dict[str, Any]:
        """The settings are the constructor's arguments."""
        return {name: getattr(self, name) for name in sorted(f.name for f in fields(self))}

    def _deciding_settings(self) -> dict[str, Any]:
        """A result depends on these settings."""
        return {name: value for name, value in self._settings().items() if name not in INCIDENTAL}

    def _check_settings(self) -> None:
        check_choice("engine", self.engine, ENGINES)
        check_choice("analysis", self.analysis, self._ANALYSES)
        check_choice("metric", self.metric, _counting.METRICS)
        check_mcse(self.mcse)
        if self.metric == "cond" and self.original is None:
            raise InputError("metric='cond' needs original=, the study that the others replicate.")
        if self._metric_is_generative() and self.analysis in ("independent", "mixture"):
            raise InputError(
                f"metric={self.metric!r} needs a generative effect, which the {self.analysis} "
                "analysis does not have. Use analysis='hierarchical'."
            )

    def _metric_is_generative(self) -> bool:
        return _counting.needs_beta(self.metric) or _counting.needs_beta_new(self.metric)

    def _analysis(self, analysis: str | None) -> str:
        asked = self.analysis if analysis is None else analysis
        return check_choice("analysis", asked, self._ANALYSES)

    def _reduce(self, X: Any, y: Any, roles: Roles) -> Reduced:
        return reduce_table(X, y, roles, thread_count(self.n_jobs))

    def _sampler(self, seed: int) -> Sampler:
        """This sampler is for work that takes many fits, where "auto" means the native engine."""
        engine = "stan" if self.engine == "stan" else "native"
        return Sampler(engine=engine, mcse=self.mcse, seed=seed, threads=thread_count(self.n_jobs))

    def _check_features(self, X: Any) -> None:
        """Named columns may stand anywhere; positions and "remainder" need the fitted ones."""
        roles, features = self._roles(), self._fitted().features
        given = [n for role in (*COLUMNS, "triplet", "eps") for n in as_list(getattr(roles, role))]
        given += [n for n in (self.pair, self.cluster, self.interaction) if n is not None]
        by_name = all(isinstance(name, str) and name != "remainder" for name in given)
        if features is not None and not by_name:
            features.require_same(X, type(self).__name__)


def _is_readable(model: object, name: str) -> bool:
    try:
        return hasattr(model, name)
    except InputError:
        # A view such as `eps_` follows a setting, which may have become invalid since the fit.
        return False


def warn_not_converged(message: str, stacklevel: int) -> None:
    from sklearn.exceptions import ConvergenceWarning

    warnings.warn(message, ConvergenceWarning, stacklevel=stacklevel + 1)


def warn_of_minority(k: Ints, studies: int | Ints) -> None:
    """The warning is for one k that the user chose; a list asks to see the whole range."""
    if k.ndim == 0 and np.any(2 * k <= studies):
        warnings.warn(
            f"k={k} is no majority of {np.max(studies)} studies. So few can agree by chance: with "
            "dozens of studies, even an effect of zero reaches k.",
            UserWarning,
            stacklevel=3,
        )
