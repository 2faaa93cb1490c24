"""A user's columns become plain arrays, and an error names the column and the row."""

from collections.abc import Hashable
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from replicability._utils.errors import InputError
from replicability._utils.forks import check_polars
from replicability._utils.limits import check_rows
from replicability._utils.messages import listing, quoted, suggestion
from replicability._utils.types import Floats, Ints

MAX_LEVELS = 500
"""A column with more different texts is almost certainly an identifier."""
EXACT_INTEGERS = 2**53
"""Below this, a double holds every whole number."""


def as_frame(table: Any, name: str = "X") -> pd.DataFrame:
    """Accepts pandas, polars, Arrow, a dict of columns or a 2-d array."""
    check_rows((getattr(table, "shape", None) or (0,))[0], name)
    if type(table).__module__.startswith("polars."):
        check_polars()
    if hasattr(table, "to_pandas"):
        table = table.to_pandas()
    if hasattr(table, "toarray"):
        raise TypeError(f"{name} is sparse, which is not supported. Pass {name}.toarray().")
    if isinstance(table, pd.DataFrame | dict):
        frame = pd.DataFrame(table, copy=False)
        check_rows(len(frame), name)
        return frame
    array = np.asarray(table, dtype=object if isinstance(table, list) else None)
    if array.ndim != 2 and array.dtype.names is None:
        raise InputError(
            f"{name} must be a table with rows and columns, but has shape {array.shape}. "
            "Reshape your data, or pass a data frame."
        )
    if array.ndim == 2 and array.shape[1] == 0:
        raise InputError(
            f"{name} has 0 feature(s) (shape={array.shape}) while a minimum of 1 is required."
        )
    return pd.DataFrame(array, copy=False).infer_objects()


def locate(frame: pd.DataFrame, column: Hashable, setting: str) -> int:
    """Finds the position of a column given by name or by position."""
    found = [position for position, name in enumerate(frame.columns) if name == column]
    if len(found) > 1:
        raise InputError(f"{len(found)} columns are called {quoted(column)}. Rename all but one.")
    if found:
        return found[0]
    if isinstance(column, Integral) and -frame.shape[1] <= int(column) < frame.shape[1]:
        return int(column) % frame.shape[1]
    raise InputError(
        f"There is no column {quoted(column)} (the {setting} column)."
        f"{suggestion(column, frame.columns)} The columns are {listing(frame.columns)}; "
        f"set {setting} to one of them."
    )


def study_columns(study: Any) -> list[Hashable]:
    """Only a list names several, since a tuple may be the name of one."""
    if isinstance(study, list) and not study:
        raise InputError("study must name the column, or columns, that identify a study.")
    return study if isinstance(study, list) else [] if study is None else [study]


def study_labels(frame: pd.DataFrame, study: Any) -> "pd.Series[Any]":
    """Each row's label is in the index, in one column, or joined from several: "Aronson 1948"."""
    parts = [frame.iloc[:, locate(frame, name, "study")] for name in study_columns(study)]
    if len(parts) < 2:
        return parts[0] if parts else frame.index.to_series()
    coded = [labels(part) for part in parts]
    code = np.zeros(len(frame), dtype=np.int64)
    for own, names in coded:
        code = pd.factorize(code * (len(names) + 1) + own + 1)[0]
    first = np.flatnonzero(~pd.Index(code).duplicated())
    # A part may be missing, as the year of an unpublished study is.
    words = [np.append(names.astype(str), "")[own[first]] for own, names in coded]
    joined = pd.Index([" ".join(filter(None, own)) or None for own in zip(*words, strict=True)])
    if joined.has_duplicates:
        raise InputError(
            f"Two studies would both be called {quoted(joined[joined.duplicated()][0])}. Give the "
            "studies one column of labels."
        )
    return pd.Series(joined[code], frame.index, name=" ".join(str(part.name) for part in parts))


def place(column: "pd.Series[Any]", position: Any) -> str:
    """Names a cell, in the words of the table's index: a file's reader calls it `line`."""
    word = "line" if column.index.name == "line" else "row"
    return f"column {quoted(column.name)}, {word} {quoted(column.index[int(position)])}"


def numbers(column: "pd.Series[Any]") -> Floats:
    """Returns the values as contiguous floats, with NaN where they are missing."""
    if column.dtype.kind in "cmM":
        kind = "Complex data" if column.dtype.kind == "c" else "Dates and times"
        raise InputError(f"{kind} not supported: convert column {quoted(column.name)} to numbers.")
    parsed = column
    if column.dtype.kind not in "biuf":
        parsed = pd.to_numeric(column.astype(object), errors="coerce")
        text = np.flatnonzero(parsed.isna().to_numpy() & column.notna().to_numpy())
        if len(text):
            raise InputError(
                f"Expected a number but found {quoted(column.iloc[text[0]])} in "
                f"{place(column, text[0])}. Correct it, or leave it empty if it is missing."
            )
    values = np.ascontiguousarray(parsed.to_numpy(dtype=np.float64, na_value=np.nan))
    infinite = np.isinf(values)
    if infinite.any():
        raise InputError(
            f"Found an infinite value (inf) in {place(column, infinite.argmax())}. "
            "Correct it, or leave it empty if it is missing."
        )
    return values


def levels(column: "pd.Series[Any]") -> tuple[Ints, pd.Index] | None:
    """Returns the codes and levels of categories, or None for a column meant to hold numbers.

    A column with some numbers in it is a number column with a typing error, not a factor.
    """
    # Arrow's strings are of the kinds U and S, and every other column of text is of the kind O.
    if column.dtype.kind not in "OUS":
        return None
    codes, names = labels(column)
    if pd.to_numeric(pd.Series(names.astype(object)), errors="coerce").notna().any() or names.empty:
        return None
    if isinstance(column.dtype, pd.CategoricalDtype):
        order = np.argsort(column.dtype.categories.get_indexer(names))
    else:
        order = np.argsort([str(name).casefold() for name in names])
    return np.append(np.argsort(order), -1)[codes], names[order]


def indicators(codes: Ints, names: pd.Index, column: Hashable) -> list[Floats]:
    """Makes a 0/1 column for each level after the first."""
    if len(names) > MAX_LEVELS:
        raise InputError(
            f"Column {quoted(column)} has {len(names):,} different texts; the limit for a "
            f"covariate is {MAX_LEVELS}. Leave it out of the covariates."
        )
    return [np.where(codes < 0, np.nan, codes == level) for level in range(1, max(len(names), 2))]


def labels(column: "pd.Series[Any]") -> tuple[Ints, pd.Index]:
    """Returns codes in order of first appearance, with -1 for a missing label, and the labels."""
    codes, names = pd.factorize(column)
    if isinstance(names, pd.CategoricalIndex):
        names = names.categories.take(names.codes)
    # Whole numbers turn into floats in arrays and beside missing values.
    if names.dtype.kind == "f":
        values = names.to_numpy(np.float64)
        if (abs(values) < EXACT_INTEGERS).all() and (values == np.round(values)).all():
            names = names.astype(np.int64)
    return codes.astype(np.int64, copy=False), names.rename(column.name)
