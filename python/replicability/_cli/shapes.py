"""An export of RevMan, or a column for each arm, says which column plays which part."""

from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from replicability._cli.terminal import say
from replicability._data.missing import without_missing
from replicability._io import revman
from replicability._io.arm_columns import ARM, OUTCOME, PAIR, stacked
from replicability._io.header import Header, position
from replicability._io.streams import Dialect
from replicability._io.tables import read_table
from replicability._utils.errors import InputError
from replicability._utils.messages import listing

NOT_WITH_ARMS = ("predictor", "outcome", "no_predictor", "estimate", "se", "variance", "effect")


def dialect(options: Namespace) -> Dialect:
    return Dialect(options.decimal, options.encoding, options.sheet)


def complete(options: Namespace, path: Path) -> None:
    """The options that the table's shape implies are filled in."""
    if options.arms:
        _complete_arms(options)
    elif options.arm_rows:
        raise InputError("--arm-rows does not apply without --arms.")
    elif stream := revman.find(path, dialect(options)):
        _complete_review(options, revman.trials(stream), path)


def read(
    path: Path, options: Namespace, labels: Sequence[str], numbers: Sequence[str], with_ids: bool
) -> pd.DataFrame:
    """The table has a row for each individual or each study, and the columns that are named."""
    if vars(options).get("trial_lines"):
        return _read_review(path, options, [*labels, *numbers])
    if options.arms:
        labels = [name for name in labels if name != PAIR or options.arm_rows != "paired"]
        numbers = [*options.arms, *(name for name in numbers if name not in (ARM, OUTCOME))]
    arms = [options.predictor or "x", options.interaction]
    arms += (options.arms or [options.outcome or "y"]) if options.binary else []
    table = read_table(
        path, labels, numbers, dialect(options), with_ids, arms, lambda note: say(note, "")
    )
    if not options.arms:
        return table
    # A code for no answer would count as an outcome in the other arm.
    table = table.assign(**{n: without_missing(table[n], options.missing) for n in options.arms})
    is_paired = {"paired": True, "independent": False}.get(options.arm_rows)
    return stacked(table, options.arms, False if options.pair and is_paired is None else is_paired)


def _in_memory(options: Namespace, what: str) -> None:
    if vars(options).get("stream") or vars(options).get("scheduler"):
        raise InputError(f"{what} works in memory, without --stream or --scheduler.")


def _complete_arms(options: Namespace) -> None:
    _in_memory(options, "--arms")
    if given := next((name for name in NOT_WITH_ARMS if getattr(options, name)), None):
        raise InputError(
            f"--arms gives the predictor and the outcome, so --{given.replace('_', '-')} does not "
            "apply."
        )
    if options.pair and options.arm_rows:
        raise InputError(
            "--pair already says which outcomes are one person's. Leave out --arm-rows."
        )
    options.predictor, options.outcome = ARM, OUTCOME
    if options.arm_rows == "paired":
        options.pair = PAIR


def _complete_review(options: Namespace, trials: pd.DataFrame, path: Path) -> None:
    _in_memory(options, "An export of RevMan")
    # With --se, --outcome is another spelling of --estimate.
    if options.outcome and options.outcome.casefold() == revman.ESTIMATE.casefold():
        options.estimate, options.outcome = options.outcome, None
    if options.outcome:
        trials, options.outcome = revman.chosen(trials, options.outcome, path), None
    if options.command == "batch":
        options.triplet = options.triplet or ["outcome"]
    if not vars(options).get("triplet") and trials["outcome"].nunique() > 1:
        raise InputError(
            f"{path} has the outcomes {listing(trials['outcome'].unique())}. Choose one by its "
            "number with --outcome, or take them all with `batch` or `meta --triplet outcome`."
        )
    is_revmans = (options.estimate or "estimate").casefold() in ("estimate", "effect estimate")
    if is_revmans and not options.effect:
        if options.variance or (options.se or "se").casefold() != "se":
            raise InputError(
                "RevMan's estimates come with their errors. Leave out --se and --variance."
            )
        options.estimate, options.se = "estimate", "se"
        trials = _of_one_measure(options, trials, path)
    options.trial_lines = {str(path): list(map(int, trials.index))}
    labels = trials.reindex(columns=list(revman.GROUP_LABELS)).iloc[0]
    outcomes = trials["outcome"].unique()
    what = repr(outcomes[0]) if len(outcomes) == 1 else f"{len(outcomes):,} outcomes"
    arms = ""
    if len(outcomes) == 1 and labels.notna().all():
        arms = " Each compares {!r} with {!r}.".format(*labels)
        if options.command == "fit" and not options.groups:
            options.groups = list(labels)
    say(
        f"RevMan's export has {len(trials):,} trials of {what}; pooled rows are passed over.{arms}",
        "",
    )


def _of_one_measure(options: Namespace, trials: pd.DataFrame, path: Path) -> pd.DataFrame:
    """One eps cannot serve two scales, so --measure chooses among a review's outcomes."""
    if trials["estimate"].isna().all():
        raise InputError(
            f"{path} gives no trial an estimate with its error. Export the fields Effect Estimate "
            "and SE, or compute them with --effect."
        )
    # An outcome with no estimable trial has no say.
    estimable = trials.dropna(subset="estimate")
    own = trials["measure"].fillna("unknown").astype(str).str.replace("_", "-")
    measures = list(own[estimable.index].unique())
    stated = options.measure
    if measures == ["unknown"] or (measures == ["log-ratio"] and str(stated).startswith("log")):
        return trials
    if stated is None and len(measures) == 1:
        options.measure = measures[0]
        return trials
    if stated not in measures:
        raise InputError(
            f"The estimates of {path} are of the measure{'s' * (len(measures) > 1)} "
            f"{listing(measures)}. Choose from these with --measure, or compute another with "
            "--effect."
        )
    if len(others := trials["outcome"][own != stated].unique()):
        say(f"Outcomes of other measures are left out: {listing(others)}.")
    return pd.DataFrame(trials[own == stated])


def _read_review(path: Path, options: Namespace, names: Sequence[str]) -> pd.DataFrame:
    stream = revman.find(path, dialect(options))
    if stream is None or str(path) not in options.trial_lines:
        raise InputError("With an export of RevMan, --learn-from takes only a saved batch.")
    trials = revman.trials(stream).loc[options.trial_lines[str(path)]]
    header = Header(0, list(trials))
    return pd.DataFrame({name: trials.iloc[:, position(name, header, path)] for name in names})
