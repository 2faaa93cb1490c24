"""`replicability fit`"""

from argparse import Namespace
from dataclasses import asdict

from replicability import narrative
from replicability.cli import inputs
from replicability.cli.terminal import say
from replicability.estimator import ReplicabilityEstimator
from replicability.io import fit_results
from replicability.io.output import check_destination, is_result


def run(options: Namespace) -> None:
    eps = inputs.threshold(options)
    if options.out:
        overwrite = options.overwrite or is_result(options.out)
        check_destination(options.out, fit_results.SUFFIXES, overwrite)
    columns = inputs.column_settings(options)
    model = ReplicabilityEstimator(eps, **columns, **inputs.model_settings(options))
    model.fit(inputs.read_columns(options.file, options, columns))
    eps = model.eps_.ravel().tolist()
    analyses = ("hierarchical", "independent")
    results = {name: model.probabilities(name, eps=eps, k="all") for name in analyses}

    if options.out:
        context = {
            "settings": inputs.recorded(model, options),
            "levels": model.levels_,
            "priors": asdict(model.priors_),
            "diagnostics": model.diagnostics_,
            "studies": model.studies_.reset_index(),
        }
        fit_results.write(options.out, results, context)

    k = results["hierarchical"].attrs["headline_k"]
    for threshold in eps:
        story = narrative.tell(*(result.sel(eps=threshold, k=k) for result in results.values()))
        say(story.verdict, "")
        for number, facet in enumerate(story.facets, 1):
            say(f"{number}. {facet.question}")
            say(facet.answer, indent=3)
        say("")
    say(*narrative.data_notes(model), narrative.sampling_note(model))
