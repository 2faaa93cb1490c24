"""A Qualtrics export has up to three rows of headings, and the author's own trial runs."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from replicability._io.cells import is_number

IMPORT_ID = re.compile(r"""\{["']+ImportId["']+:""")
"""Each cell of the third row starts so."""
ALWAYS_DIGITS = ("startdate", "enddate", "recordeddate", "progress", "durationinseconds")
"""Qualtrics fills these columns with dates and numbers, except in its headings."""
LEAST_OWN_COLUMNS = 2
TRIAL_RUNS = "previews and test responses of Qualtrics left out"
TRIAL_CHANNELS = ("preview", "test")
TRIAL_STATUSES = {
    "1": "survey preview",
    "2": "survey test",
    "9": "survey preview spam",
    "17": "offline survey preview",
}


def _folded(cells: Iterable[str]) -> list[str]:
    return [re.sub(r"[\W_]", "", cell).casefold() for cell in cells]


def is_export(header: Sequence[str]) -> bool:
    return len({*ALWAYS_DIGITS, "responseid"} & set(_folded(header))) >= LEAST_OWN_COLUMNS


def further_headings(header: Sequence[str], rows: Sequence[Sequence[str]]) -> int:
    """So many of the two `rows` under the header are the questions' texts and their ids."""
    for count, row in enumerate(rows, 1):
        if any(map(IMPORT_ID.match, row)):
            return count
    # A workbook, and an older export, have the questions' texts without the ids.
    if not rows or any(map(is_number, rows[0])):
        return 0
    cells = zip(_folded(header), rows[0], strict=False)
    own = [cell for name, cell in cells if name in ALWAYS_DIGITS]
    are_words = all(re.fullmatch(r"\D{4,}|[^\x00-\x7f]+", cell.strip()) for cell in own)
    return int(len(own) >= LEAST_OWN_COLUMNS and are_words and len(set(own)) == len(own))


@dataclass(frozen=True)
class TrialRuns:
    """The column at each position marks a trial run with one of its values."""

    marks: dict[int, Sequence[str]]

    @classmethod
    def of(cls, header: Sequence[str]) -> Self:
        marks: dict[int, Sequence[str]] = {}
        names = _folded(header) if is_export(header) else []
        if "distributionchannel" in names:
            marks[names.index("distributionchannel")] = TRIAL_CHANNELS
        if "status" in names:
            position = names.index("status")
            # Where the export was cut down, a status of 1 or 2 may be an answer to a question.
            is_in_place = names[:position][-1:] == ["enddate"] or "ipaddress" in names
            is_native = is_in_place and "responseid" in names
            marks[position] = [*TRIAL_STATUSES.values(), *(TRIAL_STATUSES if is_native else ())]
        return cls(marks)

    def among(self, block: dict[int, Any]) -> NDArray[np.bool_]:
        found = []
        for position, marks in self.marks.items():
            cells = pc.utf8_lower(pc.utf8_trim_whitespace(block[position].cast(pa.string())))
            found.append(pc.is_in(cells, pa.array(marks)).to_numpy(zero_copy_only=False))
        return np.asarray(np.logical_or.reduce(found))
