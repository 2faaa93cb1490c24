"""The tools' layouts. Adding one is adding a row to `FORMATS`."""

from dataclasses import dataclass
from enum import Flag, auto

TEXT_ROLES = {
    "phenotype": "the gene or trait",
    "id": "the variant's name, which may spell chromosome_position_ref_alt",
    "rsid": "its name in dbSNP",
    "chromosome": "its chromosome",
    "effect_allele": "the allele that the estimate counts",
    "other_allele": "the other one",
    "ref": "the reference allele",
    "alt": "the alternative allele, which the estimate counts unless there is an effect_allele",
    "which_ref": "EA or OA, for the allele that is the reference",
    "provisional_ref": "Y where ref is only a guess",
    "test": "ADD or ADD-CONDTL in the rows that count",
    "failure": "empty or false in the rows that count",
    "converged": "0 where the fit failed",
}
NUMERIC_ROLES = {
    "position": "the variant's position, from 1",
    "estimate": "the effect",
    "ratio": "an odds or hazard ratio",
    "se": "the standard error, of the log for a ratio",
    "z": "a z or t statistic",
    "chisq": "its square",
    "lower": "the lower end of a 95% interval",
    "upper": "its upper end",
    "log_p": "minus log10 of the two-sided p-value",
    "p": "the two-sided p-value",
    "r_squared": "the squared correlation that the p-value tests, which makes its error exact",
    "n": "the sample size",
    "frequency": "that of the effect allele",
    "maf": "that of the minor allele",
    "minor_count": "the number of minor alleles",
}
ROLES = TEXT_ROLES | NUMERIC_ROLES

STUDY = "{study}"
"""In a column's name, this stands for the study's label."""
FIRST_COLUMN = "{first}"
"""R writes its row names there, under any heading or none."""


class Quirk(Flag):
    """A tool's numbers may need one of these checks or corrections."""

    NONE = 0
    MAY_BE_SHRUNKEN = auto()
    MAY_BE_THRESHOLDED = auto()
    SMALL_SAMPLE_TESTS = auto()


@dataclass(frozen=True)
class Format:
    """A file has this format if it has every column of the `signature`, in any letter case."""

    name: str
    signature: str
    columns: dict[str, str]
    """Each role has the names that its column may have, first choice first."""
    build: str | None
    quirks: Quirk


def _row(
    name: str,
    signature: str,
    build: str | None = None,
    quirks: Quirk = Quirk.NONE,
    /,
    **columns: str,
) -> Format:
    return Format(name, signature, columns, build, quirks)


_GTEX = {
    "id": "variant_id",
    "estimate": "slope",
    "se": "slope_se",
    "frequency": "af",
    "maf": "maf",
    "minor_count": "ma_count",
}
_PLINK_1 = {
    "id": "snp",
    "chromosome": "chr",
    "position": "bp",
    "effect_allele": "a1",
    "other_allele": "a2",
    "estimate": "beta",
    "ratio": "or",
    "se": "se",
}
_GENE = f"gene_id geneid gene genes id {FIRST_COLUMN}"
_DESEQ2 = {"phenotype": _GENE, "estimate": "log2foldchange", "se": "lfcse"}

FORMATS = (
    _row(
        "tensorQTL",
        "phenotype_id variant_id",
        phenotype="phenotype_id",
        **_GTEX | {"estimate": "slope b", "se": "slope_se b_se"},
    ),
    _row("GTEx", "gene_id variant_id slope", phenotype="gene_id", **_GTEX),
    _row(
        "eQTL Catalogue",
        "molecular_trait_id variant",
        "38",
        phenotype="molecular_trait_id",
        id="variant",
        rsid="rsid",
        chromosome="chromosome",
        position="position",
        ref="ref",
        alt="alt",
        estimate="beta",
        se="se",
        maf="maf",
    ),
    _row(
        "MatrixEQTL",
        "snp gene beta t-stat",
        phenotype="gene",
        id="snp",
        estimate="beta",
        z="t-stat",
    ),
    _row(
        "MatrixEQTL",
        "snps gene beta statistic",
        phenotype="gene",
        id="snps",
        estimate="beta",
        z="statistic",
    ),
    _row(
        "QTLtools",
        "var_id var_chr var_from nom_pval",
        phenotype="phe_id #phe_id",
        id="var_id",
        chromosome="var_chr",
        position="var_from",
        estimate="slope",
        se="slope_se",
        p="nom_pval",
        r_squared="r_squared",
    ),
    _row(
        "GWAS Catalog, harmonised",
        "hm_chrom hm_pos hm_effect_allele hm_other_allele",
        "38",
        id="hm_variant_id",
        rsid="hm_rsid",
        chromosome="hm_chrom",
        position="hm_pos",
        effect_allele="hm_effect_allele",
        other_allele="hm_other_allele",
        estimate="hm_beta",
        ratio="hm_odds_ratio",
        se="standard_error",
        lower="hm_ci_lower",
        upper="hm_ci_upper",
        p="p_value",
        n="n",
        frequency="hm_effect_allele_frequency",
    ),
    _row(
        "GWAS-SSF",
        "base_pair_location effect_allele other_allele",
        id="variant_id rsid",
        rsid="rsid",
        chromosome="chromosome",
        position="base_pair_location",
        effect_allele="effect_allele",
        other_allele="other_allele",
        which_ref="ref_allele",
        estimate="beta",
        ratio="odds_ratio hazard_ratio",
        se="standard_error",
        z="z-score",
        lower="ci_lower",
        upper="ci_upper",
        log_p="neg_log_10_p_value",
        p="p_value",
        n="n",
        frequency="effect_allele_frequency",
    ),
    _row(
        "PLINK 2",
        "#chrom pos ref alt a1",
        id="id",
        chromosome="#chrom",
        position="pos",
        ref="ref",
        alt="alt",
        provisional_ref="provisional_ref?",
        effect_allele="a1",
        other_allele="omitted",
        estimate="beta",
        ratio="or",
        se="se log(or)_se",
        z="t_stat z_stat",
        n="obs_ct",
        frequency="a1_freq",
        test="test",
        failure="errcode",
    ),
    _row("PLINK 1.9", "chr snp bp a1 test nmiss", **_PLINK_1, z="stat", n="nmiss", test="test"),
    _row("PLINK 1.9", "chr snp bp a1 f_a f_u", **_PLINK_1, chisq="chisq", p="p"),
    _row(
        "BOLT-LMM",
        "snp chr bp allele1 allele0",
        id="snp",
        chromosome="chr",
        position="bp",
        effect_allele="allele1",
        other_allele="allele0",
        estimate="beta",
        se="se",
        frequency="a1freq",
    ),
    _row(
        "REGENIE",
        "chrom genpos allele0 allele1",
        id="id",
        chromosome="chrom",
        position="genpos",
        effect_allele="allele1",
        other_allele="allele0",
        estimate="beta",
        se="se",
        n="n",
        frequency="a1freq",
        test="test",
        failure="extra",
    ),
    _row(
        "SAIGE",
        "chr pos allele1 allele2 af_allele2",
        id="markerid snpid",
        rsid="rsid",
        chromosome="chr",
        position="pos",
        effect_allele="allele2",
        other_allele="allele1",
        estimate="beta",
        se="se",
        n="n",
        frequency="af_allele2",
    ),
    _row(
        "fastGWA",
        "chr snp pos a1 a2 af1",
        id="snp",
        chromosome="chr",
        position="pos",
        effect_allele="a1",
        other_allele="a2",
        estimate="beta",
        se="se",
        n="n",
        frequency="af1",
        converged="converge",
    ),
    _row(
        "FinnGen",
        "#chrom pos ref alt sebeta",
        "38",
        id="rsids",
        chromosome="#chrom",
        position="pos",
        ref="ref",
        alt="alt",
        estimate="beta",
        se="sebeta",
        frequency="af_alt",
    ),
    _row(
        "Pan-UKB",
        f"chr pos ref alt beta_{STUDY} se_{STUDY}",
        "37",
        chromosome="chr",
        position="pos",
        ref="ref",
        alt="alt",
        estimate=f"beta_{STUDY}",
        se=f"se_{STUDY}",
        frequency=f"af_{STUDY} af_controls_{STUDY}",
        failure=f"low_confidence_{STUDY}",
    ),
    _row(
        "METAL",
        "markername allele1 allele2",
        id="markername",
        chromosome="chromosome",
        position="position",
        effect_allele="allele1",
        other_allele="allele2",
        estimate="effect",
        se="stderr",
        z="zscore",
        n="n weight",
        frequency="freq1",
    ),
    _row(
        "COJO",
        "snp a1 a2 freq b se",
        id="snp",
        chromosome="chr",
        position="bp",
        effect_allele="a1",
        other_allele="a2",
        estimate="b",
        se="se",
        n="n",
        frequency="freq",
    ),
    _row(
        "COJO",
        "chr snp bp refa b se",
        id="snp",
        chromosome="chr",
        position="bp",
        effect_allele="refa",
        estimate="b",
        se="se",
        n="n",
        frequency="freq",
    ),
    _row(
        "LDSC",
        "snp a1 a2 z",
        id="snp",
        effect_allele="a1",
        other_allele="a2",
        estimate="beta",
        se="se",
        z="z",
        n="n",
        maf="frq",
    ),
    _row("DESeq2", "log2foldchange lfcse stat", None, Quirk.MAY_BE_SHRUNKEN, **_DESEQ2),
    # lfcShrink drops `stat`, and its p-values then show that the estimates are not their own.
    _row("DESeq2", "log2foldchange lfcse", None, Quirk.MAY_BE_SHRUNKEN, **_DESEQ2, p="pvalue"),
    _row(
        "limma",
        "logfc aveexpr t",
        None,
        Quirk.MAY_BE_THRESHOLDED | Quirk.SMALL_SAMPLE_TESTS,
        phenotype=_GENE,
        estimate="logfc",
        z="t",
        p="p.value",
    ),
    _row(
        "edgeR",
        "logfc logcpm pvalue",
        None,
        Quirk.SMALL_SAMPLE_TESTS,
        phenotype=_GENE,
        estimate="logfc",
        chisq="lr f",
        p="pvalue",
    ),
)

UNUSABLE = {
    "chr snp bp nmiss beta se r2": (
        "PLINK 1.9's .qassoc, which does not say which allele an effect counts. Rerun PLINK with "
        "--linear."
    ),
    "logfc unshrunk.logfc logcpm": (
        "from edgeR's glmTreat, whose p-values test against a fold change and give no standard "
        "error. Use glmQLFTest or glmLRT, and make that fold change the eps."
    ),
    "log2foldchange lfcse svalue": (
        "from DESeq2's lfcShrink, whose fold changes and errors have been shrunk already. Give the "
        "table of results()."
    ),
}
"""A file with such a signature is refused, unless the user names its columns."""
