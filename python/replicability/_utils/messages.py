"""These helpers put users' labels and numbers into messages."""

import difflib
from collections.abc import Iterable
from typing import Any

SURE = 0.95
"""From this probability on, a summary says that something holds."""


def short(value: float) -> str:
    """The value gets three significant digits, and 5000 stays 5000."""
    return f"{float(f'{value:.3g}'):g}"


def listing(items: Iterable[Any], most: int = 12) -> str:
    names = list(items)
    shown = ", ".join(map(quoted, names[:most]))
    return shown + (f" and {len(names) - most:,} more" if len(names) > most else "")


def quoted(label: Any) -> str:
    if isinstance(label, tuple):
        return f"({listing(label)})"
    # NumPy's scalars are known by their shape, since --help loads this module and no NumPy.
    return repr(label.item() if getattr(label, "shape", None) == () else label)


def printable(text: str) -> str:
    """Control characters become escapes, so that a file's text cannot command a terminal."""
    return "".join(c if c == "\n" or c.isprintable() else ascii(c)[1:-1] for c in text)


def suggestion(name: Any, candidates: Iterable[Any]) -> str:
    """A sentence with a leading space names the closest candidate, if any is close."""
    folded = {str(candidate).casefold(): candidate for candidate in candidates}
    close = difflib.get_close_matches(str(name).casefold(), folded, n=1)
    return f" Did you mean {quoted(folded[close[0]])}?" if close else ""
