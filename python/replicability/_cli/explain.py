"""`replicability batch --explain` shows one triplet in full, under the batch's priors."""

from argparse import Namespace
from typing import Any

from replicability._cli.figures import check_figures, write_figure
from replicability._cli.fit import say_answers, say_story
from replicability._cli.terminal import say, show_table
from replicability._data.sources import Reduced
from replicability._io.output import write_text
from replicability._models.many_effects import ManyEffects
from replicability._models.one_effect import OneEffect
from replicability._utils.errors import InputError
from replicability._wording.batch import analysis_note
from replicability._wording.explanation import Explanation, allele_note, explain
from replicability._wording.scale import Scale

SHOWN = ["estimate", "se", "effect_mean", "effect_lower", "effect_upper", "lfsr"]


def check_options(options: Namespace) -> None:
    if options.figure and not options.explain:
        raise InputError("--figure draws the forest plot of one triplet. Name it with --explain.")
    if options.out is None:
        if not (options.explain or options.save):
            raise InputError("Give --out FILE for the results, or --explain ID for one triplet.")
        if options.by_study or options.fdr is not None or options.by:
            raise InputError("--by-study, --fdr and --by are about all triplets, and need --out.")
        if options.report and not options.explain:
            raise InputError("--report needs --out, or --explain for one triplet.")
    check_figures(options.figure, overwrite=options.overwrite)


def show(batch: ManyEffects, data: Reduced, measure: str | None, options: Namespace) -> None:
    """`data` has the one triplet. The report and the figure are of it alone."""
    analysis = "mixture" if batch.analysis_ == "mixture" else "hierarchical"
    # The plots and the report use nothing that scikit-learn adds, and it is slow to import.
    model: Any = explain(batch, data, analysis, measure, OneEffect)
    name = " ".join(options.explain)
    say(f"{name}, under the priors of the batch:", "")
    if isinstance(model, Explanation):
        for eps in model.eps_.ravel().tolist():
            say_story(model._story(eps))
        say(f"Each study alone, and after shrinkage{Scale.of(model.measure_).link_note}:")
        show_table(model.studies_[SHOWN], most=None)
    else:
        say_answers(model)
    say("", *allele_note(data), analysis_note(analysis))

    if options.figure:
        from replicability import plots
        from replicability.plots._forest import forest_size

        write_figure(options.figure, lambda ax: plots.forest(model, ax), forest_size(model))
    if options.report:
        from replicability.report import fit_report

        write_text(options.report, fit_report(model, f"Does the effect of {name} replicate?"))
