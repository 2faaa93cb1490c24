"""Puts beside a program the libraries that a user's machine may lack, and links it to them."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

LINUX_FOLDERS = ("/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/")
CARRIED_ON_WINDOWS = re.compile(r"tbb|lib(stdc\+\+|gcc_s|winpthread|c\+\+|unwind|ssp)", re.I)


def bundle(program: Path, folders: Sequence[Path]) -> None:
    """`program` stands alone in its folder. `folders` are searched on Windows."""
    if sys.platform == "win32":
        for_windows(program, folders)
    elif sys.platform == "darwin":
        _for_macos(program)
    else:
        _for_linux(program)


def _for_linux(program: Path) -> None:
    listing = subprocess.run(["ldd", program], capture_output=True, text=True, check=True).stdout
    for name, path in re.findall(r"(\S+) => (/.+) \(0x", listing):
        # A user's own CmdStan may also bring a C++ runtime.
        if name.startswith("libtbb") or not path.startswith(LINUX_FOLDERS):
            shutil.copyfile(path, program.with_name(name))
    for file in program.parent.iterdir():
        subprocess.run(["strip", file], check=True)
        # An RPATH, unlike a RUNPATH, wins over a user's LD_LIBRARY_PATH.
        subprocess.run(["patchelf", "--force-rpath", "--set-rpath", "$ORIGIN", file], check=True)


def _for_macos(program: Path) -> None:
    from delocate import delocate_path

    subprocess.run(["strip", "-x", program], check=True)
    folder = os.path.realpath(program.parent)
    delocate_path(folder, folder, sanitize_rpaths=True)


def for_windows(file: Path, folders: Sequence[Path]) -> None:
    """Windows looks beside a program first, so copies are enough."""
    import pefile

    imports = pefile.PE(data=file.read_bytes()).DIRECTORY_ENTRY_IMPORT
    for name in (entry.dll.decode() for entry in imports):
        if CARRIED_ON_WINDOWS.match(name) and not (copy := file.with_name(name)).exists():
            found = [folder / name for folder in folders if (folder / name).is_file()]
            if not found:
                raise RuntimeError(f"{file.name} needs {name}. Put its folder on the PATH.")
            for_windows(Path(shutil.copyfile(found[0], copy)), folders)
