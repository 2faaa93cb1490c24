"""The manual's commands are read from its pages, and checked against the output that it shows.

In a `console` block, a line that starts with `$` is a command and the lines below are its output.
A block quote is text from a report. In both, `...` stands for any text.
"""

import html
import re
import shlex
from typing import NamedTuple

NUMBER = r"-?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]\d+)?%?"
SHOWN_NUMBER = re.compile(rf"(?<![\w.])({NUMBER})(?!\w|\.\d)")
"""The digits of a name or a version are text."""

# Another processor gives other draws, so these allow for a few Monte Carlo errors.
PERCENTAGE_POINTS = 4
SHARE_OF_A_COUNT = 0.1
EXACT_COUNT = 20
"""Smaller whole numbers, such as k, come from no draws."""
SHARE_OF_A_DECIMAL = 0.2
"""The ends of a prediction interval lie in heavy tails."""
DECIMAL = 0.05


class Step(NamedTuple):
    words: list[str]
    shown: str


def steps(page):
    for block in re.findall(r"^```console\n(.*?)^```", page, re.MULTILINE | re.DOTALL):
        for step in re.split(r"^\$ ", block.replace("\\\n", ""), flags=re.MULTILINE)[1:]:
            command, _, shown = step.partition("\n")
            yield Step(shlex.split(command), shown)


def quotations(page):
    blocks = re.findall(r"(?:^> .*\n)+", page, re.MULTILINE)
    return [re.sub(r"^> ", "", block, flags=re.MULTILINE) for block in blocks]


def text_of(report):
    return html.unescape(re.sub(r"<[^>]+>", " ", report))


def says(printed, shown):
    """The words must be the same, however they are wrapped, and the numbers close."""
    parts = SHOWN_NUMBER.split(_plain(shown))
    words, numbers = parts[::2], parts[1::2]
    pattern = f"({NUMBER})".join(map(re.escape, words))
    pattern = re.sub(r"(\\ )?\\\.\\\.\\\.(\\ )?", ".*?", pattern)
    found = re.fullmatch(pattern, _plain(printed))
    return found is not None and all(map(_is_close, found.groups(), numbers, strict=True))


def _plain(text):
    """A probability of 99% can become one of over 99%."""
    return re.sub(r"(over|under) (?=\d+%)", "", " ".join(text.split()))


def _is_close(printed, shown):
    value, expected = (float(text.rstrip("%").replace(",", "")) for text in (printed, shown))
    if shown.endswith("%"):
        return printed.endswith("%") and abs(value - expected) <= PERCENTAGE_POINTS
    if "." in shown + printed:
        return abs(value - expected) <= max(DECIMAL, SHARE_OF_A_DECIMAL * abs(expected))
    return abs(value - expected) <= (SHARE_OF_A_COUNT * expected if expected > EXACT_COUNT else 0)
