"""A work folder of format 1 has no list of files and no checksums, and is given them here.

Its `run.json` is the bare identity. Its work is kept wherever it can be shown to be whole.
"""

from collections import Counter
from dataclasses import asdict
from pathlib import Path

import pyarrow.parquet

from replicability._data.account import Account
from replicability._io.marks import is_result
from replicability._models.many_effects import ManyEffects
from replicability.genome import _steps as steps
from replicability.genome._buckets import Contents, read_bucket
from replicability.genome._parts import (
    TRIPLETS,
    Receipt,
    basis,
    names_of_parts,
    part_name,
    receipt_name,
)
from replicability.genome._result import PARTS, SUMMARY
from replicability.genome._steps import ESTIMATOR, Run, Staged
from replicability.genome._streamed import Streamed
from replicability.genome._work import MANIFEST, Manifest, WorkFolder, read_json

STAGED = "staged.json"


def open_work(path: Path) -> WorkFolder | None:
    """The result is None unless the folder has format 1. Nothing is written yet."""
    identity = read_json(path / MANIFEST)
    if identity is None or not {"inputs", "version", "eps", "priors"} <= set(identity):
        return None
    buckets = (read_json(path / STAGED) or {}).get("buckets", 0)
    spills = sorted(path.glob("buckets/" + "[0-9]" * 6 + ".arrow"))
    # Without a record of the buckets, the parts are known by their marks.
    marked = filter(is_result, (path / TRIPLETS).glob(PARTS))
    indices = range(buckets) or [int(part.stem.removeprefix("part-")) for part in marked]
    result = [SUMMARY, *(Path(part_name(TRIPLETS, index)).name for index in indices)]
    files = [
        STAGED,
        ESTIMATOR,
        *(f"buckets/{spill.name}" for spill in spills),
        *names_of_parts(indices),
        *(f"result/{name}" for name in result),
    ]
    return WorkFolder(path, Manifest(identity, files, format_1_buckets=buckets or None))


def stage(work: WorkFolder, estimator: ManyEffects, files: Streamed, buckets: int) -> Staged:
    """The buckets stay if they hold as many rows as the inputs give.

    Another version of polars would deal the rows otherwise, and the finished parts would be lost.
    """
    spills = [name for name in work.manifest.files if name.startswith("buckets/")]
    paths = [work.path / name for name in spills]
    counts, account = Counter[str](), Account()
    total = sum(map(len, files.batches(estimator._roles(), counts, account, threads=1)))
    try:
        contents = [Contents.of(read_bucket(paths, index)) for index in range(buckets)]
    except OSError, ValueError:
        contents = []
    if contents and sum(one.rows for one in contents) == total:
        sealed = {name: work.seal(name)[name] for name in spills}
        return steps.record_staged(work, Staged(sealed, contents, dict(counts), account.to_json()))
    return steps.stage(work, estimator, files, buckets)


def keep_fit_and_parts(run: Run) -> None:
    """A part gets a receipt if it can be read, and has a row for each triplet of its bucket."""
    try:
        batch = run.fitted()
    except OSError, ValueError:
        return
    fit = steps.record_fit(run.work, labels=())
    for index in range(len(run.staged.buckets)):
        earlier, name = read_json(run.work.path / receipt_name(index)), part_name(TRIPLETS, index)
        if earlier is None or "counts" not in earlier:
            continue
        try:
            with pyarrow.parquet.ParquetFile(run.work.path / name) as file:
                table = file.read()
            reduced = run.reduce(batch, run.bucket(index))
        except OSError, ValueError:
            continue
        triplets = reduced.studies.triplets
        ids = zip(
            *(column.to_pylist() for column in table.columns[: triplets.nlevels]), strict=True
        )
        if Counter(ids) == Counter(triplets.to_frame().itertuples(index=False, name=None)):
            receipt = Receipt(
                basis(run, fit, index),
                len(triplets),
                earlier["counts"],
                account=reduced.account().to_json(),
            )
            run.work.record(receipt_name(index), run.work.seal(name), asdict(receipt))
