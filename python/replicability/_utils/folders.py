"""Temporary folders that Ctrl-C does not leave behind."""

import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def temporary_folder(prefix: str, parent: Path | None = None) -> Iterator[Path]:
    """In `parent`, or else in the system's folder for such files."""
    parent, mark = parent or Path(tempfile.gettempdir()), secrets.token_hex(6)
    try:
        with tempfile.TemporaryDirectory(mark, prefix, parent) as folder:
            yield Path(folder)
    except BaseException:
        # tempfile loses a folder if it is interrupted while making or removing it.
        for left in parent.glob(f"*{mark}"):
            shutil.rmtree(left, ignore_errors=True)
        raise
