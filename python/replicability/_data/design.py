"""A design says how the studies were run, and an estimand what their estimates therefore are."""

from collections.abc import Hashable, Mapping
from dataclasses import asdict, dataclass, fields
from numbers import Real
from typing import Any, Self

from replicability._utils.errors import InputError
from replicability._utils.validation import check_choice

FAMILIES = ("gaussian", "binomial")
SPELLINGS = {
    "family": "--binary (family=)",
    "pair": "--pair (pair=)",
    "cluster": "--cluster (cluster=)",
    "interaction": "--interaction (interaction=)",
    "standardize": "--standardize (standardize=True)",
    "baseline": "--baseline (baseline=)",
    "within_study_correlation": "--within-study-correlation (within_study_correlation=)",
    "missing": "--missing (missing=)",
}
"""A message names a setting as the command and as Python spell it."""
ROW_SETTINGS = ("family", "pair", "cluster", "interaction", "standardize", "baseline")
"""These settings speak of individual rows."""


@dataclass(frozen=True)
class Design:
    """Each field is the estimator's setting of that name."""

    family: str | None = None
    pair: Hashable = None
    cluster: Hashable = None
    interaction: Hashable = None
    standardize: bool = False
    baseline: Hashable = None
    within_study_correlation: float | None = None
    missing: Any = None

    def __post_init__(self) -> None:
        if self.family is not None:
            check_choice("family", self.family, FAMILIES)
        if self.standardize not in (False, True):
            raise InputError(f"standardize must be True or False, not {self.standardize!r}.")
        correlation = self.within_study_correlation
        is_valid = isinstance(correlation, Real) and 0 <= float(correlation) < 1
        if correlation is not None and not is_valid:
            raise InputError(
                f"{SPELLINGS['within_study_correlation']} must be at least 0 and below 1, not "
                f"{correlation!r}."
            )

    def stated(self) -> dict[str, Any]:
        """These settings are not at their defaults."""
        own = {name: value for name, value in vars(self).items() if value is not None}
        return own if self.standardize else {n: v for n, v in own.items() if n != "standardize"}

    def refuse(self, names: tuple[str, ...], where: str) -> None:
        """None of these settings may be stated, since it would have no effect."""
        for name in self.stated():
            if name in names:
                raise InputError(f"{SPELLINGS[name]} does not apply {where}.")


SETTINGS = tuple(field.name for field in fields(Design))


@dataclass(frozen=True)
class Estimand:
    """A reduction records what it estimated, for the sentences and the natural scale."""

    measure: str | None = None
    has_predictor: bool = True
    codes: tuple[float, ...] = ()
    """A predictor that is taken as numbers has just these two values."""
    is_per_unit: bool = False
    """If true, the effect is the slope for one unit of them, and not the difference of the arms."""
    event: str | None = None
    """The odds are those of this value of a binary outcome."""
    pair: str | None = None
    cluster: str | None = None
    interaction: str | None = None
    """Each of these three is the name of its column."""
    moderator_levels: tuple[str, ...] = ()
    """A column of the interaction with two values has its baseline here, and then the other."""
    is_standardized: bool = False
    within_study_correlation: float | None = None
    needed_robust: bool = False
    """Each error is HC2 where that is larger, although that was not asked for."""
    ignored_ids: str | None = None
    """Ids repeat in this column, but their rows were taken as independent."""

    def to_plain(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_plain(cls, stored: Mapping[str, Any] | None) -> Self:
        """A file that records none is of independent normal rows, or of summary data."""
        found: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in (stored or {}).items()
        }
        return cls(**found)
