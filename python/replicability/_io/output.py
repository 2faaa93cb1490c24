"""Result files are written whole or not at all, and never over someone's data.

A job opens a `guard` with its inputs, and calls `check_destination` for each file before the work
starts. `atomic` then replaces only the very file that was checked.
"""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from replicability._io.marks import FORMAT_VERSION, MARK, is_result
from replicability._utils.errors import InputError
from replicability._utils.folders import MARK_DIGITS, temporary_folder

DRAFT_NAME_LENGTH = 50
"""A draft's folder takes this much of the file's name, so that its own is never too long."""


class Stamp(NamedTuple):
    """It changes whenever a file is written to or replaced."""

    inode: int
    size: int
    modified: int


@dataclass(frozen=True)
class _Job:
    inputs: list[Path]
    checked: dict[Path, Stamp | None] = field(default_factory=dict)
    """Each destination, with its links followed, has what stood there when it was checked."""


_JOB: ContextVar[_Job | None] = ContextVar("job", default=None)


def stamp(path: Path) -> Stamp | None:
    try:
        status = path.stat()
    except FileNotFoundError, NotADirectoryError:
        return None
    return Stamp(status.st_ino, status.st_size, status.st_mtime_ns)


def real(path: Path) -> Path:
    """Links are followed, so that a user's link stays one and leads to the new result."""
    return Path(os.path.realpath(path))


@contextmanager
def guard(inputs: Iterable[Path]) -> Iterator[None]:
    """Within it, no destination may be one of the `inputs`. An inner guard joins the outer one."""
    outer = _JOB.get() or _Job([])
    token = _JOB.set(_Job([*outer.inputs, *filter(Path.is_file, inputs)], outer.checked))
    try:
        yield
    finally:
        _JOB.reset(token)


def check_not_input(path: Path) -> None:
    """An input is known under any of its names, such as a symbolic or a hard link."""
    job = _JOB.get()
    for source in job.inputs if job and path.exists() else ():
        if source.exists() and path.samefile(source):
            raise InputError(
                f"Cannot replace {path}: it is the input {source}. Choose another name for the "
                "result."
            )


def check_replaceable(path: Path) -> None:
    """Only an empty file or one of this package's results may ever be replaced."""
    if not path.absolute().parent.is_dir() or (path.exists() and not path.is_file()):
        raise InputError(f"Cannot write {path}: give a file's name in a folder that exists.")
    check_not_input(path)
    if _has_content(path) and not is_result(path):
        raise FileExistsError(
            f"{path} exists and is not a result of replicability, so it is never replaced. Choose "
            "another name, or remove it."
        )
    if not os.access(real(path).parent, os.W_OK) or (
        path.exists() and not os.access(path, os.W_OK)
    ):
        raise PermissionError(f"Cannot write {path}: it is write-protected. Choose another name.")


def check_destination(path: Path, suffixes: tuple[str, ...], overwrite: bool) -> None:
    """This is called before the work starts, so that no work is lost to a mistyped path."""
    if path.suffix.lower() not in suffixes:
        raise InputError(f"Cannot write {path}: its name must end in {' or '.join(suffixes)}.")
    check_replaceable(path)
    if _has_content(path) and not overwrite:
        raise FileExistsError(f"{path} exists. Choose another name, or add --overwrite.")
    if (job := _JOB.get()) is not None:
        if real(path) in job.checked:
            raise InputError(f"Two results would be written to {path}. Give each its own file.")
        job.checked[real(path)] = stamp(path)


def _has_content(path: Path) -> bool:
    return path.exists() and path.stat().st_size > 0


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """The caller writes and closes the draft, which then takes the place of `path`."""
    target, job = real(path), _JOB.get()
    with temporary_folder(_draft_prefix(target), target.parent) as folder:
        draft = folder / path.name
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        if job is not None and target in job.checked:
            _replace_checked(draft, target, job.checked[target])
        else:
            _replace(draft, target)


def _replace(draft: Path, target: Path) -> None:
    with suppress(OSError):
        # The user may have narrowed who can read the earlier result.
        shutil.copymode(target, draft)
    draft.replace(target)


def _replace_checked(draft: Path, target: Path, checked: Stamp | None) -> None:
    with suppress(OSError):
        # A link, unlike a rename, fails if the name is taken. Some file systems have none.
        os.link(draft, target)
        return
    if stamp(target) in (None, checked):
        _replace(draft, target)
        return
    spare = draft.rename(target.with_stem(f"{target.stem}-{secrets.token_hex(3)}"))
    raise FileExistsError(
        f"{target} appeared or changed during the run, and was left as it is. The new result is "
        f"in {spare}."
    )


def _draft_prefix(path: Path) -> str:
    return f".{path.name[:DRAFT_NAME_LENGTH]}."


def remove_drafts(paths: Iterable[Path]) -> None:
    """A process that is killed while it writes one of these files leaves its draft behind."""
    paths = set(paths)
    for parent in {path.parent for path in paths}:
        for folder in parent.glob(".*.*" + "[0-9a-f]" * MARK_DIGITS):
            name = folder.name[1:].rpartition(".")[0]
            if parent / name in paths and not folder.is_symlink():
                with suppress(OSError):
                    (folder / name).unlink(missing_ok=True)
                    folder.rmdir()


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
