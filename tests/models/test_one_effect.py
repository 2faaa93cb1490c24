import pickle
import tempfile
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from oracles import assert_agree, names
from replicability import Priors, ReplicabilityEstimator
from replicability._engines import sampling
from replicability._engines.convergence import rhat_and_ess
from replicability._engines.stan import run as stan
from replicability.datasets import load_bcg, load_penguins, simulate_eqtl
from scipy import stats
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError

ROWS = simulate_eqtl(sizes=(40, 90, 60, 30), effect_sd=0.3, heterogeneity=0.2, random_state=4)


def fit(table=ROWS, eps=0.2, **settings):
    settings = {"outcome": "y", "engine": "native", "random_state": 0} | settings
    return ReplicabilityEstimator(eps, **settings).fit(table)


def summary(estimates, se):
    return pd.DataFrame({"study": range(len(estimates)), "y": estimates, "se": se})


@pytest.fixture(scope="module")
def model():
    return ReplicabilityEstimator(eps=0.2, random_state=0).fit(ROWS, ROWS.y)


def test_default_fit_runs_stan_and_labels_its_results(model):
    assert model.diagnostics_["engine"] == "stan"
    assert {name: array.dims[2:] for name, array in model.posterior_.items()} == {
        **dict.fromkeys(["beta", "tau_beta", "beta_new", "alpha", "tau_alpha"], ()),
        **dict.fromkeys(["beta_s", "alpha_s", "sigma_s"], ("study",)),
    }
    assert list(model.posterior_.study) == list(ROWS.study.unique())
    result = model.probabilities()
    assert result["cond"].dims == ("study", "k")
    assert list(result.k) == [2, 3, 4]
    assert model.score() == result["directional"].sel(k=3)
    assert "beta_pos" not in model.probabilities("independent")


@pytest.mark.parametrize("intercept", ["zero", "study_mean"])
def test_engines_give_one_posterior(intercept):
    table = ROWS.assign(x=ROWS.x + 3)
    a, b = (fit(table, engine=e, priors=Priors(intercept=intercept)) for e in ("stan", "native"))
    for name, draws in a.posterior_.items():
        for share in (0.1, 0.5, 0.9):
            below = b.posterior_[name] < draws.quantile(share, ("chain", "draw"))
            np.testing.assert_allclose(
                below.mean(("chain", "draw")), share, atol=0.05, err_msg=name
            )


@pytest.mark.thorough
def test_engines_agree_on_many_studies():
    """The native sampler moves tau in another way here."""
    random = np.random.default_rng(0)
    se = random.uniform(0.1, 0.4, 90)
    table = summary(random.normal(0.2 + 0.08 * random.standard_t(3, 90), se), se)
    assert_agree(*(fit(table, se="se", engine=e).probabilities() for e in ("stan", "native")))


@pytest.mark.parametrize("engine", ["stan", "native"])
@pytest.mark.parametrize(("x_unit", "y_unit", "shift"), [(1e-8, 1e8, 1e4), (3e7, 2e-7, -50)])
@pytest.mark.one_case_in(3)
def test_units_and_origins_change_nothing(model, engine, x_unit, y_unit, shift):
    moved = ROWS.assign(x=(ROWS.x + shift) * x_unit, y=(ROWS.y - shift) * y_unit)
    other = fit(moved, 0.2 * y_unit / x_unit, engine=engine, random_state=1)
    for analysis in ("hierarchical", "independent"):
        assert_agree(other.probabilities(analysis), model.probabilities(analysis))


def test_refitting_with_the_resolved_priors_is_the_same_model(model):
    assert None not in vars(model.priors_).values()
    again = clone(model).set_params(priors=model.priors_).fit(ROWS, ROWS.y)
    xr.testing.assert_identical(again.posterior_, model.posterior_)
    assert model.score(ROWS, ROWS.y) == model.score()


def test_score_refits_new_data_under_the_fitted_priors():
    model = fit()
    strong = ROWS.assign(y=ROWS.y + 3 * ROWS.x)
    assert model.score(strong) == fit(strong, priors=model.priors_).score() > 0.99 > model.score()


def test_score_follows_its_settings():
    model = fit(metric="cond", original="simulated_2", k=4, analysis="independent")
    assert model.score() == model.probabilities()["cond"].sel(study="simulated_2", k=4)
    with pytest.raises(ValueError, match="one eps"):
        fit(eps=[0.1, 0.2]).score()
    with pytest.raises(NotFittedError):
        ReplicabilityEstimator(0.1).score()


@pytest.mark.parametrize("engine", ["stan", "native"])
@pytest.mark.one_case_in(2)
def test_sampling_goes_on_until_mcse_is_met(engine, monkeypatch):
    monkeypatch.setitem(sampling.FIRST_ROUND, engine, 0.3)
    model = fit(eps=[0.1, 0.3], mcse=0.005, engine=engine)
    assert model.diagnostics_["draws"] > 8000
    for analysis in ("hierarchical", "independent", "prior"):
        result = model.probabilities(analysis)
        unconditional = [name for name in names(result) if f"{name}_draws" not in result]
        assert max(result[f"{name}_mcse"].max() for name in unconditional) <= 0.005


def test_unconverged_fit_says_so(monkeypatch):
    monkeypatch.setattr(sampling, "RHAT_LIMIT", 0.5)
    with pytest.warns(ConvergenceWarning, match="not converged: R-hat"):
        model = fit(mcse=0.1)
    assert not model.diagnostics_["converged"]
    assert model.probabilities()["status"] == "not_converged"


def test_divergences_are_reported(monkeypatch):
    monkeypatch.setattr(stan, "ACCEPTANCE", (0.35,))
    with pytest.warns(ConvergenceWarning, match="divergent"):
        assert fit(engine="stan").diagnostics_["status"] == "divergences"


def test_rhat_and_ess_on_known_chains():
    noise = np.random.default_rng(0).normal(size=(4, 20_000, 3))
    for t in range(1, noise.shape[1]):
        noise[:, t, 1] += 0.8 * noise[:, t - 1, 1]
    noise[0, :, 2] += 1
    rhat, ess = rhat_and_ess([noise])
    np.testing.assert_allclose(ess[:2], [80_000, 80_000 * 0.2 / 1.8], rtol=0.1)
    assert rhat[:2].max() < 1.002 < 1.08 < rhat[2]


def test_independent_analysis_is_students_t():
    model = fit(ROWS.groupby("study", observed=True).head(5), mcse=0.002)
    own = model.studies_.query("used")
    exact = stats.t.sf(0.2, own.df, own.estimate, own.se)
    np.testing.assert_allclose(model.probabilities("independent")["study_pos"], exact, atol=0.008)


def test_changing_one_study_moves_no_other_independent_draw():
    changed = fit(ROWS[ROWS.study != "simulated_2"]).independent_posterior_
    xr.testing.assert_identical(changed, fit().independent_posterior_.sel(study=changed.study))


@pytest.mark.parametrize("engine", ["stan", "native"])
def test_weak_evidence(engine):
    noise = fit(summary([0, 0, 0], 10), 0.1, se="se", engine=engine)
    assert noise.score() == pytest.approx(0.5, abs=0.03)
    lent = fit(summary([1, 0, 0], [0.01, 10, 10]), 0.1, se="se", engine=engine)
    assert noise.probabilities()["status"] == lent.probabilities()["status"] == "weak_evidence"
    two = fit(summary([0.13, 0.13, 0], [0.01, 0.01, 10]), 0.1, se="se", engine=engine)
    assert list(two.probabilities(k="all")["status"]) == ["ok", "weak_evidence"]


def test_missing_rows_are_counted_and_flat_studies_left_out():
    flat = pd.DataFrame({"study": "flat", "x": 1.0, "y": [1, 2, 4, 3]})
    gaps = pd.DataFrame({"study": [None, "simulated_1"], "x": [1, np.nan], "y": 2.0})
    model = fit(pd.concat([ROWS, flat, gaps]))
    assert model.diagnostics_["studies_left_out"] == {"flat": "constant predictor"}
    assert model.probabilities().attrs["rows_dropped"] == 2
    xr.testing.assert_equal(model.posterior_, fit().posterior_)


def test_tables_of_any_kind_and_order_give_one_result():
    expected = fit().score()
    assert fit(pl.from_pandas(ROWS)).score() == expected
    assert fit(ROWS.to_dict("list")).score() == expected
    assert fit(ROWS[::-1]).score() == expected
    assert fit(ROWS.to_numpy(), study=1, predictor=2, outcome=3).score() == expected
    assert pickle.loads(pickle.dumps(fit())).score() == expected


def test_variance_is_squared_standard_error():
    table = load_bcg().assign(vi=lambda t: t.se**2)
    settings = {"study": "trial", "outcome": "log_risk_ratio"}
    a, b = fit(table, se="se", **settings), fit(table, variance="vi", **settings)
    xr.testing.assert_allclose(a.posterior_, b.posterior_)


def test_penguins_replicate():
    columns = {"study": "species", "predictor": "bill_length_mm", "outcome": "bill_depth_mm"}
    model = fit(load_penguins(), 0.1, **columns)
    assert model.score() > 0.99
    assert model.diagnostics_["rows_dropped"] == 2


def test_stan_result_ignores_threads_and_leaves_no_files(model, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    serial = clone(model).set_params(n_jobs=1).fit(ROWS, ROWS.y)
    xr.testing.assert_identical(serial.posterior_, model.posterior_)
    assert list(tmp_path.iterdir()) == []


def test_minority_k_is_remarked_on():
    with pytest.warns(UserWarning, match="k=2 is no majority of 4"):
        fit(k=2)


SUMMARY = summary([0.1, 0.2, 0.3], 0.1)


@pytest.mark.parametrize(
    ("table", "settings", "message"),
    [
        (ROWS, {"study": "Studies"}, "no column 'Studies'.*Did you mean 'study'"),
        (ROWS, {"predictor": "y"}, "both outcome and predictor"),
        (ROWS, {"outcome": None}, "requires y"),
        (
            ROWS.astype({"y": object}).replace({ROWS.y[7]: "n.d."}),
            {},
            "'n.d.' in column 'y', row 7",
        ),
        (ROWS.replace({"x": {2: np.inf}}), {}, "infinite value.*column 'x'"),
        (ROWS.assign(x=ROWS.study), {}, "text with 4 levels"),
        (ROWS.assign(study="one"), {}, "at least two usable studies; found 1 of 1"),
        (ROWS.assign(study=None), {}, "found 0 of 0"),
        (ROWS.assign(x=1), {}, "found 0 of 4.*constant predictor"),
        (ROWS[:0], {}, "no rows"),
        (summary(np.ones(5001), 1), {"se": "se"}, "limit is 5,000"),
        (SUMMARY.assign(se=[1, 0, 1]), {"se": "se"}, "Study 1 has se = 0"),
        (SUMMARY.assign(se=[1, 1, -2]), {"variance": "se"}, "Study 2 has variance = -2"),
        (SUMMARY.assign(study=list("aba")), {"se": "se"}, "Study 'a' is given twice"),
        (SUMMARY, {"se": "se", "variance": "se"}, "not both"),
        (SUMMARY.assign(z=1), {"se": "se", "covariates": ["z"]}, "need individual rows"),
        (ROWS, {"eps": None}, "eps is missing"),
        (ROWS, {"eps": -0.1}, "not negative"),
        (ROWS, {"k": 5}, "k must be between 2 and the number of usable studies, 4"),
        (ROWS, {"mcse": 0}, "mcse must be"),
        (ROWS, {"engine": "jags"}, "engine must be one of"),
        (ROWS, {"metric": "cond"}, "needs original="),
        (ROWS, {"metric": "beta_pos", "analysis": "independent"}, "needs a generative effect"),
        (ROWS, {"original": "nowhere"}, "no usable study 'nowhere'"),
        (ROWS, {"priors": {"beta_scale": 1}}, "priors must be a Priors"),
        (ROWS, {"random_state": -1}, "random_state must be"),
    ],
)
def test_bad_input_is_named(table, settings, message):
    with pytest.raises(ValueError, match=message):
        fit(table, **settings)


def test_y_must_line_up_with_x():
    with pytest.raises(ValueError, match="different indexes"):
        ReplicabilityEstimator(0.1).fit(ROWS, ROWS.y[::-1])
    with pytest.raises(ValueError, match="one value for each"):
        ReplicabilityEstimator(0.1).fit(ROWS, ROWS.y[1:])


@pytest.mark.parametrize(
    "change", [{"beta_scale": 0}, {"sigma_loc": np.nan}, {"intercept": "mean"}]
)
def test_bad_priors_are_named(change):
    with pytest.raises(ValueError, match=next(iter(change))):
        replace(Priors(), **change)
