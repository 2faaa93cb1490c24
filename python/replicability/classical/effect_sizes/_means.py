"""These effect sizes come from means, correlations and their test statistics."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from replicability._utils.errors import InputError
from replicability._utils.types import Floats
from replicability.classical._arguments import (
    Estimate,
    at_least,
    elementwise,
    finite,
    place,
    within,
)
from replicability.classical.effect_sizes._table import as_table, relabelled


class _Group(NamedTuple):
    mean: Floats
    sd: Floats
    n: Floats


def _group(number: int | str, mean: ArrayLike, sd: ArrayLike, n: ArrayLike) -> _Group:
    return _Group(
        mean=finite(f"mean{number}", mean),
        sd=at_least(f"sd{number}", sd, 0),
        n=at_least(f"n{number}", n, 2),
    )


@elementwise
def mean_difference(
    mean1: ArrayLike, sd1: ArrayLike, n1: ArrayLike, mean2: ArrayLike, sd2: ArrayLike, n2: ArrayLike
) -> pd.DataFrame:
    """The difference mean1 - mean2 has the variance sd1^2 / n1 + sd2^2 / n2."""
    first, second = _group(1, mean1, sd1, n1), _group(2, mean2, sd2, n2)
    se = np.hypot(first.sd / np.sqrt(first.n), second.sd / np.sqrt(second.n))
    return as_table(first.mean - second.mean, se, mean1, sd1, n1, mean2, sd2, n2)


@elementwise
def hedges_g(
    mean1: ArrayLike, sd1: ArrayLike, n1: ArrayLike, mean2: ArrayLike, sd2: ArrayLike, n2: ArrayLike
) -> pd.DataFrame:
    """The standardised mean difference gets the exact bias correction of Hedges (1981).

    Its variance is 1 / n1 + 1 / n2 + g^2 / (2 (n1 + n2)).
    """
    first, second = _group(1, mean1, sd1, n1), _group(2, mean2, sd2, n2)
    df = first.n + second.n - 2
    pooled_sd = np.hypot(
        first.sd * np.sqrt((first.n - 1) / df), second.sd * np.sqrt((second.n - 1) / df)
    )
    d = (first.mean - second.mean) / np.where(pooled_sd > 0, pooled_sd, np.nan)
    return as_table(*_between(d, first.n, second.n), mean1, sd1, n1, mean2, sd2, n2)


@elementwise
def hedges_g_from_t(t: ArrayLike, n1: ArrayLike, n2: ArrayLike) -> pd.DataFrame:
    """Student's t of two independent groups gives d = t sqrt(1/n1 + 1/n2), and so `hedges_g`."""
    first, second = at_least("n1", n1, 2), at_least("n2", n2, 2)
    d = finite("t", t) * np.sqrt(1 / first + 1 / second)
    return as_table(*_between(d, first, second), t, n1, n2)


@elementwise
def hedges_g_from_f(f: ArrayLike, n1: ArrayLike, n2: ArrayLike, sign: ArrayLike) -> pd.DataFrame:
    """An F with one numerator degree of freedom is the square of the t of `hedges_g_from_t`.

    F has no direction, so `sign` gives it: +1 or -1, or any number such as the means' difference.
    """
    return relabelled(hedges_g_from_t(_signed_root(f, sign), n1, n2), f, n1, n2, sign)


@elementwise
def mean(mean: ArrayLike, sd: ArrayLike, n: ArrayLike) -> pd.DataFrame:
    """The mean of one group, or of its difference scores, has the variance sd^2 / n."""
    group = _group("", mean, sd, n)
    return as_table(group.mean, group.sd / np.sqrt(group.n), mean, sd, n)


@elementwise
def mean_change(
    mean1: ArrayLike, sd1: ArrayLike, mean2: ArrayLike, sd2: ArrayLike, n: ArrayLike, r: ArrayLike
) -> pd.DataFrame:
    """The same n people give mean1 - mean2, and r is the correlation of their two measurements.

    The variance is s^2 / n, where s^2 = sd1^2 + sd2^2 - 2 r sd1 sd2 is that of the differences.
    """
    change = _change(mean1, sd1, mean2, sd2, n, r)
    return as_table(change.mean, change.sd / np.sqrt(change.n), mean1, sd1, mean2, sd2, n, r)


@elementwise
def standardized_change(
    mean1: ArrayLike, sd1: ArrayLike, mean2: ArrayLike, sd2: ArrayLike, n: ArrayLike, r: ArrayLike
) -> pd.DataFrame:
    """The `mean_change` is divided by the SD of the differences, and corrected for its bias.

    The result g has the variance 1 / n + g^2 / (2 n). It is not on the scale of `hedges_g`.
    """
    change = _change(mean1, sd1, mean2, sd2, n, r)
    d = change.mean / np.where(change.sd > 0, change.sd, np.nan)
    return as_table(*_within(d, change.n), mean1, sd1, mean2, sd2, n, r)


@elementwise
def standardized_change_from_t(t: ArrayLike, n: ArrayLike) -> pd.DataFrame:
    """A paired or one-sample t gives d = t / sqrt(n), and so `standardized_change`."""
    size = at_least("n", n, 2)
    return as_table(*_within(finite("t", t) / np.sqrt(size), size), t, n)


@elementwise
def standardized_change_from_f(f: ArrayLike, n: ArrayLike, sign: ArrayLike) -> pd.DataFrame:
    """The F of two repeated measures is the square of a paired t. `sign` gives its direction."""
    return relabelled(standardized_change_from_t(_signed_root(f, sign), n), f, n, sign)


@elementwise
def fisher_z(r: ArrayLike, n: ArrayLike) -> pd.DataFrame:
    """The atanh of a correlation has the variance 1 / (n - 3).

    Examples
    --------
    >>> fisher_z(0.5, 28).round(3)
       estimate   se
    0     0.549  0.2
    """
    z, size = np.arctanh(within("r", r, -1, 1)), within("n", n, 3, np.inf)
    return as_table(z, 1 / np.sqrt(size - 3), r, n)


@elementwise
def fisher_z_from_t(t: ArrayLike, n: ArrayLike) -> pd.DataFrame:
    """A t with n - 2 degrees of freedom gives r = t / sqrt(t^2 + n - 2), and so `fisher_z`."""
    size = within("n", n, 3, np.inf)
    # This is the atanh of r, which stays finite where r would round to 1.
    z = np.arcsinh(finite("t", t) / np.sqrt(size - 2))
    return as_table(z, 1 / np.sqrt(size - 3), t, n)


@elementwise
def fisher_z_from_f(f: ArrayLike, n: ArrayLike, sign: ArrayLike) -> pd.DataFrame:
    """An F with 1 and n - 2 degrees of freedom is the square of a t. `sign` gives its direction."""
    return relabelled(fisher_z_from_t(_signed_root(f, sign), n), f, n, sign)


def _change(
    mean1: ArrayLike, sd1: ArrayLike, mean2: ArrayLike, sd2: ArrayLike, n: ArrayLike, r: ArrayLike
) -> _Group:
    """The differences within people form one group."""
    first, second = at_least("sd1", sd1, 0), at_least("sd2", sd2, 0)
    unshared = 2 * (1 - within("r", r, -1, 1, closed=True))
    return _Group(
        mean=finite("mean1", mean1) - finite("mean2", mean2),
        sd=np.hypot(first - second, np.sqrt(unshared * first) * np.sqrt(second)),
        n=at_least("n", n, 2),
    )


def _unbiased(d: Floats, df: Floats) -> Floats:
    """The factor is Gamma(df / 2) / (Gamma((df - 1) / 2) sqrt(df / 2)), which needs df > 1."""
    df = np.where(df > 1, df, np.nan)
    return np.asarray(d * special.poch((df - 1) / 2, 0.5) / np.sqrt(df / 2))


def _between(d: Floats, n1: Floats, n2: Floats) -> Estimate:
    g = _unbiased(d, n1 + n2 - 2)
    return Estimate(g, np.sqrt(1 / n1 + 1 / n2 + g**2 / (2 * (n1 + n2))))


def _within(d: Floats, n: Floats) -> Estimate:
    g = _unbiased(d, n - 1)
    return Estimate(g, np.sqrt(1 / n + g**2 / (2 * n)))


def _signed_root(f: ArrayLike, sign: ArrayLike) -> Floats:
    root, direction = np.sqrt(at_least("f", f, 0)), np.sign(finite("sign", sign))
    if np.any(wrong := (direction == 0) & (root > 0)):
        where = place(sign, np.argmax(wrong)) if np.shape(sign) == np.shape(wrong) else ""
        raise InputError(
            f"sign is 0 although f is not{where}. Give 1 for a positive effect and -1 for a "
            "negative one."
        )
    return np.asarray(direction * root)
