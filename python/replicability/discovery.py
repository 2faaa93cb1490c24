"""The discovery list: a learned mixture prior, and q-values from its posterior.

The hierarchical probabilities cannot be cut for a false discovery rate, because one strong study
lifts the others. Here the prior knows that effects may belong to some studies only. It is stated in
each triplet's own unit, its median standard error.
"""

from dataclasses import dataclass, replace
from itertools import product
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
import scipy
import xarray as xr
from scipy import special

from replicability import _core
from replicability.engines import many
from replicability.engines.problems import Problems
from replicability.priors import NUMBERS, PriorTable
from replicability.reduced import arrange, from_estimates
from replicability.settings import Floats, Ints, listing
from replicability.studies import Studies, stable_keys

MOST_TRIPLETS = 20_000
LEAST_TRIPLETS = 100
MAX_LABELS = 100
MOST_ENUMERATED = 10
"""Up to this many studies, every subset and every split into opposite signs is a pattern."""
LEARNED_PATTERNS = 100
NULL_PSEUDOCOUNT = 10
SCALES = 8


@dataclass(frozen=True)
class Components:
    """Study effects are amplitude * pattern + own parts. A class shares one weight equally."""

    patterns: Floats
    """(pattern, label)"""
    table: Floats
    """Columns: own SD, pattern, amplitude SD, class, log weight."""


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
    scaled = replace(studies, estimate=studies.estimate / own, se=studies.se / own, has_rows=False)
    return scaled, unit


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
        signs = np.array([(1, *rest) for rest in product((1, -1), repeat=count - 1)])[1:]
        subsets = np.array([s for s in product((1, 0), repeat=count) if 1 < sum(s) < count])
        subsets = subsets.reshape(-1, count)
        rest = np.vstack([subsets, signs])
        group = np.append(subsets.sum(axis=1), count + abs(signs.sum(axis=1)))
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


def learn_mixture(sample: xr.Dataset, correlation: Floats | None, threads: int) -> xr.Dataset:
    """The components that have weight. The weights maximise the marginal likelihood."""
    estimate, se = sample["estimate"].to_numpy(), sample["se"].to_numpy()
    patterns, groups = _patterns(estimate / se)
    largest = np.clip(np.nanmax(abs(estimate), where=se < 3, initial=0), 8, 1e6)
    scales = np.geomspace(0.5, largest, max(SCALES, int(np.log2(largest)) + 2))
    with_zero, sizes = np.append(0, scales), np.bincount(groups)
    shared = [(own, 0, sd, i, 0.0) for i, (own, sd) in enumerate(product(with_zero, with_zero))]
    partial = [
        (0.0, pattern, sd, len(shared) + (group - 1) * len(scales) + i, -np.log(sizes[group]))
        for pattern, group in enumerate(groups)
        for i, sd in enumerate(scales)
        if pattern > 0
    ]
    table = np.array(sorted(shared + partial))

    triplet, study = np.nonzero(~np.isnan(estimate))
    entry, layout = arrange(triplet, study, pd.RangeIndex(len(estimate)), sample.indexes["study"])
    order = np.argsort(entry)
    studies = from_estimates(estimate[triplet, study][order], se[triplet, study][order], layout)
    problems = Problems.of(replace(studies, correlation=correlation), _no_priors(studies), 0)
    masses = _core.class_masses(problems, Components(patterns, table), threads).reshape(len(se), -1)
    weight = _weights(masses[np.isfinite(masses).all(axis=1)])[table[:, 3].astype(int)] * np.exp(
        table[:, 4]
    )

    # Every class of shared effects keeps a trace, for triplets unlike any that were seen.
    weight = np.where(table[:, 1] == 0, np.maximum(weight, 1e-9), weight)
    kept = weight > 0
    used, pattern = np.unique(table[kept, 1].astype(int), return_inverse=True)
    columns = {
        "own_sd": table[kept, 0],
        "pattern": pattern,
        "amplitude_sd": table[kept, 2],
        "weight": weight[kept],
    }
    variables: dict[str, Any] = {name: ("component", values) for name, values in columns.items()}
    return xr.Dataset(
        variables | {"patterns": (("kind", "study"), patterns[used])}, {"study": sample["study"]}
    )


def _weights(masses: Floats) -> Floats:
    """Class 0 is the null, which gets pseudocounts, so that doubt counts against a discovery.

    With the sum of the weights added to the objective, its optimum has them sum to 1 unaided.
    """
    masses = masses / masses.sum(axis=1, keepdims=True)
    total, floor = len(masses) + NULL_PSEUDOCOUNT, 1e-12

    def objective(weights: Floats) -> tuple[float, Floats]:
        density, null = masses @ weights + floor, weights[0] + floor
        gradient = total - (1 / density) @ masses
        gradient[0] -= NULL_PSEUDOCOUNT / null
        return total * weights.sum() - np.log(density).sum() - NULL_PSEUDOCOUNT * np.log(
            null
        ), gradient

    weights = np.full(masses.shape[1], 1 / masses.shape[1])
    for _ in range(50):
        weights *= 1 - objective(weights)[1] / total
    # In these units each weight's curvature is about 1, which L-BFGS needs.
    unit = 1 / np.sqrt(np.square(masses / (masses @ weights)[:, None]).sum(axis=0) + total)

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


def _no_priors(studies: Studies) -> PriorTable:
    return PriorTable(np.ones((len(studies.triplets), len(NUMBERS))), centred=True)


def mixture_scores(
    mixture: xr.Dataset, studies: Studies, eps: Floats, k: Ints, sampler: many.Sampler
) -> Floats:
    """Each triplet's `directional` under the mixture; NaN if it has fewer than k studies."""
    known = mixture.indexes["study"].get_indexer(studies.labels)
    if (known < 0).any():
        raise ValueError(
            f"The discovery prior was learned without {listing(studies.labels[known < 0])}. "
            "Fit on triplets that include every study."
        )
    columns = [mixture[name] for name in ("own_sd", "pattern", "amplitude_sd")]
    table = np.column_stack([*columns, np.zeros(len(columns[0])), np.log(mixture["weight"])])
    components = Components(mixture["patterns"].to_numpy()[:, known], table)
    scaled, unit = _standardised(studies)
    found = many.score(scaled, _no_priors(scaled), eps / unit, k, components, sampler).shares.value
    return np.asarray(np.maximum(found["pos"], found["neg"])[:, 0])


def check_fdr(fdr: Any) -> float:
    if not isinstance(fdr, Real) or not 0 < float(fdr) < 1:
        raise ValueError(f"fdr must lie strictly between 0 and 1, such as 0.05, not {fdr!r}.")
    return float(fdr)


def discovery_columns(probability: Floats, fdr: float) -> dict[str, Any]:
    """A q-value is the mean chance of error down to a triplet's rank; ties share the last."""
    defined = ~np.isnan(probability)
    error, rank, ties = np.unique(1 - probability[defined], return_inverse=True, return_counts=True)
    q = np.full(len(probability), np.nan)
    q[defined] = (np.cumsum(error * ties) / np.cumsum(ties))[rank]
    return {"mixture_probability": probability, "q_value": q, "discovery": q <= fdr}
