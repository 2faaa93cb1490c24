"""Priors that were left unset are scaled from each triplet's data."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from replicability._data.studies import Studies
from replicability._utils.types import Floats, Ints
from replicability.priors import NUMBERS, SLOPE_NUMBERS, Priors

# docs/choices.md defines the units of these default scales.
BETA_PER_UNIT = 0.5
"""In rows, a slope of one unit would explain the whole outcome, so half of that is large."""
TAU_PER_UNIT = 0.25
"""Studies are expected to differ by less than the effect's own size."""
ALPHA_PER_SD = 2.5
"""The prior of the mean intercept then covers nearly every outcome that was seen."""
BETA_PER_SIZE = 4.0
"""Summary data have no unit but the estimates' own size, which the prior must not pull in."""
TAU_PER_SIZE = 1.5
"""The studies may then differ by their whole size, as they do if their signs disagree."""
PRIOR_DF = 3
"""Every prior of the model is a t with these degrees of freedom."""


@dataclass(frozen=True)
class PriorTable:
    """Every triplet's priors are held in the user's units, as (triplet, `NUMBERS`)."""

    numbers: Floats
    centred: bool

    def __getitem__(self, name: str) -> Floats:
        return self.numbers[:, NUMBERS.index(name)]

    def select(self, triplets: Ints) -> Self:
        return replace(self, numbers=self.numbers[triplets])

    def to_priors(self) -> Priors:
        """Returns the priors of the first triplet."""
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
            scaled = {"beta_scale": BETA_PER_SIZE * size, "tau_beta_scale": TAU_PER_SIZE * size}
        unit = effect_unit(studies, entries) if priors.standardized else 1.0
        for name in NUMBERS if studies.models_rows else SLOPE_NUMBERS:
            given = getattr(priors, name)
            if given is None:
                table[name][triplets] = scaled.get(name, 0.0)
            else:
                table[name][triplets] = given * (unit if name in SLOPE_NUMBERS else 1.0)
    return table


def effect_unit(studies: Studies, entries: np.ndarray) -> Floats:
    """Finds the unit of `Priors.standardized` for a block of triplets."""
    if not studies.has_rows:
        return np.asarray(np.median(studies.se[entries], axis=1))
    x_norm, y_norm = _norms(studies, entries)
    return y_norm / x_norm


def residual_sd(studies: Studies, entries: np.ndarray) -> Floats:
    """Pools the residual SD over the studies, for a block of triplets."""
    # The df of a design may be that of its clusters, or infinite.
    df = studies.df[entries] if studies.has_rows else studies.n[entries] - 1
    return np.asarray(_norm(studies.sigma[entries] * np.sqrt(df)) / np.sqrt(df.sum(axis=1)))


def _norms(studies: Studies, entries: np.ndarray) -> tuple[Floats, Floats]:
    """Finds the roots of the pooled within-study sums of squares of x and y."""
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
        "beta_scale": BETA_PER_UNIT * unit,
        "tau_beta_scale": TAU_PER_UNIT * unit,
        "alpha_loc": level,
        "alpha_scale": ALPHA_PER_SD * spread,
        "tau_alpha_scale": spread,
        "sigma_loc": residual,
        "sigma_scale": residual,
    }


def positive_quantile(share: Floats | float, loc: float, scale: float) -> Floats:
    """Finds a quantile of a t3 truncated to positive values."""
    positive = special.stdtr(PRIOR_DF, loc / scale)
    return np.asarray(loc - scale * special.stdtrit(PRIOR_DF, (1 - share) * positive))
