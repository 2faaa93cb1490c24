"""A rule derives eps from the data or from a natural scale, in place of a number."""

from dataclasses import dataclass

import numpy as np

from replicability._data.prior_table import effect_unit, residual_sd
from replicability._data.studies import Studies
from replicability._utils.errors import InputError
from replicability._utils.messages import quoted
from replicability._utils.types import Floats, Ints
from replicability._utils.validation import check_choice, check_eps

__all__ = ["Correlation", "FractionOfBaseline", "Ratio", "StandardizedEffect"]

CLEARLY_POSITIVE = 4.0
"""A baseline must lie this many standard errors above zero, as a centred outcome never does."""


@dataclass(frozen=True)
class Rule:
    """Unless a rule says otherwise, eps is `size` times a unit of the individual rows."""

    size: float

    def __post_init__(self) -> None:
        if check_eps(self.size).ndim:
            raise InputError(f"{type(self).__name__} takes one number, not {self.size!r}.")

    def _apply(self, studies: Studies) -> Floats:
        if studies.has_design and not self._suits_design(studies):
            raise InputError(
                f"{self!r} does not suit this design. Give eps as a number, or else as a ratio for "
                "a binary outcome (--eps-ratio, Ratio) and in SDs for another (--eps-d, "
                "StandardizedEffect)."
            )
        if not studies.from_rows:
            raise InputError(
                f"{self!r} needs individual rows. For summary data, give a number, or name the "
                "measure of the estimates."
            )
        eps = np.zeros(len(studies.triplets))
        for triplets, entries in studies.blocks():
            eps[triplets] = self.size * self._unit(studies, entries)
        return eps

    def _suits_design(self, studies: Studies) -> bool:
        return False

    def _unit(self, studies: Studies, entries: Ints) -> Floats:
        raise NotImplementedError


@dataclass(frozen=True)
class FractionOfBaseline(Rule):
    """The threshold is a fraction of the mean outcome at predictor = 0.

    The baseline is the mean of the studies' least-squares intercepts, weighted by their sizes. It
    is refused unless it lies four standard errors above zero: a fraction of a centred or
    standardised outcome means nothing.

    Examples
    --------
    >>> FractionOfBaseline(0.1)
    FractionOfBaseline(size=0.1)
    """

    def _unit(self, studies: Studies, entries: Ints) -> Floats:
        intercept, se = studies.intercepts(entries)
        weights = studies.n[entries] / studies.n[entries].sum(axis=1, keepdims=True)
        baseline = (weights * intercept).sum(axis=1)
        error = np.hypot.reduce(weights * se, axis=1)
        if (doubtful := baseline <= CLEARLY_POSITIVE * error).any():
            first = doubtful.argmax()
            triplet = studies.triplets[studies.triplet[entries[first, 0]]]
            where = f" of triplet {quoted(triplet)}" if len(studies.triplets) > 1 else ""
            raise InputError(
                f"The baseline mean outcome{where} is {baseline[first]:.3g} (standard error "
                f"{error[first]:.2g}), which is not clearly positive, so a fraction of it is no "
                "threshold. Give eps as a number, or as a StandardizedEffect."
            )
        return np.asarray(baseline)


@dataclass(frozen=True)
class StandardizedEffect(Rule):
    """The threshold is given in pooled within-study SDs.

    Parameters
    ----------
    size : float
    per : {"unit", "sd"}, default "unit"
        "unit" is `size` residual SDs of y between two arms, whatever their codes: Cohen's d. For a
        predictor with more values it is that for one unit of x.
        "sd" is `size` SDs of y for one SD of x: a correlation.
    """

    per: str = "unit"

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("per", self.per, ("unit", "sd"))

    def _suits_design(self, studies: Studies) -> bool:
        return self.per == "unit" and (studies.has_sd or len(studies.study) == 0)

    def _unit(self, studies: Studies, entries: Ints) -> Floats:
        if self.per == "sd":
            return effect_unit(studies, entries)
        gap = 1.0 if studies.arm_gap is None else np.median(studies.arm_gap[entries], axis=1)
        return np.asarray(residual_sd(studies, entries) / gap)


@dataclass(frozen=True)
class Ratio(Rule):
    """The threshold is an odds, risk or hazard ratio, for estimates that are logs of ratios.

    eps is the size of its log, so a ratio and its reciprocal are the same threshold.

    Examples
    --------
    >>> Ratio(1.2)
    Ratio(size=1.2)
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.size == 0:
            raise InputError("A ratio must be above 0. A ratio of 1 counts every effect.")

    def _apply(self, studies: Studies) -> Floats:
        if studies.has_sd:
            raise InputError(
                f"{self!r} needs summary data whose estimates are logs of ratios, or a binary "
                "outcome (--binary, family='binomial'). The effect of other individual rows is a "
                "slope: give eps in its units."
            )
        return np.full(len(studies.triplets), abs(np.log(self.size)))


@dataclass(frozen=True)
class Correlation(Rule):
    """The threshold is a correlation.

    Summary data must be Fisher's z, and eps is the atanh of `size`. For individual rows it is the
    slope that has this correlation, as with `StandardizedEffect(size, per="sd")`.
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.size >= 1:
            raise InputError(f"A correlation must be below 1, not {self.size!r}.")

    def _apply(self, studies: Studies) -> Floats:
        if studies.from_rows:
            return super()._apply(studies)
        return np.full(len(studies.triplets), np.arctanh(self.size))

    def _unit(self, studies: Studies, entries: Ints) -> Floats:
        return effect_unit(studies, entries)


type AnyRule = Correlation | FractionOfBaseline | Ratio | StandardizedEffect
