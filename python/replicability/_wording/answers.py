"""The four questions are answered in plain words, for the terminal, a notebook and the report."""

from collections.abc import Iterable
from dataclasses import dataclass
from html import escape

import xarray as xr

from replicability._utils.messages import SURE

LIKELY = 0.8
"""A verdict takes a side from odds of four to one, the usual bar for a study's power."""
UNIFORM = 0.9
"""Below this probability for a new study, a verdict warns of heterogeneity."""
QUESTIONS = (
    "Taken one by one, do the studies agree?",
    "Does the effect that underlies all studies matter?",
    "Taken together, do the studies agree with each other and with that effect?",
    "Would a new study agree?",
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

    def to_html(self) -> str:
        items = "".join(
            f"<li><b>{escape(f.question)}</b> {escape(f.answer)}</li>" for f in self.facets
        )
        return f"<div><p>{escape(self.verdict)}</p><ol>{items}</ol></div>"


def percent(share: float) -> str:
    """Draws never prove a certainty, so the ends are bounds."""
    return "under 1%" if share < 0.01 else "over 99%" if share > 0.99 else f"{share:.0%}"


def tell(pooled: xr.Dataset, alone: xr.Dataset) -> Story:
    """The story comes from the hierarchical and independent probabilities at one eps and k."""
    eps, k, count = float(pooled["eps"]), int(pooled["k"]), pooled.sizes["study"]
    enough = "both studies" if count == 2 else f"at least {k} of the {count} studies"
    sides = {"pos": f"above {eps:g}", "neg": f"below {-eps:g}", "null": f"within ±{eps:g}"}
    sign = _leading_sign(pooled)

    def answer(result: xr.Dataset, prefix: str, subject: str, classes: Iterable[str]) -> str:
        shares = {c: float(result[prefix + c]) for c in classes}
        first, *rest = sorted(shares, key=lambda c: -round(shares[c], 2))
        others = "; ".join(f"{sides[c]}: {percent(shares[c])}" for c in rest)
        return (
            f"The probability is {percent(shares[first])} that {subject} {sides[first]} ({others})."
        )

    agree = f"{enough} have an effect"
    every = dict.fromkeys((sign, "null", "pos", "neg"))
    answers = (
        answer(alone, "", agree, (_leading_sign(alone), "null")),
        answer(pooled, "beta_", "it is", every),
        answer(pooled, "val_", f"it and the effects of {enough} are", (sign, "null")),
        answer(pooled, "new_", "its true effect is", every),
    )
    facets = [Facet(*pair) for pair in zip(QUESTIONS, answers, strict=True)]
    return Story(_verdict(pooled, agree, sides, sign), facets)


def _leading_sign(result: xr.Dataset) -> str:
    """Where neither sign ever reaches k, the studies' own probabilities decide."""
    pos, neg = ((float(result[c]), float(result[f"study_{c}"].sum())) for c in ("pos", "neg"))
    return "pos" if pos >= neg else "neg"


def _verdict(pooled: xr.Dataset, agree: str, sides: dict[str, str], sign: str) -> str:
    status = str(pooled["status"].item())
    if status == "weak_evidence":
        return (
            f"Too weak to say. Fewer than {int(pooled['k'])} of the studies are precise enough to "
            "show an effect of this size, so the numbers below rest on the prior, or on what the "
            "model lends from one study to another."
        )
    if status != "ok":
        return f"The sampler has not converged ({status}). Do not rely on the numbers below."
    effect, null = float(pooled[sign]), float(pooled["null"])
    if max(effect, null) < LIKELY or min(effect, null) >= LIKELY:
        return (
            f"Replication is uncertain. The probability is {percent(effect)} that {agree} "
            f"{sides[sign]} ({sides['null']}: {percent(null)})."
        )
    leading, share = (sign, effect) if effect > null else ("null", null)
    hedge = "" if share >= SURE else "probably "
    lead = (
        f"The studies {hedge}agree that there is no effect of practical size."
        if leading == "null"
        else f"The effect {hedge}replicates."
    )
    verdict = f"{lead} The probability is {percent(share)} that {agree} {sides[leading]}."
    if (new := float(pooled[f"new_{leading}"])) < UNIFORM:
        verdict += (
            " But it may differ much from study to study: the probability of the same in a new "
            f"one is only {percent(new)}."
        )
    return verdict
