"""Ctrl-C at chosen moments, which a timer would hit only now and then."""

import os
import sys
import tempfile
import threading
import time
import traceback
from itertools import count, takewhile

import pytest
from replicability import ReplicabilityEstimator
from replicability._engines.stan.processes import run_chains
from replicability._io.output import write_text
from replicability.datasets import simulate_eqtl


def fit_with_stan(_):
    ReplicabilityEstimator(0.2, outcome="y", mcse=0.03).fit(simulate_eqtl(random_state=0))


def write_result(folder):
    write_text(folder / "result", "whole")


@pytest.mark.parametrize("job", [fit_with_stan, write_result])
@pytest.mark.parametrize("call", ["mkdir", "scandir"], ids=["when made", "when removed"])
def test_no_temporary_folder_stays(job, call, tmp_path, monkeypatch):
    import cmdstanpy  # noqa: F401 - makes a folder of its own, for the life of the process

    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    real, main = getattr(os, call), threading.current_thread()

    def interrupted(*arguments):
        result = real(*arguments)
        if threading.current_thread() is not main:
            return result
        monkeypatch.setattr(os, call, real)
        if call == "scandir":
            result.close()
        raise KeyboardInterrupt

    monkeypatch.setattr(os, call, interrupted)
    with pytest.raises(KeyboardInterrupt):
        job(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} <= {"result"}


def chains_stop_when_interrupted(step):
    """None if there is no such step. Python raises on entering a function or leaving a builtin."""
    steps, running, outcome = count(), [], []

    def chain(*_):
        running.append(True)
        time.sleep(0.02)
        running.pop()

    def interrupt(frame, event, _):
        # Python's own `Thread.start` and weak references are not safe at every step.
        if frame.f_globals["__name__"] == "_weakrefset":
            return
        stack = [caller.f_code for caller, _ in traceback.walk_stack(frame)]
        ours = run_chains.__code__ in stack and threading.Thread.start.__code__ not in stack
        if ours and event in ("call", "c_return") and next(steps) == step:
            raise KeyboardInterrupt

    def run():
        sys.setprofile(interrupt)
        try:
            run_chains(chain, 4, 2)
            outcome.append(None)
        except KeyboardInterrupt:
            outcome.append(not running)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    thread.join(30)
    return outcome[0] if outcome else False


def test_chains_stop_whichever_step_is_interrupted(no_collection):
    outcomes = takewhile(lambda x: x is not None, map(chains_stop_when_interrupted, count()))
    assert set(outcomes) == {True}
