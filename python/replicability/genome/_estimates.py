"""Whatever numbers a row has become an estimate and its standard error."""

from collections.abc import Iterator
from enum import Enum
from pathlib import Path

import numpy as np
import polars as pl
from scipy import special

from replicability._data.studies import REASONS
from replicability._utils.errors import InputError

Z_95 = float(special.ndtri(0.975))
SUCCESS = ["", ".", "NA", "#NA", "false", "False", "FALSE", "0"]
"""These values of a `failure` column report no failure."""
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


def used_intervals(rows: pl.DataFrame) -> Iterator[tuple[bool, pl.DataFrame]]:
    """These estimates, and then these ratios, are to get their errors from their intervals."""
    rows = rows.filter(*(_number(rows, role).is_null() for role in ("se", "z", "chisq")))
    if "estimate" in rows:
        of_estimates = rows.filter(_number(rows, "ratio").is_null())
        yield False, of_estimates.select("estimate", "lower", "upper")
    if "ratio" in rows:
        yield True, rows.select("ratio", "lower", "upper")


def check_ratios(rows: pl.DataFrame, path: Path) -> None:
    """One negative value may be a code for a missing ratio, but several different ones are logs."""
    if "ratio" in rows and rows.filter(c("ratio") < 0)["ratio"].n_unique() > 1:
        raise InputError(
            f"The ratios of {path} have negative values, so they are logs already. Name their "
            "column with --columns estimate=NAME."
        )


def check_scale(rows: pl.DataFrame, path: Path) -> None:
    """GWAS-SSF does not say whether a ratio's error is on the log scale; the p-values do."""
    if not ("ratio" in rows and "se" in rows and ("p" in rows or "log_p" in rows)):
        return
    telling = rows.with_columns(z=_z_of_p(rows), log_ratio=c("ratio").log()).filter(
        _number(rows, "estimate").is_null(),
        c("z").is_finite() & (c("z") > special.ndtri(0.75)),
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
