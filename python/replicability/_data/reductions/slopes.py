"""Genotypes and outcomes in matrices are fitted by least squares, which allows few designs."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from replicability import _core
from replicability._data.design import SETTINGS, Design
from replicability._data.reductions import spread
from replicability._data.reductions.groups import Groups
from replicability._data.reductions.regression import Regression
from replicability._data.reductions.standardized import standardized
from replicability._data.sources import Reduced, Samples
from replicability._utils.types import Floats

type Pairs = list[tuple[int, int]]
"""Each pair has a row of x and one of y, whose columns are the samples."""
type Fits = dict[str, NDArray[Any]]


def check_design(design: Design) -> None:
    others = tuple(name for name in SETTINGS if name != "standardize")
    design.refuse(others, "to matrices of genotypes and outcomes, only to a long table")


def regress(
    x: Floats, y: Floats, pairs: Pairs, samples: Samples, threads: int, needs_robust: bool = False
) -> Fits:
    fits = _core.regress(x, y, pairs, samples, threads)
    if not needs_robust:
        return fits
    robust = _core.regress(x, y, pairs, replace(samples, robust=True), threads)
    return with_larger_errors(robust, fits)


def with_larger_errors(robust: Fits, ordinary: Fits) -> Fits:
    se = spread.larger_errors(ordinary["se"], robust["se"], robust["df"], robust["concentration"])
    return robust | {"se": se}


def needs_robust(x: Floats, y: Floats, pairs: Pairs, samples: Samples, threads: int) -> bool:
    ordinary, robust = (
        regress(x, y, pairs, replace(samples, robust=kind), threads)["se"] for kind in (False, True)
    )
    triplets = Groups(np.full(len(pairs), samples.groups))

    def rows_of(entries: spread.Mask) -> Regression:
        is_complete = samples.group < samples.groups
        for column in samples.covariates:
            is_complete &= ~np.isnan(column)
        usable = np.flatnonzero(is_complete)
        usable = usable[np.argsort(samples.group[usable], kind="stable")]
        pair, position = np.nonzero(entries.reshape(len(pairs), -1)[:, samples.group[usable]])
        sample, (x_row, y_row) = usable[position], np.array(pairs)[pair].T
        rows = Regression(
            entries=Groups.of(pair * samples.groups + samples.group[sample], len(entries)),
            triplets=triplets,
            y=y[y_row, sample],
            x=x[x_row, sample],
            covariates=tuple(column[sample] for column in samples.covariates),
        )
        return rows.take(~(np.isnan(rows.x) | np.isnan(rows.y)))

    return spread.needs_robust(ordinary, robust, triplets, rows_of)


def under_design(slopes: Reduced, design: Design) -> Reduced:
    if not design.standardize:
        return slopes
    estimand = replace(slopes.estimand, measure="standardized_effect", is_standardized=True)
    studies = standardized(slopes.studies, slopes.studies.df)
    return replace(slopes, studies=studies, estimand=estimand)
