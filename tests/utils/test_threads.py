"""Jobs that are done ahead keep their order, and none outlives the loop that takes them."""

import threading
import time
from functools import partial

import pytest
from replicability._utils.threads import ahead


@pytest.mark.parametrize("threads", [1, 3])
def test_results_and_errors_come_in_order(threads):
    def job(number):
        time.sleep(0.01 * (number % 2))
        return 6 // (3 - number)

    results = ahead((partial(job, number) for number in range(9)), threads)
    assert [next(results) for _ in range(3)] == [2, 3, 6]
    with pytest.raises(ZeroDivisionError):
        next(results)


def test_closing_waits_for_the_job_that_has_begun():
    begun, done = threading.Event(), []

    def slow():
        begun.set()
        time.sleep(0.05)
        done.append(True)

    results = ahead([int, slow, slow], threads=2, most=1)
    next(results)
    assert begun.wait(10)
    results.close()
    assert done == [True]


def test_a_worker_can_close_the_loop_as_the_garbage_collector_would():
    paused, closed = threading.Event(), threading.Event()

    def close():
        paused.wait(10)
        results.close()
        closed.set()

    results = ahead([int, close], threads=2, most=1)
    next(results)
    paused.set()
    assert closed.wait(10)
