"""A batch saved in format 1 holds another mixture, or the sample from which that is solved.

Both are migrated here, so that such a batch keeps its answers. Its Gaussians have the effects
`amplitude * pattern + own parts`, and its unit is each triplet's median error.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd
import scipy
import xarray as xr

from replicability import _core
from replicability._mixture.kernel import Batch, Components
from replicability._mixture.prior import MixturePrior, Unit
from replicability._utils.threads import one_blas_thread
from replicability._utils.types import Floats, Ints

# The format does not store these numbers, so they must never change.
MOST_ENUMERATED = 10
LEARNED_PATTERNS = 100
NULL_PSEUDOCOUNT = 10
SCALES = 8
WIDEST = 1e6
SLAB_SPREADS = (0.1, 0.2, 0.3, 0.4)
LEAST_SLAB_SD = 0.4
LEAST_SLAB_STEP = 0.15
SIZE_PENALTY = 0.2
TRACE = 1e-9
FLOOR = 1e-12
TRIPLETS_AT_ONCE = 2_000
"""There can be thousands of Gaussians, whose likelihoods are added up by class as they come."""


def migrate(solved: xr.Dataset) -> MixturePrior:
    patterns = solved["patterns"].to_numpy()[solved["pattern"].to_numpy()]
    own_sd, amplitude_sd = solved["own_sd"].to_numpy(), solved["amplitude_sd"].to_numpy()
    return _prior(
        solved.indexes["study"],
        _covariance(patterns, amplitude_sd, own_sd),
        solved["weight"].to_numpy(),
        np.column_stack([solved["slab_mean"], solved["slab_sd"]]),
        solved["subset_weight"].to_numpy().T @ solved["slab_weight"].to_numpy(),
    )


@dataclass(frozen=True)
class Unsolved:
    """The sample has `estimate` and `se` as (triplet, study), already in each triplet's unit."""

    sample: xr.Dataset

    @property
    def labels(self) -> pd.Index:
        return self.sample.indexes["study"]

    def to_dataset(self) -> xr.Dataset:
        return self.sample

    @one_blas_thread()
    def solve(self, correlation: Floats | None, threads: int) -> MixturePrior:
        estimate, se = self.sample["estimate"].to_numpy(), self.sample["se"].to_numpy()
        patterns, groups = _patterns(estimate / se)
        largest = np.clip(np.nanmax(abs(estimate), where=se < 3, initial=0), 8, WIDEST)
        scales = np.geomspace(0.5, largest, max(SCALES, int(np.log2(largest)) + 2))
        own_sd, pattern, amplitude_sd, of_class, log_share = _table(groups, scales).T
        pattern, of_class = pattern.astype(int), of_class.astype(int)
        covariance = _covariance(patterns[pattern], amplitude_sd, own_sd)
        slabs, kinds = _slabs(scales[::-2])
        # No effect at all is a class of its own, so a subset has at least one study.
        proper = np.tile(np.arange(len(self.labels) + 1) > 0, (len(kinds), 1))
        every = _components(0, covariance, np.ones(len(covariance)), slabs, proper.T @ kinds)
        to_classes = scipy.sparse.csr_array(
            (np.exp(log_share), (of_class, np.arange(len(of_class))))
        )

        def class_masses(own: slice) -> Floats:
            batch = Batch.of_table(estimate[own], se[own], np.ones(len(se[own])), correlation)
            relative = _core.mixture_likelihoods(batch, every, kinds, threads)["relative"]
            _, gaussians, subsets = np.split(relative, [1, 1 + len(covariance)])
            by_kind = subsets.reshape(len(self.labels), len(kinds), -1).swapaxes(0, 1)
            from_size_0 = np.pad(by_kind, [(0, 0), (1, 0), (0, 0)]).reshape(proper.size, -1)
            return np.vstack([to_classes @ gaussians, from_size_0]).T

        firsts = range(0, len(se), TRIPLETS_AT_ONCE)
        masses = np.vstack([class_masses(slice(at, at + TRIPLETS_AT_ONCE)) for at in firsts])
        masses = masses[masses.sum(axis=1) > 0]
        masses /= masses.sum(axis=1, keepdims=True)
        learned = _weights(masses)
        of_subsets = np.maximum(_favour_smaller(masses, learned, proper.shape), TRACE) * proper
        weight = learned[of_class] * np.exp(log_share)
        weight = np.where(pattern == 0, np.maximum(weight, TRACE), weight)
        return _prior(self.labels, covariance, weight, slabs, of_subsets.T @ kinds)


def _covariance(patterns: Floats, amplitude_sd: Floats, own_sd: Floats) -> Floats:
    shared = np.einsum("c,ci,cj->cij", amplitude_sd**2, patterns, patterns)
    return np.asarray(shared + np.multiply.outer(own_sd**2, np.eye(patterns.shape[1])))


def _prior(
    labels: pd.Index, covariance: Floats, weight: Floats, slabs: Floats, subset_weight: Floats
) -> MixturePrior:
    is_null = ~covariance.any(axis=(1, 2))
    kept = ~is_null & (weight > 0)
    components = _components(
        weight[is_null].sum(), covariance[kept], weight[kept], slabs, subset_weight
    )
    return MixturePrior(labels=labels, unit=Unit(reference_se=1, exponent=1), components=components)


def _components(
    null_weight: float, covariance: Floats, weight: Floats, slabs: Floats, subset_weight: Floats
) -> Components:
    """An effect in one study is among the Gaussians in this format."""
    mean, sd = slabs.T
    return Components(
        null_weight=null_weight,
        covariance=covariance,
        gaussian_weight=weight,
        single_sd=np.zeros(0),
        single_weight=np.zeros((covariance.shape[-1], 0)),
        slab_mean=mean,
        slab_sd=sd,
        slab_outside_share=np.zeros(len(slabs)),
        slab_levels=np.ones((len(slabs), 1)),
        subset_weight=subset_weight,
    )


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
        group = np.arange(len(rest), dtype=np.float64)
    patterns = np.vstack([np.ones(count), np.eye(count), rest])
    groups = np.append(np.arange(count + 1), count + 1 + np.unique(group, return_inverse=True)[1])
    return patterns, groups


def _table(groups: Ints, scales: Floats) -> Floats:
    """A row has the own SD, pattern, amplitude SD, class and log share of its class's weight."""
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
