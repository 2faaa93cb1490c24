import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from oracles import assert_agree, tutorial_case, tutorial_entry
from replicability import (
    BatchReplicabilityEstimator,
    FractionOfBaseline,
    Priors,
    ReplicabilityEstimator,
    StandardizedEffect,
    checks,
    planning,
    replication_probabilities,
)
from replicability.datasets import load_bcg, simulate_eqtl
from scipy import stats

ROWS = simulate_eqtl(sizes=(40, 90, 60, 30), effect_sd=0.3, heterogeneity=0.2, random_state=4)


def fit(table=ROWS, eps=0.2, **settings):
    settings = {"outcome": "y", "engine": "native", "random_state": 0} | settings
    return ReplicabilityEstimator(eps, **settings).fit(table)


def fit_summary(estimates, se, eps=0.2, **settings):
    table = pd.DataFrame({"study": range(len(estimates)), "y": estimates, "se": se})
    return fit(table, eps, se="se", **settings)


@pytest.fixture(scope="module")
def model():
    return fit()


def test_replibayes_retrospective_and_sensitivity_tables(shared):
    table, settings, printed = tutorial_case(shared)
    model = fit(table, **settings)
    ours = model.leave_one_out(1, [2, 3])
    expected = printed["retrospective"]
    found = [ours[f"loo_{metric[2:-2]}"].item() for metric in expected.index]
    print(f"retrospective: largest difference {abs(found - expected).max():.3f}")
    np.testing.assert_allclose(found, expected, atol=0.03)

    theirs = pd.read_csv(shared / "reference" / "replibayes_sensitivity.csv", index_col=0)
    grid = checks.prior_sensitivity(model, "tau_beta", [10, 50, 90])
    np.testing.assert_allclose(grid.prior_median, theirs.loc["tau_beta_prior_median"], rtol=1e-6)
    np.testing.assert_allclose(
        grid.posterior_median, theirs.loc["tau_beta_posterior_median"], rtol=0.25
    )
    rows = theirs[theirs.index.str.startswith("P_")].dropna()
    found = [
        [tutorial_entry(grid.isel(percentile=i), name) for i in range(3)] for name in rows.index
    ]
    print(f"sensitivity: largest difference {abs(found - rows.to_numpy()).max():.3f}")
    # Their chains had as few as 137 effective draws: two standard errors are 0.085.
    np.testing.assert_allclose(found, rows, atol=0.085)


def test_same_pooled_evidence_different_replicability():
    priors = Priors(beta_scale=1, tau_beta_scale=0.25)
    discordant = fit_summary([0.8, 0.0], 0.05, 0.15, priors=priors, mcse=0.003).probabilities(k=2)
    consistent = fit_summary([0.3, 0.3], 0.25, 0.15, priors=priors, mcse=0.003).probabilities(k=2)
    assert [discordant.beta_pos, consistent.beta_pos] == pytest.approx([0.72, 0.72], abs=0.03)
    assert discordant.pos < 0.01
    assert consistent.pos > 0.6


@pytest.mark.parametrize("engine", ["native", "stan"])
def test_leave_one_out_is_a_refit_without_the_study(model, engine):
    held = fit(engine=engine).leave_one_out("simulated_2").squeeze()
    new = (
        fit(ROWS[ROWS.study != "simulated_2"], mcse=0.003).posterior_["beta_new"].to_numpy().ravel()
    )
    own = model.studies_.loc["simulated_2"]
    alone = stats.t.rvs(own.df, own.estimate, own.se, len(new), random_state=0)
    both = replication_probabilities(np.column_stack([alone, new]), eps=0.2, k=2)
    for name in ("pos", "neg", "null", "non_null", "overall"):
        allowed = 4 * np.hypot(held[f"loo_{name}_mcse"], both[f"{name}_mcse"])
        assert abs(held[f"loo_{name}"] - both[name]) < allowed


def test_leave_one_out_meets_the_mcse_among_many_studies():
    held = fit_summary(np.random.default_rng(0).normal(0.2, 0.3, 150), 0.25).leave_one_out()
    assert set(held.status.values) <= {"ok", "weak_evidence"}
    assert max(held[f"loo_{name}_mcse"].max() for name in ("pos", "null", "overall")) <= 0.01


def test_leave_one_out_errors_are_the_spread_over_seeds():
    model = fit_summary([0.5, 0.1], 0.2)
    runs = []
    for seed in range(0, 300_000, 2000):
        model._adopt(replace(model._fitted(), seed=seed))
        runs.append(model.leave_one_out().to_dataframe())
    runs = pd.concat(runs).groupby("study")
    for name in ("loo_overall", "loo_pos", "loo_null"):
        np.testing.assert_allclose(runs[name].std(), runs[f"{name}_mcse"].mean(), rtol=0.25)


def test_prior_analysis_equals_direct_simulation():
    priors = Priors(beta_loc=0.3, beta_scale=0.2, tau_beta_loc=-0.2, tau_beta_scale=0.3)
    random, size = np.random.default_rng(0), 200_000
    tau = -0.2 + 0.3 * random.standard_t(3, size)
    tau = tau[tau > 0, None]
    beta = 0.3 + 0.2 * random.standard_t(3, tau.shape)
    effects = beta + tau * random.standard_t(3, (len(tau), 5))
    direct = replication_probabilities(effects[:, :4], beta[:, 0], 0.2, beta_new=effects[:, 4])
    ours = fit(priors=priors).probabilities("prior")
    assert_agree(ours.drop_vars("study"), direct.drop_vars("study"))


@pytest.mark.parametrize("parameter", ["tau_beta", "tau_alpha", "beta"])
def test_sensitivity_refits_with_the_rescaled_prior(model, parameter):
    grid = checks.prior_sensitivity(model, parameter, [5, 50])
    assert_agree(grid.sel(percentile=50), model.probabilities())
    scale = (
        getattr(model.priors_, f"{parameter}_scale") * stats.t.ppf(0.525, 3) / stats.t.ppf(0.75, 3)
    )
    direct = fit(
        priors=Priors(**{f"{parameter}_scale": scale}, intercept="study_mean"), random_state=1
    )
    assert_agree(grid.sel(percentile=5), direct.probabilities())


def test_simulation_equals_simulating_rows(model):
    ours = checks.simulation_calibration(model, values=[0.4], n_simulations=400).squeeze("level")
    random, truth = np.random.default_rng(1), model.posterior_.median(("chain", "draw"))
    table = ROWS.drop(columns="triplet").merge(pd.DataFrame({"triplet": range(400)}), how="cross")
    cell = table.triplet, table.study.cat.codes
    beta_s = truth.beta.item() + 0.4 * random.standard_t(3, (400, 4))
    alpha_s = truth.alpha.item() + truth.tau_alpha.item() * random.standard_t(3, (400, 4))
    x = table.x - table.groupby(list(cell)).x.transform("mean")
    table["y"] = random.normal(alpha_s[cell] + beta_s[cell] * x, truth.sigma_s.to_numpy()[cell[1]])
    batch = BatchReplicabilityEstimator(
        0.2, outcome="y", priors=model.priors_, k="all", random_state=0
    )
    slow = batch.fit(table).probabilities(table)
    for name in ("directional", "null", "new_null", "study_null", "beta_non_null"):
        assert (abs(slow[name].mean("triplet") - ours[name]) < 5 * ours[f"{name}_mcse"]).all()
        np.testing.assert_allclose(ours[f"{name}_mcse"], slow[name].std("triplet") / 20, rtol=0.3)


def test_more_heterogeneity_means_less_replication():
    result = checks.simulation_calibration(fit_summary([1, 1.1, 0.9], 0.05), n_simulations=100)
    assert list(result.level) == ["low", "medium", "high"]
    assert (result.pos.sel(k=3).diff("level") < 0).all()


def test_range_and_overlap_of_normal_effects():
    model = fit_summary([0, 1, 1], [1, 1, 0.01], mcse=0.004)
    overlap = checks.density_overlap(model, "independent")
    grid = np.linspace(-8, 8, 200_001)
    densities = stats.norm.pdf(grid, [[0], [1], [1]], [[1], [1], [0.01]])
    exact = np.trapezoid(np.minimum(densities[:, None], densities), grid)
    np.testing.assert_allclose(overlap.pairwise, exact, atol=0.02)
    assert overlap.common == pytest.approx(np.trapezoid(densities.min(axis=0), grid), abs=0.01)
    spread = checks.effect_range(fit_summary([0, 0], 1), "independent")
    assert spread.mean() == pytest.approx(2 / np.sqrt(np.pi), abs=0.05)


def test_planning_equals_simulating_the_new_study():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"study": np.repeat(range(5), 2000), "x": np.tile([0, 1], 5000)})
    table["y"] = random.normal(-random.normal(0.8, 0.2, 5)[table.study] * table.x, 1)
    model = fit(table)
    effects = model.posterior_["beta_new"].to_numpy().ravel()
    t = stats.ttest_ind(
        random.normal(-effects, 1, (15, len(effects))), random.normal(0, 1, (15, len(effects)))
    )
    chances = planning.new_study(model, n=30)
    assert chances.direction == -1
    assert chances.significant == pytest.approx(
        np.mean((t.pvalue < 0.05) & (t.statistic > 0)), abs=0.025
    )
    concludes = stats.norm.cdf(-0.2, random.normal(effects, 0.3), 0.3) > 0.95
    assert planning.new_study(model, se=0.3).exceeds_eps == pytest.approx(
        concludes.mean(), abs=0.015
    )

    plan = planning.required_size(model, 0.9)
    below, at = planning.new_study(model, n=[plan.n - 1, plan.n]).significant
    assert below < 0.9 <= at
    assert f"With {plan.n} rows" in str(plan)


def test_heterogeneity_can_put_a_plan_out_of_reach():
    model = fit(load_bcg(), 0.1, study="trial", outcome="log_risk_ratio", se="se")
    plan = planning.required_size(model, 0.9, "exceeds_eps")
    assert not plan.reachable
    assert plan.limit == model.probabilities().new_neg
    assert "out of reach" in str(plan)
    se = planning.required_size(model, 0.7).se
    assert planning.new_study(model, se=se).significant == pytest.approx(0.7)
    with pytest.raises(ValueError, match="Give se"):
        planning.new_study(model, n=100)


def test_rules_for_eps():
    fits = [
        (np.polyfit(g.x, g.y, 1, full=True), len(g))
        for _, g in ROWS.groupby("study", observed=True)
    ]
    baseline = np.average([f[0][1] for f, _ in fits], weights=[n for _, n in fits])
    assert fit(eps=FractionOfBaseline(0.1)).eps_ == pytest.approx(0.1 * baseline)
    sigma = np.sqrt(sum(f[1][0] for f, _ in fits) / (len(ROWS) - 8))
    assert fit(eps=StandardizedEffect(0.2)).eps_ == pytest.approx(0.2 * sigma)
    assert fit(eps=StandardizedEffect(0.2, per="sd")).eps_ == pytest.approx(
        0.4 * fit().priors_.beta_scale
    )
    with pytest.raises(ValueError, match="not clearly positive"):
        fit(ROWS.assign(y=ROWS.y - baseline + 0.1), FractionOfBaseline(0.1))
    with pytest.raises(ValueError, match="needs individual rows"):
        fit_summary([1, 2], 1, StandardizedEffect(0.2))


def test_robust_errors_are_hc2():
    table = ROWS.assign(age=np.sin(np.arange(len(ROWS))))
    lone = pd.DataFrame({"study": "lone", "x": [1, 0, 0, 0, 0], "y": [3, 1, 2, 4, 1], "age": 0})
    model = fit(pd.concat([table, lone]), robust=True, covariates=["age"])
    assert model.diagnostics_["studies_left_out"] == {"lone": "one row alone decides the slope"}
    assert "sigma_s" not in model.posterior_
    for study, rows in table.groupby("study", observed=True):
        design = np.column_stack([rows.x, rows.age, np.ones(len(rows))])
        inverse = np.linalg.pinv(design)
        residuals, leverage = rows.y - design @ inverse @ rows.y, np.diag(design @ inverse)
        se = np.sqrt(np.sum(inverse[0] ** 2 * residuals**2 / (1 - leverage)))
        assert model.studies_.se[study] == pytest.approx(se, rel=1e-10)


@pytest.mark.parametrize(
    ("statistic", "outcome"),
    [
        ("skewness", lambda x, e: x + np.exp(e)),
        ("kurtosis", lambda x, e: x + e**3),
        ("spread_trend", lambda x, e: x + e * (1 + 2 * x)),
        ("curvature", lambda x, e: 2 * x**2 + e),
    ],
)
def test_predictive_check_sees_each_misfit(statistic, outcome):
    table = ROWS.assign(y=outcome(ROWS.x, np.random.default_rng(0).normal(size=len(ROWS))))
    assert checks.predictive_check(fit(table), table).overall_p.sel(statistic=statistic) < 0.005


def test_predictive_p_values_are_uniform_under_the_model():
    table = simulate_eqtl(sizes=[40] * 150, random_state=0).assign(x=lambda t: t.x > 0)
    table["y"] = np.random.default_rng(0).normal(table.x)
    model = fit(table, mcse=0.05)
    p = checks.predictive_check(model, table).p
    assert p.sel(statistic="curvature").isnull().all()
    assert stats.kstest(p.drop_sel(statistic="curvature"), "uniform").pvalue.min() > 0.01
    with pytest.raises(ValueError, match="not the fitted rows"):
        checks.predictive_check(model, table[1:])


def test_predictive_check_finds_an_outlying_estimate():
    p = checks.predictive_check(fit_summary([0.1, 0, -0.1, 0.05] * 3 + [3], 0.1)).estimate_p
    assert p[-1] < 0.01 < p[:-1].min()


@pytest.mark.parametrize("suffix", ["json", "csv"])
@pytest.mark.one_case_in(2)
def test_command_reaches_every_check(command, tmp_path, model, suffix):
    ROWS.to_csv(tmp_path / "rows.csv", index=False)
    options = ["--eps", 0.2, "--engine", "native", "--check", "all"]
    options += ["--plan-n", 50, 200, "--plan-probability", 0.99]
    out = tmp_path / f"out.{suffix}"
    printed = command(
        "fit", tmp_path / "rows.csv", *options, "--out", out, "--save", tmp_path / "fit.nc"
    )
    for phrase in (
        "others predict",
        "prior alone",
        "rescaled",
        "30 simulations",
        "far apart",
        "model fit",
    ):
        assert phrase in printed
    assert "out of reach" in printed
    table = (
        pd.read_csv(out)
        if suffix == "csv"
        else pd.DataFrame(json.loads(out.read_text())["probabilities"])
    )
    loo = table.query("quantity == 'loo_overall'").probability
    np.testing.assert_allclose(loo, model.leave_one_out().loo_overall)
    assert set(table.query("analysis == 'simulation'").setting) == {"low", "medium", "high"}
    assert printed.startswith(command("fit", tmp_path / "fit.nc"))
    assert "0.35" in command("fit", tmp_path / "fit.nc", "--eps", 0.35)
