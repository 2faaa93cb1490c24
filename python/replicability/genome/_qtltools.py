"""QTLtools' nominal pass writes no header, so the shape of its first row names the columns."""

import re
from collections.abc import Sequence

PLACE = ["phe_chr", "phe_from", "phe_to", "phe_strd"]
VARIANT = ["n_var_in_cis", "dist_phe_var", "var_id", "var_chr", "var_from", "var_to"]
STATISTICS = (
    ["nom_pval", "slope", "best_hit"],
    ["nom_pval", "r_squared", "slope", "best_hit"],
    ["nom_pval", "r_squared", "slope", "slope_se", "best_hit"],
)
"""These are of older versions, of newer ones, and of --std-err."""


def supplied_header(first_line: Sequence[str]) -> list[str] | None:
    """The result is None if the line is no such row."""
    if len(first_line) < 14 or first_line[4] not in ("+", "-"):
        return None
    for phenotype in _phenotype_columns(first_line):
        for statistics in STATISTICS:
            names = [*phenotype, *VARIANT, *statistics]
            if len(names) == len(first_line) and _fits(dict(zip(names, first_line, strict=True))):
                return names
    return None


def _phenotype_columns(row: Sequence[str]) -> list[list[str]]:
    """A row is of a phenotype, or has the columns of --grp-mean, --grp-pca1 or --grp-best."""
    alone = ["phe_id", *PLACE]
    is_share = re.fullmatch(r"0\.[0-9]+|1(\.0*)?", row[5]) is not None
    with_two = [*alone, "ve_by_pc1"] if is_share else ["grp_id", *PLACE, "phe_id"]
    return [alone, [*alone, "n_phe_in_grp"], [*with_two, "n_phe_in_grp"]]


def _fits(row: dict[str, str]) -> bool:
    positions = (row[name] for name in ("phe_from", "phe_to", "var_from", "var_to"))
    return row["var_chr"] == row["phe_chr"] and all(map(str.isdigit, positions))
