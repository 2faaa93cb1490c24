"""Triplets are scored under a mixture prior, with the same results as from the other engines."""

import numpy as np

from replicability import _core
from replicability._counting import PATTERNS, Shares, Sharing, StudyEffects
from replicability._data.studies import Studies
from replicability._engines.many import Sampler, Scores
from replicability._mixture.kernel import Batch, Request, median_se, normal_se
from replicability._mixture.prior import MixturePrior
from replicability._mixture.sample import MOST_STUDIES
from replicability._utils.errors import InputError
from replicability._utils.messages import quoted
from replicability._utils.types import Floats, Ints

MOST_SCORED_STUDIES = 2 * MOST_STUDIES
"""A triplet may also have studies that were too rare to learn from."""
STATUSES = np.array(["ok", "too_few_studies", "numerical_failure", "k_above_studies"], dtype=object)
OK, TOO_FEW, FAILED, K_ABOVE = range(len(STATUSES))


def score(
    prior: MixturePrior,
    studies: Studies,
    eps: Floats,
    k: Ints,
    sampler: Sampler,
    original: int | None = None,
    *,
    effects: bool = False,
    sharing: bool = False,
) -> Scores:
    """The `studies` are usable. `k` is (triplet, k), and `original` a position among the labels.

    Each study's class comes with its effect, and so only if `effects` is set.
    """
    able = studies.counts >= sampler.least_studies
    part = studies if able.all() else studies.select(np.flatnonzero(able))
    batch, components = to_batch(prior, part), prior.with_new_study
    request = Request(
        seeds=part.keys + np.uint64(sampler.seed),
        eps=np.ascontiguousarray(eps[able], dtype=np.float64),
        k=np.ascontiguousarray(k[able], dtype=np.int64),
        original=original,
        mcse=sampler.mcse,
        sharing=sharing,
    )
    found = _core.mixture_scores(batch, components, request, sampler.threads)
    value = {name: spread(values, able) for name, values in found["value"].items()}
    mcse = {name: spread(values, able) for name, values in found["mcse"].items()}
    draws = np.rint(np.nan_to_num(spread(found["draws"], able))).astype(np.int64)

    original_non_null = value.pop("original")[:, 0]
    with_original = value.pop("with_original")
    if original is not None:
        value["cond"], mcse["cond"] = _conditional(with_original, original_non_null, draws)
    for name in PATTERNS:
        value[name], mcse[name] = value[name][:, 0], mcse[name][:, 0]

    scored = ~np.isnan(original_non_null)
    by_triplet = np.select([scored, able], [OK, FAILED], TOO_FEW)
    out_of_reach = scored[:, None] & (k > studies.counts[:, None])
    for name in value.keys() - PATTERNS:
        value[name][out_of_reach] = mcse[name][out_of_reach] = np.nan

    own_effects = None
    if effects:
        by_entry = effects_by_entry(prior, part, request.eps, sampler.threads)
        own = {name: spread(values, able[studies.triplet]) for name, values in by_entry.items()}
        classes = _classes(own.pop("pos"), own.pop("neg"))
        value |= classes
        mcse |= {name: 0 * exact for name, exact in classes.items()}
        own_effects = StudyEffects(**own)
    return Scores(
        shares=Shares(value, mcse, draws, original_non_null),
        rhat=np.full(len(able), np.nan),
        status=STATUSES[np.where(out_of_reach, K_ABOVE, by_triplet[:, None])],
        effects=own_effects,
        sharing=Sharing(both=found["both"], row=found["row"]) if sharing else None,
        several_effects=spread(found["several_effects"], able),
    )


def effects_by_entry(
    prior: MixturePrior, studies: Studies, eps: Floats, threads: int
) -> dict[str, Floats]:
    """Each entry has the fields of `StudyEffects`, and its chances of `pos` and `neg` (M11)."""
    return _core.mixture_effects(to_batch(prior, studies), prior.with_new_study, eps, threads)


def to_batch(prior: MixturePrior, studies: Studies) -> Batch:
    """Every triplet must have a study."""
    if studies.counts.max(initial=0) > MOST_SCORED_STUDIES:
        raise InputError(
            f"Triplet {quoted(studies.triplets[int(studies.counts.argmax())])} has "
            f"{studies.counts.max():,} studies, and the mixture takes {MOST_SCORED_STUDIES}. "
            "Use analysis='hierarchical'."
        )
    se = normal_se(studies)
    return Batch(
        starts=studies.starts,
        unit=prior.unit.of(median_se(studies, se)),
        estimate=np.ascontiguousarray(studies.estimate),
        se=np.ascontiguousarray(se),
        study=np.ascontiguousarray(studies.study),
        in_prior=prior.positions(studies.labels),
        correlation=studies.correlation,
    )


def spread(values: Floats, present: np.ndarray) -> Floats:
    """The rows that are not `present` are NaN."""
    if present.all():
        return values
    full = np.full((len(present), *values.shape[1:]), np.nan)
    full[present] = values
    return full


def _conditional(joint: Floats, condition: Floats, draws: Ints) -> tuple[Floats, Floats]:
    """Where no draw met the condition, the share and its error are NaN."""
    met = np.where(np.rint(condition * draws) > 0, condition * draws, np.nan)[:, None]
    share = np.minimum(joint * draws[:, None] / met, 1)
    # One hit and one miss are added, so that the error is never 0.
    smoothed = (share * met + 1) / (met + 2)
    return share, np.sqrt(smoothed * (1 - smoothed) / met)


def _classes(pos: Floats, neg: Floats) -> dict[str, Floats]:
    non_null = np.minimum(pos + neg, 1)
    return {
        "study_pos": pos,
        "study_neg": neg,
        "study_null": 1 - non_null,
        "study_non_null": non_null,
    }
