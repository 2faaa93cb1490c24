"""Time and memory at ten times the usual size, each measured in a new process. Needs Linux."""

import ctypes
import multiprocessing
import re
from functools import partial
from pathlib import Path

import numpy as np
from common import SEED, best, row
from inputs import EPS, SUMMARY, associations, sites
from replicability import (
    BatchReplicabilityEstimator,
    ReplicabilityEstimator,
    replication_probabilities,
)

SLACK = 1.5
"""On the growth that the job needs: caches, and timing noise."""
LEAST_MEGABYTES = 10
"""Less than this is the allocator's noise."""
Model = partial(ReplicabilityEstimator, EPS, outcome="y", random_state=SEED)


def fit(table, **settings):
    def work():
        assert Model(**settings).fit(table).diagnostics_["converged"]

    return work


def rows(factor):
    return fit(sites(10, 90_000 * factor, 110_000 * factor), engine="native")


def studies(factor, engine):
    return fit(sites(40 * factor), engine=engine)


def after_fit(factor, method):
    return getattr(Model(engine="native").fit(sites(40 * factor)), method)


def draws(factor, engine):
    return fit(sites(12), engine=engine, mcse=0.01 / np.sqrt(factor))


def counting(factor):
    effects = np.random.default_rng(SEED).standard_normal((10**6 * factor, 10), np.float32)
    return partial(replication_probabilities, effects, eps=EPS)


def triplets(factor, method):
    table = associations(30_000 * factor, 4)
    batch = BatchReplicabilityEstimator(EPS, **SUMMARY, random_state=SEED)
    return lambda: getattr(batch.fit(table), method)(table)


def megabytes(field):
    return int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def measure(prepare, factor):
    """The seconds, and how far the peak rose above the input."""
    fit(sites(3), mcse=0.1)()
    work = prepare(factor)
    # Memory that the set-up freed would otherwise be used again, and not be counted.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before = megabytes("VmRSS")
    seconds, _ = best(work, 1)
    peak = megabytes("VmHWM") - before
    return min(seconds, best(work, 3)[0]) if seconds < 1 else seconds, max(peak, LEAST_MEGABYTES)


# The job, its sizes, and the power of the size that its time and its memory need. NUTS takes
# d^(1/4) steps in d dimensions; `cond` and leave-one-out have a term for each pair of studies.
JOBS = [
    ("`fit`, native", "1e6 / 1e7 rows", rows, 1, 1),
    ("`fit`, stan", "40 / 400 studies", partial(studies, engine="stan"), 1.25, 1),
    ("`fit`, native", "40 / 400 studies", partial(studies, engine="native"), 1, 1),
    ("`probabilities`", "40 / 400 studies", partial(after_fit, method="probabilities"), 2, 2),
    ("`leave_one_out`", "40 / 400 studies", partial(after_fit, method="leave_one_out"), 2, 2),
    ("`fit`, stan", "draws for `mcse` 0.01 / 0.003", partial(draws, engine="stan"), 1, 1),
    ("`fit`, native", "draws for `mcse` 0.01 / 0.003", partial(draws, engine="native"), 1, 1),
    ("`replication_probabilities`", "1e6 / 1e7 draws × 10", counting, 1, 0),
    ("`transform`", "3e4 / 3e5 triplets", partial(triplets, method="transform"), 1, 1),
    ("`discoveries`", "3e4 / 3e5 triplets", partial(triplets, method="discoveries"), 1, 1),
]

if __name__ == "__main__":
    for job, inputs, prepare, *powers in JOBS:
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            found = np.array([pool.apply(measure, (prepare, factor)) for factor in (1, 10)])
        growth = found[1] / found[0] / 10.0 ** np.array(powers)
        baseline = "(growth over the need: time / memory, {:.0f} to {:.0f} MB)".format(*found[:, 1])
        row(job, inputs, found[:, 0], baseline, ratio=growth, most=SLACK)
