"""Every command, from start to exit, beside a Python script that only reads the same files."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import close, command, compare, reading
from inputs import EPS, SUMMARY, associations, pairs, sites, write_associations, write_individuals
from replicability import BatchReplicabilityEstimator, ReplicabilityEstimator, classical, genome


class Case:
    """`scale` is 0 for the small inputs and 1 for the large."""

    def __init__(self, scale, folder):
        self.folder, self.scale, self.repeats = folder, scale, (3, 1)[scale]
        folder.mkdir()
        self.sites = [sites(5), sites(40, 20_000, 80_000)][scale]
        self.sites.to_csv(folder / "sites.csv", index=False)
        self.model = ReplicabilityEstimator(EPS, outcome="y", random_state=0).fit(self.sites)
        self.table = associations((700, 100_000)[scale], 4)
        self.files = write_associations(self.table, folder)
        batch = BatchReplicabilityEstimator(EPS, **SUMMARY, random_state=0)
        self.mean = batch.fit(self.table).score(self.table)

    def run(self, *words, out="out.parquet"):
        """The seconds, and the table written."""
        out = self.folder / out
        seconds, _ = command(*words, "--out", out, "--overwrite", repeats=self.repeats)
        return seconds, pd.read_csv(out) if out.suffix == ".csv" else pd.read_parquet(out)


def fit(case, *options, file="sites.csv"):
    options = [case.folder / word if "." in word else word for word in options]
    seconds, found = case.run("fit", case.folder / file, "--eps", EPS, *options, out="fit.csv")
    headline = found.query("analysis == 'hierarchical' and quantity == 'new_pos'")
    assert abs(headline.probability.item() - case.model.probabilities().new_pos) < 0.06
    return seconds, reading(case.folder / "sites.csv")


def batch(case, *words, files=("long.csv",), out="out.parquet"):
    paths = [case.folder / name for name in files]
    words = [
        case.folder / word if word.endswith((".csv", ".html", ".nc")) else word for word in words
    ]
    seconds, found = case.run("batch", *words, "--eps", EPS, out=out)
    assert abs(found.directional.mean() - case.mean) < 0.003
    return seconds, reading(*paths)


def study_files(case):
    named = [f"{label}={path}" for label, path in case.files.items()]
    return batch(case, *named, files=case.files.values(), out="parts")


def genotypes(case):
    files, *_ = write_individuals((500, 60_000)[case.scale], 900, case.folder)
    names = "--genotypes", "--phenotypes", "--samples"
    words = [word for pair in zip(names, files, strict=True) for word in pair]
    seconds, found = case.run("batch", *words, "--window", 0, "--eps", EPS)
    data, model = (
        genome.read_individuals(*files, window=0),
        BatchReplicabilityEstimator(EPS, random_state=0),
    )
    close(found.directional, model.fit_transform(data).directional)
    return seconds, reading(*files[1:])


def meta(case):
    file = case.folder / "long.csv"
    seconds, found = case.run("meta", file, "--se", "se", "--triplet", "triplet")
    matrices = (case.table[name].to_numpy().reshape(-1, 4) for name in ("estimate", "se"))
    close(found.estimate, classical.meta_analysis(*matrices).estimate)
    return seconds, reading(file)


def paired(case):
    o, so, r, sr = np.round(pairs((30, 1_000_000)[case.scale]), 6)
    columns = {"original": o, "se_original": so, "replication": r, "se_replication": sr}
    pd.DataFrame(columns).to_csv(file := case.folder / "pairs.csv", index=False)
    seconds, found = case.run("pairs", file)
    close(found.q_test_p, classical.pairwise.q_test(o, so, r, sr))
    return seconds, reading(file)


def with_options(operation, words, **settings):
    return lambda case: operation(case, *words.split(), **settings)


READ, LONG = "reading alone", "long.csv --se se"
FITS = [
    ("`replicability fit --save`", READ, with_options(fit, "--save fit.nc")),
    ("`fit --engine native`", READ, with_options(fit, "--engine native")),
    ("`fit --check all --report`", READ, with_options(fit, "--check all --report fit.html")),
    ("`fit --figure --funnel`", READ, with_options(fit, "--figure a.png --funnel b.png")),
    ("`fit` of a saved fit", READ, partial(fit, file="fit.nc")),
]
WIDE = with_options(
    batch, "--wide estimate.csv se.csv", files=("estimate.csv", "se.csv"), out="wide"
)
BATCHES = [
    ("`replicability batch`", READ, with_options(batch, LONG)),
    ("`batch --out FILE.csv`", READ, with_options(batch, LONG, out="out.csv")),
    ("`batch --fdr --report`", READ, with_options(batch, f"{LONG} --fdr 0.05 --report b.html")),
    ("`batch --by-study`", READ, with_options(batch, f"{LONG} --by-study studies.csv")),
    ("`batch --explain`", READ, with_options(batch, f"{LONG} --explain 0")),
    ("`batch --save`", READ, with_options(batch, f"{LONG} --save batch.nc")),
    ("`batch --learn-from`", READ, with_options(batch, f"{LONG} --learn-from batch.nc")),
    ("`batch --stream`", READ, with_options(batch, f"{LONG} --stream", out="streamed")),
    ("`batch --wide`", READ, WIDE),
    ("`batch STUDY=FILE`", READ, study_files),
    ("`replicability meta`", READ, meta),
]

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        cases = [Case(scale, Path(temporary, str(scale))) for scale in (0, 1)]
        compare(FITS, cases, "5 sites / 40 sites, 2e6 rows")
        compare(BATCHES, cases, "700 / 1e5 triplets × 4")
        compare([("`batch --genotypes`", READ, genotypes)], cases, "500 / 60,000 variants × 900")
        compare([("`replicability pairs`", READ, paired)], cases, "30 / 1e6 pairs")
