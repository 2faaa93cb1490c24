"""The verdict is decided here, from the probabilities and the studies. `_wording` tells it."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import special

from replicability import _counting
from replicability._data.prior_table import resolve
from replicability._data.studies import Studies, find_study
from replicability._engines import evidence, many
from replicability._engines.evidence import LIKELY, SHOWN, UNLIKELY
from replicability._engines.problems import TOO_WIDE
from replicability._models.leave_one_out import own_classes
from replicability._models.one_fit import OneFit, entry_labels
from replicability._utils.errors import InputError
from replicability._utils.messages import SURE
from replicability._utils.types import Floats
from replicability._utils.validation import majority
from replicability.classical import SmallStudyTest, meta_analysis, small_study_test
from replicability.priors import Priors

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
    priors: Priors
    """A refit to fewer studies scales the unset fields again."""

    @classmethod
    def of(cls, fit: OneFit) -> Self:
        draws = {name: fit.posterior[name].to_numpy() for name in ("beta_s", "beta", "beta_new")}
        return cls(fit.studies, draws, fit.sampling.status, fit.given_priors)


@dataclass(frozen=True)
class _Counted:
    shares: dict[str, float]
    status: str

    @classmethod
    def of(cls, value: Mapping[str, Floats], status: str) -> Self:
        return cls({name: float(value[name].item()) for name in SHARES if name in value}, status)


@dataclass(frozen=True)
class _Witnesses:
    """The witnesses are the studies that count as evidence: all, or all but the original."""

    sampled: Sampled
    sampler: many.Sampler
    original: int | None
    """It is the original's entry."""

    @property
    def studies(self) -> Studies:
        every = self.sampled.studies
        if self.original is None:
            return every
        return every.take(np.arange(len(every.study)) != self.original)

    def count(self, eps: float, k: int) -> _Counted:
        if self.original is None:
            arrays = {name: np.atleast_3d(draws) for name, draws in self.sampled.draws.items()}
            value, _ = _counting.count(arrays, eps, np.array([k]), range(0), False, threads=1)
            return _Counted.of(value, self.sampled.status)
        studies = self.studies
        if len(studies.study) == 1:
            # One replication has nothing to be pooled with, so its own posterior is exact.
            return _Counted.of(own_classes(studies, eps) | {"opposite": np.zeros(1)}, "ok")
        # The native sampler refits the replications in a small part of the time that Stan takes.
        sampler = replace(self.sampler, engine="native", threads=1)
        priors, ks = resolve(self.sampled.priors, studies), np.array([[k]])
        scores = many.score(studies, priors, np.array([eps]), ks, "hierarchical", sampler)
        status = scores.status.item()
        if status == "numerical_failure":
            raise InputError(TOO_WIDE)
        return _Counted.of(scores.shares.value, "ok" if status == "weak_evidence" else status)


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
    sampled: Sampled,
    eps: float,
    k: int,
    original: Hashable,
    sampler: many.Sampler,
    known: Mapping[str, float] | None = None,
) -> Judgement:
    """The verdict is the first row of the table in docs/one-effect.md that fits.

    `known` are the `SHARES` of all studies at this eps and k, if a batch has counted them.
    """
    every = sampled.studies
    witnesses = _Witnesses(sampled, sampler, _claimant(every, original))
    studies, has_original = witnesses.studies, witnesses.original is not None
    count = len(studies.study)
    if has_original and k > majority(count):
        # The original was one of the k, but most of the others must still agree.
        k -= 1
    if known is None or has_original:
        counted = witnesses.count(eps, k)
    else:
        counted = _Counted(dict(known), sampled.status)
    shares = counted.shares
    claim = float(every.estimate[witnesses.original]) if has_original else 0.0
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
        status=counted.status,
        original=original if has_original else None,
        opposed=tuple(entry_labels(studies, opposed[np.argsort(studies.study[opposed])])),
        is_heterogeneous=is_heterogeneous(studies),
        from_rows=studies.from_rows,
    )
    if found.kind == "replicates":
        return _question_support(found, every, studies)
    if found.kind == "no_effect":
        signs = witnesses.count(0.0, majority(count)).shares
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


def _claimant(studies: Studies, original: Hashable) -> int | None:
    """An original whose estimate is exactly 0 makes no claim, and counts as any other study."""
    if original is None:
        return None
    order = np.argsort(studies.study)
    entry = int(order[find_study(original, entry_labels(studies, order))])
    return entry if studies.estimate[entry] != 0 else None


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
