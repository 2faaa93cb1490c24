"""A batch's closed form, effects and sharing, against enumeration and against stored draws."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from oracles import events
from replicability import BatchReplicabilityEstimator, Priors, ReplicabilityEstimator
from replicability._data.prior_table import resolve
from replicability._engines import many
from scipy import stats

EPS = 0.2
PRIORS = Priors(beta_loc=0, beta_scale=0.5, tau_beta_loc=0, tau_beta_scale=0.3)
SUMMARY = {"outcome": "estimate", "se": "se"}


def summaries(sizes, seed=0):
    """Each triplet has its own random choice of the studies."""
    random, labels = np.random.default_rng(seed), max(sizes) + 1
    rows = [
        (triplet, study, random.normal(0.1, 0.4), random.uniform(0.05, 0.4))
        for triplet, size in enumerate(sizes)
        for study in random.permutation(labels)[:size]
    ]
    return pd.DataFrame(rows, columns=["triplet", "study", "estimate", "se"])


def reduced(table):
    return BatchReplicabilityEstimator(**SUMMARY).reduce(table).studies


def score(studies, analysis, ks=(2,), engine="native", mcse=0.01, threads=2, **options):
    total = len(studies.triplets)
    k, sampler = np.tile(ks, (total, 1)), many.Sampler(engine, mcse, 0, threads)
    priors = resolve(PRIORS, studies)
    return many.score(studies, priors, np.full(total, EPS), k, analysis, sampler, **options)


def enumerated(posterior):
    """Every assignment of classes to the studies, as effects, with its probability."""
    pos, neg = posterior.sf(EPS), posterior.cdf(-EPS)
    chances = np.stack([neg, 1 - pos - neg, pos])
    signs = np.array(list(itertools.product([-1, 0, 1], repeat=len(pos))))
    return signs.astype(float), chances[signs + 1, np.arange(len(pos))].prod(axis=1)


@pytest.mark.parametrize("df", [np.inf, 4.0])
def test_closed_form_equals_enumeration(df):
    studies = reduced(summaries([2, 3, 4, 5, 1, 6, 7, 8, 8]))
    studies = replace(studies, df=df + np.arange(len(studies.se)) % 3)
    found = score(studies, "independent", range(2, 9), original=0, sharing=True)
    value = found.shares.value
    both, row = np.zeros((2, len(studies.labels), len(studies.labels)))
    for triplet in np.flatnonzero(studies.counts > 1):
        own, size = studies.triplet == triplet, studies.counts[triplet]
        signs, chance = enumerated(stats.t(studies.df[own], studies.estimate[own], studies.se[own]))
        defined = events(signs, signs[:, 0], signs[:, 0], EPS)
        for name in value:
            event, given = (np.moveaxis(a, 0, -1) for a in np.broadcast_arrays(*defined[name]))
            expected = (event & given) @ chance / (given @ chance)
            if name == "cond":
                original = expected[studies.study[own] == 0]
                expected = original[0] if len(original) else np.full(size - 1, np.nan)
            got = value[name][own if name.startswith("study_") else triplet]
            if value[name].ndim == 2:
                expected = np.pad(expected, (0, 8 - size), constant_values=np.nan)
            np.testing.assert_allclose(got, expected, atol=1e-13, err_msg=name)
        pairs = np.ix_(studies.study[own], studies.study[own])
        both[pairs] += np.tensordot(chance, signs[:, :, None] * signs[:, None] > 0, 1)
        row[pairs] += (chance @ abs(signs))[:, None]
    np.testing.assert_allclose(found.sharing.both, both, atol=1e-13)
    np.testing.assert_allclose(found.sharing.row, row, atol=1e-13)
    assert {"specific", "opposite", "cond", "overall"} <= set(value)
    assert not found.shares.draws.any()
    for name, error in found.shares.mcse.items():
        np.testing.assert_array_equal(error, 0 * value[name])
    assert set(found.status[4]) == {"too_few_studies"}
    assert np.isnan(value["specific"][4])


def test_closed_form_of_many_alike_studies_is_multinomial():
    size, ks = 60, np.arange(2, 61)
    table = pd.DataFrame({"triplet": 0, "study": range(size), "estimate": 0.05, "se": 0.5})
    value = score(reduced(table), "independent", ks).shares.value
    pos, neg = stats.norm.sf(EPS, 0.05, 0.5), stats.norm.cdf(-EPS, 0.05, 0.5)
    counts = np.array([(p, n, size - p - n) for p in range(61) for n in range(61 - p)])
    chance = stats.multinomial.pmf(counts, size, [pos, neg, 1 - pos - neg])
    np.testing.assert_allclose(value["pos"][0], stats.binom.sf(ks - 1, size, pos), rtol=1e-11)
    for name, classes in [("non_null", counts[:, :2]), ("overall", counts)]:
        expected = chance @ (classes.max(axis=1)[:, None] >= ks)
        np.testing.assert_allclose(value[name][0], expected, rtol=1e-9)


def test_a_tiny_probability_keeps_its_digits():
    table = pd.DataFrame(
        {"triplet": 0, "study": range(2), "estimate": [0, -1.2], "se": [0.01, 0.1]}
    )
    value = score(reduced(table), "independent").shares.value
    tail = stats.norm.sf
    np.testing.assert_allclose(value["pos"].item(), tail(20) * tail(14), rtol=1e-11)
    np.testing.assert_allclose(value["null"].item(), tail(10) - tail(14), rtol=1e-11)


def test_independent_effects_are_those_of_the_t():
    studies = reduced(summaries([3, 4, 1]))
    studies = replace(studies, df=np.array([2, 3, 5, 30, np.inf, 7, 7, 7]))
    effects = score(studies, "independent", effects=True).effects
    posterior = stats.t(studies.df[:7], studies.estimate[:7], studies.se[:7])
    expected = {"mean": posterior.mean(), "sd": posterior.std()}
    expected["lower"], expected["upper"] = posterior.interval(0.95)
    expected["lfsr"] = np.minimum(posterior.cdf(0), posterior.sf(0))
    for name, values in expected.items():
        np.testing.assert_allclose(getattr(effects, name), [*values, np.nan], rtol=1e-9)


def test_only_triplets_with_correlated_errors_are_sampled():
    table = pd.DataFrame({"triplet": [0, 0, 1, 1], "study": list("abac")})
    studies = reduced(table.assign(estimate=[0.3, 0.1, 0.3, 0.1], se=0.3))
    correlation = np.array([[1, 0.8, 0], [0.8, 1, 0], [0, 0, 1]])
    studies = replace(studies, correlation=correlation)
    found = score(studies, "independent", mcse=0.002, effects=True, sharing=True)
    assert (found.shares.draws > 0).tolist() == [True, False]
    for triplet, r in enumerate([0.8, 0]):
        draws = stats.multivariate_normal([0.3, 0.1], 0.09 * np.array([[1, r], [r, 1]]), seed=0)
        draws = draws.rvs(400_000)
        defined = events(draws, draws[:, 0], draws[:, 0], EPS)
        for name in ("pos", "specific", "opposite"):
            assert abs(found.shares.value[name][triplet] - defined[name][0].mean()) < 0.008
        assert abs(found.sharing.both[0, triplet + 1] - defined["non_null"][0].mean()) < 0.008
    np.testing.assert_array_equal(found.effects.sd, 0.3)


@pytest.mark.parametrize(
    ("analysis", "engine"),
    [("hierarchical", "native"), ("hierarchical", "stan"), ("prior", "native")],
)
@pytest.mark.one_case_in(3)
def test_effects_and_sharing_are_those_of_stored_draws(analysis, engine):
    table = summaries([3, 4], seed=1)
    studies = reduced(table)
    options = {"engine": engine, "mcse": 0.005}
    found = score(studies, analysis, effects=True, sharing=True, **options)
    both, row = np.zeros((2, len(studies.labels), len(studies.labels)))
    for triplet, rows in table.groupby("triplet"):
        model = ReplicabilityEstimator(
            EPS, priors=PRIORS, engine="native", mcse=0.002, random_state=0, **SUMMARY
        )
        own = studies.triplet == triplet
        labelled = model.fit(rows).draws(analysis)["beta_s"]
        draws = labelled.sel(study=studies.labels[studies.study[own]]).to_numpy()
        draws = draws.reshape(-1, own.sum())
        lower, upper = np.quantile(draws, [0.025, 0.975], axis=0)
        for name, expected in {"mean": draws.mean(0), "lower": lower, "upper": upper}.items():
            assert (
                abs(getattr(found.effects, name)[own] - expected) < 0.05 * (upper - lower)
            ).all()
        if analysis != "prior":  # A t3's sample SD does not settle.
            np.testing.assert_allclose(found.effects.sd[own], draws.std(axis=0), rtol=0.04)
        wrong = (draws * np.sign(found.effects.mean[own]) <= 0).mean(axis=0)
        np.testing.assert_allclose(found.effects.lfsr[own], wrong, atol=0.02)
        signs = np.sign(draws) * (abs(draws) > EPS)
        pairs = np.ix_(studies.study[own], studies.study[own])
        both[pairs] += (signs[:, :, None] * signs[:, None] > 0).mean(axis=0)
        row[pairs] += abs(signs).mean(axis=0)[:, None]
        for name in ("specific", "opposite"):
            expected = events(draws, draws[:, 0], draws[:, 0], EPS)[name][0].mean()
            assert abs(found.shares.value[name][triplet] - expected) < 0.02
            assert 0 < found.shares.mcse[name][triplet] <= 0.005
    np.testing.assert_allclose(found.sharing.both, both, atol=0.03)
    np.testing.assert_allclose(found.sharing.row, row, atol=0.03)


@pytest.mark.parametrize("analysis", ["hierarchical", "independent", "prior"])
def test_extras_and_threads_change_no_probability(analysis):
    studies = reduced(summaries([2, 5, 1, 9] * 300))
    plain = score(studies, analysis, (2, 3), threads=1)
    one, two = (
        score(studies, analysis, (2, 3), threads=threads, effects=True, sharing=True)
        for threads in (1, 2)
    )
    assert (plain.effects, plain.sharing) == (None, None)
    np.testing.assert_equal(vars(two.shares), vars(plain.shares))
    np.testing.assert_equal(vars(two.effects), vars(one.effects))
    np.testing.assert_equal(vars(two.sharing), vars(one.sharing))


def test_a_failed_triplet_has_no_effects_and_shares_nothing():
    table = summaries([3, 3])
    wild = table.assign(estimate=table.estimate.where(table.index != 4, 1e30))
    found = score(reduced(wild), "hierarchical", effects=True, sharing=True)
    alone = score(reduced(table[:3]), "hierarchical", sharing=True)
    assert found.status[1] == "numerical_failure"
    assert np.isnan(found.effects.mean).tolist() == [False] * 3 + [True] * 3
    np.testing.assert_array_equal(found.sharing.both[:3, :3], alone.sharing.both)
    assert found.sharing.row.sum() == pytest.approx(alone.sharing.row.sum())


@pytest.mark.parametrize("analysis", ["hierarchical", "independent"])
@pytest.mark.parametrize("metric", ["specific", "opposite"])
def test_a_pattern_can_be_the_metric(metric, analysis):
    table = summaries([3, 4, 5] * 2)
    model = BatchReplicabilityEstimator(
        EPS, metric=metric, analysis=analysis, random_state=0, **SUMMARY
    ).fit(table)
    by_triplet = model.probabilities(table)[metric]
    assert by_triplet.dims == ("triplet",)
    assert model.score(table) == pytest.approx(by_triplet.mean().item())


def chance_that_a_new_study_passes(estimates, se, tau_scale):
    """This is a quadrature over beta, tau and each study's mixing variable."""
    beta, tau, mixing = np.ix_(
        np.linspace(-4, 4, 801), np.geomspace(1e-5, 100, 100), np.geomspace(0.01, 1e12, 100)
    )
    mass = np.ravel(mixing * stats.invgamma.pdf(mixing, 1.5, scale=1.5))
    sd, beta, tau = np.sqrt(tau**2 * mixing + se**2), beta[..., 0], tau[..., 0]
    weights = stats.t.pdf(beta, 3, scale=0.5) * tau * stats.t.pdf(tau, 3, scale=tau_scale)
    for estimate in estimates:
        weights = weights * (np.exp(-(((estimate - beta[..., None]) / sd) ** 2) / 2) / sd @ mass)
    return np.average(stats.t.sf(EPS, 3, beta, tau), weights=weights)


@pytest.mark.parametrize("loner", [0.6, 2.0])
def test_tau_mixes_beside_one_study_that_lies_far_from_the_rest(loner):
    estimates = [loner, 0.05, 0.0]
    table = pd.DataFrame({"triplet": 0, "study": range(3), "estimate": estimates, "se": 0.1})
    priors = replace(PRIORS, tau_beta_scale=0.03)
    batch = BatchReplicabilityEstimator(
        EPS, **SUMMARY, priors=priors, analysis="hierarchical", random_state=0, mcse=0.002
    )
    result = batch.fit(table).probabilities(table).isel(triplet=0)
    exact = chance_that_a_new_study_passes(estimates, 0.1, tau_scale=0.03)
    assert result.new_pos == pytest.approx(exact, abs=4 * 0.002)
    # Independent draws would need 62,500.
    assert result.draws < 250_000


def chance_that_an_outlier_passes(estimate, se, others, their_se, tau_scale):
    """This is a quadrature over beta, tau and the mixing variables. The others estimate 0."""
    beta, tau, mixing = np.ix_(
        np.linspace(-0.1, 0.1, 41), np.geomspace(1e-5, 0.3, 80), np.geomspace(0.01, 1e9, 150)
    )
    spread, mass = tau**2 * mixing, mixing * stats.invgamma.pdf(mixing, 1.5, scale=1.5)
    each_other = np.average(
        stats.norm.pdf(0, beta, np.sqrt(spread + their_se**2)), axis=2, weights=mass.ravel()
    )
    prior = stats.t.pdf(beta, 3, scale=0.5) * tau * stats.t.pdf(tau, 3, scale=tau_scale)
    own = stats.norm.pdf(estimate, beta, np.sqrt(spread + se**2))
    weights = prior * mass * own * each_other[..., None] ** others
    trust = spread / (spread + se**2)
    passes = stats.norm.sf(EPS, beta + trust * (estimate - beta), np.sqrt(trust) * se)
    return np.average(passes, weights=weights)


@pytest.mark.parametrize("estimate", [0.9, 1.0, 1.1])
def test_an_outlier_among_many_studies_crosses_between_its_modes(estimate):
    table = pd.DataFrame({"triplet": 0, "study": range(49), "estimate": 0.0, "se": 0.1})
    table.loc[0, ["estimate", "se"]] = estimate, 0.2
    priors = replace(PRIORS, tau_beta_scale=0.01)
    batch = BatchReplicabilityEstimator(
        EPS, **SUMMARY, priors=priors, analysis="hierarchical", random_state=0, mcse=0.003
    )
    result = batch.fit(table).probabilities(table).isel(triplet=0).sel(study=0)
    exact = chance_that_an_outlier_passes(estimate, 0.2, 48, 0.1, tau_scale=0.01)
    assert 0.05 < exact < 0.95
    assert result.study_pos == pytest.approx(exact, abs=4 * 0.003)
    # Independent draws would need up to 28,000, and Gibbs steps alone more than this.
    assert result.draws < 400_000
