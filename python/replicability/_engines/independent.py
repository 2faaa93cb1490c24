"""The independent analysis in closed form: each study's effect is a t around its estimate."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special

from replicability import _core
from replicability._counting import INTERVAL_TAIL, StudyEffects
from replicability._data.studies import Studies
from replicability._engines.findings import Findings, Questions
from replicability._utils.types import Floats


@dataclass(frozen=True)
class Classes:
    """The probability of each class has a value for each entry of `Studies`."""

    pos: Floats
    neg: Floats
    null: Floats


def classes(studies: Studies, eps: Floats | float) -> Classes:
    """Each study's class follows from that study alone. An array has an eps for each entry.

    Only lower tails are computed, so that a small probability keeps its digits.
    """
    size = abs(studies.estimate)
    with np.errstate(over="ignore"):
        beyond_other_side = _below(studies, (-eps - size) / studies.se)
        smaller_part = _below(studies, -abs(eps - size) / studies.se)
    passes = size > eps
    beyond_own_side = np.where(passes, 1 - smaller_part, smaller_part)
    short_of_own_side = np.where(passes, smaller_part, 1 - smaller_part)
    positive = studies.estimate > 0
    return Classes(
        pos=np.where(positive, beyond_own_side, beyond_other_side),
        neg=np.where(positive, beyond_other_side, beyond_own_side),
        null=np.maximum(short_of_own_side - beyond_other_side, 0),
    )


def effects(studies: Studies) -> StudyEffects:
    """These hold whether or not the errors are correlated.

    A t on 2 degrees of freedom or fewer has no finite SD. `mean` is its centre.
    """
    distinct_df, which = np.unique(studies.df, return_inverse=True)
    half_width = -special.stdtrit(distinct_df, INTERVAL_TAIL)[which] * studies.se
    with np.errstate(divide="ignore", over="ignore"):
        sd = studies.se / np.sqrt(np.maximum(1 - 2 / studies.df, 0))
        lfsr = _below(studies, -abs(studies.estimate) / studies.se)
    mean = studies.estimate
    return StudyEffects(mean, sd, mean - half_width, mean + half_width, lfsr)


def has_correlated_errors(studies: Studies) -> NDArray[np.bool_]:
    """A triplet needs draws only if the errors of two of its own studies are correlated."""
    if studies.correlation is None:
        return np.zeros(len(studies.triplets), dtype=bool)
    linked = (studies.correlation != 0) & ~np.eye(len(studies.labels), dtype=bool)
    present = by_label(studies, np.ones(len(studies.study)))
    partners = (present @ linked.astype(np.float64))[studies.triplet, studies.study]
    return np.bincount(studies.triplet, partners, len(studies.triplets)) > 0


def score(studies: Studies, questions: Questions, threads: int) -> Findings:
    """The errors must be independent. Equations 41 to 44 combine the studies' classes."""
    own = classes(studies, questions.eps[studies.triplet])
    value = _core.independent_events(own, studies.starts, questions, threads)
    value["study_pos"] = own.pos
    value["study_neg"] = own.neg
    value["study_null"] = own.null
    value["study_non_null"] = np.minimum(own.pos + own.neg, 1)
    same_sign = None
    if questions.sharing:
        pos, neg = by_label(studies, own.pos), by_label(studies, own.neg)
        same_sign = (pos.T @ pos + neg.T @ neg).toarray()
    total = len(studies.triplets)
    return Findings(
        value=value,
        mcse={name: np.where(np.isnan(exact), np.nan, 0.0) for name, exact in value.items()},
        draws=np.zeros(total, dtype=np.int64),
        rhat=np.full(total, np.nan),
        status=np.array(["ok"], dtype=object).repeat(total),
        effects=effects(studies) if questions.effects else None,
        same_sign=same_sign,
    )


def by_label(studies: Studies, values: Floats) -> "sparse.csr_array[np.float64]":
    """A value for each entry becomes a sparse (triplet, label) matrix."""
    shape = len(studies.triplets), len(studies.labels)
    return sparse.csr_array((values, studies.study, studies.starts), shape, copy=True)


def _below(studies: Studies, z: Floats) -> Floats:
    # The normal's own function is twice as fast as the t's at an infinite df.
    return special.ndtr(z) if np.isinf(studies.df).all() else special.stdtr(studies.df, z)
