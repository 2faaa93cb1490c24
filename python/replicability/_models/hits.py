"""Priors are not learned from selected hits as if they were all the tests."""

from collections.abc import Hashable

import numpy as np
import pandas as pd

from replicability._data.studies import Studies, positions_by_text
from replicability._mixture import selection
from replicability._mixture.selection import Edge
from replicability._models.batch_request import Request
from replicability._utils.errors import InputError
from replicability._utils.messages import listing, quoted, suggestion

CLEARER = 1.25
"""Another statistic explains the selection if its edge has this many times the study's deviance."""
LEARN_FROM = (
    "learn the priors from unselected tests, such as a random 20,000 (--learn-from FILE; in "
    "Python, fit on those and score the hits)"
)


def objection(studies: Studies, request: Request, selected_in: Hashable) -> str | None:
    """The result says why the usable `studies` cannot teach a prior, if selection is the cause."""
    edges = selection.find_edges(studies)
    if selected_in is not None:
        label = studies.labels[find(selected_in, studies.labels)]
        own = max((e.deviance for e in edges if e.statistic.study == label), default=0)
        edges = [edge for edge in edges if edge.deviance > CLEARER * own]
    by_eps = request.eps.reshape(len(request.eps), -1).T
    if not (edges and any(edges[0].changes_answers(eps) for eps in by_eps)):
        return None
    finding = (
        f"These look like selected hits: {_describe(edges[0])}, and noise would have blurred that "
        "edge. Priors learned from hits alone turn noise into discoveries."
    )
    if selected_in is not None:
        return (
            f"{finding} They were not selected in {quoted(selected_in)} alone, so selected_in "
            f"cannot correct for it. Instead, {LEARN_FROM}."
        )
    study = edges[0].statistic.study
    name = "STUDY" if study is None else str(study)
    return (
        f"{finding} Either {LEARN_FROM}, or, if one study alone chose them, name it "
        f"(--selected-in {name}; in Python, selected_in={name!r})."
    )


def with_study(studies: Studies, selected_in: Hashable) -> Studies:
    """A triplet that lacks the study was chosen by another rule, and teaches nothing."""
    has_it = studies.triplet[studies.study == find(selected_in, studies.labels)]
    return studies.select(np.asarray(has_it))


def find(selected_in: Hashable, labels: pd.Index) -> int:
    (position,) = positions_by_text(pd.Index([selected_in], tupleize_cols=False), labels)
    if position < 0:
        raise InputError(
            f"selected_in is {quoted(selected_in)}, which is no study that the batch can learn "
            f"from.{suggestion(selected_in, labels)} Choose from {listing(labels)}."
        )
    return int(position)


def require_shared_study(labels: pd.Index, learned_on: pd.Index) -> None:
    """Priors that know none of the studies most likely name them in another way."""
    if (positions_by_text(labels, learned_on) < 0).all():
        raise InputError(
            f"The priors were learned from the studies {listing(learned_on)}, and the data have "
            f"{listing(labels)}. Give the studies the same names in both."
        )


def _describe(edge: Edge) -> str:
    statistic = edge.statistic
    where = "" if statistic.study is None else f" in study {quoted(statistic.study)}"
    share = "none" if edge.share_below == 0 else f"only {edge.share_below:.1%}"
    return f"{share} of them have a {statistic.name} below {edge.place:.1f}{where}"
