"""A fit's answers in plain words, for the terminal and the report."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import xarray as xr

from replicability.batch_results import SURE
from replicability.classical import meta_analysis
from replicability.estimator import ReplicabilityEstimator
from replicability.reduction import Reduced
from replicability.settings import listing, quoted
from replicability.studies import REASONS

LIKELY = 0.8
MOST_NAMED = 10


@dataclass(frozen=True)
class Facet:
    question: str
    answer: str


@dataclass(frozen=True)
class Story:
    """For one eps and one k."""

    verdict: str
    facets: list[Facet]


def percent(share: float) -> str:
    """Draws never prove a certainty, so the ends are bounds."""
    return "under 1%" if share < 0.01 else "over 99%" if share > 0.99 else f"{share:.0%}"


def tell(pooled: xr.Dataset, alone: xr.Dataset) -> Story:
    """From the hierarchical and independent probabilities, both at one eps and one k."""
    eps, k, count = float(pooled["eps"]), int(pooled["k"]), pooled.sizes["study"]
    enough = "both studies" if count == 2 else f"at least {k} of the {count} studies"
    sides = {"pos": f"above {eps:g}", "neg": f"below {-eps:g}", "null": f"within ±{eps:g}"}
    sign = _leading_sign(pooled)

    def answer(result: xr.Dataset, prefix: str, subject: str, classes: Iterable[str]) -> str:
        shares = {c: float(result[prefix + c]) for c in classes}
        first, *rest = sorted(shares, key=lambda c: -round(shares[c], 2))
        others = "; ".join(f"{sides[c]}: {percent(shares[c])}" for c in rest)
        return (
            f"The probability is {percent(shares[first])} that {subject} {sides[first]} ({others})."
        )

    agree = f"{enough} have an effect"
    every = dict.fromkeys((sign, "null", "pos", "neg"))
    facets = [
        Facet(
            "Taken one by one, do the studies agree?",
            answer(alone, "", agree, (_leading_sign(alone), "null")),
        ),
        Facet(
            "Does the effect that underlies all studies matter?",
            answer(pooled, "beta_", "it is", every),
        ),
        Facet(
            "Taken together, do the studies agree with each other and with that effect?",
            answer(pooled, "val_", f"it and the effects of {enough} are", (sign, "null")),
        ),
        Facet("Would a new study agree?", answer(pooled, "new_", "its true effect is", every)),
    ]
    return Story(_verdict(pooled, agree, sides, sign), facets)


def _leading_sign(result: xr.Dataset) -> str:
    """Where neither sign ever reaches k, the studies' own probabilities decide."""
    pos, neg = ((float(result[c]), float(result[f"study_{c}"].sum())) for c in ("pos", "neg"))
    return "pos" if pos >= neg else "neg"


def _verdict(pooled: xr.Dataset, agree: str, sides: dict[str, str], sign: str) -> str:
    status = str(pooled["status"].item())
    if status == "weak_evidence":
        return (
            f"Too weak to say. Fewer than {int(pooled['k'])} of the studies are precise enough to "
            "show an effect of this size, so the numbers below rest on the prior, or on what the "
            "model lends from one study to another."
        )
    if status != "ok":
        return f"The sampler has not converged ({status}). Do not rely on the numbers below."
    effect, null = float(pooled[sign]), float(pooled["null"])
    if max(effect, null) < LIKELY or min(effect, null) >= LIKELY:
        return (
            f"Replication is uncertain. The probability is {percent(effect)} that {agree} "
            f"{sides[sign]} ({sides['null']}: {percent(null)})."
        )
    leading, share = (sign, effect) if effect > null else ("null", null)
    hedge = "" if share >= SURE else "probably "
    lead = (
        f"The studies {hedge}agree that there is no effect of practical size."
        if leading == "null"
        else f"The effect {hedge}replicates."
    )
    verdict = f"{lead} The probability is {percent(share)} that {agree} {sides[leading]}."
    if (new := float(pooled[f"new_{leading}"])) < LIKELY:
        verdict += (
            " But it may differ much from study to study: the probability of the same in a new "
            f"one is only {percent(new)}."
        )
    return verdict


def data_notes(model: ReplicabilityEstimator) -> list[str]:
    """What was used and what was left out."""
    used = model.studies_[model.studies_["used"]]
    rows = f"{used['n'].sum():,.0f} rows" if "n" in used else "summary data"
    notes = [f"{len(used)} studies, {rows}."]
    notes += _reading_notes(model.levels_, model.diagnostics_["rows_dropped"])
    left_out = list(model.diagnostics_["studies_left_out"].items())
    notes += [f"Study {quoted(label)} is left out: {why}." for label, why in left_out[:MOST_NAMED]]
    if len(left_out) > MOST_NAMED:
        notes.append(f"{len(left_out) - MOST_NAMED} more are left out; --out FILE.json names them.")
    return notes


def omissions(reduced: Reduced) -> list[str]:
    """`data_notes` for any number of triplets, as counts."""
    studies, dropped = reduced.studies, reduced.rows_dropped
    notes = _reading_notes(reduced.levels, dropped)
    for code in np.unique(studies.reason[studies.reason > 0]):
        entries = np.flatnonzero(studies.reason == code)
        labels = listing(studies.labels[np.unique(studies.study[entries])], MOST_NAMED)
        where = f", in {len(entries):,} cases" if len(studies.triplets) > 1 else ""
        notes.append(f"Left out ({REASONS[code]}){where}: {labels}.")
    return notes


def _reading_notes(levels: tuple[str, ...], dropped: int) -> list[str]:
    notes = [f"Rows dropped for missing values: {dropped:,}."] if dropped else []
    return notes + level_note(levels)


def level_note(levels: tuple[str, ...]) -> list[str]:
    words = "The effect is that of {1!r} against the baseline {0!r}."
    return [words.format(*levels)] if len(levels) == 2 else []


def classical_note(model: ReplicabilityEstimator) -> str:
    pooled = meta_analysis(model.studies_["estimate"], model.studies_["se"])
    digits = max(1 - int(np.floor(np.log10(pooled.se))), 0)
    style = f",.{digits}f" if digits < 7 and pooled.se < 1e7 else ".3g"
    return (
        f"Pooled estimate (REML): {pooled.estimate:{style}}, 95% interval {pooled.lower:{style}} "
        f"to {pooled.upper:{style}}; I² {pooled.i2:.0%}."
    )


def sampling_note(model: ReplicabilityEstimator) -> str:
    return (
        "Sampler: {engine}, {draws:,} draws, R-hat {rhat:.3f}, {divergences} divergences, "
        "MCSE at most {mcse:.2g}."
    ).format(**model.diagnostics_)
