import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed
from pgenlib import PgenWriter
from replicability import BatchReplicabilityEstimator, Matrices, Priors
from replicability.genome import StudyFiles, WideFiles, read_individuals

POPULATIONS = ("CEU", "FIN", "GBR", "TSI")
BATCH = BatchReplicabilityEstimator(0.1, priors=Priors(), random_state=0)


def estimates(source):
    """A row for each study of each triplet, and the counts."""
    reduced = BATCH.reduce(source)
    s = reduced.studies
    table = s.triplets[s.triplet].to_frame(index=False)
    return table.assign(study=s.labels[s.study], estimate=s.estimate, se=s.se), reduced.counts


def saved(folder, **texts):
    for name, text in texts.items():
        (folder / name).write_text(text.replace("|", "\n").replace(",", "\t") + "\n")
    return {name: folder / name for name in texts}


@pytest.mark.parametrize(
    "pattern", ["plink2_{}.expr.glm.linear", "tensorqtl_{}.cis_qtl_pairs.chr22.parquet"]
)
def test_real_files_equal_least_squares(shared, pattern):
    files = {name: shared / "data" / "formats" / pattern.format(name) for name in POPULATIONS}
    source = StudyFiles(files, phenotype="ENSG00000184674.8")
    truth = pd.read_csv(shared / "data" / "geuvadis_chr22_sumstats.csv.gz")
    keys = {
        "left_on": ["phenotype", "variant", "study"],
        "right_on": ["gene", "variant", "population"],
    }
    both = estimates(source)[0].merge(truth, **keys)
    assert len(both) > 40
    np.testing.assert_allclose(
        both[["estimate_x", "se_x"]], both[["estimate_y", "se_y"]], atol=6e-5
    )
    backwards = StudyFiles(dict(reversed(files.items())), phenotype=source.phenotype)
    pd.testing.assert_frame_equal(
        BATCH.fit_transform(backwards), BATCH.fit_transform(source), check_exact=True
    )


def test_variants_whose_a1_differs_match_tensorqtl(shared):
    folder = shared / "data" / "formats"
    plink = {name: folder / f"plink2_{name}.expr.glm.linear" for name in POPULATIONS}
    tensor = {
        name: folder / f"tensorqtl_{name}.cis_qtl_pairs.chr22.parquet" for name in POPULATIONS
    }
    a1 = (
        pd.concat(pd.read_csv(path, sep="\t") for path in plink.values()).groupby("ID").A1.nunique()
    )
    ours, theirs = (
        estimates(StudyFiles(f, phenotype="ENSG00000184674.8"))[0] for f in (plink, tensor)
    )
    both = ours.merge(theirs, on=["phenotype", "variant", "study"])
    assert both.variant.isin(a1.index[a1 > 1]).sum() == 16
    np.testing.assert_allclose(both.estimate_x, both.estimate_y, atol=6e-5)


def test_every_other_real_file_loads(shared):
    folder = shared / "data" / "formats"
    table, counts = estimates(
        StudyFiles({i: folder / f"gtex_allpairs_tissue{i}.txt.gz" for i in (1, 2)})
    )
    assert (table.groupby(["phenotype", "variant"]).size() == 2).sum() == 7152
    assert table[table.study == "1"].se.isna().sum() == 474
    table, counts = estimates(StudyFiles({"a": folder / "eqtl_catalogue_FUSION_muscle.tsv"}))
    assert (len(table), counts["repeated rows collapsed"]) == (490, 10)
    table, _ = estimates(StudyFiles({"a": folder / "gwas_ssf_GCST90293086.h.tsv.gz"}))
    assert table.set_index("variant").estimate["chr1_1026830_A_G"] == 0.0337379


SSF = "chromosome,base_pair_location,effect_allele,other_allele,odds_ratio,standard_error"
SSF += ",effect_allele_frequency,p_value"
PLINK = "#CHROM,POS,ID,REF,ALT,A1,A1_FREQ,TEST,BETA,SE,ERRCODE"
TENSOR = "phenotype_id,variant_id,af,slope,slope_se"


def test_formats_meet_on_one_effect_allele(tmp_path):
    files = saved(
        tmp_path,
        plink=f"{PLINK}|X,5,rs1,T,C,T,0.2,ADD,-0.1,1,.|X,5,rs1,T,C,T,0.2,age,9,1,."
        "|1,7,.,A,AT,A,0.3,ADD,0.7,1,."
        "|1,9,.,A,G,G,0.3,ADD,3,1,UNFINISHED|1,11,.,A,G,G,0.001,ADD,3,1,.",
        ssf=f"{SSF}|23,5,T,C,{np.exp(-0.2)},1,0.2,#NA|1,7,A,AT,2,1,0.3,NA",
        metal="MarkerName,Allele1,Allele2,Freq1,Effect,StdErr|X:5,c,t,0.8,0.3,1|1:9,a,g,0.5,1,0.0000",
    )
    files["regenie"] = tmp_path / "regenie"
    files["regenie"].write_text(
        "CHROM GENPOS ID ALLELE0 ALLELE1 A1FREQ TEST BETA SE EXTRA\n23 5 rs1 C T 0.2 ADD -0.4 "
        "1 NA\n"
    )
    table, counts = estimates(StudyFiles(files, min_maf=0.01))
    assert table.set_index(["variant", "study"]).estimate.to_dict() == pytest.approx(
        {
            ("chrX_5_T_C", name): value
            for name, value in zip(files, (0.1, 0.2, 0.3, 0.4), strict=True)
        }
        # The two indels may be an insertion and a deletion, so they are not joined.
        | {("chr1_7_A_AT", "plink"): -0.7, ("chr1_7_AT_A", "ssf"): np.log(2)}
        | {("chr1_9_A_G", "plink"): np.nan, ("chr1_9_A_G", "metal"): np.nan},
        nan_ok=True,
    )
    expected = {"rows read": 10, "rows of covariates or other tests": 1, "failed tests": 2}
    assert counts.items() >= (expected | {"rows below the minor-allele floor": 1}).items()
    assert BATCH.fit_transform(StudyFiles(files)).effect_allele["chrX_5_T_C"] == "C"


def test_versions_of_gene_ids_can_be_stripped(tmp_path):
    files = saved(tmp_path, a=f"{TENSOR}|G1.5,rs1,0.2,1,1", b=f"{TENSOR}|G1,rs1,0.2,2,1")
    assert list(estimates(StudyFiles(files, strip_versions=True))[0].phenotype) == ["G1", "G1"]


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (f"{TENSOR}|g,chr1_5_A_G_b37,0.2,1,1", "build 37"),
        (
            f"{TENSOR}|g,chr1_5_A_G,0.2,1,1|g,chr1_5_A_G,0.2,2,1",
            "Study 'b' has rows with different numbers",
        ),
        (f"{TENSOR}|g,chr1_5_A_G,0.2,high,1", "cannot be read.*high"),
        (
            "MarkerName,Allele1,Allele2,Weight,Zscore|1:5,a,g,10,2",
            "METAL output without an effect size",
        ),
        (f"{PLINK}|1,5,.,A,G,G,0.2,ADD,1,1,.", "--phenotype"),
        ("snp,b,se|rs1,1,1", "is none of 'tensorQTL'"),
        ("", "is none of"),
    ],
)
def test_bad_files_are_named(tmp_path, second, message):
    with pytest.raises(ValueError, match=message):
        estimates(StudyFiles(saved(tmp_path, a=f"{TENSOR}|g,chr1_5_A_G_b38,0.2,1,1", b=second)))


def test_error_on_the_ratios_own_scale_is_refused(tmp_path):
    rows = "".join(f"|1,{i},A,G,2,{2 * np.log(2) / 1.96},0.2,0.05" for i in range(6))
    with pytest.raises(ValueError, match="not of its log"):
        estimates(StudyFiles(saved(tmp_path, a=SSF + rows)))


def test_wide_matrices_are_matched_by_name(tmp_path):
    files = saved(
        tmp_path, b="id,NA,z|007,1,2|7,0,NA", v="id,z,NA|7,NA,1e12|007,4,9", short="id,z,NA|7,1,1"
    )
    table, _ = estimates(WideFiles(files["b"], files["v"], variance=True))
    assert table.dropna().sort_values("study").to_numpy().tolist() == [
        ["007", "NA", 1, 3],
        ["007", "z", 2, 2],
    ]
    with pytest.raises(ValueError, match=r"Row '007' .* exactly once"):
        estimates(WideFiles(files["b"], files["short"]))


@pytest.mark.parametrize("kind", ["bed", "pgen", "vcf", "dosage.vcf"])
def test_individual_formats_count_alt(command, tmp_path, kind):
    random, ids = np.random.default_rng(0), [f"{i:03}" for i in range(60)]
    calls = random.binomial(2, 0.4, (4, 60)).astype(float)
    calls[1, :3] = np.nan
    sites = pd.DataFrame(
        {"#CHROM": "22", "POS": [899, 901, 1100, 1102], "ID": list("abcd"), "REF": "A", "ALT": "G"}
    )
    path = tmp_path / f"g.{kind}"
    if kind == "bed":
        properties = {
            "iid": ids,
            "sid": sites.ID,
            "chromosome": sites["#CHROM"],
            "bp_position": sites.POS,
        }
        to_bed(path, calls.T, properties | {"allele_1": sites.ALT, "allele_2": sites.REF})
    elif kind == "pgen":
        with PgenWriter(bytes(path), 60, 4, False) as writer:
            writer.append_biallelic_batch(np.nan_to_num(calls, nan=-9).astype(np.int8))
        sites.to_csv(path.with_suffix(".pvar"), sep="\t", index=False)
        path.with_suffix(".psam").write_text("\n".join(["#IID", *ids]))
    else:
        spelled = (
            {0: "0/0", 1: "0|1", 2: "1/1"}
            if kind == "vcf"
            else {0: "0/0:0", 1: "0/0:1", 2: "0/0:2"}
        )
        cells = pd.DataFrame(calls, columns=ids).map(
            lambda call: spelled.get(call, "./1" if kind == "vcf" else "./.:.")
        )
        body = sites.assign(
            QUAL=".", FILTER=".", INFO=".", FORMAT="GT" if kind == "vcf" else "GT:DS"
        ).join(cells)
        fields = "".join(
            f'##FORMAT=<ID={n},Number=1,Type={t},Description="">\n'
            for n, t in [("GT", "String"), ("DS", "Float")]
        )
        path.write_text(
            "##fileformat=VCFv4.2\n##contig=<ID=22>\n" + fields + body.to_csv(sep="\t", index=False)
        )
    outcomes = pd.DataFrame(random.normal(size=(1, 60)), ["gene"], ids)
    bed = pd.DataFrame({"#chr": "chr22", "start": 1000, "end": 1001, "id": "gene"}, ["gene"]).join(
        outcomes.iloc[:, ::-1]
    )
    bed.to_csv(tmp_path / "y.bed.gz", sep="\t", index=False)
    study, age = (
        pd.Series(np.repeat(["NA", "EU"], 30), ids),
        pd.DataFrame(random.normal(size=(1, 60)), ["age"], ids),
    )
    study.to_csv(tmp_path / "samples.csv")
    age.to_csv(tmp_path / "covariates.txt", sep="\t")

    files = path, tmp_path / "y.bed.gz", tmp_path / "samples.csv"
    found = estimates(read_individuals(*files, covariates=tmp_path / "covariates.txt", window=100))[
        0
    ]
    pairs = pd.DataFrame({"phenotype": "gene", "variant": ["b", "c"]})
    expected = estimates(
        Matrices(pd.DataFrame(calls, list("abcd"), ids), outcomes, study, pairs, age)
    )[0]
    pd.testing.assert_frame_equal(found, expected)
    (tmp_path / "pairs.txt").write_text("variant gene\nd gene\n")
    options = [
        word
        for pair in zip(("--genotypes", "--phenotypes", "--samples"), files, strict=True)
        for word in pair
    ]
    command(
        "batch",
        *options,
        "--pairs",
        tmp_path / "pairs.txt",
        "--eps",
        0.1,
        "--learn",
        "none",
        "--out",
        tmp_path / "o.csv",
    )
    assert pd.read_csv(tmp_path / "o.csv")[["variant", "effect_allele"]].to_numpy().tolist() == [
        ["d", "G"]
    ]
