"""`replicability fit` fits one effect, or reads a saved fit, and prints the answers."""

from argparse import Namespace
from collections.abc import Hashable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, cast

import pandas as pd
import xarray as xr

from replicability._cli import applicable, checks, inputs, shapes
from replicability._cli.figures import check_figures, write_figure
from replicability._cli.terminal import say, say_losses, show_table
from replicability._data.columns import study_labels
from replicability._data.studies import find_study
from replicability._io import fit_results, saved
from replicability._io.output import check_destination, write_text
from replicability._models.one_effect import OneEffect
from replicability._models.verdict import LEAST_FOR_TREND
from replicability._utils.errors import InputError
from replicability._utils.limits import check_size
from replicability._wording import notes
from replicability._wording.answers import Story, results_sentence, tell
from replicability._wording.scale import Scale
from replicability._wording.verdict import verdict_of
from replicability.checks import predictive_check

if TYPE_CHECKING:
    from replicability import ReplicabilityEstimator

VALUES_PER_PAIR = 40.0
"""`cond` has a row of ten columns for each study and k in both analyses, which is copied once."""


def run(options: Namespace) -> None:
    is_saved = options.file.suffix.lower() in saved.SUFFIXES
    applicable.check_fit(options, is_saved=is_saved)
    inputs.check_out(options, fit_results.SUFFIXES)
    inputs.check_report(options)
    check_figures(options.figure, options.funnel, overwrite=options.overwrite)
    if options.save:
        check_destination(options.save, saved.SUFFIXES, options.overwrite)
    fitted, table = _load(options) if is_saved else _fit(options)
    # The checks and the report use nothing that scikit-learn adds, and it is slow to import.
    model = cast("ReplicabilityEstimator", fitted)
    if options.save:
        model.save(options.save)
    if options.out:
        size = VALUES_PER_PAIR * model.eps_.size * model.posterior_.sizes["study"] ** 2
        check_size(size, "The table of every probability", "Use --save in place of --out.")

    say_answers(model)
    sections = []
    for section in checks.sections(model, table, options):
        say("", section.title)
        if section.table is not None:
            show_table(section.table, most=None)
        say(*section.remarks, indent=3)
        sections.append(section)

    if options.out:
        _write_results(model, sections, options)
    if options.figure or options.funnel:
        _write_figures(model, options)
    if options.report:
        _write_report(model, table, sections, options)


def _fit(options: Namespace) -> tuple[OneEffect, pd.DataFrame]:
    shapes.complete(options, options.file)
    columns, recipe = inputs.column_settings(options, options.file), inputs.recipe(options)
    measure = inputs.implied_measure(options, has_rows="predictor" in columns)
    eps, settings = inputs.threshold(options, measure), inputs.model_settings(options)
    labels = [options.subgroup] if options.subgroup else []
    table = inputs.read_columns(options.file, options, columns, labels)
    if recipe is not None:
        columns = {"study": options.study, "effect": (recipe.kind, *recipe.columns)}
    original = _label(options.original, study_labels(table, options.study))
    model = OneEffect(
        eps, measure=measure, subgroup=options.subgroup, original=original, **columns, **settings
    )
    return model.fit(table), table


def _load(options: Namespace) -> tuple[OneEffect, None]:
    """A saved fit can be read at another eps or k, with another original, or as a named measure."""
    model = OneEffect.load(options.file)
    fit = model._fitted()
    if options.subgroup not in (None, model.subgroup):
        raise InputError("A saved fit keeps no other columns. Fit the data file with --subgroup.")
    model.n_jobs = options.jobs
    model.allow = options.allow or model.allow
    if options.k is not None:
        model.k = options.k
    if options.original is not None:
        model.original = _label(options.original, fit.labels)
        find_study(model.original, fit.labels)
    if options.measure or model.measure_ is None:
        model.measure = inputs.implied_measure(options, fit.studies.from_rows)
    if inputs.has_threshold(options):
        model.eps = inputs.threshold(options, model.measure_)
    return model, None


def _label(text: str | None, labels: "pd.Series[Any] | pd.Index") -> Hashable:
    """An option is text, but the label that it names may be a number."""
    return next((label for label in labels.unique().tolist() if str(label) == text), text)


def say_story(story: Story) -> None:
    say(story.verdict, "")
    if story.caveat:
        say(story.caveat, "")
    for number, facet in enumerate(story.facets, 1):
        say(f"{number}. {facet.question}")
        say(facet.answer, indent=3)
    if story.facets:
        say("")


def say_answers(model: "ReplicabilityEstimator") -> None:
    thresholds, fit = model.eps_.ravel().tolist(), model._fitted()
    for story in tell(model, thresholds):
        say_story(story)
    say(results_sentence(model), "")
    say(*notes.data_notes(model), *(notes.eps_note(model, eps) for eps in thresholds))
    if fit.account and fit.studies.from_rows:
        say_losses(fit.account)
    say(*notes.classical_notes(model))
    witnesses = model._witnesses()._fitted()
    if witnesses.study_count >= LEAST_FOR_TREND:
        say(notes.small_study_note(witnesses.studies, Scale.of(model.measure_)))
    say(notes.sampling_note(model))


def _probabilities(sections: list[checks.Section]) -> dict[str, xr.Dataset]:
    return {one.name: one.probabilities for one in sections if one.probabilities is not None}


def _write_results(
    model: "ReplicabilityEstimator", sections: list[checks.Section], options: Namespace
) -> None:
    thresholds, scale = model.eps_.ravel().tolist(), Scale.of(model.measure_)
    results = {
        analysis: model.probabilities(analysis, eps=thresholds, k="all")
        for analysis in ("hierarchical", "independent")
    }
    table = fit_results.tidy(results | _probabilities(sections))
    if scale.is_transformed:
        table = table.assign(eps_natural=scale.natural(table["eps"]), measure=model.measure_)
    verdicts = [
        vars(verdict_of(model, eps)) | {"eps_natural": float(scale.natural(eps))}
        for eps in thresholds
    ]
    context = {
        "verdicts": verdicts,
        "results": results_sentence(model),
        "measure": model.measure_,
        "settings": inputs.recorded(model, options),
        "levels": model.levels_,
        "estimand": model._fitted().estimand.to_plain(),
        "priors": asdict(model.priors_),
        "diagnostics": model.diagnostics_,
        "studies": model.studies_.reset_index(),
        "account": model.account_,
    }
    details = {one.name: one.details for one in sections if one.details is not None}
    fit_results.write(options.out, table, context | details)


def _write_figures(model: "ReplicabilityEstimator", options: Namespace) -> None:
    from replicability import plots
    from replicability.plots._forest import forest_size

    if options.figure:
        write_figure(
            options.figure,
            lambda ax: plots.forest(model, ax, groups=options.groups, sides=options.sides),
            forest_size(model),
        )
    if options.funnel:
        write_figure(options.funnel, lambda ax: plots.funnel(model, ax))


def _write_report(
    model: "ReplicabilityEstimator",
    table: pd.DataFrame | None,
    sections: list[checks.Section],
    options: Namespace,
) -> None:
    from replicability.report import fit_report

    found = _probabilities(sections)
    found |= {one.name: one.findings for one in sections if one.findings is not None}
    if "predictive" not in found:
        # A report goes to readers who cannot run the check themselves.
        found["predictive"] = predictive_check(model, table)
    title = f"Does the effect in {options.file.name} replicate?"
    words = {"groups": options.groups, "sides": options.sides, "outcome": options.outcome_name}
    page = fit_report(model, title, found, **words)
    write_text(options.report, page)
