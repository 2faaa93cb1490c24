"""Whatever numbers a row has become an estimate and its standard error."""

from collections.abc import Collection, Iterator, Mapping
from enum import Enum
from pathlib import Path

import numpy as np
import polars as pl
from scipy import special

from replicability._data.studies import REASONS
from replicability._utils.allow import refuse
from replicability._utils.errors import InputError

Z_95 = float(special.ndtri(0.975))
SUCCESS = ["", ".", "NA", "#NA", "false", "False", "FALSE", "0"]
"""These values of a `failure` column report no failure."""
RANGES = {
    "ratio": (0, np.inf, "They are logs already: name their column with --columns estimate=NAME."),
    "se": (0, np.inf, "Name the right column with --columns se=NAME."),
    "p": (0, 1, "If they are minus log10 p, name their column with --columns log_p=NAME."),
    "log_p": (0, np.inf, "They must be minus log10 p: convert them, or name another error."),
    "frequency": (0, 1, "Divide percentages by 100, or ignore them with --columns frequency=."),
    "maf": (0, 1, "Divide percentages by 100, or ignore them with --columns maf=."),
}
"""Each role has its least and greatest value, and a remedy."""
STRAY_SHARE = 0.02
"""Rounding and failed tests put no more of a column's values out of range."""
LEAST_P_VALUES, NEARLY_ONE = 200, 0.98
"""The greatest of so many p-values is nearly 1. That of their logs has no reason to stop there."""
ROWS_FOR_FREEDOM = 25
LEAST_ROWS = 5
SHRUNK_Z, SHRUNK_SHARE = 0.8, 0.25
"""A table is shrunken if this share of its z-scores is under that part of their p-values' own."""
ROUNDED_ESTIMATE = 0.02
"""A log fold change whose t was only rounded to 0 is smaller than this."""
TELLING_Z = float(special.ndtri(0.75))
"""Above one half, a rounded p-value says little about its z-score."""
ROUNDED_Z = 0.99
"""Rounding leaves a p-value's z-score at least this share of the true one."""
c = pl.col


class Unit(Enum):
    """Each value says what the estimates are, if they are not the files' own."""

    OWN = None
    STANDARDIZED = (
        "The estimates are z / sqrt(n), so eps is in SDs of the phenotype per SD of the genotype, "
        "which is about a correlation."
    )
    Z = (
        "The estimates are z-scores, so eps is in standard errors, and the same effect is larger "
        "in a larger study. With sample sizes (--columns n=NAME or n=NUMBER) it would not be."
    )


def code(reason: str) -> pl.Expr:
    return pl.lit(REASONS.index(reason), pl.UInt8)


def with_estimates(rows: pl.DataFrame, unit: Unit) -> pl.DataFrame:
    """The result has an `estimate` and its `se`, or else the `reason` for having neither."""
    estimate = _estimate(rows)
    rows = rows.with_columns(estimate=estimate, se=_error(rows, estimate))
    if unit is not Unit.OWN:
        z = pl.coalesce(_number(rows, "z"), c("estimate") / c("se"))
        se = 1 / c("n").sqrt() if unit is Unit.STANDARDIZED else pl.lit(1.0)
        rows = rows.with_columns(estimate=z * se, se=se)

    has_failed = ~c("estimate").is_finite().fill_null(False)
    if "failure" in rows:
        has_failed |= ~c("failure").is_in(SUCCESS).fill_null(True)
    if "converged" in rows:
        has_failed |= c("converged").eq_missing("0")
    minor = (_number(rows, "frequency"), _number(rows, "maf"), _number(rows, "minor_count"))
    is_constant = pl.any_horizontal(minor[0] == 1, *(number == 0 for number in minor))
    has_error = (c("se").is_finite() & (c("se") > 0)).fill_null(False)
    reason = (
        pl.when(is_constant)
        .then(code("no minor allele"))
        .when(has_failed)
        .then(code("failed test"))
        .when(~has_error)
        .then(code("missing standard error"))
        .otherwise(code(""))
    )
    return rows.with_columns(reason=reason)


def without_small_sample_tests(rows: pl.DataFrame) -> pl.DataFrame:
    """A t or F on few degrees of freedom is blanked, so that its p-value gives the error.

    Read as a z-score, it would overstate the evidence, and lists would have too many errors.
    """
    statistics = [role for role in ("z", "chisq") if role in rows]
    size = pl.coalesce(_number(rows, "z").abs(), _number(rows, "chisq").sqrt())
    normal = pl.lit(_z_of_p(rows))
    overstates = ((normal > TELLING_Z) & (normal < ROUNDED_Z * size)).fill_null(False)
    return rows.with_columns(pl.when(~overstates).then(role).alias(role) for role in statistics)


def _number(rows: pl.DataFrame, role: str) -> pl.Expr:
    return c(role).fill_nan(None) if role in rows else pl.lit(None, pl.Float64)


def _estimate(rows: pl.DataFrame) -> pl.Expr:
    return pl.coalesce(_number(rows, "estimate"), _number(rows, "ratio").log())


def _error(rows: pl.DataFrame, estimate: pl.Expr) -> pl.Expr:
    """Each row takes the first of these that it has, which are in order of exactness."""
    se = _number(rows, "se")
    if "se" in rows and not rows.select(se.has_nulls()).item():
        return se
    lower, upper = _interval(rows)
    return pl.coalesce(
        se,
        (estimate / _number(rows, "z")).abs().fill_nan(None),
        (estimate.abs() / _number(rows, "chisq").sqrt()).fill_nan(None),
        (upper - lower) / (2 * Z_95),
        estimate.abs() / _t_of_r_squared(rows),
        estimate.abs() / _z_of_p(rows),
    )


def _interval(rows: pl.DataFrame) -> tuple[pl.Expr, pl.Expr]:
    """The interval of a row that has a ratio is the ratio's."""
    lower, upper = (
        pl.when(_number(rows, "ratio").is_null()).then(end).otherwise(end.log())
        for end in (_number(rows, "lower"), _number(rows, "upper"))
    )
    return lower, upper


def _z_of_p(rows: pl.DataFrame) -> pl.Series:
    """Logs keep the p-values that a double cannot hold. One of 0 or 1 gives no error."""
    either = pl.coalesce(-np.log(10) * _number(rows, "log_p"), _number(rows, "p").log())
    log_p = rows.with_columns(log_p=either)["log_p"].to_numpy()
    z = -special.ndtri_exp(log_p - np.log(2))
    return pl.Series(np.where(log_p < 0, z, np.nan))


def _t_of_r_squared(rows: pl.DataFrame) -> pl.Expr:
    """The t-test of a correlation has p = I(1 - r²; df / 2, 1 / 2), and t² = df r² / (1 - r²).

    A few rows give the degrees of freedom. If they disagree, the result is null.
    """
    unknown = pl.lit(None, pl.Float64)
    if not ("r_squared" in rows and "p" in rows):
        return unknown
    telling = rows.filter(c("p").is_between(1e-100, 0.9), c("r_squared").is_between(0, 1, "none"))
    telling = telling.gather_every(len(telling) // ROWS_FOR_FREEDOM + 1)
    p, r_squared = (telling[name].to_numpy() for name in ("p", "r_squared"))
    freedom = 2 * special.btdtria(p, 0.5, 1 - r_squared)
    if len(freedom) == 0 or not np.allclose(freedom, np.median(freedom), rtol=0.01):
        return unknown
    df: int = round(np.median(freedom))
    return (df * c("r_squared") / (1 - c("r_squared"))).sqrt()


def used_intervals(rows: pl.DataFrame) -> Iterator[tuple[bool, pl.DataFrame]]:
    """These estimates, and then these ratios, are to get their errors from their intervals."""
    rows = rows.filter(*(_number(rows, role).is_null() for role in ("se", "z", "chisq")))
    if "estimate" in rows:
        of_estimates = rows.filter(_number(rows, "ratio").is_null())
        yield False, of_estimates.select("estimate", "lower", "upper")
    if "ratio" in rows:
        yield True, rows.select("ratio", "lower", "upper")


def check_ranges(rows: pl.DataFrame, path: Path, columns: Mapping[str, str]) -> None:
    """One impossible value may be a code for a missing one, but several show a wrong column."""
    for role, (least, most, remedy) in RANGES.items():
        if role not in rows:
            continue
        is_spare = role in ("p", "log_p") and "se" in rows
        values = (rows[role].filter(rows["se"].is_null()) if is_spare else rows[role]).to_numpy()
        wrong = values[(values < least) | (values > most)]
        if len(wrong) > STRAY_SHARE * len(values) and len(np.unique(wrong)) > 1:
            raise InputError(
                f"Column {columns[role]!r} of {path} is read as {role}, but has values such as "
                f"{wrong[0]:g}. {remedy}"
            )


def check_log_p(rows: pl.DataFrame, path: Path, columns: Mapping[str, str]) -> None:
    """P-values that are taken for their logs would be in range, and give wrong errors."""
    if "log_p" not in rows or ("se" in rows and rows["se"].is_not_null().any()):
        return
    values = rows["log_p"].drop_nans().drop_nulls()
    if NEARLY_ONE < values.to_numpy().max(initial=0) <= 1 and values.n_unique() >= LEAST_P_VALUES:
        raise InputError(
            f"Column {columns['log_p']!r} of {path} is read as minus log10 p, but never exceeds 1. "
            "If it holds p-values, name it with --columns p=NAME."
        )


def check_shrunken(rows: pl.DataFrame, path: Path, allow: Collection[str]) -> None:
    """DESeq2's lfcShrink keeps the p-values of the estimates that it replaces."""
    if not {"estimate", "se", "p"} <= set(rows.columns):
        return
    telling = rows.with_columns(z=_z_of_p(rows)).filter(
        c("z").is_finite() & (c("z") > TELLING_Z), c("se") > 0
    )
    shrunken = telling.filter(c("estimate").abs() < SHRUNK_Z * c("z") * c("se"))
    if len(shrunken) >= max(LEAST_ROWS, SHRUNK_SHARE * len(telling)):
        refuse(
            "error-column",
            allow,
            f"In {path}, log2FoldChange over lfcSE is smaller than the p-values say, as after "
            "lfcShrink. Those are no estimates and standard errors: give the table of results().",
        )


def check_thresholded(rows: pl.DataFrame, path: Path, allow: Collection[str]) -> None:
    """limma's treat tests against a fold change, and gives every gene within it a t of 0."""
    if not {"estimate", "z"} <= set(rows.columns) or "se" in rows:
        return
    within = rows.filter(c("z") == 0, c("estimate").abs() > ROUNDED_ESTIMATE)
    if len(within) >= max(LEAST_ROWS, STRAY_SHARE * len(rows)):
        refuse(
            "error-column",
            allow,
            f"In {path}, column t is 0 where logFC is not, as from topTreat, so it gives no "
            "standard error. Give the topTable of eBayes, and make that fold change the eps.",
        )


def check_scale(rows: pl.DataFrame, path: Path) -> None:
    """GWAS-SSF does not say whether a ratio's error is on the log scale; the p-values do."""
    if not ("ratio" in rows and "se" in rows and ("p" in rows or "log_p" in rows)):
        return
    telling = rows.with_columns(z=_z_of_p(rows), log_ratio=c("ratio").log()).filter(
        _number(rows, "estimate").is_null(),
        c("z").is_finite() & (c("z") > TELLING_Z),
        c("se") > 0,
        c("log_ratio").abs() > 0.05,
    )
    log_ratio, se, z = (telling[name].to_numpy() for name in ("log_ratio", "se", "z"))
    misfit = np.log(abs(log_ratio) / se / z)
    if len(misfit) >= 5 and np.median(abs(misfit + log_ratio)) < np.median(abs(misfit)) / 3:
        raise InputError(
            f"The p-values of {path} show that its errors are those of the ratio, not of its "
            "log. Divide them by the ratio, or take them from the p-values with --columns p=NAME."
        )
