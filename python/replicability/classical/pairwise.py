"""Criteria for one original estimate and one replication, each with its standard error."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from replicability._utils.types import Floats
from replicability._utils.validation import check_choice
from replicability.classical._arguments import (
    at_least,
    critical,
    elementwise,
    finite,
    hypot,
    pair,
    positive,
)

GOLDEN_RATIO = (1 + np.sqrt(5)) / 2


@elementwise
def significant_same_direction(
    original: ArrayLike, replication: ArrayLike, se_replication: ArrayLike, alpha: ArrayLike = 0.05
) -> Floats:
    """1 where sign(original) * replication / se exceeds the critical z, otherwise 0.

    Examples
    --------
    >>> significant_same_direction([1, -1, 1], [0.5, 0.5, 0.1], 0.2)
    array([1., 0., 0.])
    """
    o, r = finite("original", original), finite("replication", replication)
    se = positive("se_replication", se_replication)
    # Unlike a comparison, this keeps a NaN, and it needs no second array.
    found = np.asarray(np.sign(o) * r / se - critical(alpha))
    np.ceil(found.clip(0, 1, out=found), out=found)
    return found[()]


@elementwise
def relative_effect_size(original: ArrayLike, replication: ArrayLike) -> Floats:
    """replication / original; NaN where the original is 0."""
    o, r = finite("original", original), finite("replication", replication)
    try:
        with np.errstate(divide="raise", invalid="raise"):
            return r / o
    except FloatingPointError:
        return r / np.where(o == 0, np.nan, o)


@elementwise
def q_test(
    original: ArrayLike, se_original: ArrayLike, replication: ArrayLike, se_replication: ArrayLike
) -> Floats:
    """The p-value of Cochran's Q = (original - replication)^2 / (se_o^2 + se_r^2), on 1 df."""
    o, se_o, r, se_r = pair(original, se_original, replication, se_replication)
    return 2 * special.ndtr(-abs(o - r) / hypot(se_o, se_r))


@elementwise
def sceptical_p(
    original: ArrayLike,
    se_original: ArrayLike,
    replication: ArrayLike,
    se_replication: ArrayLike,
    calibration: str = "golden",
    *,
    two_sided: bool = False,
) -> Floats:
    """The sceptical p-value of Held (2020), one-sided in the original's direction by default.

    With c = se_o^2 / se_r^2, the sceptical z solves (z_o^2 / z^2 - 1)(z_r^2 / z^2 - 1) = c.

    Parameters
    ----------
    calibration : {"golden", "nominal", "controlled"}
        "nominal" takes z as it is, and "golden" multiplies it by the root of the golden ratio
        (Held, Micheloud and Pawel 2022). "controlled" is the root of the probability of a larger z
        when neither study has an effect, so that success at a level has that level squared as its
        error rate.
    """
    check_choice("calibration", calibration, ("golden", "nominal", "controlled"))
    o, se_o, r, se_r = pair(original, se_original, replication, se_replication)
    a, b, c = (o / se_o) ** 2, (r / se_r) ** 2, (se_o / se_r) ** 2
    # This form of the quadratic's root loses no digits near c = 1.
    product = a * b
    square = 2 * product / (a + b + np.sqrt((a - b) ** 2 + 4 * c * product) + np.finfo(float).tiny)
    if calibration == "controlled":
        half = _root_null_tail(square, c) / 2
    else:
        half = special.ndtr(-np.sqrt(square * (GOLDEN_RATIO if calibration == "golden" else 1)))
    return 2 * half if two_sided else np.where((o < 0) == (r < 0), half, 1 - half)[()]


def _root_null_tail(square: Floats, c: Floats) -> Floats:
    """In polar coordinates the radius integrates out, which leaves, with u = sinh(s),

    P(z^2 > t) = 2 / pi * integral of exp(-t (1 + u^2 + sqrt((1 + u^2)(c + u^2)))) / cosh(s) ds.
    """
    end = np.arcsinh(np.sqrt(40 / np.maximum(square, 1e-16)))
    least, total = 1 + np.sqrt(c), 0.0
    for node, weight in zip(*special.roots_sh_legendre(64), strict=True):
        cosh = np.cosh(end * node)
        exponent = cosh * (cosh + np.sqrt(cosh * cosh + (c - 1))) - least
        total = total + weight * np.exp(-square * exponent) / cosh
    return np.asarray(np.exp(-square * least / 2) * np.sqrt(2 / np.pi * end * total))


@elementwise
def bayes_factor(
    original: ArrayLike,
    se_original: ArrayLike,
    replication: ArrayLike,
    se_replication: ArrayLike,
    *,
    log: bool = False,
) -> Floats:
    """The replication Bayes factor of Verhagen and Wagenmakers (2014), for normal estimates.

    Normal(replication; original, se_o^2 + se_r^2) / Normal(replication; 0, se_r^2): above 1 favours
    the original's effect over none. `log` gives its natural log, which cannot overflow.
    """
    o, se_o, r, se_r = pair(original, se_original, replication, se_replication)
    sd = hypot(se_o, se_r)
    return _exp_unless(log, 0.5 * ((r / se_r) ** 2 - ((r - o) / sd) ** 2) + np.log(se_r / sd))


@elementwise
def bayes_factor_t(
    t_original: ArrayLike,
    n_original: ArrayLike,
    t_replication: ArrayLike,
    n_replication: ArrayLike,
    *,
    n2_original: ArrayLike | None = None,
    n2_replication: ArrayLike | None = None,
    log: bool = False,
) -> Floats:
    """`bayes_factor` for t statistics, with exact noncentral t likelihoods.

    The prior on the standardised effect is flat before the original. A study is one sample or
    paired unless the size of its second group is given. Each t is a normal over a chi, which turns
    the marginal likelihood into one integral over the ratio of the two chis.
    """
    t_o, t_r = finite("t_original", t_original), finite("t_replication", t_replication)
    size_o, df_o = _t_design("original", n_original, n2_original)
    size_r, df_r = _t_design("replication", n_replication, n2_replication)
    sd = np.sqrt(1 + size_r / size_o)
    a, b = t_r / (sd * np.sqrt(df_r)), t_o * np.sqrt(size_r / (size_o * df_o)) / sd
    p, q = df_r + 1, df_o + 1

    def form(ratio: Any) -> Any:
        return 1 + ratio**2 + (a * ratio - b) ** 2

    def log_integrand(ratio: Any) -> Any:
        return p * np.log(ratio) - (p + q) / 2 * np.log(form(ratio))

    slant = (p - q) * a * b
    mode = (np.sqrt(slant**2 + 4 * p * q * (1 + a * a) * (1 + b * b)) - slant) / (
        2 * q * (1 + a * a)
    )
    curvature = (p + q) * mode * (2 * (1 + a * a) * mode - a * b) / form(mode) - 2 * p * p / (p + q)
    width, peak, step = 1 / np.sqrt(curvature), log_integrand(mode), 0.1
    total = sum(
        np.cosh(s) * np.exp(log_integrand(mode * np.exp(width * np.sinh(s))) - peak)
        for s in np.arange(-45, 46) * step
    )
    constant = special.gammaln(p / 2) - special.betaln(p / 2, q / 2) - special.gammaln(df_r / 2)
    marginal = peak + np.log(2 * total * width * step / (sd * np.sqrt(np.pi * df_r))) + constant
    null = -special.betaln(0.5, df_r / 2) - np.log(df_r) / 2 - p / 2 * np.log1p(t_r**2 / df_r)
    return _exp_unless(log, marginal - null)


def _t_design(name: str, n: ArrayLike, n2: ArrayLike | None) -> tuple[Floats, Floats]:
    """The size that scales the noncentrality, and the degrees of freedom."""
    first = at_least(f"n_{name}", n, 2)
    if n2 is None:
        return first, first - 1
    second = at_least(f"n2_{name}", n2, 1)
    return first * second / (first + second), first + second - 2


def _exp_unless(log: bool, values: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return values if log else np.exp(values)
