"""A code such as -99 is either declared missing, or stops the run before it swamps the effect."""

from typing import Any

import numpy as np
import pandas as pd

from replicability._data import columns
from replicability._data.sources import Layout, Roles
from replicability._utils.allow import refuse
from replicability._utils.types import Floats, Ints

STEMS = (9, 66, 77, 88, 97, 98, 99, 666, 777, 888, 997, 998, 999, 7777, 8888, 9997, 9998)
SIZES = np.array([*STEMS, 99.9, 99.99, 999.9, *(10**digits - 1 for digits in range(4, 10))])
CODES = np.concatenate([-SIZES, SIZES])
"""Questionnaires and statistics programs mark a missing answer with these."""
SURVEY_CODES = (-8, -7)
"""Surveys put these beside -9. They count only in a column with no other negative value."""
APART = 0.9
"""A code is suspect so many ranges of the other values away from them, as -99 is from 0 to 100."""
FAR = 5.0
"""So many ranges away, any repeated outcome is suspect, and so is a code that occurs once."""
LEAST_ROWS, LEAST_VALUES = 10, 5
"""Fewer other rows show no range. Fewer other values are categories, which may lie far apart."""


def declared(missing: Any) -> list[Any]:
    """The setting is None, a number or a text, or several."""
    if missing is None:
        return []
    return list(missing) if pd.api.types.is_list_like(missing) else [missing]


def without_missing(column: "pd.Series[Any]", missing: Any) -> "pd.Series[Any]":
    """A code matches as a number and as text, so -99 is also "-99" and "-99.0"."""
    if not (codes := declared(missing)):
        return column
    numbers = pd.to_numeric(pd.Series(codes, dtype=object), errors="coerce").dropna()
    if column.dtype.kind in "iuf":
        return column.mask(column.isin(numbers))
    values = pd.Series(column.dropna().unique(), dtype=object)
    is_code = pd.to_numeric(values, errors="coerce").isin(numbers)
    is_code |= values.astype(str).str.casefold().isin([str(code).casefold() for code in codes])
    return column.mask(column.isin(values[is_code])) if is_code.any() else column


def check_codes(column: pd.Series[Any], values: Floats, roles: Roles, *, is_outcome: bool) -> None:
    """`values` are the numbers of the `column`."""
    ends = np.array([np.fmin.reduce(values), np.fmax.reduce(values)])
    has_code = np.isin(ends, [*CODES, *SURVEY_CODES]).any()
    suspects = _usual_codes(values, is_outcome, bool(roles.triplet)) if has_code else []
    if is_outcome and not suspects:
        suspects = [end for end in ends if _stands_alone(values, end)]
    if not suspects:
        return
    is_suspect = np.isin(values, suspects)
    rest, words = values[~is_suspect], [f"{suspect:.10g}" for suspect in suspects]
    count = int(is_suspect.sum())
    refuse(
        "missing-codes",
        roles.allow,
        f"Found {' or '.join(words)} in {count:,} row{'s' * (count > 1)} (first in "
        f"{columns.place(column, is_suspect.argmax())}), far outside the other values, which run "
        f"from {np.nanmin(rest):g} to {np.nanmax(rest):g}. If that marks a missing value, declare "
        f"it with --missing {' '.join(words)} (in Python, missing=[{', '.join(words)}]).",
    )


def check_codes_by_triplet(
    outcome: pd.Series[Any], values: Floats, entry: Ints, layout: Layout, roles: Roles
) -> None:
    """A code can hide among the values of an effect that is on another scale.

    Among many triplets some have outliers, so here a code must repeat in one, and be `FAR` off.
    """
    is_code = np.isin(values, CODES[abs(CODES) > 9]) & (entry >= 0)
    if not is_code.any():
        return
    triplet = np.append(layout["triplet"], -1)[entry]
    others = pd.Series(np.where(is_code, np.nan, values)).groupby(triplet).agg(["min", "max"])
    low, high = others.loc[triplet[is_code]].to_numpy().T
    codes = values[is_code]
    is_far = np.maximum(low - codes, codes - high) > FAR * (high - low)
    is_far |= (codes < 0) & (low >= 0)
    found = pd.DataFrame({"triplet": triplet[is_code], "code": codes})[is_far & (high > low)]
    if len(repeated := found[found.duplicated()]):
        own = triplet == repeated["triplet"].iloc[0]
        check_codes(outcome[own], values[own], roles, is_outcome=True)


def _usual_codes(values: Floats, is_outcome: bool, is_batch: bool) -> list[float]:
    is_code, is_survey_code = np.isin(values, CODES), np.isin(values, SURVEY_CODES)
    if not (values[~(is_code | is_survey_code)] < 0).any():
        is_code |= is_survey_code
    rest = values[~is_code & ~np.isnan(values)]
    if len(rest) < LEAST_ROWS or np.ptp(rest) == 0:
        return []
    codes, counts = np.unique(values[is_code], return_counts=True)
    distance = np.maximum(rest.min() - codes, codes - rest.max()) / np.ptp(rest)
    # No duration or count is negative, however far its range reaches.
    is_apart = (distance > APART) | ((codes < 0) & (rest.min() >= 0))
    # A single wild cell costs a batch only its triplet.
    is_suspect = np.where(counts > 1, is_apart, (distance > FAR) & (not is_batch))
    # Doses may well be 0, 1, 3 and 9.
    return [float(code) for code in codes[is_suspect] if is_outcome or code != 9]


def _stands_alone(values: Floats, end: float) -> bool:
    """An outcome of 0 is often real, and far from the rest: no spending, or no expression."""
    is_end = values == end
    if end == 0 or not 1 < np.count_nonzero(is_end) < len(values) / 2:
        return False
    rest = values[~is_end]
    low, high = np.fmin.reduce(rest), np.fmax.reduce(rest)
    if not max(low - end, end - high) > FAR * (high - low):
        return False
    rest = rest[~np.isnan(rest)]
    return len(rest) >= LEAST_ROWS and len(pd.unique(rest)) >= LEAST_VALUES
