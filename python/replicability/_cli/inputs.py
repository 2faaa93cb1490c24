"""The options that the commands share become a table and an estimator's settings."""

import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import pandas as pd

from replicability._cli import shapes
from replicability._cli.arguments import EFFECTS
from replicability._cli.shapes import dialect as dialect
from replicability._data import error_columns
from replicability._data.columns import numbers as as_numbers
from replicability._data.columns import study_labels
from replicability._data.design import SETTINGS as DESIGN_SETTINGS
from replicability._data.design import Design
from replicability._data.sources import as_list
from replicability._io.cells import COMMONLY_MISSING, check_studies
from replicability._io.header import MissingColumnError, position
from replicability._io.marks import is_result
from replicability._io.output import check_destination
from replicability._io.streams import Stream
from replicability._io.tables import Dialect
from replicability._models.computed import ESTIMATE, SE, Recipe
from replicability._models.measure import on_scale, refuse_ambiguous, resolve_measure
from replicability._utils.errors import InputError
from replicability._utils.validation import check_choice, check_eps
from replicability.priors import NUMBERS, Priors
from replicability.thresholds import (
    Correlation,
    FractionOfBaseline,
    Ratio,
    Rule,
    StandardizedEffect,
)

if TYPE_CHECKING:
    from replicability._models.many_effects import ManyEffects
    from replicability._models.one_effect import OneEffect

COMPUTED = {"outcome": ESTIMATE, "se": SE}
"""--effect adds columns of these names to the table."""
RULES = ("eps_baseline", "eps_d", "eps_r", "eps_ratio")


def check_out(options: Namespace, suffixes: tuple[str, ...]) -> None:
    """Quick commands may replace their own earlier results."""
    if options.out:
        overwrite = options.overwrite or is_result(options.out, options.command)
        check_destination(options.out, suffixes, overwrite)


def check_report(options: Namespace) -> None:
    if options.report:
        overwrite = options.overwrite or is_result(options.report, options.command)
        check_destination(options.report, (".html",), overwrite)


def recorded_options(options: Namespace) -> dict[str, Any]:
    return {name: str(v) if isinstance(v, Path) else v for name, v in vars(options).items()}


def has_threshold(options: Namespace) -> bool:
    return any(getattr(options, way) is not None for way in ("eps", *RULES))


def recipe(options: Namespace) -> Recipe | None:
    if not options.effect:
        return None
    kind, *names = options.effect
    needed = EFFECTS[check_choice("--effect", kind, list(EFFECTS))].split()
    if len(names) != len(needed):
        raise InputError(f"--effect {kind} needs the columns of {', '.join(needed)}, in order.")
    return Recipe(kind.replace("-", "_"), tuple(names))


def stated_measure(options: Namespace) -> str | None:
    """The measure is that of --measure, or else of --effect."""
    stated, computed = options.measure and options.measure.replace("-", "_"), recipe(options)
    return resolve_measure(stated, computed.measure if computed else None, eps=None, rows=False)


def threshold(options: Namespace, measure: str | None = None) -> Rule | float | list[float]:
    """eps suits `measure`, which is by default the one that the options state."""
    measure = measure or stated_measure(options)
    if options.binary:
        measure = "log_odds_ratio"
    baseline, d, r, ratio = (getattr(options, rule, None) for rule in RULES)
    eps: Rule | float | list[float]
    if baseline is not None:
        eps = FractionOfBaseline(baseline)
    elif d is not None:
        eps = StandardizedEffect(d)
    elif r is not None:
        is_slope = measure in (None, "mean_difference")
        eps = StandardizedEffect(r, per="sd") if is_slope else Correlation(r)
    elif ratio is not None:
        eps = Ratio(ratio)
    else:
        values = list(dict.fromkeys(check_eps(options.eps).ravel().tolist()))
        eps = values if len(values) > 1 else values[0]
    refuse_ambiguous(eps, measure, spelling="--eps-ratio {}")
    return cast(Rule | float | list[float], on_scale(eps, measure))


def implied_measure(options: Namespace, has_rows: bool) -> str | None:
    """For summary data of no stated measure, --eps-ratio and --eps-r say what the estimates are."""
    if stated := stated_measure(options):
        return stated
    if has_rows:
        return None
    if options.eps_ratio is not None:
        return "log_ratio"
    return None if options.eps_r is None else "fisher_z"


def recorded(model: "OneEffect | ManyEffects", options: Namespace) -> dict[str, Any]:
    """A result's file records the settings that decided it."""
    settings = model._deciding_settings() | {"file": str(options.file)}
    settings["effect"] = options.effect or settings.get("effect")
    return {
        name: repr(value)
        if is_dataclass(value)
        else value.to_dict()
        if isinstance(value, pd.DataFrame)
        else value
        for name, value in settings.items()
    }


def column_settings(options: Namespace, path: Path | None) -> dict[str, Any]:
    """`path` is the table, if there is one. Its header decides where no option names a column."""
    summary = options.estimate or options.se or options.variance
    if options.no_predictor and (options.predictor or summary or options.effect):
        raise InputError("--no-predictor takes the mean of individual rows: give only --outcome.")
    of_rows = options.predictor or options.outcome or options.covariates or options.no_predictor
    if options.effect:
        if summary or of_rows:
            raise InputError(
                "--effect computes the estimates, so it takes no other number columns."
            )
        return {"study": options.study, **COMPUTED}
    if not (summary or of_rows):
        for part in ("se", "variance"):
            if path and _has(path, options, "estimate", part) and not _has(path, options, "x", "y"):
                return {"study": options.study, "outcome": "estimate", part: part}
    if not summary:
        return {
            "study": options.study,
            "predictor": None if options.no_predictor else options.predictor or "x",
            "outcome": options.outcome or "y",
            "covariates": options.covariates,
        }
    if options.predictor or options.covariates or (options.outcome and options.estimate):
        raise InputError(
            "--predictor, --outcome and --covariates are for individual rows, and --estimate, "
            "--se and --variance for summary data. Give options of one kind."
        )
    spread = {"variance": options.variance} if options.variance else {"se": options.se or "se"}
    estimate = options.estimate or options.outcome or "estimate"
    return {"study": options.study, "outcome": estimate, **spread}


def _has(path: Path, options: Namespace, *names: str) -> bool:
    try:
        stream = Stream.open(path, dialect(options), [*map(str, as_list(options.study)), *names])
        for name in names:
            position(name, stream.layout, path)
    except MissingColumnError:
        return False
    return True


def design(options: Namespace) -> Design:
    stated = {name: getattr(options, name) for name in DESIGN_SETTINGS if name != "family"}
    return Design(family="binomial" if options.binary else None, **stated)


def model_settings(options: Namespace) -> dict[str, Any]:
    settings = {
        **design(options).stated(),
        "k": options.k,
        "allow": options.allow,
        "engine": options.engine,
        "mcse": options.mcse,
        "random_state": options.seed,
        "n_jobs": options.jobs,
        "verbose": sys.stderr.isatty(),
    }
    if options.robust is not None:
        settings["robust"] = options.robust
    if options.error_correlation is not None:
        settings["error_correlation"] = _correlation(options)
    return settings | ({"priors": _priors(options.prior)} if options.prior else {})


def read_columns(
    path: Path,
    options: Namespace,
    settings: dict[str, Any],
    labels: Sequence[str] = (),
    numbers: Sequence[str] = (),
) -> pd.DataFrame:
    """The table has the columns that `settings` names, and any further `labels` and `numbers`."""
    labels = [
        *labels,
        *map(str, as_list(options.study)),
        *filter(None, (options.pair, options.cluster)),
    ]
    if computed := recipe(options):
        measured = list(map(str, computed.columns))
    else:
        named = [settings.get(role) for role in ("predictor", "outcome", "se", "variance")]
        named += [*(settings.get("covariates") or ()), options.interaction]
        measured = [name for name in named if name is not None]
    may_repeat = "predictor" in settings and not (options.pair or options.cluster)
    try:
        if not computed:
            labels += _witnesses(path, options, settings, [*labels, *measured, *numbers])
        table = shapes.read(path, options, labels, [*measured, *numbers], with_ids=may_repeat)
    except MissingColumnError as error:
        lacks_predictor = settings.get("predictor") and not options.predictor and options.outcome
        if (
            lacks_predictor
            and _has(path, options, options.outcome)
            and not _has(path, options, "x")
        ):
            raise InputError(
                f"{error} Name the predictor with --predictor, or for difference scores take the "
                "outcome's mean with --no-predictor."
            ) from None
        raise
    check_studies(study_labels(table, options.study))
    return table


def _witnesses(
    path: Path, options: Namespace, settings: dict[str, Any], wanted: Sequence[str]
) -> list[str]:
    """These further columns of summary data can show that the errors are misread."""
    name = settings.get("se") or settings.get("variance")
    if name is None or vars(options).get("trial_lines"):
        return []
    header = Stream.open(path, dialect(options), wanted).header
    uses = Counter(column.casefold() for column in (*header, *wanted))
    spare = [column for column in header if uses[column.casefold()] == 1]
    return error_columns.witnesses(spare, name, is_batch=options.command == "batch")


def _correlation(options: Namespace) -> str | float | pd.DataFrame | None:
    given = options.error_correlation
    if given in ("auto", "none"):
        return "auto" if given == "auto" else None
    try:
        return float(given)
    except ValueError:
        stream = Stream.open(Path(given), Dialect(encoding=options.encoding))
    table = stream.whole(len(stream.header))
    # No correlation reaches a thousand, so a comma can only be a decimal mark.
    cells = table.iloc[:, 1:].replace(",", ".", regex=True).replace(list(COMMONLY_MISSING), None)
    matrix = {name: as_numbers(column) for name, column in cells.items()}
    return pd.DataFrame(matrix, pd.Index(table.iloc[:, 0]))


def _priors(assignments: Sequence[str]) -> Priors:
    given: dict[str, Any] = {}
    for assignment in assignments:
        name, _, text = assignment.partition("=")
        check_choice("The name in --prior", name, [field.name for field in fields(Priors)])
        if name == "standardized":
            given[name] = check_choice(name, text.lower(), ("true", "false")) == "true"
            continue
        try:
            given[name] = float(text) if name in NUMBERS else text
        except ValueError:
            raise InputError(f"--prior {name} needs a number, as in {name}=0.5.") from None
    return Priors(**given)
