"""scikit-learn, ArviZ, and saving."""

import warnings

import netCDF4
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr
from replicability import (
    BatchReplicabilityEstimator,
    EmpiricalBayes,
    Priors,
    ReplicabilityEstimator,
    StandardizedEffect,
)
from replicability.datasets import simulate_eqtl
from replicability.scorers import held_out_agreement, held_out_log_density
from scipy import stats
from sklearn import config_context
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV, KFold, LeaveOneGroupOut, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

ROWS = simulate_eqtl(sizes=(40, 90, 60, 30), effect_sd=0.3, heterogeneity=0.2, random_state=4)
QUICK = {"engine": "native", "random_state": 0}


def test_pipeline_with_a_column_transformer():
    table = ROWS.assign(age=np.cos(np.arange(len(ROWS))))
    prepare = make_column_transformer(
        (StandardScaler(), ["age"]),
        ("passthrough", ["study", "x"]),
        verbose_feature_names_out=False,
    )
    direct = ReplicabilityEstimator(0.2, covariates=["age"], **QUICK).fit(table, table.y)
    by_position = ReplicabilityEstimator(0.2, study=1, predictor=2, covariates="remainder", **QUICK)
    assert (
        make_pipeline(prepare, by_position).fit(table, table.y).score(table, table.y)
        == direct.score()
    )
    by_name = ReplicabilityEstimator(0.2, covariates="remainder", **QUICK)
    pipeline = make_pipeline(prepare.set_output(transform="polars"), by_name)
    assert pipeline.fit(pl.from_pandas(table), table.y)[-1].score() == direct.score()
    assert list(by_name.feature_names_in_) == ["age", "study", "x"]


def test_positions_need_the_fitted_columns():
    model = ReplicabilityEstimator(0.2, study=1, predictor=2, **QUICK).fit(ROWS, ROWS.y)
    with pytest.raises(ValueError, match="but fit saw"):
        model.score(ROWS.iloc[:, ::-1], ROWS.y)


def test_batch_names_its_output():
    table = simulate_eqtl(6, summary=True, random_state=0)
    batch = BatchReplicabilityEstimator([0.1, 0.2], se="se", outcome="estimate", k="all")
    frame = batch.fit_transform(table)
    assert list(batch.get_feature_names_out()) == list(frame.columns)


@pytest.mark.parametrize("kind", [ReplicabilityEstimator, BatchReplicabilityEstimator])
def test_pipeline_scores_with_metadata_routing(kind):
    pipeline = make_pipeline(FunctionTransformer(), kind(0.2, priors=Priors(), **QUICK))
    expected = pipeline.fit(ROWS, ROWS.y).score(ROWS, ROWS.y)
    with config_context(enable_metadata_routing=True):
        assert clone(pipeline).fit(ROWS, ROWS.y).score(ROWS, ROWS.y) == expected
        with pytest.raises(ValueError, match="sample_weight"):
            pipeline.score(ROWS, ROWS.y, sample_weight=np.ones(len(ROWS)))


@pytest.mark.parametrize("keys", [["gene"], ["gene", "triplet"]])
def test_polars_output_keeps_the_triplets_ids(keys):
    table = simulate_eqtl(6, summary=True, random_state=0)[::-1]
    table = table.assign(gene=table.triplet.map("g{}".format))
    batch = BatchReplicabilityEstimator(0.1, triplet=keys, se="se", outcome="estimate", **QUICK)
    expected = batch.fit_transform(table).reset_index()
    assert list(expected.gene) == ["g5", "g4", "g3", "g2", "g1", "g0"]
    with config_context(transform_output="polars"):
        by_config = batch.transform(table)
    pipeline = make_pipeline(clone(batch)).set_output(transform="polars")
    for found in (by_config, clone(pipeline).fit_transform(pl.from_pandas(table))):
        assert isinstance(found, pl.DataFrame)
        pd.testing.assert_frame_equal(found.to_pandas(), expected, check_dtype=False)
    as_pandas = batch.set_output(transform="pandas").transform(table)
    pd.testing.assert_frame_equal(as_pandas.reset_index(), expected)


def test_cross_validated_agreement_is_leave_one_out():
    model = ReplicabilityEstimator(0.2, **QUICK)
    pipeline = make_pipeline(FunctionTransformer(), model)
    split = {"groups": ROWS.study, "scoring": held_out_agreement, "error_score": "raise"}
    scores = cross_validate(pipeline, ROWS, ROWS.y, cv=LeaveOneGroupOut(), **split)["test_score"]
    np.testing.assert_allclose(
        scores, model.fit(ROWS, ROWS.y).leave_one_out().loo_overall, atol=0.02
    )
    with pytest.raises(ValueError, match="Split by study"):
        cross_validate(model, ROWS, ROWS.y, cv=KFold(2), **split | {"groups": None})


def test_log_density_is_the_predictive_integral():
    model = ReplicabilityEstimator(0.2, outcome="y", se="se", mcse=0.003, **QUICK)
    model.fit(pd.DataFrame({"study": list("abc"), "y": [0.1, 0.4, 0.3], "se": 0.1}))
    beta, tau, new = (
        model.posterior_[n].to_numpy().ravel() for n in ("beta", "tau_beta", "beta_new")
    )
    for estimate, se, density in [
        (0.5, 0.3, stats.norm.pdf(0.5, new, 0.3)),
        (40, 1e-3, stats.t.pdf(40, 3, beta, tau)),
    ]:
        held = pd.DataFrame({"study": ["d"], "y": estimate, "se": se})
        assert held_out_log_density(model, held) == pytest.approx(np.log(density.mean()), abs=0.01)


def test_log_density_picks_the_prior_that_made_the_data():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"study": range(6), "y": random.normal(0, 0.3, 6), "se": 0.05})
    grid = [Priors(beta_loc=loc, beta_scale=0.02) for loc in (-0.3, 0, 0.3)]
    model = ReplicabilityEstimator(0.2, se="se", mcse=0.03, **QUICK)
    search = GridSearchCV(
        model, {"priors": grid}, scoring=held_out_log_density, cv=LeaveOneGroupOut()
    )
    assert search.fit(table, table.y, groups=table.study).best_index_ == 1


@pytest.mark.parametrize("engine", ["stan", "native"])
@pytest.mark.one_case_in(2)
def test_arviz_reads_the_export(engine):
    model = ReplicabilityEstimator(0.2, engine=engine, random_state=0).fit(ROWS, ROWS.y)
    tree = model.to_datatree()
    assert ("diverging" in tree.get("sample_stats", ())) == (engine == "stan")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import arviz as az
        import matplotlib.pyplot as plt

        plt.switch_backend("agg")
        tree = model.to_arviz()
        summary, rhat = az.summary(tree, round_to="none"), az.rhat(tree)
        az.plot_trace(tree, var_names=["beta", "beta_s"])
        assert plt.gcf().axes
        plt.close("all")
    assert float(summary["mean"]["beta"]) == pytest.approx(model.posterior_["beta"].mean().item())
    assert rhat["beta_s"].max() < 1.02
    assert summary["ess_bulk"].astype(float).min() == pytest.approx(
        model.diagnostics_["ess_bulk"], rel=0.05
    )
    own = model.studies_.iloc[0]
    draw = model.posterior_.isel(chain=0, draw=0, study=0)
    expected = stats.norm.logpdf(own.estimate, draw.beta_s, own.se * draw.sigma_s / own.sigma)
    assert model.to_datatree()["log_likelihood/estimate"][0, 0, 0] == pytest.approx(expected)


@pytest.fixture
def saved(tmp_path):
    ReplicabilityEstimator(0.2, **QUICK).fit(ROWS, ROWS.y).save(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


@pytest.mark.parametrize(
    "labels",
    [
        [7, 2, 3, 1],
        ["NA", "007", "東京", "a/b"],
        [1, "1a", 2.5, "x"],
        pd.date_range("2020", periods=4),
    ],
)
@pytest.mark.one_case_in(3)
def test_saved_estimator_is_the_same(tmp_path, labels):
    table = ROWS.assign(study=pd.Index(labels).take(ROWS.study.cat.codes))
    table.loc[table.study == labels[3], "x"] = 1
    model = ReplicabilityEstimator(
        StandardizedEffect(0.2), priors=Priors(beta_scale=1), random_state=0
    )
    model.fit(table, table.y).save(tmp_path / "fit.nc")
    loaded = ReplicabilityEstimator.load(tmp_path / "fit.nc")
    for analysis in ("hierarchical", "independent", "prior"):
        xr.testing.assert_identical(loaded.probabilities(analysis), model.probabilities(analysis))
    xr.testing.assert_identical(loaded.leave_one_out(), model.leave_one_out())
    xr.testing.assert_identical(loaded.to_datatree(), model.to_datatree())
    assert (loaded.get_params(), loaded.diagnostics_) == (model.get_params(), model.diagnostics_)


def test_saved_batch_is_the_same(tmp_path):
    table = simulate_eqtl(6, summary=True, random_state=0)
    eps = pd.Series(np.linspace(0.1, 0.2, 6))
    batch = BatchReplicabilityEstimator(eps, se="se", priors=EmpiricalBayes(standardize=False))
    batch.fit(table, table.estimate).save(tmp_path / "batch.nc")
    loaded = BatchReplicabilityEstimator.load(tmp_path / "batch.nc")
    pd.testing.assert_frame_equal(loaded.transform(table), batch.transform(table), check_exact=True)
    with pytest.raises(ValueError, match="holds a BatchReplicabilityEstimator"):
        ReplicabilityEstimator.load(tmp_path / "batch.nc")


@pytest.mark.parametrize("kept", [0, 0.001, 0.5, 0.999])
def test_truncated_file_is_refused(saved, kept):
    saved.write_bytes(saved.read_bytes()[: int(kept * saved.stat().st_size)])
    with pytest.raises(ValueError, match="truncated"):
        ReplicabilityEstimator.load(saved)


def test_damaged_draws_are_refused(saved):
    content = bytearray(saved.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 20_000] = bytes(20_000)
    saved.write_bytes(content)
    with pytest.raises(ValueError, match="damaged"):
        ReplicabilityEstimator.load(saved)


def test_newer_file_is_refused(saved):
    with netCDF4.Dataset(saved, "r+") as file:
        file.format_version = 3
    with pytest.raises(ValueError, match=r"newer release.*Upgrade"):
        ReplicabilityEstimator.load(saved)
