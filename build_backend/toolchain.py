"""Finds or fetches CmdStan, and compiles a Stan program with it."""

import asyncio
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

CMDSTAN_VERSION = "2.39.0"
WINDOWS = sys.platform == "win32"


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
        if not (complete := prefix / ".complete").exists():
            asyncio.run(_fetch(prefix))
            complete.touch()
        return cls(prefix / ("Library/bin" if WINDOWS else "bin") / "cmdstan", prefix)

    def compile(self, source: Path) -> Path:
        program = source.with_suffix(".exe" if WINDOWS else "")
        if " " in str(program):
            raise RuntimeError(
                f"CmdStan cannot build in {source.parent}, whose name has a space. "
                "Set XDG_CACHE_HOME to a folder without one."
            )
        script = source.with_name("build.bat" if WINDOWS else "build.sh")
        script.write_text(f"{self._activation()}\nmake {program.as_posix()}\n", encoding="utf-8")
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
