"""What the data leave open about the weights is settled against replication (M18)."""

from functools import partial

import numpy as np

from replicability._mixture import weights
from replicability._mixture.candidates import CORRELATIONS, Candidates, Likelihoods, Weights
from replicability._mixture.conditional import Conditional
from replicability._mixture.shapes import matrix_function
from replicability._mixture.slabs import LEVELS
from replicability._utils.types import Floats

ALLOWED_LOSS = 4.77
"""This loss of log likelihood gives a one-sided confidence bound of 99.9%."""
LOSS_TOLERANCE = 0.01
FIRST_PENALTY = 0.05
GREATEST_PENALTY = 1e3
"""At this penalty nothing is left that the data do not insist on."""
MOST_STEPS = 12
COUNTS = {"one": 0.2, "majority": 1.0, "all": 0.1}
"""The rule is aimed at the default k, a majority, and leans the same way at the other extremes."""
PRIOR_DRAWS = 256
SLAB_DRAWS = 32
"""A kind averages many slabs, so each needs few draws."""
NULL_SIGNALS = 9
"""A few signals cannot show that no triplet is null, so this many null ones join them."""
SINGLE_SHARE = 0.02
"""Effects in one study get at least this share of the weight at every scale."""
TRACE = 0.01
"""The plainest shapes get at least this many triplets' worth of weight at every scale."""
PLAINEST = [CORRELATIONS.index(0.0), CORRELATIONS.index(0.9)]


def cautious_weights(
    candidates: Candidates,
    likelihoods: Likelihoods,
    count: Floats,
    given: Likelihoods | None = None,
    repeats: float = 1.0,
) -> Floats:
    """Of the weights that fit about as well as the best, these have the least replication.

    With `given`, the likelihoods of a study in which the triplets were selected, they fit (M27).
    `repeats` linked triplets count as one.
    """
    hits = None if given is None else Conditional.of(likelihoods, given, count)
    solve = partial(weights.solve, likelihoods, count) if hits is None else hits.solve
    best = solve(None, 1.0)
    replication = _replication(candidates)
    design_effect = repeats * _design_effect(likelihoods, best.weights, replication, count)
    allowed = ALLOWED_LOSS * design_effect

    found, penalty = best, FIRST_PENALTY
    too_small, too_large = 0.0, np.inf
    for _ in range(MOST_STEPS):
        found = solve(found.weights, 1 + penalty * replication)
        spent = float(count @ (best.log_likelihood - found.log_likelihood)) / allowed
        if abs(spent - 1) < LOSS_TOLERANCE or (spent < 1 and penalty == GREATEST_PENALTY):
            break
        too_small, too_large = (penalty, too_large) if spent < 1 else (too_small, penalty)
        # Near the best weights, the loss grows with the square of the penalty.
        guess = penalty / np.sqrt(max(spent, LOSS_TOLERANCE))
        if spent < 1 and too_large == np.inf and penalty > 1:
            guess = max(guess, 4 * penalty)
        inside = too_small < guess < too_large
        penalty = min(guess if inside else np.sqrt(too_small * too_large), GREATEST_PENALTY)
    tests = count.sum() if hits is None else count.sum() / hits.hit_rate(found.weights)
    cautious = found.weights.copy()
    candidates.split(cautious).null[:] += NULL_SIGNALS * (repeats - 1) / count.sum()
    return _with_unseen_shapes(candidates, cautious, tests)


def _design_effect(
    likelihoods: Likelihoods, best: Floats, replication: Floats, count: Floats
) -> float:
    """Sampling the triplets multiplies the variance of the estimated replication by this."""
    own = weights.density(likelihoods.relative, best * replication)
    influence = own / weights.density(likelihoods.relative, best) - best @ replication
    variance = count * influence**2 + np.finfo(np.float64).tiny
    return float(np.average(count, weights=variance))


def _replication(candidates: Candidates) -> Floats:
    """Each candidate has the mean visibility of the effect that its studies share, r in (M18)."""
    studies, slabs = candidates.studies, candidates.slabs
    random = np.random.default_rng(0)
    normals = random.standard_normal((PRIOR_DRAWS, studies))
    levels = slabs.levels[:, random.integers(LEVELS, size=(SLAB_DRAWS, studies))]
    scales = candidates.scales[:, None, None] / candidates.typical_se

    def of_shape(shape: Floats) -> Floats:
        return _visibility(scales * _shared(normals @ matrix_function(np.sqrt, shape)))

    def of_size(size: int) -> Floats:
        effects = slabs.mean[:, None, None] + slabs.sd[:, None, None] * normals[:SLAB_DRAWS]
        effects[..., :size] *= levels[..., :size]
        effects[..., size:] *= slabs.outside_share[:, None, None]
        return slabs.kinds @ _visibility(_shared(effects) / candidates.typical_se)

    single = of_shape(np.diag(np.arange(studies) == 0).astype(np.float64))
    return Weights(
        null=np.zeros(1),
        gaussians=np.array([of_shape(shape) for shape in candidates.shapes]),
        singles=np.tile(single, (studies, 1)),
        subsets=np.array([of_size(size) for size in range(1, studies + 1)]),
    ).flat()


def _shared(effects: Floats) -> Floats:
    """The last axis becomes the size that one study, a majority and all reach with one sign."""
    studies, ordered = effects.shape[-1], np.sort(effects, axis=-1)
    ks = np.array([1, studies // 2 + 1, studies])
    return np.asarray(np.maximum(np.maximum(ordered[..., -ks], -ordered[..., ks - 1]), 0))


def _visibility(sizes: Floats) -> Floats:
    """`sizes` is (..., draw, count), in typical errors. An effect of one error is half visible."""
    return np.asarray((sizes**2 / (1 + sizes**2)).mean(axis=-2) @ list(COUNTS.values()))


def _with_unseen_shapes(candidates: Candidates, found: Floats, triplets: float) -> Floats:
    """A new triplet that is unlike any in the sample still finds a component that fits it."""
    flat = found.copy()
    by_family = candidates.split(flat)
    by_scale = by_family.gaussians.sum(axis=0)
    np.add.at(by_scale, candidates.slabs.scale_of_kind, by_family.subsets.sum(axis=0))
    trace = TRACE / triplets
    least_single = (SINGLE_SHARE * by_scale + len(PLAINEST) * trace) / candidates.studies
    by_family.singles[:] = np.maximum(by_family.singles, least_single)
    by_family.gaussians[PLAINEST] = np.maximum(by_family.gaussians[PLAINEST], trace)
    flat[~candidates.visible] = 0
    return np.asarray(flat / flat.sum())
