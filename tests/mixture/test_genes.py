"""The list of genes is checked against simulated truth, and for what must not change it."""

import numpy as np
import pandas as pd
import pytest
from replicability import BatchReplicabilityEstimator, InputError
from replicability._models import shortlist
from replicability._models.shortlist import Shortlist
from scipy import stats

SEEDS = range(30, 35)
"""The method was developed on other seeds."""


def estimator(**settings):
    settings = {"triplet": ["gene", "variant"], "se": "se", "outcome": "estimate"} | settings
    return BatchReplicabilityEstimator(0.1, random_state=0, **settings)


@pytest.fixture(scope="module")
def small(worlds):
    table, truth = worlds.linked_genes(150, seed=30)
    batch = estimator().fit(table)
    return batch, table, truth, batch.discoveries(table, by="gene")


@pytest.mark.slow
def test_the_list_keeps_its_rate_on_real_genotypes(worlds):
    false, true = [], []
    for seed in SEEDS:
        table, truth = worlds.linked_genes(seed=seed)
        genes = estimator().fit(table).discoveries(table, by="gene")
        listed = truth[genes.index[genes.discovery]]
        false.append(1 - listed.mean())
        true.append(listed.sum())
    print(f"\nlinked genes: {np.mean(false):.1%} false, {np.mean(true):.0f} true")
    assert np.mean(false) <= 0.065
    assert np.mean(true) >= 140


@pytest.mark.thorough
def test_genes_have_fewer_errors_than_the_genes_of_listed_variants(small):
    batch, table, truth, genes = small
    by_variant = batch.discoveries(table).discovery.groupby("gene").any()
    listed = truth[genes.index[genes.discovery]]
    assert listed.sum() >= 15
    assert (~listed).sum() <= stats.binom.ppf(0.99, len(listed), 0.05)
    assert (~listed).sum() < (by_variant & ~truth).sum()


def test_genes_come_best_first_with_their_leads(small):
    batch, table, _, genes = small
    sure = genes[genes.mixture_probability == 1]
    assert len(sure) > 1
    assert sure.log10_bayes_factor.is_monotonic_decreasing
    assert genes.q_value.is_monotonic_increasing
    assert genes.triplets.equals(table.groupby("gene").variant.nunique()[genes.index])
    leads = pd.MultiIndex.from_arrays([sure.index, sure.lead])
    own = batch.by_study(table).set_index("study", append=True).effect_mean.unstack().loc[leads]
    # The genes' prior is not the triplets', but a strong effect hardly depends on either.
    np.testing.assert_allclose(sure.filter(like="effect_mean_"), own, atol=0.15)


def test_the_order_of_the_rows_changes_nothing(small):
    batch, table, _, genes = small
    shuffled = table.sample(frac=1, random_state=0)
    pd.testing.assert_frame_equal(batch.discoveries(shuffled, by="gene"), genes)


def test_genes_that_are_split_into_parts_give_the_same_list(small):
    batch, table, _, genes = small
    jobs = (batch._prepare(part, None) for _, part in table.groupby(table.variant % 7))
    merged = Shortlist.merged(batch._shortlist(job, ["gene"]) for job in jobs)
    pd.testing.assert_frame_equal(batch._gene_list(merged, 0.05).table, genes, atol=1e-4)


def test_the_shortlist_stands_for_all_variants(small, monkeypatch):
    """With too few genes to learn from, both are scored under the triplets' prior."""
    batch, table, _, _ = small
    table = table[table.gene < 60]
    monkeypatch.setattr(shortlist, "SHARED_VARIANTS", 0)
    short = batch.discoveries(table, by="gene")
    monkeypatch.setattr(shortlist, "VARIANTS", 400)
    whole = batch.discoveries(table, by="gene").loc[short.index]
    np.testing.assert_allclose(short.log10_bayes_factor, whole.log10_bayes_factor, atol=1e-9)
    gap = abs(short.mixture_probability - whole.mixture_probability)
    assert gap.mean() < 0.01
    assert gap.max() < 0.1


@pytest.mark.thorough
def test_a_gene_may_be_a_column_beside_the_id(small):
    _, table, truth, genes = small
    table = table.assign(triplet=table.gene * 100_000 + table.variant).drop(columns="variant")
    found = estimator(triplet="triplet").fit(table).discoveries(table, by="gene")
    assert set(found.index) == set(truth.index)
    assert (found.discovery != genes.discovery[found.index]).sum() <= 3


@pytest.mark.parametrize("lone", [[3], range(150)])
def test_a_gene_without_enough_studies_has_no_probability(small, lone):
    batch, table, _, genes = small
    table = table[~table.gene.isin(lone) | (table.study == "CEU")]
    found = batch.discoveries(table, by="gene")
    own = found.loc[list(lone)]
    assert len(found) == len(genes)
    assert (own.status == "too_few_studies").all()
    assert own[["mixture_probability", "q_value", "lead"]].isna().all(axis=None)
    assert not own.discovery.any()
    assert found.drop(lone).mixture_probability.notna().all()


def test_an_unknown_column_is_named(small):
    batch, table, _, _ = small
    with pytest.raises(InputError, match=r"no column 'genes' to list by.*'gene', 'variant'"):
        batch.discoveries(table, by="genes")
