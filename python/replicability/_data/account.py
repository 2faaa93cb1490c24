"""An account says what became of each study's rows. Those of a run's parts add up to the run's."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from replicability._data.studies import RARE, REASONS, Studies
from replicability._utils.allow import refuse

LEAST_USABLE = 0.05
"""Even in sequence data, a larger share of the variants is measured in each population."""
LEAST_JOINED = 0.05
"""Two builds share about 1% of their positions, and two genotyping arrays 10% or more."""
FEW_ROWS, MANY_ROWS = 10, 200
"""In a sample, so many rows show that a study joins nothing, and that it joins almost nothing."""


@dataclass
class Line:
    """Every row of a study is either usable or left out. The other counts are of usable rows."""

    usable: int = 0
    joined: int = 0
    """These rows share their triplet with a usable row of another study."""
    turned: int = 0
    """These rows changed sign, to count the triplet's effect allele."""
    other_strand: int = 0
    """These rows had their alleles complemented."""
    left_out: Counter[str] = field(default_factory=Counter)

    @property
    def read(self) -> int:
        return self.usable + self.left_out.total()

    def add(self, other: "Line") -> None:
        self.usable += other.usable
        self.joined += other.joined
        self.turned += other.turned
        self.other_strand += other.other_strand
        self.left_out += other.left_out


@dataclass
class Account:
    """Each study has a line under the text of its label.

    A row is an estimate. For individual data it is one study's regression for one triplet.
    """

    lines: defaultdict[str, Line] = field(default_factory=lambda: defaultdict(Line))

    def leave_out(self, study: Hashable, reason: str, rows: int) -> None:
        """The rows are those that never become an entry of `Studies`, which has its own reasons."""
        self.lines[str(study)].left_out += Counter({reason: int(rows)})

    def count(self, study: Hashable, reasons: NDArray[np.uint8]) -> None:
        """Each of these rows has its position in `REASONS`."""
        usable, *left_out = np.bincount(reasons, minlength=1).tolist()
        self.lines[str(study)].add(
            Line(usable, left_out=Counter(dict(zip(REASONS[1:], left_out, strict=False))))
        )

    @classmethod
    def of_studies(cls, studies: Studies) -> Self:
        size, is_usable = len(studies.labels), studies.reason == 0
        usable_studies = np.bincount(studies.triplet[is_usable], minlength=len(studies.triplets))
        is_joined = is_usable & (usable_studies[studies.triplet] > 1)
        usable = np.bincount(studies.study[is_usable], minlength=size)
        joined = np.bincount(studies.study[is_joined], minlength=size)
        account = cls()
        for label, own_usable, own_joined in zip(studies.labels, usable, joined, strict=True):
            account.lines[str(label)].add(Line(usable=int(own_usable), joined=int(own_joined)))
        for reason in np.unique(studies.reason[~is_usable]):
            rows = np.bincount(studies.study[studies.reason == reason])
            for study in np.flatnonzero(rows).tolist():
                account.leave_out(studies.labels[study], REASONS[reason], rows[study])
        return account

    @classmethod
    def total(cls, accounts: Iterable["Account"]) -> Self:
        total = cls()
        for account in accounts:
            for study, line in account.lines.items():
                total.lines[study].add(line)
        return total

    def to_json(self) -> dict[str, dict[str, Any]]:
        return {
            study: {
                "read": line.read,
                **vars(line),
                "left_out": dict(sorted(line.left_out.items())),
            }
            for study, line in sorted(self.lines.items())
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Mapping[str, Any]]) -> Self:
        account = cls()
        for study, line in stored.items():
            account.lines[study] = Line(
                usable=line["usable"],
                joined=line["joined"],
                turned=line["turned"],
                other_strand=line["other_strand"],
                left_out=Counter(line["left_out"]),
            )
        return account


def check_usable(
    account: Account, allow: Collection[str], routine: Collection[str] = (), least_rows: int = 0
) -> None:
    """A study without usable rows lowers k. Rare variants and `routine` rows are no loss."""
    for study, line in sorted(account.lines.items()):
        expected = line.read - sum(line.left_out[reason] for reason in (RARE, *routine))
        if line.read < least_rows or line.usable > LEAST_USABLE * expected:
            continue
        reasons = ", ".join(f"{reason}: {n:,}" for reason, n in line.left_out.most_common())
        refuse(
            "sparse-study",
            allow,
            f"Study {study!r} gives {line.usable:,} usable rows of {line.read:,}"
            f"{f' ({reasons})' if reasons else ''}, so the other studies alone would decide what "
            "replicates. Check that its file is whole and that the right columns are read, or "
            "leave the study out.",
        )


def check_joined(
    account: Account, allow: Collection[str], cause: Callable[[str], str], *, is_whole: bool
) -> None:
    """A small study may join a large one, so the smaller of the two sets the standard."""
    if len(account.lines) < 2:
        return
    second_largest = sorted(line.usable for line in account.lines.values())[-2]
    for study, line in sorted(account.lines.items(), reverse=True):
        possible = min(line.usable, second_largest)
        is_telling = is_whole or possible >= (MANY_ROWS if line.joined else FEW_ROWS)
        if is_telling and line.joined < LEAST_JOINED * possible:
            refuse(
                "sparse-study",
                allow,
                f"Study {study!r} shares {line.joined:,} of {line.usable:,} triplets with any "
                f"other study, so it is no evidence for or against them. {cause(study)}",
            )
