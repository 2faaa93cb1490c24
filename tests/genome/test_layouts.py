"""One set of results gives the same answer in every tool's layout."""

import numpy as np
import pandas as pd
import pytest
from replicability import BatchReplicabilityEstimator
from replicability.genome import StudyFiles, score_to_parts
from replicability.genome import _runs as runs
from replicability.genome._formats import FORMATS
from replicability.genome._layouts import recognise
from scipy import stats

GENE = "ENSG1"
VARIANTS = 150

# A heading takes the column after its `=`. The alleles a1 and a2 are in a random order, which
# b, z, f and the odds ratio follow; the columns that end in _alt count ALT.
POSITIONED = {
    "tensorQTL": "phenotype_id=gene variant_id=id af=f_alt slope=b_alt slope_se=se",
    "tensorQTL/trans": "variant_id=id phenotype_id=gene pval=p b=b_alt b_se=se af=f_alt",
    "GTEx": "gene_id=gene variant_id=id maf=maf slope=b_alt slope_se=se",
    "eQTL Catalogue": "molecular_trait_id=gene chromosome=chr position=pos ref=ref alt=alt "
    "variant=id maf=maf beta=b_alt se=se rsid=rs",
    "MatrixEQTL": "SNP=id gene=gene beta=b_alt t-stat=z_alt p-value=p FDR=p",
    "MatrixEQTL/R": "snps=id gene=gene statistic=z_alt pvalue=p FDR=p beta=b_alt",
    "QTLtools": "phe_id=gene phe_chr=chr phe_from=pos phe_to=pos phe_strd=plus n_var_in_cis=n "
    "dist_phe_var=n var_id=id var_chr=chr var_from=pos var_to=pos nom_pval=p r_squared=f "
    "slope=b_alt slope_se=se best_hit=one",
    "QTLtools/p": "phe_id=gene phe_chr=chr phe_from=pos phe_to=pos phe_strd=plus n_var_in_cis=n "
    "dist_phe_var=n var_id=id var_chr=chr var_from=pos var_to=pos nom_pval=p slope=b_alt "
    "best_hit=one",
    "GWAS Catalog, harmonised": "hm_variant_id=id hm_rsid=rs hm_chrom=chr hm_pos=pos "
    "hm_other_allele=ref hm_effect_allele=alt hm_beta=b_alt hm_odds_ratio=na chromosome=chr "
    "base_pair_location=n effect_allele=a2 other_allele=a1 beta=b standard_error=se",
    "GWAS-SSF": "chromosome=chr base_pair_location=pos effect_allele=a1 other_allele=a2 beta=b "
    "standard_error=se effect_allele_frequency=f p_value=p rsid=rs ref_allele=which",
    "GWAS-SSF/interval": "chromosome=chr base_pair_location=pos effect_allele=a1 other_allele=a2 "
    "beta=na odds_ratio=odds standard_error=na ci_lower=low ci_upper=high variant_id=id",
    "GWAS-SSF/log p": "chromosome=chr base_pair_location=pos effect_allele=a1 other_allele=a2 "
    "hazard_ratio=odds standard_error=na neg_log_10_p_value=log_p",
    "PLINK 2": "#CHROM=chr POS=pos ID=rs REF=ref ALT=alt PROVISIONAL_REF?=no A1=a1 OMITTED=a2 "
    "A1_FREQ=f TEST=add OBS_CT=n BETA=b SE=se T_STAT=z P=p ERRCODE=dot",
    "PLINK 1.9": "CHR=chr SNP=rs BP=pos A1=a1 TEST=add NMISS=n BETA=b STAT=z P=p",
    "PLINK 1.9/assoc": "CHR=chr SNP=rs BP=pos A1=a1 F_A=f F_U=f A2=a2 CHISQ=chisq P=p OR=odds",
    "BOLT-LMM": "SNP=rs CHR=chr BP=pos GENPOS=f ALLELE1=a1 ALLELE0=a2 A1FREQ=f F_MISS=f BETA=b "
    "SE=se P_BOLT_LMM_INF=p",
    "REGENIE": "CHROM=chr GENPOS=pos ID=rs ALLELE0=a2 ALLELE1=a1 A1FREQ=f N=n TEST=add BETA=b "
    "SE=se CHISQ=chisq LOG10P=log_p EXTRA=na",
    "SAIGE": "CHR=chr POS=pos MarkerID=rs Allele1=a2 Allele2=a1 AC_Allele2=n AF_Allele2=f BETA=b "
    "SE=se Tstat=n var=n p.value=p N=n",
    "fastGWA": "CHR=chr SNP=rs POS=pos A1=a1 A2=a2 N=n AF1=f T=n SE_T=n BETA=b SE=se P=p "
    "CONVERGE=one",
    "FinnGen": "#chrom=chr pos=pos ref=ref alt=alt rsids=rs pval=p mlogp=log_p beta=b_alt "
    "sebeta=se af_alt=f_alt",
    "Pan-UKB": "chr=chr pos=pos ref=ref alt=alt beta_meta=n se_meta=n af_{study}=f_alt "
    "beta_{study}=b_alt se_{study}=se low_confidence_{study}=false",
    "METAL": "Chromosome=chr Position=pos MarkerName=rs Allele1=small1 Allele2=small2 Freq1=f "
    "Effect=b StdErr=se P-value=p",
    "COJO/cma": "Chr=chr SNP=rs bp=pos refA=a1 freq=f b=b se=se p=p n=n bC=n bC_se=n",
}
NAMED = {
    "COJO": "SNP=rs A1=a1 A2=a2 freq=f b=b se=se p=p N=n",
    "METAL/rs": "MarkerName=rs Allele1=small1 Allele2=small2 Freq1=f Effect=b StdErr=se",
}
GENES = {
    "DESeq2": "=rs baseMean=n log2FoldChange=b_alt lfcSE=se stat=z_alt pvalue=p padj=p",
    "DESeq2/no stat": "=rs baseMean=n log2FoldChange=b_alt lfcSE=se pvalue=p padj=p",
    "limma": "=rs logFC=b_alt AveExpr=n t=z_alt P.Value=p adj.P.Val=p B=n",
    "edgeR": "=rs logFC=b_alt logCPM=n F=chisq PValue=p FDR=p",
    "edgeR/exact": "genes=rs logFC=b_alt logCPM=n PValue=p FDR=p",
}
OTHERS = {
    "LDSC": "SNP=rs A1=a1 A2=a2 Z=z N=n",
    "unknown": "kr=chr wo=pos with=a1 without=a2 size=b t=z lo=b_low hi=b_high pv=p",
}
LAYOUTS = POSITIONED | NAMED | GENES | OTHERS


@pytest.fixture(scope="module")
def results(shared):
    table = pd.read_csv(shared / "data" / "geuvadis_chr22_sumstats.csv.gz")
    table = table[table.gene == table.groupby("variant").gene.transform("first")]
    # An error cannot be recovered from the z or p of an estimate of 0.
    table = table[(table.estimate.abs() > 0).groupby(table.variant).transform("all")]
    chosen = table.variant.drop_duplicates().sample(VARIANTS, random_state=0)
    table = table[table.variant.isin(chosen)].sample(frac=1, random_state=0)
    _, pos, ref, alt = (part for _, part in table.variant.str.split("_", expand=True).items())
    swap = np.random.default_rng(0).random(len(table)) < 0.5
    b, se = np.where(swap, -table.estimate, table.estimate), table.se
    a1, a2, p = ref.where(swap, alt), alt.where(swap, ref), 2 * stats.norm.sf(abs(b / se))
    low, high = stats.norm.interval(0.95, b, se)
    columns = {"id": table.variant, "rs": "rs" + pos, "pos": pos, "ref": ref, "alt": alt}
    columns |= {"a1": a1, "a2": a2, "small1": a1.str.lower(), "small2": a2.str.lower()}
    columns |= {"b": b, "z": b / se, "b_alt": table.estimate, "z_alt": table.estimate / se}
    columns |= {"p": p, "log_p": -np.log10(p), "chisq": (b / se) ** 2, "odds": np.exp(b)}
    columns |= {"low": np.exp(low), "high": np.exp(high), "b_low": low, "b_high": high}
    columns |= {"f": np.where(swap, 1 - table.af, table.af), "f_alt": table.af}
    columns |= {"maf": np.minimum(table.af, 1 - table.af), "which": np.where(swap, "EA", "OA")}
    fixed = {"gene": GENE, "chr": 22, "add": "ADD", "na": "NA", "dot": ".", "no": "N"}
    return table.assign(**columns, **fixed, plus="+", one=1, false="false", swap=swap)


def write(results, folder, layouts):
    """The studies take the layouts in turn."""
    files = {}
    for number, (study, rows) in enumerate(results.groupby("population")):
        layout = layouts[number % len(layouts)]
        headings = dict(word.split("=") for word in LAYOUTS[layout].format(study=study).split())
        table = pd.DataFrame({heading: rows[column] for heading, column in headings.items()})
        files[study] = path = folder / f"{study}.txt"
        if layout.startswith("PLINK 1.9"):
            path.write_text(table.to_string(index=False, float_format=str) + "\n")
        elif layout.startswith(("QTLtools", "REGENIE")):
            table.to_csv(path, sep=" ", index=False, header=layout == "REGENIE")
        else:
            table.to_csv(path, sep="," if layout in GENES else "\t", index=False)
    return files


def estimator(**settings):
    return BatchReplicabilityEstimator(0.1, analysis="independent", random_state=0, **settings)


@pytest.fixture(scope="module")
def expected(results):
    """The long table needs no alleles aligned."""
    batch = estimator(triplet="rs", study="population", outcome="estimate", se="se")
    return batch.fit_transform(results).join(results.groupby("rs")[["alt"]].first())


def assert_same(found, expected):
    found = found.reset_index()
    names = found.get("variant", found.get("phenotype"))
    found.index = "rs" + names.str.extract(r"(\d{6,})", expand=False)
    found = found.loc[expected.index]
    assert len(names) == len(expected) == VARIANTS
    assert (found.n_studies == 4).all()
    is_turned = found.get("effect_allele", expected.alt) != expected.alt
    np.testing.assert_allclose(found.pos.where(~is_turned, found.neg), expected.pos, atol=1e-9)
    np.testing.assert_allclose(found.directional, expected.directional, atol=1e-9)
    return is_turned.any()


def test_every_format_is_tried(results):
    headers = (
        [word.split("=")[0].format(study="CEU") for word in words.split()]
        for words in LAYOUTS.values()
    )
    found = dict(zip(LAYOUTS, (recognise(header, "CEU") for header in headers), strict=True))
    assert found.pop("unknown") is None
    assert all(kind.name == name.split("/")[0] for name, kind in found.items())
    assert all(kind in found.values() for kind in FORMATS)


@pytest.mark.parametrize("layout", [*POSITIONED, *NAMED, *GENES])
@pytest.mark.one_case_in(3)
def test_each_layout_in_memory(results, expected, tmp_path, layout):
    files = StudyFiles(write(results, tmp_path, [layout]))
    is_turned = assert_same(estimator().fit_transform(files), expected)
    states_reference = any(f"={name} " in LAYOUTS[layout] + " " for name in ("id", "ref", "which"))
    assert not (states_reference and is_turned)


# Pan-UKB is on another build than the three formats that are on build 38.
IN_TURN = [name for name in POSITIONED if name != "Pan-UKB"]
MIXTURES = [IN_TURN[start::6] for start in range(6)]
MIXTURES += [["Pan-UKB", "PLINK 1.9"], ["FinnGen", "PLINK 1.9", *NAMED], list(GENES)]
MIXTURES += [[layout] for layout in (*POSITIONED, *NAMED, *GENES)]
QUICK = [MIXTURES[0], ["FinnGen", "PLINK 1.9", *NAMED]]


@pytest.mark.parametrize(
    "layouts",
    [one if one in QUICK else pytest.param(one, marks=pytest.mark.slow) for one in MIXTURES],
    ids="+".join,
)
def test_layouts_in_memory_and_streamed(results, expected, tmp_path, monkeypatch, layouts):
    monkeypatch.setattr(runs, "BUCKET_ROWS", 300)
    phenotype = None if layouts[0] in GENES else GENE
    files = StudyFiles(write(results, tmp_path, layouts), phenotype=phenotype)
    reduced = estimator().reduce(files)
    assert_same(estimator().fit_transform(reduced), expected)
    summary = score_to_parts(estimator(), files, tmp_path / "out")
    assert len(list((tmp_path / "out").glob("part-*"))) > 1
    assert_same(pd.read_parquet(tmp_path / "out"), expected)
    assert summary["account"] == reduced.account().to_json()
    assert {line["joined"] for line in summary["account"].values()} == {VARIANTS}


def test_turned_rows_are_counted_by_study(results, tmp_path):
    account = estimator().reduce(StudyFiles(write(results, tmp_path, ["PLINK 2"]))).account()
    turned = {study: line.turned for study, line in account.lines.items()}
    assert turned == results.groupby("population").swap.sum().to_dict()


@pytest.mark.parametrize(
    "error",
    [
        pytest.param("z=t", marks=pytest.mark.slow),
        pytest.param("p=pv", marks=pytest.mark.slow),
        "lower=lo upper=hi",
    ],
)
def test_columns_can_be_named(command, results, expected, tmp_path, error):
    files = write(results, tmp_path, ["unknown", "PLINK 2"])
    words = [f"{study}={path}" for study, path in files.items()]
    words += ["--eps", 0.1, "--analysis", "independent", "--out", tmp_path / "out.csv"]
    assert "--columns" in command("batch", *words, code=2)
    named = "chromosome=kr position=wo effect_allele=with other_allele=without estimate=size"
    own = [f"{study}:{word}" for study in ("CEU", "GBR") for word in error.split()]
    printed = command("batch", *words, "--columns", *named.split(), *own)
    assert "CEU: 150 read, 150 usable, 150 joined" in printed
    assert not assert_same(pd.read_csv(tmp_path / "out.csv"), expected)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ({"effect": "with"}, "cannot have the role 'effect'"),
        ({"estimate": "sise"}, "no column 'sise'. Did you mean 'size'"),
        ({"YRI": {"se": "t"}}, "study 'YRI'"),
        ({"id": "wo", "estimate": "size"}, "lacks the effect's error"),
        ({"id": "wo", "p": "pv"}, "lacks an effect size"),
        ({"estimate": "size", "z": "t"}, "lacks a name for its rows"),
    ],
)
def test_wrong_names_are_explained(results, tmp_path, names, message):
    with pytest.raises(ValueError, match=message):
        estimator().reduce(StudyFiles(write(results, tmp_path, ["unknown"]), column_names=names))


def test_z_alone_states_its_unit(command, results, tmp_path):
    def sizes(files, **settings):
        reduced = estimator().reduce(StudyFiles(files, **settings))
        return np.sort(abs(reduced.studies.estimate)), reduced.unit

    files, z = write(results, tmp_path, ["LDSC"]), results.z.abs()
    found, unit = sizes(files)
    np.testing.assert_allclose(found, np.sort(z / np.sqrt(results.n)))
    words = [f"{study}={path}" for study, path in files.items()]
    assert unit in command("batch", *words, "--eps", 0.1, "--out", tmp_path / "out.csv")
    assert "SDs of the phenotype" in unit
    found, unit = sizes(files, column_names={"n": ""})
    np.testing.assert_allclose(found, np.sort(z))
    assert "standard errors" in unit

    files = write(results, tmp_path, ["LDSC", "PLINK 2", "BOLT-LMM", "COJO"])
    with pytest.raises(ValueError, match="--z-scores"):
        sizes(files)
    with pytest.raises(ValueError, match="GBR:n=NUMBER"):
        sizes(files, z_scores=True)
    n = results.n[results.population == "GBR"].iloc[0]
    found, _ = sizes(files, z_scores=True, column_names={"GBR": {"n": n}})
    np.testing.assert_allclose(found, np.sort(z / np.sqrt(results.n)))


def test_one_file_of_pan_ukb_holds_several_studies(tmp_path):
    path = tmp_path / "pan.tsv"
    path.write_text(
        "chr pos ref alt beta_AFR se_AFR low_confidence_AFR beta_EUR se_EUR low_confidence_EUR\n"
        "1 5 A G 0.1 1 false 0.2 1 false\n1 6 A G 9 1 true 0.3 1 false\n"
    )
    studies = estimator().reduce(StudyFiles({"AFR": path, "EUR": path})).studies
    np.testing.assert_equal(studies.by_label(studies.estimate), [[0.1, 0.2], [np.nan, 0.3]])
    with pytest.raises(ValueError, match="results of 'AFR', 'EUR'"):
        estimator().reduce(StudyFiles({"UKB": path}))


def test_row_numbers_are_no_gene_names(results, tmp_path):
    numbered = results.assign(rs=results.groupby("population").cumcount() + 1)
    for rows in numbered, numbered.sample(frac=0.6, random_state=0):
        with pytest.raises(ValueError, match="numbered, not named"):
            estimator().reduce(StudyFiles(write(rows, tmp_path, ["limma"])))
    for rows, layout in (numbered, "edgeR/exact"), (results.assign(rs=results.pos), "limma"):
        reduced = estimator().reduce(StudyFiles(write(rows, tmp_path, [layout])))
        assert len(reduced.studies.triplets) == VARIANTS


def test_real_harmonised_file_loses_only_its_unharmonised_rows(shared):
    path = shared / "data" / "more" / "formats" / "gwas_catalog_legacy_GCST006090.h.tsv.gz"
    table = pd.read_csv(path, sep="\t").dropna(subset="hm_beta")
    reduced = estimator().reduce(StudyFiles({"a": path}))
    line = reduced.account().lines["a"]
    assert (line.read, line.usable) == (999, len(table))
    found = dict(zip(reduced.studies.triplets, reduced.studies.estimate, strict=True))
    assert [found["chr" + name] for name in table.hm_variant_id] == table.hm_beta.tolist()
