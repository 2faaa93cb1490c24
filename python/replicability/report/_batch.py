"""This is the report on a batch."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from itertools import combinations, islice
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import xarray as xr

from replicability import plots
from replicability._data.studies import stable_keys
from replicability._models.batch_results import tally
from replicability._utils.errors import InputError
from replicability._utils.messages import SURE, short
from replicability._wording.answers import QUESTIONS, Facet, Story
from replicability._wording.batch import WHICH_ANALYSIS, analysis_note, correlation_note
from replicability._wording.scale import Scale
from replicability.priors import Priors
from replicability.report._page import STEPS, picture, prior_rows, render, software

if TYPE_CHECKING:
    from replicability import BatchReplicabilityEstimator

SAMPLED_ENTRIES = 16_000
"""Every stop of the slider scores the sample twice, so it holds only this many studies."""
LEAST_SAMPLED = 200
"""Fewer triplets would give no useful shares, however many studies each has."""
MOST_PAIRS = 3
"""These are all the pairs of three studies. More pictures would crowd the page."""


def batch_report(
    batch: "BatchReplicabilityEstimator",
    X: Any,
    y: Any = None,
    title: str = "Which effects replicate?",
    counts: Mapping[str, int] | None = None,
    measure: str | None = None,
) -> str:
    """The page comes as HTML. It describes a large batch from a random sample of its triplets.

    `counts` are those of a whole run of which X may be a part, as the command prints them.
    With a `measure`, as in `ReplicabilityEstimator`, eps is also stated on its natural scale.
    """
    whole = batch.reduce(X, y)
    most = max(int(SAMPLED_ENTRIES / max(whole.studies.counts.mean(), 1)), LEAST_SAMPLED)
    chosen = np.sort(np.argsort(stable_keys(whole.studies.triplets))[:most])
    sample = replace(
        whole,
        studies=whole.studies.select(chosen),
        notes=None,
        eps=None if whole.eps is None else whole.eps[chosen],
    )
    analysis = "mixture" if batch.analysis_ == "mixture" else "hierarchical"
    fitted = batch.probabilities(sample, analysis=analysis)
    if fitted["directional"].ndim > 1:
        raise InputError("A batch's report takes one eps and one k; its slider shows other eps.")
    found = dict(counts or whole.counts | whole.omissions())
    total = found.pop("triplets", len(whole.studies.triplets))

    scale = Scale.of(measure)
    eps, stories, labels = fitted["eps"].to_numpy(), {}, []
    if np.ptp(eps) == 0:
        eps = np.asarray(eps.flat[0])
    for step in STEPS:
        moved = pd.Series(step * eps, sample.studies.triplets) if eps.ndim else step * eps
        pooled, alone = (
            batch.probabilities(sample, analysis=a, eps=moved) for a in (analysis, "independent")
        )
        label = f"{step:g} times each triplet's own" if eps.ndim else _label(step * eps, scale)
        stories[label] = _story(
            pooled, alone, total, found.get("discoveries") if step == 1 else None
        )
        labels.append(label)
    start = labels[STEPS.index(1)]

    sampled = f" in a random {len(chosen):,} triplets" if len(chosen) < total else ""
    pictures = [
        picture(
            f"The probability that enough studies have an effect in one direction{sampled}.",
            partial(plots.probability_distribution, fitted),
        )
    ]
    for first, second in islice(combinations(sample.studies.labels, 2), MOST_PAIRS):
        draw = partial(plots.effect_against_effect, sample, first, second, result=fitted)
        pictures.append(
            picture(
                f"The estimates of {first} and {second}{sampled}. On the diagonal they are equal.",
                draw,
                (5.0, 4.6),
            )
        )
    if counts is None:
        seen = tally(pd.DataFrame({name: fitted[name] for name in ("status", "directional")}))
        found |= {name + sampled: count for name, count in seen.items() if name != "triplets"}
    error = fitted["directional_mcse"].max()
    diagnostics = {f"Largest Monte Carlo error of the headline{sampled}": f"{error:.2g}"}
    tables = {"Diagnostics": diagnostics}
    if analysis == "hierarchical":
        diagnostics[f"Largest R-hat{sampled}"] = f"{fitted['rhat'].max():.3f}"
        tables["Priors"] = prior_rows(batch.priors_)
    return render(
        stories,
        start,
        title=title,
        pictures=pictures,
        notes=[
            f"{total:,} triplets in {len(whole.studies.labels)} studies.",
            f"{analysis_note(analysis)} {WHICH_ANALYSIS}",
            *(f"{name[0].upper()}{name[1:]}: {n:,}." for name, n in sorted(found.items())),
        ],
        tables=tables,
        methods=_methods(batch, analysis, total, start, "discoveries" in found),
    )


def _label(eps: float, scale: Scale) -> str:
    return scale.eps_label(float(eps)) if scale.is_transformed else short(eps)


def _story(pooled: xr.Dataset, alone: xr.Dataset, total: int, discoveries: int | None) -> Story:
    size = pooled.sizes["triplet"]

    def share(chosen: xr.DataArray) -> str:
        count = int(chosen.sum())
        return (
            f"about {count / size:.1%} of triplets"
            if size < total
            else f"{count:,} of the {total:,} triplets"
        )

    def sure(result: xr.Dataset, *names: str) -> str:
        likeliest = np.fmax.reduce([result[name].to_numpy() for name in names])
        return share((likeliest >= SURE) & (result["status"] == "ok"))

    def answer(
        result: xr.Dataset,
        effects: tuple[str, ...],
        null: str,
        claim: str,
        denial: str = "on no effect",
    ) -> str:
        return (
            f"With probability at least {SURE:.0%}, {claim} in {sure(result, *effects)} "
            f"({denial}: {sure(result, null)})."
        )

    verdict = (
        f"The effect replicates, with probability at least {SURE:.0%}, in "
        f"{sure(pooled, 'directional')}. "
        f"The studies agree that there is no effect in {sure(pooled, 'null')}."
    )
    if (weak := pooled["status"] == "weak_evidence").any():
        verdict += f" The evidence is too weak to say, or rests on one study, in {share(weak)}."
    if discoveries is not None:
        verdict += (
            f" The discovery list, which controls the false discovery rate, has {discoveries:,}."
        )
    if size < total:
        verdict += f" Shares are from a random {size:,} of the {total:,} triplets."
    one_by_one = answer(alone, ("directional",), "null", "they agree on an effect")
    if "beta_pos" not in pooled:
        return Story(verdict, [Facet(QUESTIONS[0], one_by_one)])
    answers = (
        one_by_one,
        answer(pooled, ("beta_pos", "beta_neg"), "beta_null", "it matters", "it does not"),
        answer(pooled, ("val_pos", "val_neg"), "val_null", "they all agree on an effect"),
        answer(pooled, ("new_pos", "new_neg"), "new_null", "it would agree on an effect"),
    )
    return Story(verdict, [Facet(*pair) for pair in zip(QUESTIONS, answers, strict=True)])


def _methods(
    batch: "BatchReplicabilityEstimator", analysis: str, total: int, eps: str, listed: bool
) -> str:
    enough = (
        "a majority of its usable studies" if batch.k is None else f"at least {batch.k} studies"
    )
    mixture = (
        "a mixture prior over no effect, multivariate normal effects and effects in subsets of the "
        "studies, learned from the triplets by marginal likelihood"
    )
    if analysis == "mixture":
        model = f"The probabilities are those of the posterior under {mixture}."
        the_list = "The discovery list used their q-values."
    else:
        source = (
            "set by us where stated, and otherwise scaled from each triplet's data"
            if isinstance(batch.priors, Priors)
            else "learned from the triplets by empirical Bayes"
        )
        model = f"We fitted a Student-t hierarchical model to each effect. Priors were {source}."
        the_list = f"The discovery list used q-values under {mixture}."
    uses_stan = batch.engine == "stan" and analysis == "hierarchical"
    sentences = [
        f"We assessed the replicability of {total:,} effects with the Bayesian framework of "
        "Alongi, Altoè and Parmigiani (2026).",
        f"The threshold of practical relevance was {eps}, and an effect replicated if {enough} "
        "passed it in one direction.",
        model,
        correlation_note(batch.error_correlation_, batch._fitted().correlation_source),
        *([the_list] if listed else []),
        f"Each probability has a Monte Carlo standard error of at most {batch.mcse:g}.",
        software("stan" if uses_stan else "native", batch.random_state),
    ]
    return " ".join(sentences)
