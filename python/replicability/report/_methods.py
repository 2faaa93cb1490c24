"""The methods paragraph says what was done to which data, in words that a paper can take over."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING

from replicability._data.individuals import NO_OTHER_ARM
from replicability._data.sources import as_list
from replicability._models.computed import Recipe
from replicability._models.one_fit import OneFit, left_out
from replicability._models.verdict import LEAST_FOR_TREND
from replicability._utils.measures import (
    CELLS,
    COUNTS,
    FORMULAS,
    GROUPS,
    PAIRED,
    RATE,
    RATES,
    SHARE,
)
from replicability._utils.messages import listing, quoted
from replicability._wording.designs import design_notes
from replicability._wording.notes import eps_note
from replicability._wording.phrases import quorum
from replicability._wording.scale import Scale
from replicability._wording.verdict import Verdict
from replicability.priors import Priors
from replicability.report._page import prior_rows, software

if TYPE_CHECKING:
    from replicability import ReplicabilityEstimator

PARAMETERS = {
    "beta": "the underlying effect",
    "tau_beta": "its heterogeneity",
    "alpha": "the underlying intercept",
    "tau_alpha": "its heterogeneity",
    "sigma": "each study's residual SD",
}

CORRECTED: dict[tuple[Hashable, ...], str] = {
    COUNTS: "all four cells",
    SHARE: "both cells",
    RATES: "both counts",
    RATE: "the count",
}
"""A continuity correction is added to these parts of each kind of input."""


def methods(
    model: "ReplicabilityEstimator",
    verdict: Verdict,
    outcome: str | None,
    groups: Sequence[str] | None,
) -> str:
    """`outcome` and `groups` are the user's words for what the columns hold."""
    fit, witnesses = model._fitted(), model._witnesses()._fitted()
    count = witnesses.study_count
    fitted = f"{count} studies"
    if verdict.original is not None:
        fitted = f"the {count} replications" if count > 1 else "the replication"
    sentences = [
        "We assessed replicability with the Bayesian framework of Alongi, Altoè and Parmigiani "
        f"(2026), fitting a Student-t hierarchical model to {fitted}.",
        *([f"The outcome was {outcome}."] if outcome else []),
        *_data(model, groups),
        *_exclusions(fit),
        eps_note(model, verdict.eps),
        *_criterion(model, verdict),
        _priors(witnesses),
        _sampling(witnesses),
        software(witnesses.sampling.engine, model.random_state),
    ]
    return " ".join(sentences)


def _column(name: Hashable) -> str:
    return f"column {name}" if isinstance(name, int) else quoted(name)


def _data(model: "ReplicabilityEstimator", groups: Sequence[str] | None) -> list[str]:
    fit = model._fitted()
    if fit.studies.has_rows:
        return _rows(model)
    source = _designed(model) if fit.studies.has_design else _summaries(model, groups)
    return [*source, *design_notes(fit.estimand, fit.levels)]


def _outcome(model: "ReplicabilityEstimator") -> str:
    return "the outcome" if model.outcome is None else f"the outcome {_column(model.outcome)}"


def _adjustment(model: "ReplicabilityEstimator") -> str:
    if model.covariates == "remainder":
        return ", adjusted for all other columns"
    covariates = as_list(model.covariates)
    return f", adjusted for {listing(covariates, len(covariates))}" if covariates else ""


def _designed(model: "ReplicabilityEstimator") -> list[str]:
    fit, estimates = model._fitted(), Scale.of(model.measure_).measure.estimates
    predictor = f" on {_column(model.predictor)}" if fit.estimand.has_predictor else ""
    errors = (
        "heteroskedasticity-robust (HC2) standard errors"
        if model.robust or fit.estimand.needed_robust
        else "standard errors"
    )
    return [
        f"From {fit.studies.n.sum():,.0f} individual observations we computed the studies' "
        f"{estimates} of {_outcome(model)}{predictor}{_adjustment(model)}. Their {errors} were "
        "taken as known.",
        *_larger_errors(model),
    ]


def _rows(model: "ReplicabilityEstimator") -> list[str]:
    fit = model._fitted()
    outcome = _outcome(model)
    effect = f"the slope of {outcome} on {_column(model.predictor)}"
    if len(fit.levels) == 2:
        baseline, level = map(quoted, fit.levels)
        effect = f"the mean difference in {outcome} between {level} and the baseline {baseline}"
    effect += _adjustment(model)
    observations = f"{fit.studies.n.sum():,.0f} individual observations"
    data = f"The {observations} were modelled as normal, with a residual SD for each study."
    if fit.studies.robust:
        data = (
            f"The {observations} gave each study a least-squares estimate with a "
            "heteroskedasticity-robust (HC2) standard error, which was taken as known."
        )
    return [f"Each study's effect was {effect}.", data, *_larger_errors(model)]


def _larger_errors(model: "ReplicabilityEstimator") -> list[str]:
    if not model._fitted().estimand.needed_robust:
        return []
    return [
        "Each HC2 error was widened for the number of observations that it rests on, and the "
        "ordinary error was used where that was still the larger."
    ]


def _summaries(model: "ReplicabilityEstimator", groups: Sequence[str] | None) -> list[str]:
    fit, estimates = model._fitted(), Scale.of(model.measure_).measure.estimates
    if fit.from_batch:
        sentences = [f"The data were the studies' {estimates}, with errors taken as known."]
    elif fit.recipe is None:
        spread, column = ("standard errors", model.se)
        if model.variance is not None:
            spread, column = ("sampling variances", model.variance)
        source = "" if model.outcome is None else f" ({_column(model.outcome)})"
        sentences = [
            f"The data were the studies' {estimates}{source} and their {spread} "
            f"({_column(column)}), which were taken as known."
        ]
    else:
        sentences = [
            f"From {_inputs(fit.recipe, groups)} we computed {estimates} and their standard "
            "errors, which were taken as known.",
            *_continuity_correction(fit),
        ]
    if fit.studies.correlation is not None:
        given = model.error_correlation
        size = f"of {given:g}" if isinstance(given, int | float) else "from a stated matrix"
        sentences.append(f"The studies' errors had a correlation {size}.")
    return sentences


def _inputs(recipe: Recipe, groups: Sequence[str] | None) -> str:
    first, second = "a first group", "a second"
    if groups is not None:
        first, second = (f"the {name} group" for name in groups)
    words = {
        COUNTS: "the events in {first} ({} of {}) against {second} ({} of {})",
        GROUPS: "the mean, SD and size of {first} ({}, {}, {}) against {second} ({}, {}, {})",
        ("r", "n"): "each study's correlation ({}) and size ({})",
        ("ratio", "lower", "upper"): "each study's ratio ({}) and 95% interval ({} to {})",
        CELLS: "the events and non-events in {first} ({}, {}) against {second} ({}, {})",
        RATES: "the events in {first} ({} in {}) against {second} ({} in {})",
        SHARE: "each study's events ({}) and size ({})",
        RATE: "each study's events ({}) and time at risk ({})",
        ("mean", "sd", "n"): "each study's mean ({}), SD ({}) and size ({})",
        PAIRED: "the mean and SD of one measurement ({}, {}) against another of the same people "
        "({}, {}), their number ({}) and the measurements' correlation ({})",
        ("t", "n"): "each study's t ({}) and size ({})",
        ("t", "n1", "n2"): "each study's t ({}) and the sizes of {first} ({}) and {second} ({})",
        ("f", "n", "sign"): "each study's F ({}), size ({}) and direction ({})",
        ("f", "n1", "n2", "sign"): "each study's F ({}), the sizes of {first} ({}) and {second} "
        "({}), and its direction ({})",
    }
    columns = map(_column, recipe.columns)
    return words[FORMULAS[recipe.kind].inputs].format(*columns, first=first, second=second)


def _continuity_correction(fit: OneFit) -> list[str]:
    if fit.inputs is None or tuple(fit.inputs) not in CORRECTED:
        return []
    counts = fit.inputs.reindex(fit.labels)
    events = counts.filter(like="events").to_numpy()
    has_empty_cell = (events == 0).any(axis=1)
    if tuple(counts) in (COUNTS, SHARE):
        has_empty_cell |= (events == counts.filter(regex="^n").to_numpy()).any(axis=1)
    if not has_empty_cell.any():
        return ["No analysed table had an empty cell, so no continuity correction was applied."]
    corrected = fit.labels[has_empty_cell]
    return [
        f"As a continuity correction, 0.5 was added to {CORRECTED[tuple(counts)]} in "
        f"{_studies(len(corrected))} with an empty cell ({listing(corrected)})."
    ]


def _studies(count: int) -> str:
    return "1 study" if count == 1 else f"{count:,} studies"


def _exclusions(fit: OneFit) -> list[str]:
    by_reason = defaultdict(list)
    for label, reason in left_out(fit.all_studies).items():
        by_reason[reason].append(label)
    sentences = [
        f"We excluded {_studies(len(labels))} ({listing(labels)}): {reason}."
        for reason, labels in by_reason.items()
    ]
    if fit.rows_dropped and fit.studies.from_rows:
        rows = "1 row" if fit.rows_dropped == 1 else f"{fit.rows_dropped:,} rows"
        sentences.append(f"We dropped {rows} with a missing value.")
    lines = fit.account.lines.values() if fit.account else ()
    if unpaired := sum(line.left_out[NO_OTHER_ARM] for line in lines):
        rows = "1 row" if unpaired == 1 else f"{unpaired:,} rows"
        sentences.append(f"We dropped {rows} whose pair lacked the other arm.")
    return sentences or ["No study was excluded."]


def _criterion(model: "ReplicabilityEstimator", verdict: Verdict) -> list[str]:
    fit = model._fitted()
    count = fit.study_count
    required = f"{quorum(verdict.k, count)} pass that threshold in one direction"
    if verdict.original is not None:
        count -= 1
        others = f"{quorum(verdict.k, count, 'replications')} pass"
        required = (
            f"{others if count > 1 else 'the replication passes'} that threshold in the direction "
            f"of the original ({quoted(verdict.original)}), judged without the original's data"
        )
    sentences = [
        f"Replication required a posterior probability of at least 80% that {required}.",
        f"The direction also had to be significant without the "
        f"{'strongest study' if verdict.original is None else 'original'} (one-sided 5%).",
    ]
    if count >= LEAST_FOR_TREND:
        by_size = fit.studies.has_design
        sentences.append(
            "We tested for small-study effects with a random-effects regression of the estimates "
            f"on {'the errors that their sizes give' if by_size else 'their standard errors'}."
        )
    if fit.subgroups is not None:
        sentences.append(f"Each level of {_column(fit.subgroups.name)} was also fitted alone.")
    return sentences


def _priors(fit: OneFit) -> str:
    source = "scaled from the data"
    if fit.from_batch:
        source = "those of the batch that the effect belongs to"
    elif fit.given_priors != Priors():
        given = [name for name, value in vars(fit.given_priors).items() if value is not None]
        given = [name for name in given if name != "standardized"]
        source = f"set by us ({', '.join(given)}) and otherwise {source}"
    rows = prior_rows(fit.priors)
    priors = "; ".join(
        f"for {what}, {rows[name]}" for name, what in PARAMETERS.items() if name in rows
    )
    intercept = f" Intercepts were taken {rows['intercept']}." if "intercept" in rows else ""
    return f"The priors, as t(df, location, scale), were {source}: {priors}.{intercept}"


def _sampling(fit: OneFit) -> str:
    sampling = fit.sampling
    sampler = "Stan's NUTS sampler" if sampling.engine == "stan" else "a collapsed Gibbs sampler"
    return (
        f"We drew {fit.posterior['beta'].size:,} posterior samples with {sampler} (largest R-hat "
        f"{sampling.rhat:.3f}; largest Monte Carlo standard error {sampling.mcse:.2g})."
    )
