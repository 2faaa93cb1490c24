"""This module simulates two tutorials' data. Nothing here comes from real people."""

import numpy as np
import pandas as pd
from scipy import special

SEED = 0

SITES = 12
PEOPLE_AT_A_SITE = (60, 220)
BASELINE, BASELINE_SD = 50.0, 4.0
EFFECT, EFFECT_SD = 4.0, 2.0
RESIDUAL_SD = 10.0
UNANSWERED = 0.01

POPULATIONS = {"AFR": 250, "EAS": 300, "EUR": 500}
GENES, VARIANTS_OF_A_GENE = 400, 15
GENE_SPACING, VARIANT_SPACING = 100_000, 500
LINKAGE = 0.8
"""The latent values of neighbouring variants on a haplotype correlate so much."""
SHARED, SPECIFIC = 0.2, 0.1
"""These shares of the genes have a causal variant in every population, and in one only."""
SLOPE_SD, HETEROGENEITY = 0.45, 0.05


def multisite_experiment() -> pd.DataFrame:
    """Each row is a participant of a two-arm experiment whose effect varies between sites."""
    random = np.random.default_rng(SEED)
    site = np.repeat(np.arange(SITES), random.integers(*PEOPLE_AT_A_SITE, size=SITES))
    baseline = random.normal(BASELINE, BASELINE_SD, SITES)
    effect = random.normal(EFFECT, EFFECT_SD, SITES)
    is_treated = random.random(site.size) < 0.5
    score = random.normal(baseline[site] + effect[site] * is_treated, RESIDUAL_SD)
    is_answered = random.random(site.size) > UNANSWERED
    return pd.DataFrame(
        {
            "site": [f"Site {number + 1:02}" for number in site],
            "condition": np.where(is_treated, "treatment", "control"),
            "score": pd.Series(score.round(), dtype="Int64").where(is_answered),
        }
    )


def cis_results() -> dict[str, pd.DataFrame]:
    """Each population has its regressions of genes on nearby linked variants, as tensorQTL's."""
    random = np.random.default_rng(SEED)
    kind = random.random((GENES, 1))
    size = random.normal(0, SLOPE_SD, (GENES, 1))
    everywhere = random.normal(size, HETEROGENEITY, (GENES, len(POPULATIONS)))
    in_one = size * (random.integers(len(POPULATIONS), size=(GENES, 1)) == range(len(POPULATIONS)))
    slopes = np.select([kind < SHARED, kind < SHARED + SPECIFIC], [everywhere, in_one], 0.0)
    causal = random.integers(VARIANTS_OF_A_GENE, size=GENES)
    ancestral = random.uniform(0.15, 0.5, (GENES, VARIANTS_OF_A_GENE))

    results = {}
    for slope, (population, people) in zip(slopes.T, POPULATIONS.items(), strict=True):
        frequency = ancestral + random.uniform(-0.08, 0.08, ancestral.shape)
        dosage = _haplotypes(frequency, people, random) + _haplotypes(frequency, people, random)
        expression = random.normal(slope[:, None] * dosage[np.arange(GENES), causal])
        results[population] = _regressions(dosage, expression)
    return results


def _haplotypes(frequency: np.ndarray, people: int, random: np.random.Generator) -> np.ndarray:
    """The alleles, as genes by variants by people, are an autoregressive series that is cut."""
    latent = random.standard_normal((*frequency.shape, people))
    for at in range(1, VARIANTS_OF_A_GENE):
        latent[:, at] = LINKAGE * latent[:, at - 1] + np.sqrt(1 - LINKAGE**2) * latent[:, at]
    return np.where(latent < special.ndtri(frequency)[..., None], 1.0, 0.0)


def _regressions(dosage: np.ndarray, expression: np.ndarray) -> pd.DataFrame:
    x = dosage - dosage.mean(axis=-1, keepdims=True)
    y = expression - expression.mean(axis=-1, keepdims=True)
    df = y.shape[-1] - 2
    x_squares = np.vecdot(x, x)
    slope = np.matvec(x, y) / x_squares
    residual_squares = np.vecdot(y, y)[:, None] - slope**2 * x_squares
    se = np.sqrt(residual_squares / df / x_squares)

    gene, variant = (index.ravel() + 1 for index in np.indices(slope.shape))
    distance = variant * VARIANT_SPACING
    return pd.DataFrame(
        {
            "phenotype_id": [f"SIM{number:03}" for number in gene],
            "variant_id": [f"chr1_{at}_A_G_b38" for at in gene * GENE_SPACING + distance],
            "start_distance": distance,
            "af": dosage.mean(axis=-1).ravel() / 2,
            "pval_nominal": 2 * special.stdtr(df, -abs(slope / se)).ravel(),
            "slope": slope.ravel(),
            "slope_se": se.ravel(),
        }
    )
