"""An account says what became of each study's rows. Those of a run's parts add up to the run's."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from replicability._data.studies import REASONS, Studies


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
            for study in np.flatnonzero(rows):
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
