"""This script wrote the files beside it. Only the release that README.md names can run it."""

import gzip
import os
import shutil
import tarfile
from contextlib import suppress
from pathlib import Path
from unittest import mock

import pandas as pd
from replicability import BatchReplicabilityEstimator, ReplicabilityEstimator, StandardizedEffect
from replicability.cli import main
from replicability.datasets import simulate_eqtl

os.chdir(Path(__file__).parent)


def command(line):
    assert main([*line.split(), "--overwrite"]) == 0


def compress(name):
    Path(f"{name}.gz").write_bytes(gzip.compress(Path(name).read_bytes(), mtime=0))
    Path(name).unlink()


def archive(folder, name):
    with tarfile.open(name, "w:xz") as file:
        file.add(folder)
    shutil.rmtree(folder)


def one_effect():
    rows = simulate_eqtl(sizes=(20, 30, 25), effect_sd=0.3, heterogeneity=0.2, random_state=4)
    flat = pd.DataFrame({"study": "flat", "x": 1, "y": [1, 2, 4, None]})
    rows = pd.concat([rows[["study", "x", "y"]][::-1], flat]).round(3)
    rows.to_csv("rows.csv", index=False)
    # Fewer draws than usual keep the files small.
    with mock.patch("replicability.engines.sampling.MIN_DRAWS", 200):
        command("fit rows.csv --eps 0.2 --mcse 0.05 --save fit.nc")
        settings = {"outcome": "y", "mcse": 0.05, "random_state": 0}
        robust = ReplicabilityEstimator(StandardizedEffect(0.2), robust=True, **settings)
        robust.fit(pd.read_csv("rows.csv")).save("fit_robust.nc")
    checks = "--check leave-one-out prior"
    command(f"fit fit.nc {checks} --out fit.csv --report fit.html")
    command(f"fit fit.nc {checks} --out fit.json")
    command(f"fit fit_robust.nc {checks} --out fit_robust.csv")
    compress("fit.html")


def batch():
    design = {"shared": 0.4, "specific": 0.2, "summary": True, "random_state": 0}
    table = simulate_eqtl(120, {"AFR": 120, "EUR": 600, "EAS": 350}, **design)
    table = table[["triplet", "study", "estimate", "se"]].drop(index=[4, 6, 7]).round(4)
    table.to_csv("summary.csv", index=False)
    table = pd.read_csv("summary.csv")
    settings = {"outcome": "estimate", "se": "se", "mcse": 0.003, "random_state": 0}
    model = BatchReplicabilityEstimator(0.1, error_correlation=0.2, **settings).fit(table)
    model.save("batch_unsolved.nc")
    model.transform(table).to_csv("batch_transform.csv", float_format="%.6g")
    compress("batch_transform.csv")
    model.discoveries(table).to_csv("batch_discoveries.csv")
    model.save("batch_solved.nc")

    table[table.triplet < 12].to_csv("few.csv", index=False)
    for name in ("batch.csv", "batch.parquet"):
        command(f"batch few.csv --se se --eps 0.1 --out {name}")
    return table


def runs(table):
    for study, rows in table.groupby("study"):
        results = {
            "phenotype_id": (rows.triplet // 40).map("G{}".format),
            "variant_id": (rows.triplet + 1).map("chr1_{}_A_G_b38".format),
            "slope": rows.estimate,
            "slope_se": rows.se,
        }
        pd.DataFrame(results).to_csv(f"{study}.tsv", sep="\t", index=False)
    line = "batch AFR=AFR.tsv EUR=EUR.tsv EAS=EAS.tsv --eps 0.1 --fdr 0.05 --out run"
    from replicability.genome import runs

    score_part = runs.score_part

    def stop_at_second_part(*arguments):
        if arguments[-1] == 1:
            raise KeyboardInterrupt
        score_part(*arguments)

    with mock.patch.object(runs, "BUCKET_ROWS", 200):
        command(line)
        archive("run", "run_finished.tar.xz")
        stopping = mock.patch.object(runs, "score_part", stop_at_second_part)
        with stopping, suppress(KeyboardInterrupt):
            main(line.split())
        archive("run.partial", "run_unfinished.tar.xz")


one_effect()
runs(batch())
