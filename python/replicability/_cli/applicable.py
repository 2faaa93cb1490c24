"""An option that would have no effect is an error, so that nobody believes that it had one."""

from argparse import Namespace
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path

from replicability._cli.arguments import build_parser
from replicability._io.streams import PARQUET, WITH_SHEETS, WORKBOOKS
from replicability._utils.errors import InputError

COLUMNS = ("study", "predictor", "outcome", "covariates", "estimate", "se", "variance", "effect")
DESIGN = (
    *("binary", "pair", "cluster", "no_predictor", "interaction", "standardize", "baseline"),
    *("within_study_correlation", "missing", "arms", "arm_rows"),
)
DIALECT = ("decimal", "encoding", "sheet")
SAMPLING = ("robust", "prior", "error_correlation", "engine", "mcse", "seed")
"""These options decide a fit, beside its data."""

LONG_TABLE = (*COLUMNS, *DESIGN, "triplet", "eps_column", "robust")
WIDE = ("wide_variances",)
STUDY_FILES = ("min_maf", "phenotype", "strip_versions", "columns", "z_scores")
GENOTYPES = (
    "standardize",
    "phenotypes",
    "samples",
    "covariate_file",
    "pairs",
    "window",
    "min_maf",
    "robust",
)
LONG = "a long table"
BATCH_INPUTS = {
    LONG: LONG_TABLE,
    "--wide": WIDE,
    "STUDY=FILE inputs": STUDY_FILES,
    "--genotypes": GENOTYPES,
}
"""Each kind of input has these options, which the other kinds lack unless they list them too."""


def check_fit(options: Namespace, *, is_saved: bool) -> None:
    if is_saved:
        why = "to a saved fit, whose model cannot change. Fit the data file again"
        _refuse(options, (*COLUMNS, *DESIGN, *DIALECT, *SAMPLING), why)
        if options.eps_d is None and options.eps_r is None:
            _refuse(options, ["allow"], why)
    else:
        check_dialect(options, [options.file])
    checks = set(options.check)
    if not checks & {"all", "sensitivity"}:
        _refuse(options, ["percentiles"], "without --check sensitivity")
    if not checks & {"all", "simulation"}:
        _refuse(options, ["simulations"], "without --check simulation")
    if not checks & {"all", "sensitivity", "simulation"}:
        _refuse(options, ["vary"], "without --check sensitivity or --check simulation")
    if not (options.figure or options.report):
        _refuse(options, ["groups", "sides"], "without --figure or --report")
    if not options.report:
        _refuse(options, ["outcome_name"], "without --report")


def check_batch(options: Namespace, kind: str, paths: Sequence[Path]) -> None:
    """`kind` is one of `BATCH_INPUTS`, and `paths` are its tables."""
    for other, names in BATCH_INPUTS.items():
        foreign = [name for name in names if name not in BATCH_INPUTS[kind]]
        _refuse(options, foreign, f"to {kind}. It is for {other}")
    check_dialect(options, paths)


def check_learn_from(options: Namespace, *, is_saved: bool) -> None:
    _refuse(options, ["selected_in"], "with --learn-from, which already makes selection harmless")
    if is_saved:
        learning = ("prior", "learn", "error_correlation")
        _refuse(options, learning, "to a saved batch, which has learned all that it needs")


def check_dialect(options: Namespace, paths: Sequence[Path]) -> None:
    suffixes = {path.suffix.lower() for path in paths}
    if not suffixes & set(WITH_SHEETS):
        _refuse(options, ["sheet"], "to a file that is no workbook or R workspace")
    if suffixes <= {*WORKBOOKS, *PARQUET}:
        _refuse(options, ["encoding"], "to a workbook or Parquet, which state their own")


@cache
def _defaults(command: str) -> Namespace:
    return build_parser().parse_args([command, "file"])


def _refuse(options: Namespace, names: Iterable[str], why: str) -> None:
    """An option counts as given if it is not at its default."""
    defaults = _defaults(options.command)
    for name in names:
        if getattr(options, name) != getattr(defaults, name):
            raise InputError(f"--{name.replace('_', '-')} does not apply {why}.")
