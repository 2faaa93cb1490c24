"""Batch scoring through the public API and the command. Needs Rscript with mashr on the PATH."""

import os
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import HERE, best, command, direct_stan, finish, target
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
SUMMARY = {"se": "se", "outcome": "estimate"}


def summaries(triplets, studies):
    settings = {"shared": 0.3, "specific": 0.1, "summary": True, "random_state": studies}
    return simulate_eqtl(triplets, SIZES[:studies], **settings)


def rate(data, repeats=3, **settings):
    """Triplets a second, from the data to the Dataset, with the priors learned on the way."""
    batch = BatchReplicabilityEstimator(EPS, random_state=0, **settings)
    seconds, result = best(lambda: batch.fit(data).probabilities(data), repeats)
    assert set(result.status.to_numpy()) <= {"ok", "weak_evidence"}
    assert result.directional_mcse.max() <= 0.01
    return result.sizes["triplet"] / seconds, batch, result


def against_mash(folder):
    triplets = 50_000
    table = summaries(triplets, 3)
    files = [folder / "estimate.csv", folder / "se.csv"]
    for file in files:
        np.savetxt(file, table[file.stem].to_numpy().reshape(-1, 3), delimiter=",")
    runs = [subprocess.check_output(["Rscript", HERE / "mash.R", *files]) for _ in range(2)]
    theirs, ours = triplets / min(map(float, runs)), rate(table, **SUMMARY)[0]
    print(f"summary data, 3 studies: {ours:,.0f} triplets a second; mash() {theirs:,.0f}")
    target("times mash()", ours / theirs, least=2)
    for name in _core.instruction_sets()[1:]:
        os.environ["REPLICABILITY_SIMD"] = name
        print(f"  with {name}: {rate(table[:30_000], **SUMMARY)[0]:,.0f} a second")
    del os.environ["REPLICABILITY_SIMD"]
    for studies in (5, 20, 49):
        speed = rate(summaries(150_000 // studies, studies), **SUMMARY)[0]
        print(f"  {studies} studies: {speed:,.0f} a second, {1e6 / speed / studies:.1f} µs a study")


def against_direct():
    random, genes, variants = np.random.default_rng(0), 500, 50_000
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
    print(
        f"matrices, 1,000 samples: {ours:,.0f} triplets a second; direct Stan {seconds:.1f} s each"
    )
    target("times the direct transcription", ours * seconds, least=200_000)


def through_the_command(folder):
    for triplets in (1_000, 1_000_000):
        table = summaries(triplets, 3)
        table.insert(0, "gene", (table.triplet // 50).map("ENSG{:011}".format))
        table.insert(1, "variant", table.pop("triplet").map("chr1_{}_A_G_b38".format))
        table.round(6).to_csv(folder / "long.csv", index=False)
        options = f"--triplet gene variant --se se --eps {EPS} --overwrite --out".split()
        seconds, megabytes = command("batch", folder / "long.csv", *options, folder / "out.parquet")
        assert pd.read_parquet(folder / "out.parquet", columns=["pos"]).pos.count() == triplets
        print(f"the command, both analyses of {triplets:,} triplets: {seconds:.1f} s")
    target("its peak memory in MB", megabytes, most=1000)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        against_mash(Path(temporary))
        against_direct()
        through_the_command(Path(temporary))
    finish()
