"""The subgroups' verdicts and differences become a table, and the table becomes sentences."""

from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from replicability._models.one_effect import OneEffect
from replicability._models.subgroups import Level, contrasts, fit_levels
from replicability._models.verdict import judge
from replicability._utils.messages import listing, quoted
from replicability._utils.validation import majority
from replicability._wording.phrases import median_and_interval, percent
from replicability._wording.scale import Scale
from replicability._wording.verdict import word

EFFECT = ("estimate", "lower", "upper")
DIFFERENCE = ("difference", "difference_lower", "difference_upper")
BY_LEVEL = ("studies", "kind", "probability", "verdict", *EFFECT, "status")


def compare_subgroups(model: OneEffect, eps: float) -> xr.Dataset:
    """`ReplicabilityEstimator.subgroups` documents the result."""
    fit = model._fitted()
    levels = fit_levels(fit, np.array(eps), model._sampler(fit.seed), model.original)
    names = pd.Index([level.name for level in levels], dtype=object, tupleize_cols=False)
    rows = pd.DataFrame([_row(model, level, eps) for level in levels], columns=BY_LEVEL)

    pairs = {name: np.full((len(levels),) * 2, np.nan) for name in ("differ", *DIFFERENCE)}
    for contrast in contrasts(levels):
        first, second = names.get_loc(contrast.first), names.get_loc(contrast.second)
        for place, draws in ((first, second), contrast.draws), ((second, first), -contrast.draws):
            pairs["differ"][place] = np.mean(abs(draws) > eps)
            for name, value in zip(DIFFERENCE, median_and_interval(draws), strict=True):
                pairs[name][place] = value
    variables: dict[str, Any] = {name: ("level", rows[name].to_numpy()) for name in BY_LEVEL}
    variables |= {name: (("level", "other"), table) for name, table in pairs.items()}
    coords = {"level": names.to_numpy(), "other": names.to_numpy(), "eps": eps}
    return xr.Dataset(variables, coords)


def _row(model: OneEffect, level: Level, eps: float) -> dict[str, Any]:
    count = len(level.studies.study)
    if level.sampled is None:
        reason = "A verdict needs at least two usable studies."
        return {"studies": count, "kind": None, "verdict": reason, "status": "too_few_studies"}
    found = judge(level.studies, level.sampled, eps, majority(count), level.original)
    return {
        "studies": count,
        "kind": found.kind,
        "probability": found.probability,
        "verdict": str(word(found, Scale.of(model.measure_))),
        **dict(zip(EFFECT, median_and_interval(level.sampled.draws["beta"]), strict=True)),
        "status": found.status,
    }


def subgroup_notes(model: OneEffect, result: xr.Dataset) -> list[str]:
    """Each level has a paragraph, and so has each pair of levels that could be fitted."""
    fit, scale, eps = model._fitted(), Scale.of(model.measure_), float(result["eps"])
    names = result["level"].to_numpy()
    notes = []
    for index, name in enumerate(names):
        level = result.isel(level=index)
        count = int(level["studies"])
        note = f"{quoted(name)} ({count} {'study' if count == 1 else 'studies'}): "
        note += level["verdict"].item()
        if level["estimate"].notnull():
            median, lower, upper = scale.numbers([level[part] for part in EFFECT])
            note += f" The underlying {scale.noun} is {median} (95% interval {lower} to {upper})."
        notes.append(note)

    # Logs differ by the log of a ratio, but a difference in Fisher's z is no correlation.
    gap = scale if scale.is_ratio else Scale.of(None)
    for first, second in combinations(range(len(names)), 2):
        pair = result.isel(level=first, other=second)
        if pair["differ"].isnull():
            continue
        median, lower, upper = gap.numbers([pair[part] for part in DIFFERENCE])
        amount, comparison = f"{gap.bound(eps)}{scale.link_note}", "The first less the second"
        if scale.is_ratio:
            amount, comparison = f"a factor of {gap.bound(eps)}", "The first over the second"
        notes.append(
            f"The probability is {percent(float(pair['differ']))} that the underlying "
            f"{scale.noun}s of {quoted(names[first])} and {quoted(names[second])} differ by more "
            f"than {amount}. {comparison} is {median} (95% interval {lower} to {upper})."
        )
    if fit.subgroups is not None and len(without := fit.labels.difference(fit.subgroups.index)):
        notes.append(f"These studies have no level, and are in no subgroup: {listing(without)}.")
    return notes
