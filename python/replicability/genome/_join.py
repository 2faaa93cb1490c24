"""The studies' rows are joined into triplets, each with one effect allele."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import polars as pl

from replicability._utils.types import Ints
from replicability.genome import _chromosomes as chromosomes
from replicability.genome import _strands as strands
from replicability.genome._alleles import SITE, UNKNOWN, UNPLACED
from replicability.genome._estimates import code
from replicability.genome._matching import complete_alleles, match_indels

c = pl.col


@dataclass(frozen=True)
class Survey:
    """One part of a run cannot tell these things, so a sample of all rows settles them for all."""

    has_human_codes: bool
    doubtful: tuple[int, ...]
    """These studies report some variants on the other strand."""


@dataclass(frozen=True)
class Joined:
    entries: pl.DataFrame
    """A study has at most one row for a `triplet`, which is a row of `triplets`."""
    triplets: pl.DataFrame
    """They are sorted by phenotype and place."""
    repeats: Counter[int]
    """Each study has this many further rows for triplets that it already has."""
    survey: Survey


def join(rows: pl.DataFrame, studies: int, survey: Survey | None) -> Joined:
    """Without a `survey`, these rows are surveyed."""
    is_human = survey.has_human_codes if survey else chromosomes.has_human_codes(rows)
    rows = chromosomes.decoded(rows, is_human).rechunk().with_row_index("row")
    rows = rows.with_columns(
        site=c("row").first().over(SITE), other_strand=False, is_unmatched=False
    )
    rows, doubtful = _match_alleles(rows, studies, survey)
    if doubtful:
        rows = strands.settle_palindromes(rows, doubtful)
    rows, repeats = _collapse_repeats(rows, studies)
    entries, triplets = _orient(rows)
    return Joined(entries, triplets, repeats, Survey(is_human, doubtful))


def _match_alleles(
    rows: pl.DataFrame, studies: int, survey: Survey | None
) -> tuple[pl.DataFrame, tuple[int, ...]]:
    """Each row gets as its `triplet` the number of some row of that triplet."""
    doubtful = survey.doubtful if survey else ()
    differs = pl.any_horizontal(c(name) != c(name).gather("site") for name in ("first", "second"))
    odd_sites = rows.filter(differs)["site"]
    if odd_sites.is_empty():
        return rows.with_columns(triplet="site"), doubtful
    is_odd = c("site").is_in(odd_sites.implode())
    plain, odd = rows.filter(~is_odd), complete_alleles(rows.filter(is_odd))
    if survey is None and strands.has_both_strands(odd):
        doubtful = tuple(strands.doubtful_studies(pl.concat([plain, odd]), studies))
    odd = match_indels(strands.align_strands(odd, doubtful)).select(rows.columns)
    parts = [
        plain.with_columns(triplet="site"),
        odd.with_columns(triplet=c("row").first().over("site", "first", "second")),
    ]
    return pl.concat(parts, rechunk=True), doubtful


def _collapse_repeats(rows: pl.DataFrame, studies: int) -> tuple[pl.DataFrame, Counter[int]]:
    """A usable row outranks a failed one. If usable rows differ, none of them is believed."""
    cell = rows["triplet"].to_numpy().astype(np.int64) * studies + rows["study"].to_numpy()
    ordered = np.sort(cell)
    repeated = ordered[1:][ordered[1:] == ordered[:-1]]
    if len(repeated) == 0:
        return rows, Counter()
    is_repeated = pl.Series(np.isin(cell, repeated))
    own = ["triplet", "study"]
    versions = pl.struct("estimate", "se").filter(c("reason") == 0).n_unique().over(own)
    kept = (
        rows.filter(is_repeated)
        .sort("reason", "id", "swapped", "authority", "other_strand", "frequency")
        .with_columns(
            reason=pl.when(versions > 1).then(code("clashing duplicates")).otherwise("reason")
        )
        .unique(own, keep="first")
    )
    rows = pl.concat([rows.filter(~is_repeated), kept], rechunk=True)
    return rows, Counter((repeated % studies).tolist())


def _orient(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The effect allele is the choice of the row with most authority; ties go to the second."""
    old = rows["triplet"].to_numpy()
    has_vote = c("reason") != code("palindromic, strand unknown")
    vote = rows.select((2 * c("authority") + c("prefers_second")) * has_vote).to_series().to_numpy()
    winner = np.zeros(old.max() + 1, vote.dtype)
    np.maximum.at(winner, old, vote)
    rows = rows.with_columns(counts_first=winner[old] % 2 == 0)

    # The first study's row names the triplet.
    study = rows["study"].to_numpy()
    first_study = np.full(len(winner), study.max())
    np.minimum.at(first_study, old, study)
    leaders = rows.select(*SITE, "first", "second", "id", "counts_first", "triplet")
    leaders = leaders.filter(study == first_study[old])
    leaders = leaders[_order(leaders)]
    number = np.zeros(len(winner), np.int64)
    number[leaders["triplet"].to_numpy()] = np.arange(len(leaders))

    is_usable = c("reason") == 0
    entries = rows.select(
        "study",
        "reason",
        "frequency",
        triplet=number[old],
        estimate=pl.when(is_usable).then(c("estimate") * (1 - 2 * c("counts_first").cast(pl.Int8))),
        se=pl.when(is_usable).then("se"),
        turned=is_usable & (c("counts_first") != c("swapped")),
        other_strand=is_usable & c("other_strand"),
        is_unmatched=is_usable & c("is_unmatched"),
    )
    return entries, _named(leaders)


def _order(triplets: pl.DataFrame) -> Ints:
    """Numbers are sorted several times as fast as the texts that they stand for."""
    trait, chromosome = (_ranks(triplets[name]) for name in ("trait", "chromosome"))
    keys = pl.DataFrame({"group": trait * (chromosome.max() + 1) + chromosome})
    keys = keys.with_columns(triplets["position"], triplets["first"], triplets["second"])
    return keys.select(pl.arg_sort_by(keys.columns)).to_series().to_numpy().astype(np.int64)


def _ranks(texts: pl.Series) -> Ints:
    return texts.cast(pl.Enum(texts.unique().sort())).to_physical().to_numpy().astype(np.int64)


def _named(leaders: pl.DataFrame) -> pl.DataFrame:
    leaders = leaders.with_columns(
        effect=pl.when("counts_first").then("first").otherwise("second"),
        other=pl.when("counts_first").then("second").otherwise("first"),
    )
    effect, other = (c(name).replace(UNKNOWN, None) for name in ("effect", "other"))
    is_placed = c("position") != UNPLACED
    site = pl.when(is_placed).then("chr" + c("chromosome")).otherwise("chromosome")
    parts = [site, pl.when(is_placed).then("position"), other, effect]
    return leaders.select(
        phenotype="trait",
        variant=pl.concat_str(parts, separator="_", ignore_nulls=True),
        variant_id="id",
        effect_allele=effect,
        other_allele=other,
    )
