"""At a site whose rows differ in their alleles, these rules find the rows that mean one variant.

Each takes the rows of such sites alone, which are few, with the site's number as `site`.
"""

import polars as pl

from replicability.genome._alleles import UNKNOWN, Authority, swapped_where
from replicability.genome._estimates import code
from replicability.genome._strands import complement

c = pl.col
_PAIR = ("site", "first", "second", "name")
_IS_INDEL = (c("first").str.len_bytes() != c("second").str.len_bytes()) & (c("first") != UNKNOWN)


def complete_alleles(rows: pl.DataFrame) -> pl.DataFrame:
    """PLINK 1.9 names the effect allele alone. Other rows may show what the other one is."""
    is_half = (c("first") == UNKNOWN) & (c("second") != UNKNOWN)
    halves = rows.filter(is_half)
    if halves.is_empty():
        return rows
    known = pl.concat([rows.filter(c("first") != UNKNOWN).select(_PAIR), _implied_pairs(rows)])
    known = pl.concat([known.with_columns(is_complement=False), _complements(known)])
    known = known.rename({"first": "own_first", "second": "own_second", "name": "own_name"})
    fits = (
        halves.select("row", "site", "second", "name")
        .join(known, on="site")
        .filter((c("second") == c("own_first")) | (c("second") == c("own_second")))
        .with_columns(same_name=(c("name") == c("own_name")).fill_null(False))
        .filter(c("same_name") | ~c("is_complement"))
        .filter(c("same_name") == c("same_name").max().over("row"))
        .with_columns(alleles=pl.concat_list("own_first", "own_second").list.sort().list.join("/"))
        .filter(c("alleles").n_unique().over("row") == 1)
        .sort("own_first")
        .unique("row", keep="first")
        .select("row", "own_first", "own_second")
    )
    rows = rows.join(fits, on="row", how="left", maintain_order="left")
    counts_first = (c("second") == c("own_first")).fill_null(False)
    partner = pl.when(counts_first).then("own_second").otherwise("own_first")
    rows = swapped_where(rows.with_columns(first=pl.coalesce(partner, "first")), counts_first)
    return rows.drop("own_first", "own_second")


def _complements(pairs: pl.DataFrame) -> pl.DataFrame:
    """A row of the same name may be on the other strand. Complementing reverses the order."""
    other = pairs.with_columns(
        first=complement("second"), second=complement("first"), is_complement=True
    )
    return other.drop_nulls()


def _implied_pairs(rows: pl.DataFrame) -> pl.DataFrame:
    """Where no row has both alleles, two effect alleles of one variant are its two alleles."""
    sites = rows.group_by("site").agg(
        first=c("second").min(),
        second=c("second").max(),
        name=c("name").min(),
        is_one_variant=(c("first") == UNKNOWN).all()
        & (c("second").n_unique() == 2)
        & (c("name").drop_nulls().n_unique() <= 1)
        & (c("study").n_unique() == pl.len()),
    )
    return sites.filter("is_one_variant", c("first") != UNKNOWN).select(_PAIR)


def match_indels(rows: pl.DataFrame) -> pl.DataFrame:
    """A/AT and AT/A are one variant if they share a name and one does not state its reference.

    Where other rows show that both exist, a row with neither a reference nor a telling name could
    be either, and is left out.
    """
    is_deletion = c("first").str.len_bytes() > c("second").str.len_bytes()
    indels = rows.filter(_IS_INDEL).with_columns(
        is_deletion=is_deletion,
        pair=pl.when(is_deletion)
        .then(c("second") + "/" + c("first"))
        .otherwise(c("first") + "/" + c("second")),
    )
    pair, named = ["site", "pair"], ["site", "pair", "name"]
    indels = indels.filter(c("is_deletion").n_unique().over(pair) == 2)
    if indels.is_empty():
        return rows
    is_stated = c("authority") == Authority.REFERENCE
    indels = indels.with_columns(
        study_has_both=c("is_deletion").n_unique().over(*pair, "study") == 2,
        both_stated=c("is_deletion").filter(is_stated).n_unique().over(pair) == 2,
        name_is_of_both=(c("is_deletion").n_unique().over(*named, "study") == 2)
        | (c("is_deletion").filter(is_stated).n_unique().over(named) == 2),
    )
    # The row with most authority leads, and ties go to the insertion, whatever the studies' order.
    leader = c("is_deletion").sort_by("authority", "is_deletion", descending=[True, False]).first()
    has_namesake = c("name").is_not_null() & (c("study").n_unique().over(named) > 1)
    is_decided = has_namesake & ~c("name_is_of_both").any().over(named)
    both_exist = (c("study_has_both") | c("both_stated")).any().over(pair)
    verdicts = indels.select(
        "row",
        swap_indel=~is_stated & is_decided & (c("is_deletion") != leader.over(named)),
        is_ambiguous=~is_stated & ~is_decided & both_exist & ~c("study_has_both"),
        is_unmatched=~is_decided & ~both_exist,
    )
    rows = rows.drop("is_unmatched").join(verdicts, on="row", how="left", maintain_order="left")
    return (
        swapped_where(rows, c("swap_indel"))
        .with_columns(
            reason=pl.when(c("is_ambiguous") & (c("reason") == 0))
            .then(code("ambiguous indel"))
            .otherwise("reason"),
            is_unmatched=c("is_unmatched").fill_null(False),
        )
        .drop("swap_indel", "is_ambiguous")
    )
