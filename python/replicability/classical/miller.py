"""The replication probabilities of Miller (2009), Psychonomic Bulletin & Review 16, 617-640.

`gamma` is the share of tested effects that are real. The functions that condition on a p-value
follow our own derivation, which docs/classical.md states.
"""

from typing import Any, NamedTuple

import numpy as np
import scipy
from numpy.typing import ArrayLike
from scipy import special

from replicability._utils.errors import InputError
from replicability._utils.types import Floats
from replicability.classical._arguments import (
    at_least,
    critical,
    elementwise,
    finite,
    interval_z,
    place,
    positive,
    share,
)


class Individual(NamedTuple):
    effect: Floats
    """Cohen's d, or the z statistic if no sample size is given."""
    probability: Floats
    lower: Floats
    upper: Floats


def _field(gamma: ArrayLike, power: ArrayLike, alpha: ArrayLike) -> tuple[Floats, Floats, Floats]:
    return (
        share("gamma", gamma, closed=True),
        share("power", power, closed=True),
        share("alpha", alpha),
    )


@elementwise
def aggregate(
    gamma: ArrayLike,
    power: ArrayLike,
    alpha: ArrayLike = 0.05,
    replications: ArrayLike = 1,
    *,
    two_sided: bool = True,
) -> Floats:
    """The chance that a field's significant result is significant again, in the same direction.

    With w the power and R replications, all of which must succeed, it is

        (gamma w^(R + 1) + (1 - gamma) alpha (alpha / 2)^R) / (gamma w + (1 - gamma) alpha).

    For one-sided tests a false positive recurs with chance alpha, not alpha / 2.

    Examples
    --------
    >>> print(aggregate(gamma=0.1, power=0.3).round(3))
    0.135
    """
    g, w, a = _field(gamma, power, alpha)
    repeats = at_least("replications", replications, 1)
    real, false = g * w, (1 - g) * a
    return (real * w**repeats + false * (a / 2 if two_sided else a) ** repeats) / (real + false)


@elementwise
def false_positive_share(gamma: ArrayLike, power: ArrayLike, alpha: ArrayLike = 0.05) -> Floats:
    """Of significant results: (1 - gamma) alpha / (gamma power + (1 - gamma) alpha)."""
    g, w, a = _field(gamma, power, alpha)
    return (1 - g) * a / (g * w + (1 - g) * a)


@elementwise
def same_outcome(gamma: ArrayLike, power: ArrayLike, alpha: ArrayLike = 0.05) -> Floats:
    """That two one-sided tests are both significant or both not: 1 - 2 E[rate (1 - rate)]."""
    g, w, a = _field(gamma, power, alpha)
    return 1 - 2 * (g * w * (1 - w) + (1 - g) * a * (1 - a))


def _weigh(gamma: ArrayLike, log_likelihoods: list[Any], successes: list[Any]) -> Floats:
    """Averages over three states: real in the observed direction, real in the other, and null."""
    g = share("gamma", gamma, closed=True)
    with np.errstate(divide="ignore"):
        log_priors = np.log(g / 2), np.log(g / 2), np.log1p(-g)
    same, other, null = (a + b for a, b in zip(log_priors, log_likelihoods, strict=True))
    top = np.maximum(np.maximum(same, other), null)
    weights = [np.exp(state - top) for state in (same, other, null)]
    return np.asarray(sum(w * s for w, s in zip(weights, successes, strict=True)) / sum(weights))[
        ()
    ]


@elementwise
def aggregate_given_p(
    p_value: ArrayLike,
    gamma: ArrayLike,
    effect: ArrayLike,
    n: ArrayLike,
    *,
    opportunities: ArrayLike = 1,
    alpha: ArrayLike = 0.05,
    groups: int = 1,
) -> Floats:
    """`aggregate` for a normal test whose exact two-sided p-value is known.

    A real effect is `effect` SDs in either direction, so z has the mean
    delta = effect sqrt(n / groups), with `n` in each of one or two groups. The original is the best
    of m = `opportunities` independent tests, which are all real or all null. A state with mean mu
    has the likelihood phi(z - mu) P(|Z| < z)^(m - 1) and replicates with chance Phi(mu - z_alpha).
    """
    if groups not in (1, 2):
        raise InputError(f"groups must be 1 or 2, not {groups!r}.")
    p = share("p_value", p_value)
    z, bound = -special.ndtri(p / 2), critical(alpha)
    delta = abs(finite("effect", effect)) * np.sqrt(positive("n", n) / groups)
    others = at_least("opportunities", opportunities, 1) - 1
    real, null = -(delta**2) / 2, others * np.log1p(-p)
    if others.any():
        high, low = special.log_ndtr(z - delta), special.log_ndtr(-z - delta)
        real = real + others * (high + np.log(-np.expm1(low - high)))
    successes = [special.ndtr(delta - bound), special.ndtr(-delta - bound), special.ndtr(-bound)]
    return _weigh(gamma, [real + z * delta, real - z * delta, null], successes)


@elementwise
def aggregate_given_binomial_p(
    p_value: ArrayLike,
    gamma: ArrayLike,
    rate: ArrayLike,
    n: ArrayLike,
    *,
    opportunities: ArrayLike = 1,
    alpha: ArrayLike = 0.05,
) -> Floats:
    """`aggregate_given_p` for an exact two-sided test of `n` trials against a rate of one half.

    A real effect has the success rate `rate` or 1 - `rate`. The p-value may be rounded: it names
    the nearest attainable count x. With F the distribution of a count's distance from n / 2, a
    state's likelihood is (F(x)^m - F(x - 1)^m), shared between x and n - x as their chances are.
    """
    p, trials = share("p_value", p_value), at_least("n", n, 1)
    if np.any(trials % 1 > 0):
        raise InputError("n must be a whole number of trials.")
    real, m = share("rate", rate), at_least("opportunities", opportunities, 1)
    real = np.maximum(real, 1 - real)

    def two_sided(count: Floats) -> Floats:
        return np.minimum(2 * scipy.stats.binom.sf(count - 1, trials, 0.5), 1)

    def first_within(level: Floats) -> Floats:
        return np.asarray(trials - scipy.stats.binom.ppf(level / 2 * (1 + 1e-12), trials, 0.5) + 1)

    x = first_within(p)
    x = np.where(p * p >= two_sided(x) * two_sided(x - 1), x - 1, x)
    if np.any(off := (two_sided(x) > 1.5 * p) | (two_sided(x) < p / 1.5) | (2 * x <= trials)):
        first = np.argmax(off)
        raise InputError(
            f"No count gives that p_value{place(off, first)}; the nearest is "
            f"{np.ravel(two_sided(x))[first]:.3g}. Give the exact two-sided p-value."
        )
    bound = first_within(share("alpha", alpha))
    likelihoods, successes = [], []
    for state in (real, 1 - real, 0.5):
        log_mass = scipy.stats.binom.logpmf(x, trials, state)
        mass = np.exp(log_mass) + scipy.stats.binom.pmf(trials - x, trials, state)
        high = np.maximum(state, 1 - state)
        inside = scipy.stats.binom.cdf(x, trials, high) - scipy.stats.binom.cdf(
            trials - x - 1, trials, high
        )
        inside = np.maximum(inside, np.finfo(float).tiny)
        tied = np.clip(mass / inside, 1e-100, 1 - 1e-16)
        best = (m - 1) * np.log(inside) + np.log(-np.expm1(m * np.log1p(-tied)) / tied)
        likelihoods.append(log_mass + best)
        successes.append(scipy.stats.binom.sf(bound - 1, trials, state))
    return _weigh(gamma, likelihoods, successes)


@elementwise
def individual(
    p_value: ArrayLike,
    n_per_group: ArrayLike | None = None,
    *,
    alpha: ArrayLike = 0.05,
    confidence: ArrayLike = 0.95,
    either_direction: bool = False,
) -> Individual:
    """One effect's own replication probability: the power of an exact repeat.

    The estimate is the power at the observed effect, and the bounds are the power at the ends of
    that effect's confidence interval. Their distance shows how little one study says. The test is
    a two-sample t test, or a z test if `n_per_group` is not given.

    Examples
    --------
    >>> print(np.round(individual(0.05)[1:], 3))
    [0.5   0.025 0.975]
    """
    p, bound, margin = share("p_value", p_value), critical(alpha), interval_z(confidence)
    if n_per_group is None:
        z = -special.ndtri(p / 2)
        effect, centres = z, [z, z - margin, z + margin]

        def power(centre: Floats) -> Floats:
            return special.ndtr(centre - bound)
    else:
        n = at_least("n_per_group", n_per_group, 2)
        df = 2 * n - 2
        t, t_bound = -special.stdtrit(df, p / 2), -special.stdtrit(df, special.ndtr(-bound))
        effect, tail = t * np.sqrt(2 / n), special.ndtr(-margin)
        centres = [t, _noncentrality(t, df, tail, margin), _noncentrality(t, df, 1 - tail, margin)]

        def power(centre: Floats) -> Floats:
            return _t_beyond(t_bound, df, centre)

    chances = (power(c) + power(-c) if either_direction else power(c) for c in centres)
    return Individual(effect, *chances)


def _t_beyond(t: Any, df: Any, centre: Any) -> Floats:
    """SciPy gives NaN where the noncentral t's tail is below rounding."""
    chance = scipy.stats.nct.sf(t, df, centre)
    return np.asarray(np.where(np.isnan(chance), np.heaviside(centre - t, 0.5), chance))[()]


def _noncentrality(t: Floats, df: Floats, chance: Floats, margin: Floats) -> Floats:
    """At which a statistic beyond t has this chance."""
    from scipy.optimize.elementwise import find_root

    reach = (margin + 2) * np.sqrt(1 + t * t / (2 * df))
    solve: Any = find_root
    found = solve(
        lambda centre, t, df, chance: _t_beyond(t, df, centre) - chance,
        (t - reach, t + reach),
        args=(t, df, chance),
        tolerances={"xatol": 1e-9},
    )
    return np.asarray(found.x)
