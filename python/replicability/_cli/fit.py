"""`replicability fit` fits one effect, or reads a saved fit, and prints the answers."""

from argparse import Namespace
from dataclasses import asdict
from typing import TYPE_CHECKING, cast

import pandas as pd

from replicability._cli import checks, inputs
from replicability._cli.terminal import say, show_table
from replicability._io import fit_results
from replicability._io.output import check_destination, write_text
from replicability._models.one_effect import OneEffect
from replicability._utils.errors import InputError
from replicability._utils.limits import check_size
from replicability._wording import notes
from replicability._wording.answers import tell

if TYPE_CHECKING:
    from replicability import ReplicabilityEstimator

SAVED = (".nc",)
VALUES_PER_PAIR = 40.0
"""`cond` has a row of ten columns for each study and k in both analyses, which is copied once."""


def run(options: Namespace) -> None:
    inputs.check_out(options, fit_results.SUFFIXES)
    inputs.check_report(options)
    if options.save:
        check_destination(options.save, SAVED, options.overwrite)
    fitted, table = _load(options) if options.file.suffix.lower() in SAVED else _fit(options)
    # The checks and the report use nothing that scikit-learn adds, and it is slow to import.
    model = cast("ReplicabilityEstimator", fitted)
    if options.save:
        model.save(options.save)

    eps, k = model.eps_.ravel().tolist(), model._headline_k()
    analyses = ("hierarchical", "independent")
    if options.out:
        size = VALUES_PER_PAIR * len(eps) * model.posterior_.sizes["study"] ** 2
        check_size(size, "The table of every probability", "Use --save in place of --out.")
    ks = "all" if options.out else [k]
    results = {name: model.probabilities(name, eps=eps, k=ks) for name in analyses}
    for threshold in eps:
        story = tell(*(result.sel(eps=threshold, k=k) for result in results.values()))
        say(story.verdict, "")
        for number, facet in enumerate(story.facets, 1):
            say(f"{number}. {facet.question}")
            say(facet.answer, indent=3)
        say("")
    say(
        *notes.data_notes(model),
        notes.classical_note(model),
        notes.sampling_note(model),
    )

    details = {}
    for section in checks.sections(model, table, options):
        say("", section.title)
        if section.table is not None:
            show_table(section.table, most=None)
        say(*section.remarks, indent=3)
        if section.probabilities is not None:
            results[section.name] = section.probabilities
        if section.details is not None:
            details[section.name] = section.details

    if options.out:
        context = {
            "settings": inputs.recorded(model, options),
            "levels": model.levels_,
            "priors": asdict(model.priors_),
            "diagnostics": model.diagnostics_,
            "studies": model.studies_.reset_index(),
        }
        fit_results.write(options.out, results, context | details)
    if options.report:
        from replicability.report import fit_report

        title = f"Does the effect in {options.file.name} replicate?"
        write_text(options.report, fit_report(model, title, results))


def _fit(options: Namespace) -> tuple[OneEffect, pd.DataFrame]:
    eps, columns = inputs.threshold(options), inputs.column_settings(options)
    model = OneEffect(eps, **columns, **inputs.model_settings(options))
    table = inputs.read_columns(options.file, options, columns)
    return model.fit(table), table


def _load(options: Namespace) -> tuple[OneEffect, None]:
    """A saved fit can be read at another eps or k."""
    if options.prior or options.robust or options.covariates:
        raise InputError("A saved fit's model cannot change. Fit the data file again.")
    model = OneEffect.load(options.file)
    model.n_jobs = options.jobs
    if options.k is not None:
        model.k = options.k
    if inputs.has_threshold(options):
        model.eps = inputs.threshold(options)
    return model, None
