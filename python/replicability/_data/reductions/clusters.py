"""Rows in one cluster share a random intercept, whose variance all studies of an effect share.

Many sites have a single cluster in each arm, and so cannot measure that variance themselves.
With the ratio g of the cluster's to the residual variance, a cluster of n rows has its mean
weighted by n / (1 + n g), and its rows' departures from that mean by 1.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from replicability._data.reductions.groups import Basis, Groups, ratio, sorted_cells
from replicability._data.reductions.regression import (
    Estimates,
    Regression,
    first_reason,
    least_squares,
)
from replicability._utils.types import Floats, Ints

LEAST_SPARE = 3
"""With fewer spare clusters, an error that rests on them has no finite variance."""
NO_VARIATION = 1e-9
"""A unit column with a smaller sum of squares within clusters is constant in each."""
LARGEST_ICC = 1 - 1e-6
"""It keeps the weights positive where the outcome does not vary within clusters."""
GOLDEN = (np.sqrt(5) - 1) / 2
SECTIONS = 45
"""So many golden sections find the intraclass correlation to 1e-9."""
X, Y = -2, -1
"""The predictor and the outcome are the last two columns."""


@dataclass(frozen=True)
class _Squares:
    """Each entry has cross-products of its columns, within clusters and of the clusters' means."""

    within: Floats
    between: Floats
    """It is summed over the clusters of each size in an entry, which get the same weight."""
    size: Ints
    count: Ints
    entries: Groups
    """These group the sizes."""
    has_x_within: NDArray[np.bool_]
    """The predictor varies within some cluster of the entry."""

    def factor(self, g: Floats) -> tuple[Floats, Floats]:
        """The result is the Cholesky factor of [X y]' V^-1 [X y], and log |V|, for each entry."""
        inflation = 1 + self.size * self.entries.to_rows(g)
        weighted = self.between * (self.size / inflation)[:, None, None]
        cholesky = np.linalg.cholesky(self.within + self.entries.sum(weighted))
        return cholesky, self.entries.sum(self.count * np.log(inflation))


def _squares(rows: Regression, columns: list[Floats]) -> _Squares:
    """The columns are orthonormal in each entry, or 0."""
    assert rows.cluster is not None
    order, clusters = sorted_cells(rows.entries.codes, rows.cluster)
    means = np.column_stack([clusters.mean(column[order]) for column in columns])
    entry = rows.entries.codes[order[clusters.starts]]
    by_size, alike = sorted_cells(entry, clusters.sizes)
    means, first = means[by_size], by_size[alike.starts]
    between = np.stack([alike.sum(means * mean[:, None]) for mean in means.T], axis=1)
    size, entries = clusters.sizes[first], Groups.of(entry[first], len(rows.entries))
    # A column of zeros gets a 1 on the diagonal, which changes no determinant and no estimate.
    within = np.eye(len(columns)) - entries.sum(between * size[:, None, None])
    has_x_within = np.bincount(entry, clusters.varies(rows.x[order]), len(entries)) > 0
    return _Squares(within, between, size, alike.sizes, entries, has_x_within)


@dataclass(frozen=True)
class _Fit:
    estimates: Estimates
    icc: Floats
    """Each triplet has this intraclass correlation, g / (1 + g)."""
    spare: Floats
    """Each triplet has so many clusters left over to measure it."""


def generalized_least_squares(rows: Regression, ordinary: Estimates) -> Estimates:
    """`ordinary` is the least-squares fit, which GLS corrects."""
    return _fit(rows, ordinary).estimates


def with_design_effect(rows: Regression, independent: Estimates) -> Estimates:
    """A logistic fit keeps its estimate, and its variance is multiplied by the design effect.

    With x the predictor less its fit on the other columns, and r the intraclass correlation of the
    outcome, that is 1 - r + r * sum over clusters of (sum x)^2 / sum x^2. For whole clusters of n
    rows in each arm it is 1 + (n - 1) r.
    """
    assert rows.cluster is not None
    entries, linear = rows.entries, _fit(rows, least_squares(rows))
    icc, spare = rows.triplets.to_rows(linear.icc), rows.triplets.to_rows(linear.spare)
    order, clusters = sorted_cells(entries.codes, rows.cluster)
    by_entry = Groups.of(entries.codes[order[clusters.starts]], len(entries))
    x = Basis(entries, rows.others).residual(rows.x)
    concentration = ratio(by_entry.sum(clusters.sum(x[order]) ** 2), entries.sum(x * x))
    by_cluster = by_entry.sum(clusters.varies(rows.x[order])) == 0
    unmeasured = first_reason({"too few clusters": by_cluster & (spare < 1)})
    return replace(
        independent,
        reason=np.where(independent.reason == 0, unmeasured, independent.reason),
        se=independent.se * np.sqrt(1 - icc + icc * concentration),
        df=np.where(by_cluster, spare, np.inf),
    )


def _fit(all_rows: Regression, ordinary: Estimates) -> _Fit:
    """The variances are fitted by REML, with each study's own intercept and effect.

    Where too few clusters are left over for that, they are fitted with one effect for all studies.
    """
    usable, triplets = ordinary.reason == 0, all_rows.triplets
    rows = all_rows.take(all_rows.entries.to_rows(usable))
    basis = Basis(rows.entries, (*rows.others, rows.x, rows.y))
    squares = _squares(rows, basis.directions)
    df = np.where(usable, ordinary.df, 0)
    y_norm = ordinary.sigma * np.sqrt(df)
    x_norm = rows.entries.sum(basis.directions[X] * rows.x)

    # A coefficient that no row within a cluster informs takes up one cluster.
    taken = (np.linalg.eigvalsh(squares.within[:, :Y, :Y]) < NO_VARIATION).sum(axis=1)
    spare = triplets.sum(squares.entries.sum(squares.count) - taken)
    by_cluster = usable & ~squares.has_x_within
    shares_effect = (spare < LEAST_SPARE) & (triplets.sum(by_cluster) > 0)
    regained = np.where(shares_effect, triplets.sum(usable) - 1, 0)
    spare, residual_df = spare + regained, triplets.sum(df) + regained

    def fit(icc: Floats) -> tuple[Floats, Floats, Floats, Floats]:
        """The result is -2 log REML and the residual variance, then each estimate and weight."""
        cholesky, log_det = squares.factor(triplets.to_rows(icc / (1 - icc)))
        diagonal = np.diagonal(cholesky, axis1=1, axis2=2)
        shift = cholesky[:, Y, X] / diagonal[:, X] * ratio(y_norm, x_norm)
        estimate, weight = ordinary.estimate + shift, (diagonal[:, X] * x_norm) ** 2
        residual = triplets.sum((diagonal[:, Y] * y_norm) ** 2)
        log_dets = triplets.sum(log_det + 2 * np.log(diagonal[:, :X]).sum(axis=1))

        total_weight = triplets.sum(weight)
        common = triplets.to_rows(ratio(triplets.sum(weight * estimate), total_weight))
        residual += shares_effect * triplets.sum(weight * (estimate - common) ** 2)
        own_effects = triplets.sum(2 * np.log(diagonal[:, X]))
        log_dets += np.where(shares_effect, _log(total_weight), own_effects)
        deviance = log_dets + residual_df * _log(residual)
        return deviance, ratio(residual, residual_df), estimate, weight

    icc = np.where(spare > 0, _minimum(lambda icc: fit(icc)[0], len(triplets)), 0)
    _, variance, estimate, weight = fit(icc)
    is_unmeasured = by_cluster & triplets.to_rows(spare < 1)
    estimates = replace(
        ordinary,
        reason=np.where(usable, first_reason({"too few clusters": is_unmeasured}), ordinary.reason),
        estimate=estimate,
        se=np.sqrt(ratio(triplets.to_rows(variance), weight)),
        df=np.where(by_cluster, triplets.to_rows(spare), triplets.to_rows(residual_df)),
    )
    return _Fit(estimates, icc, spare)


def _log(values: Floats) -> Floats:
    """A triplet without a usable study has sums of 0, and any value will do."""
    return np.log(np.where(values > 0, values, 1))


def _minimum(deviance: Callable[[Floats], Floats], count: int) -> Floats:
    """Golden sections search every triplet's interval at once. The minimum is often at 0."""
    end, other_end = np.zeros(count), np.full(count, LARGEST_ICC)
    best = other_end + GOLDEN * (end - other_end)
    least = deviance(best)
    for _ in range(SECTIONS):
        # `best` is nearer to `end`, and the trial is its mirror image.
        trial = end + GOLDEN * (other_end - end)
        found = deviance(trial)
        is_better = found < least
        end, other_end = np.where(is_better, best, trial), np.where(is_better, other_end, end)
        best, least = np.where(is_better, trial, best), np.minimum(found, least)
    return np.asarray(best)
