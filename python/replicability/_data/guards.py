"""These guards find the mistakes in reduced studies that would give a confident wrong answer."""

import re
from collections.abc import Collection, Hashable, Iterator

import numpy as np
import pandas as pd
from scipy import special

from replicability._data.account import Account, check_joined, check_usable
from replicability._data.sources import Reduced
from replicability._data.studies import Studies
from replicability._utils.allow import refuse
from replicability._utils.measures import measure_named
from replicability._utils.messages import listing, quoted, short
from replicability._utils.types import Floats, Ints

LEAST_TRIPLETS = 10
"""A pattern in fewer triplets says too little about a study."""
SAMPLED_ENTRIES = 100_000
"""A fault of a whole study shows in an evenly spaced sample of this size."""
SAME_Z = 0.02
"""Most z-scores of two studies are this close only if their errors correlate above 0.999."""
TELLING_DIGITS = 4
"""Published estimates and errors with fewer significant digits coincide by chance."""
STRONG_Z = 4.0
"""Two studies pass it together by chance in 4 of a billion triplets."""
OPPOSED_SHARE = 0.8
"""Unrelated effects oppose each other half of the time, and a turned study nearly always."""
FALSE_ALARM = 1e-3
"""At most this share of batches whose studies have unrelated effects is taken for turned."""
LINKED_VARIANTS, LINKED_BASES = 20, 100_000
"""One association commonly shows at this many variants within this distance."""
PLACE = re.compile(r"chr([^_]+)_([0-9]{1,12})(?:_|$)")
NEAR_ONE = 0.25
"""A ratio is near 1 if its log is within this of 0."""
LEAST_ABOVE_ONE = 0.2
"""Half of all ratios exceed 1, and every one if they are given for the risk allele."""
NULL_Z, NULL_SHARE = 3.0, 0.9
"""A study is mostly noise if this share of its z-scores is within that size."""
LEAST_RATIOS = 4
"""Fewer log ratios of one effect could well all lie near 1."""
RATIO_NAME = re.compile(r"or|hr|rr|irr|(odds|hazard|risk|rate)[ _.-]?ratio", re.IGNORECASE)
NAMED_ALIKE = "Check that all studies name their triplets alike."
TAKE_LOGS = (
    "Give the logs of the ratios with the standard errors of the logs, or compute both with "
    "--effect log-ratio RATIO LOWER UPPER."
)


def check_studies(reduced: Reduced, allow: Collection[str], measure: str | None = None) -> None:
    """The `measure` is what the estimates are stated to be."""
    studies, is_log = reduced.studies.usable(), measure_named(measure).link == "log"
    may_be_ratios = not (studies.from_rows or reduced.is_computed) and (is_log or measure is None)
    if len(studies.triplets) == 1:
        # Two sites often have the same counts of a binary outcome by chance.
        is_binary = studies.has_design and not studies.has_sd
        if not (is_binary or measure_named(measure).is_coarse):
            _check_twins(studies, allow)
        if may_be_ratios and is_log and len(studies.study) >= LEAST_RATIOS:
            _check_ratios_of_one_effect(studies, allow)
        return
    account = Account.of_studies(reduced.studies)
    check_usable(account, allow, least_rows=LEAST_TRIPLETS)
    check_joined(account, allow, lambda _: NAMED_ALIKE, is_whole=False)
    step = max(len(studies.study) // SAMPLED_ENTRIES, 1)
    sample = studies.select(np.arange(0, len(studies.triplets), step))
    if may_be_ratios:
        _check_ratios(sample, allow)
    _check_copies(sample, allow)
    _check_opposed(studies, allow)


def check_ratio_column(name: Hashable, estimate: Floats, allow: Collection[str]) -> None:
    """A column that is called a ratio, and has no negative value, holds no logs."""
    if RATIO_NAME.fullmatch(str(name).strip()) and not (estimate < 0).any():
        message = f"Column {quoted(name)} holds ratios, for which no effect is 1, not 0."
        refuse("ratios", allow, f"{message} {TAKE_LOGS}")


def _check_twins(studies: Studies, allow: Collection[str]) -> None:
    """Two studies of one effect agree in both numbers, to more digits than chance explains."""
    table = pd.DataFrame({"estimate": abs(studies.estimate), "se": studies.se})
    repeated = table.duplicated(keep=False)
    if not repeated.any():
        return
    # Small counts and equal sizes give few possible values, which shows as ties in one column.
    distinct = table.drop_duplicates()
    if distinct["estimate"].duplicated().any() or distinct["se"].duplicated().any():
        return
    table["estimate"] = studies.estimate
    for _, twins in table[repeated].groupby(["estimate", "se"]):
        estimate, se = twins.iloc[0]
        is_long = min(_digits(estimate), _digits(se)) >= TELLING_DIGITS
        if len(twins) > 1 and is_long:
            labels = studies.labels[np.sort(studies.study[twins.index])]
            refuse(
                "same-numbers",
                allow,
                f"Studies {listing(labels)} have the same estimate, {estimate:.6g}, and the same "
                f"standard error, {se:.6g}. A study that is given twice replicates itself: keep "
                "one.",
            )


def _digits(value: float) -> int:
    mantissa = f"{abs(value):.9e}".partition("e")[0]
    return len(mantissa.replace(".", "").rstrip("0"))


def _check_copies(sample: Studies, allow: Collection[str]) -> None:
    """Sizes of z-scores are compared, so a copy shows after rounding, rescaling or turning."""
    sample = sample.take(sample.estimate != 0)
    z = abs(sample.estimate / sample.se)
    for first, second in _often_neighbours(sample, z):
        own, other = (np.flatnonzero(sample.study == study) for study in (first, second))
        _, i, j = np.intersect1d(sample.triplet[own], sample.triplet[other], True, True)
        same = abs(z[own[i]] - z[other[j]]) < SAME_Z
        if same.mean() > 0.5 and len(np.unique(z[own[i]][same])) >= LEAST_TRIPLETS:
            refuse(
                "same-numbers",
                allow,
                f"Studies {listing(sample.labels[sorted([first, second])])} have the same numbers "
                f"in {same.mean():.0%} of the triplets that they share. A study that is given "
                "twice replicates itself: keep one.",
            )


def _often_neighbours(sample: Studies, z: Floats) -> Iterator[tuple[int, int]]:
    """Copies lie side by side once a triplet is sorted by z, so not every pair need be tried."""
    order = np.empty(len(z), dtype=np.intp)
    for _, entries in sample.blocks():
        order[entries] = entries[:, :1] + z[entries].argsort(axis=1, kind="stable")
    study, labels = sample.study[order], len(sample.labels)
    close = (np.diff(sample.triplet[order]) == 0) & (np.diff(z[order]) < SAME_Z)
    left, right = study[:-1][close], study[1:][close]
    codes = np.minimum(left, right) * labels + np.maximum(left, right)
    pairs, counts = np.unique(codes, return_counts=True)
    # The commonest pairs come first, and no more of them than there are studies.
    for position in np.argsort(-counts, kind="stable")[:labels]:
        if counts[position] >= LEAST_TRIPLETS / 2:
            yield divmod(int(pairs[position]), labels)


def _check_opposed(studies: Studies, allow: Collection[str]) -> None:
    """Each strong effect is compared with the majority of its triplet's other strong effects."""
    strong = np.flatnonzero(abs(studies.estimate) > STRONG_Z * studies.se)
    triplet, study = studies.triplet[strong], studies.study[strong]
    sign = np.sign(studies.estimate[strong])
    others = np.bincount(triplet, sign)[triplet] - sign
    opposes = sign * others < 0
    compared = np.bincount(study[others != 0], minlength=len(studies.labels))
    opposed = np.bincount(study[opposes], minlength=len(studies.labels))
    # This is the sign test: the chance of so many opposed effects if each were a coin's toss.
    chance = special.bdtrc(opposed - 1, compared, 0.5) * max(int(np.count_nonzero(compared)), 1)
    suspects = np.flatnonzero((opposed >= OPPOSED_SHARE * compared) & (chance < FALSE_ALARM))
    if len(suspects) == 0:
        return
    # A study that is often alone with the turned one opposes it too, but less often.
    worst = suspects[opposed[suspects] == opposed[suspects].max()]
    chosen = triplet[opposes & (study == worst[0])]
    if _is_one_gene(studies.triplets, chosen) or _is_one_signal(studies.triplets, chosen):
        return
    labels = studies.labels[worst]
    who = f"study {quoted(labels[0])}" if len(worst) == 1 else f"studies {listing(labels)}"
    whom = "the other studies" if len(worst) == 1 else "each other"
    refuse(
        "opposed-effects",
        allow,
        f"The strong effects of {who} oppose {whom} in {opposed[worst[0]]:,} of "
        f"{compared[worst[0]]:,} triplets. Most likely the effect allele, or the order of the "
        "groups, is the other way round in one study: correct that, or turn its signs.",
    )


def _is_one_gene(triplets: pd.Index, chosen: Ints) -> bool:
    """The linked variants of one gene among several are one effect, which may truly be opposite."""
    if not isinstance(triplets, pd.MultiIndex):
        return False
    return any(np.ptp(codes) > 0 and np.ptp(codes[chosen]) == 0 for codes in triplets.codes)


def _is_one_signal(triplets: pd.Index, chosen: Ints) -> bool:
    """A few neighbouring variants are linked, so the sign test counts one effect many times."""
    if len(chosen) > LINKED_VARIANTS:
        return False
    places = [PLACE.match(str(name)) for name in triplets[chosen].get_level_values(-1)]
    if not all(places):
        return False
    chromosomes, positions = zip(*(place.groups() for place in places if place), strict=True)
    return len(set(chromosomes)) == 1 and int(np.ptp(list(map(int, positions)))) <= LINKED_BASES


def _check_ratios(sample: Studies, allow: Collection[str]) -> None:
    """Ratios are all positive, and lie about 1 either tightly or within their errors."""
    sizes = np.bincount(sample.study)
    negative = np.bincount(sample.study, sample.estimate < 0)
    for study in np.flatnonzero((sizes >= LEAST_TRIPLETS) & (negative == 0)):
        own = (sample.study == study) & (sample.estimate > 0)
        if own.sum() < LEAST_TRIPLETS:
            continue
        logs = np.log(sample.estimate[own])
        is_tight = np.median(abs(logs)) < NEAR_ONE
        is_noise = np.mean(abs(logs) < NULL_Z * sample.se[own]) >= NULL_SHARE
        is_centred = abs(np.median(logs)) < NEAR_ONE and np.mean(logs > 0) > LEAST_ABOVE_ONE
        if is_centred and (is_tight or is_noise):
            refuse(
                "ratios",
                allow,
                f"The estimates of study {quoted(sample.labels[int(study)])} are all positive and "
                f"centred on {short(np.exp(np.median(logs)))}, as odds or hazard ratios are. "
                f"{TAKE_LOGS} For STUDY=FILE inputs, name the column with --columns "
                "STUDY:ratio=NAME.",
            )


def _check_ratios_of_one_effect(studies: Studies, allow: Collection[str]) -> None:
    estimate = studies.estimate
    if 0 < estimate.min() < 1 < estimate.max() and np.median(abs(np.log(estimate))) < NEAR_ONE:
        message = "The estimates should be log ratios, but are all positive and centred on 1."
        refuse("ratios", allow, f"{message} {TAKE_LOGS}")
