"""Every file that this package writes carries a mark, by which it is known again."""

import re
from pathlib import Path

import pyarrow.parquet

FORMAT_VERSION = 1
MARK = "format_version"
"""It stands at the start of every result that is text."""
METADATA_KEY = "replicability"
"""Parquet's metadata hold a result's context under this key."""
FIGURE_MARK = "Drawn by replicability"
END_BYTES = 1 << 16
"""A mark is within this distance of its file's start or, in a PDF, of its end."""

_BY_CONTENT = (
    rb'\A(\xef\xbb\xbf)?"?format_version"?,',
    rb'\A\{\s+"format_version": \d+,\s+"version": "',
    rb'\A<!doctype html>\s+<html lang="en" data-format_version="',
    rb"(?s)\A(%PDF|\x89PNG|<\?xml).*" + FIGURE_MARK.encode(),
    rb"(?s)\A\x89HDF.*format_version.*ReplicabilityEstimator",
)
"""These match CSV, JSON, a report, a figure and a saved estimator."""
_BATCH = rb"Which |Does the effect of "
"""The titles of a batch's reports start so."""
_BY_COMMAND = {
    "fit": rb"\Aformat_version,analysis,quantity,|\A\{|\A<!doctype(?s:.*?)<title>(?!%s)" % _BATCH,
    "batch": rb"\A<!doctype(?s:.*?)<title>(%s)" % _BATCH,
    "meta": rb'\A[^\n]*,"partial_conjunction_p"',
    "pairs": rb'\A[^\n]*,"sceptical_p"',
}
"""These match the results that each command may replace without being asked."""


def is_result(path: Path, command: str | None = None) -> bool:
    """The answer is whether this package, and this `command` if one is named, wrote the file."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        ends = file.read(END_BYTES)
        file.seek(max(path.stat().st_size - END_BYTES, len(ends)))
        ends += file.read()
    if command is not None and not re.search(_BY_COMMAND[command], ends):
        return False
    if ends.startswith(b"PAR1"):
        return _is_marked_parquet(path)
    return any(re.search(pattern, ends) for pattern in _BY_CONTENT)


def _is_marked_parquet(path: Path) -> bool:
    try:
        return METADATA_KEY.encode() in (pyarrow.parquet.read_schema(path).metadata or {})
    except OSError, ValueError:
        return False
