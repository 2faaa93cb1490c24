"""The kernel is checked against dense algebra over a list of every component and every subset."""

from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from replicability import _core, replication_probabilities
from replicability._engines.many import Sampler
from replicability._mixture import genes, scoring
from replicability._mixture.kernel import Components
from replicability._mixture.prior import MixturePrior, Unit
from scenarios import EPS, estimator, simulate
from scipy import special

DRAWS = 100_000
PLAIN, UNEVEN = (1,), (0.5, 1.7)
EVENTS = ["pos", "neg", "null", "non_null", "overall", "specific", "opposite"]


def made_up_prior(studies, levels):
    """Every family has weight, and the Gaussians and the slabs both need a second block.

    Two slabs of the first block have the `levels`.
    """
    random = np.random.default_rng(studies)
    roots = random.normal(size=(19, studies, studies)) * random.uniform(0.2, 2, (19, 1, 1))
    roots[:9, :, 1:] = 0
    sizes = np.pad(random.dirichlet(np.ones(studies * 18)).reshape(studies, 18), [(1, 0), (0, 0)])
    components = Components(
        null_weight=0.3,
        covariance=roots @ roots.transpose(0, 2, 1),
        gaussian_weight=0.2 * random.dirichlet(np.ones(19)),
        single_sd=np.array([1.0, 4.0]),
        single_weight=0.15 * random.dirichlet(np.ones(2 * studies)).reshape(studies, 2),
        slab_mean=np.linspace(-6, 6, 18),
        slab_sd=random.uniform(0.4, 1.5, 18),
        slab_outside_share=np.where(np.arange(18) < 6, 0.25, 0),
        slab_levels=np.where(np.arange(18)[:, None] % 12 == 2, levels, 1.0),
        subset_weight=0.35 * sizes,
    )
    unit = Unit(reference_se=0.1, exponent=0.5)
    return MixturePrior(labels=pd.RangeIndex(studies), unit=unit, components=components)


@cache
def listed(prior):
    """Each component is a weight, a mean and a covariance."""
    own, studies = prior.components, len(prior.labels)
    zero, identity = np.zeros(studies), np.eye(studies)
    rows = [(own.null_weight, zero, 0 * identity)]
    rows += [(w, zero, u) for w, u in zip(own.gaussian_weight, own.covariance, strict=True)]
    for (study, scale), weight in np.ndenumerate(own.single_weight):
        rows.append((weight, zero, np.diag(identity[study]) * own.single_sd[scale] ** 2))
    for slab, levels in enumerate(own.slab_levels):
        levels = np.unique(levels)
        choices = np.append(own.slab_outside_share[slab], levels)
        for chosen in product(range(len(choices)), repeat=studies):
            size, factor = np.count_nonzero(chosen), choices[list(chosen)]
            ways = special.comb(studies, size) * len(levels) ** size
            mean, sd = own.slab_mean[slab] * factor, own.slab_sd[slab] * factor
            rows.append((own.subset_weight[size, slab] / ways, mean, np.diag(sd**2)))
    return [np.array(column) for column in zip(*rows, strict=True)]


def exact_posterior(prior, rows, rho, random):
    """The result is the log marginal likelihood of the estimates, and draws of the effects."""
    weight, mean, covariance = listed(prior)
    own, unit = rows.study.to_numpy(), np.sqrt(0.1 * rows.se.median())
    mean, covariance = unit * mean[:, own], unit**2 * covariance[:, own][:, :, own]
    noise = np.outer(rows.se, rows.se) * np.where(np.eye(len(own)), 1, rho)
    gap, inverse = rows.estimate.to_numpy() - mean, np.linalg.inv(covariance + noise)
    misfit = np.einsum("ci,cij,cj->c", gap, inverse, gap) - np.linalg.slogdet(inverse)[1]
    evidence = special.logsumexp(-misfit / 2, b=weight)
    chosen = random.choice(len(weight), DRAWS, p=weight * np.exp(-misfit / 2 - evidence))
    gain = covariance @ inverse
    values, vectors = np.linalg.eigh(gain @ noise)
    root = vectors * np.sqrt(values.clip(0))[:, None]
    centre = mean + np.einsum("cij,cj->ci", gain, gap)
    normals = random.standard_normal((DRAWS, len(own)))
    draws = centre[chosen] + np.einsum("cij,cj->ci", root[chosen], normals)
    return evidence, np.where(abs(draws) < 1e-7, 0, draws)


@cache
def case(studies, rho, levels=PLAIN):
    table, _ = simulate(0, studies, 12, shared=0.4, single=0.2, minority=0.3, correlation=rho)
    table = table[(table.study != table.triplet) | (table.study == 0)]
    prior, random = made_up_prior(studies, levels), np.random.default_rng(0)
    exact = [exact_posterior(prior, rows, rho, random) for _, rows in table.groupby("triplet")]
    data = estimator().reduce(table).studies
    data = data.with_correlation(np.where(np.eye(studies), 1, rho) if rho else None)
    return prior, data, *zip(*exact, strict=True)


def scored(prior, data, mcse=0.002, seed=0, **wanted):
    sampler = Sampler(engine="native", mcse=mcse, seed=seed, threads=2)
    k = np.tile([2, 3], (len(data.triplets), 1))
    return scoring.score(prior, data, np.full(len(k), EPS), k, sampler, 0, **wanted)


CASES = pytest.mark.parametrize(
    ("studies", "rho", "levels"),
    [*product((4, 7), (0, 0.4), [PLAIN]), (4, 0, UNEVEN), (4, 0.4, UNEVEN), (7, 0, UNEVEN)],
)


@CASES
@pytest.mark.one_case_in(3)
def test_events_equal_dense_algebra(instruction_set, studies, rho, levels):
    prior, data, _, draws = case(studies, rho, levels)
    found = scored(prior, data).shares.value
    for triplet, own in enumerate(draws):
        exact = replication_probabilities(own, eps=EPS, k=[2, 3]).isel(study=0)
        for name in EVENTS:
            np.testing.assert_allclose(found[name][triplet], exact[name], atol=0.015, err_msg=name)
        if exact.study_non_null > 0.5:
            np.testing.assert_allclose(found["cond"][triplet], exact.cond, atol=0.02)


@pytest.mark.parametrize("studies", [4, 7])
def test_a_gene_equals_dense_algebra(studies):
    """The twelve triplets make three genes, and each variant counts equally."""
    prior, data, evidence, draws = case(studies, 0)
    z = data.estimate / data.se
    log_null = np.bincount(data.triplet, -(z**2) / 2 - np.log(data.se))
    marginal = np.exp(evidence - log_null).reshape(3, 4)
    own = [replication_probabilities(one, eps=EPS, k=2).directional.item() for one in draws]
    parts = marginal * np.reshape(own, (3, 4))

    grouped = genes.Genes(variants=data, gene=np.arange(12) // 4, log_share=np.log([0.25] * 12))
    sampler = Sampler(engine="native", mcse=0.002, seed=0, threads=2)
    found = genes.evidence(prior, grouped, np.full(12, EPS), np.full(12, 2), sampler)
    np.testing.assert_allclose(found.probability, parts.sum(1) / marginal.sum(1), atol=0.01)
    expected = np.log((marginal.mean(1) - 0.3) / 0.7)
    np.testing.assert_allclose(found.log_bayes_factor, expected, atol=1e-3)
    assert list(found.lead % 4) == list(parts.argmax(1))


@CASES
@pytest.mark.one_case_in(3)
def test_effects_and_sharing_equal_dense_algebra(instruction_set, studies, rho, levels):
    prior, data, _, draws = case(studies, rho, levels)
    found = scored(prior, data, effects=True, sharing=True)
    both = np.zeros((studies, studies))
    for triplet, own in enumerate(draws):
        entries = np.flatnonzero(data.triplet == triplet)
        entries = entries[np.argsort(data.study[entries])]
        effects = {name: values[entries] for name, values in vars(found.effects).items()}
        np.testing.assert_allclose(effects["mean"], own.mean(axis=0), atol=0.004)
        # With correlated errors the sum over subsets is an approximation (M9).
        np.testing.assert_allclose(effects["sd"], own.std(axis=0), atol=0.008 if rho else 0.004)
        wrong = own * np.sign(effects["mean"]) <= 0
        np.testing.assert_allclose(effects["lfsr"], wrong.mean(axis=0), atol=0.02)
        slack = 0.015 if rho else 0.005
        for end, share in (("lower", 0.025), ("upper", 0.975)):
            assert ((own < effects[end]).mean(axis=0) < share + slack).all()
            assert ((own <= effects[end]).mean(axis=0) > share - slack).all()
        pos, neg = 1.0 * (own > EPS), 1.0 * (own < -EPS)
        exact = pos.mean(axis=0)
        np.testing.assert_allclose(found.shares.value["study_pos"][entries], exact, atol=0.02)
        both[np.ix_(data.study[entries], data.study[entries])] += pos.T @ pos + neg.T @ neg
    np.testing.assert_allclose(found.sharing.both, both / DRAWS, atol=0.04)


@pytest.mark.parametrize("studies", [4, 7])
@pytest.mark.parametrize("levels", [PLAIN, UNEVEN])
def test_likelihoods_equal_dense_algebra(instruction_set, studies, levels):
    prior, data, evidence, _ = case(studies, 0, levels)
    own = prior.components
    found = _core.mixture_likelihoods(scoring.to_batch(prior, data), own, np.eye(18), 1)
    families = own.null_weight, own.gaussian_weight, own.single_weight, own.subset_weight[1:]
    weights = np.concatenate([np.ravel(family) for family in families])
    of_estimates = found["log_unit"] - np.bincount(data.triplet, np.log(data.se))
    np.testing.assert_allclose(
        np.log(weights @ found["relative"]) + of_estimates, evidence, atol=1e-4
    )


def test_far_levels_with_correlated_errors_stay_near_dense_algebra():
    """The shared error then has several modes, which (M9) takes less well."""
    prior, data, _, draws = case(7, 0.4, UNEVEN)
    found = scored(prior, data, effects=True)
    mean = np.concatenate([own.mean(axis=0) for own in draws])
    in_order = np.lexsort((data.study, data.triplet))
    assert (abs(found.effects.mean[in_order] - mean) / data.se[in_order]).max() < 0.3
    exact = [replication_probabilities(own, eps=EPS, k=[2, 3]).pos for own in draws]
    np.testing.assert_allclose(found.shares.value["pos"], exact, atol=0.03)


def test_level_scores_are_the_gradient_of_the_log_likelihood(instruction_set):
    prior, data, _, _ = case(4, 0, UNEVEN)
    own, batch, count = prior.components, scoring.to_batch(prior, data), np.linspace(1, 2, 12)

    def log_likelihood(slab, level, step):
        levels = own.slab_levels.copy()
        levels[slab, level] *= np.exp(step)
        return count @ _core.mixture_log_bayes_factors(batch, replace(own, slab_levels=levels), 2)

    found = _core.mixture_level_scores(batch, count, own, 2)["score"]
    for cell in product((2, 14), (0, 1)):
        slope = (log_likelihood(*cell, 0.005) - log_likelihood(*cell, -0.005)) / 0.01
        assert found[cell] == pytest.approx(slope, rel=0.01, abs=1e-3)


def test_mcse_is_met_and_is_no_less_than_the_spread_over_seeds():
    prior, data, _, _ = case(4, 0)
    runs = [scored(prior, data, mcse=0.01, seed=seed << 20).shares for seed in range(100)]
    for name in EVENTS:
        stated = np.array([run.mcse[name] for run in runs])
        spread = np.std([run.value[name] for run in runs], axis=0)
        assert stated.max() <= 0.01
        assert (spread <= 1.25 * stated.mean(axis=0)).all()


@pytest.mark.parametrize("of_errors", [False, True])
@pytest.mark.parametrize("equal_errors", [False, True])
def test_moments_are_the_gradient_of_the_log_likelihood(instruction_set, of_errors, equal_errors):
    prior, data, _, _ = case(4, 0.4)
    data = data.select(np.repeat(np.arange(12), 5))
    batch = scoring.to_batch(
        prior, replace(data, se=np.full(len(data.se), 0.1)) if equal_errors else data
    )
    own, count = prior.components, np.linspace(1, 2, 60)
    change = np.zeros((4, 4))
    change[1, 2] = change[2, 1] = 1e-3

    def moments(step):
        moved = replace(batch, correlation=batch.correlation + of_errors * step * change)
        covariance = own.covariance + 0.1 * np.eye(4) + (not of_errors) * step * change
        others = np.full(60, -9.0)
        return _core.mixture_moments(
            moved, count, others, covariance, own.gaussian_weight, of_errors, 2
        )

    slope = count @ (moments(1)["log_likelihood"] - moments(-1)["log_likelihood"]) / 2e-3
    found = moments(0)
    assert (found["observed"] - found["expected"])[:, 1, 2].sum() == pytest.approx(slope, rel=5e-3)
