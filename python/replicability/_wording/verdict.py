"""A verdict is put into words, which cite only what decided it."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from replicability._engines.evidence import LIKELY, UNLIKELY
from replicability._models.one_effect import OneEffect
from replicability._models.verdict import SIDES, Judgement
from replicability._utils.messages import SURE, listing, quoted
from replicability._wording.phrases import Z_95, p_value, percent, quorum
from replicability._wording.scale import Scale
from replicability.classical import SmallStudyTest

UNIFORM = 0.9
"""Below this probability for a new study, heterogeneity that the data show is worth a warning."""
MOST_NAMED = 3


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """A verdict says whether an effect replicates. `str` gives its sentences.

    Attributes
    ----------
    kind : str
        "replicates", "rests_on_one_study", "rests_on_small_studies", "reversed", "no_effect",
        "conflict", "does_not_replicate", "too_weak" or "uncertain".
    probability : float
        That at least `k` studies pass `eps` in `direction`, whatever the kind. With an `original`,
        it comes from the other studies alone.
    direction : int
        1 or -1: the original's, or else the more probable.
    eps : float
        In the units of the estimates.
    k : int
        It does not count an original.
    original : study label or None
    converged : bool
        Otherwise do not rely on the verdict, as its sentences say.
    text : str
    """

    kind: str
    probability: float
    direction: int
    eps: float
    k: int
    original: Hashable
    converged: bool
    text: str

    def __str__(self) -> str:
        return self.text


def verdict_of(model: OneEffect, eps: float) -> Verdict:
    return word(model._judge(eps), Scale.of(model.measure_))


def word(found: Judgement, scale: Scale) -> Verdict:
    sentences = getattr(_Sentences(found, scale), found.kind)()
    if found.original is not None:
        sentences.append(
            f"The original (study {quoted(found.original)}) sets the direction and is not counted "
            "as evidence."
        )
    if found.status != "ok":
        warning = f"The sampler has not converged ({found.status}). Do not rely on what follows."
        sentences.insert(0, warning)
    return Verdict(
        kind=found.kind,
        probability=found.probability,
        direction=found.direction,
        eps=found.eps,
        k=found.k,
        original=found.original,
        converged=found.status == "ok",
        text=" ".join(sentences),
    )


class _Sentences:
    """Each kind of verdict has a method of its name."""

    def __init__(self, found: Judgement, scale: Scale) -> None:
        self.found, self.scale = found, scale
        self.sides = scale.sides(found.eps)
        self.side, self.other_side = SIDES[found.direction], SIDES[-found.direction]
        self.noun = "studies" if found.original is None else "replications"
        self.subject = quorum(found.k, found.count, self.noun) if found.count > 1 else None

    def replicates(self) -> list[str]:
        exception = ", but not in every study" if self.found.opposed else ""
        return [
            f"The effect {_hedge(self.found.probability)}replicates{exception}.",
            f"{self._chance(self.side)}.",
            *self._minority(),
            *self._borrowed(),
            *self._opposed(),
            *self._heterogeneity(self.side),
        ]

    def rests_on_one_study(self) -> list[str]:
        found = self.found
        if found.carrier == found.original:
            return [
                "The effect rests on the original.",
                f"{self._chance(self.side)}, but that falls short of showing the direction at the "
                "one-sided 5% level.",
                *self._opposed(),
            ]
        return [
            "The studies disagree, and the effect rests on one study."
            if found.opposed
            else "The effect rests on one study.",
            f"{self._chance(self.side)}, but without study {quoted(found.carrier)} the rest, taken "
            "together, do not show an effect in that direction.",
            *self._opposed(),
        ]

    def rests_on_small_studies(self) -> list[str]:
        trend = self.found.trend
        assert trend is not None
        return [
            "The effect rests on the small studies.",
            f"{self._chance(self.side)}, if all are taken at face value.",
            f"But the effects shrink as the studies grow (one-sided {p_value(trend.p / 2)}), and "
            f"for the most precise one that trend predicts {trend_prediction(trend, self.scale)}.",
            "The small studies may differ from the large ones in their people or their procedure, "
            "or the trend may be chance."
            if self.found.from_rows
            else "Selective publication is one possible cause.",
        ]

    def reversed(self) -> list[str]:
        return [
            f"The effect is {_hedge(self.found.shares[self.other_side])}reversed.",
            f"{self._chance(self.other_side)}, against the original's direction"
            f"{self._aside(self.side)}.",
        ]

    def no_effect(self) -> list[str]:
        found, hedge = self.found, _hedge(self.found.shares["null"])
        if found.with_effect:
            lead = (
                f"The effect {hedge}does not replicate: most studies have none of practical size."
            )
            return [lead, f"{self._chance('null')}.", *self._with_effect()]
        if found.original is not None:
            who = "the replications show" if self.subject else "the replication shows"
            lead = f"The effect {hedge}does not replicate: {who} none of practical size."
        else:
            lead = f"The studies {hedge}agree that there is no effect of practical size."
        if found.real_side:
            side = self.scale.sides(0)[SIDES[found.real_side]]
            lead += f" The effect is real but {hedge}smaller than eps: it is clearly {side}"
            against = found.original is not None and found.real_side != found.direction
            lead += ", against the original's direction." if against else "."
        return [lead, f"{self._chance('null')}.", *self._heterogeneity("null")]

    def conflict(self) -> list[str]:
        return [
            f"The {self.noun} conflict.",
            f"The probability is {_decisive(self.found.shares['opposite'])} that at least one has "
            f"{self.scale.an_effect} {self.sides['pos']} and another one {self.sides['neg']}.",
            f"{self._chance(self.side)}{self._aside(self.other_side)}.",
        ]

    def does_not_replicate(self) -> list[str]:
        return [
            f"The effect {_hedge(1 - self.found.probability)}does not replicate.",
            f"{self._chance(self.side)}{self._aside(self.other_side)}.",
            *self._with_effect(),
        ]

    def too_weak(self) -> list[str]:
        crude = f"Too few of the {self.noun} are precise enough"
        crude = crude if self.subject else "The replication is not precise enough"
        return [
            "Too weak to say.",
            f"{crude} to confirm or rule out an effect of this size.",
            f"{self._chance(self.side)}{self._aside('null')}.",
        ]

    def uncertain(self) -> list[str]:
        return ["Replication is uncertain.", f"{self._chance(self.side)}{self._aside('null')}."]

    def _chance(self, side: str) -> str:
        have = f"{self.subject} have" if self.subject else "the replication has"
        share = _decisive(self.found.shares[side])
        return f"The probability is {share} that {have} {self.scale.an_effect} {self.sides[side]}"

    def _aside(self, side: str) -> str:
        return f" ({self.sides[side]}: {_decisive(self.found.shares[side])})"

    def _minority(self) -> list[str]:
        """If k is no majority, as many other studies may say something else."""
        return [
            f"But {self.found.k} is no majority, and the probability is {_decisive(share)} that as "
            f"many have one {self.sides[side]}."
            for side in (self.other_side, "null")
            if (share := self.found.shares[side]) >= LIKELY
        ]

    def _borrowed(self) -> list[str]:
        if self.found.carrier is None:
            return []
        return [
            f"Without study {quoted(self.found.carrier)} the rest do not show it, so this leans on "
            "how often such effects are shared in the batch."
        ]

    def _with_effect(self) -> list[str]:
        named = self.found.with_effect
        who = "Study {} probably has" if len(named) == 1 else "Studies {} probably have"
        return [f"{who.format(listing(named, MOST_NAMED))} one that matters."] if named else []

    def _opposed(self) -> list[str]:
        opposed = self.found.opposed
        who = "Study {} clearly shows" if len(opposed) == 1 else "Studies {} clearly show"
        return [f"{who.format(listing(opposed, MOST_NAMED))} the opposite."] if opposed else []

    def _heterogeneity(self, side: str) -> list[str]:
        if not self.found.is_heterogeneous or (new := self.found.shares[f"new_{side}"]) >= UNIFORM:
            return []
        source = "" if self.found.original is None else f"going by the {self.noun}, "
        return [
            f"The effect differs from study to study: {source}the probability is {percent(new)} "
            f"that in a new one it is {self.sides[side]}."
        ]


def trend_prediction(trend: SmallStudyTest, scale: Scale) -> str:
    margins = Z_95 * trend.most_precise_se * np.array([0, -1, 1])
    predicted, lower, upper = scale.numbers(trend.most_precise + margins)
    return f"{scale.an_effect} of {predicted} (95% interval {lower} to {upper})"


def _hedge(share: float) -> str:
    return "" if share >= SURE else "probably "


def _decisive(share: float) -> str:
    """Rounding must not carry a probability onto a threshold that it missed."""
    words = percent(share)
    if any(share < bar and words == percent(bar) for bar in (LIKELY, SURE)):
        return f"just under {words}"
    if any(share > bar and words == percent(bar) for bar in (UNLIKELY, 1 - SURE)):
        return f"just over {words}"
    return words
