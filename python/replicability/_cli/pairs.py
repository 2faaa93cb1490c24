"""`replicability pairs` gives the classical measures of each original and its replication."""

from argparse import Namespace

import pandas as pd

from replicability._cli import applicable, inputs
from replicability._cli.terminal import say, show_table
from replicability._io import rows
from replicability._io.tables import read_table
from replicability._utils.errors import InputError
from replicability.classical import forecasts, pairwise


def run(options: Namespace) -> None:
    applicable.check_dialect(options, [options.file])
    inputs.check_out(options, rows.SUFFIXES)
    names = options.original, options.original_se, options.replication, options.replication_se
    if len(set(names)) < len(names):
        raise InputError("Give each estimate and each standard error its own column.")
    labels = [name for name in (options.label, options.by) if name]
    table = read_table(options.file, labels, names, inputs.dialect(options))
    o, se_o, r, se_r = (table[name] for name in names)
    forecast = {"tau": options.tau, "prior": options.forecast}
    interval = forecasts.prediction_interval(o, se_o, se_r, **forecast)
    measures = {
        "significant": pairwise.significant_same_direction(o, r, se_r, options.alpha),
        "relative_effect": pairwise.relative_effect_size(o, r),
        "q_test_p": pairwise.q_test(o, se_o, r, se_r),
        "sceptical_p": pairwise.sceptical_p(o, se_o, r, se_r, options.calibration),
        "bayes_factor": pairwise.bayes_factor(o, se_o, r, se_r),
        "forecast": forecasts.significance_probability(
            o, se_o, se_r, **forecast, alpha=options.alpha
        ),
    }
    written_only = {
        "prediction_lower": interval.lower,
        "prediction_mean": interval.mean,
        "prediction_upper": interval.upper,
    }
    result = pd.DataFrame(measures | written_only, table.index)
    result.index = table.set_index(labels).index if labels else table.index
    complete = table[list(names)].dropna()
    groups = complete.groupby(table[options.by], observed=True, sort=False) if options.by else ()
    scores = {
        label: forecasts.evaluate(*(part[n] for n in names), **forecast, alpha=options.alpha)
        for label, part in [*groups, ("(all)", complete)]
    }
    if options.out:
        rows.write(options.out, [result], {"settings": inputs.recorded_options(options)})

    shown = result.drop(columns=list(written_only))
    show_table(shown.droplevel(1) if len(labels) > 1 else shown)
    say(
        "", f"The forecasts ({options.forecast} prior, tau {options.tau:g}) against what was found:"
    )
    show_table(pd.DataFrame(scores))
    if missing := len(table) - len(complete):
        say(f"Pairs with a missing value, left out of this: {missing:,}.")
