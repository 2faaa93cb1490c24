"""A chromosome of genotypes goes through the command. Pass a number of variants to try it."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from common import SEED, command, row

VARIANTS = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
SAMPLES, SPACING, WINDOW = 1000, 100, 50_000
BED_MAGIC = bytes([0x6C, 0x1B, 0x01])
CODES = np.array([0b11, 0b10, 0b00], np.uint8)
"""A .bed file has these for 0, 1 and 2 copies of ALT."""


def write_files(folder):
    """The windows of the genes tile the chromosome, so each variant is tested once."""
    random, ids = np.random.default_rng(SEED), [f"s{number}" for number in range(SAMPLES)]
    calls = random.binomial(2, random.uniform(0.05, 0.5, (4096, 1)), (4096, SAMPLES))
    packed = np.bitwise_or.reduce(CODES[calls].reshape(4096, -1, 4) << np.uint8([0, 2, 4, 6]), 2)
    (folder / "g.bed").write_bytes(BED_MAGIC + packed[random.integers(4096, size=VARIANTS)].data)
    number = pl.int_range(VARIANTS)
    lines = pl.select(pl.format("1\trs{}\t0\t{}\tG\tA", number, number * SPACING + 1))
    lines.write_csv(folder / "g.bim", include_header=False)
    (folder / "g.fam").write_text("".join(f"0 {name} 0 0 0 -9\n" for name in ids))
    start = np.arange(WINDOW, VARIANTS * SPACING + WINDOW, 2 * WINDOW + 1)
    genes = pd.DataFrame({"#chr": 1, "start": start, "end": start + 1, "id": start.astype(str)})
    outcomes = pd.DataFrame(random.normal(size=(len(genes), SAMPLES)).round(3), columns=ids)
    genes.join(outcomes).to_csv(folder / "y.bed", sep="\t", index=False)
    pd.Series(np.resize(list("ABCD"), SAMPLES), ids).to_csv(folder / "samples.csv")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        write_files(folder)
        words = ["--genotypes", folder / "g.bed", "--phenotypes", folder / "y.bed"]
        words += ["--samples", folder / "samples.csv", "--window", WINDOW, "--eps", 0.1]
        words += ["--min-maf", 0.05]
        for name, extra in ("out.parquet", []), ("parts", ["--stream"]):
            seconds, megabytes = command("batch", *words, *extra, "--out", folder / name)
            assert len(pd.read_parquet(folder / name, columns=["variant"])) == VARIANTS
            job = f"`replicability batch --genotypes{' --stream' * len(extra)}`"
            inputs = f"{VARIANTS:,} variants × {SAMPLES:,} samples"
            row(job, inputs, seconds, "(peak memory in MB)", ratio=megabytes, most=2000)
