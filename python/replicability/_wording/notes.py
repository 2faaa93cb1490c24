"""Notes on the data and the sampling go to the terminal and the report."""

import numpy as np

from replicability._data.sources import Reduced
from replicability._data.studies import REASONS, Studies
from replicability._engines.evidence import SHOWN
from replicability._models.one_effect import OneEffect
from replicability._models.one_fit import left_out
from replicability._utils.measures import UNKNOWN, measure_named
from replicability._utils.messages import listing, quoted, short
from replicability._wording.designs import design_notes
from replicability._wording.phrases import Z_95, p_value
from replicability._wording.scale import Scale
from replicability._wording.verdict import trend_prediction
from replicability.classical import meta_analysis, small_study_test
from replicability.thresholds import FractionOfBaseline, Rule, StandardizedEffect

MOST_NAMED = 10
"""A longer list of studies would push the answers off the screen."""
FEW = 10
"""With fewer studies than this, a test of a funnel's asymmetry has little power."""


def data_notes(model: OneEffect, most: int | None = MOST_NAMED) -> list[str]:
    """The notes say what was used and what was left out."""
    fit = model._fitted()
    used = fit.studies.to_frame()
    rows = f"{used['n'].sum():,.0f} rows" if "n" in used else "summary data"
    notes = [f"{len(used)} studies, {rows}."]
    if model.measure_ is not None:
        source = (
            "taken to be" if fit.recipe is None and not fit.studies.has_design else "computed as"
        )
        notes.append(f"The estimates are {source} {measure_named(model.measure_).estimates}.")
    notes += _dropped_notes(fit.rows_dropped) + design_notes(fit.estimand, fit.levels)
    unused = list(left_out(fit.all_studies).items())
    notes += [f"Study {quoted(label)} is left out: {why}." for label, why in unused[:most]]
    if most is not None and len(unused) > most:
        notes.append(f"{len(unused) - most} more are left out; --out FILE.json names them.")
    return notes


def omissions(reduced: Reduced) -> list[str]:
    """Any number of triplets get the notes of `data_notes` as counts."""
    studies, dropped = reduced.studies, reduced.rows_dropped
    notes = _dropped_notes(dropped) + design_notes(reduced.estimand, reduced.levels)
    notes += [f"{what.capitalize()}: {count:,}." for what, count in reduced.counts.items()]
    for code in np.unique(studies.reason[studies.reason > 0]):
        entries = np.flatnonzero(studies.reason == code)
        labels = listing(studies.labels[np.unique(studies.study[entries])], MOST_NAMED)
        where = f", in {len(entries):,} cases" if len(studies.triplets) > 1 else ""
        notes.append(f"Left out ({REASONS[code]}){where}: {labels}.")
    return notes


def _dropped_notes(dropped: int) -> list[str]:
    return [f"Rows dropped for missing values: {dropped:,}."] if dropped else []


def eps_note(model: OneEffect, eps: float) -> str:
    """The threshold is stated as it was asked for, and in the units of the estimates."""
    scale, rule = Scale.of(model.measure_), model.eps
    plain = Scale.of(None).bound(eps)
    opening = "The smallest effect that matters in practice (eps) was"
    if scale.is_ratio:
        both = f"{scale.bound(eps)} or its reciprocal, {scale.bound(-eps)}"
        return f"{opening} {scale.an_effect} of {both} (±{short(eps)}{scale.link_note})."
    if not scale.is_signed:
        both = f"{scale.bound(eps)} or {scale.bound(-eps)}, against {scale.bound(0)}"
        return f"{opening} {scale.an_effect} of {both} (±{short(eps)}{scale.link_note})."
    if scale.is_transformed:
        return f"{opening} a correlation of ±{scale.bound(eps)} (±{plain}{scale.link_note})."
    fit = model._fitted()
    if isinstance(rule, Rule) and fit.studies.has_design and not fit.estimand.is_standardized:
        is_paired = fit.estimand.pair is not None and fit.estimand.has_predictor
        unit = "SDs of the differences" if is_paired else "residual SDs"
        return f"{opening} {rule.size:g} pooled {unit}, which is {scale.an_effect} of ±{plain}."
    if not (isinstance(rule, Rule) and fit.studies.has_rows):
        return (
            f"{opening} {scale.an_effect} of ±{plain}."
            if model.measure_
            else f"{opening} ±{plain}."
        )
    if isinstance(rule, FractionOfBaseline):
        asked = f"{100 * rule.size:g}% of the mean outcome at a predictor of 0"
    elif isinstance(rule, StandardizedEffect) and rule.per == "unit":
        per = "for one unit of the predictor" if fit.studies.arm_gap is None else "between the arms"
        asked = f"{rule.size:g} pooled residual SDs {per} (Cohen's d)"
    else:
        asked = f"a within-study correlation of {rule.size:g}"
    return f"{opening} {asked}, which is ±{plain} in the outcome for one unit of the predictor."


def classical_notes(model: OneEffect) -> list[str]:
    """The classical estimate, like the verdict, counts no original."""
    witnesses = model._witnesses()
    studies = witnesses._fitted().studies
    if len(studies.study) == 1:
        return []
    of = "" if witnesses is model else " of the replications"
    return [pooled_note(studies, Scale.of(model.measure_), of=of)]


def pooled_note(studies: Studies, scale: Scale, method: str = "REML", of: str = "") -> str:
    pooled = meta_analysis(studies.estimate, studies.se, method)
    estimate, lower, upper = scale.numbers([pooled.estimate, pooled.lower, pooled.upper])
    name = "estimate" if scale.measure is UNKNOWN else scale.noun
    return (
        f"Pooled {name}{of} ({method}): {estimate}, 95% interval {lower} to {upper}; "
        f"I² {pooled.i2:.0%} (Q test {p_value(pooled.q_p)})."
    )


def small_study_note(studies: Studies, scale: Scale) -> str:
    trend = small_study_test(studies.estimate, studies.for_trend().se)
    if np.isnan(trend.p):
        return "The regression test for small-study effects needs three studies of unequal size."
    test = f"Regression test for small-study effects: z = {trend.z:z.2f}, {p_value(trend.p)}."
    if abs(trend.z) < SHOWN:
        power = ", but so few have little power to show it" if trend.studies < FEW else ""
        return f"{test} There is no clear sign that the estimates depend on study size{power}."
    lead = "The estimates" if abs(trend.z) >= Z_95 else "There is some sign that the estimates"
    return (
        f"{test} {lead} are {'higher' if trend.z > 0 else 'lower'} in smaller studies. For the "
        f"most precise study the trend predicts {trend_prediction(trend, scale)}."
    )


def sampling_note(model: OneEffect) -> str:
    fit = model._witnesses()._fitted()
    sampling = fit.sampling
    return (
        f"Sampler: {sampling.engine}, {fit.posterior['beta'].size:,} draws, R-hat "
        f"{sampling.rhat:.3f}, {sampling.divergences} divergences, MCSE at most "
        f"{sampling.mcse:.2g}."
    )
