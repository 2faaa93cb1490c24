"""Runs Stan's chains side by side, and leaves no process behind."""

import subprocess
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread

from replicability._engines.problems import Run

SIGNAL_CHECKS = 0.1
"""In seconds. A wait without a timeout can sleep through a signal."""
KILL_ROUNDS = 0.02
"""In seconds. A worker may start a process just after a round, which the next one then ends."""

type Execute = Callable[[list[str], Path], int]
"""Runs a command with its console going to a file, and returns its exit code."""


def run_chains(chain: Callable[[int, Execute], Run], count: int, threads: int) -> list[Run]:
    """An interruption ends all chains before it goes on.

    Only workers start processes. Signals reach the main thread alone, so no handle can be lost.
    """
    # No pool or futures: Ctrl-C inside one can leave its lock held, and then the fit hangs.
    waiting, busy, leaving = deque(range(count)), set[int](), SimpleQueue[int]()
    running: dict[Path, subprocess.Popen[bytes]] = {}
    runs: dict[int, Run] = {}
    errors: list[BaseException] = []

    def execute(command: list[str], console: Path) -> int:
        with console.open("wb") as file:
            running[console] = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, stdout=file, stderr=subprocess.STDOUT
            )
        code = running[console].wait()
        del running[console]
        return code

    def work(worker: int) -> None:
        busy.add(worker)
        for index in _take_each(waiting):
            try:
                runs[index] = chain(index, execute)
            except BaseException as error:
                errors.append(error)
        busy.remove(worker)
        leaving.put(worker)

    try:
        for worker in range(min(threads, count)):
            Thread(target=work, args=(worker,)).start()
        while waiting or busy:
            with suppress(Empty):
                leaving.get(timeout=SIGNAL_CHECKS)
    finally:
        waiting.clear()
        while busy:
            for process in running.copy().values():
                process.kill()
            time.sleep(KILL_ROUNDS)
    if errors:
        raise errors[0]
    return [runs[index] for index in range(count)]


def _take_each(waiting: deque[int]) -> Iterator[int]:
    with suppress(IndexError):
        while True:
            yield waiting.popleft()
