"""The measure of an effect comes from its settings, and eps must suit it."""

from typing import Any

import numpy as np

from replicability._utils.errors import InputError
from replicability._utils.measures import MEASURES, measure_named
from replicability._utils.validation import check_choice, check_eps
from replicability.thresholds import Correlation, Ratio, Rule, StandardizedEffect

AMBIGUOUS = 0.5
"""As a log this is a ratio of 1.65, which is a large threshold. As a ratio it is a usual one."""
LARGEST_LOG = 100.0
"""Nobody means a larger eps as a log, and its ratio could overflow."""
BOTH_SPELLINGS = "--eps-ratio {0} or eps=Ratio({0})"


def resolve_measure(stated: str | None, computed: str | None, eps: Any, rows: bool) -> str | None:
    """The measure is the stated one, or the one that was computed, or the one that eps implies."""
    if stated is not None:
        link = MEASURES[check_choice("measure", stated, list(MEASURES))].link
        names_the_ratio = computed == "log_ratio" and link == "log"
        if computed not in (None, stated) and not names_the_ratio:
            raise InputError(f"The measure is {stated}, but the effect is {computed}. Give one.")
        if rows and stated not in ("mean_difference", computed):
            raise InputError(
                f"The measure {stated} describes summary data, but these are individual rows, "
                "whose effect is a slope. Leave the measure out."
            )
    implied = {Ratio: "log_ratio", Correlation: "fisher_z"}.get(type(eps))
    return stated or computed or (None if rows else implied)


def on_scale(eps: Any, name: str | None) -> Any:
    """A rule must suit the measure. Standardised estimates take a threshold in SDs as it is."""
    measure = measure_named(name)
    if name is None or not isinstance(eps, Rule):
        return eps
    if measure.is_standardised and isinstance(eps, StandardizedEffect) and eps.per == "unit":
        return eps.size
    needed = {Ratio: "log", Correlation: "fisher"}.get(type(eps), "identity")
    # A ratio of odds is a step on the logit scale.
    if needed != measure.link and (needed, measure.link) != ("log", "logit"):
        ways = {
            "log": "a ratio",
            "fisher": "a correlation",
            "identity": "a number",
            "logit": "a ratio of odds",
        }
        raise InputError(
            f"eps={eps!r} does not suit {measure.estimates}. Give eps as {ways[measure.link]}."
        )
    return eps


def refuse_ambiguous(eps: Any, name: str | None, spelling: str = BOTH_SPELLINGS) -> None:
    """A plain eps is on the log scale, but a large one was more probably meant as a ratio."""
    measure = measure_named(name)
    if measure.link != "log" or isinstance(eps, Rule):
        return
    largest = float(check_eps(eps).max())
    if largest >= AMBIGUOUS:
        as_log = np.exp(min(largest, LARGEST_LOG))
        raise InputError(
            f"With {measure.estimates}, an eps of {largest:g} could be a ratio or its log. If it "
            f"is the ratio, write {spelling.format(f'{largest:g}')}; if it is the log, write "
            f"{spelling.format(f'{as_log:.5g}')}."
        )
