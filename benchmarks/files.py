"""A survey in each kind of file is read by `read_table`, and by a plain reader of that kind."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import rdata
from common import SEED, against, close, compare
from replicability import read_table, stack_arms

ITEMS = [f"item{number}" for number in range(8)]
SIZES = 200, 20_000


def survey(rows):
    random = np.random.default_rng([SEED, rows])
    table = pd.DataFrame(random.normal(size=(rows, len(ITEMS))).round(4), columns=ITEMS)
    sites = [f"site {number}" for number in random.integers(30, size=rows)]
    return table.assign(site=sites, person=[f"R_{number:07}" for number in range(rows)])


def same_items(found, expected):
    close(found[ITEMS], expected[ITEMS])


def reading(folder, suffix, write, read, table):
    write(table, path := folder / f"{len(table)}{suffix}")
    return against(partial(read_table, path), partial(read, path), same_items)


def stacking(table):
    return against(
        partial(stack_arms, table, ITEMS[:2], paired=True),
        partial(table.melt, [*ITEMS[2:], "site", "person"], value_name="outcome"),
        lambda found, expected: close(np.sort(found.outcome), np.sort(expected.outcome)),
    )


def write_rds(table, path):
    rdata.write_rds(path, table.astype({"site": object, "person": object}))


KINDS = [
    (
        ".csv",
        partial(pd.DataFrame.to_csv, index=False),
        "pandas on Arrow",
        partial(pd.read_csv, engine="pyarrow"),
    ),
    (
        ".xlsx",
        partial(pd.DataFrame.to_excel, index=False),
        "pandas on calamine",
        partial(pd.read_excel, engine="calamine"),
    ),
    (".sav", pyreadstat.write_sav, "pyreadstat", lambda path: pyreadstat.read_sav(path)[0]),
    (".dta", pyreadstat.write_dta, "pandas", pd.read_stata),
    (".rds", write_rds, "rdata", rdata.read_rds),
]

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        operations = [
            (f"`read_table`, {kind}", peer, partial(reading, Path(temporary), kind, write, read))
            for kind, write, peer, read in KINDS
        ]
        operations.append(("`stack_arms`", "pandas' `melt`", stacking))
        compare(operations, list(map(survey, SIZES)), "200 / 20,000 rows × 10 columns")
