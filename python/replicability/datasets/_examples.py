"""The tutorials' files are written from here, so that an installed package is all they need."""

from collections.abc import Callable
from os import PathLike
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from replicability._utils.errors import InputError
from replicability.datasets._real import load_bcg, load_penguins, load_towels
from replicability.datasets._simulated_examples import cis_results, multisite_experiment


class Example(NamedTuple):
    about: str
    tables: Callable[[], dict[str, pd.DataFrame]]
    """It returns each file's name with its table."""


EXAMPLES = {
    "sites": Example(
        "a simulated experiment at 12 sites, with a row for each participant",
        lambda: {"simulated_sites.csv": multisite_experiment()},
    ),
    "towels": Example(
        "an original experiment on towel reuse and six replications (Scheibehenne et al. 2016)",
        lambda: {"towels.csv": load_towels()},
    ),
    "bcg": Example(
        "13 trials of the BCG vaccine (Colditz et al. 1994)",
        lambda: {"bcg.csv": load_bcg()},
    ),
    "eqtl": Example(
        "simulated cis-eQTL results of three populations, with tensorQTL's columns",
        lambda: {f"simulated_{name}.tsv": table for name, table in cis_results().items()},
    ),
    "penguins": Example(
        "344 penguins of three species (Gorman, Williams and Fraser 2014)",
        lambda: {"penguins.csv": load_penguins()},
    ),
}


def write_example(name: str, folder: str | PathLike[str] = ".") -> list[Path]:
    """A tutorial's files are written to `folder`, where no other file is replaced.

    Parameters
    ----------
    name : {"sites", "towels", "bcg", "eqtl", "penguins"}
        The files of "sites" and "eqtl" are simulated, and their names say so.
    folder : path

    Returns
    -------
    list of pathlib.Path
    """
    if name not in EXAMPLES:
        raise InputError(f"There is no example {name!r}. Choose from {', '.join(EXAMPLES)}.")
    contents = {
        Path(folder, file): _as_bytes(table, "\t" if file.endswith(".tsv") else ",")
        for file, table in EXAMPLES[name].tables().items()
    }
    for path, content in contents.items():
        if path.exists() and path.read_bytes() != content:
            raise FileExistsError(f"{path} exists and is not the example. Use another folder.")
    for path, content in contents.items():
        if not path.exists():
            with path.open("xb") as file:
                file.write(content)
    return list(contents)


def _as_bytes(table: pd.DataFrame, separator: str) -> bytes:
    return table.to_csv(sep=separator, index=False, float_format="%.7g").encode()
