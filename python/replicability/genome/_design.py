"""The files beside the genotypes say which variants are tested on which phenotypes, and in whom."""

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from replicability._data.columns import numbers
from replicability._io.streams import Dialect, Stream
from replicability._utils.errors import InputError
from replicability._utils.messages import listing
from replicability._utils.types import Ints
from replicability.genome import _chromosomes as chromosomes
from replicability.matrices import ID_COLUMNS, require_unique

LARGEST_FAMILY = 5
"""Groups that are larger on average may be studies, not families."""
c = pl.col


@dataclass(frozen=True)
class Windows:
    """Each phenotype is tested on a range of the variants, once those are sorted by place."""

    rank: Ints
    """Each variant has its position in that order."""
    first: Ints
    end: Ints

    def __len__(self) -> int:
        return int((self.end - self.first).sum())

    def variants(self) -> Ints:
        size = len(self.rank) + 1
        edges = np.bincount(self.first, minlength=size) - np.bincount(self.end, minlength=size)
        return np.flatnonzero(np.cumsum(edges)[self.rank] > 0)

    def pairs(self, variants: Ints) -> tuple[Ints, Ints, Ints]:
        """These variants' pairs have a variant, a phenotype, and a number that orders all pairs."""
        variants = variants[np.argsort(self.rank[variants])]
        rank = self.rank[variants]
        first, end = np.searchsorted(rank, self.first), np.searchsorted(rank, self.end)
        counts = end - first
        phenotype = np.repeat(np.arange(len(counts)), counts)
        own = np.arange(counts.sum()) + (first - (np.cumsum(counts) - counts))[phenotype]
        return variants[own], phenotype, phenotype * len(self.rank) + rank[own]


@dataclass(frozen=True)
class Listed:
    """A file lists the pairs, which are here as rows of the variants and of the phenotypes."""

    variant: Ints
    phenotype: Ints

    def __len__(self) -> int:
        return len(self.variant)

    def variants(self) -> Ints:
        return np.unique(self.variant)

    def pairs(self, variants: Ints) -> tuple[Ints, Ints, Ints]:
        own = np.flatnonzero(np.isin(self.variant, variants, kind="table"))
        return self.variant[own], self.phenotype[own], own


def places(variants: pd.DataFrame, bed: pd.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The variants and the phenotypes' starts get their chromosomes' common names."""
    starts, ends = (numbers(bed.iloc[:, column]) for column in (1, 2))
    if (unplaced := np.isnan(starts + ends)).any():
        raise InputError(
            f"Phenotype {bed.iloc[int(unplaced.argmax()), 3]!r} needs a start and an end."
        )
    sources = (
        (variants["chromosome"], variants["position"].astype(np.int64)),
        (bed.iloc[:, 0], starts),
    )
    tables = [
        pl.DataFrame(
            {
                "chromosome": chromosomes.spelled_alike(pl.Series(names.astype(str))),
                "position": np.asarray(positions, np.float64),
            }
        ).with_columns(study=number)
        for number, (names, positions) in enumerate(sources)
    ]
    is_human = chromosomes.has_human_codes(pl.concat(tables))
    tables = [chromosomes.decoded(table, is_human) for table in tables]
    return tables[0], tables[1].with_columns(end=ends)


def cis_windows(variants: pl.DataFrame, phenotypes: pl.DataFrame, window: int) -> Windows:
    ordered = variants.with_row_index("row").sort("chromosome", "position", "row")
    first, end = np.zeros((2, len(phenotypes)), np.int64)
    for (name,), own in phenotypes.with_row_index("row").group_by("chromosome"):
        before = (ordered["chromosome"] < name).sum()
        positions = ordered.filter(c("chromosome") == name)["position"].to_numpy()
        rows, start, stop = (own[column].to_numpy() for column in ("row", "position", "end"))
        # A BED's start counts from 0, and a variant's position from 1.
        first[rows] = before + np.searchsorted(positions, start + 1 - float(window))
        end[rows] = before + np.searchsorted(positions, stop + 1 + float(window))
    windows = Windows(np.argsort(ordered["row"].to_numpy()), first, np.maximum(end, first))
    if len(windows) == 0:
        raise InputError(
            "No variant lies in any phenotype's window. Check the chromosomes and the build."
        )
    return windows


def listed_pairs(path: Path, dialect: Dialect, variants: pd.Index, phenotypes: pd.Index) -> Listed:
    stream = Stream.open(path, dialect)
    first, second, *_ = [*stream.header, "", ""]
    is_row = first in variants or (second in phenotypes and any(map(str.isdigit, first)))
    table = (stream.without_header() if is_row else stream).whole(2)
    rows = []
    for column, (ids, what) in enumerate([(variants, "genotypes"), (phenotypes, "phenotypes")]):
        wanted = pd.Index(table.iloc[:, column].astype(str))
        require_unique(ids[ids.isin(wanted)], f"row of the {what}")
        distinct = np.flatnonzero(~ids.duplicated())
        rows.append(np.append(distinct, -1)[ids[distinct].get_indexer(wanted)])
        if (absent := rows[-1] < 0).any():
            raise InputError(
                f"{path} names {listing(wanted[absent].unique(), 3)}, which the {what} lack. "
                "Remove those pairs, or check that the variants come first."
            )
    if (again := table.iloc[:, :2].duplicated()).any():
        raise InputError(f"{path} has the pair {listing(table[again].iloc[0, :2])} twice.")
    return Listed(*rows)


def read_studies(path: Path, dialect: Dialect, samples: Collection[str]) -> "pd.Series[str]":
    """The result has each sample's study. PLINK's family ids may stand before the samples."""
    stream, ids = _with_ids(Stream.open(path, dialect), samples)
    is_guessed = len(ids) == 2 and not _plink_ids(stream)
    if is_guessed and len(stream.header) == 2:
        # The studies stand before the samples.
        ids, is_guessed = ids[:1], False
    if len(stream.header) <= len(ids):
        raise InputError(f"{path} needs a column of samples and one of their studies.")
    table = stream.whole(len(ids) + 1)
    if is_guessed and 1 < table[ids[1]].nunique() < len(table) / LARGEST_FAMILY:
        raise InputError(
            f"The samples of {path} are in its second column, and its first or its third could "
            "hold their studies. Put the samples first and their studies second."
        )
    return table.set_index(ids[0]).drop(columns=ids[1:]).iloc[:, 0].replace("", None)


def read_covariates(path: Path, dialect: Dialect, samples: Collection[str]) -> pd.DataFrame:
    stream, ids = _with_ids(Stream.open(path, dialect), samples)
    return stream.whole(len(ids)).set_index(ids[0]).drop(columns=ids[1:])


def _plink_ids(stream: Stream) -> dict[str, str]:
    names = {name.lstrip("#").upper(): name for name in stream.header[: len(ID_COLUMNS)]}
    return {kind: names[kind] for kind in ID_COLUMNS if kind in names and "IID" in names}


def _with_ids(stream: Stream, samples: Collection[str]) -> tuple[Stream, list[str]]:
    """The first of these columns names the rows, and the others are further ids.

    Without PLINK's headings, the known `samples` show whether the first column or the second has
    them, and whether the first line is a header.
    """
    if ids := _plink_ids(stream):
        return stream, [ids.pop("IID"), *ids.values()]
    if len(stream.header) < 2:
        return stream, stream.header
    bare = stream.without_header()
    cells = bare.gather(bare.read(bare.header[:2], [])).astype(str)
    first, second = (column[column.isin(samples)].nunique() for _, column in cells.items())
    if sum(name in samples for name in stream.header) > max(first, second, 2):
        # The samples are the columns.
        return stream, stream.header[:1]
    is_second = second > first or cells.iloc[1:, 0].equals(cells.iloc[1:, 1])
    if cells.iloc[0, int(is_second)] in samples:
        stream = bare
    return stream, stream.header[1::-1] if is_second else stream.header[:1]
