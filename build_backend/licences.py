"""Gathers the licence texts of what a wheel bundles, from the sources that the build used."""

import json
import subprocess
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from toolchain import Toolchain

MATH = "stan/lib/stan_math"
IN_CMDSTAN = {
    "CmdStan": "LICENSE",
    "Stan": "stan/LICENSE.md",
    "Stan Math": f"{MATH}/LICENSE.md",
    "Boost": f"{MATH}/licenses/boost-license.txt",
    "Eigen": f"{MATH}/lib/eigen_*/COPYING.MPL2",
    "SUNDIALS": f"{MATH}/licenses/sundials-license.txt",
    "oneTBB, and libc++ where it is bundled": f"{MATH}/licenses/tbb-license.txt",
    "GCC's runtime, where it is bundled": f"{MATH}/lib/eigen_*/COPYING.GPL",
}
RUNTIMES = ("gcc-libs", "libgcc", "libstdc++", "winpthreads", "libwinpthread")


def of_stan(toolchain: Toolchain) -> str:
    files = [(name, min(toolchain.cmdstan.glob(pattern))) for name, pattern in IN_CMDSTAN.items()]
    if toolchain.prefix is not None:
        for root in ("share/licenses", "Library/share/licenses", "Library/*/share/licenses"):
            for name in RUNTIMES:
                files += [(name, file) for file in toolchain.prefix.glob(f"{root}/{name}/*")]
    return _joined(files)


def of_rust() -> str:
    command = ["cargo", "metadata", "--locked", "--all-features", "--format-version", "1"]
    crates = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    files = []
    for crate in (crate for crate in crates["packages"] if crate["source"]):
        name = f"{crate['name']} {crate['version']} ({crate['license']})"
        own = Path(crate["manifest_path"]).parent.iterdir()
        files += [(name, f) for f in own if f.name.upper().startswith(("LICEN", "COPY", "NOTICE"))]
    return _joined(files)


def _joined(files: Iterable[tuple[str, Path]]) -> str:
    """Each distinct text once, under the names of all that it covers."""
    covered = defaultdict(list)
    for name, file in sorted(files):
        if file.is_file():
            covered[file.read_text(encoding="utf-8", errors="replace").strip()].append(name)
    rule = "=" * 80
    return "\n".join(
        "\n".join([rule, *dict.fromkeys(names), rule, text, ""]) for text, names in covered.items()
    )
