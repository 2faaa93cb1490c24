"""Runs in parts: equal to a run in memory, and to themselves whatever befalls them."""

import errno
import os
import random
import signal
import subprocess
import sys
import threading
import time

import pandas as pd
import pytest
from distributed import Client, LocalCluster
from replicability import BatchReplicabilityEstimator
from replicability.genome import LongFile, StudyFiles, score_to_parts
from replicability.genome import _buckets as buckets
from replicability.genome import _runs as runs
from scenarios import simulate

BUCKET_ROWS = 300
SMALL_RUN = (
    "import sys; from replicability._cli import main;"
    "from replicability.genome import _runs as runs;"
    f"runs.BUCKET_ROWS = {BUCKET_ROWS}; print(flush=True); sys.exit(main())"
)


@pytest.fixture(autouse=True)
def small_buckets(monkeypatch):
    monkeypatch.setattr(runs, "BUCKET_ROWS", BUCKET_ROWS)
    monkeypatch.setattr(buckets, "SPILL_BYTES", 20_000)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, (table, _) = tmp_path_factory.mktemp("inputs"), simulate(0, 3, 800, shared=0.3)
    table = table.sample(frac=0.95, random_state=0).rename(
        columns={"estimate": "slope", "se": "slope_se"}
    )
    table = table.assign(
        phenotype_id=(table.triplet // 40).map("G{}".format),
        variant_id=table.triplet.map("chr1_{}_A_G".format),
    )
    for study, rows in table.groupby("study"):
        rows.to_parquet(folder / f"{study}.parquet")
    return {str(study): folder / f"{study}.parquet" for study in range(3)}


def arguments(files, out, *extra):
    return [
        "batch",
        *(f"{k}={v}" for k, v in files.items()),
        "--eps",
        "0.1",
        "--fdr",
        "0.05",
        "--out",
        str(out),
        *extra,
    ]


@pytest.fixture(scope="module")
def expected(files):
    batch = BatchReplicabilityEstimator(0.1, random_state=0).fit(source := StudyFiles(files))
    rows = pd.concat(batch.frames(source))
    headline = rows.columns.get_loc("directional_mcse") + 1
    parts = [rows.iloc[:, :headline], batch.discoveries(source), rows.iloc[:, headline:]]
    return pd.concat(parts, axis=1)


def assert_result(out, expected):
    found = pd.read_parquet(out).set_index(["phenotype", "variant"]).sort_index()
    pd.testing.assert_frame_equal(found, expected.sort_index(), check_exact=True)
    assert not out.with_name(out.name + ".partial").exists()


@pytest.mark.thorough
def test_parts_equal_a_run_in_memory_and_are_not_overwritten(command, files, expected, tmp_path):
    out = tmp_path / "out.parquet"
    printed = command(*arguments(files, out))
    assert f"discoveries: {expected.discovery.sum()}" in printed
    assert len(list(out.glob("part-*"))) > 5
    assert command(*arguments(dict(reversed(files.items())), out)) == printed
    assert "--overwrite" in command(*arguments(files, out, "--seed", "1"), code=2)
    assert_result(out, expected)
    command(*arguments(files, out, "--seed", "1", "--overwrite"))
    assert pd.read_parquet(out).pos.sum() != expected.pos.sum()
    command(*arguments(files, tmp_path / "out.csv"))
    assert pd.read_csv(tmp_path / "out.csv").discovery.sum() == expected.discovery.sum()


def test_long_table_streams(tmp_path):
    table = simulate(0, 3, 300, shared=0.3)[0].sample(frac=1, random_state=0)
    table.to_csv(tmp_path / "long.csv", index=False)
    batch = BatchReplicabilityEstimator("eps", se="se", outcome="estimate", random_state=0)
    score_to_parts(batch, LongFile(tmp_path / "long.csv"), tmp_path / "out")
    found = pd.read_parquet(tmp_path / "out").astype({"triplet": int}).set_index("triplet")
    assert found.pos.to_dict() == batch.fit_transform(table).pos.to_dict()


def test_full_disk_at_any_write_resumes(command, files, expected, tmp_path, monkeypatch):
    out, real, left = tmp_path / "out.parquet", os.fsync, [0]

    def fsync(descriptor):
        left[0] -= 1
        if left[0] < 0:
            os.ftruncate(descriptor, 10)
            raise OSError(errno.ENOSPC, "No space left on device")
        real(descriptor)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", fsync)
        for left[0] in (0, 2, 5, 4, 7, 9, 9):
            assert "No space left" in command(*arguments(files, out), code=2)
            assert not out.exists()
    assert "other eps" in command(*arguments(files, out, "--eps", "0.2"), code=2)
    assert "other inputs" in command(
        *arguments(files | {"1": files["2"], "2": files["1"]}, out), code=2
    )
    command(*arguments(files, out))
    assert_result(out, expected)


@pytest.mark.slow
def test_sigkill_at_random_points_resumes(files, expected, tmp_path):
    out, chance, kills = tmp_path / "out.parquet", random.Random(0), 0
    while not out.exists():
        with subprocess.Popen(
            [sys.executable, "-c", SMALL_RUN, *arguments(files, out)], stdout=subprocess.PIPE
        ) as run:
            run.stdout.readline()
            time.sleep(chance.uniform(0, 0.15 * (kills + 1)))
            run.kill()
        assert run.returncode in (0, -signal.SIGKILL)
        kills += 1
    assert kills > 3
    subprocess.run(
        [sys.executable, "-c", SMALL_RUN, *arguments(files, out)], check=True, capture_output=True
    )
    assert_result(out, expected)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.thorough
def test_dask_survives_a_killed_worker(command, files, expected, tmp_path):
    out, killed = tmp_path / "out.parquet", []
    settings = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with LocalCluster(**settings, silence_logs=50) as cluster, Client(cluster) as client:
        victim = next(iter(client.run(os.getpid).values()))

        def kill_midway():
            while not out.exists() and not list(tmp_path.glob("*.partial/receipts/*.json")):
                time.sleep(0.002)
            killed.append(not out.exists())
            os.kill(victim, signal.SIGKILL)

        threading.Thread(target=kill_midway, daemon=True).start()
        command(*arguments(files, out, "--scheduler", cluster.scheduler_address))
    assert killed == [True]
    assert_result(out, expected)
