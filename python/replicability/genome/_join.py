"""The studies' rows are joined into triplets, each with one effect allele."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from replicability._utils.types import Ints
from replicability.genome import _chromosomes as chromosomes
from replicability.genome import _strands as strands
from replicability.genome._alleles import SITE, UNKNOWN, UNPLACED
from replicability.genome._codes import Coded
from replicability.genome._estimates import code
from replicability.genome._matching import complete_alleles, match_indels

ALLELES = ("first", "second")
SAMPLED_TRIPLETS = 5_000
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

    @cached_property
    def sample(self) -> pl.DataFrame:
        """These are the usable entries of a seeded sample of the triplets."""
        # A fixed step would find only one group of studies if their triplets took turns.
        lots = np.random.default_rng(0).random(len(self.triplets))
        is_chosen = lots < SAMPLED_TRIPLETS / len(self.triplets)
        entries = self.entries.select("triplet", "study", "reason", "frequency")
        return entries.filter(is_chosen[entries["triplet"].to_numpy()]).filter(c("reason") == 0)


def join(rows: pl.DataFrame, studies: int, survey: Survey | None) -> Joined:
    """Without a `survey`, these rows are surveyed."""
    is_human, chromosome = survey.has_human_codes if survey else True, Coded.of(rows["chromosome"])
    if chromosomes.has_codes(chromosome.distinct):
        is_human = is_human if survey else chromosomes.has_human_codes(rows)
        rows = chromosomes.decoded(rows, is_human)
        chromosome = Coded.of(rows["chromosome"])
    group = Coded.of(rows["trait"]).codes, chromosome.codes
    site, some_row = _numbered(*group, rows["position"].to_numpy() - UNPLACED)
    rows = rows.with_row_index("row")
    rows = rows.with_columns(site=site, other_strand=False, is_unmatched=False)
    rows, doubtful = _match_alleles(rows, some_row[site], studies, survey)
    if doubtful:
        rows = strands.settle_palindromes(rows, doubtful)
    rows, repeats = _collapse_repeats(rows, studies)
    entries, triplets = _orient(rows)
    return Joined(entries, triplets, repeats, Survey(is_human, doubtful))


def _numbered(*keys: Ints) -> tuple[Ints, Ints]:
    """Each distinct row of the keys gets a number, in their order, and one row that has it.

    One sort of whole numbers does the work of a join and of a sort of texts.
    """
    key = keys[0]
    for part in keys[1:]:
        if (int(key.max()) + 1) * (int(part.max()) + 1) > np.iinfo(np.int64).max:
            key, part = _numbered(key)[0], _numbered(part)[0]
        key = key * (part.max() + 1) + part
    ordered, order = _sorted(key)
    is_new = np.concatenate([[True], ordered[1:] != ordered[:-1]])
    number = np.empty_like(order)
    number[order] = np.cumsum(is_new) - 1
    return number, order[is_new]


def _sorted(key: Ints) -> tuple[Ints, Ints]:
    """The keys come with their rows. Where both fit in one number, no slow argsort is needed."""
    bits = len(key).bit_length()
    if int(key.max()).bit_length() + bits > np.iinfo(np.int64).bits - 1:
        order = np.argsort(key)
        return key[order], order
    packed = np.sort(key << bits | np.arange(len(key)))
    return packed >> bits, packed & ((1 << bits) - 1)


def _match_alleles(
    rows: pl.DataFrame, neighbour: Ints, studies: int, survey: Survey | None
) -> tuple[pl.DataFrame, tuple[int, ...]]:
    """Each row gets the number of its `triplet`. All rows of a site have the same `neighbour`."""
    doubtful = survey.doubtful if survey else ()
    # Hashes are gathered much faster than texts.
    alleles = rows.select(ALLELES).hash_rows().to_numpy()
    differs = alleles != alleles[neighbour]
    if not differs.any():
        return rows.with_columns(triplet="site"), doubtful
    site = rows["site"].to_numpy()
    is_odd = pl.Series(np.isin(site, site[differs], kind="table"))
    plain, odd = rows.filter(~is_odd), complete_alleles(rows.filter(is_odd))
    if survey is None and strands.has_both_strands(odd):
        doubtful = tuple(strands.doubtful_studies(pl.concat([plain, odd]), studies))
    odd = match_indels(strands.align_strands(odd, doubtful)).select(rows.columns)

    # A site's variants take the numbers that follow those of the sites before it.
    site = odd["site"].to_numpy()
    variant, some_row = _numbered(site, *(Coded.of(odd[name]).codes for name in ALLELES))
    sites = site[some_row]
    variants = np.maximum(np.bincount(sites, minlength=len(rows)), 1)
    start = np.cumsum(variants) - variants
    parts = [
        plain.with_columns(triplet=start[plain["site"].to_numpy()]),
        odd.with_columns(triplet=start[site] + variant - np.searchsorted(sites, site)),
    ]
    return pl.concat(parts), doubtful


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
    rows = pl.concat([rows.filter(~is_repeated), kept])
    return rows, Counter((repeated % studies).tolist())


def _orient(rows: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The effect allele is the choice of the row with most authority; ties go to the second."""
    triplet, study = rows["triplet"].to_numpy(), rows["study"].to_numpy()
    has_vote = c("reason") != code("palindromic, strand unknown")
    vote = rows.select((2 * c("authority") + c("prefers_second")) * has_vote).to_series().to_numpy()
    winner = np.zeros(triplet.max() + 1, vote.dtype)
    np.maximum.at(winner, triplet, vote)
    rows = rows.with_columns(counts_first=(winner % 2 == 0)[triplet])

    # The first study's row names the triplet.
    first_study = np.full(len(winner), study.max())
    np.minimum.at(first_study, triplet, study)
    is_leading = study == first_study[triplet]
    leader = np.empty(len(winner), np.int64)
    leader[triplet[is_leading]] = np.arange(len(winner))
    # Rows are gathered much faster from one small chunk than from several large ones.
    leaders = rows.select(*SITE, "first", "second", "id", "counts_first").filter(is_leading)
    leaders = leaders.rechunk()[leader]

    is_usable = c("reason") == 0
    entries = rows.select(
        "triplet",
        "study",
        "reason",
        "frequency",
        estimate=pl.when(is_usable).then(c("estimate") * (1 - 2 * c("counts_first").cast(pl.Int8))),
        se=pl.when(is_usable).then("se"),
        turned=is_usable & (c("counts_first") != c("swapped")),
        other_strand=is_usable & c("other_strand"),
        is_unmatched=is_usable & c("is_unmatched"),
    )
    return entries, _named(leaders)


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
