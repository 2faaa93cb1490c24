"""`Studies` holds what is known of each study once its rows are reduced."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from replicability import _core
from replicability._utils.errors import InputError
from replicability._utils.messages import listing, quoted, suggestion
from replicability._utils.types import Floats, Ints

RARE = "below the minor-allele floor"
REASONS = (
    *_core.FLAWS,
    *("missing estimate", "missing standard error"),
    *("no events in either group", "only events in both groups", "no variation in either group"),
    *("standard error of 0", "failed test", "no minor allele", "clashing duplicates"),
    *("palindromic, strand unknown", "ambiguous indel", RARE),
    *("too few clusters", "no discordant pairs"),
)
"""Why a study is left out. The first, which is empty, marks a usable study."""
SUMMARY_STATISTICS = ("estimate", "se", "df")
ROW_STATISTICS = ("n", "mean_x", "mean_y", "sigma", "sd_x")
STATISTICS = (*SUMMARY_STATISTICS, *ROW_STATISTICS)
RARE_STUDY = 0.05
"""A study with less than this share of the commonest study's triplets is not learned from."""
KEY_MULTIPLIER = np.uint64(1_000_003)
"""A prime that mixes the keys of a label's parts, so that their order matters."""


@dataclass(frozen=True)
class Studies:
    """There is one entry for each study of each triplet.

    Entries are sorted by triplet and then by the `stable_keys` of their labels, so that nothing
    downstream depends on the order of the rows. Summary data have an infinite `df`, and NaN for
    the statistics after it. With `has_design`, they keep their `df`, `n` and any `sigma`.
    """

    triplets: pd.Index
    labels: pd.Index
    has_rows: bool
    triplet: Ints
    study: Ints
    reason: NDArray[np.uint8]
    estimate: Floats
    se: Floats
    df: Floats
    n: Floats
    mean_x: Floats
    mean_y: Floats
    sigma: Floats
    sd_x: Floats
    robust: bool = False
    """If true, `se` is the HC2 error of a regression, which the model then takes as known."""
    correlation: Floats | None = None
    """The errors' correlation is (label, label)."""
    has_design: bool = False
    """If true, a design reduced individual rows to these estimates, which go on as summary data."""
    arm_gap: Floats | None = None
    """The codes of each entry's two arms are this far apart, if any are not 1 apart."""

    @property
    def from_rows(self) -> bool:
        return self.has_rows or self.has_design

    @property
    def has_sd(self) -> bool:
        """The studies have the residual SDs of a normal outcome."""
        return self.has_rows or (self.has_design and not np.isnan(self.sigma).all())

    @property
    def models_rows(self) -> bool:
        """Tells whether the model has intercepts and residual SDs."""
        return self.has_rows and not self.robust

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, robust: bool = False) -> Self:
        """Undoes `to_frame`."""
        order = np.argsort(stable_keys(frame.index))
        return cls(
            triplets=pd.RangeIndex(1),
            labels=frame.index,
            has_rows="mean_x" in frame,
            has_design="n" in frame and "mean_x" not in frame,
            arm_gap=frame["arm_gap"].to_numpy()[order] if "arm_gap" in frame else None,
            robust=robust,
            triplet=np.zeros_like(order),
            study=order,
            reason=pd.Index(REASONS).get_indexer(pd.Index(frame["reason"]))[order].astype(np.uint8),
            **{
                name: column.to_numpy(np.float64)[order]
                for name, column in frame.reindex(columns=STATISTICS).items()
                if isinstance(name, str)
            },
        )

    def to_frame(self) -> pd.DataFrame:
        """Lists the studies of a single triplet, in order of first appearance."""
        names = list(STATISTICS if self.has_rows else SUMMARY_STATISTICS)
        if self.has_design:
            names += ["n", "sigma"] if self.has_sd else ["n"]
        if self.arm_gap is not None:
            names.append("arm_gap")
        frame = pd.DataFrame(
            {name: getattr(self, name) for name in names}
            | {"used": self.reason == 0, "reason": np.array(REASONS)[self.reason]},
            index=self.labels[self.study].rename("study"),
        )
        return frame.iloc[np.argsort(self.study)]

    @cached_property
    def counts(self) -> Ints:
        return np.bincount(self.triplet, minlength=len(self.triplets))

    @cached_property
    def keys(self) -> NDArray[np.uint64]:
        return stable_keys(self.triplets)

    @cached_property
    def starts(self) -> Ints:
        return np.concatenate([[0], np.cumsum(self.counts)])

    def rare_labels(self, least: int = 0) -> NDArray[np.bool_]:
        """A study is rare beside the commonest one, or if it has under `least` triplets."""
        by_label = np.bincount(self.study, minlength=len(self.labels))
        return np.asarray(by_label < max(least, RARE_STUDY * by_label.max(initial=0)))

    def take(self, entries: Any) -> Self:
        """Keeps some of the entries, under the same triplets and labels."""
        count = len(self.triplet[entries])
        columns: dict[str, Any] = {}
        for name in ("triplet", "study", "reason", *STATISTICS):
            values = getattr(self, name)
            repeated = values.strides == (0,) and len(values) > 0
            columns[name] = np.broadcast_to(values[0], count) if repeated else values[entries]
        if self.arm_gap is not None:
            columns["arm_gap"] = self.arm_gap[entries]
        return replace(self, **columns)

    def with_correlation(self, correlation: Floats | None) -> Self:
        """Without a change, the same object keeps what it has cached."""
        return self if correlation is self.correlation else replace(self, correlation=correlation)

    def for_trend(self) -> Self:
        """A test for small-study effects gets the errors that a design's sizes alone would give.

        The error of a d or an odds ratio grows with its estimate, which would show as a trend
        among studies of one size. The studies are the usable ones.
        """
        if not self.has_design:
            return self
        log_errors = np.log(self.se) + np.log(self.n) / 2
        typical = np.bincount(self.triplet, log_errors)[self.triplet] / self.counts[self.triplet]
        return replace(self, se=np.exp(typical) / np.sqrt(self.n))

    def usable(self) -> Self:
        return self.take(self.reason == 0) if self.reason.any() else self

    def select(self, triplets: Ints) -> Self:
        """Keeps the given triplets, which may repeat."""
        counts = self.counts[triplets]
        owner = np.repeat(np.arange(len(counts)), counts)
        shift = self.starts[triplets] - (np.cumsum(counts) - counts)
        part = self.take(np.arange(len(owner)) + shift[owner])
        part = replace(part, triplets=self.triplets[triplets], triplet=owner)
        if "keys" in vars(self):
            # Hashing the ids again would take a third as long as scoring them.
            vars(part)["keys"] = self.keys[triplets]
        return part

    def sample(self, most: int) -> Self:
        """Triplets chosen and ordered by their keys, so that neither depends on the rows' order."""
        return self.select(np.argsort(self.keys)[:most])

    def blocks(self) -> Iterator[tuple[Ints, Ints]]:
        """Yields triplets with equally many studies, and their entries as (triplet, study)."""
        for count in np.flatnonzero(np.bincount(self.counts)):
            if count > 0:
                triplets = np.flatnonzero(self.counts == count)
                yield triplets, self.starts[triplets, None] + np.arange(count)

    def by_label(self, values: Floats, only: Ints | None = None) -> Floats:
        """A value for each entry becomes (triplet, label), with NaN where there is no entry.

        `only` lists the labels that are wanted, by position, and must include all that occur.
        """
        wanted = np.arange(len(self.labels)) if only is None else only
        column = np.zeros(len(self.labels), dtype=np.intp)
        column[wanted] = np.arange(len(wanted))
        table = np.full((len(self.triplets), len(wanted)), np.nan)
        table[self.triplet, column[self.study]] = values
        return table

    def intercepts(self, entries: Ints) -> tuple[Floats, Floats]:
        """Finds the least-squares outcome at x = 0, and its standard error."""
        mean_x, mean_se = self.mean_x[entries], self.sigma[entries] / np.sqrt(self.n[entries])
        intercept = self.mean_y[entries] - mean_x * self.estimate[entries]
        return intercept, np.hypot(mean_se, mean_x * self.se[entries])


def relative_weights(se: Floats) -> Floats:
    """Divides inverse variances by the largest along the last axis, so that none overflows."""
    return np.asarray(np.square(se.min(axis=-1, keepdims=True) / se))


def stable_keys(labels: pd.Index) -> NDArray[np.uint64]:
    """Hashes each label's text, so that 7 from Python and "7" from a file share a key."""
    if isinstance(labels, pd.MultiIndex):
        keys = np.zeros(len(labels), dtype=np.uint64)
        for level, codes in zip(labels.levels, labels.codes, strict=True):
            keys = keys * KEY_MULTIPLIER + stable_keys(level.take(codes))
        return keys
    if isinstance(labels.dtype, np.dtype) and labels.dtype.kind in "iu":
        # pandas takes three times as long to write whole numbers out.
        text = np.fromiter(map(str, labels.tolist()), object, len(labels))
    else:
        text = labels.astype(str).to_numpy(dtype=object)
    return pd.util.hash_array(text, categorize=False)


def positions_by_text(labels: pd.Index, among: pd.Index) -> Ints:
    """Each label has its position in `among`, or -1. As in `stable_keys`, 7 matches "7"."""
    exact = among.get_indexer(labels)
    by_text = {str(label): position for position, label in enumerate(among)}
    alike = np.array([by_text.get(str(label), -1) for label in labels], dtype=np.int64)
    return np.where(exact >= 0, exact, alike)


def find_study(label: Hashable, labels: pd.Index) -> int:
    """A tuple is one label, and is never compared element by element with another kind."""
    is_tuple = isinstance(label, tuple)
    matches = np.flatnonzero([isinstance(n, tuple) == is_tuple and n == label for n in labels])
    if len(matches) == 0:
        raise InputError(
            f"There is no usable study {quoted(label)}.{suggestion(label, labels)} "
            f"Choose from {listing(labels)}."
        )
    return int(matches[0])


def label_coordinate(labels: pd.Index, position: int) -> Any:
    """Holds one label with no dimension. xarray would read a bare tuple as (dims, values)."""
    label = labels[position]
    return labels[[position]].to_numpy().reshape(()) if isinstance(label, tuple) else label
