"""Builds a Stan program into a folder that runs without CmdStan, and caches that folder."""

import hashlib
import os
import platform
import shutil
import sys
import tempfile
from pathlib import Path

import licences
from bundling import bundle
from toolchain import Toolchain


def install_program(source: Path, destination: Path) -> Path:
    """Fills `destination` with the program, its libraries and their licences."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "replicability-build")
    cache.mkdir(parents=True, exist_ok=True)
    texts = [source, *sorted(Path(__file__).parent.glob("*.py"))]
    recipe = [source.name, os.environ.get("CMDSTAN", ""), sys.platform, platform.machine()]
    recipe += [path.read_text(encoding="utf-8") for path in texts]
    cached = cache / hashlib.sha256("\0".join(recipe).encode()).hexdigest()[:20]
    if not cached.exists():
        toolchain = Toolchain.find(cache)
        with tempfile.TemporaryDirectory(dir=cache) as work:
            program = toolchain.compile(Path(shutil.copy(source, work)))
            (folder := Path(work, "bundle")).mkdir()
            bundle(Path(shutil.copy(program, folder)), toolchain.library_folders())
            (folder / "LICENSES.txt").write_text(licences.of_stan(toolchain), encoding="utf-8")
            # The entry appears whole or not at all; a parallel build may have made it meanwhile.
            if not cached.exists():
                folder.rename(cached)
    shutil.rmtree(destination, ignore_errors=True)
    shutil.copytree(cached, destination)
    return next(destination.glob(f"{source.stem}*"))
