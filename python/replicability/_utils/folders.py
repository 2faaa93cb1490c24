"""Temporary folders that Ctrl-C does not leave behind."""

import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

MARK_DIGITS = 12
"""A temporary folder's name ends in this many random hexadecimal digits."""
PRIVATE, ORDINARY = 0o700, 0o777


@contextmanager
def temporary_folder(prefix: str, parent: Path | None = None) -> Iterator[Path]:
    """The folder is made in `parent`, or else privately in the system's folder for such files."""
    name = prefix + secrets.token_hex(MARK_DIGITS // 2)
    folder = (parent or Path(tempfile.gettempdir())) / name
    try:
        # On Windows, a file that is moved out of a private folder stays private.
        folder.mkdir(PRIVATE if parent is None else ORDINARY)
        yield folder
        shutil.rmtree(folder)
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
