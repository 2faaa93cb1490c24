"""A column of variances or p-values that is read as the standard errors gives a wrong answer.

Its name may show the mistake, or other columns of the table that also give the errors.
"""

import re
from collections.abc import Collection, Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from replicability._utils.allow import refuse
from replicability._utils.messages import quoted
from replicability._utils.types import Floats

NAMES = {
    "se": r"(.+_)?(se|sei|sem|sebeta|std_?err(or)?|standard_?errors?)(_(?!2|sq|var).+)?|sqrt_.+",
    "variance": r"(.+_)?(vi|var|variances?)(_.+)?|v|v_?[dgrz]|varbeta|se_?sq(uared)?",
    "p": r"(.+_)?p_?val(ue)?s?(_.+)?|p",
    "adjusted p": r"fdr|p_?adj|q_?val(ue)?|(neg_?|m)?log_?10_?p",
    "z": r"[tz](_?(stat(istic)?|val(ue)?|score))?|stat(istic)?",
}
"""Each kind of column goes by these names, with `_` between words. The first that fits decides."""
CONTENTS = {
    "se": "standard errors",
    "variance": "variances",
    "p": "p-values",
    "adjusted p": "p-values",
    "z": "test statistics",
}
OPTIONS = {"se": "--se (se=)", "variance": "--variance (variance=)"}
COMPARED_ROWS = 1_000
LEAST_ROWS = 3
CLOSE = 1.15
"""Rounding, and Student's t in place of a normal, change an error by less than this factor."""
MOST_ROWS, FEW_ROWS = 0.8, 0.5
"""The other reading must fit the first share of the rows, and the stated one under the second."""


def kind_of(name: Hashable) -> str | None:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name))
    words = "_".join(re.findall(r"[a-z0-9]+", spaced.casefold()))
    return next((kind for kind, names in NAMES.items() if re.fullmatch(names, words)), None)


def check_name(name: Hashable, part: str, allow: Collection[str], remedy: str = "") -> None:
    """The column `name` is read as `part`, which is "se" or "variance"."""
    kind = kind_of(name)
    if kind is None or kind == part:
        return
    if not remedy:
        remedy = f"Give it as {OPTIONS[kind]}." if kind in OPTIONS else "Name the errors' column."
    refuse(
        "error-column",
        allow,
        f"Column {quoted(name)} is read as the {CONTENTS[part]}, but is named like "
        f"{CONTENTS[kind]}. {remedy}",
    )


def witnesses[T: Hashable](header: Iterable[T], name: Hashable, is_batch: bool) -> list[T]:
    """These other columns also give the errors of the column `name`.

    A batch is a tool's output, and slow to read. It is believed if that name is a familiar one.
    """
    if is_batch and kind_of(name) is not None:
        return []
    return [other for other in header if kind_of(other) in ("se", "variance", "p", "z")]


def check_against(
    witness: "pd.Series[Any]",
    column: "pd.Series[Any]",
    part: str,
    estimate: Floats,
    spread: Floats,
    allow: Collection[str],
) -> None:
    """The `column` has the values `spread`, and is read as `part`."""
    other = "variance" if part == "se" else "se"
    # A cell such as "<.001" tells nothing.
    cells = pd.to_numeric(witness.iloc[:COMPARED_ROWS].astype(object), errors="coerce")
    with np.errstate(all="ignore"):
        implied = _errors(cells.to_numpy(np.float64), witness.name, estimate[:COMPARED_ROWS])
        readings = {"se": spread[:COMPARED_ROWS], "variance": np.sqrt(spread[:COMPARED_ROWS])}
        gaps = {kind: abs(np.log(se / implied)) for kind, se in readings.items()}
    known = np.isfinite(gaps[part])
    if known.sum() < LEAST_ROWS:
        return
    fits = {kind: np.mean(gap[known] < np.log(CLOSE)) for kind, gap in gaps.items()}
    if fits[other] >= MOST_ROWS and fits[part] < FEW_ROWS:
        refuse(
            "error-column",
            allow,
            f"Column {quoted(column.name)} is read as the {CONTENTS[part]}, but column "
            f"{quoted(witness.name)} shows that it holds {CONTENTS[other]}. Give it as "
            f"{OPTIONS[other]}.",
        )


def _errors(values: Floats, name: Hashable, estimate: Floats) -> Floats:
    match kind_of(name):
        case "variance":
            return np.sqrt(values)
        case "z":
            return abs(estimate / values)
        case "p":
            return np.asarray(abs(estimate / special.ndtri(values / 2)))
        case _:
            return values
