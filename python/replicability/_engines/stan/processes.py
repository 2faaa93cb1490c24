"""Runs Stan's chains side by side, and leaves no process behind."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread

from replicability._engines.problems import Run


def run_chains(
    chain: Callable[[Path, int], Run], count: int, folder: Path, threads: int
) -> list[Run]:
    """An interruption ends all chains before it goes on."""
    # No pool or futures: Ctrl-C inside one can leave its lock held, and then the fit hangs.
    waiting, busy, leaving = deque(range(count)), set[int](), SimpleQueue[int]()
    runs: dict[int, Run] = {}
    errors: list[BaseException] = []

    def work(worker: int) -> None:
        busy.add(worker)
        for index in _take_each(waiting):
            try:
                runs[index] = chain(folder, index)
            except BaseException as error:
                errors.append(error)
        busy.remove(worker)
        leaving.put(worker)

    try:
        for worker in range(min(threads, count)):
            Thread(target=work, args=(worker,)).start()
        while waiting or busy:
            # A wait without a timeout can sleep through a signal.
            with suppress(Empty):
                leaving.get(timeout=0.1)
    finally:
        waiting.clear()
        while busy:
            _kill_writers(folder)
            time.sleep(0.02)
    if errors:
        raise errors[0]
    return [runs[index] for index in range(count)]


def _take_each(waiting: deque[int]) -> Iterator[int]:
    with suppress(IndexError):
        while True:
            yield waiting.popleft()


def _kill_writers(folder: Path) -> None:
    """cmdstanpy keeps no handle on its processes; ours are those that write to `folder`."""
    import psutil

    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if any(folder.name in word for word in child.cmdline()):
                child.kill()
