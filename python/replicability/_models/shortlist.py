"""A shortlist keeps the few variants of each gene that carry its evidence (M25).

The shortlists of a batch's parts merge into that of the whole, however a gene was split.
"""

import json
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
from numpy.typing import NDArray

from replicability._data.sources import arrange, from_estimates
from replicability._data.studies import KEY_MULTIPLIER, Studies, stable_keys
from replicability._io.rows import write_parquet
from replicability._mixture.genes import Genes
from replicability._mixture.kernel import normal_se
from replicability._utils.limits import check_size
from replicability._utils.types import Floats, Ints

VARIANTS = 16
"""A gene keeps at least this many variants. The others' evidence is kept as one sum."""
SHARED_VARIANTS = 20_000
"""Few genes share this many among them, since the luck of each then sways their prior."""
ESTIMATE, SE, NOTE = "estimate:", "se:", "note:"
"""Columns with these prefixes go on with the name of a study, or of a note such as an allele."""
LEAST_LUCK = 1e-12
"""It keeps the sum of a gene's luck above 0, where rounding has lost the last variant's."""
COUNTS = ["triplets", "scored"]


@dataclass(frozen=True)
class Shortlist:
    by: Sequence[Hashable]
    """These levels of the triplets' ids name the gene."""
    variants: pd.DataFrame
    """Each gene's rows are together, in order of `log_rank`. Their `COUNTS` add up to the gene's,
    and their `log_dropped` to the priorities of the variants that were dropped.

    A variant that cannot be scored has no `log_priority`, and comes last.
    """

    @classmethod
    def of(
        cls,
        by: Sequence[Hashable],
        studies: Studies,
        log_priority: Floats,
        details: pd.DataFrame,
        notes: pd.DataFrame | None,
    ) -> Self:
        """`details` has columns to be kept for each triplet of the usable `studies`."""
        uniform = (studies.keys + 1.0) / 2.0**64
        ranked = details.assign(
            position=np.arange(len(details)),
            log_priority=log_priority,
            log_rank=np.log(uniform) - log_priority,
            log_dropped=-np.inf,
            triplets=1,
            scored=np.isfinite(log_priority).astype(np.int64),
        )
        variants = cls(by, ranked)._pruned().variants
        positions = variants.pop("position").to_numpy()
        size = 2.0 * len(positions) * len(studies.labels)
        check_size(size, "The list of genes", "Use fewer studies.")
        kept, labels = studies.select(positions), studies.labels.map(str)
        parts = [
            variants,
            pd.DataFrame(kept.by_label(kept.estimate), variants.index, ESTIMATE + labels),
            pd.DataFrame(kept.by_label(normal_se(kept)), variants.index, SE + labels),
        ]
        if notes is not None:
            parts.append(notes.iloc[positions].set_axis(variants.index).add_prefix(NOTE))
        return cls(by, pd.concat(parts, axis=1))

    @classmethod
    def merged(cls, parts: Iterable[Self]) -> Self:
        """Only the list so far and one part are in memory at a time."""
        return reduce(cls._with, parts)

    @classmethod
    def read(cls, path: Path) -> Self:
        """The file is one that `write` wrote."""
        with pyarrow.parquet.ParquetFile(path) as file:
            variants = file.read().to_pandas()
            by = json.loads(file.schema_arrow.metadata[b"by"])
        return cls(by, variants)

    def write(self, path: Path) -> None:
        table = pa.Table.from_pandas(self.variants, preserve_index=True)
        metadata = table.schema.metadata | {b"by": json.dumps(list(self.by))}
        write_parquet(path, table.replace_schema_metadata(metadata))

    def names(self) -> pd.Index:
        """Each row has its gene's name."""
        return only_levels(self.variants.index, self.by)

    def columns(self, prefix: str) -> pd.DataFrame:
        own = self.variants.loc[:, self.variants.columns.str.startswith(prefix)]
        return own.set_axis(own.columns.str.removeprefix(prefix), axis=1)

    @cached_property
    def starts(self) -> Ints:
        return _starts(self._gene_keys())

    def genes(self) -> tuple[Genes, Ints]:
        """The result holds the genes that can be scored, and the row of each of their variants."""
        rows = np.flatnonzero(self.variants["log_rank"].notna())
        variants = self.variants.iloc[rows]
        starts = _starts(_places(self.starts, len(self.variants))[0][rows])
        gene, _ = _places(starts, len(rows))
        scored = np.add.reduceat(variants["scored"].to_numpy(), starts)
        log_weight = _log_weights(variants, gene, starts)
        log_share = log_weight - np.log(scored[gene])
        return Genes(variants=self._studies(rows), gene=gene, log_share=log_share), rows

    def _gene_keys(self) -> NDArray[np.uint64]:
        """Each name is hashed once, however many variants have it."""
        index = self.variants.index
        if not isinstance(index, pd.MultiIndex):
            return stable_keys(index)
        levels = [index.names.index(name) for name in self.by]
        keys = np.zeros(len(index), dtype=np.uint64)
        for level in levels:
            keys = keys * KEY_MULTIPLIER + stable_keys(index.levels[level])[index.codes[level]]
        return keys

    def _with(self, other: Self) -> Self:
        return replace(self, variants=pd.concat([self.variants, other.variants]))._pruned()

    def _studies(self, rows: Ints) -> Studies:
        estimates = self.columns(ESTIMATE)
        estimate = estimates.to_numpy()[rows]
        se = self.columns(SE)[estimates.columns].to_numpy()[rows]
        triplet, study = np.nonzero(~np.isnan(estimate))
        entry, layout = arrange(triplet, study, self.variants.index[rows], estimates.columns)
        order = np.argsort(entry)
        return from_estimates(estimate[triplet, study][order], se[triplet, study][order], layout)

    def _pruned(self) -> Self:
        variants = self.variants
        gene, _ = pd.factorize(self._gene_keys(), sort=True)
        # Two plain sorts take a fifth of the time of one sort on two keys.
        by_rank = np.argsort(variants["log_rank"].to_numpy())
        order = by_rank[np.sort(gene[by_rank] * len(gene) + np.arange(len(gene))) % len(gene)]
        starts = _starts(gene[order])
        _, place = _places(starts, len(order))
        # A part has no more genes than the whole, so it keeps all that the whole needs.
        kept = place < max(VARIANTS, SHARED_VARIANTS // max(len(starts), 1))
        pruned, first = variants.iloc[order[kept]].copy(), place[kept] == 0
        counts = np.zeros((len(pruned), len(COUNTS)), dtype=np.int64)
        counts[first] = np.add.reduceat(variants[COUNTS].to_numpy()[order], starts)
        log_priority = variants["log_priority"].fillna(-np.inf).to_numpy()[order]
        earlier = variants["log_dropped"].to_numpy()[order]
        dropped = np.logaddexp(earlier, np.where(kept, -np.inf, log_priority))
        log_dropped = np.full(len(pruned), -np.inf)
        log_dropped[first] = np.logaddexp.reduceat(dropped, starts)
        pruned[COUNTS], pruned["log_dropped"] = counts, log_dropped
        return replace(self, variants=pruned)


def only_levels(ids: pd.Index, names: Sequence[Hashable]) -> pd.Index:
    others = [level for level, name in enumerate(ids.names) if name not in names]
    return ids.droplevel(others) if isinstance(ids, pd.MultiIndex) and others else ids


def _log_weights(variants: pd.DataFrame, gene: Ints, starts: Ints) -> Floats:
    """The dropped priority goes to the variants that were kept by luck, W in (M25)."""
    log_priority, log_rank = variants["log_priority"].to_numpy(), variants["log_rank"].to_numpy()
    last_rank = np.maximum.reduceat(log_rank, starts)[gene]
    luck = np.maximum(-np.expm1(np.minimum(log_priority + last_rank, 0)), LEAST_LUCK)
    log_part = np.log(luck / np.add.reduceat(luck, starts)[gene])
    log_dropped = variants["log_dropped"].to_numpy()[starts][gene]
    return np.asarray(np.logaddexp(0, log_dropped + log_part - log_priority))


def _starts(keys: NDArray[np.integer]) -> Ints:
    return np.flatnonzero(np.append(True, keys[1:] != keys[:-1])[: len(keys)])


def _places(starts: Ints, rows: int) -> tuple[Ints, Ints]:
    """Each row has the number of its gene, and its place within that gene."""
    gene = np.repeat(np.arange(len(starts)), np.diff(starts, append=rows))
    return gene, np.arange(rows) - starts[gene]
