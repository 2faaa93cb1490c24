"""A run scores files of any size into Parquet parts, in steps that it can take up again.

Until it is complete, a run lives in `OUT.partial` (`_work`). It stages the rows and fits
(`_steps`), scores a part for each bucket (`_parts`), and publishes them (`_publish`).
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from tqdm import tqdm

from replicability._data.sources import Reduced, as_list
from replicability._io import rows, saved
from replicability._io.output import check_destination, guard, real
from replicability._mixture.discovery import check_fdr
from replicability._models.digest import Digest
from replicability._models.gene_list import DEFAULT_FDR, file_beside
from replicability._models.many_effects import ManyEffects
from replicability._utils.errors import InputError
from replicability._utils.folders import temporary_folder
from replicability._utils.forks import check_polars
from replicability.genome import _format_1 as format_1
from replicability.genome import _steps as steps
from replicability.genome._finding import find_scored, find_staged
from replicability.genome._identity import Wanted, changes, identify, is_same_run
from replicability.genome._individuals import GenotypeFiles
from replicability.genome._long_file import LongFile
from replicability.genome._parts import names_of_parts, receipt_of, score_alone, score_in_turn
from replicability.genome._publish import Scored, destinations, publish
from replicability.genome._result import ResultFolder
from replicability.genome._steps import ESTIMATOR, FITTED, STAGED, Run, Staged
from replicability.genome._streamed import Streamed
from replicability.genome._study_files import StudyFiles
from replicability.genome._wide_files import WideFiles
from replicability.genome._work import WorkFolder, checksum, locked

if TYPE_CHECKING:
    from distributed import Client

    from replicability import BatchReplicabilityEstimator

BUCKET_ROWS = 400_000
"""One bucket and its results are in memory at a time, so this bounds a run's memory."""
TRAINING_ROWS = 800_000
"""The priors are learned from this many rows, which fit in memory and leave them precise."""


def score_to_parts(
    estimator: "BatchReplicabilityEstimator",
    files: StudyFiles | WideFiles | LongFile | GenotypeFiles,
    out: str | os.PathLike[str],
    *,
    fdr: float | None = None,
    analyses: Sequence[str] | None = None,
    by_study: str | os.PathLike[str] | None = None,
    by: str | Sequence[str] | None = None,
    by_out: str | os.PathLike[str] | None = None,
    learn_from: "BatchReplicabilityEstimator | None" = None,
    save: str | os.PathLike[str] | None = None,
    client: "Client | None" = None,
    overwrite: bool = False,
    on_sample: Callable[["BatchReplicabilityEstimator", Reduced], object] | None = None,
    on_digest: Callable[
        [
            "BatchReplicabilityEstimator",
            Digest,
            Callable[[pd.Index], list[Reduced]],
            dict[str, Any],
        ],
        object,
    ]
    | None = None,
) -> dict[str, Any]:
    """A run fits and scores `files` in bounded memory. Called again after a failure, it resumes.

    Parameters
    ----------
    estimator : BatchReplicabilityEstimator
        A copy is fitted, on a random 800,000 rows or so if there are more.
    files : StudyFiles, WideFiles, LongFile or GenotypeFiles
    out : path
        Becomes a folder of Parquet parts that `pandas.read_parquet` reads as one table, or a single
        file if its name ends in .csv. It appears only when the run is complete.
    fdr : float, optional
        Adds the discovery list at this rate.
    analyses : list of str, optional
        As in `frames`: by default the estimator's own and the independent one.
    by_study : path, optional
        Becomes a .parquet or .csv file with the rows of the estimator's `by_study`.
    by : column or list of columns, optional
        Also writes the estimator's `discoveries` by gene, at `fdr` or else 0.05.
    by_out : path, optional
        Becomes that .parquet or .csv file. By default it is `OUT_by_gene.csv`, or the like.
    learn_from : BatchReplicabilityEstimator, optional
        It was fitted to other data, such as unselected tests, and gives the priors.
    save : path, optional
        Becomes the fitted estimator's .nc file.
    client : dask.distributed.Client, optional
        Its workers score the parts, and must see the folder that holds `out`.
    overwrite : bool
        Replace a finished result, or an unfinished run with other settings or inputs. Only files
        that this package wrote are ever replaced, and never an input.
    on_sample : callable, optional
        Called near the end with the fitted estimator and a random part of the data.
    on_digest : callable, optional
        Called at the end with the fitted estimator, the `digest` of all triplets, a function that
        takes an index of ids and returns each one's data for `explain`, and the summary.

    Returns
    -------
    dict
        The settings, priors, counts and each study's account, as in the folder's `_run.json`.
    """
    check_polars()
    out = Path(out).absolute()
    columns = [str(name) for name in as_list(by)] or None
    if columns is not None:
        fdr, by_out = DEFAULT_FDR if fdr is None else fdr, by_out or file_beside(out, columns)
    elif by_out is not None:
        raise InputError("by_out is the file for the list by gene. Add by='gene', or the like.")
    wanted = Wanted(
        fdr=None if fdr is None else check_fdr(fdr),
        analyses=None if analyses is None else [str(name) for name in as_list(analyses)],
        by_study=_absolute(by_study),
        by=columns,
        by_out=_absolute(by_out),
        save=_absolute(save),
        learn_from=None if learn_from is None else learn_from._fitted().fingerprint(),
    )
    if not real(out).parent.is_dir():
        raise InputError(f"Cannot write {out}: give a name in a folder that exists.")
    with guard(files.paths()), locked(real(out)):
        identity = identify(estimator, files, wanted)
        result = out if out.suffix.lower() == ".csv" else ResultFolder.open(real(out))
        folder = real(out).with_name(real(out).name + ".partial")
        work = format_1.open_work(folder) or WorkFolder.open(folder)
        if not overwrite and (summary := _finished_before(result, identity, wanted)):
            # A run may have been stopped while it tidied up.
            if not changes(work.manifest.identity or identity, identity):
                work.discard()
            return summary
        _check_destinations(result, wanted, work, overwrite)
        _begin(work, identity, overwrite)

        with _diagnosing(work):
            run = replace(_stage(work, estimator, files, wanted), digested=on_digest is not None)
            scored = _score(run, estimator, learn_from, client)
            if on_sample is not None:
                fitted = estimator.load(work.path / ESTIMATOR)
                on_sample(fitted, run.reduce(fitted, run.sample(BUCKET_ROWS // 2)))
            summary = publish(scored, result)
        if on_digest is not None:
            fitted = estimator.load(work.path / ESTIMATOR)
            fitted.n_jobs = estimator.n_jobs
            on_digest(fitted, scored.digest(), partial(find_scored, run), summary)
        work.discard()
        return summary


def fit_alone(
    estimator: ManyEffects, files: Streamed, teacher: ManyEffects | None = None
) -> ManyEffects:
    """A copy of the estimator is fitted just as in a run, and scores nothing."""
    with _fitted_run(estimator, files, teacher) as run:
        return run.fitted()


def fit_and_find(
    estimator: ManyEffects, files: Streamed, triplet: Any, teacher: ManyEffects | None = None
) -> tuple[ManyEffects, Reduced]:
    """The estimator is fitted just as in a run, and comes with one triplet's data."""
    with _fitted_run(estimator, files, teacher) as run:
        return run.fitted(), find_staged(run, triplet)


@contextmanager
def _fitted_run(
    estimator: ManyEffects, files: Streamed, teacher: ManyEffects | None
) -> Iterator[Run]:
    check_polars()
    with temporary_folder("replicability-") as folder:
        wanted = Wanted(fdr=None, analyses=None, by_study=None, save=str(folder / ESTIMATOR))
        run = _stage(WorkFolder.open(folder), estimator, files, wanted)
        steps.fit(run, estimator, TRAINING_ROWS, teacher)
        yield run


def _absolute(path: str | os.PathLike[str] | None) -> str | None:
    return None if path is None else str(Path(path).absolute())


def _finished_before(
    result: ResultFolder | Path, identity: dict[str, Any], wanted: Wanted
) -> dict[str, Any] | None:
    """The result is the summary, if this very run stands at its destination."""
    if isinstance(result, Path) or result.summary is None:
        return None
    if not is_same_run(result.summary["identity"], identity):
        return None
    if not (result.is_whole() and all(map(Path.is_file, destinations(wanted).values()))):
        raise FileExistsError(
            f"This run was finished in {result.path}, but some of its files are now missing or "
            "damaged. Add --overwrite to redo it."
        )
    return result.summary


def _check_destinations(
    result: ResultFolder | Path, wanted: Wanted, work: WorkFolder, overwrite: bool
) -> None:
    tables = list(destinations(wanted).values())
    if isinstance(result, Path):
        tables.append(result)
    elif result.path in map(real, tables):
        raise InputError(f"Two results would be written to {result.path}. Give each its own name.")
    else:
        result.check_replaceable(overwrite)
    for path in tables:
        # The run may have written this file just before it was stopped.
        is_own = bool(work.manifest.published) and checksum(path) in work.manifest.published
        suffixes = saved.SUFFIXES if str(path) == wanted.save else rows.SUFFIXES
        check_destination(path, suffixes, overwrite or is_own)


def _begin(work: WorkFolder, identity: dict[str, Any], overwrite: bool) -> None:
    manifest = work.manifest
    if manifest.identity is not None and (changed := changes(manifest.identity, identity)):
        is_corrected = changed == ["inputs"]
        if not (overwrite or (is_corrected and manifest.was_refused)):
            raise FileExistsError(
                f"{work.path} holds an unfinished run with other {', '.join(changed)}. Repeat "
                "those to resume it, or add --overwrite to start again."
            )
        if is_corrected and manifest.format_1_buckets is None:
            # A part whose rows and fit turn out to be as they were is not scored again.
            work.remove([STAGED, FITTED])
        else:
            work.clear()
    manifest.identity, manifest.was_refused = identity, False
    work.save()


@contextmanager
def _diagnosing(work: WorkFolder) -> Iterator[None]:
    """A failure is put down to damaged work if there is any, and only then to the input."""
    try:
        yield
    except Exception as error:
        if work.is_damaged():
            raise work.changed_meanwhile() from error
        if isinstance(error, InputError) and any(work.path.glob("receipts/[0-9]*.json")):
            # The input has to change, but the finished parts may outlast that.
            work.manifest.was_refused = True
            work.save()
        elif isinstance(error, InputError):
            work.discard()
        raise


def _stage(work: WorkFolder, estimator: ManyEffects, files: Streamed, wanted: Wanted) -> Run:
    earlier_buckets = work.manifest.format_1_buckets
    if (facts := work.facts(STAGED)) is not None:
        staged = Staged.from_facts(facts)
    elif earlier_buckets is not None:
        staged = format_1.stage(work, estimator, files, earlier_buckets)
    else:
        buckets = max(-(-files.expected_rows() // BUCKET_ROWS), 1)
        staged = steps.stage(work, estimator, files, buckets)
    run = Run(work, files, wanted, staged, estimator.n_jobs)
    run = run.surveyed(estimator._roles(), TRAINING_ROWS)
    if earlier_buckets is not None:
        format_1.keep_fit_and_parts(run)
        work.manifest.format_1_buckets = None
        work.save()
    return run


def _score(
    run: Run, estimator: ManyEffects, teacher: ManyEffects | None, client: "Client | None"
) -> Scored:
    work, indices = run.work, range(len(run.staged.buckets))
    fit = work.facts(FITTED) or steps.fit(run, estimator, TRAINING_ROWS, teacher)
    missing = [index for index in indices if receipt_of(run, fit, index) is None]
    work.remove(names_of_parts(missing))
    work.claim(*names_of_parts(missing))
    if client is None:
        done = score_in_turn(run, fit, missing)
    else:
        done = _on_workers(client, partial(score_alone, run, fit), missing)
    initial, quiet = len(indices) - len(missing), not estimator.verbose
    for _ in tqdm(
        done, total=len(indices), initial=initial, unit="part", leave=False, disable=quiet
    ):
        pass
    receipts = [receipt for index in indices if (receipt := receipt_of(run, fit, index))]
    if len(receipts) < len(indices):
        raise work.changed_meanwhile()
    return Scored(run, receipts)


def _on_workers(
    client: "Client", score: Callable[[int], None], missing: list[int]
) -> Iterator[None]:
    from distributed import as_completed

    futures = client.map(score, missing, pure=False)
    try:
        yield from (future.result() for future in as_completed(futures))  # type: ignore[no-untyped-call]
    finally:
        client.cancel(futures)  # type: ignore[no-untyped-call]
