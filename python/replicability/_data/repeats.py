"""Rows that share a person or a cluster are not taken as independent where a column shows it."""

import re
from collections.abc import Collection, Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from replicability._data import columns
from replicability._data.reductions.groups import Basis, Groups, sorted_cells
from replicability._utils.allow import refuse
from replicability._utils.messages import quoted
from replicability._utils.types import Floats, Ints

_NUMBER = "(id|no|nr|num|number|code)?"
PERSON = re.compile(
    "(person|participant|subject|subj|sub|individual|patient|respondent|response|worker|user|"
    f"student|pupil|child|animal|mouse|donor|pair|twin|dyad|couple|pp|ppt|vp){_NUMBER}|"
    "(p|s|i|u|case|record|prolific|prolificp|usubj|unique)?id"
)
CLUSTER = re.compile(
    "(cluster|classroom|class|teacher|school|family|household|litter|cage|village|clinic|ward|"
    f"team|therapist){_NUMBER}"
)
SAMPLED_ROWS = 50_000
"""Whole studies of about so many rows in all show whether ids repeat."""
ALIKE = {"pair": 0.05, "cluster": 0.01}
"""Rows of one id must be alike at this level. Numbers that only restart in each arm do no harm."""


def design_of(name: Hashable) -> str | None:
    """The result is the setting that a column of this name would be given to."""
    letters = re.sub(r"[\W_]", "", str(name)).casefold()
    return (
        "pair" if PERSON.fullmatch(letters) else "cluster" if CLUSTER.fullmatch(letters) else None
    )


def id_columns(names: Iterable[str], used: Iterable[Hashable]) -> list[str]:
    """A file's reader adds these to the columns that are `used`, for `check_repeats` to see."""
    folded = pd.Series({name: name.casefold() for name in names if design_of(name)}, dtype=object)
    is_doubled = pd.Series(list(names), dtype=object).value_counts().reindex(folded.index) > 1
    is_used = folded.isin([str(name).casefold() for name in used])
    return list(folded.index[~(is_doubled | is_used)])


def check_repeats(
    unused: Iterable["pd.Series[Any]"], entry: Ints, y: Floats, x: Floats, allow: Collection[str]
) -> None:
    """A one-way analysis of variance asks whether the residuals of one id are alike."""
    for column in unused:
        if (setting := design_of(column.name)) is None:
            continue
        last = np.searchsorted(np.cumsum(np.bincount(entry + 1)[1:]), SAMPLED_ROWS)
        rows = np.flatnonzero((entry >= 0) & (entry <= last) & ~np.isnan(y + x))
        ids, names = columns.labels(column.iloc[rows])
        rows, ids = rows[ids >= 0], ids[ids >= 0]
        order, groups = sorted_cells(entry[rows], ids)
        rows, ids = rows[order], ids[order]
        if len(groups) == len(rows):
            continue
        # In the typical id, a pair has both arms and a cluster one.
        spans_arms = groups.varies(x[rows])[groups.sizes > 1].mean() > 0.5
        # Where each cluster has both arms, ignoring the clusters overstates no precision.
        if setting == "cluster" and spans_arms:
            continue
        if _p_alike(entry[rows], groups, y[rows], x[rows]) < ALIKE[setting]:
            setting = "pair" if spans_arms else "cluster"
            first = groups.starts[groups.sizes.argmax()]
            refuse(
                "repeated-ids",
                allow,
                f"Ids repeat within a study, as {quoted(names[ids[first]])} does in "
                f"{columns.place(column, rows[first + 1])}, and rows that share one are alike. "
                f"Taken as independent, they give wrong intervals. Add --{setting} {column.name} "
                f"(in Python, {setting}={quoted(column.name)}).",
            )


def _p_alike(entry: Ints, ids: Groups, y: Floats, x: Floats) -> float:
    """The F test compares each study's regression with one that has an intercept for each id."""
    entries = Groups.of(entry, 0)
    plain = Basis(entries, [np.ones(len(y)), x])
    varying = ids.centred(x) * ids.to_rows(ids.varies(x))
    within = Basis(entries, [varying])
    total, residual = plain.residual(y), within.residual(ids.centred(y))
    df = len(y) - len(ids) - within.rank.sum()
    gained_df = len(y) - plain.rank.sum() - df
    if min(df, gained_df) < 1 or not total.any():
        return 1.0
    left = min(residual @ residual / (total @ total), 1)
    return float(special.betainc(df / 2, gained_df / 2, left))
