"""Runs Stan's chains side by side, and leaves no process behind."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

from replicability.engines.problems import Run


def run_chains(
    chain: Callable[[Path, int], Run], count: int, folder: Path, threads: int
) -> list[Run]:
    """An interruption ends all chains before it goes on."""
    # Futures exist before any thread does, so that an interruption can lose none.
    futures: list[Future[Run]] = [Future() for _ in range(count)]

    def run(index: int) -> None:
        if futures[index].set_running_or_notify_cancel():
            try:
                futures[index].set_result(chain(folder, index))
            except BaseException as error:
                futures[index].set_exception(error)

    with ThreadPoolExecutor(min(threads, count)) as pool:
        try:
            for index in range(count):
                pool.submit(run, index)
            # A wait without a timeout can sleep through a signal.
            while wait(futures, timeout=0.1).not_done:
                pass
            return [future.result() for future in futures]
        finally:
            running = [future for future in futures if not future.cancel()]
            while wait(running, timeout=0.02).not_done:
                _kill_writers(folder)


def _kill_writers(folder: Path) -> None:
    """cmdstanpy keeps no handle on its processes; ours are those that write to `folder`."""
    import psutil

    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if any(folder.name in word for word in child.cmdline()):
                child.kill()
