import gc
import importlib.util
import os
import signal
import sys
from collections import Counter
from pathlib import Path

import pytest
from replicability import _core
from replicability._cli import main

SHARED = Path(__file__).parents[2] / "shared"


def pytest_configure():
    # A shell's background jobs start with Ctrl-C ignored, and several tests send it.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    seen = Counter()
    for item in items:
        if (mark := item.get_closest_marker("one_case_in")) and not item.get_closest_marker("slow"):
            if seen[item.function] % mark.args[0]:
                item.add_marker("thorough")
            seen[item.function] += 1


def pytest_collection_finish():
    # The collector would otherwise walk through every imported module, again and again.
    gc.freeze()


@pytest.fixture(scope="session")
def shared():
    """Other people's data and published values are in a folder outside the repository."""
    if not SHARED.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{SHARED} is absent")
    return SHARED


@pytest.fixture(scope="session")
def worlds(shared):
    """This module simulates batches whose truth is known."""
    spec = importlib.util.spec_from_file_location("worlds", shared / "worlds" / "worlds.py")
    module = sys.modules["worlds"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.fixture(params=_core.instruction_sets())
def instruction_set(request, monkeypatch):
    monkeypatch.setenv("REPLICABILITY_SIMD", request.param)
    return request.param


@pytest.fixture
def no_collection():
    """Python drops a Ctrl-C that arrives while the garbage collector runs a callback."""
    gc.disable()
    yield
    gc.enable()


@pytest.fixture
def command(capsys):
    """Runs the command and returns what it printed, on one line; checks the exit code."""

    def run(*arguments, code=0):
        returned = main([str(argument) for argument in arguments])
        printed = capsys.readouterr()
        assert returned == code, printed.err
        return " ".join((printed.out if code == 0 else printed.err).split())

    return run
