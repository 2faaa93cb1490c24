"""Long and wide tables are read, against polars alone. Pass a number of triplets to try it."""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl
from common import SEED, against, best, close, row
from replicability import BatchReplicabilityEstimator
from replicability._data.account import Account
from replicability._data.guards import check_studies
from replicability.genome import LongFile, WideFiles

TRIPLETS = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
STUDIES = ["CEU", "FIN", "GBR", "TSI"]
BATCH = BatchReplicabilityEstimator(0.1, outcome="estimate", se="se")
TARGET = 0.5
"""We may take twice as long as polars."""


def write_files(folder):
    random = np.random.default_rng(SEED)
    ids = pl.select(pl.format("chr1_{}_A_G_b38", pl.int_range(TRIPLETS).shuffle(SEED))).to_series()
    se = random.uniform(0.05, 0.2, (TRIPLETS, len(STUDIES)))
    effect = random.normal(0, 0.4, (TRIPLETS, 1)) * (random.random((TRIPLETS, 1)) < 0.1)
    long = {}
    for name, values in {"estimate": random.normal(effect, se), "se": se}.items():
        wide = pl.DataFrame(values.round(6), STUDIES, orient="row").with_columns(triplet=ids)
        wide.select("triplet", *STUDIES).write_csv(folder / f"{name}.csv")
        long[name] = wide.unpivot(index="triplet", variable_name="study", value_name=name)
    table = long["estimate"].with_columns(long["se"]["se"])
    table.write_csv(folder / "long.csv")
    table.write_parquet(folder / "long.parquet")


def read(source, column):
    """A run takes these batches, and holds one at a time."""
    return sum(
        rows[column].sum() for rows in source.batches(BATCH._roles(), Counter(), Account(), 2)
    )


def reduce(source):
    return BATCH.reduce(source).studies.estimate.sum()


def operations(folder):
    wide_paths = folder / "estimate.csv", folder / "se.csv"
    wide = WideFiles(*wide_paths)
    for name, polars_read in ("long.csv", pl.read_csv), ("long.parquet", pl.read_parquet):
        long, table = LongFile(folder / name), lambda r=polars_read, n=name: r(folder / n)
        yield (
            f"`LongFile`, reading {name}",
            "polars, reading",
            lambda long=long: read(long, "estimate"),
            lambda table=table: table()["estimate"].sum(),
        )
        yield (
            f"`LongFile`, reducing {name}",
            "polars, reading and sorting",
            lambda long=long: reduce(long),
            lambda table=table: table().sort("triplet", "study")["estimate"].sum(),
        )

    def total(table):
        return table.select(STUDIES).sum_horizontal().sum()

    def joined():
        estimates, se = map(pl.read_csv, wide_paths)
        return total(estimates.join(se, on="triplet", validate="1:1"))

    yield (
        "`WideFiles`, reading",
        "polars, reading",
        lambda: read(wide, "value"),
        lambda: sum(total(pl.read_csv(path)) for path in wide_paths),
    )
    yield "`WideFiles`, reducing", "polars, reading and joining", lambda: reduce(wide), joined


if __name__ == "__main__":
    size = f"{TRIPLETS:,} triplets × {len(STUDIES)}"
    with tempfile.TemporaryDirectory() as temporary:
        write_files(Path(temporary))
        for job, baseline, ours, theirs in operations(Path(temporary)):
            seconds, their_seconds = against(ours, theirs, close)
            row(job, size, seconds, baseline, their_seconds, least=TARGET)
        reading, reduced = best(lambda: BATCH.reduce(LongFile(Path(temporary, "long.csv"))), 1)
    guarding, _ = best(lambda: check_studies(reduced, ()))
    row("the guards", size, guarding, "(share of reducing)", ratio=guarding / reading, most=0.2)
