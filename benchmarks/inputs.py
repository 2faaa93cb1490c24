"""Simulated inputs, drawn from the run's seed so that nothing can be tuned to them."""

import numpy as np
import pandas as pd
from common import SEED
from replicability.datasets import simulate_eqtl

EPS = 0.1
SUMMARY = {"se": "se", "outcome": "estimate"}


def sites(count, least=15, most=50):
    """A two-arm experiment run at many sites."""
    random = np.random.default_rng([SEED, count])
    study = np.repeat(np.arange(count), random.integers(least, most, count))
    x = np.arange(len(study)) % 2.0
    level, effect = random.normal(3, 0.4, count), random.normal(0.25, 0.2, count)
    y = random.normal(level[study] + effect[study] * x, random.uniform(0.8, 1.3, count)[study])
    return pd.DataFrame({"study": study, "x": x, "y": y.round(4)})


def associations(triplets, studies, correlation=0.0, summary=True):
    random = np.random.default_rng([SEED, triplets, studies])
    sizes = random.integers(80, 700, studies) // (1 if summary else 5)
    table = simulate_eqtl(
        triplets, sizes.tolist(), shared=0.2, specific=0.1, summary=summary, random_state=random
    )
    if correlation:
        shared = np.sqrt(correlation) * random.standard_normal(triplets)[table.triplet]
        own = np.sqrt(1 - correlation) * (table.estimate - table.true_effect)
        table["estimate"] = table.true_effect + own + shared * table.se
    return table


def write_associations(table, folder):
    """As a long table, as two matrices, and as a shuffled tensorQTL file for each study."""
    table.to_csv(folder / "long.csv", index=False)
    for name in ("estimate", "se"):
        table.pivot(index="triplet", columns="study", values=name).to_csv(folder / f"{name}.csv")
    files = {}
    for label, own in table.sample(frac=1, random_state=SEED).groupby("study", observed=True):
        files[label] = folder / f"{label}.parquet"
        columns = {"phenotype_id": "gene" + (own.triplet // 200).astype(str)}
        columns["variant_id"] = "chr1_" + (own.triplet + 1).astype(str) + "_A_G_b38"
        pd.DataFrame(columns | {"slope": own.estimate, "slope_se": own.se}).to_parquet(files[label])
    return files


def write_individuals(variants, samples, folder):
    """A gene for each 100 variants. Returns the files, the outcomes and the studies."""
    from bed_reader import to_bed

    random = np.random.default_rng([SEED, variants])
    dosages = random.binomial(2, 0.3, (variants, samples)).astype(np.int8)
    outcomes = random.normal(0.3 * dosages[::100]).round(4)
    ids, study = [f"s{i}" for i in range(samples)], np.arange(samples) % 3
    files = [folder / name for name in ("genotypes.bed", "phenotypes.csv", "samples.csv")]
    properties = {
        "iid": ids,
        "chromosome": ["1"] * variants,
        "bp_position": 1 + np.arange(variants),
    }
    to_bed(files[0], dosages.T, properties)
    start = 100 * np.arange(len(outcomes))
    spans = pd.DataFrame({"chr": 1, "start": start, "end": start + 100, "id": start // 100})
    spans.join(pd.DataFrame(outcomes, columns=ids)).to_csv(files[1], index=False)
    pd.DataFrame({"sample": ids, "study": study}).to_csv(files[2], index=False)
    return files, outcomes, study


def pairs(count):
    """The original, its error, the replication and its error."""
    random = np.random.default_rng([SEED, count])
    so, sr = random.uniform(0.05, 0.3, (2, count))
    return random.normal(0.3, so), so, random.normal(0.2, sr), sr
