"""Compile a Stan program into a folder that runs without CmdStan."""

import asyncio
import hashlib
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

CMDSTAN_VERSION = "2.39.0"
CARRIED_LIBRARY = re.compile(r"lib(tbb|stdc\+\+|gcc_s)")
SYSTEM_FOLDERS = ("/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/")


def install_program(source: Path, destination: Path) -> Path:
    """Fill `destination` with the compiled program and its libraries; return the program."""
    recipe = [
        source.name,
        source.read_text(encoding="utf-8"),
        Path(__file__).read_text(encoding="utf-8"),
        os.environ.get("CMDSTAN", ""),
        sys.platform,
        platform.machine(),
    ]
    cached = _cache() / hashlib.sha256("\0".join(recipe).encode()).hexdigest()[:20]
    if not cached.exists():
        with tempfile.TemporaryDirectory(dir=_cache()) as work:
            bundle = _bundle(_compile(Path(shutil.copy(source, work))), Path(work, "bundle"))
            # The entry appears whole or not at all; a parallel build may have made it meanwhile.
            if not cached.exists():
                bundle.rename(cached)
    shutil.rmtree(destination, ignore_errors=True)
    shutil.copytree(cached, destination)
    return destination / source.stem


def _cache() -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "replicability-build")
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _compile(source: Path) -> Path:
    program = source.with_suffix("")
    make = ["make", str(program)]
    if own := os.environ.get("CMDSTAN"):
        if not Path(own, "makefile").exists():
            raise RuntimeError(
                f"CMDSTAN is {own!r}, which is not a CmdStan folder. "
                "Correct it, or unset it to let the build fetch CmdStan."
            )
        subprocess.run(make, cwd=own, check=True)
    else:
        prefix = _conda_cmdstan()
        # The activation scripts select the compiler that this CmdStan was built with.
        activate = 'for f in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do . "$f"; done; exec "$@"'
        path = os.pathsep.join([str(prefix / "bin"), os.environ["PATH"]])
        subprocess.run(
            ["bash", "-c", activate, "bash", *make],
            cwd=prefix / "bin" / "cmdstan",
            env={**os.environ, "CONDA_PREFIX": str(prefix), "PATH": path},
            check=True,
        )
    return program


def _conda_cmdstan() -> Path:
    from rattler import VirtualPackage, install, solve

    prefix = _cache() / f"cmdstan-{CMDSTAN_VERSION}"
    complete = prefix / ".complete"

    async def fetch() -> None:
        packages = await solve(
            ["conda-forge"],
            [f"cmdstan =={CMDSTAN_VERSION}"],
            virtual_packages=VirtualPackage.detect(),
        )
        await install(packages, target_prefix=prefix, show_progress=False)

    if not complete.exists():
        asyncio.run(fetch())
        complete.touch()
    return prefix


def _bundle(program: Path, folder: Path) -> Path:
    """Copy the program and the libraries that a user's machine may lack, and link them."""
    if sys.platform != "linux":
        raise RuntimeError(f"The Stan program can be bundled on Linux only, not {sys.platform}.")
    folder.mkdir()
    listing = subprocess.run(["ldd", program], capture_output=True, text=True, check=True).stdout
    files = {program.name: str(program)} | {
        name: path
        for name, path in re.findall(r"(\S+) => (/.+) \(0x", listing)
        if CARRIED_LIBRARY.match(name) and (name.startswith("libtbb") or not _is_system(path))
    }
    for name, path in files.items():
        copy = shutil.copy(path, folder / name)
        subprocess.run(["strip", copy], check=True)
        # An RPATH, unlike a RUNPATH, wins over a user's LD_LIBRARY_PATH.
        subprocess.run(["patchelf", "--force-rpath", "--set-rpath", "$ORIGIN", copy], check=True)
    return folder


def _is_system(path: str) -> bool:
    return path.startswith(SYSTEM_FOLDERS)
