"""The speed targets of a batch's hierarchical analysis."""

import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import SEED, best, command, direct_stan, force_avx2, mash, row
from oracles import assert_agree
from replicability import (
    BatchReplicabilityEstimator,
    Matrices,
    ReplicabilityEstimator,
    _core,
    replication_probabilities,
)
from replicability.datasets import simulate_eqtl

EPS = 0.1
SIZES = [120, 600, 350, 200, 150] * 10
JOB = "hierarchical `fit` and `probabilities`"
SUMMARY = {"se": "se", "outcome": "estimate"}


def summaries(triplets, studies):
    settings = {"shared": 0.3, "specific": 0.1, "summary": True, "random_state": SEED + studies}
    return simulate_eqtl(triplets, SIZES[:studies], **settings)


def rate(data, repeats=3, **settings):
    """Triplets a second, from the data to the Dataset, with the priors learned on the way."""
    batch = BatchReplicabilityEstimator(EPS, analysis="hierarchical", random_state=0, **settings)
    seconds, result = best(lambda: batch.fit(data).probabilities(data), repeats)
    assert set(result.status.to_numpy()) <= {"ok", "weak_evidence"}
    assert result.directional_mcse.max() <= 0.01
    return result.sizes["triplet"] / seconds, batch, result


def against_mash():
    triplets, inputs = 50_000, "50,000 triplets × 3 studies"
    table = summaries(triplets, 3)
    theirs, chosen, sets = min(mash(table), mash(table)), force_avx2(), _core.instruction_sets()
    ours = triplets / rate(table, **SUMMARY)[0]
    row(JOB, f"{inputs}, {chosen}", ours, "mashr's `mash()`", theirs, least=6)
    others, seconds = [name for name in sets if name != chosen], []
    for name in others:
        os.environ["REPLICABILITY_SIMD"] = name
        seconds.append(triplets / rate(table, 1, **SUMMARY)[0])
    force_avx2()
    row(f"the same with {' / '.join(others)}", inputs, seconds, "`mash()`", [theirs] * len(others))
    more = np.array([5, 20, 49])
    each = 1 / np.array([rate(summaries(150_000 // n, n), **SUMMARY)[0] for n in more])
    row(
        "the same, for 1,000 triplets",
        "5 / 20 / 49 studies",
        1e3 * each,
        "(time for a study, over that at 3)",
        ratio=each / more / (ours / triplets / 3),
    )


def against_direct():
    random, genes, variants = np.random.default_rng(SEED), 500, 50_000
    study = pd.Series(np.repeat(["A", "B", "C"], [110, 560, 330]))
    genotypes = random.binomial(2, random.uniform(0.1, 0.5, (variants, 1)), (variants, len(study)))
    pairs = pd.DataFrame({"variant": range(variants), "gene": np.arange(variants) // 100})
    # Each gene has one causal variant, and three in ten of its others are linked to it.
    lead = genotypes[::100]
    linked = (random.random((variants, 1)) < 0.3) & (random.random(genotypes.shape) < 0.8)
    genotypes = np.where(linked, lead[pairs.gene], genotypes).astype(np.int8)
    outcomes = random.normal(8 + random.normal(0, 0.4, (genes, 1)) * lead)
    data = Matrices(pd.DataFrame(genotypes), pd.DataFrame(outcomes), study, pairs)
    ours, batch, result = rate(data)

    one = pd.DataFrame({"study": study, "x": genotypes[0], "y": outcomes[0]})
    model = ReplicabilityEstimator(EPS, priors=batch.priors_, engine="native").fit(one, one.y)
    centred = one.assign(x=one.x - one.groupby("study").x.transform("mean"))
    seconds, draws = direct_stan(centred, model.priors_)
    direct = replication_probabilities(
        draws["beta_s"], draws["beta"], EPS, beta_new=draws["beta_new"], k=2
    )
    first = result.isel(triplet=0).drop_vars("cond", errors="ignore")
    assert_agree(first, direct.assign_coords(study=result.study))
    inputs, theirs = "`Matrices`, 50,000 pairs × 1,000 samples", seconds * variants
    row(JOB, inputs, variants / ours, "a direct fit each", theirs, least=200_000)


def through_the_command(folder, triplets=1_000_000):
    table = summaries(triplets, 3)
    table.insert(0, "gene", (table.triplet // 50).map("ENSG{:011}".format))
    table.insert(1, "variant", table.pop("triplet").map("chr1_{}_A_G_b38".format))
    table.round(6).to_csv(folder / "long.csv", index=False)
    analyses = "--analysis hierarchical independent"
    options = f"--triplet gene variant --se se --eps {EPS} {analyses} --out".split()
    seconds, megabytes = command("batch", folder / "long.csv", *options, folder / "out.parquet")
    assert pd.read_parquet(folder / "out.parquet", columns=["pos"]).pos.count() == triplets
    inputs = "1e6 triplets × 3 studies"
    row(
        f"`batch {analyses}`",
        inputs,
        seconds,
        "(peak memory in MB)",
        ratio=megabytes,
        most=1000,
    )


if __name__ == "__main__":
    against_mash()
    against_direct()
    with tempfile.TemporaryDirectory() as temporary:
        through_the_command(Path(temporary))
