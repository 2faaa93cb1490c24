import numpy as np
import pandas as pd
import pytest
from replicability import Priors
from replicability._data.prior_table import resolve
from replicability._data.sources import Roles
from replicability._data.tables import reduce_table


def reduce(table, **roles):
    return reduce_table(table, None, Roles("study", "x", "y", **roles), 2)


@pytest.fixture
def table():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(211, 4)), columns=["x", "y", "age", "weight"])
    frame["study"] = random.choice(list("cab"), len(frame))
    frame["batch"] = random.choice(["p", "q", "r"], len(frame))
    return frame.assign(x=frame.x + frame.age + 3, y=frame.y + frame.x - 2 * frame.age)


def test_fits_equal_least_squares(instruction_set, table):
    table["twice_age"] = 2 * table.age + 1
    table["site_level"] = table.study.map({"a": 1, "b": 2, "c": 3})
    table.loc[[3, 8], "weight"] = np.nan
    table.loc[20, "batch"] = None
    reduced = reduce(table, covariates="remainder")
    assert reduced.rows_dropped == 3
    fits = reduced.studies.to_frame()
    assert list(fits.index) == list(table.study.unique())
    for study, rows in table.dropna().groupby("study"):
        design = np.column_stack([rows.x, rows.age, rows.weight, pd.get_dummies(rows.batch)])
        coefficients, rss, *_ = np.linalg.lstsq(design, rows.y)
        df = len(rows) - design.shape[1]
        se = np.sqrt(rss[0] / df * np.linalg.inv(design.T @ design)[0, 0])
        expected = coefficients[0], se, df, len(rows), rows.x.mean(), rows.y.mean()
        found = fits.loc[study, ["estimate", "se", "df", "n", "mean_x", "mean_y"]]
        np.testing.assert_allclose(found.astype(float), expected, rtol=1e-10)


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e150, 1e150), (1e-150, 1e-150), (1e-150, 1e150)])
def test_extreme_units_lose_nothing(table, x_unit, y_unit):
    plain = reduce(table).studies
    scaled = reduce(table.assign(x=table.x * x_unit, y=table.y * y_unit)).studies
    np.testing.assert_allclose(scaled.estimate, plain.estimate * (y_unit / x_unit), rtol=1e-12)
    np.testing.assert_allclose(scaled.se, plain.se * (y_unit / x_unit), rtol=1e-12)


def test_distant_origin_loses_little(table):
    moved = reduce(table.assign(x=table.x + 1e9, y=table.y - 1e9)).studies
    np.testing.assert_allclose(moved.estimate, reduce(table).studies.estimate, atol=1e-6)


@pytest.mark.parametrize(
    ("x", "y", "reason"),
    [
        ([0, 1], [1, 3], "too few rows"),
        ([0, 1, 2, 3, 4], [np.nan] * 5, "too few rows"),
        ([0.3, 0.1 + 0.2, 0.3, 0.3, 0.3], [1, 2, 4, 3, 9], "constant predictor"),
        ([1, 4, 9, 16, 25], [1, 2, 4, 3, 9], "predictor explained by the covariates"),
        ([0, 1, 0, 1, 1], [0.1] * 5, "constant outcome"),
        ([0, 1, 2, 3, 5], [0.7, 0.8, 0.9, 1.0, 1.2], "perfectly fitted outcome"),
    ],
)
def test_study_that_cannot_measure_is_named(table, x, y, reason):
    odd = pd.DataFrame({"study": "odd", "x": x, "y": y, "age": np.arange(1, len(x) + 1) ** 2})
    fits = reduce(pd.concat([table, odd]), covariates=["age"]).studies.to_frame()
    assert fits.reason.to_dict() == {"a": "", "b": "", "c": "", "odd": reason}
    assert np.isnan(fits.estimate["odd"])


def test_text_predictor_takes_the_first_level_as_baseline(table):
    high = table.x > 3
    numeric = reduce(table.assign(x=high)).studies
    text = reduce(table.assign(x=np.where(high, "Treated", "control")))
    assert text.levels == ("control", "Treated")
    np.testing.assert_array_equal(text.studies.estimate, numeric.estimate)
    ordered = reduce(table.assign(x=pd.Categorical.from_codes(1 - high, ["z", "a"])))
    assert ordered.levels == ("z", "a")
    np.testing.assert_allclose(ordered.studies.estimate, -numeric.estimate)


def test_data_scaled_priors_follow_their_formulas(table):
    priors = resolve(Priors(), reduce(table).studies).to_priors()
    within = table[["x", "y"]] - table.groupby("study")[["x", "y"]].transform("mean")
    unit = within.y.std() / within.x.std()
    rss = sum(np.polyfit(rows.x, rows.y, 1, full=True)[1][0] for _, rows in table.groupby("study"))
    sigma = np.sqrt(rss / (len(table) - 6))
    assert vars(priors) == pytest.approx(
        {"beta_loc": 0, "beta_scale": unit / 2, "tau_beta_loc": 0, "tau_beta_scale": unit / 4}
        | {"alpha_loc": table.y.mean(), "alpha_scale": 2.5 * table.y.std(), "tau_alpha_loc": 0}
        | {"tau_alpha_scale": table.y.std(), "sigma_loc": sigma, "sigma_scale": sigma}
        | {"intercept": "study_mean", "standardized": False}
    )


def test_any_intercept_prior_moves_the_intercept_to_zero(table):
    assert resolve(Priors(tau_alpha_scale=1), reduce(table).studies).to_priors().intercept == "zero"


def test_summary_priors_follow_their_formulas():
    table = pd.DataFrame({"study": [1, 2, 3], "y": [3, -6, 30], "se": [4, 8, 40]})
    priors = resolve(Priors(), reduce(table, se="se").studies).to_priors()
    assert priors == Priors(beta_loc=0, beta_scale=40, tau_beta_loc=0, tau_beta_scale=15)
