"""The stated limits refuse input quickly that would exhaust time or memory."""

from replicability._utils.errors import InputError

MAX_STUDIES = 5_000
"""One effect has at most this many studies: `cond` grows with their square."""
MAX_ROWS = 200_000_000
"""A table that is held in memory has at most this many rows."""
MAX_THRESHOLDS = 1_000
"""A longer list of eps is most likely meant as one for each triplet."""
MAX_VALUES = 250_000_000
"""One result, or the draws of one fit, may hold this many numbers, which is 2 GB."""
MIN_MCSE = 1e-4
"""This precision already takes 25 million independent draws."""


def check_size(values: float, what: str, remedy: str) -> None:
    if values > MAX_VALUES:
        raise InputError(
            f"{what} would hold {values:,.0f} numbers; the limit is {MAX_VALUES:,}. {remedy}"
        )


def check_rows(rows: int, what: object) -> None:
    if rows > MAX_ROWS:
        raise InputError(
            f"{what} has over {MAX_ROWS:,} rows, the limit for a table in memory. Reduce each "
            "study to an estimate and its error, or score a batch in parts (--stream)."
        )
