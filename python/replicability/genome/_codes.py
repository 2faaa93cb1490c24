"""Texts that repeat get whole numbers as codes, which are sorted and compared much faster."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from replicability._utils.types import Ints


@dataclass(frozen=True)
class Coded:
    codes: Ints
    """Each text has its position in `distinct`, or -1 if it is missing."""
    distinct: pl.Series
    """They are in alphabetical order."""

    @classmethod
    def of(cls, texts: pl.Series) -> Self:
        if len(texts) and not texts.has_nulls() and (texts == texts[0]).all():
            return cls(np.zeros(len(texts), np.int64), texts[:1])
        encoded = texts.to_arrow(compat_level=pl.CompatLevel.newest()).dictionary_encode()
        distinct = pl.Series(encoded.dictionary)
        order = distinct.arg_sort().to_numpy()
        # A missing text has the index -1, and keeps it as its code.
        code_of = np.full(len(order) + 1, -1)
        code_of[order] = np.arange(len(order))
        return cls(code_of.take(encoded.indices.fill_null(-1).to_numpy()), distinct[order])
