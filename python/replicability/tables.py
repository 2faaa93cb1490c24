"""These functions read the files that the command reads, as tables for the estimators."""

import os
import warnings
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from replicability._data.columns import as_frame
from replicability._data.sources import as_list
from replicability._io import revman, tables
from replicability._io.arm_columns import stacked
from replicability._io.streams import Dialect, Stream
from replicability._utils.errors import InputError
from replicability._utils.messages import listing

__all__ = ["read_revman", "read_table", "stack_arms"]


def read_table(
    path: str | os.PathLike[str],
    columns: Sequence[str] | None = None,
    *,
    labels: Sequence[str] = (),
    decimal: str | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
) -> pd.DataFrame:
    """Reads delimited text, a Qualtrics export, a workbook, Parquet, or SPSS, Stata or R data.

    The index is each row's line in the file, so the estimators' errors cite it. Declared missing
    values are NaN. A survey's previews and test responses are left out, with a warning.

    Parameters
    ----------
    path : file
    columns : list of str, optional
        The columns to read besides `labels`; by default all. Codes with value labels stay numbers.
    labels : list of str, optional
        Columns of names, such as the study and the arm. They stay as they are written, so that a
        site may be called NA or 007. Codes give way to their value labels, in the codes' order.
    decimal : {".", ","}, optional
        The decimal mark, where the file leaves it in doubt.
    encoding : str, default "utf-8"
    sheet : str, optional
        The sheet of a workbook, or the data frame of an R workspace, where several fit.
    """
    file, dialect = Path(path), Dialect(decimal, encoding, sheet)
    names = list(map(str, as_list(labels)))
    measured = [name for name in map(str, as_list(columns)) if name not in names]
    stream = Stream.open(file, dialect, [*names, *measured])
    revman.refuse(stream)
    if columns is None:
        table = tables.every_column(stream, names)
    elif names or measured:
        table = tables.gather(stream, names, measured)
    else:
        raise InputError("columns is empty. Name some, or leave it out to read all.")
    for note in tables.left_out(stream):
        warnings.warn(note, stacklevel=2)
    return table


def read_revman(
    path: str | os.PathLike[str],
    outcome: str | None = None,
    *,
    decimal: str | None = None,
    encoding: str = "utf-8",
    sheet: str | None = None,
) -> pd.DataFrame:
    """Reads the trials of RevMan 5's export of data and analyses, without its pooled rows.

    Each trial keeps its columns, and gains `study`, `outcome`, `subgroup`, `estimate` and `se`,
    with ratios as their logs, and the `measure` that an estimator takes.

    Parameters
    ----------
    path : file
    outcome : str, optional
        The number or name of an outcome or a subgroup, such as "1.2", or "all" for a batch.
        A file with one outcome needs none.
    decimal, encoding, sheet
        They are as in `read_table`.
    """
    file = Path(path)
    dialect = Dialect(decimal, encoding, sheet)
    if (stream := revman.find(file, dialect)) is None:
        # This names a file that is absent or unreadable.
        Stream.open(file, dialect)
        raise InputError(f"{file} lacks the columns of RevMan 5's export. Use read_table.")
    table = revman.trials(stream)
    if outcome is None and table["outcome"].nunique() > 1:
        raise InputError(
            f"{file} has the outcomes {listing(table['outcome'].unique())}. Choose one by its "
            "number with outcome=, or take them all for a batch with outcome='all'."
        )
    return table if outcome in (None, "all") else revman.chosen(table, str(outcome), file)


def stack_arms(table: Any, arms: Sequence[Hashable], *, paired: bool | None = None) -> pd.DataFrame:
    """Turns one outcome column for each arm into the columns `arm` and `outcome`.

    Parameters
    ----------
    table : data frame
    arms : two columns
        The baseline's comes first.
    paired : bool, optional
        Needed if a row has both outcomes. True says that they are one person's, and adds the
        column `row` for the estimator's `pair`. False says that they are of different people.

    Examples
    --------
    >>> wide = pd.DataFrame({"site": ["a", "a"], "coat": [4, None], "scarf": [None, 6]})
    >>> stack_arms(wide, ["coat", "scarf"])
      site    arm  outcome
    0    a   coat      4.0
    1    a  scarf      6.0
    """
    return stacked(as_frame(table, "table"), arms, paired)
