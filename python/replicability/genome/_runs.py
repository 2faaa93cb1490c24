"""A run scores files of any size into Parquet parts, in steps that it can take up again.

Until it is complete, a run lives in `OUT.partial`. Each step leaves its file whole or not at all:
`run.json`, then the buckets and `staged.json`, `estimator.nc`, and a part for each bucket.
"""

import hashlib
import json
import os
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
from tqdm import tqdm

from replicability._core import __version__
from replicability._data.sources import Reduced, as_list
from replicability._io import rows, saved
from replicability._io.output import FORMAT_VERSION, MARK, atomic, check_destination, write_text
from replicability._mixture.discovery import check_fdr, discovery_columns
from replicability._models.batch_results import after_headline, tally, with_list
from replicability._models.many_effects import ManyEffects
from replicability._utils.errors import InputError
from replicability._utils.folders import temporary_folder
from replicability._utils.forks import check_polars
from replicability._utils.threads import thread_count
from replicability.empirical_bayes import EmpiricalBayes
from replicability.genome._buckets import read_bucket, write_buckets
from replicability.genome._streamed import Streamed
from replicability.genome._study_files import StudyFiles
from replicability.genome._table_files import LongFile, WideFiles

if TYPE_CHECKING:
    from distributed import Client

    from replicability import BatchReplicabilityEstimator

BUCKET_ROWS = 400_000
"""One bucket and its results are in memory at a time, so this bounds a run's memory."""
TRAINING_ROWS = 800_000
"""The priors are learned from this many rows, which fit in memory and leave them precise."""
SUMMARY = "_run.json"
"""Readers of Parquet folders pass over names that start with an underscore."""


@dataclass(frozen=True)
class Staged:
    """This is what `staged.json` records, once every row is in its bucket."""

    buckets: int
    counts: dict[str, int]
    """They say what happened to the rows of the files."""


@dataclass(frozen=True)
class Wanted:
    """A run is asked for these, besides what its estimator's settings say."""

    fdr: float | None
    analyses: list[str] | None
    by_study: str | None


def score_to_parts(
    estimator: "BatchReplicabilityEstimator",
    files: StudyFiles | WideFiles | LongFile,
    out: str | os.PathLike[str],
    *,
    fdr: float | None = None,
    analyses: Sequence[str] | None = None,
    by_study: str | os.PathLike[str] | None = None,
    client: "Client | None" = None,
    overwrite: bool = False,
    on_sample: Callable[["BatchReplicabilityEstimator", Reduced], object] | None = None,
) -> dict[str, Any]:
    """A run fits and scores `files` in bounded memory. Called again after a failure, it resumes.

    Parameters
    ----------
    estimator : BatchReplicabilityEstimator
        A copy is fitted, on a random 800,000 rows or so if there are more.
    files : StudyFiles, WideFiles or LongFile
    out : path
        Becomes a folder of Parquet parts that `pandas.read_parquet` reads as one table, or a single
        file if its name ends in .csv. It appears only when the run is complete.
    fdr : float, optional
        Adds the discovery list at this rate.
    analyses : list of str, optional
        As in `frames`: by default the estimator's own and the independent one.
    by_study : path, optional
        Becomes a .parquet or .csv file with the rows of the estimator's `by_study`.
    client : dask.distributed.Client, optional
        Its workers score the parts, and must see the folder that holds `out`.
    overwrite : bool
        Replace a finished result, or an unfinished run with other settings or inputs.
    on_sample : callable, optional
        Called near the end with the fitted estimator and a random part of the data.

    Returns
    -------
    dict
        The settings, priors and counts, as in the folder's `_run.json`.
    """
    check_polars()
    out = Path(out).absolute()
    work = out.with_name(out.name + ".partial")
    wanted = Wanted(
        fdr=None if fdr is None else check_fdr(fdr),
        analyses=None if analyses is None else [str(name) for name in as_list(analyses)],
        by_study=None if by_study is None else str(Path(by_study).absolute()),
    )
    identity = _identity(estimator, files, wanted)
    finished = _read(out / SUMMARY)
    if finished and _is_same_run(finished["identity"], identity) and not overwrite:
        if _is_same_run(_read(work / "run.json"), identity):
            _discard(work)
        return dict(finished)
    if finished and not overwrite:
        raise FileExistsError(f"{out} holds another run. Choose another name, or add --overwrite.")
    if not finished:
        check_destination(out, (out.suffix.lower(),), overwrite)
    # A resumed run may have written this file just before it was stopped.
    is_resumed = _is_same_run(_read(work / "run.json"), identity)
    if by_study is not None:
        check_destination(Path(by_study), rows.SUFFIXES, overwrite or is_resumed)
    _claim(work, identity, overwrite)

    try:
        recorded = _read(work / "staged.json")
        staged = Staged(**recorded) if recorded else _stage(estimator, files, work)
        if not (work / "estimator.nc").exists():
            batch = ManyEffects(**deepcopy(estimator._settings()))
            _fit(batch, files, work, staged.buckets, wanted)
    except ValueError:
        # The input or a setting has to change, so this run can never be resumed.
        _discard(work)
        raise
    score = partial(score_part, files, work, estimator.n_jobs, wanted)
    missing = [index for index in range(staged.buckets) if not _receipt(work, index).exists()]
    done = map(score, missing) if client is None else _on_workers(client, score, missing)
    initial, quiet = staged.buckets - len(missing), not estimator.verbose
    for _ in tqdm(
        done, total=staged.buckets, initial=initial, unit="part", leave=False, disable=quiet
    ):
        pass
    if on_sample is not None:
        fitted = estimator.load(work / "estimator.nc")
        on_sample(fitted, _reduce(fitted, files, _sample(work, staged.buckets, BUCKET_ROWS // 2)))
    return _publish(work, out, identity, staged, wanted)


def score_part(files: Streamed, work: Path, n_jobs: int | None, wanted: Wanted, index: int) -> None:
    """One bucket goes from disk to disk, so any machine that sees the folder can score it."""
    bucket, counts = read_bucket(work / "buckets", index), Counter[str]()
    if len(bucket):
        batch = ManyEffects.load(work / "estimator.nc")
        batch.n_jobs, batch.verbose = n_jobs, False
        reduced = _reduce(batch, files, bucket)
        del bucket
        frame, context = pd.concat(batch.frames(reduced, None, wanted.analyses)), _context(batch)
        if wanted.fdr is not None:
            is_headline = (
                batch._analyses(wanted.analyses)[0] == "mixture" and "directional" in frame
            )
            own = frame["directional"] if is_headline else batch.mixture_probabilities(reduced)
            frame = with_list(frame, {"mixture_probability": own.to_numpy()})
        if wanted.by_study is not None:
            rows.write(_part(work / "by_study", index), batch._long_frames(reduced, None), context)
        counts.update(reduced.counts | reduced.omissions())
        counts.update(tally(frame))
        rows.write(_part(work / "parts", index), [frame], context)
    _write(_receipt(work, index), {"counts": counts})


def _on_workers(
    client: "Client", score: Callable[[int], None], missing: list[int]
) -> Iterator[None]:
    from distributed import as_completed

    futures = client.map(score, missing, pure=False)
    try:
        yield from (future.result() for future in as_completed(futures))  # type: ignore[no-untyped-call]
    finally:
        client.cancel(futures)  # type: ignore[no-untyped-call]


def _identity(estimator: ManyEffects, files: Streamed, wanted: Wanted) -> dict[str, Any]:
    settings = estimator._deciding_settings()
    digests = []
    for path in files.paths():
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    identity = {name: saved.encode(value) for name, value in settings.items()}
    identity |= {**asdict(wanted), "inputs": digests, "version": __version__, **files.description()}
    return dict(json.loads(json.dumps(identity)))


def _is_same_run(recorded: dict[str, Any] | None, identity: dict[str, Any]) -> bool:
    return recorded is not None and not _changes(recorded, identity)


def _changes(recorded: dict[str, Any], identity: dict[str, Any]) -> list[str]:
    """The result names what differs between an earlier run and this one."""
    if "analyses" not in recorded:
        # Format 1 recorded the defaults of its day, and such a run goes on under them.
        defaults = {"analysis": "hierarchical", "priors": saved.encode(EmpiricalBayes())}
        unset = {"analysis": "auto", "priors": None}
        same = [
            name
            for name in unset
            if (recorded[name], identity[name]) == (defaults[name], unset[name])
        ]
        recorded = recorded | {name: unset[name] for name in same}
    return [name for name in identity | recorded if recorded.get(name) != identity.get(name)]


def _claim(work: Path, identity: dict[str, Any], overwrite: bool) -> None:
    earlier = _read(work / "run.json")
    if earlier is None and work.exists() and (work.is_file() or any(work.glob("[!.]*"))):
        raise FileExistsError(f"{work} exists and is not an unfinished run. Choose another name.")
    if earlier is not None and (changed := _changes(earlier, identity)):
        if not overwrite:
            raise FileExistsError(
                f"{work} holds an unfinished run with other {', '.join(changed)}. Repeat those to "
                "resume it, or add --overwrite to start again."
            )
        _discard(work)
    work.mkdir(exist_ok=True)
    _write(work / "run.json", identity)
    for name in ("parts", "by_study", "receipts"):
        (work / name).mkdir(exist_ok=True)


def _stage(estimator: ManyEffects, files: Streamed, work: Path) -> Staged:
    folder, roles, counts = work / "buckets", estimator._roles(), Counter[str]()
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    buckets = max(-(-files.expected_rows() // BUCKET_ROWS), 1)
    batches = tqdm(
        files.batches(roles, counts),
        "Reading",
        unit="batch",
        delay=1,
        leave=False,
        disable=not estimator.verbose,
    )
    write_buckets(batches, files.key(roles), buckets, folder)
    staged = Staged(buckets=buckets, counts=dict(counts))
    _write(work / "staged.json", asdict(staged))
    return staged


def _reduce(batch: ManyEffects, files: Streamed, bucket: pl.DataFrame) -> Reduced:
    return files.reduce_rows(bucket, batch._roles(), thread_count(batch.n_jobs))


def _sample(work: Path, buckets: int, least_rows: int) -> pl.DataFrame:
    """Buckets are dealt by a hash, so the first few are a random sample."""
    sample: list[pl.DataFrame] = []
    while len(sample) < buckets and sum(map(len, sample)) < least_rows:
        sample.append(read_bucket(work / "buckets", len(sample)))
    return pl.concat(sample)


def _fit(batch: ManyEffects, files: Streamed, work: Path, buckets: int, wanted: Wanted) -> None:
    reduced = _reduce(batch, files, _sample(work, buckets, TRAINING_ROWS))
    if reduced.studies.counts.max() < 2:
        raise InputError(
            "No triplet is in two studies. Check that the files name variants and phenotypes "
            "alike; "
            "--strip-versions drops the versions of gene ids."
        )
    batch.fit(reduced)
    if wanted.fdr is not None:
        batch._prepare(reduced, None).request.require_single("The discovery list")
    if wanted.by_study is not None:
        batch._prepare(reduced, None).request.require_one_eps("The table by study")
    if wanted.fdr is not None or "mixture" in batch._analyses(wanted.analyses):
        batch._mixture()
    # Every part loads this file, and none needs the sample from which the mixture was solved.
    batch._adopt(replace(batch._fitted(), mixture_sample=None))
    batch.save(work / "estimator.nc")


def _context(batch: ManyEffects) -> dict[str, Any]:
    return batch._context(batch._deciding_settings())


def _publish(
    work: Path, out: Path, identity: dict[str, Any], staged: Staged, wanted: Wanted
) -> dict[str, Any]:
    counts = Counter(staged.counts)
    for index in range(staged.buckets):
        counts.update(json.loads(_receipt(work, index).read_text())["counts"])
    context = _context(ManyEffects.load(work / "estimator.nc"))
    parts, result = sorted((work / "parts").glob("part-*.parquet")), work / "result"
    shutil.rmtree(result, ignore_errors=True)
    result.mkdir()
    listed = {} if wanted.fdr is None else _discoveries(parts, wanted.fdr)
    _assemble(parts, result, listed)
    counts["discoveries"] = int(np.sum(listed.get("discovery", 0)))
    if wanted.by_study is not None:
        long_parts = sorted((work / "by_study").glob("part-*.parquet"))
        rows.write(Path(wanted.by_study), _frames(long_parts), context)
    summary = {
        MARK: FORMAT_VERSION,
        **context,
        "counts": dict(sorted((+counts).items())),
        "identity": identity,
    }
    summary = _write(result / SUMMARY, summary)
    if out.suffix.lower() == ".csv":
        rows.write(out, _frames(sorted(result.glob("*.parquet"))), context)
    else:
        if out.exists():
            shutil.rmtree(work / "replaced", ignore_errors=True)
            out.rename(work / "replaced")
        result.rename(out)
    _discard(work)
    return summary


def _frames(parts: Iterable[Path]) -> Iterator[pd.DataFrame]:
    for part in parts:
        frame = pd.read_parquet(part)
        yield frame.set_index(frame.columns[0])


def _discoveries(parts: list[Path], fdr: float) -> dict[str, Any]:
    """q-values rank all triplets, so they come last."""
    name = "mixture_probability"
    own = [pyarrow.parquet.read_table(part, columns=[name])[name].to_numpy() for part in parts]
    found = discovery_columns(np.concatenate(own), fdr)
    return {column: values for column, values in found.items() if column != name}


def _assemble(parts: list[Path], result: Path, listed: dict[str, Any]) -> None:
    """Every part gets the same columns, and its rows of those that are `listed`."""
    # A run that was begun in format 1 has fewer columns in its first parts.
    own_names = [pyarrow.parquet.read_schema(part).names for part in parts]
    names, start = min(own_names, key=len), 0
    for part, own in zip(parts, own_names, strict=True):
        if own == names and not listed:
            try:
                os.link(part, result / part.name)
            except OSError:
                shutil.copy2(part, result)
            continue
        table = pyarrow.parquet.read_table(part, columns=names)
        for place, (column, values) in enumerate(listed.items(), after_headline(names) + 1):
            added = pa.array(values[start : start + len(table)], from_pandas=True)
            table = table.add_column(place, column, added)
        start += len(table)
        with atomic(result / part.name) as draft:
            pyarrow.parquet.write_table(table, draft)


def _discard(work: Path) -> None:
    """Renamed first, so that a kill cannot leave half of a run under its name."""
    with temporary_folder(f".{work.name}.", work.parent) as folder:
        work.rename(folder / "discarded")


def _part(folder: Path, index: int) -> Path:
    return folder / f"part-{index:05}.parquet"


def _receipt(work: Path, index: int) -> Path:
    return work / "receipts" / f"{index:05}.json"


def _read(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8")) if path.is_file() else None


def _write(path: Path, content: dict[str, Any]) -> dict[str, Any]:
    write_text(path, json.dumps(content, indent=1))
    return dict(_read(path))
