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


def loss_lines(account: Account) -> Iterator[str]:
    """One effect joins nothing, so only the studies that lost individuals need a line."""
    lines = {study: line for study, line in account.lines.items() if line.usable < line.read}
    by_loss = sorted(lines, key=lambda study: lines[study].usable / lines[study].read)
    for study in sorted(by_loss[:MOST_LINES]):
        line = lines[study]
        yield f"{study}: {_with_losses(f'{line.read:,} read, {line.usable:,} usable', line)}"
    if rest := by_loss[MOST_LINES:]:
        lost = sum(lines[study].read - lines[study].usable for study in rest)
        yield f"{len(rest):,} other studies: {lost:,} left out"


def _told(line: Line) -> str:
    text = f"{line.read:,} read, {line.usable:,} usable, {line.joined:,} joined"
    if line.turned:
        text += f", {line.turned:,} turned"
    if line.other_strand:
        text += f", {line.other_strand:,} on the other strand"
    return _with_losses(text, line)


def _with_losses(text: str, line: Line) -> str:
    return "; ".join([text, *(f"{n:,} left out ({why})" for why, n in line.left_out.most_common())])
