"""polars' threads do not survive a fork, and a child that waits for them hangs."""

import multiprocessing
import os
import threading
from functools import cache

IMPORTED_BY = os.getpid()
PATIENCE = 5.0
"""These seconds are ample for a query that takes a millisecond."""


def _may_be_forked() -> bool:
    return multiprocessing.parent_process() is not None or os.getpid() != IMPORTED_BY


def check_polars() -> None:
    if _may_be_forked() and not _polars_answers(os.getpid()):
        raise RuntimeError(
            "polars cannot run in a process that was forked after it ran, as it does for "
            "genome files. Use joblib or multiprocessing.get_context('spawn'), or pass a "
            "pandas frame."
        )


@cache
def _polars_answers(_process: int) -> bool:
    import polars as pl

    query = pl.LazyFrame({"a": [2, 1], "b": [1, 2]}).select(pl.all().sort())
    probe = threading.Thread(target=query.collect, daemon=True)
    probe.start()
    probe.join(PATIENCE)
    return not probe.is_alive()
