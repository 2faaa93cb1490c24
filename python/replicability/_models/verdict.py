"""The verdict is decided here, from the probabilities and the studies. `_wording` tells it."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from replicability import _counting
from replicability._data.studies import Studies
from replicability._engines import evidence
from replicability._engines.evidence import LIKELY, SHOWN, UNLIKELY
from replicability._models.leave_one_out import own_classes
from replicability._models.one_fit import OneFit, entry_labels
from replicability._models.replications import claimant, k_of_replications
from replicability._utils.messages import SURE
from replicability._utils.types import Floats
from replicability._utils.validation import majority
from replicability.classical import SmallStudyTest, meta_analysis, small_study_test

SIDES = {1: "pos", -1: "neg"}
SHARES = ("pos", "neg", "null", "opposite", "new_pos", "new_neg", "new_null")
LEAST_FOR_TREND = 5
"""A line and the scatter around it need a few studies to spare."""
CLEAR = 0.975
"""From this probability of one sign on, an effect is clearly not zero: two-sided 5%."""
HETEROGENEOUS = 0.05
"""The data show that the studies differ if Cochran's test has a p-value below this."""


@dataclass(frozen=True)
class Sampled:
    """Some or all of a fit's studies have these hierarchical draws."""

    studies: Studies
    draws: Mapping[str, Floats]
    status: str

    @classmethod
    def of(cls, fit: OneFit) -> Self:
        draws = {name: fit.posterior[name].to_numpy() for name in ("beta_s", "beta", "beta_new")}
        return cls(fit.studies, draws, fit.sampling.status)

    def shares(self, eps: float, k: int) -> dict[str, float]:
        if len(self.studies.study) == 1:
            # One replication has nothing to be pooled with, so its own posterior is exact.
            value = own_classes(self.studies, eps) | {"opposite": np.zeros(1)}
        else:
            arrays = {name: np.atleast_3d(draws) for name, draws in self.draws.items()}
            value, _ = _counting.count(arrays, eps, np.array([k]), range(0), False, threads=1)
        return {name: float(value[name].item()) for name in SHARES if name in value}


@dataclass(frozen=True, kw_only=True)
class Judgement:
    """A judgement holds the verdict's kind, and every fact that its sentences may cite."""

    kind: str
    eps: float
    k: int
    count: int
    """`k` of this many studies must agree. Neither number includes an original."""
    direction: int
    shares: dict[str, float]
    """These probabilities are at `k`. One replication has none for a new study."""
    status: str
    """It says how the sampling went."""
    original: Hashable
    carrier: Hashable = None
    """The effect rests on this study, for `rests_on_one_study`. A mixture only names it."""
    trend: SmallStudyTest | None = None
    """It is the regression behind `rests_on_small_studies`."""
    real_side: int = 0
    """For `no_effect`, it is the sign of an effect that is clearly not zero."""
    opposed: tuple[Hashable, ...]
    """Each of these studies, on its own, surely passes eps against the direction."""
    with_effect: tuple[Hashable, ...] = ()
    """Under a mixture, each of these studies probably passes eps, whatever the rest do."""
    is_heterogeneous: bool
    from_rows: bool = False
    """The studies came as individual rows, as the sites of one project do."""

    @property
    def probability(self) -> float:
        return self.shares[SIDES[self.direction]]


def judge(
    every: Studies,
    witnesses: Sampled,
    eps: float,
    k: int,
    original: Hashable,
    known: Mapping[str, float] | None = None,
) -> Judgement:
    """The verdict is the first row of the table in docs/one-effect.md that fits.

    The `witnesses` are `every` study but an original. `known` are the `SHARES` of all studies at
    this eps and k, if a batch has counted them.
    """
    studies, entry = witnesses.studies, claimant(every, original)
    count, has_original = len(studies.study), entry is not None
    if has_original:
        k = k_of_replications(k, count)
    shares = witnesses.shares(eps, k) if known is None or has_original else dict(known)
    claim = float(every.estimate[entry]) if has_original else 0.0
    lead = shares["pos"] - shares["neg"]
    direction = int(np.sign(claim)) or evidence.leading_direction(studies, lead)

    against = own_classes(studies, eps)[SIDES[-direction]]
    opposed = np.flatnonzero(against >= SURE)
    found = Judgement(
        kind=kind_by_shares(shares, direction),
        eps=eps,
        k=k,
        count=count,
        direction=direction,
        shares=shares,
        status="ok" if count == 1 else witnesses.status,
        original=original if has_original else None,
        opposed=tuple(entry_labels(studies, opposed[np.argsort(studies.study[opposed])])),
        is_heterogeneous=is_heterogeneous(studies),
        from_rows=studies.from_rows,
    )
    if found.kind == "replicates":
        return _question_support(found, every, studies)
    if found.kind == "no_effect":
        signs = witnesses.shares(0.0, majority(count))
        real_side = next((side for side, name in SIDES.items() if signs[name] >= CLEAR), 0)
        return replace(found, real_side=real_side)
    # An original says which size of effect the others should be able to see.
    size = np.array([max(eps, abs(claim))])
    if found.kind == "uncertain" and evidence.too_imprecise(studies, size, np.array([[k]])).item():
        return replace(found, kind="too_weak")
    return found


def kind_by_shares(shares: Mapping[str, float], direction: int) -> str:
    """The probabilities alone give this kind. The studies' own evidence may then qualify it."""
    p = shares[SIDES[direction]]
    if p >= LIKELY:
        return "replicates"
    if shares[SIDES[-direction]] >= LIKELY:
        return "reversed"
    if shares["null"] >= LIKELY:
        return "no_effect"
    if p <= UNLIKELY:
        return "conflict" if shares["opposite"] >= LIKELY else "does_not_replicate"
    return "uncertain"


def is_heterogeneous(studies: Studies) -> bool:
    return bool(meta_analysis(studies.estimate, studies.se, "FE").q_p < HETEROGENEOUS)


def _question_support(found: Judgement, every: Studies, studies: Studies) -> Judgement:
    """A likely effect replicates, unless it rests on one study or on the small ones."""
    direction = found.direction
    if found.original is not None and not evidence.shows_direction(studies, direction).item():
        return replace(found, kind="rests_on_one_study", carrier=found.original)
    # A single replication has no other replication to lend its effect to.
    if found.count > 1 and evidence.rests_on_one(every, direction).item():
        strongest = np.argmax(direction * evidence.z_scores(every), keepdims=True)
        return replace(found, kind="rests_on_one_study", carrier=entry_labels(every, strongest)[0])
    if found.count >= LEAST_FOR_TREND:
        trend = small_study_test(studies.estimate, studies.for_trend().se)
        passes = special.ndtr((direction * trend.most_precise - found.eps) / trend.most_precise_se)
        if direction * trend.z >= SHOWN and passes < LIKELY:
            return replace(found, kind="rests_on_small_studies", trend=trend)
    return replace(found, kind="replicates")
