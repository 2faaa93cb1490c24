"""Each column of a table plays one part, and loses the values that are declared missing."""

from collections.abc import Hashable
from typing import Any

import pandas as pd

from replicability._data import columns
from replicability._data.missing import without_missing
from replicability._utils.errors import InputError
from replicability._utils.messages import quoted


class Parts:
    """This hands out each column once, so that no column plays two parts."""

    def __init__(self, frame: pd.DataFrame, missing: Any = None) -> None:
        self.frame = frame
        self.missing = missing
        self.parts: dict[int, str] = {}

    def claim(self, column: Hashable, part: str) -> "pd.Series[Any]":
        position = columns.locate(self.frame, column, part)
        series = self.frame.iloc[:, position]
        if position in self.parts:
            raise InputError(
                f"Column {quoted(series.name)} is given as both {self.parts[position]} and {part}. "
                "Give each its own column."
            )
        self.parts[position] = part
        return series

    def measured(self, column: Hashable, part: str) -> "pd.Series[Any]":
        """Only a measurement has codes for missing values. A person may well be number 99."""
        return without_missing(self.claim(column, part), self.missing)

    def studies(self, study: Any) -> "pd.Series[Any]":
        for column in columns.study_columns(study):
            self.claim(column, "study")
        return columns.study_labels(self.frame, study)

    def remainder(self) -> list["pd.Series[Any]"]:
        return [self.frame.iloc[:, i] for i in range(self.frame.shape[1]) if i not in self.parts]

    def take_remainder(self) -> list["pd.Series[Any]"]:
        """All other columns become covariates."""
        rest = self.remainder()
        self.parts = dict.fromkeys(range(self.frame.shape[1]), "covariates") | self.parts
        return rest
