"""One triplet of a batch is put into words, under the mixture; and so is each of a few effects."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from replicability._data.sources import Reduced
from replicability._engines.evidence import LIKELY
from replicability._models.digest import ALLELE
from replicability._models.explain import MixtureEffect, as_one_effect, batch_measure
from replicability._models.many_effects import ManyEffects
from replicability._models.one_effect import OneEffect
from replicability._models.verdict import SHARES, SIDES
from replicability._utils.errors import InputError
from replicability._utils.messages import listing, quoted
from replicability._wording.answers import QUESTIONS, Facet, Story
from replicability._wording.notes import MOST_NAMED
from replicability._wording.phrases import median_and_interval, percent, quorum
from replicability._wording.scale import Scale
from replicability._wording.verdict import Verdict, word
from replicability.thresholds import AnyRule

WHERE = "In which studies does the effect matter?"
INTERVALS = ("estimate", "lower", "upper", "new_lower", "new_upper", "tau")


@dataclass(frozen=True, repr=False, eq=False)
class Explanation(MixtureEffect):
    """`BatchReplicabilityEstimator.explain` gives one triplet in this form, under the mixture.

    Its numbers are those of the triplet's row in the batch. `report.fit_report` takes it, and so
    do `forest`, `funnel`, `table_by_k` and `eps_curves` of `plots`.
    """

    def verdict(self, *, eps: float | AnyRule | None = None) -> Verdict:
        """`directional`, `null` and `opposite` decide the verdict, whatever the `original`."""
        thresholds = self._thresholds(eps)
        if thresholds.size != 1:
            raise InputError("This takes one eps, but the batch has several. Pass eps=.")
        return word(self._judge(thresholds.item()), Scale.of(self.measure_))

    def __repr__(self) -> str:
        return f"Explanation of {quoted(self.triplet)}: {self.verdict(eps=self.eps_.flat[0])}"

    def _repr_html_(self) -> str:
        return self._story(float(self.eps_.flat[0])).to_html()

    def _story(self, eps: float) -> Story:
        found, scale = self._judge(eps), Scale.of(self.measure_)
        sides, side = scale.sides(eps), SIDES[found.direction]
        alone = self.probabilities("independent", eps=eps, k=[found.k]).squeeze("k")
        one_by_one = (
            f"The probability is {percent(float(alone[side]))} that {quorum(found.k, found.count)} "
            f"have {scale.an_effect} {sides[side]} ({sides['null']}: "
            f"{percent(float(alone['null']))})."
        )
        studies = self._studies_at(eps)
        studies = studies[studies["used"]]
        classes = {name: studies.index[studies[f"study_{name}"] >= LIKELY] for name in sides}
        parts = [
            f"{sides[name]} in {listing(labels, MOST_NAMED)}"
            for name, labels in classes.items()
            if len(labels)
        ]
        where = (
            f"With probability at least {LIKELY:.0%}, it is {'; '.join(parts)}. " if parts else ""
        )
        if unsure := len(studies) - sum(map(len, classes.values())):
            where += f"It is open in {unsure} of the {len(studies)} studies."
        facets = [Facet(WHERE, where.strip()), Facet(QUESTIONS[0], one_by_one)]
        return Story(str(word(found, scale)), facets)


def explain[OneT: OneEffect](
    batch: ManyEffects, data: Reduced, analysis: str, measure: str | None, kind: type[OneT]
) -> OneT | Explanation:
    """`data` has one triplet. Any analysis but the mixture is a fit of this `kind`."""
    if analysis == "mixture":
        return Explanation._of(batch, data, measure)
    model = as_one_effect(batch, data, measure, kind)
    model.analysis = analysis
    return model


def allele_note(data: Reduced) -> list[str]:
    """`data` has one triplet."""
    allele = None if data.notes is None or ALLELE not in data.notes else data.notes[ALLELE].iloc[0]
    return [] if pd.isna(allele) else [f"The effect is per copy of allele {allele}."]


def first_verdict(model: OneEffect | Explanation) -> Verdict:
    return word(model._judge(float(model.eps_.flat[0])), Scale.of(model.measure_))


def verdict_tables(
    batch: ManyEffects, each: Sequence[Reduced], measure: str | None, steps: Sequence[float]
) -> list[pd.DataFrame]:
    """Each multiple of eps has a table of the triplets, as the estimator's `verdicts` has it."""
    by_triplet = [_rows(batch._on_native(), data, measure, steps) for data in each]
    first, *others = (data.studies.triplets for data in each)
    columns = ["n_studies", *INTERVALS, "probability", "kind", "converged", "verdict"]
    return [
        pd.DataFrame(rows, first.append(others), columns) for rows in zip(*by_triplet, strict=True)
    ]


def _rows(
    batch: ManyEffects, data: Reduced, measure: str | None, steps: Sequence[float]
) -> list[dict[str, object]]:
    job = batch._prepare(data, None)
    job.request.require_single("The table of verdicts")
    measure, own = batch_measure(batch, data, measure), {"n_studies": len(job.studies.study)}
    # The batch's own probabilities decide, so that the table agrees with its rows.
    (chunk,) = batch._chunks(job, ["hierarchical"])
    shares = {name: chunk.leading.probabilities[name].values.item() for name in SHARES}
    try:
        model = as_one_effect(batch, data, measure, OneEffect)
        effect = _effect(model._witnesses())
        return [own | effect | _verdict(model, step, shares) for step in steps]
    except InputError as error:
        undefined = dict.fromkeys((*INTERVALS, "probability"), np.nan)
        reason = {"kind": "no_verdict", "converged": False, "verdict": str(error)}
        return [own | undefined | reason] * len(steps)


def _effect(model: OneEffect) -> dict[str, object]:
    beta, new, tau = (
        median_and_interval(model.posterior_[name].to_numpy())
        for name in ("beta", "beta_new", "tau_beta")
    )
    return dict(zip(INTERVALS, (*beta, *new[1:], tau[0]), strict=True))


def _verdict(model: OneEffect, step: float, shares: dict[str, float]) -> dict[str, object]:
    known = shares if step == 1 and not np.isnan(shares["pos"]) else None
    verdict = word(model._judge(step * model.eps_.item(), known), Scale.of(model.measure_))
    return {
        "probability": verdict.probability,
        "kind": verdict.kind,
        "converged": verdict.converged,
        "verdict": verdict.text,
    }
