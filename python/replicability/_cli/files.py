"""The options of a command name the files that it reads, which no result may replace."""

import os
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path

OUTPUTS = ("out", "by_study", "by_out", "report", "save", "figure", "funnel")
"""Any other option that names a file names an input."""


def inputs_of(options: Namespace) -> Iterator[Path]:
    for name, value in vars(options).items():
        for word in value if isinstance(value, list) else [value]:
            # Unlike `Path.is_file`, this also takes text that is too long to be a file's name.
            if name not in OUTPUTS and isinstance(word, str | Path) and os.path.isfile(word):  # noqa: PTH113
                yield Path(word)
