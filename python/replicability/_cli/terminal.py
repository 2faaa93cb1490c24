"""Prints paragraphs that stay text, whatever a file's labels hold."""

import sys
import textwrap

import pandas as pd

from replicability._cli.pipes import write_line
from replicability._data.account import Account
from replicability._utils.messages import printable
from replicability._wording.account import loss_lines

WIDTH = 88


def say(*paragraphs: str, indent: int = 0) -> None:
    margin = " " * indent
    # A label or an option must not be split at its hyphen.
    lines = textwrap.TextWrapper(WIDTH, margin, margin, break_on_hyphens=False)
    for paragraph in paragraphs:
        show(lines.fill(paragraph))


def show_table(table: pd.DataFrame, most: int | None = 40) -> None:
    show(table.to_string(float_format=_brief, max_rows=most, min_rows=most))
    if most is not None and len(table) > most:
        show(f"{len(table):,} rows in all; --out writes every one.")


def _brief(value: float) -> str:
    return f"{value:.0f}" if 1e3 <= abs(value) < 1e7 else f"{value:.3g}"


def show(text: str) -> None:
    """Control characters, and those that the terminal cannot encode, appear as escapes."""
    encoding = sys.stdout.encoding or "utf-8"
    write_line(printable(text).encode(encoding, "backslashreplace").decode(encoding), sys.stdout)


def say_losses(account: Account) -> None:
    if losses := list(loss_lines(account)):
        say("The studies that lost rows:")
        say(*losses, indent=2)
