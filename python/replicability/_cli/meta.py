"""`replicability meta` pools the studies of one effect, or of each of many."""

from argparse import Namespace
from dataclasses import replace

import numpy as np
import pandas as pd

from replicability._cli import applicable, inputs, shapes
from replicability._cli.figures import check_figures, write_figure
from replicability._cli.terminal import say, say_losses, show_table
from replicability._data.guards import check_studies
from replicability._data.sources import Reduced
from replicability._data.studies import Studies
from replicability._data.tables import account_of_rows, reduce_table
from replicability._io import rows
from replicability._models.computed import reduce_computed
from replicability._models.eps import check_pooled_unit, resolve_eps
from replicability._models.measure import resolve_measure
from replicability._models.one_effect import OneEffect
from replicability._utils.allow import allowed
from replicability._utils.errors import InputError
from replicability._utils.limits import check_size
from replicability._utils.threads import thread_count
from replicability._wording import notes
from replicability._wording.account import account_lines
from replicability._wording.scale import Scale
from replicability.classical import (
    across_features,
    meta_analysis,
    partial_conjunction,
    small_study_test,
)
from replicability.classical._meta import METHODS

EFFECTS = ("estimate", "lower", "upper", "prediction_lower", "prediction_upper")
"""These results are effects, and so have a natural scale."""
SHOWN_OF_MANY = ("studies", "estimate", "se", "p", "i2", "partial_conjunction_p", "small_study_p")


def run(options: Namespace) -> None:
    inputs.check_out(options, rows.SUFFIXES)
    check_figures(options.funnel, overwrite=options.overwrite)
    if options.funnel and options.triplet:
        raise InputError("A funnel plot shows one effect. Leave out --triplet or the figure.")
    applicable.check_dialect(options, [options.file])
    shapes.complete(options, options.file)
    reduced = _read(options)
    studies = reduced.studies.usable()
    if studies.counts.max(initial=0) < 2:
        say(*notes.omissions(reduced))
        raise InputError(
            "A meta-analysis needs at least two usable studies. Check the study column."
        )
    implied = inputs.implied_measure(options, studies.from_rows)
    measure = resolve_measure(implied, reduced.estimand.measure, None, studies.from_rows)
    check_studies(reduced, allowed(options.allow), measure)
    scale, eps = Scale.of(measure), _threshold(options, measure, studies)
    check_size(10.0 * len(studies.triplets) * len(studies.labels), "The table", "Split the file.")
    estimates, se = (
        pd.DataFrame(studies.by_label(v), columns=studies.labels)
        for v in (studies.estimate, studies.se)
    )
    trend = small_study_test(estimates, studies.by_label(studies.for_trend().se))
    tests = {
        "partial_conjunction_p": partial_conjunction(estimates, se, options.k, eps),
        "small_study_z": trend.z,
        "small_study_p": trend.p,
    }

    def pooled(method: str) -> pd.DataFrame:
        found = meta_analysis(estimates, se, method)._asdict()
        natural = EFFECTS if scale.is_transformed else ()
        found |= {f"{name}_natural": scale.natural(found[name]) for name in natural}
        return pd.DataFrame(found | tests)

    if options.triplet:
        result = pooled(options.method or METHODS[0]).set_axis(studies.triplets)
    else:
        methods = pd.Index([options.method] if options.method else METHODS, name="method")
        result = pd.concat(map(pooled, methods)).set_axis(methods)
    account = account_of_rows(reduced)
    if options.out:
        context = {"settings": inputs.recorded_options(options), "account": account.to_json()}
        rows.write(options.out, [result], context)
    if options.funnel:
        from replicability.plots._funnel import funnel_of

        write_figure(options.funnel, lambda ax: funnel_of(studies, ax, measure))

    if options.triplet:
        show_table(result.filter([*SHOWN_OF_MANY, "estimate_natural"]))
        agreement = across_features(estimates, se).drop_dims("strength").to_dataframe()
        say("", "Agreement of each pair of studies over all effects:")
        show_table(agreement[np.triu(np.ones((len(studies.labels),) * 2, dtype=bool), 1).ravel()])
        say("")
    else:
        show_table(result.T)
        say("", notes.pooled_note(studies, scale, options.method or METHODS[0]))
        say(notes.small_study_note(studies, scale))
    if scale.is_transformed:
        say(f"The table has {scale.measure.estimates}, and under _natural the {scale.noun}s.")
    enough = "a majority" if options.k is None else f"at least {options.k}"
    bar = f"eps ({scale.eps_label(eps)})" if scale.is_transformed else f"±{eps:g}"
    say(f"Partial conjunction tests whether {enough} pass {bar} in one direction.")
    say(*notes.omissions(reduced))
    # One effect's summary data have a row for each study, and those left out are named above.
    if options.triplet:
        say("The rows of each study:")
        say(*account_lines(account), indent=2)
    elif studies.from_rows:
        say_losses(account)


def _read(options: Namespace) -> Reduced:
    columns, keys = inputs.column_settings(options, options.file), options.triplet or []
    table = inputs.read_columns(options.file, options, columns, keys)
    settings = inputs.design(options).stated() | {"robust": options.robust, "allow": options.allow}
    roles = replace(OneEffect(**columns, **settings)._roles(), triplet=keys)
    threads = thread_count(None)
    if (recipe := inputs.recipe(options)) is None:
        return reduce_table(table, None, roles, threads)
    return reduce_computed(table, recipe, replace(roles, outcome=None, se=None), threads).reduced


def _threshold(options: Namespace, measure: str | None, studies: Studies) -> float:
    eps = inputs.threshold(options, measure)
    check_pooled_unit(eps, studies, allowed(options.allow))
    thresholds = np.unique(resolve_eps(eps, studies))
    if len(thresholds) > 1:
        raise InputError("This rule gives each effect another eps, but meta takes one. Use --eps.")
    return float(thresholds.item())
