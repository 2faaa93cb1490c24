"""A measure says what an estimate is, and so on which scale people read it."""

from dataclasses import dataclass
from typing import Literal

GROUPS = ("mean1", "sd1", "n1", "mean2", "sd2", "n2")
COUNTS = ("events1", "n1", "events2", "n2")


@dataclass(frozen=True)
class Measure:
    noun: str
    """It names the effect on its natural scale."""
    estimates: str
    """It names the numbers that are modelled."""
    link: Literal["identity", "log", "fisher"] = "identity"
    """The modelled number is this function of the natural one."""
    is_standardised: bool = False
    inputs: tuple[str, ...] = ()
    """The function of this measure's name in `classical.effect_sizes` takes these, if it exists."""


SMD = "standardised mean difference"
UNKNOWN = Measure("effect", "estimates")
MEASURES = {
    "mean_difference": Measure("mean difference", "mean differences", inputs=GROUPS),
    "hedges_g": Measure(SMD, f"{SMD}s (Hedges' g)", is_standardised=True, inputs=GROUPS),
    "cohens_d": Measure(SMD, f"{SMD}s (Cohen's d)", is_standardised=True),
    "fisher_z": Measure("correlation", "z-transformed correlations", "fisher", inputs=("r", "n")),
    "log_odds_ratio": Measure("odds ratio", "log odds ratios", "log", inputs=COUNTS),
    "log_risk_ratio": Measure("risk ratio", "log risk ratios", "log", inputs=COUNTS),
    "log_hazard_ratio": Measure("hazard ratio", "log hazard ratios", "log"),
    "risk_difference": Measure("risk difference", "risk differences", inputs=COUNTS),
    "log_ratio": Measure("ratio", "log ratios", "log", inputs=("ratio", "lower", "upper")),
    "mean": Measure("mean", "means"),
    "interaction": Measure("interaction", "interactions"),
    "standardized_effect": Measure(
        "standardised effect", "standardised effects", is_standardised=True
    ),
    "log_odds": Measure("odds", "log odds", "log"),
    "log_ratio_of_odds_ratios": Measure("ratio of odds ratios", "log ratios of odds ratios", "log"),
}
COMPUTABLE = tuple(name for name, measure in MEASURES.items() if measure.inputs)


def measure_named(name: str | None) -> Measure:
    return UNKNOWN if name is None else MEASURES[name]
