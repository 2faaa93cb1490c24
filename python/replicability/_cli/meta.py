"""`replicability meta` pools the studies of one effect, or of each of many."""

from argparse import Namespace

import numpy as np
import pandas as pd

from replicability._cli import inputs
from replicability._cli.terminal import say, show_table
from replicability._data.sources import Roles
from replicability._data.tables import reduce_table
from replicability._io import rows
from replicability._utils.errors import InputError
from replicability._utils.limits import check_size
from replicability._utils.threads import thread_count
from replicability._wording import notes
from replicability.classical import across_features, meta_analysis, partial_conjunction
from replicability.classical._meta import METHODS


def run(options: Namespace) -> None:
    inputs.check_out(options, rows.SUFFIXES)
    columns, keys = inputs.column_settings(options), options.triplet or []
    table = inputs.read_columns(options.file, options, columns, keys)
    roles = Roles(**columns, triplet=keys, robust=options.robust)
    reduced = reduce_table(table, None, roles, thread_count(None))
    studies = reduced.studies.usable()
    if studies.counts.max(initial=0) < 2:
        say(*notes.omissions(reduced))
        raise InputError(
            "A meta-analysis needs at least two usable studies. Check the study column."
        )
    check_size(10.0 * len(studies.triplets) * len(studies.labels), "The table", "Split the file.")
    estimates, se = (
        pd.DataFrame(studies.by_label(v), columns=studies.labels)
        for v in (studies.estimate, studies.se)
    )
    conjunction = partial_conjunction(estimates, se, options.k, options.eps)

    def pooled(method: str) -> pd.DataFrame:
        found = meta_analysis(estimates, se, method)._asdict()
        return pd.DataFrame(found | {"partial_conjunction_p": conjunction})

    if keys:
        result = pooled(options.method or METHODS[0]).set_axis(studies.triplets)
    else:
        methods = pd.Index([options.method] if options.method else METHODS, name="method")
        result = pd.concat(map(pooled, methods)).set_axis(methods)
    if options.out:
        rows.write(options.out, [result], {"settings": inputs.recorded_options(options)})

    show_table(
        result[["studies", "estimate", "se", "p", "i2", "partial_conjunction_p"]]
        if keys
        else result.T
    )
    if keys:
        agreement = across_features(estimates, se).drop_dims("strength").to_dataframe()
        say("", "Agreement of each pair of studies over all effects:")
        show_table(agreement[np.triu(np.ones((len(studies.labels),) * 2, dtype=bool), 1).ravel()])
    enough = "a majority" if options.k is None else f"at least {options.k}"
    say(
        "",
        f"Partial conjunction tests whether {enough} pass ±{options.eps:g} in one direction.",
    )
    say(*notes.omissions(reduced))
