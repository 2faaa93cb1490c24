"""The model's priors, and how unset ones are scaled from the data."""

import math
from dataclasses import dataclass, fields
from numbers import Real
from typing import Literal

import numpy as np
from scipy import special

from replicability.settings import Floats, check_choice
from replicability.studies import Studies

NUMBERS = (
    *("beta_loc", "beta_scale", "tau_beta_loc", "tau_beta_scale"),
    *("alpha_loc", "alpha_scale", "tau_alpha_loc", "tau_alpha_scale"),
    *("sigma_loc", "sigma_scale"),
)
SLOPE_NUMBERS = NUMBERS[:4]
INTERCEPT_NUMBERS = NUMBERS[4:8]


@dataclass(frozen=True, kw_only=True, repr=False)
class Priors:
    """Locations and scales of the model's Student t priors, each with 3 degrees of freedom.

    A field left unset is scaled from the data, so that the probabilities do not depend on the
    units or origins of x and y. Summary data use the `beta` and `tau_beta` fields only.

    Parameters
    ----------
    beta_loc, beta_scale : float
        Of the generative effect.
    tau_beta_loc, tau_beta_scale : float
        Of the heterogeneity of the study effects, truncated to positive values.
    alpha_loc, alpha_scale, tau_alpha_loc, tau_alpha_scale : float
        The same for the intercepts.
    sigma_loc, sigma_scale : float
        Of each study's residual SD, truncated to positive values.
    intercept : {"zero", "study_mean"}
        Whether the intercept is the outcome at x = 0 or at the study's own mean x. Unset, it is
        "zero" if any prior of the intercepts is given and "study_mean" otherwise.
    standardized : bool
        If true, the `beta` and `tau_beta` fields are multiples of each triplet's own unit: the
        SD of y over the SD of x for rows, the median standard error for summary data.

    Examples
    --------
    >>> Priors(beta_scale=0.5, tau_beta_scale=0.25)
    Priors(beta_scale=0.5, tau_beta_scale=0.25)
    """

    beta_loc: float | None = None
    beta_scale: float | None = None
    tau_beta_loc: float | None = None
    tau_beta_scale: float | None = None
    alpha_loc: float | None = None
    alpha_scale: float | None = None
    tau_alpha_loc: float | None = None
    tau_alpha_scale: float | None = None
    sigma_loc: float | None = None
    sigma_scale: float | None = None
    intercept: Literal["zero", "study_mean"] | None = None
    standardized: bool = False

    def __post_init__(self) -> None:
        for name in NUMBERS:
            if (value := getattr(self, name)) is None:
                continue
            if not isinstance(value, Real) or not math.isfinite(value):
                raise ValueError(f"{name} must be a finite number, not {value!r}.")
            if name.endswith("scale") and value <= 0:
                raise ValueError(f"{name} must be positive, not {value!r}.")
            object.__setattr__(self, name, float(value))
        if self.intercept is not None:
            check_choice("intercept", self.intercept, ("zero", "study_mean"))

    def __repr__(self) -> str:
        given = (f for f in fields(self) if getattr(self, f.name) is not f.default)
        return f"Priors({', '.join(f'{f.name}={getattr(self, f.name)!r}' for f in given)})"

    @property
    def centred(self) -> bool:
        """Whether x is centred within each study."""
        if self.intercept is None:
            return all(getattr(self, name) is None for name in INTERCEPT_NUMBERS)
        return self.intercept == "study_mean"


@dataclass(frozen=True)
class PriorTable:
    """Every triplet's priors in the user's units, as (triplet, `NUMBERS`)."""

    numbers: Floats
    centred: bool

    def __getitem__(self, name: str) -> Floats:
        return self.numbers[:, NUMBERS.index(name)]

    def to_priors(self) -> Priors:
        """Those of the first triplet."""
        row = zip(NUMBERS, self.numbers[0], strict=True)
        given = {name: value for name, value in row if not np.isnan(value)}
        if "sigma_loc" in given:
            given["intercept"] = "study_mean" if self.centred else "zero"
        return Priors(**given)


def resolve(priors: Priors, studies: Studies) -> PriorTable:
    """Fills the unset fields from each triplet's usable `studies`."""
    table = PriorTable(np.full((len(studies.triplets), len(NUMBERS)), np.nan), priors.centred)
    for triplets, entries in studies.blocks():
        if studies.has_rows:
            scaled = _scaled_to_rows(studies, entries, priors.centred)
        else:
            size = np.median(np.hypot(studies.estimate[entries], studies.se[entries]), axis=1)
            scaled = {"beta_scale": 4 * size, "tau_beta_scale": 1.5 * size}
        unit = effect_unit(studies, entries) if priors.standardized else 1.0
        for name in NUMBERS if studies.models_rows else SLOPE_NUMBERS:
            given = getattr(priors, name)
            if given is None:
                table[name][triplets] = scaled.get(name, 0.0)
            else:
                table[name][triplets] = given * (unit if name in SLOPE_NUMBERS else 1.0)
    return table


def effect_unit(studies: Studies, entries: np.ndarray) -> Floats:
    """The unit of `Priors.standardized`, for a block of triplets."""
    if not studies.has_rows:
        return np.asarray(np.median(studies.se[entries], axis=1))
    x_norm, y_norm = _norms(studies, entries)
    return y_norm / x_norm


def residual_sd(studies: Studies, entries: np.ndarray) -> Floats:
    """Pooled over the studies, for a block of triplets."""
    df = studies.df[entries]
    return np.asarray(_norm(studies.sigma[entries] * np.sqrt(df)) / np.sqrt(df.sum(axis=1)))


def _norms(studies: Studies, entries: np.ndarray) -> tuple[Floats, Floats]:
    """The roots of the pooled within-study sums of squares of x and y."""
    sigma = studies.sigma[entries]
    x_norm = studies.sd_x[entries] * np.sqrt(studies.df[entries] + 1)
    y_norm = np.hypot(sigma * np.sqrt(studies.df[entries]), studies.estimate[entries] * x_norm)
    return _norm(x_norm), _norm(y_norm)


def _norm(values: Floats) -> Floats:
    return np.asarray(np.hypot.reduce(abs(values), axis=1))


def _scaled_to_rows(studies: Studies, entries: np.ndarray, centred: bool) -> dict[str, Floats]:
    n, df = studies.n[entries], studies.df[entries]
    x_norm, y_norm = _norms(studies, entries)
    unit = y_norm / x_norm
    level = np.average(studies.mean_y[entries], axis=1, weights=n)
    between = _norm(np.sqrt(n) * (studies.mean_y[entries] - level[:, None]))
    spread = np.hypot(y_norm, between) / np.sqrt((df + 2).sum(axis=1) - 1)
    if not centred:
        mean_x = np.average(studies.mean_x[entries], axis=1, weights=n)
        share = np.square(studies.sd_x[entries] / x_norm[:, None]) * (df + 1)
        level = level - mean_x * (share * studies.estimate[entries]).sum(axis=1)
        spread = np.hypot(spread, unit * mean_x)
    residual = residual_sd(studies, entries)
    return {
        "beta_scale": unit / 2,
        "tau_beta_scale": unit / 4,
        "alpha_loc": level,
        "alpha_scale": 2.5 * spread,
        "tau_alpha_scale": spread,
        "sigma_loc": residual,
        "sigma_scale": residual,
    }


def positive_quantile(share: Floats | float, loc: float, scale: float) -> Floats:
    """A quantile of a t3 truncated to positive values."""
    return np.asarray(loc - scale * special.stdtrit(3, (1 - share) * special.stdtr(3, loc / scale)))
