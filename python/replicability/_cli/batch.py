"""This is `replicability batch`."""

from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd

from replicability._cli import applicable, batch_inputs, explain, inputs, shapes
from replicability._cli.terminal import say, show
from replicability._data.account import Account
from replicability._data.correlation import CorrelationSource
from replicability._data.design import Estimand
from replicability._data.sources import Reduced
from replicability._io import rows, saved
from replicability._io.output import check_destination, write_text
from replicability._mixture.discovery import check_fdr
from replicability._models import gene_list
from replicability._models.batch_lists import list_columns, list_counts
from replicability._models.batch_pass import Pass
from replicability._models.clear_effects import ClearEffects
from replicability._models.digest import Digest
from replicability._models.explain import find_each, single_out
from replicability._models.gene_list import DEFAULT_FDR, file_beside
from replicability._models.many_effects import ManyEffects
from replicability._utils.errors import InputError
from replicability._wording.account import account_lines
from replicability._wording.batch import (
    analysis_note,
    correlation_advice,
    correlation_note,
    hidden_effects_note,
)
from replicability._wording.designs import design_notes
from replicability._wording.scale import Scale
from replicability.empirical_bayes import EmpiricalBayes
from replicability.priors import Priors
from replicability.thresholds import Correlation, Ratio

if TYPE_CHECKING:
    from replicability import BatchReplicabilityEstimator
    from replicability.genome import GenotypeFiles, LongFile, StudyFiles, WideFiles


def run(options: Namespace) -> None:
    kind, paths = batch_inputs.kind_of(options)
    applicable.check_batch(options, kind, paths)
    if kind == applicable.LONG:
        shapes.complete(options, paths[0])
    eps = options.eps_column or inputs.threshold(options)
    explain.check_options(options)
    inputs.check_report(options)
    if _reports_all(options) and isinstance(eps, list):
        raise InputError("A batch's report takes one --eps; its slider shows others.")
    _complete_list_options(options)
    columns = inputs.column_settings(options, paths[0] if kind == applicable.LONG else None)
    settings = inputs.model_settings(options)
    settings["priors"] = _priors(options, settings.get("priors", Priors()))
    settings["analysis"] = (options.analysis or ["auto"])[0]
    _check_options(options, eps)
    triplet = options.triplet or ["triplet"]
    if kind == applicable.LONG:
        triplet = [*(name for name in options.by or () if name not in triplet), *triplet]
    settings |= {"original": options.original, "selected_in": options.selected_in}
    model = ManyEffects(eps, triplet=triplet, **columns, **settings)
    # Runs and the report use nothing that scikit-learn adds, and it is slow to import.
    batch = cast("BatchReplicabilityEstimator", model)
    has_rows = "predictor" in columns and not (options.wide or batch_inputs.named_files(options))
    measure = inputs.implied_measure(options, has_rows)
    files = batch_inputs.streamed(options)
    # A run checks its own destinations, since it knows those that it wrote before a stop.
    if options.save and (files is None or options.out is None):
        check_destination(options.save, saved.SUFFIXES, options.overwrite)
    teacher = batch_inputs.teacher(batch, options, columns)
    if teacher is not None and not options.analysis:
        batch.analysis = teacher.analysis_
    if files is None:
        summary = _in_memory(batch, teacher, options, columns, measure)
    else:
        summary = _in_parts(batch, teacher, files, options, measure)
    if summary is not None:
        _summarise(summary, eps, measure, options)
    if options.save:
        say(f"Saved what the batch learned to {options.save}, for --learn-from.")


def _complete_list_options(options: Namespace) -> None:
    """A list by gene has a rate and a file, whether or not they were given."""
    if options.by_out and not options.by:
        raise InputError("--by-out is the file for the list of --by. Add --by gene, or the like.")
    if options.by:
        options.fdr = DEFAULT_FDR if options.fdr is None else options.fdr
        options.by_out = options.by_out or file_beside(options.out, options.by)
    if options.fdr is not None:
        check_fdr(options.fdr)


def _summarise(
    summary: dict[str, Any], eps: object, measure: str | None, options: Namespace
) -> None:
    """`summary` holds the settings, priors and counts, as a run's `_run.json` does."""
    estimand = Estimand.from_plain(summary.get("estimand"))
    scale = Scale.of(estimand.measure or measure)
    clear = ClearEffects.from_plain(summary.get("clear_effects", {}))
    if clear.are_hidden:
        say(hidden_effects_note(clear, min(_shared_eps(eps, scale), default=None), scale), "")
    counts = dict(summary["counts"])
    say(f"Wrote {counts.pop('triplets', 0):,} triplets to {options.out}.")
    say(*(f"{what}: {count:,}" for what, count in sorted(counts.items())), indent=2)
    # A run of format 1 has no account.
    if "account" in summary:
        say("Each study's rows:")
        for line in account_lines(Account.from_json(summary["account"])):
            show(f"  {line}")
    if unit := summary.get("unit"):
        say(unit)
    if listed := summary.get("genes"):
        say(
            f"Wrote the list by {' and '.join(options.by)}, best first, to {options.by_out}. "
            f"Discoveries in it: {listed['discoveries']:,} of {listed['rows']:,}."
        )
    say(*design_notes(estimand, tuple(summary.get("levels", ()))))
    say(*_eps_notes(eps, scale), *_notes(summary))


def _reports_all(options: Namespace) -> bool:
    return bool(options.report and not options.explain)


def _write_report(
    options: Namespace,
    measure: str | None,
    batch: ManyEffects,
    digest: Digest,
    find: Callable[[pd.Index], list[Reduced]],
    summary: dict[str, Any],
) -> None:
    from replicability.report._batch import report_of
    from replicability.report._findings import Findings

    found = Findings(
        batch=batch,
        digest=digest,
        find=find,
        counts=summary["counts"],
        measure=batch.measure_ or measure,
        fdr=options.fdr,
        was_fitted_here=True,
    )
    write_text(options.report, report_of(found))


def _eps_notes(eps: object, scale: Scale) -> Iterator[str]:
    """Where the estimates are transformed, a threshold that all share is stated on both scales."""
    if scale.is_transformed and (shared := _shared_eps(eps, scale)):
        labels = "; ".join(scale.eps_label(value) for value in shared)
        yield f"The effects are {scale.measure.estimates}, and eps is {labels}."


def _shared_eps(eps: object, scale: Scale) -> list[float]:
    """The list is empty if each triplet has its own."""
    if isinstance(eps, Ratio | Correlation):
        return [abs(float(scale.modelled(eps.size)))]
    return np.ravel(eps).tolist() if isinstance(eps, float | list) else []


def _notes(summary: dict[str, Any]) -> Iterator[str]:
    """A run folder of format 1 records no `analysis` or `correlation_source`."""
    analysis = summary.get("analysis", "hierarchical")
    yield analysis_note(analysis)
    if summary.get("learned_from") == "other data":
        yield "The priors were learned from the data of --learn-from."
    elif (study := summary["settings"].get("selected_in")) is not None:
        yield f"The mixture was learned from the other studies, given that {study} chose the hits."
    if analysis in ("hierarchical", "prior"):
        yield f"Priors: {Priors(**summary['priors'])!r}"
    matrix = pd.DataFrame(summary["error_correlation"]) if summary["error_correlation"] else None
    inferred = CorrelationSource.of_format_1(summary["settings"]["error_correlation"], matrix)
    source = CorrelationSource(summary.get("correlation_source", inferred))
    yield " ".join([correlation_note(matrix, source), *correlation_advice(source)])


def _priors(options: Namespace, given: Priors) -> EmpiricalBayes | Priors | None:
    if options.prior and options.learn not in (None, "none"):
        raise InputError("--prior gives the priors and --learn learns them. Use one.")
    if options.prior or options.learn == "none":
        return given
    return None if options.learn is None else EmpiricalBayes(standardize=options.learn != "raw")


def _check_options(options: Namespace, eps: object) -> None:
    uses_student_t = {"auto", "hierarchical", "prior"} & set(options.analysis or ["auto"])
    if not uses_student_t and (options.prior or options.learn or options.engine == "stan"):
        raise InputError(
            "--prior, --learn and --engine stan are for the hierarchical analysis. Add it to "
            "--analysis, or leave them out."
        )
    if options.by_study:
        if isinstance(eps, list):
            raise InputError("--by-study takes one --eps.")
        if options.by_study.resolve() == options.out.resolve():
            raise InputError("--by-study and --out need different names.")


def _in_parts(
    batch: "BatchReplicabilityEstimator",
    teacher: ManyEffects | None,
    files: "StudyFiles | WideFiles | LongFile | GenotypeFiles",
    options: Namespace,
    measure: str | None,
) -> dict[str, Any] | None:
    """The result is the summary, if there is an --out."""
    from replicability.genome._runs import fit_alone, fit_and_find, score_to_parts

    if options.explain:
        explain.show(*fit_and_find(batch, files, options.explain, teacher), measure, options)
    if options.out is None:
        if options.save:
            fit_alone(batch, files, teacher).save(options.save)
        return None
    try:
        cluster = (
            import_module("distributed").Client(options.scheduler)
            if options.scheduler
            else nullcontext()
        )
    except ImportError:
        raise ImportError("--scheduler needs Dask: install replicability[dask].") from None
    is_reported = False

    def report(*found: Any) -> None:
        nonlocal is_reported
        _write_report(options, measure, *found)
        is_reported = True

    with cluster as client:
        summary = score_to_parts(
            batch,
            files,
            options.out,
            fdr=options.fdr,
            analyses=options.analysis,
            by_study=options.by_study,
            by=options.by,
            by_out=options.by_out,
            learn_from=cast("BatchReplicabilityEstimator | None", teacher),
            save=options.save,
            client=client,
            overwrite=options.overwrite,
            on_digest=report if _reports_all(options) else None,
        )
    if _reports_all(options) and not is_reported:
        raise InputError("This run was finished before. Add --overwrite to redo it with a report.")
    return summary


def _in_memory(
    batch: "BatchReplicabilityEstimator",
    teacher: ManyEffects | None,
    options: Namespace,
    columns: dict[str, Any],
    measure: str | None,
) -> dict[str, Any] | None:
    """The result is the summary, if there is an --out."""
    for path in filter(None, (options.out, options.by_study, options.by_out)):
        check_destination(path, rows.SUFFIXES, options.overwrite)
    reduced = batch_inputs.read(batch, options, columns)
    chosen = single_out(reduced, options.explain) if options.explain else None
    if teacher is None:
        batch.fit(reduced)
    else:
        batch._borrow(teacher, reduced)
    if options.save:
        batch.save(options.save)
    if chosen is not None:
        explain.show(batch, chosen, measure, options)
    if options.out is None:
        return None

    scoring = Pass(batch, reduced, options.analysis, digested=_reports_all(options))
    listed, genes = {}, None
    if options.by:
        genes = batch._gene_list(batch._shortlist(scoring.job, options.by), options.fdr)
    if options.fdr is not None:
        listed = list_columns(scoring.mixture_probabilities(), options.fdr)

    context = batch._context(inputs.recorded(batch, options))
    context["account"] = reduced.account().to_json()
    rows.write(options.out, scoring.frames(listed), context)
    if options.by_study:
        rows.write(options.by_study, batch._long_frames(reduced, None), context)
    if genes is not None:
        rows.write(options.by_out, [genes.table], context)
    counts = reduced.counts | reduced.omissions() | scoring.counts | list_counts(listed)
    found = {"counts": counts, "clear_effects": scoring.clear_effects.to_plain()}
    summary = context | found | {"genes": None if genes is None else gene_list.counts(genes.table)}
    if _reports_all(options):
        digest = scoring.digest(with_ladder=genes is None)
        digest = digest if genes is None else digest._with_genes(genes, options.by)
        _write_report(options, measure, batch, digest, partial(find_each, reduced), summary)
    return summary
