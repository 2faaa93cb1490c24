"""The two scales of the Student-t model's priors are fitted here, by marginal likelihood.

With A for `beta_scale` and B for `tau_beta_scale`, a triplet's estimates y_s have the likelihood

    L(A, B) = integral of t3(beta; 0, A) t3+(tau; 0, B) prod_s f_s(y_s - beta; tau)          (1)

over beta and tau, where f_s is the density of a t3 of scale tau plus the study's normal error. A t3
is a mixture of normals, whose SDs w are put on one geometric grid of widths, with masses m:

    t3(x; 0, scale) = sum_w m(w; scale) Normal(x; 0, w^2)                                    (2)
    f_s(x; tau)     = sum_w m(w; tau) Normal(x; 0, w^2 + se_s^2)                             (3)

tau takes its values from the same grid, with masses h. The scales then enter only through masses,
so each triplet's table T is computed once:

    L(A, B)   = sum_w sum_tau m(w; A) h(tau; B) T(w, tau)                                    (4)
    T(w, tau) = integral of Normal(beta; 0, w^2 + c^2) prod_s f_s(y_s - beta; tau) over beta (5)

c is the SD of an error that all the triplet's studies share, which the data cannot tell from beta.
Every integral is a trapezoid rule in a variable that makes its integrand smooth. With r for the
median standard error of a triplet's pooled estimate, the fitted scales maximise

    sum over triplets of log L(A, B)  -  r / A  -  r / B                                     (6)

The last two terms are a weak hyperprior. Without effects, or without heterogeneity, the likelihood
alone is greatest at a scale of 0. They stop it where the data can no longer tell it from 0, and
they vanish for a scale well above r.

An outlier's pull is bounded: the priors have tails of degree 3, so however far out an estimate
lies, it adds about 3 at most to the slope of log L in log A or log B.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from replicability._utils.threads import one_blas_thread
from replicability._utils.types import Floats

DF = 3
"""The model's Student t distributions have these degrees of freedom."""
WIDTH_STEP = 0.5
"""Widths are this far apart in their logarithm, which makes (2) good to about 1%."""
BETA_STEP = 0.8
"""The nodes of (5) are at most this far apart in the variable u of `_beta_nodes`."""
FINEST = 1 / 20
"""The least width is this share of r. The hyperprior keeps both scales above it."""
MARGIN = 10
"""The grids reach this many times as far as the data, past which a t3 has under 0.3% left."""
WILD = 30
"""An estimate or error this many times the batch's larger effects is left out. It may be a code or
a mistake, and if it is real, it is too far out to say much about the rest."""
MOST_SPAN = 1e8
"""No error counts as this many times below or above those effects, so the grids stay short."""
LEAST_EXPONENT = -300
"""A normal density is cut off here, far below any t3 tail, since subnormal numbers are slow."""
CHUNK = 256
"""The arrays of this many estimates fit in a core's cache."""


@dataclass(frozen=True)
class Block:
    """A block holds triplets with equally many studies, each triplet in its own unit."""

    estimate: Floats
    """The estimates y_s have the axes (triplet, study)."""
    se: Floats
    """This part of each estimate's error is independent of the others."""
    shared_se: Floats
    """Each triplet has its c of (5)."""

    @property
    def pooled_se(self) -> Floats:
        """Each triplet's inverse-variance mean has this standard error, apart from c."""
        return np.asarray(1 / np.hypot.reduce(1 / self.se, axis=1))

    def chunks(self) -> Iterator["Block"]:
        triplets, studies = self.estimate.shape
        length = max(CHUNK // studies, 1)
        for start in range(0, triplets, length):
            rows = slice(start, start + length)
            yield Block(self.estimate[rows], self.se[rows], self.shared_se[rows])


class Scales(NamedTuple):
    """The scales are A and B of (1)."""

    beta: float
    tau_beta: float


class _Masses(NamedTuple):
    """A distribution on the grid of widths comes with its derivative in the log of its scale."""

    mass: Floats
    derivative: Floats


def fit_scales(blocks: Sequence[Block], threads: int = 1) -> Scales:
    """The scales that maximise (6) are returned in the unit of the blocks."""
    size = _size_of_larger_effects(blocks)
    blocks = [_in_units_of(size, block) for block in blocks]
    pooled_se = float(np.median(np.concatenate([block.pooled_se for block in blocks])))
    largest = max(1.0, *(abs(block.estimate).max() for block in blocks))
    widths = _widths(FINEST * min(pooled_se, 1), MARGIN * largest)
    width_given_tau = np.column_stack([_width_masses(widths, tau).mass for tau in widths])
    chunks = (chunk for block in blocks for chunk in block.chunks())
    tabulate = partial(_tables, widths=widths, width_given_tau=width_given_tau)
    with one_blas_thread(), ThreadPoolExecutor(threads) as pool:
        tables = np.concatenate(list(pool.map(tabulate, chunks)))
        scales = _maximise(tables, widths, pooled_se)
    return Scales(size * scales.beta, size * scales.tau_beta)


def _size_of_larger_effects(blocks: Sequence[Block]) -> float:
    """Nine triplets in ten have a median study no larger than this, its error included."""
    by_triplet = [
        np.quantile(np.hypot(block.estimate, block.se), 0.5, axis=1, method="lower")
        for block in blocks
    ]
    return float(np.quantile(np.concatenate(by_triplet), 0.9, method="lower"))


def _in_units_of(size: float, block: Block) -> Block:
    """The block is rescaled, and a wild study in it becomes one that says nothing."""
    wild = np.hypot(block.estimate, block.se) > WILD * size
    return Block(
        estimate=np.where(wild, 0, block.estimate / size),
        se=np.where(wild, MOST_SPAN, np.maximum(block.se / size, 1 / MOST_SPAN)),
        shared_se=np.minimum(block.shared_se / size, MOST_SPAN),
    )


def _widths(least: float, most: float) -> Floats:
    """The widths are whole powers of one step, so that an extreme estimate only adds some."""
    first = np.floor(np.log(least) / WIDTH_STEP)
    last = np.ceil(np.log(most) / WIDTH_STEP)
    return np.asarray(np.exp(WIDTH_STEP * np.arange(first, last + 1)))


def _width_masses(widths: Floats, scale: float) -> _Masses:
    """The masses m of (2) follow from DF (scale / w)^2 being chi-squared on DF degrees."""
    chi_squared = DF * (scale / widths) ** 2
    log_mass = DF / 2 * np.log(chi_squared) - np.minimum(chi_squared / 2, -LEAST_EXPONENT)
    return _normalised(log_mass, slope=DF - chi_squared)


def _tau_masses(widths: Floats, scale: float) -> _Masses:
    """The masses h of (4) follow the density of log(tau)."""
    ratio = (widths / scale) ** 2 / DF
    log_mass = np.log(widths) - (DF + 1) / 2 * np.log1p(ratio)
    # The first node also stands for all smaller ones, whose masses are a geometric series.
    log_mass[0] -= np.log1p(-np.exp(-WIDTH_STEP))
    return _normalised(log_mass, slope=(DF + 1) * ratio / (1 + ratio))


def _normalised(log_mass: Floats, slope: Floats) -> _Masses:
    """The masses are made to sum to 1. `slope` is that of `log_mass` in the log of the scale."""
    mass = special.softmax(log_mass)
    return _Masses(mass, derivative=mass * (slope - mass @ slope))


def _tables(block: Block, widths: Floats, width_given_tau: Floats) -> Floats:
    """T of (5) has the axes (triplet, w, tau), and each triplet's a constant factor of its own."""
    beta, spacing = _beta_nodes(block, finest=widths[0])

    residual = block.estimate[:, :, None] - beta[:, None, :]  # (triplet, study, node)
    density = _normal_densities(residual, block.se, widths) @ width_given_tau  # (3)
    product = np.ones_like(density[:, 0])  # (triplet, node, tau)
    for study in range(density.shape[1]):
        product *= density[:, study]
        product /= product.max(axis=(1, 2), keepdims=True)
        product = np.maximum(product, np.exp(LEAST_EXPONENT))

    prior = _normal_densities(beta, block.shared_se, widths) * spacing[:, :, None]
    return np.asarray(prior.transpose(0, 2, 1) @ product)


def _normal_densities(x: Floats, se: Floats, widths: Floats) -> Floats:
    """Normal(x; 0, w^2 + se^2), less its constant, has the axes of `se`, then (node, w)."""
    precision = 1 / (widths**2 + se[..., None, None] ** 2)
    exponent = -0.5 * x[..., None] ** 2 * precision
    return np.asarray(np.exp(np.maximum(exponent, LEAST_EXPONENT)) * np.sqrt(precision))


def _beta_nodes(block: Block, finest: float) -> tuple[Floats, Floats]:
    """The nodes of (5), and their relative spacing, have the axes (triplet, node).

    The integrand can peak at 0, as narrowly as the finest width, and at the centre of the
    estimates, as narrowly as their pooled error. So the nodes are evenly spaced in

        u = asinh(beta / finest) + asinh((beta - centre) / pooled_se),

    which crowds them at both places and thins them out geometrically elsewhere.
    """
    centre = _weighted_median(block.estimate, 1 / block.se)[:, None]
    pooled_se = block.pooled_se[:, None]
    reach = MARGIN * np.maximum(abs(block.estimate).max(axis=1, keepdims=True), 1)

    def u_at(beta: Floats) -> Floats:
        return np.asarray(np.arcsinh(beta / finest) + np.arcsinh((beta - centre) / pooled_se))

    first, last = u_at(-reach), u_at(reach)
    steps = int(np.ceil((last - first).max() / BETA_STEP))
    u = first + (last - first) * np.linspace(0, 1, steps + 1)

    # The definition of u is a quadratic in exp(asinh(beta / finest)), and this is its root.
    rising = finest + pooled_se * np.exp(u)
    falling = finest + pooled_se * np.exp(-u)
    angle = np.log(rising / falling) / 2 + np.arcsinh(centre / np.sqrt(rising * falling))
    beta = finest * np.sinh(angle)

    du_dbeta = 1 / np.hypot(beta, finest) + 1 / np.hypot(beta - centre, pooled_se)
    return beta, 1 / du_dbeta


def _weighted_median(values: Floats, weights: Floats) -> Floats:
    """Each row's median is taken from both ends, so that a change of sign only mirrors it."""
    order = np.argsort(values, axis=1)
    values = np.take_along_axis(values, order, axis=1)
    weights = np.take_along_axis(weights, order, axis=1)
    # A little under half, so that rounding cannot decide between equally weighted studies.
    half = 0.499 * weights.sum(axis=1, keepdims=True)
    from_below = np.where(weights.cumsum(axis=1) >= half, values, np.inf)
    from_above = np.where(weights[:, ::-1].cumsum(axis=1) >= half, values[:, ::-1], -np.inf)
    return np.asarray((from_below.min(axis=1) + from_above.max(axis=1)) / 2)


def _maximise(tables: Floats, widths: Floats, pooled_se: float) -> Scales:
    """The search for the maximum of (6) is over the logs of the scales."""
    from scipy.optimize import minimize

    def loss_and_gradient(log_scales: Floats) -> tuple[float, Floats]:
        scales = Scales(*np.exp(log_scales))
        width, tau = _width_masses(widths, scales.beta), _tau_masses(widths, scales.tau_beta)
        given_width, given_tau = tables @ tau.mass, width.mass @ tables
        likelihood = np.einsum("tw,w->t", given_width, width.mass)  # (4)
        by_beta = np.einsum("tw,w->t", given_width, width.derivative) / likelihood
        by_tau = np.einsum("tw,w->t", given_tau, tau.derivative) / likelihood

        penalties = pooled_se / np.array(scales)
        objective = np.log(likelihood).sum() - penalties.sum()  # (6)
        gradient = np.array([by_beta.sum(), by_tau.sum()]) + penalties
        return -objective / len(tables), -gradient / len(tables)

    within_grid = np.log(widths[0]), np.log(widths[-1] / MARGIN)
    found = minimize(
        loss_and_gradient,
        x0=np.log([0.25, 0.25]),  # A t3 of this scale is about as wide as the larger effects.
        jac=True,
        method="L-BFGS-B",
        bounds=[within_grid, within_grid],
        options={"ftol": 0, "gtol": 1e-7},
    )
    return Scales(*np.exp(found.x))
