"""The components' weights maximise the marginal likelihood of the sample (M14)."""

from dataclasses import dataclass

import numpy as np
import scipy
from numpy.typing import NDArray

from replicability._mixture.candidates import Likelihoods
from replicability._utils.types import Floats

TOLERANCE = 0.01
"""Newton's method stops when a full step gains less log likelihood than this."""
MOST_STEPS = 100
EM_STEPS = 5
"""From equal weights, these show which components to start with."""
NEW_COMPONENTS = 40
"""A step lets in this many components that had no weight, the most promising first."""
DAMPING = 1e-5
"""Components that are nearly alike make the curvature singular, so this share of it is added."""
LEAST_SHARE = 0.05
"""No step cuts a triplet's density to less than this share, where Newton's model would fail."""
EVEN_WEIGHT = 1e-4
"""This many triplets' worth of weight is spread over all components, so that no density is 0."""
LEAST_DENSITY = 1e-30
"""Single precision holds the reciprocal of this, times any count."""


@dataclass(frozen=True)
class Solution:
    weights: Floats
    log_likelihood: Floats
    """Each triplet has its own."""


def solve(
    likelihoods: Likelihoods, count: Floats, start: Floats | None = None, cost: Floats | float = 1
) -> Solution:
    """Each triplet is counted `count` times, and each component has a `cost`, c in (M14).

    The method is the constrained Newton method of Wang (2007).
    """
    relative, total = likelihoods.relative, count.sum()
    price = total * np.broadcast_to(cost, len(relative))
    even = np.full(len(relative), EVEN_WEIGHT / total / len(relative))
    floor = density(relative, even)
    if start is None:
        weights = em_weights(relative, count, EM_STEPS)
        weights[np.argsort(-weights, kind="stable")[NEW_COMPONENTS:]] = 0
    else:
        weights = start
    densities = density(relative, weights) + floor
    for _ in range(MOST_STEPS):
        promise = gradient(relative, count, densities) / price
        rank = np.where(weights > 0, np.inf, promise)
        best = np.argsort(-rank, kind="stable")[: np.count_nonzero(weights) + NEW_COMPONENTS]
        active = np.sort(best[rank[best] > 1])
        rows = relative[active].astype(np.float64)

        # An EM step comes first, as it at once gives a few outlying triplets what they need.
        own = np.maximum(weights, even)[active] * promise[active]
        densities = own @ rows + floor
        design = rows * (np.sqrt(count) / densities)
        slope = design @ np.sqrt(count) - price[active]
        step = newton_step(design @ design.T, slope, own, price[active])
        change = step @ rows / densities
        length = (1 - LEAST_SHARE) / max(-change.min(), 1 - LEAST_SHARE)
        while (gain := _gain(count, length * change, length * step @ price[active])) < -TOLERANCE:
            length /= 2

        weights = np.zeros(len(relative))
        weights[active] = np.maximum(own + length * step, 0)
        densities = densities * (1 + length * change)
        if length == 1 and gain < TOLERANCE:
            break
    return Solution(
        weights=weights / weights.sum(),
        log_likelihood=np.log(densities / weights.sum()) + likelihoods.log_unit,
    )


def density(relative: NDArray[np.float32], weights: Floats) -> Floats:
    """Each triplet has its marginal likelihood, in the unit of `relative`."""
    return (weights.astype(np.float32) @ relative).astype(np.float64) + LEAST_DENSITY


def gradient(relative: NDArray[np.float32], count: Floats, densities: Floats) -> Floats:
    """The log likelihood has this slope in each component's weight."""
    return (relative @ (count / densities).astype(np.float32)).astype(np.float64)


def em_weights(relative: NDArray[np.float32], count: Floats, steps: int) -> Floats:
    """A few EM steps from equal weights give rough ones, of which none is 0 without cause."""
    weights = np.full(len(relative), 1 / len(relative))
    for _ in range(steps):
        weights = weights * gradient(relative, count, density(relative, weights)) / count.sum()
    return weights


def _gain(count: Floats, relative_change: Floats, expense: float) -> float:
    return float(count @ np.log1p(relative_change) - expense)


def newton_step(curvature: Floats, slope: Floats, weights: Floats, least: Floats | float) -> Floats:
    """The step leads to the best non-negative weights of the objective's quadratic model.

    Each weight is damped as if its curvature were greater by `least`.
    """
    # In these units each weight's curvature is about 1.
    unit = 1 / np.sqrt(curvature.diagonal() + least)
    scaled = curvature * np.outer(unit, unit) + DAMPING * np.eye(len(unit))
    root = scipy.linalg.cholesky(scaled)
    wanted = root @ (weights / unit) + scipy.linalg.solve_triangular(root, slope * unit, trans="T")
    found, _ = scipy.optimize.nnls(root, wanted, maxiter=MOST_STEPS * len(unit))
    return np.asarray(found * unit - weights)
