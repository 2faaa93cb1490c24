"""Timing, reporting and the direct Stan baseline, for all benchmarks."""

import logging
import subprocess
import sys
import tempfile
import time
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
from replicability.engines.convergence import rhat_and_ess

HERE = Path(__file__).parent
SHARED = HERE.parents[1] / "shared"
sys.path[:0] = [str(HERE.parent / "build_backend"), str(HERE.parent / "tests")]
missed = []


def best(work, repeats=3):
    """The shortest time of several runs, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


def target(name, value, *, least=-np.inf, most=np.inf):
    met = least <= value <= most
    bound = f"at least {least:,g}" if most == np.inf else f"at most {most:,g}"
    print(f"  {name}: {value:,.3f} ({bound}: {'met' if met else 'MISSED'})")
    if not met:
        missed.append(name)


def finish():
    sys.exit(f"Missed: {'; '.join(missed)}" if missed else 0)


def command(*arguments):
    """The seconds and the peak megabytes of one run of the command."""
    # A small parent, since a child's peak starts from that of the process that spawned it.
    launcher = (
        "import resource, subprocess, sys;"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    words = [sys.executable, "-c", launcher, sys.executable, "-m", "replicability", *arguments]
    seconds, run = best(
        lambda: subprocess.run(map(str, words), stdout=subprocess.PIPE, check=True), 1
    )
    return seconds, int(run.stdout) / 1024


def least_ess(draws):
    """Over the study effects, the generative effect and the heterogeneity."""
    columns = [np.atleast_3d(draws[name]) for name in ("beta_s", "beta", "tau_beta")]
    return rhat_and_ess(np.concatenate(columns, axis=2))[1].min()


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
