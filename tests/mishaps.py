"""A command runs in a process of its own, and halts before its n-th change to the file system.

Each process is forked from a server that has the package loaded, so hundreds of them are cheap.
"""

import io
import itertools
import multiprocessing
import sys
import warnings
from contextlib import contextmanager

from replicability._cli import main
from replicability.genome import _buckets as buckets
from replicability.genome import _runs as runs

CHANGES = {"os.mkdir", "os.rmdir", "os.rename", "os.link", "os.remove"}
PATIENCE = 120
LOADED = ["pytest", "netCDF4", "dask.array", "distributed", "replicability._cli.batch", "mishaps"]
"""xarray imports Dask when it first writes a file."""


def run_command(words, sizes, halt, pipe):
    runs.BUCKET_ROWS, buckets.SPILL_BYTES = sizes
    sys.stdout, sys.stderr, sys.dont_write_bytecode = io.StringIO(), io.StringIO(), True
    warnings.simplefilter("ignore")
    steps = itertools.count()

    def watch(event, _):
        if event in CHANGES and next(steps) == halt:
            pipe.send(None)
            pipe.recv()

    def identify(*arguments):
        """The count begins with the first thing that a run does under its lock."""
        sys.addaudithook(watch)
        return real(*arguments)

    real, runs.identify = runs.identify, identify
    code = main(words)
    pipe.send((code, sys.stderr.getvalue(), next(steps)))
    halt = None


class Running:
    def __init__(self, pipe):
        self.pipe = pipe
        self.wait()

    def wait(self):
        """`ending` is the exit code, the errors and the number of changes, or None while halted."""
        assert self.pipe.poll(PATIENCE)
        self.ending = self.pipe.recv()

    def finish(self):
        if self.ending is None:
            self.pipe.send(None)
            self.wait()
        return self.ending


@contextmanager
def running(words, halt=None):
    """The process gets SIGKILL at the end of the block."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(LOADED)
    ours, theirs = context.Pipe()
    sizes = runs.BUCKET_ROWS, buckets.SPILL_BYTES
    process = context.Process(target=run_command, args=(words, sizes, halt, theirs))
    process.start()
    theirs.close()
    try:
        yield Running(ours)
    finally:
        process.kill()
        process.join()
        ours.close()
