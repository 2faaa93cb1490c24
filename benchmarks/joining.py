"""Four studies' files are read and joined, against polars alone. Pass numbers of rows to try it.

Files of up to a million rows are joined in memory, and larger ones through buckets on disk, as a
run does. Each time is taken in a process of its own, which also gives its peak memory.
"""

import multiprocessing
import resource
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from common import SEED, best, close, row
from replicability._data.account import Account
from replicability._data.sources import Roles
from replicability._utils.threads import ahead
from replicability.genome import StudyFiles
from replicability.genome import _buckets as buckets
from replicability.genome import _runs as runs
from replicability.genome._parts import BUCKETS_AHEAD

IN_MEMORY = 1_000_000
ROLES, THREADS = Roles(study="study"), 2
KEYS = {
    "tensorQTL.parquet": ["phenotype_id", "variant_id"],
    "GWAS-SSF.tsv": ["chromosome", "base_pair_location", "effect_allele", "other_allele"],
}


def write_files(folder, rows, kind):
    """Each file has a random 98% of the triplets, in its own order."""
    random, triplets = np.random.default_rng(SEED), int(rows / 0.98)
    effect = random.normal(0, 0.4, triplets) * (random.random(triplets) < 0.1)
    frequency = random.uniform(0.1, 0.5, triplets)
    number = pl.col("number")
    for n in (120, 600, 350, 200):
        own = random.permutation(triplets)[:rows]
        se = 1 / np.sqrt(2 * frequency[own] * (1 - frequency[own]) * n)
        numbers = {"af": frequency[own], "slope": random.normal(effect[own], se), "slope_se": se}
        table = pl.DataFrame(numbers).cast(pl.Float32).with_columns(number=own)
        if kind.endswith(".parquet"):
            table.select(
                *numbers,
                phenotype_id=pl.format("ENSG{}.1", (number // 2000).cast(pl.String).str.zfill(11)),
                variant_id=pl.format("chr{}_{}_G_A_b38", number % 22 + 1, number * 7),
            ).write_parquet(folder / f"n{n}.{kind}")
        else:
            table.select(
                chromosome=number % 22 + 1,
                base_pair_location=number * 7 + 1,
                effect_allele=pl.lit("A"),
                other_allele=pl.lit("G"),
                beta="slope",
                standard_error="slope_se",
                effect_allele_frequency="af",
            ).write_csv(folder / f"n{n}.{kind}", separator="\t")
    return {path.name.split(".")[0]: path for path in folder.glob(f"*.{kind}")}


def in_memory(files, kind):
    studies = StudyFiles(files).reduce(ROLES, THREADS).studies
    return len(studies.triplets), studies.estimate.sum()


def through_buckets(files, kind):
    """These are the steps of a run that come before scoring."""
    source, spills = StudyFiles(files), []
    count = -(-source.expected_rows() // runs.BUCKET_ROWS)
    with tempfile.TemporaryDirectory() as folder:

        def new_file():
            spills.append(Path(folder, f"{len(spills)}.arrow"))
            return nullcontext(spills[-1])

        def sample():
            return pl.concat(buckets.read_bucket(spills, i) for i in range(min(count, 2)))

        batches = source.batches(ROLES, Counter(), Account(), THREADS)
        contents = buckets.write_buckets(batches, source.key(ROLES), count, new_file, THREADS)
        source = source.surveyed(sample, sum(one.rows for one in contents), ROLES)

        def reduce(index):
            studies = source.reduce_rows(buckets.read_bucket(spills, index), ROLES, THREADS).studies
            return len(studies.triplets), studies.estimate.sum()

        jobs = (partial(reduce, index) for index in range(count))
        return np.sum(list(ahead(jobs, THREADS, BUCKETS_AHEAD)), axis=0)


def with_polars(files, kind):
    """It aligns no alleles, and needs all files in memory."""
    joined = None
    for study, path in files.items():
        table = pl.read_csv(path, separator="\t") if ".tsv" in kind else pl.read_parquet(path)
        table = table.rename({name: f"{name}_{study}" for name in table.drop(KEYS[kind]).columns})
        joined = table if joined is None else joined.join(table, KEYS[kind], "full", coalesce=True)
    estimates = joined.select(pl.col("^(slope|beta)_n.*$").cast(pl.Float64).sum())
    return len(joined), sum(estimates.row(0))


def _measure(work, files, kind, repeats):
    seconds, found = best(lambda: work(files, kind), repeats)
    return seconds, found, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def apart(*call):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(*call).result()


def compare(rows, kind):
    ours, repeats = (in_memory, 3) if rows <= IN_MEMORY else (through_buckets, 1)
    with tempfile.TemporaryDirectory() as folder:
        files = apart(write_files, Path(folder), rows, kind)
        seconds, found, megabytes = apart(_measure, ours, files, kind, repeats)
        theirs, expected, _ = apart(_measure, with_polars, files, kind, repeats)
    close(found, expected)
    inputs = f"4 × {rows:,} rows, {kind}"
    row("`StudyFiles`, reading and joining", inputs, seconds, "polars", theirs, least=0.5)
    if ours is through_buckets:
        row("its memory", inputs, baseline="(peak in MB)", ratio=megabytes, most=2000)


if __name__ == "__main__":
    for size in list(map(int, sys.argv[1:])) or [100_000, 10_000_000]:
        for name in KEYS:
            compare(size, name)
