"""These criteria compare one original estimate with one replication.

In the formulas, the subscripts o and r mark the original and the replication, and z is an estimate
over its standard error.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from replicability._utils.types import Floats
from replicability._utils.validation import check_choice
from replicability.classical._arguments import (
    at_least,
    critical,
    elementwise,
    estimate,
    finite,
    positive,
)

__all__ = [
    "bayes_factor",
    "bayes_factor_t",
    "q_test",
    "relative_effect_size",
    "sceptical_p",
    "significant_same_direction",
]

GOLDEN_RATIO = (1 + np.sqrt(5)) / 2
_TAIL_NODES = 64
"""With this many Gauss-Legendre nodes, the controlled sceptical p-value is good to six digits."""
_TAIL_EXPONENT = 40
"""Its integral ends where the integrand is down to exp(-40), which is below rounding."""
_RATIO_STEP = 0.1
_RATIO_NODES = _RATIO_STEP * np.arange(-45, 46)
"""The sinh of these reaches 45 widths from the peak, enough for the tails of two people a study."""
_MOST_DF = 1e9
"""A t on this many degrees of freedom is normal, and more would only add rounding errors."""


@elementwise
def significant_same_direction(
    original: ArrayLike, replication: ArrayLike, se_replication: ArrayLike, alpha: ArrayLike = 0.05
) -> Floats:
    """The result is 1 where sign(original) z_r exceeds the critical z, and otherwise 0.

    Examples
    --------
    >>> significant_same_direction([1, -1, 1], [0.5, 0.5, 0.1], 0.2)
    array([1., 0., 0.])
    """
    direction = np.sign(finite("original", original))
    z_r = finite("replication", replication) / positive("se_replication", se_replication)
    # Unlike a comparison, the step function keeps a NaN.
    return np.heaviside(direction * z_r - critical(alpha), 0)


@elementwise
def relative_effect_size(original: ArrayLike, replication: ArrayLike) -> Floats:
    """The replication is divided by the original, which gives NaN where the original is 0."""
    divisor = finite("original", original)
    return finite("replication", replication) / np.where(divisor == 0, np.nan, divisor)


@elementwise
def q_test(
    original: ArrayLike, se_original: ArrayLike, replication: ArrayLike, se_replication: ArrayLike
) -> Floats:
    """Cochran's Q = (original - replication)^2 / (se_o^2 + se_r^2) has this p-value, on 1 df."""
    o = estimate("original", original, se_original)
    r = estimate("replication", replication, se_replication)
    root_q = abs(o.value - r.value) / np.hypot(o.se, r.se)
    return 2 * special.ndtr(-root_q)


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
    """The sceptical p-value of Held (2020) is one-sided in the original's direction by default.

    With the variance ratio c = se_o^2 / se_r^2, the sceptical z solves

        (z_o^2 / z^2 - 1) (z_r^2 / z^2 - 1) = c.                                             (1)

    Parameters
    ----------
    calibration : {"golden", "nominal", "controlled"}
        "nominal" takes z as it is, and "golden" multiplies it by the root of the golden ratio
        (Held, Micheloud and Pawel 2022). "controlled" is the root of the probability of a larger z
        when neither study has an effect, so that success at a level has that level squared as its
        error rate.
    """
    check_choice("calibration", calibration, ("golden", "nominal", "controlled"))
    o = estimate("original", original, se_original)
    r = estimate("replication", replication, se_replication)
    variance_ratio = (o.se / r.se) ** 2
    z_squared = _sceptical_z_squared(o.z**2, r.z**2, variance_ratio)
    if calibration == "controlled":
        one_sided = _root_of_null_tail(z_squared, variance_ratio) / 2
    elif calibration == "golden":
        one_sided = special.ndtr(-np.sqrt(GOLDEN_RATIO * z_squared))
    else:
        one_sided = special.ndtr(-np.sqrt(z_squared))
    if two_sided:
        return 2 * one_sided
    same_direction = (o.value < 0) == (r.value < 0)
    return np.where(same_direction, one_sided, 1 - one_sided)[()]


def _sceptical_z_squared(z_o_squared: Floats, z_r_squared: Floats, c: Floats) -> Floats:
    """Equation (1) is a quadratic in z^2. This form of its root loses no digits near c = 1."""
    product = z_o_squared * z_r_squared
    discriminant = (z_o_squared - z_r_squared) ** 2 + 4 * c * product
    denominator = z_o_squared + z_r_squared + np.sqrt(discriminant)
    # Two estimates of 0 have a z of 0.
    return 2 * product / np.where(denominator == 0, 1, denominator)


def _root_of_null_tail(z_squared: Floats, c: Floats) -> Floats:
    """The root of P(Z^2 > z^2) is returned, for the Z that (1) gives two standard normal scores.

    In polar coordinates their radius integrates out, which leaves an integral over s > 0:

        P(Z^2 > z^2) = 2 / pi * integral of exp(-z^2 g(s)) / cosh(s)                         (2)
        g(s)         = cosh(s) (cosh(s) + sqrt(sinh(s)^2 + c))

    The factor exp(-z^2 g(0)) is taken out of the integral, since it can underflow before its root.
    """
    g_at_zero = 1 + np.sqrt(c)
    # g(s) - g(0) is at least sinh(s)^2. At z = 0 it is 1 / cosh(s) that ends the integral.
    end = np.arcsinh(np.sqrt(_TAIL_EXPONENT / np.maximum(z_squared, np.finfo(float).eps)))
    mean_integrand = 0.0
    for node, weight in zip(*special.roots_sh_legendre(_TAIL_NODES), strict=True):
        cosh, sinh = np.cosh(end * node), np.sinh(end * node)
        g = cosh * (cosh + np.sqrt(sinh**2 + c))
        mean_integrand = mean_integrand + weight * np.exp(-z_squared * (g - g_at_zero)) / cosh
    integral = end * mean_integrand
    return np.asarray(np.exp(-z_squared * g_at_zero / 2) * np.sqrt(2 / np.pi * integral))


@elementwise
def bayes_factor(
    original: ArrayLike,
    se_original: ArrayLike,
    replication: ArrayLike,
    se_replication: ArrayLike,
    *,
    log: bool = False,
) -> Floats:
    """The replication Bayes factor of Verhagen and Wagenmakers (2014) is, for normal estimates,

        Normal(replication; original, se_o^2 + se_r^2) / Normal(replication; 0, se_r^2).

    Above 1 it favours the original's effect over none. `log` gives its natural log, which cannot
    overflow.
    """
    o = estimate("original", original, se_original)
    r = estimate("replication", replication, se_replication)
    predictive_sd = np.hypot(o.se, r.se)
    z_of_difference = (r.value - o.value) / predictive_sd
    log_factor = (r.z**2 - z_of_difference**2) / 2 + np.log(r.se / predictive_sd)
    return log_factor if log else _exp(log_factor)


class _TTest(NamedTuple):
    """At a standardised effect delta, the statistic `t` has the noncentrality delta sqrt(size)."""

    t: Floats
    size: Floats
    df: Floats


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
    """The `bayes_factor` of two t statistics uses their exact noncentral t likelihoods.

    The prior on the standardised effect is flat before the original. A study is one sample or
    paired unless the size of its second group is given.
    """
    o = _t_test("original", t_original, n_original, n2_original)
    r = _t_test("replication", t_replication, n_replication, n2_replication)
    log_factor = _log_predictive_density(o, r) - _log_central_density(r)
    return log_factor if log else _exp(log_factor)


def _t_test(name: str, t: ArrayLike, n: ArrayLike, n2: ArrayLike | None) -> _TTest:
    statistic, first = finite(f"t_{name}", t), at_least(f"n_{name}", n, 2)
    if n2 is None:
        size, df = first, first - 1
    else:
        second = at_least(f"n2_{name}", n2, 1)
        size, df = first * second / (first + second), first + second - 2
    return _TTest(statistic, size, np.minimum(df, _MOST_DF))


def _log_central_density(test: _TTest) -> Floats:
    """With no effect, the statistic follows Student's t."""
    log_constant = -special.betaln(1 / 2, test.df / 2) - np.log(test.df) / 2
    return np.asarray(log_constant - (test.df + 1) / 2 * np.log1p(test.t**2 / test.df))


def _log_predictive_density(o: _TTest, r: _TTest) -> Floats:
    """The replication's t has this density when the effect follows the original's posterior.

    Each t is a normal over a chi. Given both chis the density is normal, and their common scale
    integrates out, which leaves an integral over the log of their ratio x = chi_r / chi_o:

        density = 2 C / (sd sqrt(pi df_r)) * integral of x^p Q(x)^(-(p + q) / 2)             (3)
        Q(x)    = 1 + x^2 + (a x - b)^2
        C       = Gamma((p + q) / 2) / (Gamma(q / 2) Gamma(df_r / 2))

    with p, q, sd, a and b as below.
    """
    p, q = r.df + 1, o.df + 1
    sd = np.sqrt(1 + r.size / o.size)
    a = r.t / np.sqrt(r.df) / sd
    b = o.t / np.sqrt(o.df) * np.sqrt(r.size / o.size) / sd

    def quadratic(x: Floats) -> Floats:
        return 1 + x**2 + (a * x - b) ** 2

    def log_integrand(x: Floats) -> Floats:
        return p * np.log(x) - (p + q) / 2 * np.log(quadratic(x))

    # The integrand peaks where q (1 + a^2) x^2 + (p - q) a b x - p (1 + b^2) = 0.
    square, linear, constant = q * (1 + a**2), (p - q) * a * b, p * (1 + b**2)
    mode = (np.sqrt(linear**2 + 4 * square * constant) - linear) / (2 * square)
    # This is minus the second derivative of its log in log(x), at the peak.
    curvature = (p + q) * mode * (2 * (1 + a**2) * mode - a * b) / quadratic(mode)
    curvature = curvature - 2 * p**2 / (p + q)
    width = 1 / np.sqrt(curvature)

    # The trapezoid rule runs over s, where log(x / mode) = width sinh(s).
    log_peak = log_integrand(mode)
    heights = (
        np.cosh(s) * np.exp(log_integrand(mode * np.exp(width * np.sinh(s))) - log_peak)
        for s in _RATIO_NODES
    )
    log_integral = log_peak + np.log(sum(heights) * width * _RATIO_STEP)

    log_c = special.gammaln(p / 2) - special.betaln(p / 2, q / 2) - special.gammaln(r.df / 2)
    return np.asarray(log_c + np.log(2 / (sd * np.sqrt(np.pi * r.df))) + log_integral)  # (3)


def _exp(log_factor: Floats) -> Floats:
    """A Bayes factor too large for a float is infinite, and no error."""
    with np.errstate(over="ignore"):
        return np.exp(log_factor)
