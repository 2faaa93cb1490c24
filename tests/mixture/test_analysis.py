"""The mixture analysis is checked as its users meet it."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from replicability import BatchReplicabilityEstimator, EmpiricalBayes, InputError
from replicability.genome import _runs as runs
from scenarios import estimator, simulate
from sklearn.exceptions import ConvergenceWarning

TABLE, TRUTH = simulate(0, 3, 5000, shared=0.1, single=0.1)
OPTIONS = "--se", "se", "--eps", 0.1
RARE = pd.DataFrame({"triplet": [1, 2, 3], "study": 7, "estimate": 0.5, "se": 0.1, "eps": 0.1})


@pytest.fixture(scope="module")
def batch():
    return estimator().fit(TABLE)


@pytest.mark.parametrize(
    ("settings", "rows", "expected"),
    [
        ({}, 300, "mixture"),
        ({}, 297, "hierarchical"),
        ({"priors": EmpiricalBayes()}, 300, "hierarchical"),
        ({"engine": "stan"}, 300, "hierarchical"),
        ({"metric": "new_pos"}, 300, "hierarchical"),
        ({"priors": EmpiricalBayes(), "analysis": "mixture"}, 300, "mixture"),
    ],
)
def test_auto_chooses(settings, rows, expected):
    assert estimator(**settings).fit(TABLE[:rows]).analysis_ == expected


def test_what_the_mixture_cannot_do_is_refused():
    with pytest.raises(InputError, match="at least 100 triplets"):
        estimator(analysis="mixture").fit(TABLE[:90])
    with pytest.raises(InputError, match="mixture analysis does not have"):
        estimator(analysis="mixture", metric="beta_pos").fit(TABLE)


def test_score_is_the_true_share_and_the_list_has_the_same_probabilities(batch):
    rows = batch.transform(TABLE)
    assert batch.score(TABLE) == pytest.approx(TRUTH.mean(), rel=0.15)
    assert list(rows.columns) == list(batch.get_feature_names_out())
    assert set(rows.status) == {"ok"}
    assert list(batch.discoveries(TABLE).mixture_probability) == list(rows.directional)


def test_a_mixture_learned_later_is_the_same(batch, tmp_path):
    estimator(analysis="hierarchical").fit(TABLE).save(tmp_path / "batch.nc")
    later = BatchReplicabilityEstimator.load(tmp_path / "batch.nc")
    xr.testing.assert_identical(later.mixture_, batch.mixture_)


def test_result_ignores_threads_company_and_other_questions(batch):
    expected, part = batch.probabilities(TABLE[:90]), TABLE[60:90]
    found = estimator(n_jobs=1, original=1).fit(TABLE).probabilities(part, k="all").sel(k=2)
    for name in ("directional", "null", "specific", "effect_upper", "study_pos"):
        np.testing.assert_array_equal(found[name], expected[name][20:])


@pytest.mark.parametrize("factor", [1e-120, 1e120])
def test_a_common_change_of_unit_changes_nothing(batch, factor):
    scaled = TABLE.assign(**{name: factor * TABLE[name] for name in ("estimate", "se", "eps")})
    found, expected = estimator().fit(scaled).by_study(scaled), batch.by_study(TABLE)
    np.testing.assert_allclose(found.effect_mean / factor, expected.effect_mean, atol=1e-4)
    np.testing.assert_allclose(found.study_pos, expected.study_pos, atol=1e-3)


@pytest.mark.parametrize("analysis", ["mixture", "hierarchical"])
@pytest.mark.parametrize("row", [0, 7001])
@pytest.mark.one_case_in(4)
def test_one_wild_cell_moves_no_other_triplet(analysis, row):
    wild = TABLE.assign(estimate=TABLE.estimate.mask(TABLE.index == row, -9999))
    others = TABLE[TABLE.triplet != TABLE.triplet[row]]
    found, clean = (estimator(analysis=analysis).fit(t).transform(others) for t in (wild, TABLE))
    assert abs(found.directional - clean.directional).max() < 0.02


def test_a_rare_study_changes_no_other_triplet_and_counts_in_its_own(batch):
    table = pd.concat([TABLE, RARE])
    with_rare = estimator().fit(table)
    found, clean = with_rare.transform(table), batch.transform(TABLE)
    pd.testing.assert_frame_equal(found.drop(RARE.triplet), clean.drop(RARE.triplet))
    rows = with_rare.by_study(table).query("study == 7")
    assert list(rows["class"]) == ["positive"] * 3


def test_two_new_studies_are_not_one(batch):
    new = TABLE[:5].assign(triplet=0, study=[0, 1, 2, "a", "b"], se=0.01)
    rows = batch.by_study(new.assign(estimate=[1, 1, 1, 1, -1])).set_index("study")
    np.testing.assert_allclose(rows.effect_mean[["a", "b"]], [1, -1], atol=0.01)


def test_triplets_that_cannot_be_scored_say_why(batch):
    part = TABLE[:12].drop(index=[0, 1, 3])
    part.loc[6, "estimate"] = 1e300
    with pytest.warns(ConvergenceWarning, match="1 of 4 triplets"):
        found = batch.probabilities(part, k=3)
    assert list(found.status) == ["too_few_studies", "k_above_studies", "numerical_failure", "ok"]
    assert list(found.directional.isnull()) == [True, True, True, False]


@pytest.mark.parametrize("analysis", ["mixture", "hierarchical", "independent"])
def test_sharing_has_the_rows_study_as_its_condition(analysis):
    random = np.random.default_rng(0)
    second = random.random(400) < 0.25
    effects = random.choice([-1, 1], (400, 1)) * np.column_stack([np.ones(400), second])
    table = TABLE.query("triplet < 400 and study < 2").assign(se=0.01)
    table["estimate"] = random.normal(effects.ravel(), 0.01)
    found = estimator(analysis=analysis).fit(table).sharing(table)
    np.testing.assert_allclose(found, [[1, second.mean()], [1, 1]], atol=0.01)


@pytest.mark.parametrize("streamed", [[], ["--stream"]])
@pytest.mark.one_case_in(2)
def test_command_writes_what_python_gives(command, batch, tmp_path, monkeypatch, streamed):
    monkeypatch.setattr(runs, "BUCKET_ROWS", 4000)
    table = pd.concat([TABLE, RARE])
    table.to_parquet(tmp_path / "long.parquet")
    out, long = tmp_path / "out.parquet", tmp_path / "long.csv"
    wanted = "--fdr", 0.05, "--out", out, "--by-study", long, *streamed
    printed = command("batch", tmp_path / "long.parquet", *OPTIONS, *wanted)
    assert "The analysis is mixture" in printed
    assert "No correlation between the studies' errors was applied, since the data" in printed
    rows = pd.read_parquet(out).astype({"triplet": int}).set_index("triplet").sort_index()
    assert list(rows.columns[4:9]) == [
        *("directional", "directional_mcse", "mixture_probability", "q_value", "discovery")
    ]
    assert "independent_directional" in rows
    np.testing.assert_allclose(rows.q_value, batch.discoveries(table).q_value, atol=1e-9)
    found = pd.read_csv(long).sort_values(["triplet", "study"])
    expected = batch.by_study(table).reset_index().sort_values(["triplet", "study"])
    np.testing.assert_allclose(found.effect_mean, expected.effect_mean, atol=1e-9)
    assert list(found["class"]) == list(expected["class"])


def test_stream_scores_a_study_that_its_sample_lacked(command, tmp_path, monkeypatch):
    monkeypatch.setattr(runs, "BUCKET_ROWS", 2000)
    monkeypatch.setattr(runs, "TRAINING_ROWS", 1000)
    pd.concat([TABLE, RARE.assign(study=[7, 8, 9])]).to_parquet(source := tmp_path / "long.parquet")
    command("batch", source, *OPTIONS, "--fdr", 0.05, "--stream", "--out", tmp_path / "out")
    rows = pd.read_parquet(tmp_path / "out")
    assert ((rows.n_studies == 4).sum(), rows.q_value.count()) == (3, 5000)


@pytest.mark.parametrize("streamed", [[], ["--stream"]])
def test_command_prefixes_every_analysis_after_the_first(command, tmp_path, streamed):
    simulate(0, 3, 2000, shared=0.1, correlation=0.5)[0].to_csv(source := tmp_path / "long.csv")
    out = tmp_path / "out.parquet"
    chosen = "--analysis", "hierarchical", "mixture", "--out", out, *streamed
    printed = command("batch", source, *OPTIONS, *chosen)
    assert "The analysis is hierarchical" in printed
    assert "estimated from the data" in printed
    names = set(pd.read_parquet(out))
    assert {"beta_pos", "mixture_directional"} <= names
    assert not {"mixture_beta_pos", "independent_directional"} & names
    unused = "--analysis", "mixture", "--learn", "raw", "--out", tmp_path / "other.csv"
    assert "hierarchical analysis" in command("batch", source, *OPTIONS, *unused, code=2)


def test_batch_of_counts_states_both_scales_its_model_and_true_reasons(command, tmp_path):
    events = np.random.default_rng(0).binomial(200, 0.2, (2, 450))
    events[:, 0] = 0
    counts = TABLE[:450].assign(a=events[0], n=200, b=events[1], m=200)
    counts.to_csv(source := tmp_path / "counts.csv")
    effect = "--effect", "log-odds-ratio", "a", "n", "b", "m", "--eps-ratio", 1.2
    report = tmp_path / "report.html"
    printed = command("batch", source, *effect, "--out", tmp_path / "o.csv", "--report", report)
    assert "(no events in either group): 1" in printed
    for text in (printed, report.read_text()):
        assert "odds ratio 1.2, or 0.182" in text
    assert "under a mixture prior" in report.read_text()
    assert "We fitted a Student-t" not in report.read_text()


def test_triplets_in_wholly_different_units_keep_their_effects():
    unit = 10 ** np.random.default_rng(0).uniform(-100, 100, 5000)[TABLE.triplet]
    table = TABLE.assign(**{name: unit * TABLE[name] for name in ("estimate", "se", "eps")})
    found = estimator().fit(table)
    assert found.mixture_.attrs["unit_exponent"] == 1
    assert found.score(table) == pytest.approx(TRUTH.mean(), rel=0.15)
