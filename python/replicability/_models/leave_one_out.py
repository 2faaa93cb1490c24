"""Facet 4, looking back: does a study agree with what the others predict?"""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
import xarray as xr

from replicability._data.prior_table import resolve
from replicability._data.studies import Studies, find_study
from replicability._engines import independent, many
from replicability._models.one_fit import OneFit, entry_labels
from replicability._utils.errors import InputError
from replicability._utils.types import Floats, Ints
from replicability._utils.validation import majority
from replicability.priors import Priors

CLASSES = ("pos", "neg", "null")
ENTRIES_AT_ONCE = 40_000
"""The refits together grow with the square of the studies, so they are made in groups."""


def own_classes(studies: Studies, eps: float) -> dict[str, Floats]:
    """Each study's class has exact probabilities, when that study is taken alone."""
    return vars(independent.classes(studies, eps))


def leave_one_out(
    fit: OneFit,
    thresholds: Floats,
    sampler: many.Sampler,
    *,
    targets: Sequence[Hashable] | None,
    evidence: Sequence[Hashable] | None,
) -> xr.Dataset:
    """None stands for every study, among the targets as among the evidence."""
    held = _entries(fit, targets)
    every = np.arange(fit.study_count)
    # Row i marks the studies from which target i is predicted.
    kept = np.isin(every, _entries(fit, evidence)) & (every != held[:, None])
    if len(held) == 0 or not kept.any(axis=1).all():
        raise InputError("Each target needs at least one other study as its evidence.")
    step = max(ENTRIES_AT_ONCE // fit.study_count, sampler.threads)
    found = []
    for start in range(0, len(held), step):
        group = slice(start, start + step)
        others = fit.copies(range(len(held))[group]).take(kept[group].ravel())
        own = fit.studies.take(held[group])
        parts = [_at(eps, own, others, fit.given_priors, sampler) for eps in thresholds.flat]
        found.append(xr.concat(parts, "eps") if thresholds.ndim else parts[0])
    result = xr.concat(found, "study")
    return result.assign_coords(study=entry_labels(fit.studies, held).to_numpy())


def _entries(fit: OneFit, chosen: Sequence[Hashable] | None) -> Ints:
    if chosen is None:
        return fit.order
    labels = fit.labels
    return fit.order[[find_study(label, labels) for label in dict.fromkeys(chosen)]]


def _at(
    eps: float, held: Studies, others: Studies, priors: Priors, sampler: many.Sampler
) -> xr.Dataset:
    """`others` has a triplet for each of the `held` studies."""
    scores = many.score(
        others,
        resolve(priors, others),
        np.full(len(held.study), eps),
        majority(others.counts)[:, None],
        "hierarchical",
        replace(sampler, least_studies=1, generative_only=True),
    )
    own = own_classes(held, eps)
    new = {c: scores.shares.value[f"new_{c}"] for c in CLASSES}
    variance = {c: scores.shares.mcse[f"new_{c}"] ** 2 for c in CLASSES}
    unions = {c: (c,) for c in CLASSES} | {"non_null": ("pos", "neg"), "overall": CLASSES}
    found = {}
    for name, union in unions.items():
        # The study and the prediction rest on different data, so their probabilities multiply.
        a, b, c = (own[each] * (each in union) for each in CLASSES)
        found[f"loo_{name}"] = a * new["pos"] + b * new["neg"] + c * new["null"]
        # The three shares add up to 1, so their variances determine their covariances.
        total = (
            (a - b) * (a - c) * variance["pos"]
            + (b - a) * (b - c) * variance["neg"]
            + (c - a) * (c - b) * variance["null"]
        )
        found[f"loo_{name}_mcse"] = np.sqrt(np.maximum(total, scores.shares.draws**-2.0))
    found |= {f"own_{c}": own[c] for c in CLASSES} | {f"predicted_{c}": new[c] for c in CLASSES}
    variables = {name: ("study", values) for name, values in found.items()}
    return xr.Dataset(
        variables | {"status": ("study", scores.status.squeeze(axis=1))}, {"eps": eps}
    )
