import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from replicability.classical import (
    across_features,
    effect_sizes,
    forecasts,
    meta_analysis,
    miller,
    pairwise,
    partial_conjunction,
)
from replicability.datasets import load_bcg, simulate_eqtl
from scipy import integrate, stats

PRIORS = {"conditional": "point", "predictive": "flat", "EB": "sceptical"}
METHODS = {"N": ("flat", 0), "S": ("sceptical", 0), "H": ("flat", 0.08), "SH": ("sceptical", 0.08)}


@pytest.fixture
def reference(shared):
    return lambda name: pd.read_csv(shared / "reference" / f"{name}.csv")


def close(found, expected, rtol=1e-6):
    assert_allclose(found, expected, rtol=rtol, atol=1e-15)


def test_prediction_interval_grid(reference):
    for prior, t in reference("prediction_interval_grid").groupby("prior"):
        settings = {"tau": t.tau, "prior": PRIORS[prior], "confidence": t.conf_level}
        found = forecasts.prediction_interval(t.thetao, t.seo, t.ser, **settings)
        close(np.transpose(found), t[["lower", "mean", "upper"]])


def test_power_grid(reference):
    for prior, t in reference("power_significance_grid").groupby("prior"):
        settings = {"tau": t.h**0.5, "prior": PRIORS[prior], "alpha": 2 * t.level_one_sided}
        for either, column in [(False, "power"), (True, "power_either_direction")]:
            found = forecasts.significance_probability(
                t.zo, 1, t.c**-0.5, **settings, either_direction=either
            )
            close(found, t[column])


def check_sceptical(t, *pair):
    close(pairwise.sceptical_p(*pair), t.psceptical_golden)
    close(pairwise.sceptical_p(*pair, "nominal"), t.psceptical_nominal)
    close(pairwise.sceptical_p(*pair, "nominal", two_sided=True), t.psceptical_nominal_two_sided)
    # The table's own integration is good to about 1e-4.
    assert_allclose(pairwise.sceptical_p(*pair, "controlled"), t.psceptical_controlled, atol=1e-4)


def test_sceptical_and_q_grids(reference):
    t = reference("psceptical_grid")
    check_sceptical(t, t.zo, 1, t.zr * t.c**-0.5, t.c**-0.5)
    t = reference("qtest_grid")
    assert_allclose(pairwise.q_test(t.thetao, t.seo, t.thetar, t.ser), t.qtest_p, rtol=1e-6)


@pytest.mark.parametrize("c", [0.01, 0.3, 1, 40])
@pytest.mark.parametrize("z", [0.02, 1.5, 12])
def test_controlled_p_is_its_defining_integral(z, c):
    pair = z, 1, 1.3 * z / np.sqrt(c), 1 / np.sqrt(c)
    s = stats.norm.isf(pairwise.sceptical_p(*pair, "nominal"))

    def success(z_o):
        return stats.norm.pdf(z_o) * stats.norm.sf(s * np.sqrt(1 + c / ((z_o / s) ** 2 - 1)))

    rate = integrate.quad(
        success, s, s + 30, points=[1.01 * s, 1.3 * s + 0.1], epsabs=0, limit=200
    )[0]
    assert_allclose(pairwise.sceptical_p(*pair, "controlled"), np.sqrt(rate), rtol=1e-6)


def test_replication_projects(reference):
    t = reference("rprojects_values")
    for method, (prior, tau) in (METHODS | {"cond": ("point", 0)}).items():
        arguments, settings = (t.fiso, t.se_fiso, t.se_fisr), {"prior": prior, "tau": tau}
        interval = forecasts.prediction_interval(*arguments, **settings)
        close(np.transpose(interval), t[[f"pi_{method}_{part}" for part in interval._fields]])
        close(forecasts.significance_probability(*arguments, **settings), t[f"power_{method}"])
    check_sceptical(t, t.fiso, t.se_fiso, t.fisr, t.se_fisr)
    close(pairwise.q_test(t.fiso, t.se_fiso, t.fisr, t.se_fisr), t.qtest_p)


def test_pawel_and_held_to_the_printed_digit(reference):
    pairs = reference("rprojects")
    digits = {"expected": 1, "quadratic_score": 2, "log_score": 2, "crps": 2, "brier": 3}
    digits |= {"n": 0, "observed": 0, "brier_normalized": 3, "spiegelhalter_z": 2}
    published = reference("pawel_held_2020_published").rename(
        columns=lambda c: c.removesuffix("_significant")
    )
    for _, row in published.iterrows():
        t, (prior, tau) = pairs[pairs.project == row.project], METHODS[row.method]
        found = forecasts.evaluate(t.fiso, t.se_fiso, t.fisr, t.se_fisr, prior=prior, tau=tau)
        assert round(100 * found.coverage) == row.coverage_percent
        assert {n: round(found[n], d) for n, d in digits.items()} == row[list(digits)].to_dict()
        if row.gof_p.startswith("<"):
            assert found.goodness_of_fit_p < float(row.gof_p[1:])
        else:
            assert round(found.goodness_of_fit_p, len(row.gof_p) - 2) == float(row.gof_p)


@pytest.mark.parametrize("prior", forecasts.PRIORS)
@pytest.mark.parametrize("wanted", [0.1, 0.5, 0.8, 0.975])
def test_sample_size_inverts_the_probability(prior, wanted):
    original, settings = np.array([-4, 0, 0.5, 1.5, 2.5, 9]), {"prior": prior, "tau": 0.5}
    size, limit = forecasts.sample_size(original, 1, wanted, **settings)
    reached = np.isfinite(size)
    assert list(reached) == list(limit > wanted)
    close(
        forecasts.significance_probability(original[reached], 1, size[reached] ** -0.5, **settings),
        wanted,
    )
    close(forecasts.significance_probability(original, 1, 1e-12, **settings), limit)


def test_bayes_factors(reference):
    t = reference("replication_bf_normal")
    close(pairwise.bayes_factor(t.theta_o, t.se_o, t.theta_r, t.se_r), t.bf_r0)
    for design, t in reference("replication_bf_t").groupby("design"):
        second = {"n2_original": t.n2_o, "n2_replication": t.n2_r} if design == "two_sample" else {}
        close(pairwise.bayes_factor_t(t.t_o, t.n1_o, t.t_r, t.n1_r, **second), t.bf_r0)


@pytest.mark.parametrize(
    ("t_o", "n_o", "t_r", "n_r"), [(3, 2, 2, 2), (6, 3, -2, 200), (2, 90, 9, 3)]
)
@pytest.mark.one_case_in(3)
def test_t_bayes_factor_for_tiny_samples(t_o, n_o, t_r, n_r):
    effect = np.linspace(-25, 25, 50_001)
    original = np.nan_to_num(stats.nct.pdf(t_o, n_o - 1, np.clip(effect * np.sqrt(n_o), -36, 36)))
    replication = np.nan_to_num(
        stats.nct.pdf(t_r, n_r - 1, np.clip(effect * np.sqrt(n_r), -36, 36))
    )
    expected = np.average(replication, weights=original) / stats.t.pdf(t_r, n_r - 1)
    close(pairwise.bayes_factor_t(t_o, n_o, t_r, n_r), expected)


def test_far_tails_and_extreme_units():
    assert_allclose(pairwise.q_test(0, 3e-200, 1.5e-198, 4e-200), 2 * stats.norm.sf(30), rtol=1e-11)
    assert_allclose(
        pairwise.sceptical_p(40, 1, 40, 1, "nominal"), stats.norm.sf(40 / 2**0.5), rtol=1e-11
    )
    normal = pairwise.bayes_factor(50, 1, 52, 1, log=True)
    assert_allclose(pairwise.bayes_factor_t(50, 1e9, 52, 1e9, log=True), normal, rtol=1e-5)
    assert np.isnan(pairwise.relative_effect_size([0, np.nan], 1)).all()
    assert np.isnan(pairwise.significant_same_direction(np.nan, 1, 1))


def test_miller_tables(reference):
    t = reference("miller_aggregate_grid")
    close(miller.aggregate(t.gamma, t.power, t.alpha, t.n_replications), t.aggregate_probability)
    t = reference("miller_individual_grid")
    found = miller.individual(t.p_original, t.n_per_group, either_direction=True)
    close(found.effect, t.d_hat)
    close(found.probability, t.power_at_d_hat)
    field = 0.1, 0.6, 0.05
    ours = (
        miller.aggregate(*field, two_sided=False),
        miller.false_positive_share(*field),
        miller.same_outcome(*field),
    )
    ours += tuple(miller.aggregate([0, 1], *field[1:], two_sided=False))
    assert list(np.round(ours, 2)) == list(reference("miller_published").printed_value)


def test_individual_interval_covers_the_true_power():
    t = stats.nct.rvs(18, 4.5, size=4000, random_state=0)
    found = miller.individual(2 * stats.t.sf(t, 18), 10, confidence=0.8)
    power = stats.nct.sf(stats.t.isf(0.025, 18), 18, 4.5)
    assert [np.mean(found.lower > power), np.mean(found.upper < power)] == pytest.approx(
        [0.1, 0.1], abs=0.015
    )


@pytest.mark.parametrize("opportunities", [1, 4])
def test_miller_given_p_by_simulation(opportunities):
    random, runs = np.random.default_rng(0), 1_000_000
    state = random.choice([1, -1, 0], (runs, 1), p=[0.15, 0.15, 0.7])

    def best(deviations):
        return np.take_along_axis(deviations, abs(deviations).argmax(axis=1)[:, None], axis=1)

    delta = state * 0.5 * np.sqrt(50 / 2)
    z = best(random.normal(delta, 1, (runs, opportunities)))
    again = np.sign(z) * random.normal(delta) > stats.norm.isf(0.025)
    near = abs(abs(z) - stats.norm.isf(0.01)) < 0.05
    ours = miller.aggregate_given_p(0.02, 0.3, 0.5, 50, groups=2, opportunities=opportunities)
    assert again[near].mean() == pytest.approx(ours, abs=4 * stats.sem(again[near]))

    rate = 0.5 + 0.2 * state
    excess = best(random.binomial(40, rate, (runs, opportunities)) - 20)
    again = np.sign(excess) * (random.binomial(40, rate) - 20) >= 7
    assert stats.binomtest(27, 40).pvalue < 0.05 < stats.binomtest(26, 40).pvalue
    p = round(stats.binomtest(28, 40).pvalue, 3)
    ours = miller.aggregate_given_binomial_p(p, 0.3, 0.7, 40, opportunities=opportunities)
    assert again[abs(excess) == 8].mean() == pytest.approx(
        ours, abs=4 * stats.sem(again[abs(excess) == 8])
    )


def test_metafor(reference):
    inputs = reference("metafor_inputs")
    theirs = {
        "studies": "k",
        "lower": "ci_lower",
        "upper": "ci_upper",
        "h2": "H2",
        "q": "Q",
        "q_p": "Q_p",
    }
    theirs |= {"i2": "I2", "prediction_lower": "pi_lower", "prediction_upper": "pi_upper"}
    for _, row in reference("metafor_results").assign(I2=lambda t: t.I2_percent / 100).iterrows():
        t = inputs[inputs.dataset == row.dataset]
        for name, value in meta_analysis(t.yi, t.vi**0.5, row.method)._asdict().items():
            assert_allclose(value, row[theirs.get(name, name)], rtol=1e-6, err_msg=name)


def test_reml_finds_the_highest_peak_of_every_feature():
    random = np.random.default_rng(0)
    se = np.exp(random.normal(0, 2, (150, 5)))
    y = random.normal(0, se) + random.standard_cauchy(se.shape) * random.integers(2, size=(150, 1))
    y[::3, 1] = np.nan
    for own, error, tau2 in zip(y, se, meta_analysis(y, se).tau2, strict=True):
        b, v = own[~np.isnan(own)], error[~np.isnan(own)] ** 2

        def deviance(t, b=b, v=v):
            w = 1 / (v + np.reshape(t, (-1, 1)))
            residuals = b - (w @ b / w.sum(axis=1))[:, None]
            return (w * residuals**2 - np.log(w)).sum(axis=1) + np.log(w.sum(axis=1))

        assert deviance(tau2) <= deviance([0, *np.geomspace(1e-8, 1e10, 5000)]).min() + 1e-9
    close(meta_analysis(y * 1e150, se * 1e150).i2, meta_analysis(y, se).i2)


def test_meta_analysis_of_too_few_or_very_unequal_studies():
    found = meta_analysis([[1, np.nan], [np.nan, np.nan]], 2)
    np.testing.assert_equal(
        [found.studies, found.estimate, found.tau2], [[1, 0], [1, np.nan], [np.nan] * 2]
    )
    for method in ("DL", "REML"):
        close(meta_analysis([0, 3], [1e-12, 1], method).tau2, 4)


def test_partial_conjunction():
    z = np.array([9, 2.5, 1.7, -0.3, np.nan])
    tails = stats.norm.sf(z[1:4] - 0.5)
    close(partial_conjunction(-z, 1, 2, 0.5), 2 * stats.combine_pvalues(tails).pvalue)
    close(partial_conjunction(z, 1, 2, 0.5, "bonferroni"), 2 * 3 * tails[0])
    assert partial_conjunction(z, 1) == partial_conjunction(z, 1, 3)
    assert np.isnan(partial_conjunction(z, 1, 5))
    least_favourable = np.random.default_rng(0).normal([50, 0.5, 0.5, -50], 1, (20_000, 4))
    assert np.mean(partial_conjunction(least_favourable, 1, 2, 0.5) < 0.05) < 0.05


def test_effect_sizes_of_counts(reference):
    t, theirs = load_bcg(), reference("metafor_inputs").query("dataset == 'bcg'")
    counts = t.vaccinated_cases, t.vaccinated, t.control_cases, t.controls
    close(effect_sizes.log_risk_ratio(*counts), np.column_stack([theirs.yi, theirs.vi**0.5]))
    odds = stats.contingency.odds_ratio([[4, 119], [11, 128]], kind="sample")
    close(
        effect_sizes.log_odds_ratio(4, 123, 11, 139),
        effect_sizes.log_ratio(odds.statistic, *odds.confidence_interval()),
    )
    close(effect_sizes.risk_difference(10, 50, 30, 100), [[-0.1, np.sqrt(0.16 / 50 + 0.21 / 100)]])
    zeros = effect_sizes.log_odds_ratio([0, 0], 10, [4, 0], 10).estimate
    close(zeros, [np.log(0.5 * 6.5 / (10.5 * 4.5)), np.nan])


def test_effect_sizes_of_means_by_simulation():
    a, b = np.random.default_rng(0).normal([[[0.5]], [[0]]], 1, (2, 100_000, 8))
    groups = [value for g in (a, b) for value in (g.mean(axis=1), g.std(axis=1, ddof=1), 8)]
    assert effect_sizes.hedges_g(*groups).estimate.mean() == pytest.approx(0.5, abs=0.005)
    difference = effect_sizes.mean_difference(*groups)
    close(
        difference.estimate / difference.se,
        stats.ttest_ind(a, b, axis=1, equal_var=False).statistic,
    )


def test_agreement_across_features():
    random = np.random.default_rng(0)
    truth = random.multivariate_normal(
        [0.3] * 3, 0.2 + 0.8 * np.eye(3) + 0.6 * np.eye(3)[[1, 0, 2]], 20_000
    )
    se = random.uniform(0.5, 1.5, truth.shape)
    table = pd.DataFrame(random.normal(truth, se), columns=list("abc")).mask(
        random.random(se.shape) < 0.1
    )
    result = across_features(table, se)
    close(result.correlation, table.corr())
    assert_allclose(
        result.corrected_correlation.sel(study="a", other="b"),
        np.corrcoef(truth.T)[0, 1],
        atol=0.03,
    )
    chosen = table[(abs(table.a / se[:, 0]) // 1 == 2) & table.c.notna()]
    cell = result.sel(study="a", other="c", strength=2)
    assert cell.features_by_strength == len(chosen)
    close(cell.correlation_by_strength, chosen.a.corr(chosen.c))
    close(cell.sign_agreement_by_strength, (chosen.a * chosen.c > 0).mean())
    assert across_features(table, 10 * se).corrected_correlation.isnull().all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda: pairwise.q_test(1, [1, 0], 1, 1),
            r"se_original must be finite and above 0, not 0 \(at 1\)",
        ),
        (lambda: pairwise.q_test([np.nan, np.inf], 1, 1, 1), "original must be finite, not inf"),
        (
            lambda: pairwise.q_test(pd.Series([1, 2]), pd.Series([1, 2])[::-1], 1, 1),
            "different indexes",
        ),
        (lambda: miller.aggregate(1.2, 0.5), "gamma must be at least 0 and at most 1"),
        (lambda: miller.aggregate_given_binomial_p(0.006, 0.5, 0.7, 10), "No count gives"),
        (lambda: forecasts.sample_size(1, 1, 0.01), "by chance"),
        (lambda: effect_sizes.log_odds_ratio([1, 12], 10, 1, 10), r"events1 exceeds n1 \(at 1\)"),
        (lambda: effect_sizes.log_ratio(1, 2, 0.5), "does not surround"),
        (lambda: meta_analysis(["a", "b"], 1), "must hold numbers"),
        (lambda: partial_conjunction([1, 2], 1, 3), "k must be between"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_pairs_command(command, shared, reference, tmp_path):
    options = ["--original", "fiso", "--original-se", "se_fiso", "--replication", "fisr"]
    options += ["--replication-se", "se_fisr", "--label", "id", "--by", "project"]
    printed = command(
        "pairs", shared / "reference" / "rprojects.csv", *options, "--out", tmp_path / "out.csv"
    )
    assert "coverage 0.699 0.833" in printed
    written, expected = (
        pd.read_csv(tmp_path / "out.csv").set_index("id"),
        reference("rprojects_values"),
    )
    close(written.sceptical_p[expected.id], expected.psceptical_golden)
    close(written.forecast[expected.id], expected.power_N)


def test_meta_and_fit_commands_from_counts(command, tmp_path):
    load_bcg().to_csv(tmp_path / "bcg.csv", index=False)
    options = [tmp_path / "bcg.csv", "--study", "trial", "--effect", "log-risk-ratio"]
    options += ["vaccinated_cases", "vaccinated", "control_cases", "controls"]
    assert "estimate -0.715 -0.714 -0.43" in command("meta", *options)
    printed = command("fit", *options, "--eps", 0.1, "--engine", "native")
    assert "Pooled risk ratio (REML): 0.49, 95% interval 0.34 to 0.70; I² 92%" in printed
    assert "column 'vaccinated', line 2" in command(
        "meta", *options[:5], *options[6:4:-1], *options[7:], code=2
    )


def test_meta_command_for_many_features(command, tmp_path):
    table = simulate_eqtl(50, summary=True, random_state=0)
    table.to_csv(tmp_path / "t.csv", index=False)
    printed = command(
        "meta",
        tmp_path / "t.csv",
        "--se",
        "se",
        "--triplet",
        "triplet",
        "--out",
        tmp_path / "o.parquet",
    )
    assert "corrected_correlation" in printed
    expected = meta_analysis(
        *(table[name].to_numpy().reshape(50, 3) for name in ("estimate", "se"))
    )
    close(pd.read_parquet(tmp_path / "o.parquet").tau2, expected.tau2)
