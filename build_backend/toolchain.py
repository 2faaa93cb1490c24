"""Finds or fetches CmdStan, and compiles a Stan program with it."""

import asyncio
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

CMDSTAN_VERSION = "2.39.0"
WINDOWS = sys.platform == "win32"
LINUX_SETTINGS = """
TBB_CXX_TYPE = gcc
PRECOMPILED_HEADERS = false
CXXFLAGS_OPTIM_TBB = -w
LDLIBS_TBB =
LDFLAGS_OPTIM_TBB = -static-libstdc++ -static-libgcc
LDFLAGS += -pthread -static-libstdc++ -static-libgcc
"""
"""conda-forge's TBB needs a newer libstdc++ than manylinux allows, so CmdStan builds its own."""


@dataclass(frozen=True)
class Toolchain:
    cmdstan: Path
    prefix: Path | None = None
    """The conda environment that holds CmdStan and its compiler, if the build fetched them."""

    @classmethod
    def find(cls, cache: Path) -> "Toolchain":
        if own := os.environ.get("CMDSTAN"):
            if not Path(own, "makefile").exists():
                raise RuntimeError(
                    f"CMDSTAN is {own!r}, which is not a CmdStan folder. "
                    "Correct it, or unset it to let the build fetch CmdStan."
                )
            return cls(Path(own))
        prefix = cache / f"cmdstan-{CMDSTAN_VERSION}"
        cmdstan = prefix / ("Library/bin" if WINDOWS else "bin") / "cmdstan"
        if not (complete := prefix / ".ready").exists():
            asyncio.run(_fetch(prefix))
            if sys.platform == "linux":
                # Unlinked first, because the package's files are hard links into a shared cache.
                for stale in ("make/local", "src/cmdstan/main.o", "src/cmdstan/main.d"):
                    (cmdstan / stale).unlink(missing_ok=True)
                (cmdstan / "make/local").write_text(LINUX_SETTINGS, encoding="utf-8")
            complete.touch()
        return cls(cmdstan, prefix)

    def compile(self, source: Path) -> Path:
        program = source.with_suffix(".exe" if WINDOWS else "")
        if " " in str(program):
            raise RuntimeError(
                f"CmdStan cannot build in {source.parent}, whose name has a space. "
                "Set XDG_CACHE_HOME to a folder without one."
            )
        script = source.with_name("build.bat" if WINDOWS else "build.sh")
        make = f"make --silent --jobs 2 {program.as_posix()}"
        script.write_text(f"{self._activation()}\n{make}\n", encoding="utf-8")
        shell = ["cmd", "/d", "/c"] if WINDOWS else ["bash"]
        subprocess.run([*shell, script], cwd=self.cmdstan, check=True)
        return program

    def library_folders(self) -> list[Path]:
        """Where a Windows program's libraries lie; elsewhere the program itself says so."""
        folders = [self.cmdstan / "stan/lib/stan_math/lib/tbb"]
        if self.prefix is not None:
            return [*folders, self.prefix / "Library/bin", *self.prefix.glob("Library/*/bin")]
        return [*folders, *map(Path, os.get_exec_path())]

    def _activation(self) -> str:
        """Selects the compiler that the fetched CmdStan was built with."""
        if self.prefix is None:
            return ""
        from rattler.shell import ActivationVariables, Shell, activate

        shell = Shell.cmd_exe if WINDOWS else Shell.bash
        return str(activate(self.prefix, ActivationVariables(), shell).script)


async def _fetch(prefix: Path) -> None:
    from rattler import VirtualPackage, install, solve

    wanted = [f"cmdstan =={CMDSTAN_VERSION}"]
    packages = await solve(["conda-forge"], wanted, virtual_packages=VirtualPackage.detect())
    await install(packages, target_prefix=prefix, show_progress=False)
