"""Writes result files whole or not at all, and never over someone's data."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from replicability._utils.errors import InputError
from replicability._utils.folders import temporary_folder

FORMAT_VERSION = 1
MARK = "format_version"
"""Stands at the start of every result that is text."""


def check_destination(path: Path, suffixes: tuple[str, ...], overwrite: bool) -> None:
    """Called before the work starts, so that no work is lost to a mistyped path."""
    if path.suffix.lower() not in suffixes:
        raise InputError(f"Cannot write {path}: its name must end in {' or '.join(suffixes)}.")
    if not path.absolute().parent.is_dir() or path.is_dir():
        raise InputError(f"Cannot write {path}: give a file's name in a folder that exists.")
    if path.exists() and path.stat().st_size > 0 and not overwrite:
        raise FileExistsError(f"{path} exists. Choose another name, or add --overwrite.")


def is_result(path: Path) -> bool:
    """Whether this package wrote the text file."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return MARK.encode() in file.read(100)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A path to write to, which takes the place of `path` if no exception is raised."""
    with temporary_folder(f".{path.name}.", path.absolute().parent) as folder:
        draft = folder / path.name
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(path)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8")


def for_spreadsheet(frame: pd.DataFrame) -> pd.DataFrame:
    """With a version, and an apostrophe before text that a spreadsheet would run as a formula."""
    formula = r"^([=@\t\r]|[-+](?:[^\d.]|[\d.]+[^\d.]))"
    frame = frame.copy(deep=False)
    for name in frame.columns[[dtype.kind == "O" for dtype in frame.dtypes]]:
        frame[name] = frame[name].astype("string").str.replace(formula, r"'\1", regex=True)
    frame.columns = frame.columns.str.replace(formula, r"'\1", regex=True)
    frame.insert(0, MARK, FORMAT_VERSION)
    return frame
