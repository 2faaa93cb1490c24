"""Runs the compiled Stan program that ships with the package. No CmdStan is needed."""

import logging
import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from replicability.engines.problems import Problems, Run
from replicability.engines.stan_data import Standardised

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
PROGRAM = Path(__file__).parents[1] / "stan" / "bin" / "hierarchical"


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


def sample(
    problem: Problems, draws: int, care: int, threads: int, advance: Callable[[int], object]
) -> Run:
    """At least `draws` draws. `advance` hears of the draws of each finished chain."""
    from cmdstanpy import write_stan_json

    model, standardised = _model(), Standardised(problem)
    length = -(-draws // CHAINS)

    def chain(folder: Path, random: np.random.Generator) -> Run:
        folder.mkdir()
        write_stan_json(str(folder / "start.json"), standardised.start(random))
        try:
            fit = model.sample(
                data=str(folder.parent / "data.json"),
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
        return _read(fit.csv_files[0])

    with _quiet(), tempfile.TemporaryDirectory(prefix="replicability-") as folder:
        write_stan_json(str(Path(folder, "data.json")), standardised.data)
        streams = np.random.default_rng(problem.seeds[0]).spawn(CHAINS)
        chains: list[Future[Run]] = []
        with ThreadPoolExecutor(min(threads, CHAINS)) as pool:
            try:
                for index, stream in enumerate(streams):
                    chains.append(pool.submit(chain, Path(folder, str(index)), stream))
                runs = [future.result() for future in chains]
            except BaseException:
                _stop(chains, folder)
                raise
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


def _read(file: str) -> Run:
    """cmdstanpy would parse with polars, whose threads do not survive a fork."""
    table = pd.read_csv(file, comment="#", usecols=lambda name: "_raw." not in name, dtype=float)
    names, values = table.columns.str.partition(".").get_level_values(0), table.to_numpy()
    column = {name: values[:, names == name] for name in names.unique()}
    stats: dict[str, Any] = {
        name: column.pop(own).ravel().astype(kind) for name, (own, kind) in STATISTICS.items()
    }
    return Run({name: v if name.endswith("_s") else v[:, 0] for name, v in column.items()}, stats)


def _stop(chains: Sequence[Future[Run]], folder: str) -> None:
    """cmdstanpy keeps no handle on its processes; ours are those that write to `folder`."""
    import psutil

    running = [future for future in chains if not future.cancel()]
    while wait(running, timeout=0.02).not_done:
        for child in psutil.Process().children():
            with suppress(psutil.Error):
                if any(folder in word for word in child.cmdline()):
                    child.kill()
