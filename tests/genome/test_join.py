"""Alleles, strands, chromosomes and the guards of a join, on small files."""

import json

import numpy as np
import pandas as pd
import pyarrow.parquet
import pytest
from replicability import BatchReplicabilityEstimator
from replicability.genome import StudyFiles, score_to_parts
from replicability.genome import _runs as runs

SSF = "chromosome base_pair_location effect_allele other_allele beta standard_error"
NAMED = f"{SSF} rsid"
PLINK = "#CHROM POS ID REF ALT PROVISIONAL_REF? A1 TEST BETA SE"
PLINK_1 = "CHR SNP BP A1 TEST NMISS BETA STAT P"
COMPLEMENT = str.maketrans("ACGT", "TGCA")


def estimator(**settings):
    return BatchReplicabilityEstimator(0.1, analysis="independent", random_state=0, **settings)


@pytest.fixture
def files(tmp_path):
    """A study is a table, or text with bars between its lines."""

    def write(settings=None, **studies):
        for name, rows in studies.items():
            if isinstance(rows, str):
                (tmp_path / name).write_text(rows.replace("|", "\n").replace(" ", "\t") + "\n")
            else:
                rows.to_csv(tmp_path / name, sep="\t", index=False)
        return StudyFiles({name: tmp_path / name for name in studies}, **settings or {})

    return write


def estimates(source, **settings):
    """Each variant has the estimates of its studies that are usable."""
    studies = estimator(**settings).reduce(source).studies.usable()
    found = {variant: {} for variant in studies.triplets}
    names = zip(studies.triplets[studies.triplet], studies.labels[studies.study], strict=True)
    for (variant, label), estimate in zip(names, studies.estimate, strict=True):
        found[variant][label] = estimate
    return found


def study(seed, variants=400):
    """All studies have the same variants and frequencies, a third of them palindromic."""
    random = np.random.default_rng(0)
    alleles = np.array([random.permutation(list("ACGT"))[:2] for _ in range(variants)])
    frequency = random.uniform(0.02, 0.98, variants)
    own = np.random.default_rng(seed)
    columns = [1, np.arange(variants) * 3 + 1, *alleles.T, own.normal(0, 0.1, variants), 0.1]
    table = pd.DataFrame(dict(zip(SSF.split(), columns, strict=True)))
    return table.assign(effect_allele_frequency=frequency)


def flipped(table, share):
    chosen = np.random.default_rng(1).random(len(table)) < share
    alleles = table[["effect_allele", "other_allele"]]
    other = alleles.map(lambda allele: allele.translate(COMPLEMENT))
    return table.assign(**{name: other[name].where(chosen, alleles[name]) for name in alleles})


@pytest.mark.parametrize("share", [0.1, pytest.param(1, marks=pytest.mark.slow)])
@pytest.mark.parametrize("has_frequencies", [True, pytest.param(False, marks=pytest.mark.slow)])
def test_other_strand_is_aligned_or_left_out(files, tmp_path, monkeypatch, share, has_frequencies):
    a, b, c = study(1), study(2), study(3)
    expected = estimates(files(a=a, b=b, c=c))
    is_palindrome = a.effect_allele == a.other_allele.str.translate(COMPLEMENT)
    is_middling = a.effect_allele_frequency.between(0.4, 0.6) | (not has_frequencies)
    undecided = set(a.base_pair_location[is_palindrome & is_middling])
    turned = flipped(a if has_frequencies else a.drop(columns="effect_allele_frequency"), share)
    source = files(a=turned, b=b, c=c)
    for variant, own in expected.items():
        if int(variant.split("_")[1]) in undecided:
            del own["a"]
    assert estimates(source) == expected

    # Most parts are too small to show by themselves that the study is in doubt.
    monkeypatch.setattr(runs, "BUCKET_ROWS", 150)
    account = score_to_parts(estimator(), source, tmp_path / "out")["account"]
    assert account == estimator().reduce(source).account().to_json()
    assert account["a"]["left_out"] == {"palindromic, strand unknown": len(undecided)}
    changed = (turned.effect_allele != a.effect_allele) & ~(is_palindrome & is_middling)
    assert [account[name]["other_strand"] for name in "abc"] == [changed.sum(), 0, 0]


def test_stray_complement_costs_no_palindromes(files):
    a, b = study(1), study(2)
    expected = estimates(files(a=a, b=b))
    row = (b.effect_allele + b.other_allele == "AG").idxmax()
    b.loc[row, ["effect_allele", "other_allele"]] = ["T", "C"]
    assert list(map(len, estimates(files(a=a, b=b)).values())) == list(map(len, expected.values()))


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        (  # A shared name joins swapped alleles.
            f"{PLINK}|1 5 rs1 AT A N A ADD 1 1",
            f"{NAMED}|1 5 AT A 2 1 rs1",
            {"chr1_5_AT_A": {"a": 1, "b": -2}},
        ),
        (  # A provisional reference gives way to a stated one.
            f"{PLINK}|1 5 rs1 A AT Y AT ADD 1 1",
            f"{PLINK}|1 5 rs1 AT A N A ADD 2 1",
            {"chr1_5_AT_A": {"a": -1, "b": 2}},
        ),
        (  # Two stated references are two variants, whatever their names.
            f"{PLINK}|1 5 rs1 A AT N AT ADD 1 1",
            f"{PLINK}|1 5 rs1 AT A N A ADD 2 1",
            {"chr1_5_A_AT": {"a": 1}, "chr1_5_AT_A": {"b": 2}},
        ),
        (  # Where both exist, the name decides.
            f"{PLINK}|1 5 rs1 A AT N AT ADD 1 1|1 5 rs2 AT A N A ADD 3 1",
            f"{NAMED}|1 5 A AT 2 1 rs1",
            {"chr1_5_A_AT": {"a": 1, "b": -2}, "chr1_5_AT_A": {"a": 3}},
        ),
        (  # Without a name, the row could be either.
            f"{PLINK}|1 5 rs1 A AT N AT ADD 1 1|1 5 rs2 AT A N A ADD 3 1",
            f"{SSF}|1 5 A AT 2 1",
            {"chr1_5_A_AT": {"a": 1}, "chr1_5_AT_A": {"a": 3}},
        ),
        (  # An effect allele alone finds its variant among several.
            f"{PLINK}|1 5 rs1 G A N A ADD 1 1|1 5 rs2 G T N T ADD 3 1",
            f"{PLINK_1}|1 rs2 5 G ADD 9 2 2 0.1",
            {"chr1_5_G_A": {"a": 1}, "chr1_5_G_T": {"a": 3, "b": -2}},
        ),
        (  # Under the same name, it may be on the other strand.
            f"{PLINK}|1 5 rs1 G A N A ADD 1 1",
            f"{PLINK_1}|1 rs1 5 C ADD 9 2 2 0.1",
            {"chr1_5_G_A": {"a": 1, "b": -2}},
        ),
        (  # Where most rows of a file have only names, all files join by name.
            f"{PLINK}|1 5 rs1 G A N A ADD 1 1|1 6 . G A N A ADD 3 1",
            "MarkerName Allele1 Allele2 Effect StdErr|rs1 a g 2 1|rs2 a g 5 1|1:6 g a 4 1",
            {"rs1_G_A": {"a": 1, "b": 2}, "rs2_G_A": {"b": 5}, "chr1_6_G_A": {"a": 3, "b": -4}},
        ),
        (  # Two effect alleles under two names are two variants.
            f"{PLINK_1}|1 rs1 5 A ADD 9 1 2 0.1",
            f"{PLINK_1}|1 rs2 5 T ADD 9 2 2 0.1",
            {"chr1_5_A": {"a": 1}, "chr1_5_T": {"b": 2}},
        ),
        (  # A failed repeat of a row is no clash.
            f"{SSF}|1 5 G A 1 1|1 5 G A NA NA|1 5 A G -1 1",
            f"{SSF}|chr01 5.0 g a 2 1",
            {"chr1_5_A_G": {"a": 1, "b": 2}},
        ),
        (
            f"{SSF}|23 9 G A 1 1|25 60001 G A 1 1|25 73 G A 1 1|24 9 G A 1 1|PAR2 7 G A 1 1",
            f"{SSF}|chrX 9 G A 2 1|XY 60001 G A 2 1|26 73 G A 2 1|Y 9 G A 2 1|X 7 G A 2 1",
            {
                f"chr{place}_A_G": {"a": 1, "b": 2}
                for place in ("X_9", "X_60001", "MT_73", "Y_9", "X_7")
            },
        ),
        (  # Cattle have 29 autosomes.
            f"{SSF}|23 9 G A 1 1|25 9 G A 3 1|29 9 G A 1 1",
            f"{SSF}|23 9 G A 2 1|X 9 G A 4 1",
            {"chr23_9_A_G": {"a": 1, "b": 2}, "chr25_9_A_G": {"a": 3}}
            | {"chr29_9_A_G": {"a": 1}, "chrX_9_A_G": {"b": 4}},
        ),
    ],
)
def test_rows_find_their_variant(files, a, b, expected):
    assert estimates(files(a=a, b=b), allow="sparse-study") == expected
    backwards = {
        variant: {"ba"[name == "b"]: value for name, value in own.items()}
        for variant, own in expected.items()
    }
    assert estimates(files(a=b, b=a), allow="sparse-study") == backwards


def test_p_value_too_small_for_a_double(files):
    rows = f"{SSF} p_value neg_log_10_p_value|1 5 G A 5 NA 1e-400 400|1 6 G A 5 NA 1e-400 NA"
    reduced = estimator().reduce(files(a=rows))
    assert reduced.studies.se[0] == pytest.approx(5 / 42.8264, rel=1e-5)
    assert reduced.account().lines["a"].left_out == {"missing standard error": 1}


def as_genes(table, gene):
    spelled = table.base_pair_location.map("chr1_{}_A_G".format)
    return table.assign(phenotype_id=gene, variant_id=spelled, slope=table.beta, slope_se=0.1)


B = study(2)
EXCHANGED = {"effect_allele": "other_allele", "other_allele": "effect_allele"}


@pytest.mark.parametrize(
    ("b", "guard", "message"),
    [
        (B.rename(columns=EXCHANGED), "mirrored-frequencies", "frequencies of study 'b' mirror"),
        (B.assign(beta=np.nan), "sparse-study", r"'b' gives 0 usable rows of 400 \(failed test"),
        (B[:0], "sparse-study", "'b' gives 0 usable rows of 0"),
        (
            B.assign(base_pair_location=B.base_pair_location + 1),
            "sparse-study",
            "'b'.*genome build",
        ),
        (B.assign(chromosome="NC_1"), "sparse-study", "chromosomes.*'NC_1' against '1'"),
        (B.assign(effect_allele="I", other_allele="D"), "sparse-study", "alleles are not theirs"),
        (
            B.assign(standard_error=np.nan, ci_lower=B.beta - 0.02, ci_upper=B.beta + 0.4),
            "asymmetric-intervals",
            "far from symmetric",
        ),
    ],
)
def test_guards_name_the_study_and_can_be_allowed(files, tmp_path, b, guard, message):
    source = files(a=study(1), b=b, c=study(3))
    with pytest.raises(ValueError, match=f"{message}.*--allow {guard}"):
        estimator().fit(source)
    with pytest.raises(ValueError, match=message):
        score_to_parts(estimator(), source, tmp_path / "out")
    assert len(estimator(allow=guard).fit_transform(source)) >= 400


def test_gene_versions_are_named_as_the_cause(files):
    studies = {"a": as_genes(study(1), "G1.5"), "b": as_genes(B, "G1")}
    with pytest.raises(ValueError, match="--strip-versions"):
        estimator().fit(files(**studies))


def test_small_study_may_join_a_large_one(files):
    lines = estimator().reduce(files(a=study(1), b=B[:3])).account().lines
    assert (lines["a"].joined, lines["b"].joined) == (3, 3)


def test_logs_in_a_column_of_ratios_are_refused(files):
    with pytest.raises(ValueError, match="logs already"):
        estimates(files(a=B.rename(columns={"beta": "odds_ratio"})))


def test_decimal_commas_and_another_encoding(tmp_path):
    path = tmp_path / "a.csv"
    as_genes(B, "Gén").to_csv(path, sep=";", decimal=",", encoding="cp1252", index=False)
    studies = estimator().reduce(StudyFiles({"a": path}, encoding="cp1252")).studies
    assert studies.triplets[0] == ("Gén", "chr1_1_A_G")
    np.testing.assert_allclose(studies.estimate, B.beta)


def test_plinks_interaction_model_is_refused(files):
    with pytest.raises(ValueError, match=r"'ADDxage'.*marginal"):
        estimates(files(a=f"{PLINK}|1 5 . A G N G ADD 1 1|1 5 . A G N G ADDxage 1 1"))


def test_long_table_has_an_account_and_its_guards(command, tmp_path):
    tables = [study(seed, 40).assign(study=name) for seed, name in enumerate("ABC")]
    table = pd.concat(tables).set_axis(
        ["c", "triplet", "e", "o", "estimate", "se", "f", "study"], axis=1
    )
    path, out = tmp_path / "long.csv", tmp_path / "out.parquet"
    words = "batch", path, "--eps", 0.1, "--analysis", "independent", "--out", out
    is_c = table.study == "C"
    table.assign(se=table.se.mask(is_c)).to_csv(path, index=False)
    assert "'C' gives 0 usable rows of 40" in command(*words, code=2)
    table.assign(triplet=table.triplet + is_c).to_csv(path, index=False)
    assert "'C' shares 0 of 40" in command(*words, code=2)
    table.assign(se=table.se.mask(is_c & (table.triplet < 5))).to_csv(path, index=False)
    assert "C: 40 read, 38 usable, 38 joined; 2 left out (missing" in command(*words)
    [note] = pyarrow.parquet.read_schema(out).metadata.values()
    assert json.loads(note)["account"]["C"]["usable"] == 38
