"""Before any part is scored, a run deals its rows into buckets and fits its estimator."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import polars as pl
from tqdm import tqdm

from replicability._data.account import Account
from replicability._data.sources import Reduced, Roles
from replicability._io.output import atomic
from replicability._models import gene_list
from replicability._models.many_effects import ManyEffects
from replicability._utils.errors import InputError
from replicability._utils.threads import thread_count
from replicability.genome._buckets import Contents, read_bucket, write_buckets
from replicability.genome._identity import Wanted
from replicability.genome._streamed import Streamed
from replicability.genome._work import WorkFolder

STAGED, FITTED = "receipts/staged.json", "receipts/fitted.json"
ESTIMATOR = "estimator.nc"


@dataclass(frozen=True)
class Staged:
    """This is recorded once every row is in its bucket."""

    spills: dict[str, str]
    """Each of these files, given with its checksum, holds some rows of every bucket."""
    buckets: list[Contents]
    counts: dict[str, int]
    """They say what happened to the rows of the files."""
    account: dict[str, Any] = field(default_factory=dict)
    """It has each study's rows that were left out before they reached a bucket."""

    @classmethod
    def from_facts(cls, facts: dict[str, Any]) -> Self:
        fields: dict[str, Any] = facts | {"buckets": [Contents(**one) for one in facts["buckets"]]}
        return cls(**fields)


@dataclass(frozen=True)
class Run:
    """A worker needs no more than this to score any part."""

    work: WorkFolder
    files: Streamed
    wanted: Wanted
    staged: Staged
    n_jobs: int | None
    digested: bool = False
    """Each part also leaves its digest, which changes no result."""

    def bucket(self, index: int) -> pl.DataFrame:
        rows = read_bucket([self.work.path / name for name in self.staged.spills], index)
        if len(rows) != self.staged.buckets[index].rows:
            raise self.work.changed_meanwhile()
        return rows

    def sample(self, least_rows: int) -> pl.DataFrame:
        """Buckets are dealt by a hash, so the first few are a random sample."""
        sample: list[pl.DataFrame] = []
        while len(sample) < len(self.staged.buckets) and sum(map(len, sample)) < least_rows:
            sample.append(self.bucket(len(sample)))
        return pl.concat(sample)

    def surveyed(self, roles: Roles, least_rows: int) -> Self:
        total = sum(bucket.rows for bucket in self.staged.buckets)
        return replace(
            self, files=self.files.surveyed(lambda: self.sample(least_rows), total, roles)
        )

    def reduce(self, batch: ManyEffects, rows: pl.DataFrame) -> Reduced:
        return self.files.reduce_rows(rows, batch._scoring_roles(), thread_count(self.n_jobs))

    def fitted(self) -> ManyEffects:
        batch = ManyEffects.load(self.work.path / ESTIMATOR)
        batch.n_jobs, batch.verbose = self.n_jobs, False
        return batch


def stage(work: WorkFolder, estimator: ManyEffects, files: Streamed, buckets: int) -> Staged:
    roles, counts, account = estimator._roles(), Counter[str](), Account()
    spills: dict[str, str] = {}
    threads = thread_count(estimator.n_jobs)
    work.remove(name for name in work.manifest.files if name.startswith(("buckets/", STAGED)))

    @contextmanager
    def new_spill() -> Iterator[Path]:
        name = f"buckets/{len(spills):06}.arrow"
        work.claim(name)
        with atomic(work.path / name) as draft:
            yield draft
        spills.update(work.seal(name))

    batches: Iterable[pl.DataFrame] = tqdm(
        files.batches(roles, counts, account, threads),
        "Reading",
        unit="batch",
        delay=1,
        leave=False,
        disable=not estimator.verbose,
    )
    contents = write_buckets(batches, files.key(roles), buckets, new_spill, threads)
    return record_staged(work, Staged(spills, contents, dict(counts), account.to_json()))


def record_staged(work: WorkFolder, staged: Staged) -> Staged:
    work.claim(STAGED)
    work.record(STAGED, staged.spills, asdict(staged))
    return staged


def fit(
    run: Run, estimator: ManyEffects, training_rows: int, teacher: ManyEffects | None = None
) -> dict[str, Any]:
    """The priors are learned from a sample of the rows, unless a `teacher` has them."""
    batch, wanted = ManyEffects(**deepcopy(estimator._settings())), run.wanted
    reduced = run.reduce(batch, run.sample(training_rows))
    if reduced.studies.counts.max() < 2:
        raise InputError(
            "No triplet is in two studies. Check that the files name variants and phenotypes "
            "alike; --strip-versions drops the versions of gene ids."
        )
    if teacher is None:
        batch.fit(reduced)
    else:
        batch._borrow(teacher, reduced)
    if wanted.by is not None:
        gene_list.check(batch._prepare(reduced, None), wanted.by)
    if wanted.fdr is not None:
        batch._prepare(reduced, None).request.require_one_k("The discovery list")
    if run.digested:
        batch._prepare(reduced, None).request.require_single("A batch's digest or report")
    if wanted.by_study is not None:
        batch._prepare(reduced, None).request.require_one_eps("The table by study")
    # A batch that is kept may be asked for a discovery list later.
    is_kept = wanted.save is not None and batch._fitted().has_mixture
    is_kept = is_kept and batch._fitted().objection is None
    if wanted.fdr is not None or is_kept or "mixture" in batch._analyses(wanted.analyses):
        batch._mixture()
    # Every part loads this file, and none needs the sample from which the mixture was solved.
    batch._adopt(replace(batch._fitted(), mixture_sample=None))
    run.work.remove([ESTIMATOR])
    run.work.claim(ESTIMATOR)
    batch.save(run.work.path / ESTIMATOR)
    return record_fit(run.work, map(str, reduced.studies.labels))


def record_fit(work: WorkFolder, labels: Iterable[str]) -> dict[str, Any]:
    """A part is kept only under the same facts. Buckets may number their studies."""
    sealed = work.seal(ESTIMATOR)
    facts = {**sealed, "labels": list(labels)}
    work.claim(FITTED)
    work.record(FITTED, sealed, facts)
    return facts


def context(batch: ManyEffects) -> dict[str, Any]:
    return batch._context(batch._deciding_settings())
