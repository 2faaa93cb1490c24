"""A region of linked variants is a few signals, and its prior claims no more than they show."""

import numpy as np
import pandas as pd
import pytest
from replicability import BatchReplicabilityEstimator
from replicability._mixture.linkage import linked_triplets
from replicability._mixture.sample import Sample

IDS = ["gene", "variant"]


def estimator():
    columns = {"triplet": IDS, "se": "se", "outcome": "estimate"}
    return BatchReplicabilityEstimator(0.1, **columns, mcse=0.03, random_state=0, n_jobs=1)


def linked(z):
    return linked_triplets(z, np.ones(z.shape, dtype=bool), np.ones(len(z)))


@pytest.fixture(scope="module")
def genotypes(shared):
    with np.load(shared / "worlds" / "geuvadis_genotypes.npz") as stored:
        return stored["dosage"].astype(float), stored["population"]


def region(genotypes, genes, variants, seed):
    """Simulated expression on real genotypes gives each slope beside its true value."""
    (dosage, population), random = genotypes, np.random.default_rng([seed, genes])
    names, tables = np.unique(population), []
    for gene in range(genes):
        first = random.integers(len(dosage) - variants)
        x = dosage[first : first + variants]
        kind = random.choice(["none", "one", "two", "specific"], p=[0.55, 0.25, 0.08, 0.12])
        causal = random.integers(variants, size={"none": 0, "two": 2}.get(kind, 1))
        signal = random.normal(0, 0.7 if kind == "specific" else 0.45, len(causal)) @ x[causal]
        if kind == "specific":
            signal = signal * (population == random.choice(names))
        y = signal + random.normal(size=len(signal))
        for name in names:
            own = population == name
            xs, ys = x[:, own] - x[:, own].mean(axis=1, keepdims=True), y[own] - y[own].mean()
            xx = np.where(xs.any(axis=1), (xs**2).sum(axis=1), np.nan)
            estimate = xs @ ys / xx
            se = np.sqrt((ys @ ys - estimate**2 * xx) / (own.sum() - 2) / xx)
            slopes = {"estimate": estimate, "se": se, "true": xs @ signal[own] / xx}
            ids = {"gene": gene, "variant": first + np.arange(variants), "study": name}
            tables.append(pd.DataFrame(ids | slopes))
    return pd.concat(tables, ignore_index=True).dropna()


def sure_signs(batch, table):
    """Of the effects with an lfsr under 5%, this many are wrong, and there are this many."""
    found = batch.by_study(table).reset_index().merge(table[[*IDS, "study", "true"]])
    sure = found[found["lfsr"] < 0.05]
    return int((np.sign(sure["effect_mean"]) != np.sign(sure["true"])).sum()), len(sure)


def test_the_estimate_is_near_the_true_sum_of_squared_correlations():
    random, r = np.random.default_rng(0), 0.98
    z = random.normal(size=(4000, 4))
    for row in range(1, len(z)):
        z[row] = r * z[row - 1] + np.sqrt(1 - r**2) * z[row]
    z *= random.choice([-1, 1], (len(z), 1))
    assert linked(z) == pytest.approx((1 + r**2) / (1 - r**2), rel=0.4)


def test_independent_triplets_are_not_linked():
    random = np.random.default_rng(0)
    z = random.normal(size=(3000, 4))
    failed = z * (random.random((len(z), 1)) > 0.2)
    correlated = 0.5 * z + 0.87 * random.normal(size=(len(z), 1))
    for honest in (z, z + 5, z.round(1), 0.5 * z, failed, correlated):
        assert linked(honest) == 1


def test_a_chromosome_has_enough_signals(shared):
    table = pd.read_csv(shared / "data" / "geuvadis_chr22_sumstats.csv.gz")
    table = table.rename(columns={"population": "study"})
    few = table[table["gene"].isin(table["gene"].unique()[:10])]
    whole, part = (Sample.of(estimator().reduce(t).studies.usable()) for t in (table, few))
    assert whole.repeats == 1
    assert part.repeats > 10


def test_one_gene_shows_no_correlation_of_the_errors(genotypes):
    table = region(genotypes, 1, 1000, seed=8)
    batch = estimator().fit(table)
    assert batch.error_correlation_ is None
    wrong, sure = sure_signs(batch, table)
    assert wrong <= 0.05 * sure


@pytest.mark.slow
@pytest.mark.parametrize(("genes", "variants"), [(1, 1000), (3, 600), (10, 300)])
def test_a_few_genes_keep_the_rate_of_false_signs(genotypes, genes, variants):
    tables = (region(genotypes, genes, variants, seed) for seed in range(100, 160))
    wrong, sure = np.sum([sure_signs(estimator().fit(t), t) for t in tables], axis=0)
    print(f"\n{genes} genes: {wrong / sure:.1%} of {sure} signs with an lfsr under 5% are false")
    assert wrong < 0.05 * sure
