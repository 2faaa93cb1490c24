"""A study may report a variant on the other strand, as T/C for A/G.

The alleles show that, except at a palindromic variant (A/T or C/G), where it looks like a swap of
the alleles and would change the sign. So the other variants tell which studies are in doubt.
"""

from collections.abc import Sequence

import numpy as np
import polars as pl

from replicability.genome._alleles import swapped_where, turned_where
from replicability.genome._estimates import code

COMPLEMENTS = {"A": "T", "C": "G", "G": "C", "T": "A"}
STRAY_SHARE = 0.01
"""Two studies that differ in strand at no more of their variants than this have stray errors."""
TELLING_MAF = 0.4
"""A frequency that is nearer to a half does not tell which allele is which."""
c = pl.col


def complement(allele: str) -> pl.Expr:
    return c(allele).replace_strict(COMPLEMENTS, default=None)


def _is_snv() -> pl.Expr:
    return c("first").is_in(list(COMPLEMENTS)) & c("second").is_in(list(COMPLEMENTS))


def _with_strand(rows: pl.DataFrame) -> pl.DataFrame:
    """The SNVs that show their strand are A/C, A/G, and their complements G/T and C/T."""
    telling = rows.filter(_is_snv(), complement("first") != c("second"))
    has_a = c("first") == "A"
    return telling.with_columns(
        has_a=has_a, partner=pl.when(has_a).then("second").otherwise(complement("first"))
    )


def has_both_strands(rows: pl.DataFrame) -> bool:
    strands = _with_strand(rows).group_by("site", "partner").agg(c("has_a").n_unique())
    return bool((strands["has_a"] == 2).any())


def doubtful_studies(rows: pl.DataFrame, studies: int) -> list[int]:
    """The result lists the studies outside a large set that agree with each other in strand."""
    telling = _with_strand(rows).with_columns(variant=pl.struct("site", "partner").rank("dense"))
    strand = np.zeros((telling["variant"].n_unique(), studies), np.float32)
    place = telling["variant"].to_numpy() - 1, telling["study"].to_numpy()
    strand[place] = np.where(telling["has_a"].to_numpy(), 1, -1)
    shared = abs(strand).T @ abs(strand)
    opposed = (shared - strand.T @ strand) / 2
    differ = opposed > STRAY_SHARE * shared
    authority = np.zeros(studies)
    np.maximum.at(authority, place[1], telling["authority"].to_numpy())
    trusted: list[int] = []
    for study in np.lexsort([differ.sum(axis=1), -authority]).tolist():
        if not differ[study, trusted].any():
            trusted.append(study)
    return sorted(set(range(studies)) - set(trusted))


def align_strands(rows: pl.DataFrame, doubtful: Sequence[int]) -> pl.DataFrame:
    """A variant that is reported on both strands goes to that of its most trusted row."""
    variant = ["site", "partner"]
    telling = _with_strand(rows).with_columns(is_doubtful=c("study").is_in(doubtful))
    # A study that has both A/G and C/T at a site has two variants there.
    telling = telling.filter(c("has_a").n_unique().over(*variant, "study").max().over(variant) == 1)
    trust = ["is_doubtful", "authority", "study"]
    leader = c("has_a").sort_by(trust, descending=[False, True, False]).first().over(variant)
    flipped = telling.filter(c("has_a") != leader)["row"]
    rows = rows.with_columns(other_strand=c("row").is_in(flipped.implode()))
    rows = rows.with_columns(
        pl.when("other_strand").then(complement(allele)).otherwise(allele).alias(allele)
        for allele in ("first", "second")
    )
    return swapped_where(rows, c("other_strand") & (c("first") > c("second")))


def settle_palindromes(rows: pl.DataFrame, doubtful: Sequence[int]) -> pl.DataFrame:
    """A doubtful study's frequency is compared with the trusted studies', or the row is left out.

    Where no trusted study has the variant, the first of the others stands in for them.
    """
    is_doubtful = c("study").is_in(doubtful)
    palindromes = rows.filter(_is_snv(), complement("first") == c("second"), c("reason") == 0)
    stands_in = is_doubtful.all().over("triplet") & (c("study") == c("study").min().over("triplet"))
    palindromes = palindromes.with_columns(leads=~is_doubtful | stands_in)
    theirs = c("frequency").filter("leads")
    own_side, lowest_side, highest_side = (
        pl.when((frequency - 0.5).abs() > 0.5 - TELLING_MAF).then(frequency > 0.5)
        for frequency in (
            c("frequency"),
            theirs.min().over("triplet"),
            theirs.max().over("triplet"),
        )
    )
    their_side = pl.when(lowest_side == highest_side).then(lowest_side)
    verdicts = palindromes.select("row", "leads", flip=own_side != their_side).filter(~c("leads"))
    flip = c("row").is_in(verdicts.filter("flip")["row"].implode())
    is_undecided = c("row").is_in(verdicts.filter(c("flip").is_null())["row"].implode())
    return turned_where(rows, flip).with_columns(
        other_strand=c("other_strand") | flip,
        reason=pl.when(is_undecided).then(code("palindromic, strand unknown")).otherwise("reason"),
    )
