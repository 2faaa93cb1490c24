"""These sentences say which arm was compared with which, and how each study's design was met."""

from replicability._data.design import Estimand
from replicability._utils.messages import quoted


def arms_of(estimand: Estimand, levels: tuple[str, ...]) -> tuple[str, ...]:
    """The baseline and the other arm are named by their text, or else by their codes."""
    return levels if len(levels) == 2 else tuple(f"{code:.10g}" for code in estimand.codes)


def comparison_notes(estimand: Estimand, levels: tuple[str, ...]) -> list[str]:
    """The notes give the effect its direction and its unit."""
    notes = []
    effect = "The effect" if estimand.interaction is None else "The predictor's effect"
    if len(levels) == 2:
        notes.append(f"{effect} is that of {levels[1]!r} against the baseline {levels[0]!r}.")
    elif estimand.codes:
        (low, high), gap = arms_of(estimand, ()), estimand.codes[1] - estimand.codes[0]
        if estimand.is_per_unit and gap != 1:
            notes.append(
                f"The arms are coded {low} and {high}. The effect is the slope for one unit, so "
                f"they differ by {gap:g} times as much; with {low} as the baseline it would be "
                "their difference."
            )
        else:
            notes.append(f"{effect} is that of the arm coded {high} against the baseline {low}.")
    if estimand.event is not None:
        notes.append(f"The odds are those of the outcome {estimand.event!r}.")
    return notes


def method_notes(estimand: Estimand) -> list[str]:
    """The notes say how each study's rows became an estimate, in words for a paper."""
    notes = []
    if estimand.pair is not None:
        notes.append(_pairs(estimand))
    if not estimand.has_predictor and estimand.event is None:
        notes.append("Each study's effect was the mean of its outcome.")
    if estimand.interaction is not None:
        notes.append(_interaction(estimand))
    if estimand.event is not None:
        kind = "logistic" if estimand.pair is None else "conditional logistic"
        notes.append(
            f"Each study had a {kind} fit. In one with few events or non-events, the likelihood "
            "was expanded about the studies' common effect, which keeps the estimate finite."
        )
    if estimand.cluster is not None:
        notes.append(_clusters(estimand))
    if estimand.needed_robust:
        notes.append(
            "The outcome's spread changes with the predictor, so that ordinary standard errors "
            "were clearly too small. Heteroskedasticity-robust (HC2) ones were used where larger."
        )
    if estimand.ignored_ids is not None:
        notes.append(
            f"Values of {quoted(estimand.ignored_ids)} repeat within studies, and rows that share "
            "one were taken as independent, not as a pair or a cluster."
        )
    if estimand.is_standardized:
        unit = "residual SD"
        if estimand.pair is not None and estimand.has_predictor:
            unit = "SD of those differences"
        notes.append(f"Each study's estimate was divided by its own {unit}.")
    if estimand.within_study_correlation is not None:
        notes.append(
            "A study's several estimates were averaged by generalised least squares, with a "
            f"correlation of {estimand.within_study_correlation:g} between their errors."
        )
    return notes


def design_notes(estimand: Estimand, levels: tuple[str, ...]) -> list[str]:
    return [*comparison_notes(estimand, levels), *method_notes(estimand)]


def _pairs(estimand: Estimand) -> str:
    rows = f"Rows that share a value of {quoted(estimand.pair)}"
    if estimand.has_predictor:
        return f"{rows} formed a pair, and only differences within pairs were used."
    return f"{rows} were averaged first."


def _clusters(estimand: Estimand) -> str:
    rows = f"Rows that share a value of {quoted(estimand.cluster)} formed a cluster"
    if estimand.event is not None:
        return (
            f"{rows}, and each study's variance was multiplied by its design effect, with one "
            "intraclass correlation for all studies (REML)."
        )
    return (
        f"{rows}, and each study was fitted by generalised least squares, with one cluster "
        "variance and one residual variance for all studies (REML)."
    )


def _interaction(estimand: Estimand) -> str:
    column = quoted(estimand.interaction)
    change = f"for one unit of {column}"
    if len(estimand.moderator_levels) == 2:
        change = "from {!r} to {!r} in {}".format(*estimand.moderator_levels, column)
    return (
        f"Each study's estimate was the change in the predictor's effect {change}, with both main "
        "effects included."
    )
