"""Ten million triplets in four shuffled tensorQTL files, through the command. Takes ten minutes."""

import tempfile
from collections import Counter
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import polars as pl
from common import SEED, best, command, row
from replicability import BatchReplicabilityEstimator
from replicability._data.account import Account
from replicability.genome import StudyFiles
from replicability.genome import _buckets as buckets
from replicability.genome import _runs as runs

TRIPLETS = 10_000_000


def write_files(folder):
    random = np.random.default_rng(SEED)
    effect = random.normal(0, 0.4, TRIPLETS) * (random.random(TRIPLETS) < 0.1)
    for n in (120, 600, 350, 200):
        rows = random.permutation(TRIPLETS)[: int(0.98 * TRIPLETS)]
        frequency = random.uniform(0.1, 0.5, len(rows))
        se = 1 / np.sqrt(2 * frequency * (1 - frequency) * n)
        numbers = {"af": frequency, "slope": random.normal(effect[rows], se), "slope_se": se}
        pl.DataFrame({"row": rows} | {k: v.astype(np.float32) for k, v in numbers.items()}).select(
            *numbers,
            phenotype_id=pl.format(
                "ENSG{}.1", (pl.col("row") // 2000).cast(pl.String).str.zfill(11)
            ),
            variant_id=pl.format("chr{}_{}_G_A_b38", pl.col("row") % 22 + 1, pl.col("row") * 7),
        ).write_parquet(folder / f"n{n}.parquet")
    return {path.stem: path for path in folder.glob("*.parquet")}


def read_and_join(files, folder):
    """The steps of a run that come before sampling."""
    source, roles = StudyFiles(files), BatchReplicabilityEstimator()._roles()
    count = -(-source.expected_rows() // runs.BUCKET_ROWS)
    folder.mkdir()
    spills = []

    def new_file():
        spills.append(folder / f"{len(spills)}.arrow")
        return nullcontext(spills[-1])

    buckets.write_buckets(
        source.batches(roles, Counter(), Account(), 2), source.key(roles), count, new_file
    )
    return sum(
        len(source.reduce_rows(buckets.read_bucket(spills, i), roles, 2).notes)
        for i in range(count)
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        files = write_files(folder)
        named = [f"{label}={path}" for label, path in files.items()]
        seconds, megabytes = command("batch", *named, "--eps", 0.1, "--out", folder / "out")
        joining, joined = best(lambda: read_and_join(files, folder / "buckets"), 1)
        assert (
            pl.scan_parquet(folder / "out" / "*.parquet").select(pl.len()).collect().item()
            == joined
        )
    job, inputs = "`replicability batch STUDY=FILE`", "1e7 triplets × 4 shuffled files"
    row(job, inputs, seconds, "(peak memory in MB)", ratio=megabytes, most=2000)
    row(
        "its reading and joining",
        inputs,
        joining,
        "(share of it)",
        ratio=joining / seconds,
        most=0.2,
    )
