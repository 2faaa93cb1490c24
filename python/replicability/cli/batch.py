"""`replicability batch`"""

from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from typing import Any

import pandas as pd

from replicability.batch import BatchReplicabilityEstimator
from replicability.cli import inputs
from replicability.cli.terminal import say
from replicability.empirical_bayes import EmpiricalBayes
from replicability.io import rows
from replicability.io.output import check_destination
from replicability.narrative import SURE, omissions
from replicability.priors import Priors


def run(options: Namespace) -> None:
    eps = options.eps_column or inputs.threshold(options)
    check_destination(options.out, rows.SUFFIXES, options.overwrite)
    columns = inputs.column_settings(options)
    settings = inputs.model_settings(options) | {"priors": _priors(options)}
    triplet = options.triplet or ["triplet"]
    batch = BatchReplicabilityEstimator(
        eps, triplet=triplet, original=options.original, **columns, **settings
    )
    own_eps = [options.eps_column] if options.eps_column else []
    reduced = batch.reduce(inputs.read_columns(options.file, options, columns, triplet, own_eps))
    batch.fit(reduced)

    tally: Counter[str] = Counter()
    context = {"settings": inputs.recorded(batch, options), "priors": asdict(batch.priors_)}
    rows.write(options.out, _tallied(batch.frames(reduced), tally), context)

    say(f"Wrote {len(reduced.studies.triplets):,} triplets to {options.out}.")
    say(*(f"{what}: {count:,}" for what, count in tally.items()), indent=2)
    say(*omissions(reduced))
    say(f"Priors: {batch.priors_!r}")


def _priors(options: Namespace) -> Any:
    if options.prior and options.learn not in (None, "none"):
        raise ValueError("--prior gives the priors and --learn learns them. Use one.")
    if options.prior or options.learn == "none":
        return inputs.model_settings(options).get("priors", Priors())
    return EmpiricalBayes(standardize=options.learn != "raw")


def _tallied(frames: Iterable[pd.DataFrame], tally: Counter[str]) -> Iterator[pd.DataFrame]:
    for frame in frames:
        if "status" in frame:
            tally.update({f"status {s}": n for s, n in frame["status"].value_counts().items()})
            sure = (frame["status"] == "ok") & (frame["directional"] >= SURE)
            tally[f"status ok, and directional at least {SURE}"] += int(sure.sum())
        yield frame
