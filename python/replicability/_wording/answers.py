"""The four questions are answered in plain words, for the terminal, a notebook and the report."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape

import xarray as xr

from replicability._engines.evidence import LIKELY
from replicability._models.one_effect import OneEffect
from replicability._models.verdict import SIDES, Judgement
from replicability._wording.phrases import RARE, median_and_interval, own_intervals, percent, quorum
from replicability._wording.scale import Scale
from replicability._wording.verdict import UNIFORM, word

QUESTIONS = (
    "Taken one by one, do the studies agree?",
    "Does the effect that underlies all studies matter?",
    "Taken together, do the studies agree with each other and with that effect?",
    "Would a new study agree?",
)
CAVEATS = {
    "rests_on_one_study": "The pooled answers below lend the strongest study's effect to the rest.",
    "rests_on_small_studies": "The answers below take the small studies at face value.",
    "too_weak": "The answers below owe much to the prior, or to what one study lends to another.",
}
"""Under these verdicts, the answers look surer than the evidence is."""
ONE_REPLICATION = (
    "One replication cannot show how much the effect differs between studies, so a forecast of a "
    "new study leans on the prior."
)


@dataclass(frozen=True)
class Facet:
    question: str
    answer: str


@dataclass(frozen=True)
class Story:
    """A story holds the verdict and the four answers, for one eps and one k."""

    verdict: str
    facets: list[Facet]
    caveat: str = ""
    """It stands between them, and says why they may seem to disagree."""

    def to_html(self) -> str:
        items = "".join(
            f"<li><b>{escape(f.question)}</b> {escape(f.answer)}</li>" for f in self.facets
        )
        opening = "".join(f"<p>{escape(text)}</p>" for text in (self.verdict, self.caveat) if text)
        return f"<div>{opening}<ol>{items}</ol></div>"


def tell(model: OneEffect, thresholds: Sequence[float]) -> list[Story]:
    """Each threshold has a story, at the model's k. Like the verdict, it counts no original."""
    witnesses, scale = model._witnesses(), Scale.of(model.measure_)
    judgements = [model._judge(float(eps)) for eps in thresholds]
    if witnesses._fitted().study_count == 1:
        return [Story(str(word(found, scale)), [], ONE_REPLICATION) for found in judgements]
    k = [witnesses._headline_k()]
    pooled, alone = (
        witnesses.probabilities(analysis, eps=thresholds, k=k).squeeze("k")
        for analysis in ("hierarchical", "independent")
    )
    stories = []
    for index, found in enumerate(judgements):
        answers = _answers(pooled.isel(eps=index), alone.isel(eps=index), found, scale)
        facets = [Facet(*pair) for pair in zip(QUESTIONS, answers, strict=True)]
        stories.append(Story(str(word(found, scale)), facets, _caveat(found)))
    return stories


def results_sentence(model: OneEffect) -> str:
    """The generative effect, the heterogeneity and a new study's range are ready for a paper."""
    witnesses, scale = model._witnesses(), Scale.of(model.measure_)
    fit = witnesses._fitted()
    if fit.study_count == 1:
        own, lower, upper = scale.numbers(own_intervals(fit.studies.to_frame())[0])
        return f"The replication's {scale.noun} was {own} (95% interval {lower} to {upper})."
    beta, tau, new = (
        median_and_interval(fit.posterior[name].to_numpy())
        for name in ("beta", "tau_beta", "beta_new")
    )
    median, lower, upper = scale.numbers(beta)
    spread, least, most = Scale.of(None).numbers(tau)
    low, high = scale.numbers(new[1:])
    studies = "studies" if witnesses is model else "replications, without the original"
    return (
        f"Across {fit.study_count} {studies}, the underlying {scale.noun} was {median} "
        f"(posterior median; 95% credible interval {lower} to {upper}). The heterogeneity, tau, "
        f"was {spread} ({least} to {most}){scale.link_note}, and the 95% prediction interval for a "
        f"new study's true {scale.noun} was {low} to {high}."
    )


def _caveat(found: Judgement) -> str:
    if found.original is not None and found.carrier == found.original:
        # The answers lack the original, so it lends them nothing.
        return ""
    return CAVEATS.get(found.kind, "")


def _answers(
    pooled: xr.Dataset, alone: xr.Dataset, found: Judgement, scale: Scale
) -> tuple[str, ...]:
    enough = quorum(found.k, found.count, "studies" if found.original is None else "replications")
    sides = scale.sides(found.eps)
    other = SIDES[-found.direction]
    sign = other if pooled[other] > pooled[SIDES[found.direction]] else SIDES[found.direction]

    def answer(result: xr.Dataset, prefix: str, subject: str, classes: Iterable[str]) -> str:
        shares = {c: float(result[prefix + c]) for c in classes}
        # Classes that read the same keep their order.
        first, *rest = sorted(shares, key=lambda c: -round(shares[c], 2) * (shares[c] >= RARE))
        others = "; ".join(f"{sides[c]}: {percent(shares[c])}" for c in rest)
        return (
            f"The probability is {percent(shares[first])} that {subject} {sides[first]} ({others})."
        )

    every = dict.fromkeys((sign, "null", "pos", "neg"))
    opposed_alone = [c for c in ("pos", "neg") if alone[c] > alone[sign]]
    one_by_one = answer(
        alone, "", f"{enough} have {scale.an_effect}", (sign, "null", *opposed_alone)
    )
    new_study = answer(pooled, "new_", f"its true {scale.noun} is", every)

    leading = sign if pooled[sign] >= pooled["null"] else "null"
    if pooled[leading] >= LIKELY > alone[leading]:
        one_by_one += (
            " The pooled answer is surer than this, because each study alone leaves a wide range "
            "open, which the other studies narrow."
        )
    is_open = pooled[f"new_{leading}"] < UNIFORM
    if pooled[leading] >= LIKELY and is_open and not found.is_heterogeneous:
        new_study += (
            " These studies show no clear differences, but they cannot rule out that a new one "
            "would differ."
        )
    return (
        one_by_one,
        answer(pooled, "beta_", "it is", every),
        answer(pooled, "val_", f"it and the {scale.noun}s of {enough} are", (sign, "null")),
        new_study,
    )
