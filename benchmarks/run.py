"""Runs the benchmarks, each in a process of its own, and prints one table.

Every section checks its answers. The exit code is 1 if one is wrong or a target is missed.
"""

import json
import os
import secrets
import subprocess
import sys
from argparse import ArgumentParser

from common import HERE, ROW

TARGETS = (
    "counting",
    "single_fit",
    "mixture",
    "batch",
    "reading",
    "joining",
    "genome",
    "genotypes",
    "designs",
    "report",
)
OPERATIONS = ("files", "one_effect", "many_effects", "classical", "commands")
SECTIONS = (*TARGETS, *OPERATIONS, "scaling")
HEADER = ("job", "input", "time", "baseline", "ratio", "target")


def show(cells):
    print("|", " | ".join(cells), "|", flush=True)


def run(section, seed):
    """Whether all went well."""
    environment = os.environ | {"BENCHMARK_SEED": str(seed)}
    words, met = [sys.executable, HERE / f"{section}.py"], True
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True, env=environment) as process:
        for line in process.stdout:
            if line.startswith(ROW):
                found = json.loads(line.removeprefix(ROW))
                show(found["cells"])
                met &= found["met"]
    return met and process.returncode == 0


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(SECTIONS)} (default: all)")
    parser.add_argument(
        "--seed",
        type=int,
        default=secrets.randbelow(10**6),
        help="of the data (default: a new one)",
    )
    options = parser.parse_args()
    print(f"Seed {options.seed}\n")
    show(HEADER)
    show(["---"] * len(HEADER))
    failed = [name for name in options.sections or SECTIONS if not run(name, options.seed)]
    sys.exit(f"Failed or missed a target: {', '.join(failed)}" if failed else 0)
