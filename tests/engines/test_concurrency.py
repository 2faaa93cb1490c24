"""Concurrent fits equal serial ones, and stopped fits leave nothing behind."""

import logging
import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time

import joblib
import numpy as np
import polars as pl
import psutil
import pytest
from joblib.externals.loky import get_reusable_executor
from replicability import BatchReplicabilityEstimator, ReplicabilityEstimator
from replicability._utils import forks
from replicability.datasets import simulate_eqtl
from replicability.genome import LongFile

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs fork and signals")


@pytest.fixture(autouse=True)
def importable(monkeypatch, pytestconfig):
    """A spawned process imports this module by its path from the repository's root."""
    monkeypatch.syspath_prepend(pytestconfig.rootpath)


def results(seed):
    table = simulate_eqtl(6, (30, 40, 50), random_state=seed)
    batch = BatchReplicabilityEstimator(0.2, outcome="y", random_state=seed).fit(table)
    model = ReplicabilityEstimator(0.2, outcome="y", mcse=0.03, random_state=seed)
    draws = model.fit(table[table.triplet == 0]).posterior_["beta_s"]
    return batch.transform(table).directional.tolist(), draws.to_numpy().tobytes()


@pytest.fixture(scope="module")
def serial():
    return list(map(results, range(8)))


@pytest.mark.parametrize("backend", ["threading", "loky"])
@pytest.mark.thorough
def test_joblib(backend, serial):
    assert joblib.Parallel(4, backend)(map(joblib.delayed(results), range(8))) == serial
    get_reusable_executor().shutdown()


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork.*")
@pytest.mark.thorough
def test_eight_forked_processes(serial):
    with multiprocessing.get_context("fork").Pool(8) as pool:
        assert pool.map_async(results, range(8), 1).get(timeout=120) == serial


def read_in_child(data):
    return len(BatchReplicabilityEstimator(se="se", outcome="estimate").reduce(data).studies.se)


def read_as_polars(_):
    return read_in_child(pl.DataFrame({"triplet": [1], "study": [1], "estimate": [1], "se": [1]}))


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork.*")
@pytest.mark.thorough
def test_polars_after_a_fork_is_an_error_and_no_hang(tmp_path, monkeypatch):
    simulate_eqtl(5, summary=True, random_state=0).to_csv(tmp_path / "long.csv")
    file = LongFile(tmp_path / "long.csv")
    assert read_in_child(file) == 15
    monkeypatch.setattr(forks, "PATIENCE", 0.3)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        for read in (read_in_child, read_as_polars):
            with pytest.raises(RuntimeError, match="spawn"):
                pool.apply_async(read, [file]).get(timeout=60)
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply_async(read_in_child, [file]).get(timeout=60) == 15


def cmdstanpy_as_others_see_it():
    import cmdstanpy  # noqa: F401

    modules = {name: m for name, m in sys.modules.copy().items() if name.startswith("cmdstanpy")}
    logger = logging.getLogger("cmdstanpy")
    logging_state = logger.level, logger.disabled, [*logger.filters], [*logger.handlers]
    return {name: dict(vars(m)) for name, m in modules.items()}, logging_state, dict(os.environ)


def changes_nothing_during_or_after_a_fit(_):
    before, during = cmdstanpy_as_others_see_it(), []
    real = subprocess.Popen

    def watched(*arguments, **options):
        during.append(cmdstanpy_as_others_see_it())
        return real(*arguments, **options)

    subprocess.Popen = watched
    ReplicabilityEstimator(0.2, outcome="y", mcse=0.03).fit(simulate_eqtl(random_state=0))
    return len(during) >= 4 and all(s == before for s in [*during, cmdstanpy_as_others_see_it()])


@posix_only
@pytest.mark.filterwarnings("ignore:.*fork.*")
def test_cmdstanpy_is_unchanged_for_its_other_callers():
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(changes_nothing_during_or_after_a_fit, [None]).get(timeout=120)


def chains(process):
    return [child for child in process.children(recursive=True) if child.name() == "hierarchical"]


@posix_only
@pytest.mark.parametrize("fits", [12, pytest.param(200, marks=pytest.mark.slow)])
@pytest.mark.thorough
def test_fits_leave_nothing_behind(fits, serial, tmp_path, monkeypatch, no_collection):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    table, process = simulate_eqtl(random_state=0), psutil.Process()
    before = process.num_fds(), threading.active_count()
    for seed, delay in enumerate(np.random.default_rng(0).uniform(0.001, 0.15, fits)):
        model = ReplicabilityEstimator(0.2, outcome="y", mcse=0.03, random_state=seed)
        if seed % 3:
            assert model.fit(table).diagnostics_["engine"] == "stan"
        else:
            # Only this process hears the signal, as in a notebook. Chains would take a minute.
            timer = threading.Timer(delay, os.kill, (os.getpid(), signal.SIGINT))
            start = time.monotonic()
            with pytest.raises(KeyboardInterrupt):  # noqa: PT012
                timer.start()
                model.set_params(mcse=0.0004).fit(table)
            timer.join()
            assert time.monotonic() - start < 10
        assert (chains(process), list(tmp_path.iterdir())) == ([], [])
    assert (process.num_fds(), threading.active_count()) <= before


def long_fit(folder, hangup):
    """Starts the command with this inherited treatment of SIGHUP, and waits until Stan runs."""
    simulate_eqtl(random_state=0).to_csv(folder / "rows.csv")
    line = "-m replicability fit rows.csv --eps 0.2 --engine stan --mcse 0.0004 --out out.csv"
    words = line.split()
    environment = os.environ | {"TMPDIR": str(folder)}
    ours = signal.signal(signal.SIGHUP, hangup)
    process = psutil.Popen(
        [sys.executable, *words], cwd=folder, env=environment, stderr=subprocess.PIPE
    )
    signal.signal(signal.SIGHUP, ours)
    while not list(folder.glob("replicability-*/0/*.csv")):
        assert process.poll() is None
        time.sleep(0.05)
    return process


@posix_only
@pytest.mark.thorough
def test_a_command_under_nohup_outlasts_a_hangup(tmp_path):
    with long_fit(tmp_path, hangup=signal.SIG_IGN) as process:
        process.send_signal(signal.SIGHUP)
        time.sleep(0.5)
        process.terminate()
        process.communicate(timeout=20)
    assert process.returncode == 128 + signal.SIGTERM


@posix_only
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
@pytest.mark.one_case_in(3)
def test_a_stopped_command_leaves_nothing_behind(name, tmp_path):
    with long_fit(tmp_path, hangup=signal.SIG_DFL) as process:
        running = chains(process)
        process.send_signal(signal.Signals[name])
        assert process.communicate(timeout=20)[1] == b""
    assert process.returncode == 128 + signal.Signals[name]
    assert running
    assert not any(chain.is_running() for chain in running)
    assert [path.name for path in tmp_path.iterdir()] == ["rows.csv"]
