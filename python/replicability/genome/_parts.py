"""Each bucket is scored into a part: a Parquet file for each kind of table, and a receipt."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import pandas as pd

from replicability._data.sources import Reduced
from replicability._io import rows
from replicability._io.output import write_text
from replicability._models.batch_pass import Pass
from replicability._models.many_effects import ManyEffects
from replicability._utils.threads import ahead, thread_count
from replicability.genome._steps import Run, context

TRIPLETS, BY_STUDY, SHORTLIST = "parts", "by_study", "shortlists"
KINDS = (TRIPLETS, BY_STUDY, SHORTLIST)
"""Each kind of table has a folder of that name, with a file for each part."""
BUCKETS_AHEAD = 2
"""Each takes some 150 MB while it is reduced."""


@dataclass(frozen=True)
class Receipt:
    """A finished part records this, in JSON's types. A new field needs a default."""

    basis: dict[str, Any]
    """The part holds for as long as its bucket's rows and the fit are these."""
    triplets: int = 0
    """The bucket's rows made this many triplets, and so the part must have this many rows."""
    counts: dict[str, int] = field(default_factory=dict)
    clear_effects: dict[str, int] = field(default_factory=dict)
    has_digest: bool = False
    account: dict[str, Any] = field(default_factory=dict)


def part_name(kind: str, index: int) -> str:
    return f"{kind}/part-{index:05}.parquet"


def receipt_name(index: int) -> str:
    return f"receipts/{index:05}.json"


def digest_name(index: int) -> str:
    return f"digests/{index:05}.json"


def names_of_parts(indices: Iterable[int]) -> list[str]:
    """The result names every file that these parts may write."""
    return [
        name
        for index in indices
        for name in (
            receipt_name(index),
            digest_name(index),
            *(part_name(kind, index) for kind in KINDS),
        )
    ]


def basis(run: Run, fit: dict[str, Any], index: int) -> dict[str, Any]:
    return {"bucket": asdict(run.staged.buckets[index]), "fit": fit, "survey": run.files.survey()}


def receipt_of(run: Run, fit: dict[str, Any], index: int) -> Receipt | None:
    """The result is None if the part has to be scored."""
    facts = run.work.facts(receipt_name(index))
    if not facts or facts["basis"] != basis(run, fit, index):
        return None
    receipt = Receipt(**facts)
    return None if run.digested and receipt.triplets and not receipt.has_digest else receipt


def score_in_turn(run: Run, fit: dict[str, Any], indices: Sequence[int]) -> Iterator[None]:
    """The next buckets are reduced while one is scored, parts of which leave cores idle."""
    batch = run.fitted()
    jobs = (partial(_reduced, run, batch, index) for index in indices)
    with closing(ahead(jobs, thread_count(run.n_jobs), BUCKETS_AHEAD)) as parts:
        for index, reduced in zip(indices, parts, strict=True):
            score_part(run, fit, reduced, index)
            yield


def score_alone(run: Run, fit: dict[str, Any], index: int) -> None:
    """One bucket goes from disk to disk, so any machine that sees the folder can score it."""
    score_part(run, fit, _reduced(run, run.fitted(), index), index)


def _reduced(run: Run, batch: ManyEffects, index: int) -> Reduced | None:
    """An empty bucket gives None."""
    return run.reduce(batch, run.bucket(index)) if run.staged.buckets[index].rows else None


def score_part(run: Run, fit: dict[str, Any], reduced: Reduced | None, index: int) -> None:
    if reduced is None:
        run.work.record(receipt_name(index), {}, asdict(Receipt(basis(run, fit, index))))
        return
    batch, wanted = run.fitted(), run.wanted
    scoring = Pass(batch, reduced, wanted.analyses, digested=run.digested)
    listed = {} if wanted.fdr is None else scoring.mixture_probabilities()
    frame = pd.concat(scoring.frames(listed))

    tables: dict[str, Iterable[pd.DataFrame]] = {TRIPLETS: [frame]}
    if wanted.by_study is not None:
        tables[BY_STUDY] = batch._long_frames(reduced, None)
    sealed: dict[str, str] = {}
    for kind, frames in tables.items():
        rows.write(run.work.path / part_name(kind, index), frames, context(batch))
        sealed |= run.work.seal(part_name(kind, index))
    if wanted.by is not None:
        batch._shortlist(scoring.job, wanted.by).write(run.work.path / part_name(SHORTLIST, index))
        sealed |= run.work.seal(part_name(SHORTLIST, index))

    counts = Counter(reduced.counts | reduced.omissions())
    counts.update(scoring.counts)
    receipt = Receipt(
        basis=basis(run, fit, index),
        triplets=len(reduced.studies.triplets),
        account=reduced.account().to_json(),
        counts=dict(counts),
        clear_effects=scoring.clear_effects.to_plain(),
        has_digest=run.digested,
    )
    if run.digested:
        digest = scoring.digest(with_ladder=wanted.by is None)
        write_text(run.work.path / digest_name(index), digest._to_json())
        sealed |= run.work.seal(digest_name(index))
    run.work.record(receipt_name(index), sealed, asdict(receipt))
