"""Each design gives a study the estimate and the error that an independent fit gives it."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from projects import SETTINGS, World
from replicability import BatchReplicabilityEstimator, InputError
from scipy import linalg, optimize, stats
from statsmodels.discrete.conditional_models import ConditionalLogit


def reduced(table, **settings):
    batch = BatchReplicabilityEstimator(0.1, outcome="y", **settings)
    return batch.reduce(table if "triplet" in table else table.assign(triplet=0))


def fits(table, **settings):
    return reduced(table, **settings).studies.to_frame().sort_index()


def assert_matches(found, table, fit, term, rtol=1e-5):
    results = [fit(own) for _, own in table.groupby("study")]
    assert_allclose(found["estimate"], [one.params[term] for one in results], rtol=rtol)
    assert_allclose(found["se"], [one.bse[term] for one in results], rtol=rtol)


@pytest.fixture(scope="module")
def rows():
    """The rows are shuffled, and the arms and the clusters unequal."""
    random, n = np.random.default_rng(0), 1500
    table = pd.DataFrame(
        {
            "study": random.integers(3, size=n),
            "x": random.binomial(1, 0.4, n),
            "dose": random.gamma(2, 500, n),
            "z": random.normal(2000, 1, n),
            "m": random.choice(["old", "young"], n),
            "room": random.integers(10, size=n) ** 2 // 10,
        }
    )
    room_effect = random.normal(size=(3, 10))[table.study, table.room]
    y = 0.5 * table.x + table.dose / 3000 + 0.5 * (table.z - 2000) + 0.5 * room_effect
    return table.assign(y=y + random.normal(size=n), arm=table.room % 2)


def counts(*tables):
    """Each study is given as its events and size in the compared arm, and then in the baseline."""
    return pd.concat(
        pd.DataFrame({"study": study, "x": x, "y": np.arange(n) < events})
        for study, (a, n1, c, n0) in enumerate(tables)
        for x, events, n in ((1, a, n1), (0, c, n0))
    )


@pytest.mark.parametrize(
    ("settings", "formula", "term"),
    [
        ({}, "y ~ x", "x"),
        ({"predictor": "dose"}, "y ~ dose", "dose"),
        ({"covariates": ["z", "m"]}, "y ~ x + z + m", "x"),
        ({"interaction": "m"}, "y ~ x * m", "x:m[T.young]"),
        ({"predictor": None}, "y ~ 1", "Intercept"),
    ],
)
def test_logistic(rows, settings, formula, term):
    table = rows.assign(y=(rows.y > 1).astype(int))
    found = fits(table, family="binomial", **settings)
    assert_matches(found, table, lambda own: smf.logit(formula, own).fit(disp=0), term)


def test_sparse_studies_pool_to_the_conditional_estimate():
    random = np.random.default_rng(1)
    tables = [(random.binomial(30, 0.1), 30, random.binomial(50, 0.03), 50) for _ in range(40)]
    table = counts(*tables)
    found = fits(table, family="binomial").query("used")

    def score(log_odds):
        laws = [stats.nchypergeom_fisher(80, 30, a + c, np.exp(log_odds)) for a, _, c, _ in tables]
        return sum(a - law.mean() for (a, _, c, _), law in zip(tables, laws, strict=True) if a + c)

    pooled = np.average(found["estimate"], weights=found["se"] ** -2)
    assert pooled == pytest.approx(optimize.brentq(score, 0, 3, xtol=1e-3), abs=0.03)


def test_separation_is_finite_and_keeps_its_evidence():
    tables = (10, 10, 0, 10), (40, 500, 0, 500), (0, 9, 0, 9), (4, 4, 5, 5), (50, 100, 50, 100)
    found = fits(counts(*tables), family="binomial")
    assert (found["estimate"] / found["se"])[:2].between(3, 10).all()
    assert list(found["reason"][2:4]) == ["no events in either group", "only events in both groups"]
    assert found.loc[4, ["estimate", "se"]].tolist() == pytest.approx([0, 0.08**0.5], abs=1e-5)
    alone = fits(counts(*[(10, 10, 0, 10)] * 3), family="binomial")
    assert (alone["estimate"] / alone["se"]).between(2, 10).all()


def test_a_null_study_among_strong_ones_stays_null():
    found = fits(counts(*[(200, 1000, 12, 1000)] * 4, (7, 500, 7, 500)), family="binomial")
    assert abs(found.loc[4, "estimate"]) < found.loc[4, "se"] < 0.7


def test_a_covariate_that_separates_changes_nothing(rows):
    table = rows.assign(y=(rows.y > 1) & (rows.m == "old"))
    adjusted = fits(table, family="binomial", covariates=["m"])
    without = fits(table[table.m == "old"], family="binomial")
    assert_allclose(adjusted[["estimate", "se"]], without[["estimate", "se"]], rtol=1e-3)


def test_pairs():
    table = World("pair", 3, 40).simulate(1).sample(frac=1, random_state=0)
    table["z"] = np.random.default_rng(0).normal(size=len(table))
    table["age"] = table.person % 7 * 0.1
    found = fits(table, pair="person", covariates=["z", "age"])
    assert_matches(found, table, lambda own: smf.ols("y ~ x + z + C(person)", own).fit(), "x")
    found = fits(table, pair="person", interaction="age")
    assert_matches(
        found, table, lambda own: smf.ols("y ~ x + x:age + C(person)", own).fit(), "x:age"
    )


def test_pairs_average_their_trials_and_count_those_without_a_partner():
    table = World("pair", 3, 40).simulate(1)
    trials = pd.concat([table.assign(y=table.y + 1), table.assign(y=table.y - 1)])
    lonely = table[:1].assign(person=99)
    found = reduced(pd.concat([trials, lonely]), pair="person")
    wide = table.pivot_table("y", ["study", "person"], "x")
    expected = (wide[1] - wide[0]).groupby("study").agg(["mean", "sem"])
    assert_allclose(found.studies.to_frame()[["estimate", "se"]], expected)
    assert (found.rows_dropped, list(found.counts.values())) == (0, [1])


def test_binary_pairs():
    table = World("binary pairs", 2, 300).simulate(1)

    def conditional(own):
        return ConditionalLogit(own.y, own[["x"]], groups=own.person).fit(method="newton")

    with pytest.warns(UserWarning, match="Dropped"):
        assert_matches(fits(table, **SETTINGS["binary pairs"]), table, conditional, "x", 1e-4)
    concordant = table.assign(y=np.where(table.study, table.y, table.person % 2))
    assert fits(concordant, **SETTINGS["binary pairs"])["reason"][0] == "no discordant pairs"


def test_mean(rows):
    assert_matches(
        fits(rows, predictor=None), rows, lambda own: smf.ols("y ~ 1", own).fit(), "Intercept"
    )


@pytest.mark.parametrize("errors", ["nonrobust", "HC2"])
def test_interaction(rows, errors):
    found = fits(rows, interaction="z", covariates=["m"], robust=errors == "HC2")
    centred = rows.assign(z=rows.z - 2000)
    assert_matches(
        found, centred, lambda own: smf.ols("y ~ x * z + m", own).fit(cov_type=errors), "x:z"
    )


def test_standardize(rows):
    found = fits(rows.assign(y=rows.y * 10.0**rows.study, x=2 * rows.x - 1), standardize=True)
    for study, own in rows.groupby("study"):
        first, second = own.y[own.x == 1], own.y[own.x == 0]
        size = 1 / len(first) + 1 / len(second)
        d = stats.ttest_ind(first, second).statistic * np.sqrt(size)
        expected = d, np.sqrt(size + d**2 / (2 * (len(own) - 2)))
        assert found.loc[study, ["estimate", "se"]].tolist() == pytest.approx(expected)


def gls(own, terms, mixed):
    same_room = own.room.to_numpy()[:, None] == own.room.to_numpy()
    covariance = mixed.scale * np.eye(len(own)) + mixed.cov_re.iloc[0, 0] * same_room
    return sm.GLS(own.y, sm.add_constant(own[terms]), covariance).fit(cov_type="fixed scale")


@pytest.mark.parametrize("terms", [["arm"], ["x"], ["arm", "z"]])
def test_clusters(rows, terms):
    table = rows[:400].assign(z=rows.z - 2000)
    formula = f"y ~ C(study) * ({' + '.join(terms)})"
    mixed = smf.mixedlm(formula, table, groups=table.study * 100 + table.room).fit(method="powell")
    found = fits(table, cluster="room", predictor=terms[0], covariates=terms[1:])
    assert_matches(found, table, lambda own: gls(own, terms, mixed), terms[0], 1e-3)


def test_one_cluster_in_each_arm_of_every_study():
    table = World("cluster", 8, 20, rooms=2).simulate(1)
    mixed = smf.mixedlm("y ~ C(study) + x", table, groups=table.study * 2 + table.room).fit(
        method="powell"
    )
    found = fits(table, cluster="room")
    assert_matches(found, table, lambda own: gls(own, ["x"], mixed), "x", 1e-3)
    assert fits(table[table.study == 0], cluster="room")["reason"].item() == "too few clusters"


def test_binary_clusters():
    table = World("binary clusters", 3, 400, rooms=20).simulate(1)
    mixed = smf.mixedlm("y ~ C(study) * x", table, groups=table.study * 20 + table.room).fit()
    icc = mixed.cov_re.iloc[0, 0] / (mixed.cov_re.iloc[0, 0] + mixed.scale)

    def gee(own):
        structure = sm.cov_struct.Exchangeable()
        model = smf.gee("y ~ x", "room", own, family=sm.families.Binomial(), cov_struct=structure)
        structure.dep_params = icc
        return model.fit(first_dep_update=1000, cov_type="naive", scale=1.0)

    assert icc > 0.05
    assert_matches(fits(table, **SETTINGS["binary clusters"]), table, gee, "x", 1e-3)
    alone = fits(table[(table.study == 0) & (table.room < 2)], **SETTINGS["binary clusters"])
    assert alone["reason"].item() == "too few clusters"


def test_standardized_clusters_ignore_each_scale(rows):
    settings = {"cluster": "room", "predictor": "arm", "standardize": True}
    rescaled = fits(rows.assign(y=rows.y * 10.0**rows.study), **settings)
    pd.testing.assert_frame_equal(rescaled, fits(rows, **settings), rtol=1e-5)


def test_several_estimates():
    table = World("several estimates", 3, 5).simulate(1)[:-4]
    table.loc[0, "y"] = np.nan
    found = reduced(table, se="se", within_study_correlation=0.6)

    def mean(own):
        correlation = linalg.toeplitz([1] + [0.6] * (len(own) - 1))
        weights = np.linalg.inv(correlation * np.outer(own.se, own.se)).sum(axis=0)
        return weights @ own.y / weights.sum(), weights.sum() ** -0.5

    expected = [mean(own) for _, own in table.dropna().groupby("study")]
    assert_allclose(found.studies.to_frame()[["estimate", "se"]], expected)
    assert found.rows_dropped == 1
    assert [line.read for line in found.account().lines.values()] == [5, 5, 1]


@pytest.mark.parametrize("design", SETTINGS)
def test_a_triplet_depends_on_no_other_and_on_no_order(design):
    table = World(design, 4, 24).simulate(5)
    table.loc[table.triplet == 0, "y"] = np.nan
    together = reduced(table.sample(frac=1, random_state=0), **SETTINGS[design]).studies
    together = together.select(together.triplets.get_indexer([3])).to_frame().sort_index()
    alone = fits(table[table.triplet == 3], **SETTINGS[design])
    pd.testing.assert_frame_equal(together, alone, rtol=1e-5)


@pytest.mark.parametrize("design", [name for name in SETTINGS if name != "several estimates"])
def test_scraps_of_data_give_an_estimate_or_a_reason(design):
    table = World(design, 3, 16).simulate(300)
    random = np.random.default_rng(0)
    table = table[random.random(len(table)) < random.random(300)[table.triplet]]
    table = table.assign(y=table.y.round().clip(0, 1))
    studies = reduced(table, **SETTINGS[design]).studies
    usable = studies.reason == 0
    assert 0 < usable.sum() < len(usable)
    assert (np.isfinite(studies.estimate) == usable).all()
    assert (studies.se[usable] > 1e-4).all()
    assert not reduced(table.assign(y=np.nan), **SETTINGS[design]).studies.usable().counts.any()


@pytest.mark.parametrize("design", ["binary", "binary with a covariate", "pair", "cluster"])
def test_the_other_baseline_turns_the_sign(design):
    table = World(design, 4, 24).simulate(1)
    usual, turned = fits(table, **SETTINGS[design]), fits(table, baseline=1, **SETTINGS[design])
    assert_allclose(turned[["estimate", "se"]] * [-1, 1], usual[["estimate", "se"]], rtol=1e-5)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"family": "poisson"}, "family must be"),
        ({"family": "binomial"}, "two values of a binary outcome"),
        ({"predictor": None, "covariates": ["z"]}, "takes no covariates"),
        ({"predictor": None, "interaction": "z"}, "does not apply without a predictor"),
        ({"predictor": "arm", "pair": "room"}, "there are no pairs.*--cluster"),
        ({"pair": "room", "interaction": "z"}, "the same in all rows of a pair"),
        ({"cluster": "room", "robust": True}, "Robust errors are for least squares"),
        ({"cluster": "study"}, "as both study and cluster"),
        ({"within_study_correlation": 0.5}, "does not apply to individual rows"),
        ({"se": "dose", "within_study_correlation": 1}, "at least 0 and below 1"),
        ({"se": "dose", "pair": "room"}, "does not apply to summary data"),
        ({"se": "dose"}, "given twice.*--within-study-correlation.*--study author year"),
        ({"predictor": "m", "baseline": "yuong"}, "Did you mean 'young'"),
        ({"predictor": "dose", "baseline": 0}, "chooses one of two arms"),
    ],
)
def test_errors(rows, settings, message):
    with pytest.raises(InputError, match=message):
        reduced(rows, **settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"standardize": True}, "does not apply to the logistic fit"),
        ({"pair": "room"}, "one row in each of two arms"),
    ],
)
def test_errors_of_a_binary_outcome(rows, settings, message):
    with pytest.raises(InputError, match=message):
        reduced(rows.assign(y=np.where(rows.y > 1, "yes", "no")), **settings)
