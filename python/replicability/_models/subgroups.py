"""Each level of a subgroup column is fitted alone, so that the levels can be compared."""

from collections.abc import Hashable
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from replicability._data import columns
from replicability._data.prior_table import resolve
from replicability._data.studies import Studies
from replicability._engines.many import Sampler
from replicability._engines.problems import Problems
from replicability._engines.sampling import sample_until_precise
from replicability._models.one_fit import OneFit
from replicability._models.replications import claimant
from replicability._models.verdict import Sampled
from replicability._utils.errors import InputError
from replicability._utils.messages import listing, quoted
from replicability._utils.types import Floats

MOST_LEVELS = 20
"""Every two levels are compared. A column with more is a measurement, or names the studies."""


@dataclass(frozen=True)
class Level:
    name: Hashable
    studies: Studies
    """These are the level's usable studies."""
    original: Hashable
    """It is None unless the original is among them."""
    sampled: Sampled | None
    """The fit lacks the original. A level with under two usable studies has none."""


@dataclass(frozen=True)
class Contrast:
    """A contrast is the first level's generative effect less the second's."""

    first: Hashable
    second: Hashable
    draws: Floats


def read_subgroups(X: Any, study: Any, subgroup: Hashable) -> "pd.Series[Any]":
    """Each study that has a level is listed with it. The name is the column's."""
    table = columns.as_frame(X)
    column = table.iloc[:, columns.locate(table, subgroup, "subgroup")]
    own = columns.study_labels(table, study)
    (owner, labels), (level, names) = columns.labels(own), columns.labels(column)
    pairs = pd.DataFrame({"owner": owner, "level": level})[(owner >= 0) & (level >= 0)]
    pairs = pairs.drop_duplicates()
    if len(again := pairs[pairs["owner"].duplicated()]):
        raise InputError(
            f"Study {quoted(labels[again['owner'].iloc[0]])} is in more than one subgroup "
            f"({columns.place(column, again.index[0])}). A subgroup column describes whole "
            "studies: give all rows of a study the same level."
        )
    if not 2 <= len(names) <= MOST_LEVELS:
        raise InputError(
            f"The subgroup column {quoted(column.name)} has {len(names):,} levels "
            f"({listing(names, 5)}). Choose a column with 2 to {MOST_LEVELS}."
        )
    levels = names[pairs["level"]].to_numpy(dtype=object)
    return pd.Series(levels, labels[pairs["owner"]], dtype=object, name=column.name)


def fit_levels(
    fit: OneFit, thresholds: Floats, sampler: Sampler, original: Hashable
) -> list[Level]:
    """The levels come in order of first appearance. Each scales its unset priors for itself."""
    if fit.subgroups is None:
        raise InputError("This fit has no subgroups. Name their column with subgroup=, and refit.")
    if fit.studies.correlation is not None:
        _require_separate_errors(fit, fit.subgroups)
    is_original = np.arange(fit.study_count) == claimant(fit.studies, original)
    levels = []
    for number, name in enumerate(fit.subgroups.unique()):
        members = fit.subgroups.index[fit.subgroups == name]
        is_member = fit.studies.labels.isin(members)[fit.studies.study]
        # Each level has a seed of its own, so that their draws are independent.
        every = fit.copies(range(number, number + 1))
        sampled = None
        if is_member.sum() > 1:
            studies = every.take(is_member & ~is_original)
            problem = Problems.of(studies, resolve(fit.given_priors, studies), sampler.seed)
            engine = sampler.engine if len(studies.study) > 1 else "native"
            posterior = sample_until_precise(
                problem, thresholds, sampler.mcse, engine, sampler.threads
            )
            sampled = Sampled(studies, posterior.draws, posterior.status)
        own_original = original if is_original[is_member].any() else None
        levels.append(Level(name, every.take(is_member), own_original, sampled))
    return levels


def contrasts(levels: list[Level]) -> list[Contrast]:
    """The levels rest on different studies, so any pairing of their draws is a joint draw."""
    betas = {one.name: one.sampled.draws["beta"].ravel() for one in levels if one.sampled}
    found = []
    for first, second in combinations(betas, 2):
        size = max(len(betas[first]), len(betas[second]))
        draws = np.resize(betas[first], size) - np.resize(betas[second], size)
        found.append(Contrast(first, second, draws))
    return found


def _require_separate_errors(fit: OneFit, subgroups: "pd.Series[Any]") -> None:
    own = fit.studies.study
    level, _ = pd.factorize(subgroups.reindex(fit.studies.labels[own]))
    across = (level[:, None] != level) & (level[:, None] >= 0) & (level >= 0)
    if np.asarray(fit.studies.correlation)[np.ix_(own, own)][across].any():
        raise InputError(
            "Studies in different subgroups have correlated errors, so the subgroups cannot be "
            "compared as independent. Leave out the subgroups or those correlations."
        )
