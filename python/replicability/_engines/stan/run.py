"""Runs the compiled Stan program that ships with the package. No CmdStan is needed.

cmdstanpy writes the input, and checks and composes each chain's command. Its `sample` is not used:
it keeps no handle on its processes, writes to a shared logger, changes PATH on Windows, and reads
with polars, which a forked process may be unable to run.
"""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from replicability._engines.problems import Problems, Run
from replicability._engines.stan.data import Standardised
from replicability._engines.stan.processes import Execute, run_chains
from replicability._utils.folders import temporary_folder

CHAINS = 4
"""R-hat needs several, and four is the number that Vehtari et al. (2021) advise."""
WARM_UP = 300
"""The sampled coordinates are close to standard normals, so NUTS has little to adapt."""
ACCEPTANCE = (0.9, 0.98, 0.998)
"""NUTS's target acceptance rate at each level of care."""
DIGITS = 14
"""An effect is rebuilt from a standardised number, so nearly all of a double's digits are kept."""
SEEDS = 2**31
"""Every version of Stan takes a seed below this."""
CONSOLE_TAIL = 500
"""The last characters that a failed chain printed hold its error."""

SCALARS = ("beta", "beta_new", "tau_beta")
VECTORS = ("slope_offset", "intercept_offset", "alpha", "tau_alpha", "sigma_s")
STATISTICS = {
    "lp": ("lp__", float),
    "acceptance_rate": ("accept_stat__", float),
    "step_size": ("stepsize__", float),
    "tree_depth": ("treedepth__", int),
    "n_steps": ("n_leapfrog__", int),
    "diverging": ("divergent__", bool),
    "energy": ("energy__", float),
}
"""ArviZ's name for each of the sampler's statistics leads to Stan's name and to its type."""
PROGRAM = Path(__file__).parent / "bin" / f"hierarchical{'.exe' if sys.platform == 'win32' else ''}"


def sample(
    problem: Problems, draws: int, care: int, threads: int, advance: Callable[[int], object]
) -> Run:
    """Makes at least `draws` draws. `advance` hears of the draws of each finished chain."""
    from cmdstanpy import write_stan_json
    from cmdstanpy.cmdstan_args import CmdStanArgs, SamplerArgs

    if not PROGRAM.exists():
        raise FileNotFoundError(
            f"This installation has no compiled Stan program at {PROGRAM}. Reinstall with pip "
            "(`maturin build` and `maturin develop` do not compile it), or use engine='native'."
        )
    standardised = Standardised(problem)
    length = -(-draws // CHAINS)
    streams = np.random.default_rng(problem.seeds.item()).spawn(CHAINS)
    nuts = SamplerArgs(
        iter_warmup=WARM_UP * (1 + care), iter_sampling=length, adapt_delta=ACCEPTANCE[care]
    )

    def chain(index: int, execute: Execute) -> Run:
        own, random = folder / str(index), streams[index]
        own.mkdir()
        start, output, console = own / "start.json", own / "draws.csv", own / "console.txt"
        write_stan_json(str(start), standardised.start(random))
        arguments = CmdStanArgs(
            model_name=PROGRAM.stem,
            model_exe=str(PROGRAM),
            chain_ids=[index + 1],
            method_args=nuts,
            data=str(folder / "data.json"),
            seed=int(random.integers(SEEDS)),
            inits=str(start),
            sig_figs=DIGITS,
            refresh=length,
        )
        if code := execute(arguments.compose_command(0, str(output)), console):
            printed = console.read_text(errors="replace")[-CONSOLE_TAIL:]
            raise RuntimeError(
                f"Stan stopped with code {code}; engine='native' may do better.\n{printed}"
            )
        advance(length)
        return _read(output)

    with temporary_folder("replicability-") as folder:
        write_stan_json(str(folder / "data.json"), standardised.data())
        chains = Run.join(run_chains(chain, CHAINS, threads), np.stack)
    return Run(standardised.restore(chains.draws), chains.stats)


def _read(output: Path) -> Run:
    """Reads one chain, in whose file the elements of a vector are `name.1`, `name.2` and so on."""
    wanted = {*SCALARS, *VECTORS, *(column for column, _ in STATISTICS.values())}
    table = pd.read_csv(
        output, comment="#", dtype=np.float64, usecols=lambda name: _variable(name) in wanted
    )
    values, variables = table.to_numpy(), np.array([_variable(name) for name in table.columns])
    draws = {name: values[:, variables == name] for name in VECTORS}
    draws |= {name: table[name].to_numpy() for name in SCALARS}
    stats: dict[str, NDArray[Any]] = {
        name: table[column].to_numpy().astype(kind) for name, (column, kind) in STATISTICS.items()
    }
    return Run(draws, stats)


def _variable(column: object) -> str:
    return str(column).partition(".")[0]
