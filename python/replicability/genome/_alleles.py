"""Puts one study's rows on a footing on which other studies' rows can meet them.

A variant is its `site` and two alleles, and an estimate is per copy of the `second`. Alleles of
equal length are sorted. Those of an indel keep their order, reference first, because A/AT and AT/A
can be two variants.
"""

from collections import Counter

import polars as pl

from replicability._utils.errors import InputError

_ALLELE = r"[ACGTNacgtn*]+|<[^>]+>"
_ID = (
    r"^(?P<id_chromosome>(?:[Cc]hr)?(?:\d{1,2}|[XYM]T?|XY))[_:](?P<id_position>\d+)"
    rf"(?:[_:](?P<id_ref>{_ALLELE})[_:/](?P<id_alt>{_ALLELE}))?(?:_b(?P<build>\d+))?$"
)
_CHROMOSOMES = {"23": "X", "24": "Y", "M": "MT"}
KEY = ("trait", "site", "first", "second")
c = pl.col


def standardise(
    rows: pl.DataFrame, min_maf: float, shift: int, counts: Counter[str]
) -> tuple[pl.DataFrame, set[str]]:
    """From columns named by their roles. Also returns the genome builds that the ids state."""
    given = set(rows.columns)

    def column(role: str) -> pl.Expr:
        return (
            c(role).replace(["", ".", "NA", "#NA"], None)
            if role in given
            else pl.lit(None, pl.String)
        )

    def keep(wanted: pl.Expr, otherwise: str) -> pl.DataFrame:
        kept = rows.filter(wanted)
        counts[otherwise] += len(rows) - len(kept)
        return kept

    counts["rows read"] += len(rows)
    if "test" in given:
        rows = keep(c("test") == "ADD", "rows of covariates or other tests")
    if min_maf > 0:
        rare = pl.min_horizontal(c("frequency"), 1 - c("frequency")) < min_maf
        rows = keep(~rare.fill_null(False), "rows below the minor-allele floor")
    rows = rows.with_columns(id=column("id")).with_columns(
        c("id").str.extract_groups(_ID).struct.unnest()
    )

    chromosome = (
        column("chromosome") if "chromosome" in given else c("id_chromosome")
    ).str.to_uppercase()
    position = (c("position") if "position" in given else c("id_position")).cast(
        pl.Float64, strict=False
    )
    place = "chr" + chromosome.str.strip_prefix("CHR").replace(_CHROMOSOMES) + "_"
    ref, alt = (
        pl.coalesce(column(name), c(f"id_{name}")).str.to_uppercase() for name in ("ref", "alt")
    )
    effect = column("effect").str.to_uppercase() if "effect" in given else alt
    other = pl.coalesce(
        column("other").str.to_uppercase(), pl.when(effect == ref).then(alt).otherwise(ref)
    )
    estimate = c("estimate") if "estimate" in given else c("ratio").log()
    sound = estimate.is_finite() & c("se").is_finite() & (c("se") > 0) & column("failure").is_null()
    rows = (
        rows.lazy()
        .select(
            "id",
            "build",
            trait=c("trait") if "trait" in given else pl.lit(""),
            site=pl.coalesce(
                place + (position.cast(pl.Int64, strict=False) + shift).cast(pl.String), "id"
            ),
            ref=ref.fill_null(""),
            effect=effect.fill_null(""),
            other=other.fill_null(""),
            estimate=pl.when(sound).then(estimate),
            se=pl.when(sound).then(c("se")),
        )
        .collect()
    )
    rows = keep(
        c("site").is_not_null() & c("trait").is_not_null(), "rows without a variant or a phenotype"
    )
    counts["failed tests"] += rows["se"].null_count()
    counts["rows without alleles"] += int((rows["effect"] == "").sum())

    indel = c("effect").str.len_bytes() != c("other").str.len_bytes()
    swap = pl.when(indel).then(c("effect") == c("ref")).otherwise(c("effect") < c("other"))
    first, second = (
        pl.when(swap).then(a).otherwise(b) for a, b in [("effect", "other"), ("other", "effect")]
    )
    has_ref = (c("ref") != "") & ((c("ref") == first) | (c("ref") == second))
    aligned = (
        rows.lazy()
        .select(
            "trait",
            "site",
            "id",
            "se",
            first=first,
            second=second,
            estimate=pl.when(swap).then(-c("estimate")).otherwise("estimate"),
            swapped=swap,
            # A stated reference outranks a tool's own choice of effect allele.
            preference=pl.when(has_ref)
            .then(2 + (c("ref") == first))
            .otherwise(1 - swap.cast(pl.Int8))
            .cast(pl.Int8),
        )
        .collect()
    )
    return aligned, set(rows["build"].drop_nulls().unique())


def join(
    rows: pl.DataFrame, labels: list[str], counts: Counter[str]
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Each study's estimate of each triplet, per effect allele; and the sorted triplets."""
    rows = rows.sort(*KEY, "study", "id", "swapped")
    same = pl.all_horizontal(c(name) == c(name).shift() for name in KEY).fill_null(False)
    rows = rows.with_columns(
        triplet=(~same).cum_sum() - 1, again=same & (c("study") == c("study").shift())
    )
    differs = pl.any_horizontal(c(name).ne_missing(c(name).shift()) for name in ("estimate", "se"))
    if len(clash := rows.filter(c("again") & differs)):
        row = clash.row(0, named=True)
        raise InputError(
            f"Study {labels[row['study']]!r} has rows with different numbers for "
            f"{' '.join(filter(None, (row[name] for name in KEY)))!r}. Remove one of them."
        )
    counts["repeated rows collapsed"] += int(rows["again"].sum())
    rows = rows.filter(~c("again")).with_columns(
        turn=c("preference").max().over("triplet") % 2 == 0
    )
    counts["estimates turned to the effect allele"] += int((rows["turn"] != rows["swapped"]).sum())
    effect, other = (
        pl.when("turn").then(a).otherwise(b) for a, b in [("first", "second"), ("second", "first")]
    )
    triplets = rows.filter(c("triplet").is_first_distinct()).select(
        phenotype="trait",
        variant=pl.when(effect == "")
        .then("site")
        .otherwise(c("site") + "_" + other + "_" + effect),
        variant_id="id",
        effect_allele=effect.replace("", None),
        other_allele=other.replace("", None),
    )
    estimate = pl.when("turn").then(-c("estimate")).otherwise("estimate")
    return rows.select("triplet", "study", "se", estimate=estimate), triplets
