"""A shape is a covariance of the studies' effects, up to a scale. These are learned from data."""

from collections.abc import Callable
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from replicability import _core
from replicability._mixture import weights
from replicability._mixture.candidates import CORRELATIONS, MAIN_SCALES, Candidates, Likelihoods
from replicability._mixture.kernel import Batch
from replicability._mixture.sample import Sample, chance_excess
from replicability._utils.types import Floats

MOST_SHAPES = 6
CLEAR_Z = (2.0, 4.0)
"""A triplet's direction starts to count at the first strength, and counts fully at the second."""
CLEAR_PER_SHAPE = 30
"""A shape fitted to fewer clear triplets would describe those alone."""
CLUSTERING_STEPS = 20
SHARPNESS = 20.0
"""A direction whose squared cosines with two centres differ by 0.2 falls almost wholly to one."""
INITIAL_RIDGE = 0.01
"""This share of a cluster's variance is spread over all directions, so that each can grow."""
LEAST_STEPS, MOST_STEPS = 10, 25
STUDY_STEPS = 400
"""EM takes this many steps over the number of studies, within those limits, to bound its time."""
LEAST_TRIPLETS = 0.05
"""A component with less mass than this many triplets is dropped, which saves weighing it."""
OWN_VARIATION = 0.05
"""The prior of a shape gives every study some variation of its own: kappa in (M16)."""
LEAST_EIGENVALUE = 1e-9
"""As a share of the largest. It keeps a shape invertible."""
CLEAR_GAIN = 3.0
"""In log likelihood: the data are twenty times as likely."""
TILT = 2.0
"""In SDs. A shape's tilted variants lie this far to each side along its second axis."""


def initial_shapes(sample: Sample) -> Floats:
    """Each shape is the second moment of a cluster of the clear triplets' directions."""
    studies = len(sample.labels)
    # The second largest ignores wild cells, and effects in one study, which have their own family.
    strength = np.sort(abs(sample.z), axis=1)[:, -2] - chance_excess(studies)
    clarity = np.interp(strength, CLEAR_Z, (0, 1))
    count = min(MOST_SHAPES, int(clarity.sum() // CLEAR_PER_SHAPE))
    if count == 0:
        return np.zeros((0, studies, studies))
    clear = clarity > 0
    weight = (clarity * sample.weight)[clear]
    # A crude study's estimate is mostly noise, so it is shrunk towards 0.
    se = np.nan_to_num(sample.se[clear] / sample.median_se[clear, None], nan=1)
    se = np.clip(se, 1 / _core.WIDEST_ERROR, _core.WIDEST_ERROR)
    effects = sample.z[clear] * se / (1 + (se / strength[clear, None]) ** 2)
    directions = effects / np.linalg.norm(effects, axis=1, keepdims=True)

    def second_moment(share: Floats) -> Floats:
        return np.asarray((directions.T * share) @ directions / share.sum())

    # The centres start from the principal axes, which a change of one triplet hardly moves.
    main, *others = np.linalg.eigh(second_moment(weight)).eigenvectors.T[::-1]
    tilted = [(main + sign * other) / np.sqrt(2) for other in others[:2] for sign in (1, -1)]
    in_order = chain(tilted[:2], [main], tilted[2:], others) if count > 1 else [main]
    centres = np.array(list(islice(in_order, count)))
    for _ in range(CLUSTERING_STEPS):
        cosines = centres @ directions.T
        closeness = np.exp(SHARPNESS * cosines**2)
        shares = closeness / closeness.sum(axis=0) * weight
        centres = (shares * cosines) @ directions + LEAST_EIGENVALUE * centres
        centres /= np.linalg.norm(centres, axis=1, keepdims=True)
    moments = np.array([second_moment(share) for share in shares])
    return np.asarray(studies * moments + INITIAL_RIDGE * np.eye(studies))


def fit_shapes(candidates: Candidates, batch: Batch, count: Floats, threads: int) -> Floats:
    """The shapes are refined, thinned out and refined again. A triplet counts `count` times."""
    if len(candidates.learned_shapes) == 0:
        return candidates.learned_shapes
    likelihoods = candidates.likelihoods(batch, threads)
    candidates = candidates.with_shapes(_refine(candidates, likelihoods, batch, count, threads))
    likelihoods = candidates.updated(likelihoods, batch, threads)
    kept = _drop_needless(candidates, likelihoods, count)
    if not kept.any():
        return candidates.learned_shapes[kept]
    return _refine(candidates, likelihoods, batch, count, threads)[kept]


def _refine(
    candidates: Candidates, likelihoods: Likelihoods, batch: Batch, count: Floats, threads: int
) -> Floats:
    """EM fits the learned shapes together with all weights."""
    shapes, total = candidates.learned_shapes, count.sum()
    # The other components keep their likelihoods, so those are computed once.
    others = weights.em_weights(likelihoods.relative, count, LEAST_STEPS)
    of_learned = candidates.split(others).gaussians[len(CORRELATIONS) :]
    own = of_learned[:, :MAIN_SCALES].copy()
    of_learned[:] = 0
    variances = candidates.scales[:MAIN_SCALES] ** 2

    for _ in range(np.clip(STUDY_STEPS // candidates.studies, LEAST_STEPS, MOST_STEPS)):
        shape, scale = np.nonzero(own * total > LEAST_TRIPLETS)
        log_others = np.log(weights.density(likelihoods.relative, others)) + likelihoods.log_unit
        covariance = shapes[shape] * variances[scale, None, None]
        found = _core.mixture_moments(
            batch, count, log_others, covariance, own[shape, scale], False, threads
        )
        densities = np.exp(np.minimum(found["log_likelihood"] - likelihoods.log_unit, 100))
        others = others * weights.gradient(likelihoods.relative, count, densities) / total
        own = np.zeros_like(own)
        own[shape, scale] = found["mass"] / total
        # A shape's gradient is the sum of its components', each times its variance (M15).
        pooling = (shape == np.arange(len(shapes))[:, None]) * variances[scale]
        observed = np.tensordot(pooling, found["observed"], axes=1)
        expected = np.tensordot(pooling, found["expected"], axes=1)
        shapes = np.array(list(map(_improve, shapes, observed, expected, strict=True)))
    return shapes


def _drop_needless(
    candidates: Candidates, likelihoods: Likelihoods, count: Floats
) -> NDArray[np.bool_]:
    """A learned shape is kept if the sample clearly fits worse without it.

    One that nothing needs is shaped by chance, and would decide the odd triplets that it fits. Its
    likelihoods are set to 0.
    """
    rows = candidates.split(np.arange(len(candidates.visible))).gaussians[len(CORRELATIONS) :]
    best = weights.solve(likelihoods, count)
    # Akaike's price for the main axis is added to a clear gain. Clear triplets count the least.
    price = (candidates.studies + CLEAR_GAIN) * count.min()
    kept = np.ones(len(rows), dtype=bool)
    for shape in np.argsort(best.weights[rows].sum(axis=1), kind="stable"):
        own = likelihoods.relative[rows[shape]]
        likelihoods.relative[rows[shape]] = 0
        without = weights.solve(likelihoods, count, best.weights)
        if count @ (best.log_likelihood - without.log_likelihood) < price:
            best, kept[shape] = without, False
        else:
            likelihoods.relative[rows[shape]] = own
    return kept


def with_variants(shapes: Floats) -> Floats:
    """Each shape is joined by four of rank one, between which the weights can choose."""
    values, vectors = np.linalg.eigh(shapes)
    first = vectors[..., -1] * np.sqrt(values[:, -1:])
    second = vectors[..., -2] * np.sqrt(abs(values[:, -2:-1]))
    # A cluster's axis is its average, and some of its effects lie more in the leading studies.
    sharper = first * abs(first) / abs(first).max(axis=1, keepdims=True)
    axes = np.concatenate([first, first + TILT * second, first - TILT * second, sharper])
    return np.concatenate([shapes, axes[:, :, None] * axes[:, None, :]])


def _improve(shape: Floats, observed: Floats, expected: Floats) -> Floats:
    """One step of (M16) is taken on the scale of the shape's correlation matrix."""
    sd = np.sqrt(shape.diagonal())
    scale, identity = np.outer(sd, sd), np.eye(len(shape))
    correlation = shape / scale
    precision = np.linalg.inv(correlation)
    own_precision = identity * precision
    to_identity = OWN_VARIATION + len(shape) / precision.diagonal().mean()
    strength = OWN_VARIATION + len(shape)
    observed = observed * scale + to_identity * precision @ precision + strength * identity
    expected = expected * scale + strength * precision + to_identity * own_precision

    root = matrix_function(np.sqrt, expected)
    inverse_root = np.linalg.inv(root)
    middle = matrix_function(np.sqrt, root @ correlation @ observed @ correlation @ root)
    half_way = inverse_root @ middle @ inverse_root
    improved = half_way @ precision @ half_way * scale
    return matrix_function(
        lambda values: np.maximum(values, LEAST_EIGENVALUE * values[-1]), improved
    )


def matrix_function(function: Callable[[Floats], Floats], matrix: Floats) -> Floats:
    """The function is applied to the eigenvalues, in ascending order, of a covariance matrix."""
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray((vectors * function(np.maximum(values, 0))) @ vectors.T)
