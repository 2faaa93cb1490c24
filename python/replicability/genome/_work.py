"""An unfinished run lives in a work folder, which has a manifest, receipts and a lock.

The manifest lists each file before it is written, and nothing else is ever removed. A step is done
when its receipt is there and every file that the receipt names has the recorded checksum.
"""

import json
import warnings
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout

from replicability._io.marks import MARK
from replicability._io.output import Stamp, check_not_input, remove_drafts, stamp, write_text
from replicability._utils.errors import InputError
from replicability._utils.messages import listing

FORMAT_VERSION = 2
"""Format 1 had no list of files and no checksums. `_format_1` takes up such a folder."""
MANIFEST = "run.json"
BLOCK_BYTES = 1 << 20
REMEMBERED_CHECKSUMS = 1 << 14


@dataclass
class Manifest:
    identity: dict[str, Any] | None = None
    """It holds the run's settings and the digests of its inputs, or None between runs."""
    files: list[str] = field(default_factory=list)
    """The run has written or may write these, relative to the folder."""
    published: list[str] = field(default_factory=list)
    """These are the checksums of files that the run has put at their destinations."""
    was_refused: bool = False
    """The run stopped at bad input, so it may resume with a corrected file."""
    format_1_buckets: int | None = None
    """A folder that was begun in format 1 had this many buckets, until they are checked."""


@dataclass(frozen=True)
class WorkFolder:
    """Only the lock's holder changes the manifest. Any worker may write files that it lists."""

    path: Path
    manifest: Manifest
    trusted: dict[str, str] = field(default_factory=dict)
    """This process has written or checked these files, and found these checksums."""

    @classmethod
    def open(cls, path: Path) -> Self:
        """Nothing is written yet. A folder that is not a run's is refused, unless it is empty."""
        recorded = read_json(path / MANIFEST)
        if recorded is None:
            remove_drafts([path / MANIFEST])
            if not path.exists() or (path.is_dir() and not any(path.iterdir())):
                return cls(path, Manifest())
        elif {MARK, "identity", "files"} <= set(recorded):
            if (version := recorded.pop(MARK)) > FORMAT_VERSION:
                raise InputError(
                    f"{path} has format version {version}, from a newer release; this one reads "
                    f"up to {FORMAT_VERSION}. Upgrade replicability."
                )
            return cls(path, Manifest(**recorded))
        raise FileExistsError(
            f"{path} exists and is not an unfinished run, or has lost its {MANIFEST}. Choose "
            "another name for the result, or remove that folder."
        )

    def save(self) -> None:
        self.path.mkdir(exist_ok=True)
        write_json(self.path / MANIFEST, {MARK: FORMAT_VERSION, **asdict(self.manifest)})

    def claim(self, *names: str) -> None:
        """The names enter the manifest. One that someone else's file has taken is refused."""
        new = sorted(set(names) - set(self.manifest.files))
        for path in (self.path / name for name in new):
            if path.exists() or path.is_symlink():
                raise FileExistsError(f"{path} is not this run's, which needs the name. Move it.")
        if new:
            self.manifest.files.extend(new)
            self.save()
        for folder in {(self.path / name).parent for name in names}:
            folder.mkdir(exist_ok=True)

    def seal(self, name: str) -> dict[str, str]:
        """A file's entry for a receipt is made as soon as it is written, before harm can come."""
        if (own := checksum(self.path / name)) is None:
            raise self.changed_meanwhile()
        self.trusted[name] = own
        return {name: own}

    def is_damaged(self) -> bool:
        return any(checksum(self.path / name) != own for name, own in self.trusted.items())

    def changed_meanwhile(self) -> OSError:
        return changed_meanwhile(self.path)

    def record(self, receipt: str, sealed: dict[str, str], facts: Mapping[str, Any]) -> None:
        """A step has written the `sealed` files. Its `facts` must be of JSON's types."""
        content = {"files": sealed, "facts": facts}
        write_json(self.path / receipt, content | {"checksum": _own_checksum(content)})

    def facts(self, receipt: str) -> dict[str, Any] | None:
        """The result is what a step recorded, or None if the step has to be done."""
        content = read_json(self.path / receipt) or {}
        if content.pop("checksum", None) != _own_checksum(content):
            return None
        if any(checksum(self.path / name) != own for name, own in content["files"].items()):
            return None
        self.trusted.update(content["files"])
        return dict(content["facts"])

    def remove(self, names: Iterable[str]) -> None:
        """Of these files, those in the manifest go, and so do the folders that this empties."""
        names = sorted(set(names) & set(self.manifest.files))
        paths = [self.path / name for name in names]
        for path in paths:
            check_not_input(path)
        for name in names:
            self.trusted.pop(name, None)
        remove_drafts(paths)
        for path in filter(Path.is_file, paths):
            path.unlink()
        for folder in {path.parent for path in paths} - {self.path}:
            with suppress(OSError):
                folder.rmdir()

    def clear(self) -> None:
        """The manifest outlives the files, so a kill cannot leave any of them unlisted."""
        self.remove(self.manifest.files)
        remove_drafts([self.path / MANIFEST])
        vars(self.manifest).update(vars(Manifest()))

    def discard(self) -> None:
        """A folder that holds other files stays, with an empty manifest, for the next run."""
        if not self.path.exists():
            return
        self.clear()
        if others := sorted({path.name for path in self.path.iterdir()} - {MANIFEST}):
            self.save()
            message = f"{self.path} stays, as it holds files that are not ours: {listing(others)}."
            warnings.warn(message, UserWarning, stacklevel=2)
        else:
            (self.path / MANIFEST).unlink(missing_ok=True)
            # The folder may be the user's link to another disk.
            with suppress(OSError):
                self.path.rmdir()


def changed_meanwhile(folder: Path) -> OSError:
    return OSError(
        f"Files in {folder} were removed or changed during the run. Repeat the command, which "
        "redoes them."
    )


@contextmanager
def locked(out: Path) -> Iterator[None]:
    """One run at a time works towards `out`. The system frees the lock of a run that is killed."""
    path = out.with_name(f".{out.name}.lock")
    lock = FileLock(path, blocking=False)
    try:
        lock.acquire()
    except Timeout:
        raise FileExistsError(
            f"Another run is writing {out}. Wait for it to end, or choose another name."
        ) from None
    try:
        yield
    finally:
        # filelock rejects a lock on a file that was unlinked meanwhile, so the holder may do this.
        # Windows refuses it, and there filelock removes the file.
        with suppress(OSError):
            if path.stat().st_size == 0:
                path.unlink()
        lock.release()


def checksum(path: Path) -> str | None:
    """An absent file has none. An unchanged one is read only once."""
    return _checksum(path, stamp(path)) if path.is_file() else None


@lru_cache(REMEMBERED_CHECKSUMS)
def _checksum(path: Path, _stamp: Stamp | None) -> str:
    size = crc = 0
    with path.open("rb") as file:
        while block := file.read(BLOCK_BYTES):
            size, crc = size + len(block), zlib.crc32(block, crc)
    return f"{size}:{crc:08x}"


def _own_checksum(content: Mapping[str, Any]) -> int:
    return zlib.crc32(json.dumps(content).encode())


def read_json(path: Path) -> dict[str, Any] | None:
    """The result is None if the file is absent, damaged or no JSON object."""
    try:
        content = json.loads(path.read_bytes()) if path.is_file() else None
    except ValueError:
        return None
    return content if isinstance(content, dict) else None


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    write_text(path, json.dumps(content, indent=1))
