"""Reads the "Data and analyses" export of RevMan 5, in which pooled rows stand among the trials.

A comparison's title is followed by each outcome's pooled row, and that by its trials or by the
pooled row and the trials of each subgroup. Only a pooled row names the measure.
"""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import special

from replicability._io import cells
from replicability._io.streams import STORED, Dialect, Stream
from replicability._utils.errors import InputError
from replicability._utils.messages import listing
from replicability._utils.types import Floats

MOST_BYTES = 1 << 23
"""No review is larger, so a larger file need not be opened to find out."""
NAME, ESTIMATE, SE, LOWER, UPPER = "Name", "Effect Estimate", "SE", "CI Start", "CI End"
NUMBERING = ("Comparison Number", "Outcome Number", "Subgroup Number")
OF_POOLED_ROWS = (
    "Data Type",
    "Statistical Method",
    "Effect Measure",
    "Analysis Model",
    "P(Q)",
    "P(Z)",
)
GROUP_DATA = tuple(f"{name} {arm}" for arm in "12" for name in ("Events", "Mean", "SD", "Total"))
NUMBERS = (ESTIMATE, SE, LOWER, UPPER, *GROUP_DATA, "O-E", "Var", "Weight")
GROUP_LABELS = ("Group Label 1", "Group Label 2")
LEVEL = "Study Confidence Interval"
KNOWN = (NAME, *NUMBERING, *OF_POOLED_ROWS, *NUMBERS, *GROUP_LABELS, LEVEL)
MEASURES = {
    r"(peto)?(or|oddsratio)": "log_odds_ratio",
    r"rr|riskratio|relativerisk": "log_risk_ratio",
    r"hr|hazardratio": "log_hazard_ratio",
    r"rateratio": "log_rate_ratio",
    r".*ratio.*": "log_ratio",
    r"rd|riskdifference": "risk_difference",
    r"w?md|meandifference": "mean_difference",
    r"smd|(std|standardi[sz]ed)meandifference": "hedges_g",
}
"""Each pattern matches the letters of a measure's name. RevMan's SMD is Hedges' g."""


def is_export(header: Sequence[str]) -> bool:
    names = set(_spelled(header))
    has_data = bool(names & {ESTIMATE, *GROUP_DATA})
    has_outline = set(NUMBERING) <= names or {"Data Type", "Effect Measure"} <= names
    return NAME in names and has_data and (has_outline or {"CI Start", "P(Z)"} <= names)


def find(path: Path, dialect: Dialect) -> Stream | None:
    """The result is None for any other file."""
    if path.suffix.lower() in STORED or not path.is_file() or path.stat().st_size > MOST_BYTES:
        return None
    try:
        stream = Stream.open(path, dialect, [NAME])
    except InputError:
        # Whatever is wrong with the file shows again when it is read as a plain table.
        return None
    return stream.renamed(_spelled(stream.header)) if is_export(stream.header) else None


def refuse(stream: Stream) -> None:
    """Read as a plain table, an export would count its pooled rows as trials."""
    if is_export(stream.header):
        raise InputError(
            f"{stream.path} is an export of RevMan, with pooled rows among its trials. `fit`, "
            f"`meta`, `batch` and read_revman read one of up to {MOST_BYTES >> 20} MB, as CSV or "
            "as a workbook's --sheet (sheet=)."
        )


def trials(stream: Stream) -> pd.DataFrame:
    """A trial keeps its columns, and gains study, outcome, subgroup, measure, estimate and se."""
    names = [name for name in stream.header if name and stream.header.count(name) == 1]
    texts = [name for name in names if name not in NUMBERS]
    rows = stream.gather(stream.read(texts, [name for name in names if name in NUMBERS]))
    for name in texts:
        rows[name] = cells.labels(pa.array(rows[name], pa.string())).to_pandas().array
    known = rows.reindex(columns=list(KNOWN))
    is_heading = _headings(known, names, stream.path)
    outline = _outline(known, is_heading)[~is_heading]
    rows, known = rows[~is_heading], known[~is_heading]
    if rows.empty:
        raise InputError(f"{stream.path} has pooled rows but no trials. Export the studies too.")
    measures = pd.Series(None, rows.index, dtype=object)
    estimates = pd.DataFrame(np.nan, rows.index, ["estimate", "se"])
    for _, own in outline.groupby("outcome", dropna=False):
        found = _estimates(known.loc[own.index], own.iloc[0])
        measures[own.index], estimates.loc[own.index] = found
    added = {"study": rows[NAME], **outline[["outcome", "subgroup"]], "measure": measures}
    table = pd.DataFrame(added).join(estimates)
    labels = {name: outline[name] for name in GROUP_LABELS if name in rows}
    return table.join(rows.drop(columns=list(table), errors="ignore").assign(**labels))


def chosen(table: pd.DataFrame, outcome: str, path: Path) -> pd.DataFrame:
    """`outcome` is the number or the name of an outcome or a subgroup, or both."""
    wanted = " ".join(outcome.split()).casefold()
    for column in ("outcome", "subgroup"):
        shown = table[column].dropna().unique()
        found = [one for one in shown if wanted in (one.casefold(), *one.casefold().split(" ", 1))]
        if len(found) > 1:
            raise InputError(f"{outcome!r} could be {listing(found)} of {path}. Give its number.")
        if found:
            return table[table[column].isin(found)]
    raise InputError(
        f"{path} has no outcome {outcome!r}. Give the number of one of "
        f"{listing(table['outcome'].unique())}."
    )


def _spelled(header: Sequence[str]) -> list[str]:
    spellings = {name.casefold(): name for name in KNOWN}
    return [spellings.get(" ".join(name.split()).casefold(), name) for name in header]


def _headings(rows: pd.DataFrame, exported: Sequence[str], path: Path) -> "pd.Series[bool]":
    """A heading is a title without numbers, or a row with a cell that no trial has."""
    is_title = rows[list(NUMBERS)].isna().all(axis=1)
    marks = rows[[name for name in OF_POOLED_ROWS if name in exported]].notna()
    # A column that was filled down in a spreadsheet marks nothing.
    marks = marks.loc[:, ~marks[~is_title].all()]
    if marks.columns.empty:
        raise InputError(
            f"{path} is an export of RevMan, but nothing in it tells pooled rows from trials. "
            "Export it again with the fields Data Type and Effect Measure."
        )
    return is_title | marks.any(axis=1)


def _outline(rows: pd.DataFrame, is_heading: "pd.Series[bool]") -> pd.DataFrame:
    """Each row gets what the headings above it say. Without numbers, each is an outcome."""
    whole = rows[list(NUMBERING)].astype("str").replace(r"[.,]0*$", "", regex=True).astype("str")
    comparison, outcome, subgroup = (whole[name] for name in NUMBERING)
    number = comparison + "." + outcome
    is_subgroup = is_heading & subgroup.notna() & (subgroup != "0")
    starts = is_heading & ~is_subgroup
    if number.isna().any():
        has_trials = starts & ~is_heading.shift(-1, fill_value=True)
        number = has_trials.cumsum().astype("str")
    name = rows[NAME].where(is_heading).fillna("").astype("str")
    # An outcome's pooled row may have been deleted.
    starts |= number != number.shift()
    above = rows[["Data Type", "Effect Measure", LEVEL, *GROUP_LABELS]]
    above = above.assign(outcome=(number + " " + name).str.strip())
    outline = above.where(starts).groupby(starts.cumsum()).ffill()
    titles = (number + "." + subgroup + " " + name).where(is_subgroup)
    return outline.assign(subgroup=titles.groupby((is_heading | starts).cumsum()).ffill())


def _estimates(rows: pd.DataFrame, heading: "pd.Series[Any]") -> tuple[str | None, Floats]:
    """Returns one outcome's measure, and its trials' estimates and errors on the scale of logs."""
    # RevMan writes infinities, in any spelling, where a trial is not estimable.
    numbers = rows[[ESTIMATE, LOWER, UPPER, SE]].apply(pd.to_numeric, errors="coerce")
    values = numbers.replace([np.inf, -np.inf], np.nan).to_numpy(np.float64)
    plain, se = values[:, :3], values[:, 3]
    logs = np.log(np.where(plain > 0, plain, np.nan))
    letters = re.sub(r"\(.*\)|[\W_]|^log", "", str(heading["Effect Measure"]).casefold())
    measure = next((m for pattern, m in MEASURES.items() if re.fullmatch(pattern, letters)), None)
    are_ratios = measure is not None and measure.startswith("log")
    is_of_counts = str(heading["Data Type"]).casefold().startswith("dic")
    # Generic data may have been entered as logs, or under any name. Their intervals tell.
    if measure is None or (are_ratios and not is_of_counts):
        on_logs, as_given = _lopsidedness(logs), _lopsidedness(plain)
        if np.isfinite(as_given):
            are_ratios = on_logs < as_given and not (plain < 0).any()
        elif (plain < 0).any():
            are_ratios = False
        measure = measure or ("log_ratio" if are_ratios else None)
    estimate, lower, upper = (logs if are_ratios else plain).T
    level = re.search(r"9\d", str(heading[LEVEL]))
    z = special.ndtri(0.5 + int(level[0] if level else 95) / 200)
    se = np.where(se > 0, se, (upper - lower) / (2 * z))
    is_estimable = (se > 0) & ~np.isnan(estimate)
    return measure, np.where(is_estimable, [estimate, se], np.nan).T


def _lopsidedness(intervals: Floats) -> float:
    """The typical estimate lies so many widths from the middle of its interval."""
    estimate, lower, upper = intervals.T
    is_whole = (upper > lower) & ~np.isnan(estimate)
    offset = abs(estimate - (lower + upper) / 2)[is_whole] / (upper - lower)[is_whole]
    return float(np.median(offset)) if is_whole.any() else np.inf
