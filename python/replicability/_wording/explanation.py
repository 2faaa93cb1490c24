"""One triplet of a batch is put into words, under the mixture; and so is each of a few effects."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from replicability._data.sources import Reduced
from replicability._engines.evidence import LIKELY
from replicability._models.explain import MixtureEffect, as_one_effect, take
from replicability._models.many_effects import ManyEffects
from replicability._models.one_effect import OneEffect
from replicability._models.verdict import SHARES, SIDES, Sampled, judge
from replicability._utils.errors import InputError
from replicability._utils.messages import listing, quoted
from replicability._wording.answers import QUESTIONS, Facet, Story
from replicability._wording.notes import MOST_NAMED
from replicability._wording.phrases import median_and_interval, percent, quorum
from replicability._wording.scale import Scale
from replicability._wording.verdict import Verdict, word
from replicability.thresholds import AnyRule

WHERE = "In which studies does the effect matter?"
NO_VERDICT = "no_verdict"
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


def verdict_tables(
    batch: ManyEffects, data: Reduced, measure: str | None, steps: Sequence[float] = (1.0,)
) -> list[pd.DataFrame]:
    """Each multiple of eps has a table, as the estimator's `verdicts` documents it."""
    batch = batch._on_native()
    job = batch._prepare(data, None)
    job.request.require_single("The table of verdicts")
    # The batch's own probabilities are used, so that the table agrees with its rows.
    known = [
        {name: found[name].values.ravel()[place] for name in SHARES}
        for chunk in batch._chunks(job, ["hierarchical"])
        for found in [chunk.leading.probabilities]
        for place in range(len(chunk.positions))
    ]
    tables: list[list[dict[str, object]]] = [[] for _ in steps]
    for position, shares in enumerate(known):
        try:
            model = as_one_effect(batch, take(data, np.array([position])), measure, OneEffect)
            effect = _effect(model)
            rows = [effect | _verdict(model, step, shares) for step in steps]
        except InputError as error:
            empty = dict.fromkeys((*INTERVALS, "probability"), np.nan)
            rows = [empty | {"kind": NO_VERDICT, "verdict": str(error)}] * len(steps)
        for table, row in zip(tables, rows, strict=True):
            table.append({"n_studies": job.studies.counts[position], **row})
    columns = ["n_studies", *INTERVALS, "probability", "kind", "verdict"]
    return [pd.DataFrame(table, job.studies.triplets, columns) for table in tables]


def _effect(model: OneEffect) -> dict[str, object]:
    beta, new, tau = (
        median_and_interval(model.posterior_[name].to_numpy())
        for name in ("beta", "beta_new", "tau_beta")
    )
    return dict(zip(INTERVALS, (*beta, *new[1:], tau[0]), strict=True))


def _verdict(model: OneEffect, step: float, shares: dict[str, float]) -> dict[str, object]:
    fit, eps = model._fitted(), step * model.eps_.item()
    known = shares if step == 1 and not np.isnan(shares["pos"]) else None
    sampler = model._sampler(fit.seed)
    found = judge(Sampled.of(fit), eps, model._headline_k(), model.original, sampler, known)
    verdict = word(found, Scale.of(model.measure_))
    return {"probability": verdict.probability, "kind": verdict.kind, "verdict": verdict.text}
