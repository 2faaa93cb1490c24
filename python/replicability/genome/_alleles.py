"""One study's rows are put on a footing on which other studies' rows can meet them.

A variant is its site and two alleles, and an estimate is per copy of the `second`. Alleles of equal
length are sorted. Those of an indel have the reference first, because A/AT and AT/A can be two
variants. A variant without a position has its name as its `chromosome`, at the position `UNPLACED`.
"""

from enum import IntEnum

import polars as pl

from replicability.genome._chromosomes import spelled_alike
from replicability.genome._estimates import code

UNPLACED = -1
UNKNOWN = ""
"""This stands for an allele or a phenotype that a file does not name."""
NO_TEXT = ["", ".", "NA", "#NA"]
SITE = ("trait", "chromosome", "position")

c = pl.col


class Authority(IntEnum):
    """A row says with this much authority which allele the results should count."""

    TOOL = 0
    """The tool counted that allele."""
    PROVISIONAL = 1
    REFERENCE = 2
    """The other allele is the stated reference."""


def ids(rows: pl.DataFrame) -> pl.Expr:
    return pl.coalesce(_text(rows, "id"), _text(rows, "rsid"))


def with_site(rows: pl.DataFrame, shift: int, by_name: bool) -> pl.DataFrame:
    """`shift` makes a column of positions count from 1. A row without a site gets a null.

    The rows have the parts of their ids.
    """
    chromosome = c("id_chromosome")
    if "chromosome" in rows:
        own = rows.select(_text(rows, "chromosome")).to_series()
        chromosome = pl.coalesce(spelled_alike(own), chromosome)
    stated = (c("position") if "position" in rows else pl.lit(None)).cast(pl.Int64, strict=False)
    own_id = pl.when(c("id_chromosome").is_null()).then("id")
    name = pl.coalesce(_text(rows, "rsid"), own_id)
    rows = rows.with_columns(
        chromosome=chromosome,
        position=pl.coalesce(stated + shift, "id_position"),
        # FinnGen lists all of a variant's names.
        name=name.str.replace(r"^(rs[0-9]+),.*", "${1}") if by_name else name,
    )
    # PLINK puts variants whose place is unknown on chromosome 0.
    is_placed = (c("chromosome") != "0") & (c("position") >= 0)
    if by_name:
        is_placed &= c("name").is_null()
    return rows.with_columns(
        chromosome=pl.when(is_placed).then("chromosome").otherwise(pl.coalesce("name", "id")),
        position=pl.when(is_placed).then("position").otherwise(UNPLACED),
    )


def oriented(rows: pl.DataFrame) -> pl.DataFrame:
    """The result has the columns that are dealt into buckets, but for the study."""
    rows = _with_alleles(rows)
    effect, other = c("effect_allele"), c("other_allele")
    is_indel = effect.str.len_bytes() != other.str.len_bytes()
    swap = pl.when(is_indel).then(effect.eq_missing(c("ref"))).otherwise(effect < other)
    rows = rows.with_columns(swapped=swap & (other != UNKNOWN))
    first = pl.when("swapped").then(effect).otherwise(other)
    frequency = c("frequency") if "frequency" in rows else pl.lit(None, pl.Float64)
    frequency = pl.when(frequency.is_between(0, 1)).then(frequency)
    return rows.select(
        *SITE,
        "id",
        "name",
        "se",
        "reason",
        "swapped",
        "authority",
        first=first,
        second=pl.when("swapped").then(other).otherwise(effect),
        estimate=pl.when("swapped").then(-c("estimate")).otherwise("estimate"),
        frequency=pl.when("swapped").then(1 - frequency).otherwise(frequency).cast(pl.Float32),
        prefers_second=pl.when(c("authority") > Authority.TOOL)
        .then(c("ref") == first)
        .otherwise(~c("swapped")),
    )


def _with_alleles(rows: pl.DataFrame) -> pl.DataFrame:
    """Each row gets both alleles, as far as it shows them, and which of them is the reference."""
    rows = rows.with_columns(
        _text(rows, role).str.to_uppercase().alias(role)
        for role in ("ref", "alt", "effect_allele", "other_allele", "which_ref")
        if role in rows
    )
    ref, alt = (
        pl.coalesce(role, f"id_{role}") if role in rows else c(f"id_{role}")
        for role in ("ref", "alt")
    )
    other: pl.Expr
    if "effect_allele" in rows:
        effect = c("effect_allele")
        # Where ALT lists several alleles, each is compared with REF.
        other = pl.when(effect == ref).then(alt).when(effect == alt).then(ref)
        other = other.otherwise("ref") if "ref" in rows else other
    else:
        effect, other = alt, ref
    if "other_allele" in rows:
        other = (
            pl.coalesce("other_allele", other)
            if rows["other_allele"].has_nulls()
            else c("other_allele")
        )
    if "which_ref" in rows:
        named = (
            pl.when(c("which_ref") == "EA").then(effect).when(c("which_ref") == "OA").then(other)
        )
        ref = pl.coalesce(named, ref)
    rows = rows.with_columns(
        effect_allele=effect.fill_null(UNKNOWN), other_allele=other.fill_null(UNKNOWN), ref=ref
    )
    has_ref = c("ref").eq_missing(c("effect_allele")) | c("ref").eq_missing(c("other_allele"))
    stated = pl.lit(Authority.REFERENCE.value, pl.Int8)
    if "provisional_ref" in rows:
        is_provisional = c("provisional_ref").eq_missing("Y")
        stated = pl.when(is_provisional).then(Authority.PROVISIONAL.value).otherwise(stated)
    return rows.with_columns(
        authority=pl.when(has_ref).then(stated).otherwise(Authority.TOOL.value).cast(pl.Int8)
    )


def _text(rows: pl.DataFrame, role: str) -> pl.Expr:
    return c(role).replace(NO_TEXT, None) if role in rows else pl.lit(None, pl.String)


def turned_where(rows: pl.DataFrame, turn: pl.Expr) -> pl.DataFrame:
    """In these rows the numbers turn out to be those of the allele that is called `first`."""
    turn = turn.fill_null(False)
    return rows.with_columns(
        estimate=pl.when(turn).then(-c("estimate")).otherwise("estimate"),
        frequency=pl.when(turn).then(1 - c("frequency")).otherwise("frequency"),
        swapped=c("swapped") ^ turn,
        prefers_second=c("prefers_second") ^ turn,
    )


def swapped_where(rows: pl.DataFrame, swap: pl.Expr) -> pl.DataFrame:
    """These rows say the same as before, with their alleles in the other order."""
    rows = turned_where(rows.with_columns(swap=swap), c("swap"))
    return rows.with_columns(
        first=pl.when("swap").then("second").otherwise("first"),
        second=pl.when("swap").then("first").otherwise("second"),
    ).drop("swap")


def from_format_1(rows: pl.DataFrame) -> pl.DataFrame:
    """The buckets of an unfinished run of format 1 have a `site` as text, and a `preference`."""
    place = c("site").str.extract_groups(r"^chr(.+)_([0-9]+)$").struct
    return rows.with_columns(
        chromosome=pl.coalesce(place[0], "site"),
        position=place[1].cast(pl.Int64).fill_null(UNPLACED),
        name=pl.lit(None, pl.String),
        frequency=pl.lit(None, pl.Float32),
        reason=pl.when(c("se").is_null()).then(code("failed test")).otherwise(code("")),
        authority=(c("preference") // 2 * Authority.REFERENCE.value).cast(pl.Int8),
        prefers_second=c("preference") % 2 == 1,
    ).drop("site", "preference")
