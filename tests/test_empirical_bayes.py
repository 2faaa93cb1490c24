import numpy as np
import pandas as pd
import pytest
from replicability import BatchReplicabilityEstimator, EmpiricalBayes, InputError
from replicability.datasets import simulate_eqtl
from scipy import optimize, special, stats

ROWS = simulate_eqtl(12, (40, 90, 60), heterogeneity=0.15, random_state=0)


def rows_batch(**settings):
    usual = {"eps": 0.1, "outcome": "y", "analysis": "hierarchical", "random_state": 0}
    return BatchReplicabilityEstimator(**usual | settings)


def summary_batch(**settings):
    return rows_batch(**{"outcome": "estimate", "se": "se"} | settings)


def test_the_authors_recipe():
    moments = []
    for _, triplet in ROWS.groupby("triplet"):
        fits = [
            np.polyfit(g.x, g.y, 1, cov=True) for _, g in triplet.groupby("study", observed=True)
        ]
        b, w = np.array([f[0] for f in fits]), 1 / np.array([np.diag(f[1]) for f in fits])
        m = (w * b).sum(axis=0) / w.sum(axis=0)
        t = np.sqrt((w * (b - m) ** 2).sum(axis=0) / w.sum(axis=0))
        groups = [g for _, g in triplet.groupby("study", observed=True)]
        df = np.array([len(g) - 2 for g in groups])
        rss = np.array(
            [((g.y - np.polyval(c, g.x)) ** 2).sum() for g, c in zip(groups, b, strict=True)]
        )
        moments.append([*m, *t, (df * np.sqrt(rss / df)).sum() / df.sum()])
    mean, sd, c = np.mean(moments, axis=0), np.std(moments, axis=0, ddof=1), np.sqrt(1 / 3)
    expected = {"beta_loc": mean[0], "beta_scale": c * sd[0], "tau_beta_scale": c * mean[2]}
    expected |= {"alpha_loc": mean[1], "alpha_scale": c * sd[1], "tau_alpha_scale": c * mean[3]}
    expected |= {
        "sigma_loc": mean[4],
        "sigma_scale": c * sd[4],
        "tau_beta_loc": 0,
        "tau_alpha_loc": 0,
    }
    lone = ROWS[(ROWS.triplet == 0) & (ROWS.study == "simulated_1")].assign(triplet=99)
    priors = (
        rows_batch(priors=EmpiricalBayes(standardize=False)).fit(pd.concat([ROWS, lone])).priors_
    )
    assert {name: getattr(priors, name) for name in expected} == pytest.approx(expected, rel=1e-12)
    assert (priors.intercept, priors.standardized) == ("zero", False)


def long_table(estimate, se):
    triplet, study = np.nonzero(~np.isnan(estimate))
    columns = {"estimate": estimate[triplet, study], "se": se[triplet, study]}
    return pd.DataFrame({"triplet": triplet, "study": study, **columns})


def learned_scales(table, **settings):
    priors = summary_batch(**settings).fit(table).priors_
    return np.array([priors.beta_scale, priors.tau_beta_scale])


def from_the_model(triplets, se, scales, correlation=0.0, seed=0):
    """Estimates and errors as (triplet, study), with the scales in units of the median error."""
    random = np.random.default_rng(seed)
    se = np.tile(se, (triplets, 1)) / np.median(se)
    beta, tau = (scale * random.standard_t(3, (triplets, 1)) for scale in scales)
    noise = np.sqrt(1 - correlation) * random.normal(size=se.shape)
    noise += np.sqrt(correlation) * random.normal(size=(triplets, 1))
    return beta + tau * random.standard_t(3, se.shape) + se * noise, se


def t3_plus_normal(x, tau, se):
    """The density in closed form, by a route that the package does not take.

    A t3 has the characteristic function (1 + a|t|) exp(-a|t|) with a = sqrt(3) tau. So the density
    is V - a dV/da, for the Voigt profile V, which is the real part of Faddeeva's function.
    """
    a, root = np.sqrt(3) * tau, np.sqrt(2) * se
    z = (x + 1j * a) / root
    w = special.wofz(z)
    dw_da = (2j / np.sqrt(np.pi) - 2 * z * w) * 1j / root
    return (w - a * dw_da).real.clip(0) / (root * np.sqrt(np.pi))


def slow_scales(estimate, se):
    """The marginal likelihood is summed over plain cells of beta and tau, and searched blindly."""
    unit = np.nanmedian(np.where(np.isnan(estimate), np.nan, se), axis=1, keepdims=True)
    estimate, se = estimate / unit, np.where(np.isnan(estimate), np.nan, se / unit)
    beta_edges, tau_edges = np.sinh(np.linspace(-5, 5, 301)), np.sinh(np.linspace(0, 8, 61)) / 20
    beta, tau = ((edges[1:] + edges[:-1]) / 2 for edges in (beta_edges, tau_edges))
    likelihood = np.ones((len(estimate), len(beta), len(tau)))
    for triplet, study in zip(*np.nonzero(~np.isnan(estimate)), strict=True):
        residual = estimate[triplet, study] - beta[:, None]
        likelihood[triplet] *= t3_plus_normal(residual, tau, se[triplet, study])
    pooled_se = np.median(np.nansum(se**-2, axis=1) ** -0.5)

    def loss(log_scales):
        a, b = np.exp(log_scales)
        beta_mass = np.diff(stats.t.cdf(beta_edges, 3, scale=a))
        tau_mass = 2 * np.diff(stats.t.cdf(tau_edges, 3, scale=b))
        return -np.log(likelihood @ tau_mass @ beta_mass).sum() + pooled_se / a + pooled_se / b

    return np.exp(optimize.minimize(loss, [0, 0], method="Nelder-Mead").x)


@pytest.mark.parametrize(
    ("se", "scales"),
    [
        ([1, 2], (2, 1)),
        ([1, 0.5, 2, 1.5], (3, 0.2)),
        ([1, 1, 1], (0.2, 2)),
        ([0.2, 1, 1, 2], (0.5, 0.5)),
        ([1, 2, 1], (0, 0)),
        ([1, 2, 1] * 4, (1, 1)),
    ],
    ids=["two", "homogeneous", "heterogeneous", "one giant", "no effects", "twelve"],
)
@pytest.mark.one_case_in(3)
def test_scales_maximise_the_marginal_likelihood(se, scales):
    estimate, se = from_the_model(40, se, scales)
    estimate[::3, 2:3] = np.nan
    units = np.geomspace(1e-3, 1e3, len(se))[:, None]
    found = learned_scales(long_table(estimate * units, se * units))
    assert found == pytest.approx(slow_scales(estimate, se), rel=0.02)


@pytest.mark.parametrize("scales", [(2, 0.7), (3000, 1), (500, 200)])
def test_scales_of_the_model_itself_are_recovered(scales):
    """The batch is larger than the sample that is taken of it."""
    table = long_table(*from_the_model(6000, [1, 0.5, 2, 1], scales))
    assert learned_scales(table) == pytest.approx(scales, rel=0.08)


def test_shared_errors_are_not_taken_for_shared_effects():
    table = long_table(*from_the_model(4000, [1, 0.8, 1.3, 1, 1], (0.6, 0.5), correlation=0.4))
    assert learned_scales(table, error_correlation=0.4) == pytest.approx((0.6, 0.5), rel=0.08)
    assert learned_scales(table, error_correlation=None)[0] > 0.7


def test_duplicated_studies_are_refused():
    estimate, se = from_the_model(50, [1], (2, 0))
    with pytest.raises(InputError, match=r"tau_beta_scale cannot be learned.*duplicated"):
        learned_scales(long_table(np.tile(estimate, 3), np.tile(se, 3)), allow="same-numbers")


def test_rows_learn_the_slopes_scales_only():
    random = np.random.default_rng(0)
    beta, tau = (scale * random.standard_t(3, (1500, 1)) for scale in (0.1, 0.05))
    effect = beta + tau * random.standard_t(3, (1500, 3))
    x = random.normal(0, 5, (*effect.shape, 200))
    triplet, study, _ = np.indices(x.shape).reshape(3, -1)
    y = 40 * (effect[:, :, None] * x / 5 + random.normal(size=x.shape))
    table = pd.DataFrame({"triplet": triplet, "study": study, "x": x.ravel(), "y": y.ravel()})
    priors = rows_batch().fit(table).priors_
    assert (priors.beta_scale, priors.tau_beta_scale) == pytest.approx((0.1, 0.05), rel=0.12)
    assert (priors.beta_loc, priors.standardized, priors.intercept) == (0, True, "study_mean")
    assert (priors.alpha_scale, priors.tau_alpha_scale, priors.sigma_scale) == (None, None, None)


def test_scales_depend_on_no_order_unit_or_sign():
    table = simulate_eqtl(4500, shared=0.2, summary=True, random_state=0)
    scales = learned_scales(table)
    assert list(learned_scales(table.sample(frac=1, random_state=0))) == list(scales)
    random = np.random.default_rng(0)
    unit = (10 ** random.uniform(-100, 100, 4500))[table.triplet]
    sign = random.choice([-1, 1], 4500)[table.triplet]
    changed = table.assign(estimate=table.estimate * unit * sign, se=table.se * unit)
    assert learned_scales(changed) == pytest.approx(scales, rel=1e-9)


def test_without_effects_the_scales_are_small_and_nothing_replicates():
    table = simulate_eqtl(2000, shared=0, summary=True, random_state=0)
    batch = summary_batch().fit(table)
    assert 0.02 < batch.priors_.beta_scale < 0.2
    assert 0.02 < batch.priors_.tau_beta_scale < 0.2
    assert batch.transform(table).directional.max() < 0.2
    # The tails leave room for an effect that the batch did not have.
    strong = table[table.triplet == 0].assign(estimate=lambda t: 8 * t.se.max())
    assert batch.transform(strong).directional.item() > 0.95


SPARSE = {
    "equal studies": simulate_eqtl(5000, shared=0.1, specific=0.1, summary=True, random_state=0),
    # The heterogeneity is barely identified here, so its scale is easy to move.
    "one giant study": simulate_eqtl(
        3750, (6000, 300, 150, 100), shared=0.1, heterogeneity=0, summary=True, random_state=0
    ),
}


# With a giant study, about one triplet in several thousand has two modes that mix slowly.
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("table", SPARSE.values(), ids=SPARSE)
@pytest.mark.thorough
def test_a_wild_estimate_moves_no_other_triplet(table):
    """Several strong estimates are spoiled in turn, since the sample does not hold them all."""
    assert len(table) == 15_000
    batch = summary_batch().fit(table)
    scales = np.array([batch.priors_.beta_scale, batch.priors_.tau_beta_scale])
    strongest = (table.estimate / table.se).abs().nlargest(4).index
    spoiled = [
        table.assign(estimate=table.estimate.mask(table.index == i, -9999)) for i in strongest
    ]
    moves = [abs(learned_scales(one) / scales - 1).max() for one in spoiled]
    assert 0 < max(moves) < 0.01

    worst = np.argmax(moves)
    before, after = batch.transform(table), summary_batch().fit_transform(spoiled[worst])
    others = before.index.drop(table.triplet[strongest[worst]])
    assert (after.directional - before.directional)[others].abs().max() < 0.02

    # The largest of all columns' changes is Monte Carlo noise, so they get more draws.
    names = ["pos", "neg", "null", "beta_non_null", "new_non_null"]
    most_moved = (after[names] - before[names]).loc[others].abs().max(axis=1).nlargest(20).index
    part = table[table.triplet.isin(most_moved)]
    before, after = (
        summary_batch(mcse=0.002).fit(t).transform(part) for t in (table, spoiled[worst])
    )
    assert (after[names] - before[names]).abs().max(axis=None) < 0.02


def test_a_wild_outcome_in_rows_barely_moves_the_scales():
    table = simulate_eqtl(4000, (40, 90, 60), shared=0.3, random_state=0)
    spoiled = table.assign(y=table.y.mask(table.index == 200, -9999))
    before, after = (rows_batch().fit(t).priors_ for t in (table, spoiled))
    assert after.beta_scale == pytest.approx(before.beta_scale, rel=0.01)
    assert after.tau_beta_scale == pytest.approx(before.tau_beta_scale, rel=0.01)


def test_a_rare_study_changes_no_prior():
    table = SPARSE["one giant study"]
    rare = pd.DataFrame({"triplet": range(100), "study": "rare", "estimate": 0.8, "se": 0.1})
    assert list(learned_scales(pd.concat([table, rare]))) == list(learned_scales(table))


def test_studies_that_are_all_rare_are_all_used():
    table = long_table(*from_the_model(300, [1, 2, 1], (2, 1)))
    own_labs = table.assign(study=np.where(table.study == 0, -1, table.index))
    assert learned_scales(own_labs) == pytest.approx(learned_scales(table), rel=1e-6)
