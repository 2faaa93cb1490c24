"""The association formats. Adding one is adding a row to `FORMATS`."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from replicability._utils.errors import InputError
from replicability._utils.messages import listing

NUMERIC_ROLES = ("estimate", "ratio", "se", "frequency", "p")


@dataclass(frozen=True)
class Format:
    """`columns` maps a role to the names that it may have, first choice first.

    The roles: `trait`; `id`, which may spell chromosome_position_ref_alt; `chromosome`, `position`;
    the alleles `effect`, `other`, `ref`, `alt`, of which ALT has the effect unless `effect` is
    there; `estimate` or `ratio`, with `se` on the log scale; `frequency`, of either allele; `p`;
    `test`, which must be ADD; and `failure`, which must be empty.
    """

    name: str
    signature: str
    columns: dict[str, str] = field(default_factory=dict)
    build: str | None = None


def _row(name: str, signature: str, build: str | None = None, **columns: str) -> Format:
    return Format(name, signature, columns, build)


_SLOPE = {"id": "variant_id", "estimate": "slope", "se": "slope_se", "frequency": "af maf"}
FORMATS = (
    _row("tensorQTL", "phenotype_id variant_id", trait="phenotype_id", **_SLOPE),
    _row("GTEx", "gene_id variant_id slope", trait="gene_id", **_SLOPE),
    _row(
        "eQTL Catalogue",
        "molecular_trait_id variant",
        "38",
        trait="molecular_trait_id",
        id="variant",
        chromosome="chromosome",
        position="position",
        ref="ref",
        alt="alt",
        estimate="beta",
        se="se",
        frequency="maf",
    ),
    _row(
        "GWAS-SSF",
        "base_pair_location effect_allele other_allele",
        id="variant_id rsid",
        chromosome="chromosome",
        position="base_pair_location",
        effect="effect_allele",
        other="other_allele",
        estimate="beta",
        ratio="odds_ratio hazard_ratio",
        se="standard_error",
        frequency="effect_allele_frequency",
        p="p_value",
    ),
    _row(
        "PLINK 2",
        "#chrom pos ref alt a1",
        id="id",
        chromosome="#chrom",
        position="pos",
        ref="ref",
        alt="alt",
        effect="a1",
        other="omitted",
        estimate="beta",
        ratio="or",
        se="se log(or)_se",
        frequency="a1_freq",
        test="test",
        failure="errcode",
    ),
    _row(
        "REGENIE",
        "chrom genpos allele0 allele1",
        id="id",
        chromosome="chrom",
        position="genpos",
        effect="allele1",
        other="allele0",
        estimate="beta",
        se="se",
        frequency="a1freq",
        test="test",
        failure="extra",
    ),
    _row(
        "METAL",
        "markername allele1 allele2",
        id="markername",
        effect="allele1",
        other="allele2",
        estimate="effect",
        se="stderr",
        frequency="freq1",
    ),
)


def recognise(header: Sequence[str], path: Path) -> tuple[Format, dict[str, str]]:
    """The format, and the file's column for each role that it has."""
    own = {name.strip().casefold(): name for name in header}
    found = next((f for f in FORMATS if all(name in own for name in f.signature.split())), None)
    if found is None:
        raise InputError(
            f"{path} is none of {listing(f.name for f in FORMATS)}: its columns are "
            f"{listing(header)}. Give other data as one long table, with --se."
        )
    columns = {
        role: own[present[0]]
        for role, names in found.columns.items()
        if (present := [name for name in names.split() if name in own])
    }
    if "se" not in columns or not {"estimate", "ratio"} & set(columns):
        raise InputError(
            f"{path} is {found.name} output without an effect size "
            f"({found.columns['estimate']}) and "
            f"its standard error ({found.columns['se']}). Rerun the tool so that it writes both."
        )
    return found, columns
