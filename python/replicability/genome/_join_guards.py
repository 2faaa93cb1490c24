"""These guards stop a join that would give a confident wrong answer."""

from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from replicability._data.account import FEW_ROWS, LEAST_JOINED
from replicability._data.studies import REASONS
from replicability._utils.allow import refuse
from replicability._utils.errors import InputError
from replicability._utils.messages import listing, quoted
from replicability.genome._alleles import SITE, UNKNOWN, UNPLACED
from replicability.genome._join import Joined
from replicability.genome._strands import TELLING_MAF

VERSION = r"\.\d+(_PAR_Y)?$"
MIRRORED_SHARE = 0.8
"""Even between continents, most variants have the same minor allele."""
LEAST_VARIANTS = 20
c = pl.col


def check_clashes(joined: Joined, labels: Sequence[str], allow: Collection[str]) -> None:
    clashes = joined.entries.filter(c("reason") == REASONS.index("clashing duplicates"))
    if clashes.is_empty() or "clashing-duplicates" in allow:
        return
    clashes = clashes.sort("study", "triplet")
    study, own = clashes["study"][0], clashes.filter(c("study") == c("study").first())
    names = joined.triplets[own["triplet"]].select(c("phenotype") + " " + c("variant"))
    others = f" Other studies have {len(clashes) - len(own):,}." if len(own) < len(clashes) else ""
    if (joined.triplets["phenotype"] == UNKNOWN).all():
        others += " If it has several phenotypes, name their column: --columns phenotype=NAME."
    elif (joined.triplets["variant"] == UNKNOWN).all():
        others += " If these are symbols, name a column of ids: --columns phenotype=NAME."
    raise InputError(
        f"Study {labels[study]!r} has rows with different numbers for {len(own):,} of the "
        f"{len(joined.triplets):,} triplets joined so far: "
        f"{listing(names.to_series().str.strip_chars(), 3)}.{others} Remove the wrong rows, or "
        "leave those triplets out of that study with --allow clashing-duplicates (in Python, "
        "allow=['clashing-duplicates'])."
    )


def check_frequencies(joined: Joined, labels: Sequence[str], allow: Collection[str]) -> None:
    """Each study's minor allele is compared with that of most other studies."""
    telling = joined.sample.with_columns(lean=c("frequency") - 0.5)
    telling = telling.filter(c("lean").abs() > 0.5 - TELLING_MAF)
    side = c("lean").sign()
    compared = (
        telling.with_columns(
            variant=joined.triplets["variant"].gather(telling["triplet"]),
            agreement=side * (side.sum().over("triplet") - side),
        )
        .filter(c("agreement") != 0)
        .group_by("study")
        .agg(
            variants=c("variant").n_unique(),
            mirrored=c("variant").filter(c("agreement") < 0).n_unique(),
        )
    )
    suspects = compared.filter(
        c("variants") >= LEAST_VARIANTS, c("mirrored") > MIRRORED_SHARE * c("variants")
    )
    if suspects.is_empty():
        return
    worst = suspects.filter(c("mirrored") == c("mirrored").max()).sort("study")
    refuse(
        "mirrored-frequencies",
        allow,
        f"The allele frequencies of {_who([labels[i] for i in worst['study']])} mirror the others' "
        f"at {worst['mirrored'][0]:,} of {worst['variants'][0]:,} variants compared. Most likely "
        "the effect allele and the other allele have changed places in one study, which turns "
        "all its effects: name them with --columns STUDY:effect_allele=NAME "
        "STUDY:other_allele=NAME. If only the frequency is the other allele's, ignore it with "
        "--columns STUDY:frequency=.",
    )


def check_connected(
    joined: Joined, rows: pl.DataFrame, labels: Sequence[str], allow: Collection[str]
) -> None:
    """Two studies on each of two builds all join something, yet every triplet loses half."""
    if len(labels) < 4:
        return
    triplets, triplet = np.unique(joined.sample["triplet"], return_inverse=True)
    has = np.zeros((len(triplets), len(labels)), np.float32)
    has[triplet, joined.sample["study"].to_numpy()] = 1
    judged = np.flatnonzero(has.sum(axis=0) >= FEW_ROWS)
    shared = has[:, judged].T @ has[:, judged]
    meet = shared >= LEAST_JOINED * np.minimum.outer(shared.diagonal(), shared.diagonal())
    # These are the studies that a chain of such pairs links to the first.
    linked = np.arange(len(judged)) == 0
    while (reached := meet[linked].any(axis=0)).sum() > linked.sum():
        linked = reached
    groups = judged[linked].tolist(), judged[~linked].tolist()
    # A study on its own has been judged on all its rows already.
    if min(map(len, groups)) < 2:
        return
    first, rest = (_who([labels[study] for study in group]) for group in groups)
    refuse(
        "sparse-study",
        allow,
        f"The group of {rest} shares almost no triplets with {first}, so each group would be "
        f"judged alone. {cause_of_few_joins(rows, groups[1])}",
    )


def cause_of_few_joins(rows: pl.DataFrame, studies: list[int]) -> str:
    """The parts of a triplet's name are tried in turn."""
    is_own = c("study").is_in(studies)
    own, others = rows.filter(is_own), rows.filter(~is_own)

    def meet(*keys: pl.Expr | str) -> bool:
        mine, theirs = (rows.select(*keys).unique() for rows in (own, others))
        shared = mine.join(theirs, on=mine.columns, how="semi")
        return len(shared) >= LEAST_JOINED * min(len(mine), len(theirs))

    def examples(column: str) -> str:
        return f"such as {quoted(own[column].min())} against {quoted(others[column].min())}"

    if not meet("trait"):
        if meet(c("trait").str.replace(VERSION, "")):
            return (
                f"The gene ids differ in their versions, {examples('trait')}: add --strip-versions."
            )
        return f"Its phenotypes have other names, {examples('trait')}."
    if not meet(c("position") == UNPLACED):
        return (
            f"Some files have positions and others only names, {examples('id')}. Name a column of "
            "rsIDs (--columns rsid=NAME), or those of the chromosome and position."
        )
    if not meet("chromosome"):
        return f"Its chromosomes or variants have other names, {examples('chromosome')}."
    if not meet(*SITE[1:]):
        return (
            "Its positions are not theirs. Most likely it has another genome build, or counts "
            "from 0: lift it over."
        )
    if not meet(c("second") == UNKNOWN):
        return (
            "Only some files state their alleles. Name their columns with --columns "
            "effect_allele=NAME other_allele=NAME, or spell the ids as chr1_5_REF_ALT."
        )
    if not meet(*SITE[1:], "first", "second"):
        return f"Its alleles are not theirs, {examples('second')}."
    return "It pairs other variants with its phenotypes, as files of selected hits do."


def _who(labels: Sequence[str]) -> str:
    return f"{'study' if len(labels) == 1 else 'studies'} {listing(labels)}"
