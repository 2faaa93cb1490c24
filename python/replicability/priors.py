"""The model's priors are Student t distributions, whose numbers the user may set."""

import math
from dataclasses import dataclass, fields
from numbers import Real
from typing import Literal

from replicability._utils.errors import InputError
from replicability._utils.validation import check_choice

__all__ = ["Priors"]

SLOPE_NUMBERS = ("beta_loc", "beta_scale", "tau_beta_loc", "tau_beta_scale")
INTERCEPT_NUMBERS = ("alpha_loc", "alpha_scale", "tau_alpha_loc", "tau_alpha_scale")
NUMBERS = (*SLOPE_NUMBERS, *INTERCEPT_NUMBERS, "sigma_loc", "sigma_scale")


@dataclass(frozen=True, kw_only=True, repr=False)
class Priors:
    """The model's priors are Student t with 3 degrees of freedom, and these locations and scales.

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
                raise InputError(f"{name} must be a finite number, not {value!r}.")
            if name.endswith("scale") and value <= 0:
                raise InputError(f"{name} must be positive, not {value!r}.")
            object.__setattr__(self, name, float(value))
        if self.intercept is not None:
            check_choice("intercept", self.intercept, ("zero", "study_mean"))

    def __repr__(self) -> str:
        given = (f for f in fields(self) if getattr(self, f.name) is not f.default)
        return f"Priors({', '.join(f'{f.name}={getattr(self, f.name)!r}' for f in given)})"

    @property
    def centred(self) -> bool:
        """The predictor is centred within each study unless the intercept is at zero."""
        if self.intercept is None:
            return all(getattr(self, name) is None for name in INTERCEPT_NUMBERS)
        return self.intercept == "study_mean"
