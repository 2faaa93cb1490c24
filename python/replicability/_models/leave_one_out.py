"""Facet 4, looking back: does a study agree with what the others predict?"""

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
import xarray as xr
from scipy import special

from replicability._data.prior_table import resolve
from replicability._data.studies import Studies, find_study
from replicability._engines import many
from replicability._models.refits import Refits
from replicability._utils.errors import InputError
from replicability._utils.types import Floats
from replicability._utils.validation import majority

CLASSES = ("pos", "neg", "null")
ENTRIES_AT_ONCE = 40_000


def own_classes(studies: Studies, eps: float) -> dict[str, Floats]:
    """The exact probabilities of each study's class, from that study alone."""

    def below(bound: float) -> Floats:
        return special.stdtr(studies.df, (bound - studies.estimate) / studies.se)

    return {"pos": 1 - below(eps), "neg": below(-eps), "null": below(eps) - below(-eps)}


def leave_one_out(
    refits: Refits, targets: Sequence[Hashable] | None, evidence: Sequence[Hashable] | None
) -> xr.Dataset:
    def entries(chosen: Sequence[Hashable] | None) -> np.ndarray:
        if chosen is None:
            return refits.order
        return refits.order[[find_study(label, refits.labels) for label in dict.fromkeys(chosen)]]

    held, count = entries(targets), len(refits.order)
    kept = np.isin(np.arange(count), entries(evidence)) & (np.arange(count) != held[:, None])
    if len(held) == 0 or not kept.any(axis=1).all():
        raise InputError("Each target needs at least one other study as its evidence.")
    step, found = max(ENTRIES_AT_ONCE // count, refits.sampler.threads), []
    for start in range(0, len(held), step):
        own = slice(start, start + step)
        others = refits.copies(range(len(held))[own]).take(kept[own].ravel())
        parts = [_at(refits, others, refits.studies.take(held[own]), e) for e in refits.eps.flat]
        found.append(xr.concat(parts, "eps") if refits.eps.ndim else parts[0])
    result = xr.concat(found, "study")
    labels = refits.studies.labels[refits.studies.study[held]].to_flat_index()
    return result.assign_coords(study=labels.to_numpy())


def _at(refits: Refits, others: Studies, held: Studies, eps: float) -> xr.Dataset:
    scores = many.score(
        others,
        resolve(refits.priors, others),
        np.full(len(held.study), eps),
        majority(others.counts)[:, None],
        "hierarchical",
        replace(refits.sampler, least_studies=1, generative_only=True),
    )
    own = own_classes(held, eps)
    new = {c: scores.shares.value[f"new_{c}"] for c in CLASSES}
    variance = {c: scores.shares.mcse[f"new_{c}"] ** 2 for c in CLASSES}
    unions = {c: (c,) for c in CLASSES} | {"non_null": CLASSES[:2], "overall": CLASSES}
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
    return xr.Dataset(variables | {"status": ("study", scores.status[:, 0])}, {"eps": eps})
