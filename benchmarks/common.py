"""Timing, reporting and the direct Stan baseline, for all benchmarks."""

import json
import logging
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
from replicability import _core
from replicability._engines.convergence import rhat_and_ess

HERE = Path(__file__).parent
SHARED = HERE.parents[1] / "shared"
sys.path[:0] = [str(HERE.parent / "build_backend"), str(HERE.parent / "tests")]
SEED = int(os.environ.get("BENCHMARK_SEED", 0))
ROW = "row "
"""Starts each line that `run.py` collects."""


def force_avx2():
    """Targets are for the vectors that most machines have. Returns the set that is now in use."""
    sets = _core.instruction_sets()
    os.environ["REPLICABILITY_SIMD"] = chosen = "avx2" if "avx2" in sets else sets[0]
    return chosen


def best(work, repeats=3):
    """The shortest time of several runs, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def row(job, inputs, seconds=(), baseline="", theirs=(), *, ratio=None, least=None, most=None):
    """A line of the table. The ratio is the baseline's time over ours, unless it is given.

    `seconds`, `theirs` and `ratio` have an entry for each of the `inputs`.
    """
    ratios = np.ravel(np.divide(theirs, seconds) if ratio is None else ratio)
    target = f"≥ {least:,g}" if least else f"≤ {most:,g}" if most else ""
    met = (ratios >= (least or 0)) & (ratios <= (most or np.inf))
    shown = (f"{_figure(r)}{'' if ok else ' (missed)'}" for r, ok in zip(ratios, met, strict=True))
    times = (f"{_figure(s)} s" if s >= 1 else f"{_figure(1e3 * s)} ms" for s in np.ravel(seconds))
    cells = [job, inputs, " / ".join(times), baseline, " / ".join(shown), target]
    print(ROW + json.dumps({"cells": cells, "met": bool(met.all())}), flush=True)


def _figure(value):
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 10 else f"{value:.2g}"


def compare(operations, cases, inputs):
    """Each operation takes a case, and returns its seconds and its baseline's."""
    for job, baseline, operation in operations:
        ours, theirs = zip(*map(operation, cases), strict=True)
        row(job, inputs, ours, baseline, theirs)


def against(ours, theirs, same, repeats=3):
    """Both times, once `same` has accepted the two answers."""
    (seconds, found), (their_seconds, expected) = best(ours, repeats), best(theirs, repeats)
    same(found, expected)
    return seconds, their_seconds


def close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-6, atol=1e-12)


def command(*arguments, repeats=1):
    """The seconds and the peak megabytes of the command."""
    # A small parent, since a child's peak starts from that of the process that spawned it.
    launcher = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    words = [sys.executable, "-c", launcher, sys.executable, "-m", "replicability", *arguments]
    seconds, run = best(
        lambda: subprocess.run(map(str, words), stdout=subprocess.PIPE, check=True), repeats
    )
    return seconds, int(run.stdout) / 1024


def reading(*files):
    """The seconds of a Python script that only reads the files, the floor of any such command."""
    script = "import sys, pandas; [pandas.read_{}(file) for file in sys.argv[1:]]"
    script = script.format("parquet" if files[0].suffix == ".parquet" else "csv")
    return best(lambda: subprocess.run([sys.executable, "-c", script, *files], check=True), 2)[0]


def mash(table, correlation=0.0):
    """The seconds of mashr's `mash()` on a long table with every study in every triplet."""
    return mash_with_effects(table, correlation)[0]


def mash_with_effects(table, how):
    """Its seconds and posterior means. `how` is the errors' correlation, or "data-driven"."""
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{name}.csv") for name in ("estimate", "se")]
        for file in files:
            matrix = table[file.stem].to_numpy().reshape(table.triplet.nunique(), -1)
            np.savetxt(file, matrix, delimiter=",")
        means = Path(folder, "means.txt")
        printed = subprocess.check_output(["Rscript", HERE / "mash.R", *files, str(how), means])
        return float(printed), np.loadtxt(means)


def least_ess(draws):
    """Over the study effects, the generative effect and the heterogeneity."""
    return rhat_and_ess(np.asarray(draws[name]) for name in ("beta_s", "beta", "tau_beta"))[1].min()


def direct_stan(table, priors, seed=1):
    """The seconds and draws of `direct.stan` at RepliBayes's settings, less compiling."""
    from cmdstanpy import CmdStanModel
    from stan_program import install_program

    logging.getLogger("cmdstanpy").disabled = True
    study, labels = pd.factorize(table["study"])
    data = {"N": len(table), "S": len(labels), "study": study + 1, "x": table.x, "y": table.y}
    data |= {name: value for name, value in asdict(priors).items() if isinstance(value, float)}
    with tempfile.TemporaryDirectory() as folder:
        model = CmdStanModel(exe_file=install_program(HERE / "direct.stan", Path(folder, "bin")))
        settings = {"chains": 4, "iter_warmup": 1500, "iter_sampling": 1500, "adapt_delta": 0.99}
        seconds, fit = best(
            lambda: model.sample(data, seed=seed, show_progress=False, **settings), 1
        )
        draws = {k: v.reshape(4, 1500, *v.shape[1:]) for k, v in fit.stan_variables().items()}
    return seconds, draws
