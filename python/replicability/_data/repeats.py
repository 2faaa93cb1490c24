"""Rows that share a person or a cluster are not taken as independent where a column shows it."""

import re
import shlex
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
    "(person|participant|subject|subj|sub|individual|patient|respondent|worker|user|"
    f"student|pupil|child|animal|mouse|donor|pair|twin|dyad|couple|pp|ppt|vp){_NUMBER}|"
    "(p|s|i|u|case|record|response|prolific|prolificp|usubj|unique)?id"
)
CLUSTER = re.compile(
    "(cluster|classroom|class|teacher|school|family|household|litter|cage|village|clinic|ward|"
    f"team|therapist){_NUMBER}"
)
SAMPLED_ROWS = 50_000
"""Whole studies of about so many rows in all show whether ids repeat."""
RELATED = 0.01
"""Where ids may only restart in each arm, their rows must be related at this two-sided level."""
FLAG_VALUES = 2
"""A column such as `student` with no more values than this says yes or no, and holds no ids."""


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
    unused: Iterable[pd.Series[Any]],
    entry: Ints,
    y: Floats,
    x: Floats | None,
    allow: Collection[str],
) -> str | None:
    """Ids that tie rows together are an error. The result names a column of other repeats."""
    candidates = [column for column in unused if design_of(column.name)]
    if not candidates:
        return None
    last = np.searchsorted(np.cumsum(np.bincount(entry + 1)[1:]), SAMPLED_ROWS)
    arm = np.zeros(len(y)) if x is None else x
    sampled = np.flatnonzero((entry >= 0) & (entry <= last) & ~np.isnan(y + arm))
    ignored = None
    for column in candidates:
        is_person = design_of(column.name) == "pair"
        ids, names = columns.labels(column.iloc[sampled])
        rows, ids = sampled[ids >= 0], ids[ids >= 0]
        order, groups = sorted_cells(entry[rows], ids)
        rows, ids = rows[order], ids[order]
        if len(groups) == len(rows) or (is_person and len(names) <= FLAG_VALUES):
            continue
        # In the typical id, a pair has both arms and a cluster one.
        spans_arms = groups.varies(arm[rows])[groups.sizes > 1].mean() > 0.5
        # Where each cluster has both arms, ignoring the clusters overstates no precision.
        if spans_arms and not is_person:
            continue
        p = _p_related(entry[rows], groups, y[rows], arm[rows])
        if p is None:
            continue
        # Numbers that restart in each arm, or a few slips, do not repeat in most rows of one arm.
        in_one_arm = pd.MultiIndex.from_arrays([groups.codes, arm[rows]]).duplicated(keep=False)
        is_plain = in_one_arm.mean() > 0.5 and (is_person or x is not None)
        if is_plain or p < RELATED:
            setting = "pair" if spans_arms or (is_person and x is None) else "cluster"
            first = groups.starts[groups.sizes.argmax()]
            refuse(
                "repeated-ids",
                allow,
                f"Ids repeat within a study, as {quoted(names[ids[first]])} does in "
                f"{columns.place(column, rows[first + 1])}. Taken as independent, rows that share "
                f"one give wrong intervals. Add --{setting} {shlex.quote(str(column.name))} "
                f"(in Python, {setting}={quoted(column.name)}).",
            )
        ignored = ignored or str(column.name)
    return ignored


def _p_related(entry: Ints, ids: Groups, y: Floats, x: Floats) -> float | None:
    """The F test compares each study's regression with one that has an intercept for each id.

    There is none where the ids only restate the study or the arm.
    """
    entries = Groups.of(entry, 0)
    plain = Basis(entries, [np.ones(len(y)), x])
    varying = ids.centred(x) * ids.to_rows(ids.varies(x))
    within = Basis(entries, [varying])
    total, residual = plain.residual(y), within.residual(ids.centred(y))
    df = len(y) - len(ids) - within.rank.sum()
    gained_df = len(y) - plain.rank.sum() - df
    if min(df, gained_df) < 1 or not total.any():
        return None
    left = min(float(residual @ residual / (total @ total)), 1.0)
    alike = float(special.betainc(df / 2, gained_df / 2, left))
    return 2 * min(alike, 1 - alike)
