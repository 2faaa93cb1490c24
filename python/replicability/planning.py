"""A fit says what a new study would find, and how large it must be."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import scipy
import xarray as xr
from numpy.typing import ArrayLike
from scipy import special

from replicability._models.replications import claimant
from replicability._utils.errors import InputError
from replicability._utils.types import Floats
from replicability._utils.validation import check_choice

if TYPE_CHECKING:
    from replicability import ReplicabilityEstimator

__all__ = ["Plan", "new_study", "required_size"]

GOALS = ("significant", "exceeds_eps")
BLOCKS = 32
"""The MCSE comes from the means of this many blocks, each far longer than a chain's memory."""
LARGEST_STUDY = 1e12
"""A goal that needs more rows than this is out of reach."""
CRUDEST_ERROR = 1e3
"""For summary data the search starts at this many typical effects, where a study sees nothing."""


@dataclass(frozen=True)
class Plan:
    """A plan is the answer of `required_size`; `str` gives it in words."""

    probability: float
    goal: str
    limit: float
    """A study without any sampling error would have this probability."""
    se: float | None = None
    n: int | None = None
    """It is None for summary data, which do not say how the error falls with size."""

    @property
    def reachable(self) -> bool:
        """The goal is reachable if a study of some size has the wanted probability."""
        return self.se is not None

    def __str__(self) -> str:
        aim = "be significant in the same direction"
        aim = aim if self.goal == "significant" else "conclude that the effect exceeds eps"
        if self.se is None:
            return (
                f"A probability of {self.probability:.0%} that a new study will {aim} is out of "
                "reach. Given the heterogeneity and what is unknown about the effect, even a study "
                f"without sampling error has only {self.limit:.0%}."
            )
        size = f"a standard error of {self.se:.3g}"
        size = size if self.n is None else f"{self.n:,} rows ({size})"
        return f"With {size}, a new study will {aim} with probability {self.probability:.0%}."


class _Forecast:
    """A forecast holds draws of a new effect, turned so that the claimed effect is positive."""

    def __init__(
        self, model: "ReplicabilityEstimator", alpha: float, confidence: float, eps: float | None
    ) -> None:
        _check_share("alpha", alpha)
        _check_share("confidence", confidence)
        every, fit = model._fitted().studies, model._witnesses()._fitted()
        original = claimant(every, model.original)
        claim = fit.posterior["beta"].median() if original is None else every.estimate[original]
        self.direction = 1 if claim >= 0 else -1
        self.effects = self.direction * fit.posterior["beta_new"].to_numpy().ravel()
        self.eps = model._single_threshold(eps)
        self.tests = {"significant": (0.0, 1 - alpha / 2), "exceeds_eps": (self.eps, confidence)}
        studies = fit.studies
        self.has_rows = studies.has_rows
        self.unit_se = self.coefficients = np.nan
        if self.has_rows:
            # The error of the pooled within-study slope, scaled to one degree of freedom.
            weights = np.square(studies.sd_x / studies.sd_x.max()) * (studies.df + 1)
            pooled = np.hypot.reduce(weights * studies.se) / weights.sum()
            self.unit_se = pooled * np.sqrt((studies.df + 1).sum())
            self.coefficients = np.max(studies.n - studies.df)

    def error(self, n: float) -> tuple[float, float]:
        """A study of n rows has this standard error and these degrees of freedom."""
        df = n - self.coefficients
        return self.unit_se / np.sqrt(df + 1), df

    def chances(self, goal: str, se: float, df: float = np.inf) -> Floats:
        """Each draw's chance is Abramowitz and Stegun's approximation of the noncentral t."""
        bound, level = self.tests[goal]
        critical = special.stdtrit(min(df, 1e15), level)
        gap = (self.effects - bound) / se - critical * (1 - 0.25 / df)
        return np.asarray(special.ndtr(gap / np.sqrt(1 + critical**2 / (2 * df))))


def new_study(
    model: "ReplicabilityEstimator",
    *,
    n: ArrayLike | None = None,
    se: ArrayLike | None = None,
    alpha: float = 0.05,
    confidence: float = 0.95,
    eps: float | None = None,
) -> xr.Dataset:
    """A new study of `n` rows, or with the standard error `se`, has these chances of success.

    The new study's true effect is `beta_new`. With `n`, its predictor, covariates and residuals
    are like those of the fitted studies. A list of either adds a dimension.

    An `original` gives the direction, and the forecast comes from the other studies alone.

    Returns
    -------
    xarray.Dataset
        `significant`: at the two-sided level `alpha`, in the direction of the fitted effect
        (`attrs["direction"]`). `exceeds_eps`: on its own data, the study gives at least
        `confidence` to an effect beyond eps in that direction. Each has its `<name>_mcse`.
    """
    if (n is None) == (se is None):
        raise InputError("Give either n, the new study's rows, or se, its standard error.")
    forecast = _Forecast(model, alpha, confidence, eps)
    if n is not None and not forecast.has_rows:
        raise InputError(
            "Summary data do not say how the error falls with n, and a design's rows go on as "
            "summary data. Give se."
        )
    dim, sizes = ("n", np.asarray(n)) if se is None else ("se", np.asarray(se))
    least = forecast.coefficients if se is None else 0
    if (
        sizes.dtype.kind not in "iuf"
        or sizes.ndim > 1
        or not np.all((sizes > least) & (sizes < np.inf))
    ):
        raise InputError(f"{dim} must be one or more numbers above {least:g}, not {sizes}.")
    errors = [forecast.error(size) if se is None else (size, np.inf) for size in sizes.flat]
    variables = {}
    for goal in GOALS:
        chances = (forecast.chances(goal, error, df) for error, df in errors)
        means, mcses = np.reshape([_mean_and_mcse(each) for each in chances], (-1, 2)).T
        variables[goal] = (dim,) * sizes.ndim, means.reshape(sizes.shape)
        variables[f"{goal}_mcse"] = (dim,) * sizes.ndim, mcses.reshape(sizes.shape)
    return xr.Dataset(
        variables, {dim: sizes, "eps": forecast.eps}, {"direction": forecast.direction}
    )


def required_size(
    model: "ReplicabilityEstimator",
    probability: float = 0.8,
    goal: str = "significant",
    *,
    alpha: float = 0.05,
    confidence: float = 0.95,
    eps: float | None = None,
) -> Plan:
    """The plan is the smallest study that reaches a `goal` of `new_study` with `probability`."""
    _check_share("probability", probability)
    check_choice("goal", goal, GOALS)
    forecast = _Forecast(model, alpha, confidence, eps)
    bound, level = forecast.tests[goal]
    if probability <= 1 - level:
        raise InputError(
            f"Any study reaches {1 - level:g} by chance. Ask for a higher probability."
        )
    limit = float(np.mean(forecast.effects > bound))
    typical = float(np.median(abs(forecast.effects - bound)))

    def error(size: float) -> tuple[float, float]:
        if forecast.has_rows:
            return forecast.error(forecast.coefficients + size)
        return CRUDEST_ERROR * typical / np.sqrt(size), np.inf

    def excess(log_size: float) -> float:
        return float(forecast.chances(goal, *error(np.exp(log_size))).mean()) - probability

    if probability >= limit or excess(np.log(LARGEST_STUDY)) < 0:
        return Plan(probability, goal, limit)
    size = (
        1.0 if excess(0) >= 0 else np.exp(scipy.optimize.brentq(excess, 0, np.log(LARGEST_STUDY)))
    )
    if not forecast.has_rows:
        se, _ = error(size)
        return Plan(probability, goal, limit, se=float(se))
    size = np.ceil(size)
    se, _ = error(size)
    return Plan(probability, goal, limit, se=float(se), n=int(forecast.coefficients + size))


def _mean_and_mcse(values: Floats) -> tuple[float, float]:
    means = [block.mean() for block in np.array_split(values, BLOCKS)]
    return float(values.mean()), max(
        float(np.std(means, ddof=1) / np.sqrt(BLOCKS)), 1 / len(values)
    )


def _check_share(name: str, value: float) -> None:
    if not 0 < value < 1:
        raise InputError(f"{name} must lie strictly between 0 and 1, not {value!r}.")
