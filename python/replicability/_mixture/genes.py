"""A gene replicates if one of its variants does. Any other group of triplets is treated alike.

Under this model a gene has one component, which shows in one of its variants, each as likely as the
next (M24). That needs no linkage matrix.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from replicability import _core
from replicability._data.studies import Studies
from replicability._engines.many import Sampler
from replicability._mixture import styles
from replicability._mixture.candidates import CORRELATIONS, Candidates, Likelihoods
from replicability._mixture.doubt import cautious_weights
from replicability._mixture.kernel import Components
from replicability._mixture.prior import MixturePrior
from replicability._mixture.sample import LEAST_TRIPLETS, Sample
from replicability._mixture.scoring import score, to_batch
from replicability._utils.threads import one_blas_thread
from replicability._utils.types import Floats, Ints

MOST_SHAPES = 32
"""The genes' prior takes over this many shapes of the triplets', the heaviest first."""
SAME_SHAPE_DECIMALS = 5
MOST_DOUBLINGS = 4
"""At sixteen times the usual error, a variant already takes the fewest draws that it can."""
LEARNING_ESTIMATES = 200_000
LEAST_LEARNING_VARIANTS = 20_000
"""The weights are learned from whole genes with that many estimates, or this many variants."""


@dataclass(frozen=True, kw_only=True)
class Genes:
    """Each gene is represented by a sample of its variants, which lie next to each other."""

    variants: Studies
    gene: Ints
    """Each variant's gene is numbered from 0, in an order that the data have no say in."""
    log_share: Floats
    """Each variant stands for this share of its gene's variants, W / n in (M25)."""

    @property
    def starts(self) -> Ints:
        return np.flatnonzero(np.diff(self.gene, prepend=-1))

    def select(self, variants: Ints) -> Self:
        return replace(
            self,
            variants=self.variants.select(variants),
            gene=self.gene[variants],
            log_share=self.log_share[variants],
        )

    def log_mean(self, log_values: Floats) -> Floats:
        """Each gene has the log of the mean over all its variants, sampled or not."""
        return np.asarray(np.logaddexp.reduceat(log_values + self.log_share, self.starts))


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """Each field has a value for each gene."""

    probability: Floats
    log_bayes_factor: Floats
    """It compares any effect with none."""
    lead: Ints
    """This variant adds most to the probability."""


def log_bayes_factors(prior: MixturePrior, studies: Studies, threads: int) -> Floats:
    """Each triplet has B of (M23). Every triplet must have a study."""
    effects = replace(prior.with_new_study, null_weight=0.0)
    return _core.mixture_log_bayes_factors(to_batch(prior, studies), effects, threads)


@one_blas_thread()
def learn(prior: MixturePrior, genes: Genes, threads: int) -> MixturePrior | None:
    """The triplets' `prior` gives the unit, shapes and styles. Too few genes give None."""
    genes = _for_learning(prior, genes)
    count = len(genes.starts)
    if count < LEAST_TRIPLETS:
        return None
    columns = np.argsort(prior.positions(genes.variants.labels))[: len(prior.labels)]
    if len(np.unique(genes.variants.study)) < len(prior.labels):
        return None
    sample = Sample.whole(genes.variants, columns)
    unit = prior.unit.of(sample.median_se)
    candidates = Candidates.standard(sample, unit).with_shapes(_shapes(prior.components))
    candidates = candidates.with_styles(styles.of(prior.components))
    correlation = genes.variants.correlation
    batch = sample.batch(unit, None if correlation is None else correlation[columns][:, columns])
    of_variants = candidates.likelihoods(batch, threads)
    of_genes = _mean_likelihoods(of_variants, candidates.log_null(batch, threads), genes)
    weights = cautious_weights(candidates, of_genes, np.ones(count))
    return replace(prior, components=candidates.components(weights))


def evidence(prior: MixturePrior, genes: Genes, eps: Floats, k: Ints, sampler: Sampler) -> Evidence:
    """Each variant has its own `eps` and `k`."""
    null_weight = prior.components.null_weight
    log_null = np.log(null_weight) if null_weight > 0 else -np.inf
    log_effect = log_bayes_factors(prior, genes.variants, sampler.threads)
    # This is (M24), in which the null's Bayes factor needs no sample.
    gene_effect = genes.log_mean(log_effect)
    log_marginal = np.logaddexp(log_null, log_effect)
    gene_marginal = np.logaddexp(log_null, gene_effect)
    share = np.exp(log_marginal + genes.log_share - gene_marginal[genes.gene])
    directional = _directional(prior, genes.variants, share, eps, k, sampler)
    # Probabilities within the error of 0 are alike, and then the Bayes factor picks the lead.
    part = log_marginal + np.log(np.maximum(directional, sampler.mcse))
    return Evidence(
        probability=np.minimum(np.add.reduceat(share * directional, genes.starts), 1),
        log_bayes_factor=gene_effect - np.log1p(-null_weight),
        lead=np.lexsort((-part, genes.gene))[genes.starts],
    )


def _directional(
    prior: MixturePrior, variants: Studies, share: Floats, eps: Floats, k: Ints, sampler: Sampler
) -> Floats:
    """An error of mcse / sqrt(share) for each variant leaves their gene with at most mcse."""
    with np.errstate(divide="ignore"):
        doublings = np.clip(np.nan_to_num(-np.log2(share) / 2), 0, MOST_DOUBLINGS).astype(np.int64)
    directional = np.empty(len(share))
    for own in np.unique(doublings):
        chosen = np.flatnonzero(doublings == own)
        rougher = replace(sampler, mcse=sampler.mcse * 2.0**own)
        found = score(prior, variants.select(chosen), eps[chosen], k[chosen, None], rougher)
        directional[chosen] = np.maximum(
            found.shares.value["pos"], found.shares.value["neg"]
        ).ravel()
    return directional


def _for_learning(prior: MixturePrior, genes: Genes) -> Genes:
    """The first genes are a random sample. They keep the studies that the prior knows."""
    most = max(LEARNING_ESTIMATES // len(prior.labels), LEAST_LEARNING_VARIANTS)
    last_gene = genes.gene[:most].max(initial=-1)
    genes = genes.select(np.flatnonzero(genes.gene <= last_gene))
    is_known = prior.positions(genes.variants.labels) < len(prior.labels)
    genes = replace(genes, variants=genes.variants.take(is_known[genes.variants.study]))
    return genes.select(np.flatnonzero(genes.variants.counts > 0))


def _shapes(components: Components) -> Floats:
    """The result has the Gaussians' shapes, other than the standard ones, each once."""
    covariance = components.covariance[np.argsort(-components.gaussian_weight, kind="stable")]
    identity = np.eye(covariance.shape[1])
    standard = np.array([np.maximum(identity, shared) for shared in CORRELATIONS])
    variance = covariance.diagonal(axis1=1, axis2=2).mean(axis=1)
    shapes = np.concatenate([standard, covariance / variance[:, None, None]])
    _, first = np.unique(shapes.round(SAME_SHAPE_DECIMALS) + 0.0, axis=0, return_index=True)
    return np.asarray(shapes[np.sort(first)[len(standard) :][:MOST_SHAPES]])


def _mean_likelihoods(of_variants: Likelihoods, log_null: Floats, genes: Genes) -> Likelihoods:
    """Under each candidate, a gene has the mean of its variants' Bayes factors."""
    log_scale = of_variants.log_unit - log_null + genes.log_share
    starts = genes.starts
    log_unit = np.maximum(np.maximum.reduceat(log_scale, starts), 0)
    scale = np.exp(log_scale - np.repeat(log_unit, np.diff(starts, append=len(log_scale))))
    relative = np.add.reduceat(of_variants.relative * scale.astype(np.float32), starts, axis=1)
    relative[0] = np.exp(-log_unit)
    return Likelihoods(relative, log_unit)
