"""Notes on the data and the sampling go to the terminal and the report."""

import numpy as np

from replicability._data.sources import Reduced
from replicability._data.studies import REASONS
from replicability._models.one_effect import OneEffect
from replicability._utils.messages import listing, quoted
from replicability.classical import meta_analysis

MOST_NAMED = 10
"""A longer list of studies would push the answers off the screen."""


def data_notes(model: OneEffect, most: int | None = MOST_NAMED) -> list[str]:
    """The notes say what was used and what was left out."""
    used = model._fitted().studies.to_frame()
    rows = f"{used['n'].sum():,.0f} rows" if "n" in used else "summary data"
    notes = [f"{len(used)} studies, {rows}."]
    notes += _reading_notes(model.levels_, model.diagnostics_["rows_dropped"])
    left_out = list(model.diagnostics_["studies_left_out"].items())
    notes += [f"Study {quoted(label)} is left out: {why}." for label, why in left_out[:most]]
    if most is not None and len(left_out) > most:
        notes.append(f"{len(left_out) - most} more are left out; --out FILE.json names them.")
    return notes


def omissions(reduced: Reduced) -> list[str]:
    """Any number of triplets get the notes of `data_notes` as counts."""
    studies, dropped = reduced.studies, reduced.rows_dropped
    notes = _reading_notes(reduced.levels, dropped)
    for code in np.unique(studies.reason[studies.reason > 0]):
        entries = np.flatnonzero(studies.reason == code)
        labels = listing(studies.labels[np.unique(studies.study[entries])], MOST_NAMED)
        where = f", in {len(entries):,} cases" if len(studies.triplets) > 1 else ""
        notes.append(f"Left out ({REASONS[code]}){where}: {labels}.")
    return notes


def _reading_notes(levels: tuple[str, ...], dropped: int) -> list[str]:
    notes = [f"Rows dropped for missing values: {dropped:,}."] if dropped else []
    return notes + level_note(levels)


def level_note(levels: tuple[str, ...]) -> list[str]:
    words = "The effect is that of {1!r} against the baseline {0!r}."
    return [words.format(*levels)] if len(levels) == 2 else []


def classical_note(model: OneEffect) -> str:
    pooled = meta_analysis(model.studies_["estimate"], model.studies_["se"])
    digits = max(1 - int(np.floor(np.log10(pooled.se))), 0)
    style = f",.{digits}f" if digits < 7 and pooled.se < 1e7 else ".3g"
    return (
        f"Pooled estimate (REML): {pooled.estimate:{style}}, 95% interval {pooled.lower:{style}} "
        f"to {pooled.upper:{style}}; I² {pooled.i2:.0%}."
    )


def sampling_note(model: OneEffect) -> str:
    return (
        "Sampler: {engine}, {draws:,} draws, R-hat {rhat:.3f}, {divergences} divergences, "
        "MCSE at most {mcse:.2g}."
    ).format(**model.diagnostics_)
