"""This is the report on a batch."""

from collections.abc import Hashable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from replicability import plots
from replicability._data.sources import Reduced, as_list
from replicability._mixture.discovery import check_fdr
from replicability._models.batch_lists import PROBABILITY, list_columns, list_counts
from replicability._models.batch_pass import Pass
from replicability._models.digest import PROBABLE
from replicability._models.explain import batch_measure, find_each
from replicability._models.gene_list import DEFAULT_FDR, lead_ids
from replicability._models.one_effect import OneEffect
from replicability._utils.errors import InputError
from replicability._utils.messages import SURE
from replicability._wording.answers import Story
from replicability._wording.explanation import allele_note, explain, first_verdict
from replicability.plots._digest import pattern_bars, sharing_size
from replicability.plots._forest import forest_size
from replicability.plots._style import SIZE, tall
from replicability.report import _listing as listing
from replicability.report._batch_methods import methods, notes
from replicability.report._few import few_report
from replicability.report._findings import Findings
from replicability.report._page import Picture, Section, picture, prior_rows, render

if TYPE_CHECKING:
    from replicability import BatchReplicabilityEstimator

FOREST_ROWS = 60
"""The forest plots together have about this many rows."""
LEAST_FORESTS, MOST_FORESTS = 3, 5
MOST_NAMED = 3
EFFECT = "effect_mean_"
"""In a list by gene, these columns go on with the name of a study."""


def batch_report(
    batch: "BatchReplicabilityEstimator",
    X: Any,
    y: Any = None,
    title: str | None = None,
    counts: Mapping[str, int] | None = None,
    measure: str | None = None,
    *,
    fdr: float | None = DEFAULT_FDR,
    by: Hashable | Sequence[Hashable] = None,
) -> str:
    """The page comes as HTML. Its counts are of all triplets, and it names the best.

    Parameters
    ----------
    batch : a fitted BatchReplicabilityEstimator
        With one eps and one k. Under 100 effects get one table of estimates and verdicts.
    X, y : as for its `probabilities`
    title : str, optional
    counts : dict, optional
        Further counts of what was read, by name.
    measure : str, optional
        As in `ReplicabilityEstimator`, for effects on their natural scale.
    fdr : float or None
        The rate of the discovery list, which a batch has if it has a mixture. None leaves it out.
    by : column, optional
        The report is then about genes, as in `discoveries`.
    """
    keys = as_list(by)
    batch = batch._keyed_by(keys, X)
    reduced = batch._checked(X, y)
    scoring = Pass(batch, reduced, [batch.analysis], digested=True)
    is_listed = keys or (fdr is not None and batch._fitted().has_mixture)
    fdr = check_fdr(fdr) if is_listed else None
    listed = {} if fdr is None else list_columns(scoring.mixture_probabilities(), fdr)
    digest = scoring.digest() if fdr is None else scoring.digest_by(keys, fdr)
    read = reduced.counts | reduced.omissions() | dict(counts or {})
    found = Findings(
        batch=batch,
        digest=digest,
        find=partial(find_each, reduced),
        counts=read | scoring.counts | list_counts(listed),
        measure=batch_measure(batch, reduced, measure),
        fdr=fdr,
        was_fitted_here=False,
    )
    return report_of(found, title)


def report_of(found: Findings, title: str | None = None) -> str:
    digest = found.digest
    noun = "effect" if found.groups is None else found.group_noun
    title = f"Which {noun}s replicate?" if title is None else title
    if found.is_few and digest.analysis != "mixture" and found.groups is None:
        return few_report(found, title)
    has_priors = digest.analysis in ("hierarchical", "prior")
    return render(
        _stories(found),
        found.eps_label(1),
        title=title,
        warning=found.warning,
        listing=_listing(found),
        sections=[*_patterns(found), *_over_eps(found), *_forests(found)],
        notes=notes(found),
        tables={"Priors": prior_rows(found.batch.priors_, found.noun)} if has_priors else {},
        methods=methods(found),
    )


def _stories(found: Findings) -> dict[str, Story]:
    """Each stop of the slider has a headline. Only the chosen eps has a list that was written."""
    digest, groups = found.digest, found.groups
    if groups is None:
        noun, total, ids = found.noun, digest.total, digest.top.index
        sure, listed = int(digest.patterns["sure"]["shared"]), found.discoveries
    else:
        noun, total, ids = found.group_noun, len(groups), groups.index
        sure, listed = int((groups[PROBABILITY] >= SURE).sum()), int(groups["discovery"].sum())
    whole, table = f"the {total:,} {noun}s", digest.over_eps(found.fdr or DEFAULT_FDR)

    stories = {}
    for step in table.index if len(table) else [1.0]:
        count = sure if step == 1 else table["sure"][step]
        sentences = [
            f"The effect replicates, with probability at least {SURE:.0%}, in {count:,} of {whole}."
        ]
        if listed is not None and step == 1:
            sentences.insert(0, _headline(listed, whole, found.rate, ids))
        elif listed is not None and "discoveries" in table:
            length = table["discoveries"][step]
            sentences.insert(0, f"About {length:,} {noun}s would be discoveries at {found.rate}.")
        caveat = " ".join([found.criterion(step), *_terms(found)])
        stories[found.eps_label(step)] = Story(" ".join(sentences), [], caveat)
    return stories


def _headline(count: int, whole: str, rate: str, ids: pd.Index) -> str:
    if count == 0:
        return f"None of {whole} is a discovery at {rate}."
    named = ", ".join(map(listing.name_of, ids[: min(count, MOST_NAMED)]))
    are = "is a discovery" if count == 1 else "are discoveries"
    lead = ": " if count <= MOST_NAMED else ", led by "
    return f"{count:,} of {whole} {are} at {rate}{lead}{named}."


def _terms(found: Findings) -> list[str]:
    """The error rate holds for what was counted, and for the prior as it was learned."""
    if found.fdr is None:
        return []
    prior = f"The prior was learned {found.learned_from}."
    if found.groups is not None:
        group = found.group_noun
        return [f"A {group} does if one of its triplets does, and the rate counts {group}s.", prior]
    if found.is_few:
        return [prior]
    return ["The rate counts triplets: among the genes that they name, more may be false.", prior]


def _listing(found: Findings) -> listing.Listing:
    digest, groups = found.digest, found.groups
    if groups is None:
        return listing.of_triplets(digest, found.scale, found.noun, found.discoveries)
    effects = groups.filter(regex=f"^{EFFECT}").rename(
        columns=lambda name: name.removeprefix(EFFECT)
    )
    return listing.of_groups(groups, effects, found.scale, digest.eps, found.group_noun)


def _patterns(found: Findings) -> list[Section]:
    digest, noun = found.digest, found.noun
    sure, expected = digest.patterns["sure"], digest.patterns["expected"]
    text = (
        f"With probability at least {SURE:.0%}, the effect is shared by {found.enough} in "
        f"{sure['shared']:,} {noun}s, and specific to one study in {sure['specific']:,}. "
        f"Two studies have opposite effects in {sure['opposite']:,}. "
        "With those that are too weak to name, the expected numbers are "
        f"{expected['shared']:,.0f}, {expected['specific']:,.0f} and {expected['opposite']:,.0f}."
    )
    pictures = [
        picture(
            f"The {noun}s of each pattern with probability at least {SURE:.0%}, and in brackets "
            f"{PROBABLE:.0%}. An effect can be both shared and opposite.",
            partial(plots.patterns, digest),
            tall(len(pattern_bars(digest))),
        )
    ]
    if digest.sharing is not None:
        caption = (
            "Of the effects that pass eps in the row's study, the expected share that pass it with "
            "the same sign in the column's. Studies that share most stand together."
        )
        size = sharing_size(len(digest.sharing))
        pictures.append(picture(caption, partial(plots.sharing, digest), size))
    return [Section("Shared, specific and opposite effects", text, pictures)]


def _over_eps(found: Findings) -> list[Section]:
    if found.digest.ladder is None:
        return []
    noun = found.noun if found.groups is None else found.group_noun
    caption = f"How the number of {noun}s that replicate depends on eps."
    draw = partial(plots.discovery_curve, found.digest, fdr=found.fdr, measure=found.measure)
    return [Section("Other values of eps", "", [picture(caption, draw, (SIZE[0], 3.0))])]


def _forests(found: Findings) -> list[Section]:
    count = int(np.clip(FOREST_ROWS // len(found.digest.specific_to), LEAST_FORESTS, MOST_FORESTS))
    if found.groups is None:
        ids = found.digest.top.index[:count]
    else:
        ids = lead_ids(found.groups.dropna(subset="lead")[:count], found.digest.top.index.names)
    pictures = [one for data in found.find(ids) for one in _forest(found, data)]
    text = (
        "Each study has its own estimate and 95% interval in black, and its effect after shrinkage "
        "in blue. Effects in the grey band are too small to matter."
    )
    heading = "The first in full"
    if found.groups is not None:
        heading = "The first leads in full"
        text += " Each lead is scored here on its own, as in its row of the results."
    return [Section(heading, text, pictures)] if pictures else []


def _forest(found: Findings, data: Reduced) -> list[Picture]:
    """A triplet with too few studies has none."""
    batch = found.batch._on_native()
    try:
        model: Any = explain(batch, data, found.digest.analysis, found.measure, OneEffect)
        verdict = first_verdict(model)
    except InputError:
        return []
    name = listing.name_of(data.studies.triplets[0])
    caption = " ".join([str(verdict), *allele_note(data)])
    return [picture(caption, partial(plots.forest, model), forest_size(model), name)]
