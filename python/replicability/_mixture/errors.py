"""The correlation of the studies' errors is fitted with the prior, and kept if it is clear."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from replicability import _core
from replicability._data.correlation import LEAST_EIGENVALUE
from replicability._mixture import weights
from replicability._mixture.candidates import Candidates
from replicability._mixture.sample import CLEAR, CLUSTERS, NULL_Z, Sample
from replicability._utils.threads import one_blas_thread
from replicability._utils.types import Floats

LEAST_NULLS = 500
"""Fewer null-looking triplets leave a pair's correlation too uncertain to use."""
NEGLIGIBLE = 0.05
"""Effects too small to see mimic a correlation this weak, and it mimics only such effects."""
FALSE_ALARMS = 1e-3
"""Studies without any effect or correlation seem to agree in this share of batches."""
NOISE_SES = 2.5
"""A pair within this many standard errors of the median pair takes the median's correlation."""
LONGEST_STRETCH = 2.0
"""Truncation shrinks a correlation by less than this factor."""
STRETCH_TOLERANCE = 0.04
LEAST_WEIGHT = 1e-4
"""Lighter components are left to the background, where they cost no time."""


@dataclass(frozen=True)
class Agreement:
    """Each pair of studies has a correlation among the triplets that look null in both (M20)."""

    correlation: Floats
    se: Floats
    """It allows for linked triplets, and is infinite where a pair has too few."""

    @classmethod
    @one_blas_thread()
    def of(cls, sample: Sample) -> Self:
        looks_null = sample.measured & (abs(sample.z) < NULL_Z)
        z = np.where(looks_null, sample.z, 0.0)
        weighted = z * sample.weight[:, None]
        members = [sample.cluster == cluster for cluster in range(CLUSTERS)]
        products = np.array([weighted[own].T @ z[own] for own in members])
        squares = np.array([(weighted * z)[own].T @ looks_null[own] for own in members])
        squares = (squares + squares.transpose(0, 2, 1)) / 2

        counts = looks_null.T.astype(np.float64) @ looks_null
        enough = (counts >= LEAST_NULLS) & (squares.sum(axis=0) > 0)
        total = np.where(enough, squares.sum(axis=0), np.inf)
        correlation = products.sum(axis=0) / total
        se = np.linalg.norm(products - correlation * squares, axis=0) / total
        return cls(correlation, np.where(enough, se, np.inf))

    @property
    def is_measured(self) -> bool:
        return bool(np.isfinite(self.se[np.triu_indices(len(self.se), 1)]).any())

    @property
    def is_clear(self) -> bool:
        """Some pair agrees beyond chance, however many pairs there are."""
        pairs = np.triu_indices(len(self.se), 1)
        # An error from clusters gives a z-score Student's tails.
        needed = -scipy.special.stdtrit(CLUSTERS - 1, FALSE_ALARMS / (2 * len(pairs[0])))
        return bool((abs(self.correlation[pairs]) > needed * self.se[pairs]).any())

    def denoised(self, correlation: Floats) -> Floats:
        """Pairs that do not clearly differ from the median pair are drawn to it (M20)."""
        measured = np.isfinite(self.se) & ~np.eye(len(self.se), dtype=bool)
        median = np.median(correlation[measured])
        gap = correlation - median
        with np.errstate(divide="ignore", invalid="ignore"):
            kept = np.fmax(1 - (NOISE_SES * self.se / gap) ** 2, 0)
        return _repaired(np.where(measured, median + kept * gap, 0))


def detect(
    agreement: Agreement, sample: Sample, candidates: Candidates, unit: Floats, threads: int
) -> Floats | None:
    """The agreement is stretched to fit best, if that clearly beats independent errors (M21).

    Small shared effects also make z-scores agree, but they widen them too, and errors do not.
    """
    pattern = agreement.denoised(agreement.correlation)
    fisher_z = np.arctanh(pattern - np.eye(len(pattern)))
    if not agreement.is_clear or _is_negligible(_stretched(fisher_z, LONGEST_STRETCH)):
        return None
    independent = weights.solve(
        candidates.likelihoods(sample.batch(unit, None), threads), sample.weight
    )
    gains: dict[float, Floats] = {}

    def loss(stretch: float) -> float:
        batch = sample.batch(unit, _stretched(fisher_z, stretch))
        likelihoods = candidates.likelihoods(batch, threads)
        found = weights.solve(likelihoods, sample.weight, start=independent.weights)
        gains[stretch] = sample.weight * (found.log_likelihood - independent.log_likelihood)
        return -float(gains[stretch].sum())

    # If half of the agreement is already too much, less than a quarter of it is the errors'.
    if loss(0.5) >= 0:
        return None
    scipy.optimize.minimize_scalar(
        loss, bounds=(0, LONGEST_STRETCH), options={"xatol": STRETCH_TOLERANCE}
    )
    stretch = max(gains, key=lambda stretch: gains[stretch].sum())
    by_cluster = np.bincount(sample.cluster, gains[stretch], CLUSTERS)
    correlation = _stretched(fisher_z, stretch)
    if by_cluster.sum() < CLEAR * np.sqrt(CLUSTERS) * by_cluster.std():
        return None
    return None if _is_negligible(correlation) else correlation


def improve(
    correlation: Floats, sample: Sample, candidates: Candidates, unit: Floats, threads: int
) -> Floats:
    """The weights are fitted under this correlation, which then takes one EM step (M22)."""
    batch = sample.batch(unit, correlation)
    likelihoods = candidates.likelihoods(batch, threads)
    others = weights.solve(likelihoods, sample.weight).weights
    by_family = candidates.split(others)
    used = by_family.gaussians > LEAST_WEIGHT
    covariance = np.concatenate([np.zeros((1, *correlation.shape)), candidates.covariance[used]])
    own = np.append(by_family.null, by_family.gaussians[used])
    by_family.null[:] = by_family.gaussians[used] = 0

    log_others = np.log(weights.density(likelihoods.relative, others)) + likelihoods.log_unit
    found = _core.mixture_moments(batch, sample.weight, log_others, covariance, own, True, threads)
    slope = (found["observed"] - found["expected"]).sum(axis=0)
    of_errors = correlation + correlation @ slope @ correlation / max(found["mass"].sum(), 1)
    sd = np.sqrt(of_errors.diagonal())
    return _repaired(of_errors / np.outer(sd, sd))


def _stretched(fisher_z: Floats, stretch: float) -> Floats:
    return _repaired(np.tanh(stretch * fisher_z))


def _is_negligible(correlation: Floats) -> bool:
    return bool(abs(correlation - np.eye(len(correlation))).max() < NEGLIGIBLE)


def _repaired(pairs: Floats) -> Floats:
    """Pairs fitted one by one need not make a correlation matrix, until all are shrunk enough."""
    identity = np.eye(len(pairs))
    pairs = (pairs + pairs.T) / 2 * (1 - identity)
    room = 1 - LEAST_EIGENVALUE
    return np.asarray(identity + pairs * room / max(-np.linalg.eigvalsh(pairs)[0], room))
