"""The speed targets of a batch's default analysis, on AVX2 where the processor has it."""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import SEED, SHARED, best, command, mash_with_effects, row
from replicability import BatchReplicabilityEstimator, _core

sys.path.append(str(SHARED / "worlds"))
import worlds

JOB = "batch `fit`, `transform` and `discoveries`"
MOST_FALSE = 0.08
"""One list of a thousand at a nominal 5% stays below this."""


def against_mash(world, how, inputs, baseline, least):
    table = world.table()
    batch = BatchReplicabilityEstimator(world.eps, se="se", outcome="estimate", random_state=SEED)

    def work():
        return batch.fit(table).transform(table), batch.discoveries(table)

    seconds, (rows, listed) = best(work, 2)
    their_seconds, their_means = mash_with_effects(table, how)
    assert rows.directional_mcse.max() <= 0.01
    assert (~world.replicates()[listed.discovery]).mean() < MOST_FALSE
    row(JOB, inputs, seconds, baseline, their_seconds, least=least)

    effects = batch.by_study(table)
    ours = np.linalg.norm(effects.effect_mean - world.effect[effects.index, effects.study])
    ratio = ours / np.linalg.norm(their_means - world.effect)
    row("its shrunken effects", inputs, (), "(their error, over mashr's)", ratio=ratio, most=1.01)


def through_the_command(world, folder):
    table = world.table()
    table.insert(0, "gene", (table.triplet // 50).map("ENSG{:011}".format))
    table.insert(1, "variant", table.pop("triplet").map("chr1_{}_A_G_b38".format))
    table.round(6).to_csv(folder / "long.csv", index=False)
    options = f"--triplet gene variant --se se --eps {world.eps} --fdr 0.05 --out".split()
    seconds, megabytes = command("batch", folder / "long.csv", *options, folder / "out.parquet")
    listed = pd.read_parquet(folder / "out.parquet", columns=["discovery"]).discovery
    assert (~world.replicates()[listed]).mean() < MOST_FALSE
    job, inputs = "`replicability batch --fdr`", "1e6 triplets × 4 studies"
    row(job, inputs, seconds, "(peak memory in MB)", ratio=megabytes, most=1000)

    again = ("batch", folder / "long.csv", "--overwrite", *options, folder / "out.parquet")
    seconds = min(seconds, command(*again)[0])
    with_genes, _ = command(*again, "--by", "gene", repeats=2)
    genes = pd.read_csv(folder / "out_by_gene.csv", index_col="gene")
    truth = pd.Series(world.replicates()).groupby(table.gene.to_numpy()[::4]).any()
    assert len(genes) == len(truth)
    assert (~truth[genes.index[genes.discovery]]).mean() < MOST_FALSE
    job, baseline = "that command with `--by gene`", "(its time, over that without)"
    row(job, f"{inputs}, 50 a gene", with_genes, baseline, ratio=with_genes / seconds, most=1.3)


if __name__ == "__main__":
    if "avx2" in _core.instruction_sets():
        os.environ["REPLICABILITY_SIMD"] = "avx2"
    four_studies, random = worlds.plain(4, 0.1, 0.1), np.random.default_rng(SEED)
    with tempfile.TemporaryDirectory() as temporary:
        through_the_command(four_studies(random, 1_000_000), Path(temporary))
    inputs, baseline = "500,000 triplets × 4 studies", "`mash()`, canonical covariances"
    against_mash(four_studies(random, 500_000), 0, inputs, baseline, least=20)
    inputs, baseline = "20,000 × 44, shared donors", "mashr's data-driven pipeline"
    tissues = worlds.world("gtex_44_shared_donors", seed=SEED)
    against_mash(tissues, "data-driven", inputs, baseline, least=10)
