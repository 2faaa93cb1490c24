"""A measure says what an estimate is, and so on which scale people read it."""

from dataclasses import dataclass
from typing import Literal

GROUPS = ("mean1", "sd1", "n1", "mean2", "sd2", "n2")
COUNTS = ("events1", "n1", "events2", "n2")
CELLS = ("events1", "others1", "events2", "others2")
RATES = ("events1", "time1", "events2", "time2")
PAIRED = ("mean1", "sd1", "mean2", "sd2", "n", "r")
SHARE = ("events", "n")
RATE = ("events", "time")


@dataclass(frozen=True)
class Measure:
    noun: str
    """It names the effect on its natural scale."""
    estimates: str
    """It names the numbers that are modelled."""
    link: Literal["identity", "log", "fisher", "logit"] = "identity"
    """The modelled number is this function of the natural one."""
    is_standardised: bool = False
    is_coarse: bool = False
    """If true, it comes from one count, so two honest studies often have the same numbers."""


@dataclass(frozen=True)
class Formula:
    """A function of `classical.effect_sizes` gives this measure from these arguments."""

    measure: str
    inputs: tuple[str, ...]


SMD = "standardised mean difference"
UNKNOWN = Measure("effect", "estimates")
MEASURES = {
    "mean_difference": Measure("mean difference", "mean differences"),
    "hedges_g": Measure(SMD, f"{SMD}s (Hedges' g)", is_standardised=True),
    "cohens_d": Measure(SMD, f"{SMD}s (Cohen's d)", is_standardised=True),
    "fisher_z": Measure("correlation", "z-transformed correlations", "fisher"),
    "log_odds_ratio": Measure("odds ratio", "log odds ratios", "log"),
    "log_risk_ratio": Measure("risk ratio", "log risk ratios", "log"),
    "log_hazard_ratio": Measure("hazard ratio", "log hazard ratios", "log"),
    "risk_difference": Measure("risk difference", "risk differences"),
    "log_ratio": Measure("ratio", "log ratios", "log"),
    "mean": Measure("mean", "means"),
    "interaction": Measure("interaction", "interactions"),
    "standardized_effect": Measure(
        "standardised effect", "standardised effects", is_standardised=True
    ),
    "log_odds": Measure("odds", "log odds", "log"),
    "log_ratio_of_odds_ratios": Measure("ratio of odds ratios", "log ratios of odds ratios", "log"),
    "mean_change": Measure("mean change", "mean changes"),
    "standardized_change": Measure(
        "standardised change", "standardised changes (in SDs of the change)", is_standardised=True
    ),
    "proportion": Measure("proportion", "proportions", is_coarse=True),
    "logit_proportion": Measure("proportion", "logits of proportions", "logit", is_coarse=True),
    "rate": Measure("rate", "rates", is_coarse=True),
    "log_rate": Measure("rate", "log rates", "log", is_coarse=True),
    "log_rate_ratio": Measure("rate ratio", "log rate ratios", "log"),
}
_OWN_INPUTS = {
    "mean_difference": GROUPS,
    "hedges_g": GROUPS,
    "fisher_z": ("r", "n"),
    "log_odds_ratio": COUNTS,
    "log_risk_ratio": COUNTS,
    "risk_difference": COUNTS,
    "log_ratio": ("ratio", "lower", "upper"),
    "log_rate_ratio": RATES,
    "proportion": SHARE,
    "logit_proportion": SHARE,
    "rate": RATE,
    "log_rate": RATE,
    "mean": ("mean", "sd", "n"),
    "mean_change": PAIRED,
    "standardized_change": PAIRED,
}
"""These functions are named after their measures."""
_SIZES_OF_TESTS = {"hedges_g": ("n1", "n2"), "standardized_change": ("n",), "fisher_z": ("n",)}
FORMULAS = (
    {name: Formula(name, inputs) for name, inputs in _OWN_INPUTS.items()}
    | {
        f"{name}_from_cells": Formula(name, CELLS)
        for name, own in _OWN_INPUTS.items()
        if own == COUNTS
    }
    | {f"{name}_from_t": Formula(name, ("t", *n)) for name, n in _SIZES_OF_TESTS.items()}
    | {f"{name}_from_f": Formula(name, ("f", *n, "sign")) for name, n in _SIZES_OF_TESTS.items()}
)


def measure_named(name: str | None) -> Measure:
    return UNKNOWN if name is None else MEASURES[name]
