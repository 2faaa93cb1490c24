"""The correlation of the errors of studies that share people is checked and laid out."""

from enum import Enum
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from replicability._data.studies import Studies, positions_by_text
from replicability._utils.errors import InputError
from replicability._utils.messages import listing
from replicability._utils.types import Floats

MAX_CORRELATED = 100
LEAST_EIGENVALUE = 0.01


class CorrelationSource(Enum):
    """A batch records where its correlation came from, or why it has none."""

    GIVEN = "given"
    ESTIMATED = "estimated"
    OFF = "off"
    ROWS = "rows"
    TOO_MANY_STUDIES = "too many studies"
    SELECTED = "selected"
    TOO_FEW_NULLS = "too few nulls"
    NOT_CLEAR = "not clear"

    @classmethod
    def of_setting(cls, setting: object) -> "CorrelationSource | None":
        """The result is None for "auto", which leaves it to the data."""
        if isinstance(setting, str) and setting == "auto":
            return None
        return cls.OFF if setting is None else cls.GIVEN

    @classmethod
    def of_format_1(cls, setting: object, matrix: pd.DataFrame | None) -> "CorrelationSource":
        """Files of that format do not say why no correlation was estimated."""
        return cls.of_setting(setting) or (cls.NOT_CLEAR if matrix is None else cls.ESTIMATED)


def check_correlation(given: Any, studies: Studies) -> pd.DataFrame | None:
    """From one number, a labelled matrix, or an array in order of first appearance."""
    if given is None:
        return None
    labels = studies.labels
    if studies.from_rows or len(labels) > MAX_CORRELATED:
        raise InputError(
            f"error_correlation is for summary data of up to {MAX_CORRELATED} studies. Reduce rows "
            "to an estimate and a standard error for each study first."
        )
    if isinstance(given, Real):
        given = np.where(np.eye(len(labels)), 1, float(given))
    if isinstance(given, pd.DataFrame):
        if len(absent := labels[_is_absent(labels, given)]):
            raise InputError(f"error_correlation has no row and column for {listing(absent)}.")
        columns = positions_by_text(given.index, given.columns)
        labels, given = given.index, given.iloc[:, columns[columns >= 0]]
    matrix = np.asarray(given)
    square = matrix.dtype.kind in "iuf" and matrix.shape == (len(labels),) * 2
    if not (square and np.allclose(matrix, matrix.T) and np.allclose(matrix.diagonal(), 1)):
        raise InputError(
            f"error_correlation must be a number, or a symmetric matrix of the {len(labels)} "
            "studies with ones on its diagonal."
        )
    if (least := np.linalg.eigvalsh(matrix)[0]) < LEAST_EIGENVALUE * 0.999:
        raise InputError(
            f"error_correlation has an eigenvalue of {least:.2g}, below {LEAST_EIGENVALUE}: it is "
            "no correlation matrix, or some studies are the same data. Correct it, or drop one."
        )
    matrix = np.where(np.eye(len(labels)), 1.0, (matrix + matrix.T) / 2)
    return pd.DataFrame(matrix, labels, labels)


def _is_absent(labels: pd.Index, matrix: pd.DataFrame) -> NDArray[np.bool_]:
    rows, columns = (positions_by_text(labels, axis) for axis in matrix.axes)
    return (rows < 0) | (columns < 0)


def for_labels(correlation: pd.DataFrame | None, labels: pd.Index) -> Floats | None:
    """A study that the matrix does not know is independent of the rest."""
    if correlation is None:
        return None
    if len(labels) > MAX_CORRELATED:
        raise InputError(f"Correlated errors are limited to {MAX_CORRELATED} studies.")
    # An unknown label has the position -1, which is the added row and column of zeros.
    padded = np.pad(correlation.to_numpy(np.float64), (0, 1))
    known = positions_by_text(labels, correlation.index)
    matrix = padded[np.ix_(known, known)]
    return np.where(np.eye(len(labels)), 1.0, matrix)
