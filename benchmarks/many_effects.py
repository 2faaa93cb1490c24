"""Every Python operation on a batch, and the readers of genome files."""

import tempfile
from functools import partial, reduce
from pathlib import Path

import numpy as np
import pandas as pd
from bed_reader import open_bed
from common import SEED, against, best, close, compare, mash
from inputs import EPS, SUMMARY, associations, write_associations, write_individuals
from one_effect import EMPTY, agree, pictures
from replicability import BatchReplicabilityEstimator, ReplicabilityEstimator, genome, plots, report
from replicability.datasets import simulate_eqtl

Batch = partial(BatchReplicabilityEstimator, EPS, random_state=SEED)


class Case:
    def __init__(self, triplets, studies, correlation=0.0, folder=None):
        self.table, self.folder = associations(triplets, studies, correlation), folder
        self.triplets, self.correlation = triplets, correlation or None
        self.mash = mash(self.table, correlation)
        self.batch = Batch(**SUMMARY, error_correlation=self.correlation or "auto")
        if folder:
            folder.mkdir()
            self.files = write_associations(self.table, folder)


def probabilities(case):
    table, batch = case.table, case.batch
    seconds, case.result = best(lambda: batch.fit(table).probabilities(table), 1)
    first = batch.probabilities(table[table.triplet == 0], analysis="hierarchical")
    assert (batch.error_correlation_ is None) == (case.correlation is None)
    settings = {"priors": batch.priors_, "error_correlation": case.correlation, **SUMMARY}
    stan = ReplicabilityEstimator(EPS, **settings, random_state=SEED).fit(table[table.triplet == 0])
    agree(
        stan.probabilities(k=stan._headline_k(), original=table.study[0])[["cond", *NAMES]],
        first.isel(triplet=0),
    )
    return seconds, case.mash


NAMES = [
    f"{effect}{name}{part}"
    for effect in ("", "beta_", "new_", "val_")
    for name in ("pos", "neg", "null")
    for part in ("", "_mcse")
]


def transform(case):
    seconds, found = best(partial(case.batch.transform, case.table), 1)
    close(found.directional, case.result.directional)
    return seconds, case.mash


def score(case):
    seconds, found = best(partial(case.batch.score, case.table), 1)
    close(found, case.result.directional.mean())
    return seconds, case.mash


def discoveries(case):
    seconds, found = best(lambda: case.batch.fit(case.table).discoveries(case.table), 1)
    truth = case.table.true_effect.to_numpy().reshape(case.triplets, -1)
    real = np.maximum(*((sign * truth > EPS).mean(axis=1) for sign in (1, -1))) > 0.5
    listed = found.discovery.sum()
    assert (~real[found.discovery]).sum() <= 0.07 * listed + 4 * np.sqrt(0.05 * listed)
    assert listed > real.sum() / 3
    return seconds, case.mash


def by_study(case):
    seconds, found = best(partial(case.batch.by_study, case.table), 1)
    close(np.sort(found.effect_mean), np.sort(case.result.effect_mean, axis=None))
    return seconds, case.mash


def sharing(case):
    seconds, found = best(partial(case.batch.sharing, case.table), 1)
    close(np.diagonal(found), 1)
    return seconds, case.mash


def genes(case):
    table = case.table.assign(gene=case.table.triplet // 5)
    seconds, found = best(partial(case.batch.discoveries, table, by="gene"), 1)
    assert found.triplets.sum() == case.triplets
    return seconds, case.mash


def explain(case):
    seconds, found = best(partial(case.batch.explain, case.table, 0), 1)
    close(np.sort(found.studies_.effect_mean), np.sort(case.result.effect_mean[0]))
    return seconds, case.mash


def from_hits(case):
    table, first = case.table, case.table[case.table.study == case.table.study[0]]
    hits = table[table.triplet.isin(first.triplet[abs(first.estimate / first.se) > 1.64])]
    batch = Batch(**SUMMARY, selected_in=table.study[0])
    seconds, found = best(lambda: batch.fit(hits).transform(hits), 1)
    expected = case.result.directional.sel(triplet=found.index.to_numpy())
    assert abs(found.directional.mean() - expected.mean()) < 0.1
    return seconds, case.mash


def in_parts(case):
    out, files = case.folder / "out", genome.StudyFiles(case.files)
    seconds, _ = best(partial(genome.score_to_parts, Batch(), files, out), 1)
    assert abs(pd.read_parquet(out).directional.mean() - case.result.directional.mean()) < 0.003
    return seconds, case.mash


def batch_plots(case):
    reduced = case.batch.reduce(case.table)
    scatter = partial(plots.effect_against_effect, reduced, *reduced.studies.labels[:2])
    return pictures(partial(plots.probability_distribution, case.result), scatter)


def batch_report(case):
    seconds, page = best(partial(report.batch_report, case.batch, case.table), 1)
    assert f"{case.triplets:,} triplets" in page
    return seconds, case.mash


def same_estimates(reduced, expected):
    close(np.sort(reduced.studies.estimate), np.sort(expected, axis=None))


def study_files(case):
    def merged():
        keys = ["phenotype_id", "variant_id"]
        parts = (pd.read_parquet(f).set_index(keys).add_suffix(s) for s, f in case.files.items())
        return reduce(partial(pd.DataFrame.join, how="outer"), parts).filter(regex="slope[^_]")

    return against(
        partial(case.batch.reduce, genome.StudyFiles(case.files)), merged, same_estimates
    )


def wide_files(case):
    paths = case.folder / "estimate.csv", case.folder / "se.csv"
    ours = partial(case.batch.reduce, genome.WideFiles(*paths))
    read = partial(pd.read_csv, index_col=0)
    return against(
        ours, lambda: [read(path) for path in paths], lambda a, b: same_estimates(a, b[0])
    )


def long_file(case):
    path = case.folder / "long.csv"
    ours = partial(case.batch.reduce, genome.LongFile(path))
    return against(ours, lambda: pd.read_csv(path).estimate, same_estimates)


def rows(triplets):
    table = associations(triplets, 4, summary=False)

    def grouped():
        terms = table.assign(xy=table.x * table.y, xx=table.x**2, yy=table.y**2)
        means = terms.groupby(["triplet", "study"], observed=True).mean()
        return (means.xy - means.x * means.y) / (means.xx - means.x**2).where(lambda v: v > 1e-12)

    return against(partial(Batch(outcome="y").reduce, table), grouped, same_estimates)


def individuals(variants):
    with tempfile.TemporaryDirectory() as folder:
        files, outcomes, study = write_individuals(variants, 900, Path(folder))

        def with_numpy():
            pd.read_csv(files[1])
            dosages, slopes = open_bed(files[0]).read(order="F", dtype="float64").T, []
            for own in (study == label for label in range(3)):
                x = dosages[:, own] - dosages[:, own].mean(axis=1, keepdims=True)
                y = outcomes[:, own].repeat(100, axis=0)
                slopes.append(np.einsum("ij,ij->i", x, y) / np.einsum("ij,ij->i", x, x))
            return slopes

        def ours():
            return Batch().reduce(genome.read_individuals(*files, window=0))

        return against(ours, with_numpy, same_estimates, 2)


def simulation(triplets, sizes=(60, 100, 140)):
    def with_numpy():
        random, rows = np.random.default_rng(SEED), triplets * sum(sizes)
        x = random.binomial(2, 0.3, rows)
        return random.normal(0.1 * x)

    def same_noise(table, y):
        assert len(table) == len(y)
        noise = (table.y - table.true_effect * table.x).groupby([table.triplet, table.study]).var()
        assert abs(noise.mean() - 1) < 0.05

    return against(partial(simulate_eqtl, triplets, sizes), with_numpy, same_noise)


MASH, PANDAS = "`mash()`", "pandas, reading alone"
FIT = "batch `fit` and `probabilities`"
OPERATIONS = [
    (FIT, MASH, probabilities),
    ("`transform`", MASH, transform),
    ("batch `score`", MASH, score),
    ("`fit` and `discoveries`", MASH, discoveries),
    ("`by_study`", MASH, by_study),
    ("`sharing`", MASH, sharing),
    ("`discoveries` by gene", MASH, genes),
    ("`explain`", MASH, explain),
    ("`fit` and `transform` of hits, with `selected_in`", MASH, from_hits),
    ("`score_to_parts`, both analyses", MASH, in_parts),
    ("`batch_report`", MASH, batch_report),
    ("two plots of a batch", EMPTY, batch_plots),
    ("reading `StudyFiles`", "a pandas join, with no alleles aligned", study_files),
    ("reading `WideFiles`", PANDAS, wide_files),
    ("reading `LongFile`", PANDAS, long_file),
]
CORRELATED = [
    (f"{FIT}, correlated errors", MASH, probabilities),
    ("`fit` and `discoveries`, correlated errors", MASH, discoveries),
]

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sizes = {"small": (700, 4), "large": (30_000, 9)}
        cases = [Case(*size, folder=Path(temporary, name)) for name, size in sizes.items()]
        compare(OPERATIONS, cases, "700 × 4 / 30,000 × 9 studies")
    compare(CORRELATED, [Case(700, 4, 0.25), Case(700, 44, 0.25)], "700 × 4 / 700 × 44 studies")
    compare(
        [("batch `reduce` of rows", "pandas, the slopes alone", rows)],
        [100, 20_000],
        "100 / 20,000 triplets",
    )
    operation = "`simulate_eqtl`", "NumPy, the random numbers alone", simulation
    compare([operation], [100, 20_000], "100 / 20,000 triplets")
    operation = (
        "`read_individuals` and `reduce`",
        "bed-reader and NumPy, the slopes alone",
        individuals,
    )
    compare([operation], [500, 60_000], "500 / 60,000 variants × 900")
