"""The command lists genes and scores hits as Python does, in memory and streamed."""

import json

import pandas as pd
import pytest
from replicability import BatchReplicabilityEstimator
from replicability.datasets import simulate_eqtl
from replicability.genome import _runs

OPTIONS = ("--se", "se", "--eps", 0.1, "--seed", 0)
MODES = pytest.mark.parametrize("mode", [(), ("--stream",)], ids=["memory", "streamed"])
SETTINGS = {"eps": 0.1, "se": "se", "outcome": "estimate", "random_state": 0}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("genes")
    table = simulate_eqtl(4000, shared=0.04, specific=0.04, summary=True, random_state=0)
    table = table.assign(gene=(table.triplet // 25).map("=G{}".format))
    table = table[["gene", "triplet", "study", "estimate", "se"]].astype({"triplet": str})
    first = table[table.study == table.study.iloc[0]]
    hits = table[table.triplet.isin(first.triplet[abs(first.estimate / first.se) > 1.96])]
    table.sample(frac=1, random_state=0).to_csv(folder / "all.csv", index=False)
    hits.to_csv(folder / "hits.csv", index=False)
    return folder, table, hits


@pytest.fixture(autouse=True)
def small_buckets(monkeypatch):
    monkeypatch.setattr(_runs, "BUCKET_ROWS", 3000)


def assert_same_list(path, expected):
    found = pd.read_parquet(path).set_index("triplet").loc[expected.index]
    pd.testing.assert_frame_equal(
        found[expected.columns], expected, atol=1e-6, check_index_type=False
    )


@MODES
@pytest.mark.one_case_in(2)
def test_genes_are_those_of_python(command, data, tmp_path, mode):
    folder, table, _ = data
    batch = BatchReplicabilityEstimator(triplet=["gene", "triplet"], **SETTINGS).fit(table)
    expected = batch.discoveries(table, by="gene")
    out = tmp_path / "out.parquet"
    said = command("batch", folder / "all.csv", *OPTIONS, *mode, "--by", "gene", "--out", out)

    assert f"Discoveries in it: {expected.discovery.sum()} of {len(expected)}." in said
    assert "out_by_gene.csv" in said
    assert len(pd.read_parquet(out)) == 4000
    found = pd.read_csv(tmp_path / "out_by_gene.csv", dtype={"lead": str})
    assert list(found.gene) == list("'" + expected.index)
    assert list(found.lead) == list(expected.lead)
    numbers = expected.select_dtypes("number").reset_index(drop=True)
    pd.testing.assert_frame_equal(found[numbers.columns], numbers, atol=1e-4)


def test_files_of_results_list_genes_with_the_alleles_of_their_leads(command, shared, tmp_path):
    paths = sorted((shared / "data").rglob("tensorqtl_*.parquet"))
    files = [f"{path.name[10:13]}={path}" for path in paths]
    genes = tmp_path / "genes.parquet"
    command(
        "batch", *files, "--eps", 0.1, "--by", "gene", "--by-out", genes, "--out", tmp_path / "o"
    )
    found, triplets = pd.read_parquet(genes), pd.read_parquet(tmp_path / "o")
    assert (
        found.set_index("phenotype").triplets.to_dict()
        == triplets.phenotype.value_counts().to_dict()
    )
    leads = found.merge(triplets, left_on=["phenotype", "lead"], right_on=["phenotype", "variant"])
    assert len(leads) == 3
    assert list(leads.effect_allele_x) == list(leads.effect_allele_y)


@MODES
@pytest.mark.one_case_in(2)
def test_hits_are_refused_or_scored_under_other_data(command, data, tmp_path, mode):
    folder, table, hits = data
    scoring = ("batch", folder / "hits.csv", *OPTIONS, *mode, "--fdr", 0.05, "--out")
    assert "--learn-from" in command(*scoring, tmp_path / "refused.parquet", code=2)
    expected = BatchReplicabilityEstimator(**SETTINGS).fit(table).discoveries(hits)

    said = command(*scoring, tmp_path / "data.parquet", "--learn-from", folder / "all.csv")
    assert "learned from the data of --learn-from" in said
    assert_same_list(tmp_path / "data.parquet", expected)

    saved = tmp_path / "learned.nc"
    command("batch", folder / "all.csv", *OPTIONS, *mode, "--save", saved)
    command(*scoring, tmp_path / "saved.parquet", "--learn-from", saved)
    assert_same_list(tmp_path / "saved.parquet", expected)
    pd.testing.assert_frame_equal(
        BatchReplicabilityEstimator.load(saved).discoveries(hits), expected
    )


@MODES
def test_selected_in_is_that_of_python(command, data, tmp_path, mode):
    folder, _, hits = data
    study, out, saved = hits.study.iloc[0], tmp_path / "out.parquet", tmp_path / "out.nc"
    expected = (
        BatchReplicabilityEstimator(selected_in=study, **SETTINGS).fit(hits).discoveries(hits)
    )
    asked = ("--selected-in", study, "--fdr", 0.05, "--save", saved, "--out", out)
    said = command("batch", folder / "hits.csv", *OPTIONS, *mode, *asked)
    assert f"given that {study} chose the hits" in said
    assert_same_list(out, expected)
    assert BatchReplicabilityEstimator.load(saved).selected_in == study


def test_a_run_under_other_priors_is_another_run(command, data, tmp_path):
    folder, table, _ = data
    table[:6000].to_csv(tmp_path / "half.csv", index=False)
    scoring = ("batch", folder / "hits.csv", *OPTIONS, "--stream", "--out", tmp_path / "out")
    for _ in range(2):
        command(*scoring, "--learn-from", folder / "all.csv")
    assert json.loads((tmp_path / "out" / "_run.json").read_text())["learned_from"] == "other data"
    assert "--overwrite" in command(*scoring, "--learn-from", tmp_path / "half.csv", code=2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (("--by", "genes"), "'genes'"),
        (("--by-out", "genes.csv"), "Add --by"),
        (("--by", "gene", "--eps", 0.2), "one eps and one k"),
        (("--learn-from", "a.nc", "--selected-in", "A"), "--selected-in does not apply"),
        (("--learn-from", "a.nc", "--error-correlation", 0.1), "does not apply to a saved batch"),
        (("--learn-from", "A=a.csv", "B=b.csv"), "files of the same kind"),
        (("--learn-from", "renamed.csv"), "same names in both"),
        (("--save", "batch.csv"), "must end in .nc"),
    ],
)
def test_mistakes_are_named(command, data, tmp_path, monkeypatch, options, message):
    folder, table, _ = data
    monkeypatch.chdir(tmp_path)
    table[:600].assign(study="x" + table.study.astype(str)).to_csv("renamed.csv", index=False)
    arguments = ("batch", folder / "all.csv", *OPTIONS, *options, "--out", "out.csv")
    assert message in command(*arguments, code=2)
    assert not (tmp_path / "out.csv").exists()
