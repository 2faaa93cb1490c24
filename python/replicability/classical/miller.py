"""These replication probabilities are Miller's (2009), Psychonomic Bulletin & Review 16, 617-640.

`gamma` is the share of tested effects that are real. The functions that condition on a p-value
follow our own derivation, whose numbered steps are in docs/classical.md.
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

__all__ = [
    "Individual",
    "aggregate",
    "aggregate_given_binomial_p",
    "aggregate_given_p",
    "false_positive_share",
    "individual",
    "same_outcome",
]

_MOST_ROUNDING = 1.5
"""Rounding to one significant digit changes a p-value by at most this factor."""
_TIE = 1e-12
"""A count's p-value this close to a level, relatively, reaches it: the two differ by rounding."""
_ALMOST_ONE = np.nextafter(1, 0)
"""A chance that rounds to 1 is kept here, so that its complement has a logarithm."""
_SPARE_SDS = 2
"""A noncentrality is sought this many SDs beyond where the normal approximation puts it."""


class Individual(NamedTuple):
    """One effect's replication probability comes with the bounds of its confidence interval."""

    effect: Floats
    """The effect is Cohen's d, or the z statistic if no sample size is given."""
    probability: Floats
    lower: Floats
    upper: Floats


class _Field(NamedTuple):
    """A field tests at the level `alpha`. A share `gamma` of its effects are real, with `power`."""

    gamma: Floats
    power: Floats
    alpha: Floats

    @property
    def true_positives(self) -> Floats:
        return self.gamma * self.power

    @property
    def false_positives(self) -> Floats:
        return (1 - self.gamma) * self.alpha

    @property
    def positives(self) -> Floats:
        """This share of tests is significant. If none is, nothing conditional on one is defined."""
        total = self.true_positives + self.false_positives
        return np.where(total > 0, total, np.nan)


class _State(NamedTuple):
    """An effect has one of three states: real in the observed direction, in the other, or null."""

    log_likelihood: Floats
    """The reported result has this log likelihood, up to a term that all states share."""
    success: Floats
    """An exact repeat is significant in the observed direction with this chance."""


def _field(gamma: ArrayLike, power: ArrayLike, alpha: ArrayLike) -> _Field:
    return _Field(
        gamma=share("gamma", gamma, closed=True),
        power=share("power", power, closed=True),
        alpha=share("alpha", alpha),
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
    """A field's significant result is significant again, in the same direction, with this chance.

    With w the power and R replications, all of which must succeed, it is

        (gamma w^(R + 1) + (1 - gamma) alpha (alpha / 2)^R) / (gamma w + (1 - gamma) alpha).

    For one-sided tests a false positive recurs with chance alpha, not alpha / 2. The result is NaN
    for a field that has no significant results, with gamma 1 and power 0.

    Examples
    --------
    >>> print(aggregate(gamma=0.1, power=0.3).round(3))
    0.135
    """
    field = _field(gamma, power, alpha)
    repeats = at_least("replications", replications, 1)
    recurrence = field.alpha / 2 if two_sided else field.alpha
    true_again = field.true_positives * field.power**repeats
    false_again = field.false_positives * recurrence**repeats
    return (true_again + false_again) / field.positives


@elementwise
def false_positive_share(gamma: ArrayLike, power: ArrayLike, alpha: ArrayLike = 0.05) -> Floats:
    """Of significant results, (1 - gamma) alpha / (gamma power + (1 - gamma) alpha) are false."""
    field = _field(gamma, power, alpha)
    return field.false_positives / field.positives


@elementwise
def same_outcome(gamma: ArrayLike, power: ArrayLike, alpha: ArrayLike = 0.05) -> Floats:
    """Two one-sided tests of an effect are both significant, or both not, with this chance."""
    field = _field(gamma, power, alpha)
    only_the_first = field.true_positives * (1 - field.power)
    only_the_first = only_the_first + field.false_positives * (1 - field.alpha)
    return 1 - 2 * only_the_first


def _posterior_success(gamma: ArrayLike, same: _State, opposite: _State, null: _State) -> Floats:
    """Bayes' rule weighs the states' chances of success, which is steps 1 and 4."""
    real = share("gamma", gamma, closed=True)
    with np.errstate(divide="ignore"):
        log_joint = np.broadcast_arrays(
            np.log(real / 2) + same.log_likelihood,
            np.log(real / 2) + opposite.log_likelihood,
            np.log1p(-real) + null.log_likelihood,
        )
    p_same, p_opposite, p_null = special.softmax(log_joint, axis=0)
    success: Floats = p_same * same.success + p_opposite * opposite.success + p_null * null.success
    return success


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
    """The `aggregate` chance is conditioned on the exact two-sided p-value of a normal test.

    A real effect is `effect` SDs in either direction, so z has the mean
    delta = effect sqrt(n / groups), with `n` in each of one or two groups. The original is the best
    of m = `opportunities` independent tests, which are all real or all null. A state with mean mu
    has the likelihood phi(z - mu) P(|Z| < z)^(m - 1) and replicates with chance Phi(mu - z_alpha).
    """
    if groups not in (1, 2):
        raise InputError(f"groups must be 1 or 2, not {groups!r}.")
    z = -special.ndtri(share("p_value", p_value) / 2)
    delta = abs(finite("effect", effect)) * np.sqrt(positive("n", n) / groups)
    others = at_least("opportunities", opportunities, 1) - 1
    z_alpha = critical(alpha)

    def state(mean: Floats) -> _State:
        log_density = z * mean - mean**2 / 2  # phi(z - mu) / phi(z)
        log_less_extreme = _log_less_extreme(z, mean) if others.any() else 0
        log_likelihood = log_density + others * log_less_extreme  # Step 3.
        return _State(log_likelihood, success=special.ndtr(mean - z_alpha))

    return _posterior_success(gamma, state(delta), state(-delta), null=state(np.zeros(())))


def _log_less_extreme(z: Floats, mean: Floats) -> Floats:
    """The log of P(|Z| < z), for a normal Z of this mean, keeps its digits far into the tail."""
    below_upper = special.log_ndtr(z - abs(mean))
    below_lower = special.log_ndtr(-z - abs(mean))
    # Rounding can close the gap between the two, for a tiny z or a huge mean.
    between = np.maximum(-np.expm1(below_lower - below_upper), np.finfo(float).tiny)
    return np.asarray(below_upper + np.log(between))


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
    """`aggregate_given_p` is applied to an exact two-sided test of `n` trials against one half.

    A real effect has the success rate `rate` or 1 - `rate`. The p-value may be rounded: it names
    the nearest attainable count x. With F the distribution of a count's distance from n / 2, a
    state's likelihood is (F(x)^m - F(x - 1)^m), shared between x and n - x as their chances are.
    """
    trials = at_least("n", n, 1)
    if np.any(trials % 1 > 0):
        raise InputError("n must be a whole number of trials.")
    count = _count_with_p_value(share("p_value", p_value), trials)
    least_significant = _least_count_reaching(share("alpha", alpha), trials)
    tries = at_least("opportunities", opportunities, 1)
    real_rate = share("rate", rate)
    higher_rate = np.minimum(np.maximum(real_rate, 1 - real_rate), _ALMOST_ONE)

    def state(rate: Floats) -> _State:
        return _State(
            log_likelihood=_log_most_extreme(count, trials, rate, tries),
            success=np.asarray(scipy.stats.binom.sf(least_significant - 1, trials, rate)),
        )

    return _posterior_success(
        gamma, state(higher_rate), state(1 - higher_rate), null=state(np.array(0.5))
    )


def _binomial_p_value(count: Floats, trials: Floats) -> Floats:
    """A count above n / 2 has this two-sided p-value."""
    return np.minimum(2 * scipy.stats.binom.sf(count - 1, trials, 0.5), 1)


def _least_count_reaching(level: Floats, trials: Floats) -> Floats:
    """No smaller count above n / 2 has a p-value of at most `level`."""
    lower_quantile = scipy.stats.binom.ppf(level / 2 * (1 + _TIE), trials, 0.5)
    return np.asarray(trials - lower_quantile + 1)


def _count_with_p_value(p_value: Floats, trials: Floats) -> Floats:
    """Of the counts above n / 2, this one's p-value is the nearest, on the log scale."""
    above = _least_count_reaching(p_value, trials)
    smaller, larger = _binomial_p_value(above, trials), _binomial_p_value(above - 1, trials)
    midway = np.sqrt(smaller) * np.sqrt(larger)
    count = np.where(p_value >= midway, above - 1, above)
    exact = _binomial_p_value(count, trials)
    too_far = (exact > _MOST_ROUNDING * p_value) | (exact < p_value / _MOST_ROUNDING)
    wrong = too_far | (count <= trials / 2)
    if wrong.any():
        first = np.argmax(wrong)
        raise InputError(
            f"No count gives that p_value{place(wrong, first)}; the nearest is "
            f"{np.ravel(exact)[first]:.3g}. Give the exact two-sided p-value."
        )
    return count


def _log_most_extreme(count: Floats, trials: Floats, rate: Floats, tries: Floats) -> Floats:
    """The most extreme of m tries is this count x with the probability whose log is returned.

    Let F be the chance that one try is at most as extreme as x, and let a share t of F be ties, at
    x or n - x. Step 3 gives (F^m - (F (1 - t))^m) P(x) / (t F), which is

        P(x) F^(m - 1) (1 - (1 - t)^m) / t.
    """
    binomial = scipy.stats.binom
    log_mass = binomial.logpmf(count, trials, rate)
    ties = np.exp(log_mass) + binomial.pmf(trials - count, trials, rate)
    # F is the same for a rate and its mirror image, and the higher one cancels no digits.
    higher = np.maximum(rate, 1 - rate)
    within = binomial.cdf(count, trials, higher) - binomial.cdf(trials - count - 1, trials, higher)
    # These bounds change no digit of the result, and keep its logarithms finite.
    within = np.maximum(within, np.finfo(float).tiny)
    tied = np.clip(ties / within, np.finfo(float).tiny, _ALMOST_ONE)
    some_tie = -np.expm1(tries * np.log1p(-tied))
    return np.asarray(log_mass + (tries - 1) * np.log(within) + np.log(some_tie / tied))


@elementwise
def individual(
    p_value: ArrayLike,
    n_per_group: ArrayLike | None = None,
    *,
    alpha: ArrayLike = 0.05,
    confidence: ArrayLike = 0.95,
    either_direction: bool = False,
) -> Individual:
    """One effect's own replication probability is the power of an exact repeat.

    The estimate is the power at the observed effect, and the bounds are the power at the ends of
    that effect's confidence interval. Their distance shows how little one study says. The test is
    a two-sample t test, or a z test if `n_per_group` is not given.

    Examples
    --------
    >>> print(np.round(individual(0.05)[1:], 3))
    [0.5   0.025 0.975]
    """
    p, level = share("p_value", p_value), share("alpha", alpha)
    margin = interval_z(confidence)
    if n_per_group is None:
        effect = observed = -special.ndtri(p / 2)
        lowest, highest = observed - margin, observed + margin

        def one_sided_power(noncentrality: Floats) -> Floats:
            return special.ndtr(noncentrality - critical(level))
    else:
        n = at_least("n_per_group", n_per_group, 2)
        df = 2 * n - 2
        observed = -special.stdtrit(df, p / 2)
        effect = observed * np.sqrt(2 / n)
        lowest = _noncentrality(observed, df, -margin)
        highest = _noncentrality(observed, df, margin)

        def one_sided_power(noncentrality: Floats) -> Floats:
            return _t_beyond(-special.stdtrit(df, level / 2), df, noncentrality)

    def power(noncentrality: Floats) -> Floats:
        if either_direction:
            return one_sided_power(noncentrality) + one_sided_power(-noncentrality)
        return one_sided_power(noncentrality)

    return Individual(effect, power(observed), lower=power(lowest), upper=power(highest))


def _t_beyond(t: Floats, df: Floats, noncentrality: Floats) -> Floats:
    """A noncentral t exceeds `t` with this chance."""
    chance = scipy.stats.nct.sf(t, df, noncentrality)
    # SciPy gives NaN where a tail is below rounding.
    certain = np.heaviside(noncentrality - t, 0.5)
    return np.asarray(np.where(np.isnan(chance), certain, chance))[()]


def _noncentrality(t: Floats, df: Floats, z: Floats) -> Floats:
    """At this noncentrality, a statistic beyond `t` has the chance Phi(z)."""
    from scipy.optimize.elementwise import find_root

    def excess(noncentrality: Floats, t: Floats, df: Floats, chance: Floats) -> Floats:
        return _t_beyond(t, df, noncentrality) - chance

    approximate_sd = np.sqrt(1 + t**2 / (2 * df))
    reach = (abs(z) + _SPARE_SDS) * approximate_sd
    solve: Any = find_root  # Its stubs know no arrays among the `args`.
    found = solve(
        excess, (t - reach, t + reach), args=(t, df, special.ndtr(z)), tolerances={"xatol": 1e-9}
    )
    return np.asarray(found.x)
