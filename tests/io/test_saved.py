"""Saved estimators are safe to use from several threads."""

import subprocess
import sys

import pytest

THREADS = """
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from replicability import ReplicabilityEstimator
from replicability.datasets import load_bcg

folder = Path(sys.argv[1])
columns = {"study": "trial", "outcome": "log_risk_ratio", "se": "se"}
model = ReplicabilityEstimator(0.5, **columns, engine="native", mcse=0.05).fit(load_bcg())
model.save(folder / "shared.nc")


def round_trip(number):
    ReplicabilityEstimator.load(folder / "shared.nc").save(folder / f"{number}.nc")
    return ReplicabilityEstimator.load(folder / f"{number}.nc").posterior_


sys.setswitchinterval(1e-5)
with ThreadPoolExecutor(4) as pool:
    assert all(draws.identical(model.posterior_) for draws in pool.map(round_trip, range(40)))
"""


@pytest.mark.thorough
def test_four_threads_load_and_save(tmp_path):
    """The threads run in a process of their own, since the failure is a crash."""
    run = subprocess.run(
        [sys.executable, "-c", THREADS, tmp_path], capture_output=True, text=True, timeout=300
    )
    assert (run.returncode, run.stderr) == (0, "")
