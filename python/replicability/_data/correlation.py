"""The correlation of the errors of studies that share people: given, or learned from a batch."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from replicability._data.studies import Studies, stable_keys
from replicability._utils.errors import InputError
from replicability._utils.messages import listing
from replicability._utils.types import Floats

MAX_CORRELATED = 100
LEAST_EIGENVALUE = 0.01
NULL_LOOKING = 2.0
LEAST_NULLS = 500
MOST_VALUES = 1_000_000
CLUSTERS = 64
CLEAR = 4.0
"""In standard errors."""
FALSE_ALARMS = 1e-3
"""The chance that independent studies, however many, are taken for correlated."""
NEGLIGIBLE = 0.05
MOST_INFLATION = 1.5


def check_correlation(given: Any, studies: Studies) -> pd.DataFrame | None:
    """From one number, a labelled matrix, or an array in order of first appearance."""
    if given is None:
        return None
    labels = studies.labels
    if studies.has_rows or len(labels) > MAX_CORRELATED:
        raise InputError(
            f"error_correlation is for summary data of up to {MAX_CORRELATED} studies. Reduce rows "
            "to an estimate and a standard error for each study first."
        )
    if isinstance(given, Real):
        given = np.where(np.eye(len(labels)), 1, float(given))
    if isinstance(given, pd.DataFrame):
        if len(absent := labels[~(labels.isin(given.index) & labels.isin(given.columns))]):
            raise InputError(f"error_correlation has no row and column for {listing(absent)}.")
        given = given.loc[given.index, given.index.intersection(given.columns, sort=False)]
        labels = given.index
    matrix = np.asarray(given)
    square = matrix.dtype.kind in "iuf" and matrix.shape == (len(labels),) * 2
    if not (square and np.allclose(matrix, matrix.T) and np.allclose(matrix.diagonal(), 1)):
        raise InputError(
            f"error_correlation must be a number, or a symmetric matrix of the {len(labels)} "
            "studies with ones on its diagonal."
        )
    if (least := np.linalg.eigvalsh(matrix)[0]) < LEAST_EIGENVALUE * 0.999:
        raise InputError(
            f"error_correlation has an eigenvalue of {least:.2g}, below {LEAST_EIGENVALUE}: it is "
            "no correlation matrix, or some studies are the same data. Correct it, or drop one."
        )
    matrix = np.where(np.eye(len(labels)), 1.0, (matrix + matrix.T) / 2)
    return pd.DataFrame(matrix, labels, labels)


def for_labels(correlation: pd.DataFrame | None, labels: pd.Index) -> Floats | None:
    """A study that the matrix does not know is independent of the rest."""
    if correlation is None:
        return None
    if len(labels) > MAX_CORRELATED:
        raise InputError(f"Correlated errors are limited to {MAX_CORRELATED} studies.")
    matrix = correlation.reindex(index=labels, columns=labels, fill_value=0.0).to_numpy(np.float64)
    return np.where(np.eye(len(labels)), 1.0, matrix)


def learn_correlation(studies: Studies) -> pd.DataFrame | None:
    """None unless some pair's correlation is clearly not zero.

    For each pair, a bivariate normal truncated to the square |z| < 2 is fitted to the triplets that
    fall in it. Small real effects also make z-scores agree, but they inflate both variances as they
    do, so the most agreement that the inflation could explain is taken off.
    """
    count = len(studies.labels)
    if studies.has_rows or not 2 <= count <= MAX_CORRELATED or len(studies.triplets) < LEAST_NULLS:
        return None
    sample = studies.sample(MOST_VALUES // count)
    z, cluster = sample.by_label(sample.estimate / sample.se), _clusters(sample.triplets)
    matrix, clearest = np.eye(count), 0.0
    order = np.argsort(stable_keys(studies.labels))
    z = z[:, order]
    null = abs(z) < NULL_LOOKING
    # Most pairs show too little agreement to be worth a fit.
    inside = np.where(null, z, 0)
    promising = abs(inside.T @ inside) > (CLEAR - 1) * np.sqrt((inside**2).T @ inside**2)
    for a, b in zip(*np.nonzero(np.triu(promising, 1)), strict=True):
        if (rows := np.flatnonzero(null[:, a] & null[:, b])).size >= LEAST_NULLS:
            correlation, clarity = _pair(z[rows, a], z[rows, b], cluster[rows])
            matrix[a, b] = matrix[b, a] = correlation * (clarity >= CLEAR)
            clearest = max(clearest, clarity)
    # Among a thousand pairs one looks clear by chance. Errors from clusters give Student's tails.
    needed = -special.stdtrit(CLUSTERS - 1, FALSE_ALARMS / (count * (count - 1)))
    if clearest < max(needed, CLEAR):
        return None
    # Pairs fitted one by one need not make a correlation matrix; shrinking them all repairs that.
    least = np.linalg.eigvalsh(matrix)[0]
    matrix *= min((1 - LEAST_EIGENVALUE) / (1 - least), 1)
    np.fill_diagonal(matrix, 1)
    return pd.DataFrame(matrix, studies.labels[order], studies.labels[order])


def _clusters(triplets: pd.Index) -> np.ndarray:
    """Variants of one gene are linked, so they count as one in the standard error."""
    keys = [triplets.get_level_values(level) for level in range(triplets.nlevels)]
    coarse = [key for key in keys if key.nunique() >= CLUSTERS] or [triplets]
    return (stable_keys(min(coarse, key=lambda key: key.nunique())) % CLUSTERS).astype(np.intp)


def _statistics(a: Floats, b: Floats) -> Floats:
    """The density's exponent is their product with the entries of the inverse covariance."""
    return np.stack([-a * a / 2, -b * b / 2, -a * b]).reshape(3, -1)


_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(40)
_GRID = _statistics(*np.meshgrid(NULL_LOOKING * _NODES, NULL_LOOKING * _NODES))
_LOG_AREAS = np.log(np.outer(_WEIGHTS, _WEIGHTS)).ravel()


def _pair(a: Floats, b: Floats, cluster: np.ndarray) -> tuple[float, float]:
    """Their correlation, and its distance from zero in standard errors."""
    observed = _statistics(a, b)
    target, precision = observed.mean(axis=1), np.array([1.0, 1.0, 0.0])
    for _ in range(30):
        weights = special.softmax(precision @ _GRID + _LOG_AREAS)
        centred = _GRID - (_GRID @ weights)[:, None]
        information = (centred * weights) @ centred.T + 1e-12 * np.eye(3)
        step = np.linalg.solve(information, target - _GRID @ weights)
        precision += step
        if abs(step).max() < 1e-6 * abs(precision).max():
            break
    determinant = precision[0] * precision[1] - precision[2] ** 2
    if min(determinant, precision[0]) <= 0:
        return 0.0, 0.0
    var_b, var_a, covariance = precision * [1, 1, -1] / determinant
    if max(var_a, var_b) > MOST_INFLATION:
        return 0.0, 0.0
    sign = np.sign(covariance)
    excess = abs(covariance) - np.sqrt(max(var_a - 1, 0) * max(var_b - 1, 0))
    # The excess is about 1 - var(a - b) / 2, whose gradient in the precision is this.
    u, v = var_a - abs(covariance), covariance - sign * var_b
    influence = np.linalg.solve(information, [u * u / 2, v * v / 2, u * v]) @ (
        observed - target[:, None]
    )
    error = max(np.linalg.norm(np.bincount(cluster, influence)), np.linalg.norm(influence)) / len(a)
    if excess < NEGLIGIBLE:
        return 0.0, 0.0
    correlation = sign * min(excess / np.sqrt(min(var_a, 1) * min(var_b, 1)), 1)
    return float(correlation), float(excess / error)
