"""The command's options."""

from argparse import Action, ArgumentParser, ArgumentTypeError, BooleanOptionalAction, Namespace
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import Any

from replicability._core import __version__
from replicability._utils.allow import GUARDS
from replicability._utils.measures import FORMULAS, MEASURES

DEFAULT_SEED = 0
CHECKS = ("leave-one-out", "prior", "sensitivity", "simulation", "spread", "predictive")
EFFECTS = {name.replace("_", "-"): " ".join(one.inputs) for name, one in FORMULAS.items()}
"""The functions of `classical.effect_sizes`, and the columns that each takes."""


class _OneOrSeveral(Action):
    def __call__(self, _: ArgumentParser, options: Namespace, values: Any, __: Any = None) -> None:
        setattr(options, self.dest, values if len(values) > 1 else values[0])


def parse(words: Sequence[str]) -> Namespace:
    """The data file may stand after --study, which would take it for one more column."""
    words = list(words)
    if "--study" in words:
        start = words.index("--study") + 1
        names = list(takewhile(lambda word: not word.startswith("-"), words[start:]))
        if len(names) > 1 and Path(names[-1]).suffix and Path(names[-1]).is_file():
            words.insert(1, words.pop(start + len(names) - 1))
    return build_parser().parse_args(words)


def build_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="replicability",
        description="How probable is it that an effect replicates across studies?",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    fit = commands.add_parser(
        "fit",
        help="one effect, measured in several studies",
        description="Say how probable it is that one effect replicates.",
    )
    fit.add_argument(
        "file",
        type=Path,
        metavar="FILE",
        help="CSV, xlsx, Parquet, SPSS, Stata or R data, or a saved fit",
    )
    _add_threshold(fit)
    fit.add_argument(
        "--original", metavar="STUDY", help="the study that makes the claim, and is no evidence"
    )
    fit.add_argument("--subgroup", metavar="C", help="also answer within each of its levels")
    _add_columns(fit)
    _add_model(fit)
    _add_checks(fit)
    files = _add_files(fit, "every probability, as .csv or .json")
    files.add_argument("--save", type=Path, metavar="FILE", help="write the whole fit, as .nc")
    _add_figures(fit)

    batch = commands.add_parser(
        "batch",
        help="many effects, such as variant-gene pairs",
        description="Write the replication probabilities of many effects, one row for each.",
    )
    batch.add_argument(
        "file",
        nargs="*",
        metavar="FILE",
        help="a long table, or STUDY=FILE for each study's association results",
    )
    batch.add_argument(
        "--triplet",
        nargs="+",
        action="extend",
        metavar="C",
        help="the columns that identify an effect (default: triplet)",
    )
    _add_threshold(batch).add_argument("--eps-column", metavar="C", help="each triplet's own eps")
    batch.add_argument("--original", metavar="STUDY", help="add `cond` for this study")
    batch.add_argument(
        "--analysis",
        nargs="+",
        action="extend",
        choices=("auto", "mixture", "hierarchical", "independent", "prior"),
        metavar="NAME",
        help="any of auto, mixture, hierarchical, independent and prior; the columns of each after "
        "the first start with its name (default: auto independent)",
    )
    batch.add_argument(
        "--by-study",
        type=Path,
        metavar="FILE",
        help="write each study's shrunken effect, interval, lfsr and class, as .parquet or .csv",
    )
    batch.add_argument(
        "--learn",
        choices=("standardized", "raw", "none"),
        help="the hierarchical analysis learns its priors on each triplet's own scale (default) or "
        "on one scale, or scales them from each triplet alone",
    )
    batch.add_argument(
        "--fdr", type=_number, help="add a discovery list for each eps at this rate, such as 0.05"
    )
    batch.add_argument(
        "--explain",
        nargs="+",
        metavar="ID",
        help="show one triplet in full, by a word for each part of its id; --report is then about "
        "it, and --out is optional",
    )
    batch.add_argument(
        "--figure", type=Path, metavar="FILE", help="its forest plot, as .svg, .pdf or .png"
    )
    _add_lists(batch)
    _add_columns(batch)
    _add_genome(batch)
    _add_model(batch)
    _add_files(batch, "the results, as .parquet or .csv")

    _add_pairs(commands)
    _add_meta(commands)
    commands.add_parser(
        "example",
        help="write a tutorial's files",
        description="Write a tutorial's files to the current folder.",
    ).add_argument("name", nargs="?", metavar="NAME", help="without one, the examples are listed")
    return parser


def _add_pairs(commands: Any) -> None:
    pairs = commands.add_parser(
        "pairs",
        help="classical measures for originals and their replications",
        description="Compare each original estimate with its one replication, a pair in each row.",
    )
    pairs.add_argument("file", type=Path, metavar="FILE")
    for name in ("original", "replication"):
        pairs.add_argument(f"--{name}", default=name, metavar="C", help="(default: %(default)s)")
        pairs.add_argument(
            f"--{name}-se", default=f"se_{name}", metavar="C", help="(default: %(default)s)"
        )
    pairs.add_argument("--label", metavar="C", help="names each pair")
    pairs.add_argument(
        "--by", metavar="C", help="evaluate the forecasts in groups, such as projects"
    )
    pairs.add_argument(
        "--forecast", choices=("flat", "sceptical", "point"), default="flat", help="its prior"
    )
    pairs.add_argument(
        "--tau", type=_number, default=0.0, help="the SD between studies (default: 0)"
    )
    pairs.add_argument("--alpha", type=_number, default=0.05, help="two-sided (default: 0.05)")
    pairs.add_argument(
        "--calibration",
        choices=("golden", "nominal", "controlled"),
        default="golden",
        help="of the sceptical p-value",
    )
    _add_files(pairs, "a row for each pair, as .csv or .parquet")


def _add_meta(commands: Any) -> None:
    meta = commands.add_parser(
        "meta",
        help="classical meta-analysis",
        description="Pool one effect, or each of many, by fixed or random effects.",
    )
    meta.add_argument("file", type=Path, metavar="FILE")
    meta.add_argument(
        "--triplet", nargs="+", action="extend", metavar="C", help="identify each of many effects"
    )
    meta.add_argument(
        "--method",
        type=str.upper,
        choices=("REML", "DL", "FE"),
        help="(default: all for one effect, REML for many)",
    )
    ways = meta.add_mutually_exclusive_group()
    ways.add_argument(
        "--eps", type=_number, default=0.0, help="for partial conjunction (default: 0)"
    )
    for rule, meaning in ("ratio", "a ratio"), ("r", "a correlation"), ("d", "Cohen's d"):
        ways.add_argument(f"--eps-{rule}", type=_number, metavar="E", help=f"eps as {meaning}")
    meta.add_argument("--k", type=int, help="for partial conjunction (default: a majority)")
    _add_columns(meta)
    _add_files(meta, "the results, as .csv or .parquet").add_argument(
        "--funnel",
        "--figure",
        type=Path,
        metavar="FILE",
        help="the funnel plot: .svg, .pdf or .png",
    )


def _add_figures(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("figures", "Each is written as .svg, .pdf or .png.")
    group.add_argument("--figure", type=Path, metavar="FILE", help="write the forest plot")
    group.add_argument("--funnel", type=Path, metavar="FILE", help="write the funnel plot")
    group.add_argument(
        "--groups", nargs=2, metavar=("FIRST", "SECOND"), help="name the groups of --effect"
    )
    group.add_argument(
        "--sides", nargs=2, metavar=("LEFT", "RIGHT"), help="say what the forest's sides mean"
    )
    group.add_argument("--outcome-name", metavar="TEXT", help="what was measured, for --report")


def _add_threshold(parser: ArgumentParser) -> Any:
    """Returns the group of the ways to give eps."""
    group = parser.add_mutually_exclusive_group()
    group.add_argument(
        "--eps",
        type=_number,
        action="append",
        metavar="E",
        help="the smallest effect that matters in practice, in the units of the effect; "
        "repeat it for several (this or a rule is required)",
    )
    for rule, meaning in [
        ("baseline", "a fraction of the mean outcome at predictor 0"),
        (
            "d",
            "Cohen's d; for rows, residual SDs between two arms or for one unit of the predictor",
        ),
        ("r", "a correlation; summary data must be Fisher's z"),
        ("ratio", "an odds, risk or hazard ratio; summary data must be their logs"),
    ]:
        group.add_argument(f"--eps-{rule}", type=_number, metavar="E", help=f"eps as {meaning}")
    parser.add_argument("--k", type=int, help="how many studies must agree (default: a majority)")
    return group


def _add_columns(parser: ArgumentParser) -> None:
    group = parser.add_argument_group(
        "columns", "Either a row for each individual, or summary data with a row for each study."
    )
    group.add_argument(
        "--study",
        nargs="+",
        action=_OneOrSeveral,
        default="study",
        metavar="C",
        help="one column or several, such as author and year (default: study)",
    )
    group.add_argument("--predictor", metavar="C", help="numbers or two texts (default: x)")
    group.add_argument(
        "--outcome", metavar="C", help="(default: y); in RevMan's export, an outcome's number"
    )
    group.add_argument(
        "--arms", nargs=2, metavar=("BASELINE", "OTHER"), help="a column of outcomes for each arm"
    )
    group.add_argument(
        "--arm-rows",
        choices=("paired", "independent"),
        help="whether a row's two outcomes are of one person",
    )
    group.add_argument(
        "--covariates", nargs="+", action="extend", metavar="C", help="adjusted for in each study"
    )
    group.add_argument(
        "--robust",
        action=BooleanOptionalAction,
        help="HC2 errors, for unequal spreads (default: if clearly larger)",
    )
    group.add_argument("--estimate", metavar="C", help="summary data (default: estimate)")
    spread = group.add_mutually_exclusive_group()
    spread.add_argument("--se", metavar="C", help="summary data: the standard error (default: se)")
    spread.add_argument("--variance", metavar="C", help="summary data: the sampling variance")
    kinds = "; ".join(f"{kind} ({names})" for kind, names in EFFECTS.items())
    group.add_argument(
        "--effect",
        nargs="+",
        metavar=("KIND", "C"),
        help=f"compute summary data from columns: {kinds}",
    )
    measures = [name.replace("_", "-") for name in MEASURES]
    group.add_argument(
        "--measure",
        choices=measures,
        metavar="KIND",
        help=f"what the estimates are, for their natural scale: {', '.join(measures)}",
    )
    group.add_argument(
        "--allow",
        nargs="+",
        action="extend",
        choices=GUARDS,
        metavar="GUARD",
        help=f"state that data which look like a mistake are intended: {', '.join(GUARDS)}",
    )
    group.add_argument(
        "--missing", nargs="+", action="extend", metavar="CODE", help="such as -99, in any measure"
    )
    _add_design(parser)


def _add_design(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("design", "Each gives a study one estimate and its error.")
    group.add_argument(
        "--binary", action="store_true", help="odds ratios; an outcome of two texts implies it"
    )
    group.add_argument("--pair", metavar="C", help="ids of people who are in both arms")
    group.add_argument("--cluster", metavar="C", help="ids of classrooms or the like")
    group.add_argument(
        "--no-predictor", action="store_true", help="the outcome's mean, as of difference scores"
    )
    group.add_argument(
        "--interaction", metavar="C", help="how the predictor's effect changes with this column"
    )
    group.add_argument("--standardize", action="store_true", help="in each study's own SDs")
    group.add_argument(
        "--baseline", metavar="LEVEL", help="the arm that the other is compared with"
    )
    group.add_argument(
        "--within-study-correlation",
        type=_number,
        metavar="R",
        help="summary data: average a study's several estimates, whose errors correlate so much",
    )


def _add_model(parser: ArgumentParser) -> None:
    parser.add_argument("--report", type=Path, metavar="FILE", help="write a one-file .html report")
    group = parser.add_argument_group("model")
    group.add_argument(
        "--prior",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="a field of Priors, such as beta_scale=0.5; repeat it for several",
    )
    group.add_argument(
        "--error-correlation",
        metavar="R",
        help="of studies that share people: a number, a CSV matrix, none, or auto (a batch's "
        "default)",
    )
    group.add_argument("--engine", choices=("auto", "stan", "native"), default="auto")
    group.add_argument(
        "--mcse", type=float, default=0.01, help="the largest Monte Carlo error (default: 0.01)"
    )
    group.add_argument("--seed", type=int, default=DEFAULT_SEED, help="(default: %(default)s)")
    group.add_argument("--jobs", type=int, metavar="N", help="cores to use (default: all)")


def _add_lists(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("genes and selected hits")
    group.add_argument(
        "--by",
        nargs="+",
        metavar="C",
        help="also list the genes, or other groups, that this column names (at --fdr, or 0.05)",
    )
    group.add_argument(
        "--by-out", type=Path, metavar="FILE", help="for that list (default: OUT_by_C.csv)"
    )
    group.add_argument(
        "--learn-from",
        nargs="+",
        metavar="FILE",
        help="learn the priors from a saved batch, or from unselected tests laid out like the data",
    )
    group.add_argument(
        "--selected-in", metavar="STUDY", help="the triplets are the hits of this study alone"
    )
    group.add_argument(
        "--save", type=Path, metavar="FILE", help="write what the batch learned, as .nc"
    )


def _add_genome(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("association results and large runs")
    group.add_argument(
        "--min-maf", type=_number, default=0.0, metavar="F", help="leave out rarer rows"
    )
    group.add_argument(
        "--columns",
        nargs="+",
        action="extend",
        metavar="ROLE=C",
        help="the columns of any tool's files, as in id=SNP effect_allele=A1 other_allele=A2 "
        "estimate=B se=SE; STUDY:ROLE=C for one study",
    )
    group.add_argument(
        "--z-scores", action="store_true", help="put all studies on the scale of those with z alone"
    )
    group.add_argument("--phenotype", metavar="ID", help="of files that do not name theirs")
    group.add_argument("--strip-versions", action="store_true", help="of gene ids")
    group.add_argument(
        "--wide", nargs=2, metavar=("ESTIMATES", "SE"), help="matrices of triplets by studies"
    )
    group.add_argument("--wide-variances", action="store_true", help="the second holds variances")
    group.add_argument(
        "--stream", action="store_true", help="score a long table or genotypes in resumable parts"
    )
    group.add_argument("--scheduler", metavar="ADDRESS", help="score the parts on a Dask cluster")
    group = parser.add_argument_group("individual genotypes")
    for name, meaning in [
        ("genotypes", "PLINK .bed or .pgen, or VCF"),
        ("phenotypes", "BED, with a column for each sample"),
        ("samples", "each sample and its study"),
        ("covariate-file", "covariates by samples, or the reverse"),
        ("pairs", "each variant and phenotype to test"),
    ]:
        group.add_argument(f"--{name}", type=Path, metavar="FILE", help=meaning)
    group.add_argument("--window", type=int, metavar="BASES", help="test the variants this near")


def _add_checks(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("checks and plans")
    several: dict[str, Any] = {"nargs": "+", "action": "extend"}
    group.add_argument(
        "--check",
        **several,
        choices=(*CHECKS, "all"),
        default=[],
        metavar="NAME",
        help=f"any of {', '.join(CHECKS)}, or all",
    )
    group.add_argument("--target", **several, metavar="STUDY", help="the studies to leave out")
    group.add_argument(
        "--evidence", **several, metavar="STUDY", help="the studies that predict them"
    )
    group.add_argument(
        "--vary",
        choices=("tau_beta", "tau_alpha", "beta"),
        default="tau_beta",
        help="for sensitivity and simulation (default: %(default)s)",
    )
    group.add_argument(
        "--percentiles",
        nargs="+",
        type=_number,
        default=[10, 30, 50, 70, 90],
        metavar="P",
        help="for sensitivity (default: 10 30 50 70 90)",
    )
    group.add_argument("--simulations", type=int, default=30, metavar="N", help="(default: 30)")
    group.add_argument("--plan-n", **several, type=int, metavar="N", help="a new study's rows")
    group.add_argument(
        "--plan-se", **several, type=_number, metavar="SE", help="or its standard error"
    )
    group.add_argument(
        "--plan-probability", type=_number, metavar="P", help="the size needed for this chance"
    )


def _add_files(parser: ArgumentParser, result: str) -> Any:
    group = parser.add_argument_group("files")
    group.add_argument("--out", type=Path, metavar="FILE", help=f"write {result}")
    group.add_argument("--overwrite", action="store_true", help="replace a file that exists")
    group.add_argument(
        "--decimal", choices=(".", ","), metavar="MARK", help="where the file leaves it in doubt"
    )
    group.add_argument("--encoding", type=_encoding, default="utf-8", help="(default: utf-8)")
    group.add_argument(
        "--sheet", metavar="NAME", help="of a workbook in which several fit, or a data frame of R"
    )
    return group


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ArgumentTypeError(f"{text!r} is not a number; write it like 0.1") from None


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError:
        raise ArgumentTypeError(f"{name!r} is not a known encoding") from None
    return name
