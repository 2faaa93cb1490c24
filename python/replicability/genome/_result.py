"""A finished run is a folder of parts. Its summary lists the files that a later run may replace."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import pyarrow.parquet

from replicability._io.marks import FORMAT_VERSION, MARK, is_result
from replicability._io.output import Stamp, check_not_input, check_replaceable, stamp
from replicability.genome._work import changed_meanwhile, read_json, write_json

SUMMARY = "_run.json"
"""Readers of Parquet folders pass over names that start with an underscore."""
INCOMPLETE = "incomplete.parquet"
"""While parts are exchanged, this lists them in JSON. Readers fail on it, and so miss no rows."""
PARTS = "part-" + "[0-9]" * 5 + ".parquet"


@dataclass(frozen=True)
class ResultFolder:
    """This is what stands at a run's destination."""

    path: Path
    summary: dict[str, Any] | None
    """Only a finished run has one."""
    own: frozenset[str]
    """Runs wrote the files of these names."""
    stamp: Stamp | None
    """It is that of the summary, or of a single file that has the folder's name."""

    @classmethod
    def open(cls, path: Path) -> Self:
        """Anything but a result of this package or an empty place is refused."""
        if not path.is_dir():
            check_replaceable(path)
            return cls(path, None, frozenset(), stamp(path))
        summary, exchange = read_json(path / SUMMARY), read_json(path / INCOMPLETE)
        if exchange is not None and {MARK, "files"} <= set(exchange):
            summary, own = None, {INCOMPLETE, *exchange["files"]}
        elif summary is not None and {MARK, "identity", "counts"} <= set(summary):
            own = {SUMMARY, *_listed(path, summary)}
        elif any(path.iterdir()):
            raise FileExistsError(
                f"{path} is a folder that holds no result of replicability, or has lost its "
                f"{SUMMARY}. Choose another name, or move the folder."
            )
        else:
            own = set()
        present = frozenset(file.name for file in path.iterdir() if file.name in own)
        return cls(path, summary, present, stamp(path / SUMMARY))

    def check_replaceable(self, overwrite: bool) -> None:
        for name in self.own:
            check_not_input(self.path / name)
        if overwrite:
            return
        if self.summary is not None:
            raise FileExistsError(
                f"{self.path} holds another run. Choose another name, or add --overwrite."
            )
        if self.path.is_file() and self.path.stat().st_size > 0:
            raise FileExistsError(f"{self.path} exists. Choose another name, or add --overwrite.")

    def is_whole(self) -> bool:
        return _is_whole(self.path)

    def check_unchanged(self) -> None:
        now = self.open(self.path)
        if now.stamp is not None and now.stamp != self.stamp:
            raise FileExistsError(
                f"{self.path} appeared or changed during the run, and was left as it is. Move it "
                "and repeat the command, which resumes."
            )

    def replace(self, source: Path, names: list[str]) -> None:
        """The files of these `names` move in from `source`. Other people's files stay put.

        They are counted once more on arrival, and the move is completed only if they are whole.
        """
        self.check_unchanged()
        if not self.path.is_dir():
            self.path.unlink(missing_ok=True)
            source.rename(self.path)
            if not _is_whole(self.path):
                self.path.rename(source)
                raise changed_meanwhile(source.parent)
            return
        earlier = self.open(self.path).own
        for name in {*names, INCOMPLETE} - earlier:
            if (self.path / name).exists() or (self.path / name).is_symlink():
                raise FileExistsError(
                    f"{self.path / name} is not part of the earlier result, and the new one needs "
                    "its name. Move it and repeat the command, which resumes."
                )
        write_json(source / INCOMPLETE, {MARK: FORMAT_VERSION, "files": sorted({*earlier, *names})})
        shutil.move(source / INCOMPLETE, self.path / INCOMPLETE)
        for name in earlier - {INCOMPLETE}:
            (self.path / name).unlink()
        for name in names:
            shutil.move(source / name, self.path / name)
        if not _is_whole(self.path):
            raise changed_meanwhile(source.parent)
        (self.path / INCOMPLETE).unlink()


def _listed(folder: Path, summary: dict[str, Any]) -> list[str]:
    """Version 0.1.0 listed no files, so its parts are known by their marks."""
    return summary.get("files") or [part.name for part in folder.glob(PARTS) if is_result(part)]


def _is_whole(folder: Path) -> bool:
    """A finished run has each of its files, and a row for each of its triplets."""
    if (summary := read_json(folder / SUMMARY)) is None:
        return False
    files = [folder / name for name in _listed(folder, summary)]
    parts = (file for file in files if file.match(PARTS))
    return all(map(Path.is_file, files)) and has_rows(parts, summary["counts"]["triplets"])


def has_rows(parts: Iterable[Path], rows: int) -> bool:
    """The answer is no if a part is absent or cut short."""
    try:
        return rows == sum(int(pyarrow.parquet.read_metadata(part).num_rows) for part in parts)
    except OSError, ValueError:
        return False
