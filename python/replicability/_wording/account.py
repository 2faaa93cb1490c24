"""Each study's account is told in a line."""

from collections.abc import Iterator

from replicability._data.account import Account, Line

MOST_LINES = 60
"""Beyond this many studies, only those that lost the largest shares of their rows are listed."""


def account_lines(account: Account) -> Iterator[str]:
    lines = account.lines
    by_loss = sorted(lines, key=lambda study: lines[study].joined / max(lines[study].read, 1))
    for study in sorted(by_loss[:MOST_LINES]):
        yield f"{study}: {_told(lines[study])}"
    if rest := by_loss[MOST_LINES:]:
        total = Line()
        for study in rest:
            total.add(lines[study])
        yield f"{len(rest):,} other studies: {_told(total)}"


def _told(line: Line) -> str:
    text = f"{line.read:,} read, {line.usable:,} usable, {line.joined:,} joined"
    if line.turned:
        text += f", {line.turned:,} turned"
    if line.other_strand:
        text += f", {line.other_strand:,} on the other strand"
    return "; ".join([text, *(f"{n:,} left out ({why})" for why, n in line.left_out.most_common())])
