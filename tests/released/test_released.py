"""The files that version 0.1.0 wrote load with the answers that it gave. See README.md."""

import gzip
import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet
import pytest
from replicability import (
    BatchReplicabilityEstimator,
    EmpiricalBayes,
    Priors,
    ReplicabilityEstimator,
)

HERE = Path(__file__).parent
Z_LIMIT = 5
"""Among a few thousand honest comparisons, one exceeds it about once in 500 runs."""
LEAST_DRAWS = 100
"""A conditional probability from fewer draws has no reliable error."""
FDR = 0.05
FIT_KEYS = ["analysis", "quantity", "k", "study"]
CHECKS = "--check", "leave-one-out", "prior"
RUN = "batch AFR=AFR.tsv EUR=EUR.tsv EAS=EAS.tsv --eps 0.1 --fdr 0.05 --out run"


@pytest.fixture(autouse=True)
def among_copies(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(HERE, tmp_path / "released"))


def faults(status):
    """Weak evidence is judged anew from the probabilities, so only the faults must be the same."""
    return list(status.replace("weak_evidence", "ok"))


def assert_same_fit_rows(found, released):
    rows = released.merge(found, "left", FIT_KEYS, suffixes=("", "_now"), validate="1:1")
    assert faults(rows.status_now) == faults(rows.status)
    np.testing.assert_allclose(rows.eps_now, rows.eps, rtol=1e-12)
    is_stored = rows.analysis.isin(["hierarchical", "independent"])
    stored, sampled = rows[is_stored], rows[~is_stored & ~(rows.draws < LEAST_DRAWS)]
    assert min(len(stored), len(sampled)) > 30
    for name in ("probability", "mcse", "draws"):
        np.testing.assert_allclose(stored[f"{name}_now"], stored[name], rtol=1e-9)
    z = (sampled.probability_now - sampled.probability) / np.hypot(sampled.mcse, sampled.mcse_now)
    assert abs(z).max(skipna=False) <= Z_LIMIT


def assert_same_triplets(found, released):
    """Every released column is there. Those that are not sampled are equal."""
    assert list(found.index) == list(released.index)
    assert set(released) <= set(found)
    probabilities = [name for name in released if f"{name}_mcse" in released]
    assert "directional" in probabilities
    assert faults(found.status) == faults(released.status)
    for name in ("eps", "n_studies", "k"):
        assert list(found[name]) == list(released[name]), name
    for name in probabilities:
        enough = ~(released.get(f"{name}_draws", released["draws"]) < LEAST_DRAWS)
        defined = enough & released[name].notna()
        error = np.hypot(found[f"{name}_mcse"], released[f"{name}_mcse"])
        z = (found[name] - released[name]) / error
        assert abs(z[defined]).max(skipna=False) <= Z_LIMIT, name
    assert list(found.directional.isna()) == list(released.directional.isna())


def assert_same_list(found, released, mcse):
    allowed = Z_LIMIT * np.sqrt(2) * mcse
    np.testing.assert_allclose(
        found.mixture_probability, released.mixture_probability, atol=allowed
    )
    # Probabilities near 0 are ranked by their noise, so q-values are compared in order of size.
    np.testing.assert_allclose(np.sort(found.q_value), np.sort(released.q_value), atol=allowed)
    # A q-value is a mean of many probabilities, so only one this near the rate can cross it.
    clear = ~(abs(released.q_value - FDR) < mcse)
    assert released.discovery[clear].sum() > 20
    assert list(found.discovery[clear]) == list(released.discovery[clear])


@pytest.mark.parametrize("name", ["fit", "fit_robust"])
def test_saved_fit_gives_its_table_and_replaces_it(command, name):
    command("fit", f"{name}.nc", *CHECKS, "--out", f"{name}.csv")
    assert_same_fit_rows(pd.read_csv(f"{name}.csv"), pd.read_csv(HERE / f"{name}.csv"))


def test_saved_fit_gives_its_json_and_replaces_it(command):
    command("fit", "fit.nc", *CHECKS, "--out", "fit.json")
    found, released = (json.loads((at / "fit.json").read_text()) for at in (Path(), HERE))
    assert_same_fit_rows(*(pd.DataFrame(one["probabilities"]) for one in (found, released)))
    # Its `sampling` holds what the status says of faults.
    del released["diagnostics"]["status"]
    for part in ("settings", "priors", "diagnostics"):
        assert {name: found[part][name] for name in released[part]} == released[part]
    assert (found["studies"], found["levels"]) == (released["studies"], released["levels"])


def test_report_is_known_as_a_result_and_replaced(command):
    marked = gzip.decompress(Path("fit.html.gz").read_bytes()) + b"<!-- earlier -->"
    Path("fit.html").write_bytes(marked)
    command("fit", "fit.nc", "--report", "fit.html")
    assert b"<!-- earlier -->" not in Path("fit.html").read_bytes()


@pytest.mark.parametrize("name", ["fit.nc", "fit_robust.nc"])
def test_saved_fit_has_the_studies_and_priors_of_its_rows(name):
    loaded = ReplicabilityEstimator.load(name)
    fresh = ReplicabilityEstimator(**loaded.get_params() | {"engine": "native"})
    fresh.fit(pd.read_csv("rows.csv"))
    pd.testing.assert_frame_equal(loaded.studies_, fresh.studies_)
    assert vars(loaded.priors_) == pytest.approx(vars(fresh.priors_))
    assert loaded.eps_ == pytest.approx(fresh.eps_)
    assert "diverging" in loaded.sample_stats_


def test_saved_fit_of_summary_data():
    model = ReplicabilityEstimator.load("saved_format_1.nc")
    assert model.studies_.estimate.to_dict() == {"a": 0.5, "b": 0.3}
    assert model.score() == (model.posterior_["beta_s"] > 0.2).all("study").mean() > 0.5


@pytest.mark.parametrize("saved_again", [False, True])
@pytest.mark.parametrize("name", ["batch_unsolved.nc", "batch_solved.nc"])
def test_saved_batch_gives_its_answers(name, saved_again):
    if saved_again:
        BatchReplicabilityEstimator.load(name).save(name)
    batch, table = BatchReplicabilityEstimator.load(name), pd.read_csv("summary.csv")
    rows, listed = (
        pd.read_csv(answers, index_col="triplet")
        for answers in ("batch_transform.csv.gz", "batch_discoveries.csv")
    )
    assert_same_triplets(batch.transform(table), rows)
    assert_same_list(batch.discoveries(table, fdr=FDR), listed, batch.mcse)


@pytest.mark.parametrize("name", ["batch.csv", "batch.parquet"])
def test_batch_results_are_written_as_they_were(command, monkeypatch, name):
    # That version learned the scales from moments, so the run is given the priors that it recorded.
    recorded = json.loads(pyarrow.parquet.read_schema("batch.parquet").metadata[b"replicability"])
    monkeypatch.setattr(EmpiricalBayes, "learn", lambda *_: Priors(**recorded["priors"]))
    command("batch", "few.csv", "--se", "se", "--eps", 0.1, "--out", name, "--overwrite")
    read = pd.read_csv if name.endswith(".csv") else pd.read_parquet
    assert_same_triplets(*(read(at / name).set_index("triplet") for at in (Path(), HERE)))
    if name.endswith(".parquet"):
        schemas = (pyarrow.parquet.read_schema(at / name) for at in (Path(), HERE))
        found, released = (json.loads(schema.metadata[b"replicability"]) for schema in schemas)
        assert set(released) <= set(found)


def unpack(archive, into="."):
    with tarfile.open(archive) as file:
        for member in (member for member in file if member.isfile()):
            path = Path(into, member.name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(file.extractfile(member).read())


def read_run(folder):
    return pd.read_parquet(folder).set_index(["phenotype", "variant"]).sort_index()


def test_finished_run_is_recognised_and_left_alone(command):
    unpack("run_finished.tar.xz")
    before = {path: path.read_bytes() for path in Path("run").iterdir()}
    printed = command(*RUN.split())
    assert "Wrote 120 triplets" in printed
    assert f"discoveries: {read_run('run').discovery.sum()}" in printed
    assert {path: path.read_bytes() for path in Path("run").iterdir()} == before


def test_unfinished_run_resumes(command):
    unpack("run_unfinished.tar.xz")
    unpack("run_finished.tar.xz", "finished")
    done = read_run("run.partial/parts")
    command(*RUN.split())
    found, released = read_run("run"), read_run("finished/run")
    assert 0 < len(done) < len(found)
    assert len(list(Path("run").glob("part-*"))) == 2
    pd.testing.assert_frame_equal(found.loc[done.index, done.columns], done, check_exact=True)
    assert_same_triplets(found, released)
    assert_same_list(found, released, mcse=0.01)
    assert not Path("run.partial").exists()
