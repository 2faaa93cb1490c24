"""Each folder of shared cases that holds tools' results or genotypes gives its right result."""

import runpy

import numpy as np
import pandas as pd
import pytest

GENOTYPE_OPTIONS = "--phenotypes p.bed --samples s.tsv --window 100 --eps 0.45"


@pytest.fixture
def case(command, shared, tmp_path, monkeypatch):
    """It gives the table and what was printed, or the error."""

    def run(folder, words, code=0):
        monkeypatch.chdir(shared / "cases" / folder)
        out = tmp_path / "out.csv"
        eps = [] if "--eps" in words else ["--eps", 0.1]
        printed = command("batch", *words.split(), *eps, "--out", out, "--overwrite", code=code)
        return printed if code else (pd.read_csv(out), printed)

    return run


def test_beta_empty_ratio_given(case):
    table, _ = case("beta-empty-ratio-given", "A=a.tsv B=b.tsv C=c.tsv")
    assert table.n_studies.tolist() == [3] * 12
    without, _ = case("beta-empty-ratio-given", "A=a.tsv B=b.tsv C=c_without_beta.tsv")
    pd.testing.assert_frame_equal(table, without)


def test_clashing_duplicate(case):
    error = case("clashing-duplicate", "A=a.tsv B=b.tsv", code=2)
    assert "for 3 of the 12 triplets" in error
    assert "--allow clashing-duplicates" in error
    table, printed = case("clashing-duplicate", "A=a.tsv B=b.tsv --allow clashing-duplicates")
    alone = ["chr1_1002_A_G", "chr1_1005_A_G", "chr1_1007_A_G"]
    assert table.variant[table.n_studies == 1].tolist() == alone
    assert "A: 15 read, 9 usable, 9 joined" in printed
    assert "3 left out (clashing duplicates)" in printed


def test_dosage_above_two(shared, capsys):
    with pytest.raises(ValueError, match=r"has 3 for 0 in sample 0.*--allow dosages"):
        runpy.run_path(shared / "cases" / "dosage-above-two" / "dosage.py")
    assert capsys.readouterr().out.startswith("nan ['ok'")


def test_haploid_x(case):
    calls, dosages = (
        case("haploid-x", f"--genotypes {field}.vcf {GENOTYPE_OPTIONS}")[0]
        for field in ("gt", "ds")
    )
    pd.testing.assert_frame_equal(calls, dosages)
    assert dosages.null[0] > 0.95


@pytest.mark.parametrize(
    ("folder", "words", "triplets"),
    [
        ("harmonised-columns", "A=a.tsv B=b.h.tsv", 12),
        ("opposite-strand", "A=a.tsv B=b.tsv", 20),
        ("regenie-burden", "A=a.regenie B=b.regenie", 12),
        ("swapped-indels", "A=a_rs.regenie B=b_rs.regenie", 12),
    ],
)
def test_every_triplet_joins_and_replicates(case, folder, words, triplets):
    table, printed = case(folder, words)
    assert table.n_studies.tolist() == [2] * triplets
    assert table.directional.min() > 0.99
    assert ("20 on the other strand" in printed) == (folder == "opposite-strand")


def test_insertion_meets_deletion(case):
    table, _ = case("insertion-meets-deletion", "A=a.txt S=s.txt --learn none")
    table = table.set_index("variant")
    assert table.n_studies.to_dict() == {"chr2_100_T_TG": 2, "chr2_100_TG_T": 1}
    assert table.neg["chr2_100_T_TG"] > 0.99


@pytest.mark.parametrize(
    ("folder", "third"), [("metal-positions", "M=m.txt"), ("regenie-conditional", "R=r.txt")]
)
def test_third_study_joins(case, folder, third):
    table, _ = case(folder, f"A=a.txt B=b.txt {third} --learn none")
    assert table.n_studies.tolist() == [3]


def test_no_minor_alleles(case):
    table, printed = case("no-minor-alleles", "A=a.tsv B=b.tsv --fdr 0.05")
    assert not table.discovery.any()
    assert np.isnan(table.set_index("variant").directional["chr1_1000_A_G"])
    assert "B: 300 read, 299 usable, 299 joined; 1 left out (no minor allele)" in printed


def test_ratios_as_estimates(case):
    assert "centred on 1" in case("ratios-as-estimates", "A=a.tsv B=b.tsv --fdr 0.05", code=2)


def test_same_data_twice(case):
    error = case("same-data-twice", "A=a.tsv B=a_again.tsv C=c.tsv --fdr 0.05", code=2)
    assert "'A', 'B' have the same numbers" in error
    table, _ = case("same-data-twice", "A=a.tsv C=c.tsv --fdr 0.05")
    assert not table.discovery.any()
