import _thread
import threading
import time

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from oracles import REFERENCE_CASES, assert_agree, assert_matches_reference, names, reference_case
from replicability import (
    BatchReplicabilityEstimator,
    Priors,
    ReplicabilityEstimator,
)
from replicability._models import batch_request
from replicability.datasets import simulate_eqtl
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

ROWS = simulate_eqtl(12, (40, 90, 60), heterogeneity=0.15, random_state=0)
SUMMARY = simulate_eqtl(30, (100, 600, 350, 200), summary=True, random_state=1)


def rows_batch(**settings):
    return BatchReplicabilityEstimator(**{"eps": 0.1, "outcome": "y", "random_state": 0} | settings)


def summary_batch(**settings):
    return rows_batch(**{"outcome": "estimate", "se": "se"} | settings)


def scored(batch, table):
    return batch.fit(table).probabilities(table)


@pytest.mark.parametrize("case", REFERENCE_CASES)
def test_exact_posteriors_in_a_batch(instruction_set, case):
    table, settings, exact = reference_case(case)
    other = (
        SUMMARY.assign(study=SUMMARY.study.cat.codes)
        if "se" in table
        else ROWS.assign(study=ROWS.study.cat.codes)
    )
    copies = [table.assign(triplet=f"copy {i}") for i in range(3)]
    mixed = pd.concat([copies[0], other, *copies[1:]])
    result = scored(rows_batch(**settings, k="all", original=1), mixed)
    count = table.study.nunique()
    for i in range(3):
        own = result.sel(triplet=f"copy {i}", k=slice(2, count))
        assert set(own.status.to_numpy()) <= {"ok", "weak_evidence"}
        assert_matches_reference(own, exact | {"cond": exact["cond"][0]})


@pytest.mark.parametrize("analysis", ["hierarchical", "independent", "prior"])
@pytest.mark.parametrize("engine", ["native", "stan"])
def test_a_triplet_gets_what_the_single_estimator_gives(analysis, engine):
    batch = rows_batch(engine=engine, k="all", original="simulated_2").fit(ROWS)
    part = ROWS[ROWS.triplet == 3]
    single = ReplicabilityEstimator(0.1, priors=batch.priors_, engine="native", random_state=1)
    expected = single.fit(part, part.y).probabilities(analysis, original="simulated_2")
    found = batch.probabilities(part, analysis=analysis).squeeze("triplet", drop=True)
    assert set(names(found)) == set(names(expected))
    assert_agree(found, expected)


def test_one_triplets_units_and_coding_change_nothing():
    plain, own = scored(rows_batch(), ROWS), ROWS.triplet == 5
    table = ROWS.assign(y=ROWS.y.mask(own, 1e6 * ROWS.y - 3e9), eps=np.where(own, 1e5, 0.1))
    assert_agree(scored(rows_batch(eps="eps", random_state=1), table), plain)
    recoded = scored(rows_batch(random_state=1), ROWS.assign(x=ROWS.x.mask(own, 2 - ROWS.x)))
    other = {"pos": "neg", "neg": "pos"}
    swap = {n: "_".join(other.get(word, word) for word in n.split("_")) for n in plain.data_vars}
    assert_agree(recoded.sel(triplet=5).rename(swap), plain.sel(triplet=5))
    assert_agree(recoded.drop_sel(triplet=5), plain.drop_sel(triplet=5))


@pytest.mark.parametrize("spread", [lambda t: 1, lambda t: 5.0**t.study.cat.codes])
@pytest.mark.one_case_in(2)
def test_z_scored_outcomes_and_unequal_spreads_agree_with_stan(spread):
    groups = ROWS.groupby(["triplet", "study"], observed=True).y
    table = ROWS.assign(
        y=(ROWS.y - groups.transform("mean")) / groups.transform("std") * spread(ROWS)
    )
    batch, part = rows_batch().fit(table), table[table.triplet < 2]
    assert set(batch.transform(table).status) <= {"ok", "weak_evidence"}
    assert_agree(batch.probabilities(part), batch.set_params(engine="stan").probabilities(part))


@pytest.mark.parametrize(("make", "table"), [(rows_batch, ROWS), (summary_batch, SUMMARY)])
def test_result_ignores_order_company_chunks_and_threads(make, table, monkeypatch):
    expected = scored(make(), table)
    shuffled = scored(make(n_jobs=1), table.sample(frac=1, random_state=0))
    assert list(shuffled.triplet) != list(expected.triplet)
    # Rows are summed in their order, so an effect may differ in its last digit.
    effects = [name for name in expected.data_vars if name.startswith("effect_")]
    shuffled = shuffled.reindex_like(expected)
    xr.testing.assert_allclose(shuffled[effects], expected[effects], rtol=1e-12)
    xr.testing.assert_equal(shuffled.drop_vars(effects), expected.drop_vars(effects))
    monkeypatch.setattr(batch_request, "ENTRIES_PER_THREAD", 2)
    alone = make(n_jobs=3).fit(table).probabilities(table[table.triplet % 3 == 1])
    xr.testing.assert_equal(alone, expected.sel(triplet=alone.triplet))
    assert not scored(make(random_state=1), table).equals(expected)


def test_every_triplet_meets_mcse():
    result = scored(summary_batch(mcse=0.004, k="all"), SUMMARY)
    for name in names(result):
        assert f"{name}_draws" in result or result[f"{name}_mcse"].max() <= 0.004
    assert result.rhat.max() < 1.05


def test_triplets_with_few_studies_get_nan_and_a_reason():
    table = SUMMARY.drop(index=[0, 4, 5, 8, 9, 10]).copy()
    table.loc[table.triplet == 3, "estimate"] = np.nan
    batch = summary_batch().fit(SUMMARY)
    result = batch.probabilities(table)
    assert list(result.n_studies[:5]) == [3, 2, 1, 0, 4]
    assert list(result.k[[0, 1, 4]]) == [2, 2, 3]
    assert list(result.status[2:4]) == ["too_few_studies"] * 2
    assert result.directional.isnull().to_numpy().nonzero()[0].tolist() == [2, 3]
    assert np.isnan(result.study_pos.sel(triplet=0, study="simulated_1"))
    assert list(result.left_out.sel(study="simulated_1")[2:5]) == [
        "no data",
        "missing estimate",
        "",
    ]
    whole = batch.probabilities(SUMMARY)
    xr.testing.assert_equal(
        result.reindex_like(whole).isel(triplet=slice(4, None)), whole.isel(triplet=slice(4, None))
    )
    assert batch.score(table) == pytest.approx(float(result.directional.mean()))
    three = batch.probabilities(table, k=3)
    assert three.status[1] == "k_above_studies"
    assert np.isnan(three.pos[1])
    assert three.beta_pos[1] == result.beta_pos[1]


def test_ways_to_give_eps():
    batch = summary_batch().fit(SUMMARY)
    several = batch.probabilities(SUMMARY, eps=[0.1, 0.3])
    xr.testing.assert_equal(several.sel(eps=0.1), batch.probabilities(SUMMARY))
    own = pd.Series(np.tile([0.1, 0.3], 15))[::-1]
    expected = np.where(np.arange(30) % 2, several.pos.sel(eps=0.3), several.pos.sel(eps=0.1))
    np.testing.assert_array_equal(batch.probabilities(SUMMARY, eps=own).pos, expected)
    table = SUMMARY.assign(limit=SUMMARY.triplet.map(own))
    np.testing.assert_array_equal(scored(summary_batch(eps="limit"), table).pos, expected)


def test_several_key_columns_and_a_pipeline():
    table = SUMMARY.assign(
        gene=9 - SUMMARY.triplet // 3, variant=SUMMARY.triplet.mod(3).map("v{}".format)
    )
    batch = summary_batch(triplet=["gene", "variant"], outcome=None)
    pipeline = make_pipeline(FunctionTransformer(lambda t: t.drop(columns="triplet")), batch)
    frame = pipeline.fit(table, table.estimate).transform(table)
    assert list(frame.index[:4]) == [(9, "v0"), (9, "v1"), (9, "v2"), (8, "v0")]
    result = batch.probabilities(table, table.estimate)
    assert frame.loc[(8, "v1"), "pos"] == result.pos.sel(gene=8, variant="v1")
    assert pipeline.score(table, table.estimate) == pytest.approx(frame.directional.mean())
    wide = batch.set_params(k="all", eps=[0.1, 0.25]).transform(table)
    np.testing.assert_array_equal(wide["pos_eps0.1_k3"], frame["pos"])


@pytest.mark.parametrize("unit", [1e-140, 1, 1e140])
def test_single_precision_suffices_for_extremely_precise_studies(unit):
    table = pd.DataFrame(
        {"triplet": 0, "study": [1, 2, 3], "estimate": [1 + 1e-9, 2, -1], "se": 1e-9}
    )
    table[["estimate", "se"]] *= unit
    result = scored(summary_batch(eps=unit, priors=Priors()), table).squeeze()
    # A fault of the sampling would come first. Without the second study, the other two cancel.
    assert result.status == "weak_evidence"
    assert float(result.study_pos[0]) == pytest.approx(0.8413, abs=0.025)
    assert float(result.study_neg[2]) == pytest.approx(0.5, abs=0.035)


def test_ctrl_c_is_answered_within_a_second():
    batch = summary_batch(mcse=1e-4).fit(SUMMARY)
    threading.Timer(0.3, _thread.interrupt_main).start()
    start = time.perf_counter()
    with pytest.raises(KeyboardInterrupt):
        batch.probabilities(SUMMARY)
    assert time.perf_counter() - start < 1.3


@pytest.mark.parametrize(
    ("table", "settings", "message"),
    [
        (SUMMARY[:16], {}, r"Too few triplets.*priors=Priors\(\)"),
        (SUMMARY.assign(estimate=0.0), {}, "beta_scale cannot be learned"),
        (pd.concat([SUMMARY, SUMMARY[5:6]]), {}, "Study 'simulated_2' of triplet 1 is given twice"),
        (SUMMARY, {"triplet": "gene"}, "no column 'gene'"),
        (SUMMARY.assign(triplet=None), {}, "No row has a triplet"),
        (SUMMARY, {"eps": None}, "eps is missing"),
        (SUMMARY, {"eps": {0: 0.1}}, "eps is missing for triplet 1"),
        (SUMMARY, {"eps": "true_effect"}, "Triplet 0 has more than one eps"),
        (SUMMARY, {"k": 1}, "k must be between 2"),
        (SUMMARY, {"priors": "empirical"}, "priors must be"),
    ],
)
def test_bad_input_is_named(table, settings, message):
    with pytest.raises(ValueError, match=message):
        summary_batch(**settings).fit(table)


@pytest.mark.parametrize("name", ["out.parquet", "out.csv"])
def test_command_writes_both_analyses(command, tmp_path, name, monkeypatch):
    monkeypatch.setattr(batch_request, "ENTRIES_PER_THREAD", 10)
    SUMMARY.to_csv(tmp_path / "in.csv", index=False)
    arguments = "batch", tmp_path / "in.csv", "--se", "se", "--eps", 0.1, "--out", tmp_path / name
    assert "Wrote 30 triplets" in command(*arguments)
    written = (pd.read_csv if name.endswith("csv") else pd.read_parquet)(tmp_path / name)
    assert list(written.triplet.astype(int)) == list(range(30))
    batch = summary_batch().fit(SUMMARY)
    for prefix, analysis in [("", "hierarchical"), ("independent_", "independent")]:
        expected = batch.probabilities(SUMMARY, analysis=analysis)
        np.testing.assert_allclose(written[f"{prefix}directional"], expected.directional, atol=1e-6)
        assert list(written[f"{prefix}status"]) == list(expected.status)
    assert "--overwrite" in command(*arguments, code=2)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in.csv", name]


def with_correlation_file(command, folder, text, code=0):
    table = pd.DataFrame({"study": ["a", "b"], "estimate": [0.3, 0.2], "se": 0.2})
    table.to_csv(folder / "in.csv", index=False)
    (folder / "matrix.csv").write_text(text or "")
    given = "--error-correlation", folder / "matrix.csv" if text else 0.75
    options = "--se", "se", "--eps", 0.1, "--engine", "native", "--seed", 1
    return command("fit", folder / "in.csv", *options, *given, code=code)


@pytest.mark.parametrize(
    "text",
    [",a,b\na,1,0.75\nb,0.75,1\n", ";b;a\nb;1;0,75\na;0,75;1\n", "x\ta\tb\nb\t.75\t1\na\t1\t.75\n"],
)
def test_correlation_file_is_read_as_saved(command, tmp_path, text):
    expected = with_correlation_file(command, tmp_path, None)
    assert with_correlation_file(command, tmp_path, text) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (",a,b\na,1,0.7\nb,0.2,1\n", "symmetric"),
        (",a,b\na,1,high\nb,0.2,1\n", "'high'"),
        (",a,c\na,1,0.2\nc,0.2,1\n", "no row and column for 'b'"),
        (",a,b\na,1,1\nb,1,1\n", "eigenvalue"),
    ],
)
def test_bad_correlation_file_is_named(command, tmp_path, text, message):
    assert message in with_correlation_file(command, tmp_path, text, code=2)
