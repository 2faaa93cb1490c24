"""Effects are modelled on one scale and read on another: a log becomes a ratio, and z an r."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from replicability._utils.measures import Measure, measure_named
from replicability._utils.messages import short
from replicability._utils.types import Floats

LARGEST = {"identity": np.inf, "log": 200.0, "fisher": 15.0, "logit": 30.0}
"""Beyond this, a ratio could overflow on an axis, and a correlation would round to 1."""
LINK_NAMES = {
    "log": "on the log scale",
    "fisher": "on Fisher's z scale",
    "logit": "on the logit scale",
}
TO_NATURAL: dict[str, Callable[[Floats], Floats]] = {
    "log": np.exp,
    "fisher": np.tanh,
    "logit": special.expit,
}
TO_MODELLED: dict[str, Callable[[Floats], Floats]] = {
    "log": np.log,
    "fisher": np.arctanh,
    "logit": special.logit,
}
COARSE = 10
"""Within a narrower range, numbers have at least the two decimals that journals print."""
MOST_DECIMALS = 6
LARGEST_PLAIN = 1e7
"""Numbers that need more decimals, or are larger, get an exponent."""


@dataclass(frozen=True)
class Scale:
    """Every method takes effects in the units of the estimates."""

    measure: Measure

    @classmethod
    def of(cls, name: str | None) -> Self:
        return cls(measure_named(name))

    @property
    def noun(self) -> str:
        return self.measure.noun

    @property
    def an_effect(self) -> str:
        return f"{'an' if self.noun[0] in 'aeiou' else 'a'} {self.noun}"

    @property
    def is_ratio(self) -> bool:
        return self.measure.link == "log"

    @property
    def is_signed(self) -> bool:
        """If true, no effect is 0 on the natural scale too."""
        return self.measure.link in ("identity", "fisher")

    @property
    def is_transformed(self) -> bool:
        return self.measure.link != "identity"

    @property
    def link_note(self) -> str:
        """These words, with a leading space, mark a number that stays on the modelled scale."""
        return f" {LINK_NAMES[self.measure.link]}" if self.is_transformed else ""

    def natural(self, effects: ArrayLike) -> Floats:
        largest = LARGEST[self.measure.link]
        values = np.clip(np.asarray(effects, dtype=np.float64), -largest, largest)
        if not self.is_transformed:
            return values
        return TO_NATURAL[self.measure.link](values)

    def modelled(self, natural: ArrayLike) -> Floats:
        values = np.asarray(natural, dtype=np.float64)
        if not self.is_transformed:
            return values
        values = np.clip(values, *self.natural([-np.inf, np.inf]))
        return TO_MODELLED[self.measure.link](values)

    def bound(self, effect: float) -> str:
        """A threshold keeps the digits that tell it from no effect."""
        digits = 3 if self.is_transformed else 4
        if self.is_ratio and effect != 0:
            # A ratio of 1.1 has one zero here, and one of 1.05 has two.
            excess = float(f"{np.expm1(min(abs(effect), 1)):.3g}")
            zeros = max(-int(np.floor(np.log10(excess))), 0)
            digits += zeros if effect > 0 else max(zeros - 1, 0)
        return f"{float(f'{self.natural(effect):.{digits}g}'):z.12g}"

    def sides(self, eps: float) -> dict[str, str]:
        """Each class of effects is put into words."""
        upper, lower = self.bound(eps), self.bound(-eps)
        null = f"within ±{upper}" if self.is_signed else f"between {lower} and {upper}"
        return {"pos": f"above {upper}", "neg": f"below {lower}", "null": null}

    def eps_label(self, eps: float) -> str:
        """eps is stated on both scales, where there are two."""
        plain = Scale.of(None).bound(eps)
        if not self.is_transformed:
            return plain
        modelled = plain if self.is_signed else short(eps)
        return f"{self.noun} {self.bound(eps)}, or {modelled}{self.link_note}"

    def numbers(self, effects: ArrayLike, width: float | None = None) -> list[str]:
        """The decimals give two digits of `width`, which is by default the numbers' own range."""
        values = self.natural(effects)
        width = float(np.ptp(values)) if width is None else width
        decimals = 1 - int(np.floor(np.log10(width))) if width > 0 else 0
        decimals = max(decimals, 2 if self.is_transformed or width < COARSE else 0)

        def written(value: float) -> str:
            if decimals > MOST_DECIMALS or abs(value) >= LARGEST_PLAIN:
                return f"{value:.3g}"
            if not self.is_signed and value < 10.0**-decimals:
                return f"{value:.1g}"
            return f"{value:z,.{decimals}f}"

        return [written(value) for value in values]
