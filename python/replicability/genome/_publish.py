"""The scored parts become the result, if every row that went in has come out."""

import json
import secrets
import shutil
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from operator import add
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from replicability._data.account import Account
from replicability._io import rows
from replicability._io.marks import FORMAT_VERSION, MARK
from replicability._io.output import atomic, real, remove_drafts
from replicability._models import gene_list
from replicability._models.batch_lists import PROBABILITY, list_columns, list_counts
from replicability._models.batch_results import after_headline
from replicability._models.clear_effects import ClearEffects
from replicability._models.digest import Digest
from replicability._models.shortlist import Shortlist
from replicability.genome._identity import Wanted
from replicability.genome._parts import (
    BY_STUDY,
    SHORTLIST,
    TRIPLETS,
    Receipt,
    digest_name,
    part_name,
)
from replicability.genome._result import INCOMPLETE, SUMMARY, ResultFolder, has_rows
from replicability.genome._steps import ESTIMATOR, Run, context
from replicability.genome._work import WorkFolder, checksum, write_json


@dataclass(frozen=True)
class Scored:
    """This is a run whose parts are all done."""

    run: Run
    receipts: list[Receipt]

    def parts(self, kind: str) -> list[Path]:
        return [self.run.work.path / part_name(kind, index) for index in self._filled()]

    @cached_property
    def genes(self) -> gene_list.GeneList | None:
        """This is the list by gene, if the run was asked for one."""
        wanted = self.run.wanted
        if wanted.by is None or wanted.fdr is None:
            return None
        listed = Shortlist.merged(map(Shortlist.read, self.parts(SHORTLIST)))
        return self.run.fitted()._gene_list(listed, wanted.fdr)

    def digest(self) -> Digest:
        """The run was `digested`. Only two digests are in memory at a time."""
        paths = (self.run.work.path / digest_name(index) for index in self._filled())
        total: Digest = reduce(add, (Digest._from_json(path.read_text("utf-8")) for path in paths))
        by = self.run.wanted.by or ()
        return total if self.genes is None else total._with_genes(self.genes, by)

    def _filled(self) -> list[int]:
        """An empty bucket has a receipt, but no files."""
        return [index for index, receipt in enumerate(self.receipts) if receipt.triplets]

    def check_rows(self, parts: list[Path]) -> None:
        if not has_rows(parts, sum(receipt.triplets for receipt in self.receipts)):
            raise self.run.work.changed_meanwhile()


TABLES: dict[str, Callable[[Scored], Iterable[pd.DataFrame]]] = {
    "by_study": lambda scored: rows.read(scored.parts(BY_STUDY)),
    "by_out": lambda scored: [] if scored.genes is None else [scored.genes.table],
}
"""Each field of `Wanted` that names a file beside the result has the rows of that file here."""


def destinations(wanted: Wanted) -> dict[str, Path]:
    names = (*TABLES, "save")
    return {name: Path(path) for name in names if (path := getattr(wanted, name)) is not None}


def publish(scored: Scored, out: ResultFolder | Path) -> dict[str, Any]:
    """The result goes to a folder or a CSV file, after the files beside it."""
    run, parts = scored.run, scored.parts(TRIPLETS)
    work, fdr = run.work, run.wanted.fdr
    if isinstance(out, ResultFolder):
        out.check_unchanged()

    # The folder may become the result, so it is a new one that holds nobody else's files.
    work.remove(name for name in work.manifest.files if name.startswith("result"))
    folder = work.path / f"result-{secrets.token_hex(4)}"
    names = [*(part.name for part in parts), SUMMARY]
    work.claim(*(f"{folder.name}/{name}" for name in (*names, INCOMPLETE)))
    listed = {} if fdr is None else _discoveries(parts, fdr)
    _assemble(parts, folder, listed)
    assembled = [folder / part.name for part in parts]
    scored.check_rows(assembled)

    counts = Counter(run.staged.counts)
    for receipt in scored.receipts:
        counts.update(receipt.counts)
    clear = reduce(add, (ClearEffects.from_plain(one.clear_effects) for one in scored.receipts))
    described = context(run.fitted())
    accounts = [run.staged.account, *(receipt.account for receipt in scored.receipts)]
    summary = {
        MARK: FORMAT_VERSION,
        **described,
        "counts": dict(sorted((dict(+counts) | list_counts(listed)).items())),
        "genes": None if scored.genes is None else gene_list.counts(scored.genes.table),
        "clear_effects": clear.to_plain(),
        "account": Account.total(map(Account.from_json, accounts)).to_json(),
        "unit": run.files.unit(),
        "identity": work.manifest.identity,
        "files": names,
    }

    for name, path in destinations(run.wanted).items():
        if name in TABLES:
            _publish_file(work, path, _filler(TABLES[name](scored), described))
        else:
            _publish_file(work, path, partial(shutil.copyfile, work.path / ESTIMATOR))
    if isinstance(out, ResultFolder):
        write_json(folder / SUMMARY, summary)
        out.replace(folder, names)
    else:
        _publish_file(work, out, _filler(rows.read(assembled), described))
    return dict(json.loads(json.dumps(summary)))


def _filler(frames: Iterable[pd.DataFrame], described: dict[str, Any]) -> Callable[[Path], object]:
    return lambda draft: rows.fill(draft, frames, described)


def _publish_file(work: WorkFolder, path: Path, fill: Callable[[Path], object]) -> None:
    """The manifest learns of the file first, so that a resumed run knows it for its own."""
    remove_drafts([real(path)])
    with atomic(path) as draft:
        fill(draft)
        work.manifest.published.append(str(checksum(draft)))
        work.save()


def _read(part: Path, columns: list[str]) -> pa.Table:
    with pyarrow.parquet.ParquetFile(part) as file:
        return file.read(columns)


def _discoveries(parts: list[Path], fdr: float) -> dict[str, Any]:
    """q-values rank all triplets, so they come last."""
    names = [n for n in pyarrow.parquet.read_schema(parts[0]).names if n.startswith(PROBABILITY)]
    own = {n: np.concatenate([_read(part, [n])[n].to_numpy() for part in parts]) for n in names}
    return list_columns(own, fdr)


def _assemble(parts: list[Path], result: Path, listed: dict[str, Any]) -> None:
    """Every part gets the same columns, and its rows of those that are `listed`."""
    # A run that was begun in format 1 has fewer columns in its first parts.
    own_names = [pyarrow.parquet.read_schema(part).names for part in parts]
    names, start = min(own_names, key=len), 0
    for part, own in zip(parts, own_names, strict=True):
        if own == names and not listed:
            # A link would let harm to the work folder reach the published result.
            with atomic(result / part.name) as draft:
                shutil.copyfile(part, draft)
            continue
        table = _read(part, [name for name in names if name not in listed])
        for place, (column, values) in enumerate(listed.items(), after_headline(names)):
            added = pa.array(values[start : start + len(table)], from_pandas=True)
            table = table.add_column(place, column, added)
        start += len(table)
        rows.write_parquet(result / part.name, table)
