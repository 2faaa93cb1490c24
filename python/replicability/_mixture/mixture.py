"""The discovery list's mixture prior: learning it, and each triplet's probability under it.

The hierarchical probabilities cannot be cut for a false discovery rate, because one strong study
lifts the others. Here the prior knows that effects may belong to some studies only. It is stated in
each triplet's own unit, its median standard error.
"""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import scipy
import xarray as xr
from scipy import special

from replicability import _core
from replicability._data.prior_table import PriorTable
from replicability._data.sources import arrange, from_estimates
from replicability._data.studies import Studies, stable_keys
from replicability._engines import many
from replicability._engines.problems import Problems
from replicability._utils.errors import InputError
from replicability._utils.messages import listing
from replicability._utils.types import Floats, Ints
from replicability.priors import NUMBERS

MOST_TRIPLETS = 20_000
LEAST_TRIPLETS = 100
MAX_LABELS = 100
MOST_ENUMERATED = 10
"""Up to this many studies, every split into opposite signs is a pattern."""
LEARNED_PATTERNS = 100
NULL_PSEUDOCOUNT = 10
SCALES = 8
WIDEST = 1e6
"""The largest SD of an effect or an error, in a triplet's unit."""
SLAB_SPREADS = (0.1, 0.2, 0.3, 0.4)
"""The SD of the effects within a subset, over their mean."""
LEAST_SLAB_SD = 0.4
"""Data hardly tell this from less, and less would take it for granted that all pass eps alike."""
LEAST_SLAB_STEP = 0.15
SIZE_PENALTY = 0.2
"""What each study in a subset costs, in log likelihood for each triplet."""
TRACE = 1e-9
"""The least weight of shared effects and of subsets, for triplets unlike any that were seen."""
FLOOR = 1e-12
"""Added to densities, so that none is zero."""


@dataclass(frozen=True)
class Components:
    """Study effects are amplitude * pattern + own parts. A class shares one weight equally."""

    patterns: Floats
    """(pattern, label)"""
    table: Floats
    """Columns: own SD, pattern, amplitude SD, class, log weight."""
    slabs: Floats
    """(slab, [mean, SD]) of the effects of the studies in an unknown subset."""
    kinds: Floats
    """(kind, slab). Each kind of effect is a distribution over the slabs."""
    subset_weights: Floats
    """(kind, size of the subset)"""


def _as_normal(studies: Studies) -> Floats:
    """Errors with which a normal gives each slope the p-value that Student's t gives it."""
    t = np.maximum(abs(studies.estimate / studies.se), 1e-3)
    z = -special.ndtri(np.maximum(special.stdtr(studies.df, -t), 1e-300))
    return np.asarray(studies.se * t / z)


def _standardised(studies: Studies) -> tuple[Studies, Floats]:
    if studies.has_rows:
        studies = replace(studies, se=_as_normal(studies))
    unit = np.ones(len(studies.triplets))
    for triplets, entries in studies.blocks():
        unit[triplets] = np.median(studies.se[entries], axis=1)
    own = unit[studies.triplet]
    # Beyond this range a study is as good as exact or absent, and single precision would overflow.
    own = np.maximum(own, studies.se / WIDEST)
    se = np.maximum(studies.se / own, 1 / WIDEST)
    return replace(studies, estimate=studies.estimate / own, se=se, has_rows=False), unit


def training_sample(studies: Studies) -> xr.Dataset | None:
    """All that the mixture is learned from, so that only those who want a list pay for it."""
    if len(studies.labels) > MAX_LABELS:
        return None
    sample, _ = _standardised(studies.sample(MOST_TRIPLETS))
    order, enough = np.argsort(stable_keys(studies.labels)), sample.counts >= 2
    if enough.sum() < LEAST_TRIPLETS:
        return None
    variables = {
        name: (("triplet", "study"), sample.by_label(getattr(sample, name))[enough][:, order])
        for name in ("estimate", "se")
    }
    return xr.Dataset(variables, {"study": studies.labels[order].to_numpy()})


def _patterns(z: Floats) -> tuple[Floats, Ints]:
    """All studies, each alone, and the rest; and their groups, within which weights are equal."""
    count = z.shape[1]
    if count <= MOST_ENUMERATED:
        # Subsets are left to the slabs: a pattern would take their effects to be identical.
        rest = np.array([(1, *signs) for signs in product((1, -1), repeat=count - 1)])[1:]
        group = abs(rest.sum(axis=1))
    else:
        strong = np.nan_to_num(z[np.nanmax(abs(z), axis=1) > 4])
        peak = np.take_along_axis(strong, abs(strong).argmax(axis=1)[:, None], axis=1)
        seen = np.rint(np.clip(1.25 * strong / peak, -1, 1)).astype(np.int8)
        seen = seen[(abs(seen).sum(axis=1) > 1) & (seen.sum(axis=1) < count)]
        seen *= np.take_along_axis(seen, (seen != 0).argmax(axis=1)[:, None], axis=1)
        rest, times = np.unique(seen, axis=0, return_counts=True)
        rest = rest[np.argsort(-times, kind="stable")[:LEARNED_PATTERNS]]
        group = np.arange(len(rest))
    patterns = np.vstack([np.ones(count), np.eye(count), rest])
    groups = np.append(np.arange(count + 1), count + 1 + np.unique(group, return_inverse=True)[1])
    return patterns, groups


def _table(groups: Ints, scales: Floats) -> Floats:
    """As `Components.table`."""
    with_zero, sizes = np.append(0, scales), np.bincount(groups)
    shared = [(own, 0, sd, i, 0.0) for i, (own, sd) in enumerate(product(with_zero, with_zero))]
    # A study far beyond any that was seen would otherwise pull the others along.
    shared.append((WIDEST, 0, 0.0, len(shared), 0.0))
    partial = [
        (0.0, pattern, sd, len(shared) + (group - 1) * len(scales) + i, -np.log(sizes[group]))
        for pattern, group in enumerate(groups)
        for i, sd in enumerate(scales)
        if pattern > 0
    ]
    return np.array(sorted(shared + partial))


def _slabs(scales: Floats) -> tuple[Floats, Floats]:
    """Slabs and kinds. A kind has a normal mean of one scale, on a grid that widens far from 0."""
    slabs, kinds = [], []
    for spread in SLAB_SPREADS:
        step = max(0.75 * spread, LEAST_SLAB_STEP)
        steps = np.arange(step / 2, np.arcsinh(1.5 * scales.max()), step)
        means = 2 * np.sinh(steps := np.append(steps, -steps))
        slabs.append(np.column_stack([means, np.hypot(spread * means, LEAST_SLAB_SD)]))
        weights = np.exp(-0.5 * (means / scales[:, None]) ** 2) * np.cosh(steps)
        kinds.append(weights / weights.sum(axis=1, keepdims=True))
    return np.vstack(slabs), scipy.linalg.block_diag(*kinds)


def learn_mixture(sample: xr.Dataset, correlation: Floats | None, threads: int) -> xr.Dataset:
    """The components that have weight. The weights maximise the marginal likelihood."""
    estimate, se = sample["estimate"].to_numpy(), sample["se"].to_numpy()
    patterns, groups = _patterns(estimate / se)
    largest = np.clip(np.nanmax(abs(estimate), where=se < 3, initial=0), 8, WIDEST)
    scales = np.geomspace(0.5, largest, max(SCALES, int(np.log2(largest)) + 2))
    table = _table(groups, scales)

    triplet, study = np.nonzero(~np.isnan(estimate))
    entry, layout = arrange(triplet, study, pd.RangeIndex(len(estimate)), sample.indexes["study"])
    order = np.argsort(entry)
    studies = from_estimates(estimate[triplet, study][order], se[triplet, study][order], layout)
    problems = Problems.of(replace(studies, correlation=correlation), _no_priors(studies), 0)
    slabs, kinds = _slabs(scales[::-2])
    # No effect at all is a class of its own, so a subset has at least one study.
    proper = np.tile(np.arange(estimate.shape[1] + 1.0) > 0, (len(kinds), 1)).astype(float)
    components = Components(patterns, table, slabs, kinds, proper)
    masses = _core.class_masses(problems, components, threads).reshape(len(se), -1)
    masses = masses[np.isfinite(masses).all(axis=1)]
    masses /= masses.sum(axis=1, keepdims=True)
    learned = _weights(masses)
    of_subsets = _favour_smaller(masses, learned, proper.shape)
    weight = learned[table[:, 3].astype(int)] * np.exp(table[:, 4])
    weight = np.where(table[:, 1] == 0, np.maximum(weight, TRACE), weight)
    kept = weight > 0
    used, pattern = np.unique(table[kept, 1].astype(int), return_inverse=True)
    columns = {
        "own_sd": table[kept, 0],
        "pattern": pattern,
        "amplitude_sd": table[kept, 2],
        "weight": weight[kept],
    }
    variables: dict[str, Any] = {name: ("component", values) for name, values in columns.items()}
    variables |= {
        "patterns": (("shape", "study"), patterns[used]),
        "slab_mean": ("slab", slabs[:, 0]),
        "slab_sd": ("slab", slabs[:, 1]),
        "slab_weight": (("kind", "slab"), kinds),
        "subset_weight": (("kind", "size"), np.maximum(of_subsets, TRACE) * proper),
    }
    return xr.Dataset(variables, {"study": sample["study"]})


def _weights(masses: Floats) -> Floats:
    """Class 0 is the null, which gets pseudocounts, so that doubt counts against a discovery.

    With the sum of the weights added to the objective, its optimum has them sum to 1 unaided.
    """
    total = len(masses) + NULL_PSEUDOCOUNT

    def objective(weights: Floats) -> tuple[float, Floats]:
        density, null = masses @ weights + FLOOR, weights[0] + FLOOR
        gradient = total - (1 / density) @ masses
        gradient[0] -= NULL_PSEUDOCOUNT / null
        return total * weights.sum() - np.log(density).sum() - NULL_PSEUDOCOUNT * np.log(
            null
        ), gradient

    weights = np.full(masses.shape[1], 1 / masses.shape[1])
    for _ in range(50):
        weights *= 1 - objective(weights)[1] / total
    # In these units each weight's curvature is about 1, which L-BFGS needs.
    curvature = np.einsum("ij,ij,i->j", masses, masses, (masses @ weights) ** -2.0)
    unit = 1 / np.sqrt(curvature + total)

    def scaled(x: Floats) -> tuple[float, Floats]:
        value, gradient = objective(x * unit)
        return value, gradient * unit

    bounds = scipy.optimize.Bounds(0, np.inf)
    found = scipy.optimize.minimize(
        scaled,
        weights / unit,
        jac=True,
        method="L-BFGS-B",
        bounds=bounds,
        options={"maxiter": 400, "ftol": 1e-9},
    )
    return np.asarray(found.x * unit / (found.x @ unit))


def _favour_smaller(masses: Floats, weights: Floats, shape: tuple[int, ...]) -> Floats:
    """The last weights, of (kind, size), shared out again among adjacent sizes.

    Among many studies, the likelihood hardly tells one size from the next, though k may lie between
    them. A penalty settles that against a discovery. Moving weight any further would fit a subset's
    triplets so badly that they passed for shared effects.
    """
    first = len(weights) - shape[0] * shape[1]
    density, subsets = masses @ weights + FLOOR, weights[first:].copy()
    seen = subsets.reshape(shape) * len(masses) > 0.1
    # The size below is a candidate too if any other kind has it.
    seen[:, :-1] |= seen[:, 1:] & seen[:, :-1].any(axis=0)
    used = np.flatnonzero(seen)
    # No run spans two kinds, since size 0 has no weight.
    for run in np.split(used, np.flatnonzero(np.diff(used) > 1) + 1):
        if len(run) > 1:
            own, split = masses[:, first + run], subsets[run]
            shares = own @ split / density
            own *= np.exp(-SIZE_PENALTY * np.arange(len(run)))
            split += split.mean() / 100
            for _ in range(50):
                split *= (shares / (own @ split + FLOOR)) @ own
                split *= subsets[run].sum() / split.sum()
            subsets[run] = split
    return subsets.reshape(shape)


def _no_priors(studies: Studies) -> PriorTable:
    return PriorTable(np.ones((len(studies.triplets), len(NUMBERS))), centred=True)


def mixture_scores(
    mixture: xr.Dataset, studies: Studies, eps: Floats, k: Ints, sampler: many.Sampler
) -> Floats:
    """Each triplet's `directional` under the mixture; NaN if it has fewer than k studies."""
    known = mixture.indexes["study"].get_indexer(studies.labels)
    if (known < 0).any():
        raise InputError(
            f"The discovery prior was learned without {listing(studies.labels[known < 0])}. "
            "Fit on triplets that include every study."
        )
    columns = [mixture[name] for name in ("own_sd", "pattern", "amplitude_sd")]
    table = np.column_stack([*columns, np.zeros(len(columns[0])), np.log(mixture["weight"])])
    components = Components(
        mixture["patterns"].to_numpy()[:, known],
        table,
        np.column_stack([mixture["slab_mean"], mixture["slab_sd"]]),
        mixture["slab_weight"].to_numpy(),
        mixture["subset_weight"].to_numpy(),
    )
    scaled, unit = _standardised(studies)
    found = many.score(scaled, _no_priors(scaled), eps / unit, k, components, sampler).shares.value
    return np.asarray(np.maximum(found["pos"], found["neg"])[:, 0])
