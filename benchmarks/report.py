"""What the report adds to the command's time, and its size. `--triplets N` makes a quick trial."""

import re
import sys
import tempfile
from argparse import ArgumentParser
from pathlib import Path

import numpy as np
import pandas as pd
from common import SEED, SHARED, command, row

sys.path.append(str(SHARED / "worlds"))
import worlds

VARIANTS_PER_GENE = 50
CHUNK = 1_000_000


def write_table(path, triplets):
    """The table is made a million triplets at a time. The result is its eps."""
    random = np.random.default_rng(SEED)
    for first in range(0, triplets, CHUNK):
        world = worlds.plain(4, 0.1, 0.1)(random, min(CHUNK, triplets - first))
        table = world.table()
        number = table.pop("triplet") + first
        table.insert(0, "gene", (number // VARIANTS_PER_GENE).map("ENSG{:011}".format))
        table.insert(1, "variant", number.map("chr1_{}_A_G_b38".format))
        table.round(6).to_csv(path, mode="a", header=first == 0, index=False)
    return world.eps


def run(folder, eps, *options, repeats=2):
    """Returns the command's seconds, once any report has the count of the result's discoveries."""
    out = folder / ("parts" if "--stream" in options else "out.parquet")
    words = f"--triplet gene variant --se se --eps {eps} --fdr 0.05 --overwrite --out".split()
    seconds, _ = command("batch", folder / "long.csv", *words, out, *options, repeats=repeats)
    if "--report" in options:
        listed = pd.read_parquet(out, columns=["discovery"]).discovery
        claim = re.search('id="verdict"[^>]*>(.*?) triplets', options[-1].read_text("utf-8"))[1]
        assert claim == f"{listed.sum():,} of the {len(listed):,}"
    return seconds


if __name__ == "__main__":
    parser = ArgumentParser()
    parser.add_argument("--triplets", type=int, default=1_000_000)
    triplets = parser.parse_args().triplets
    with tempfile.TemporaryDirectory() as temporary:
        folder, page = Path(temporary), Path(temporary, "report.html")
        eps = write_table(folder / "long.csv", triplets)
        for route in [], ["--stream"]:
            added = run(folder, eps, *route, "--report", page) - run(folder, eps, *route)
            job = f"`replicability batch {' '.join([*route, '--report'])}`"
            inputs = f"{triplets:,} triplets × 4 studies"
            row(job, inputs, (), "(seconds that the report adds)", ratio=added, most=10)

        (folder / "long.csv").unlink()
        write_table(folder / "long.csv", 10 * triplets)
        run(folder, eps, "--stream", "--report", page, repeats=1)
        inputs, megabytes = f"{10 * triplets:,} triplets × 4 studies", page.stat().st_size / 1e6
        row("its file", inputs, (), "(MB)", ratio=megabytes, most=5)
