"""Input past a limit is refused within a memory cap that the input itself would break."""

import gzip
import re
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from replicability import (
    BatchReplicabilityEstimator,
    Matrices,
    Priors,
    ReplicabilityEstimator,
    checks,
    classical,
    genome,
    replication_probabilities,
)
from replicability._utils.limits import MAX_ROWS
from replicability.datasets import simulate_eqtl

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the cap is Linux's RLIMIT_DATA")
SUMMARY = {"se": "se", "outcome": "estimate", "engine": "native", "random_state": 0}


@contextmanager
def capped(megabytes=600):
    import resource

    used = int(re.search(r"VmData:\s+(\d+)", Path("/proc/self/status").read_text())[1])
    before = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (1024 * used + (megabytes << 20), before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)


def studies(count, triplets=1):
    return simulate_eqtl(triplets, [100] * count, summary=True, random_state=0)


def fitted(count=3, **settings):
    return ReplicabilityEstimator(**{"eps": 0.1, **SUMMARY, **settings}).fit(studies(count))


def batch(method, **settings):
    table = studies(3, 20_000)
    model = BatchReplicabilityEstimator(np.linspace(0, 1, 1000), **SUMMARY, mcse=0.1, **settings)
    return getattr(model.fit(table), method)(table)


def covariates(values):
    table = pd.DataFrame(values, copy=False)
    return ReplicabilityEstimator(0.1, study=0, predictor=1, outcome=2, covariates="remainder").fit(
        table
    )


def many_pairs():
    ids = np.arange(10_000)
    data = pd.DataFrame(np.ones((1, 5_000)))
    pairs = pd.DataFrame({"variant": 0, "gene": ids})
    matrices = Matrices(data, data.reindex(ids), pd.Series(range(5_000)), pairs)
    return BatchReplicabilityEstimator(0.1).fit(matrices)


def huge(*shape):
    """It takes no memory until something copies it."""
    return np.broadcast_to(np.int8(1), shape)


REFUSALS = {
    "studies": lambda: fitted(5_001),
    "correlated studies": lambda: fitted(101, error_correlation=0.2),
    "rows": lambda: ReplicabilityEstimator(0.1, study=0, predictor=1, outcome=2).fit(
        huge(10**9, 3)
    ),
    "covariates": lambda: covariates(np.arange(10 * 3_000).reshape(10, -1)),
    "thresholds": lambda: fitted(eps=np.ones(10**6)),
    "posterior draws": lambda: fitted(mcse=1e-4),
    "given draws": lambda: replication_probabilities(huge(10**10, 3), eps=0.1),
    "given studies": lambda: replication_probabilities(huge(10**3, 10**7), eps=0.1),
    "cond": lambda: replication_probabilities(np.ones((4, 50_000)), eps=0.1),
    "batch Dataset": lambda: batch("probabilities"),
    "batch frame": lambda: batch("transform"),
    "matrices": many_pairs,
    "simulations": lambda: checks.simulation_calibration(fitted(), n_simulations=10**10),
    "sensitivity": lambda: checks.prior_sensitivity(fitted(60), percentiles=np.full(10**5, 50)),
    "simulated data": lambda: simulate_eqtl(10**9),
    "broadcasting": lambda: classical.pairwise.q_test(np.ones((10**6, 1)), 1, np.ones(10**6), 1),
    "features": lambda: classical.across_features(np.ones((3, 10**5))),
}


@pytest.mark.parametrize("work", REFUSALS.values(), ids=REFUSALS)
@pytest.mark.one_case_in(3)
def test_refusals(work):
    with capped(), pytest.raises(ValueError, match=r"the limit|up to 100 studies"):
        work()


def test_the_cap_is_real():
    with capped(), pytest.raises(MemoryError):
        np.ones(10**8)


@pytest.mark.thorough
def test_files_with_too_many_rows(tmp_path, command):
    text, table, step = tmp_path / "rows.csv.gz", tmp_path / "rows.parquet", 1 << 22
    repeats = MAX_ROWS // step + 1
    text.write_bytes(gzip.compress(b"study,x,y\n") + gzip.compress(b"1,1,1\n" * step) * repeats)
    part = pa.table(dict.fromkeys(("triplet", "study", "x", "y"), pa.nulls(step)))
    with pyarrow.parquet.ParquetWriter(table, part.schema) as writer:
        for _ in range(repeats):
            writer.write_table(part)
    with capped():
        for file in (text, table):
            assert "over 200,000,000 rows" in command("fit", file, "--eps", 1, code=2)
        with pytest.raises(ValueError, match="over 200,000,000 rows"):
            BatchReplicabilityEstimator(0.1, outcome="y", priors=Priors()).fit(
                genome.LongFile(table)
            )


def test_a_stray_cell_in_a_workbooks_far_corner(tmp_path, command):
    import openpyxl

    book = openpyxl.Workbook()
    for row in [("study", "estimate", "se"), ("a", 2, 0.3), ("b", 3, 0.2)]:
        book.active.append(row)
    book.active["XFD1048576"] = 1
    book.save(tmp_path / "stray.xlsx")
    with capped():
        assert "studies 2 2 2" in command("meta", tmp_path / "stray.xlsx")
