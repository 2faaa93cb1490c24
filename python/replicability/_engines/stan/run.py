"""Runs the compiled Stan program that ships with the package. No CmdStan is needed."""

import logging
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from replicability._engines.problems import Problems, Run
from replicability._engines.stan.data import Standardised
from replicability._engines.stan.processes import run_chains
from replicability._utils.folders import temporary_folder
from replicability._utils.forks import may_be_forked

if TYPE_CHECKING:
    from cmdstanpy import CmdStanModel

CHAINS = 4
WARM_UP = 300
ACCEPTANCE = (0.9, 0.98, 0.998)
"""NUTS's target acceptance rate at each level of care."""
STATISTICS = {
    "lp": ("lp__", float),
    "acceptance_rate": ("accept_stat__", float),
    "step_size": ("stepsize__", float),
    "tree_depth": ("treedepth__", int),
    "n_steps": ("n_leapfrog__", int),
    "diverging": ("divergent__", bool),
    "energy": ("energy__", float),
}
PROGRAM = Path(__file__).parent / "bin" / "hierarchical"


@cache
def _model() -> "CmdStanModel":
    from cmdstanpy import CmdStanModel

    program = PROGRAM.with_suffix(".exe" if sys.platform == "win32" else "")
    if not program.exists():
        raise RuntimeError(
            f"This installation has no compiled Stan program at {program}. Reinstall with pip "
            "(`maturin build` and `maturin develop` do not compile it), or use engine='native'."
        )
    if sys.platform == "win32":
        # Without it, cmdstanpy looks for TBB in an installed CmdStan, and fails.
        os.environ.setdefault("STAN_TBB", str(program.parent))
    return CmdStanModel(exe_file=program)


def _parse_without_polars() -> None:
    """cmdstanpy parses with polars, which a forked process may be unable to run."""
    from cmdstanpy.utils import stancsv

    stancsv.csv_bytes_list_to_numpy = partial(np.loadtxt, delimiter=",", ndmin=2)


def sample(
    problem: Problems, draws: int, care: int, threads: int, advance: Callable[[int], object]
) -> Run:
    """At least `draws` draws. `advance` hears of the draws of each finished chain."""
    from cmdstanpy import write_stan_json

    if may_be_forked():
        _parse_without_polars()
    model, standardised = _model(), Standardised(problem)
    length, streams = -(-draws // CHAINS), np.random.default_rng(problem.seeds[0]).spawn(CHAINS)

    def chain(parent: Path, index: int) -> Run:
        folder, random = parent / str(index), streams[index]
        folder.mkdir()
        write_stan_json(str(folder / "start.json"), standardised.start(random))
        try:
            fit = model.sample(
                data=str(parent / "data.json"),
                inits=str(folder / "start.json"),
                output_dir=folder,
                seed=int(random.integers(2**31)),
                chains=1,
                iter_warmup=WARM_UP * (1 + care),
                iter_sampling=length,
                adapt_delta=ACCEPTANCE[care],
                sig_figs=14,
                refresh=length,
                show_progress=False,
            )
        except RuntimeError as error:
            console = "".join(path.read_text()[-500:] for path in folder.glob("*stdout.txt"))
            raise RuntimeError(
                f"Stan stopped; engine='native' may do better.\n{console}"
            ) from error
        advance(length)
        method = fit.method_variables()
        stats: dict[str, Any] = {
            name: method[own].ravel().astype(kind) for name, (own, kind) in STATISTICS.items()
        }
        return Run(fit.stan_variables(), stats)

    with _quiet(), temporary_folder("replicability-") as folder:
        write_stan_json(str(folder / "data.json"), standardised.data)
        runs = run_chains(chain, CHAINS, folder, threads)
    draws_and_stats = Run.join(runs, np.stack)
    return Run(standardised.restore(draws_and_stats.draws), draws_and_stats.stats)


@contextmanager
def _quiet() -> Iterator[None]:
    """Our own diagnostics judge the chains. A filter for each fit lets fits overlap."""

    def drop(_: logging.LogRecord) -> bool:
        return False

    logger = logging.getLogger("cmdstanpy")
    logger.addFilter(drop)
    try:
        yield
    finally:
        logger.removeFilter(drop)
