"""Genotypes and outcomes in matrices are fitted by least squares, which allows few designs."""

from dataclasses import replace

from replicability._data.design import SETTINGS, Design, Estimand
from replicability._data.reductions.standardized import standardized
from replicability._data.sources import Reduced


def check_design(design: Design) -> None:
    others = tuple(name for name in SETTINGS if name != "standardize")
    design.refuse(others, "to matrices of genotypes and outcomes, only to a long table")


def under_design(slopes: Reduced, design: Design) -> Reduced:
    if not design.standardize:
        return slopes
    estimand = Estimand(measure="standardized_effect", is_standardized=True)
    studies = standardized(slopes.studies, slopes.studies.df)
    return replace(slopes, studies=studies, estimand=estimand)
