"""The threads of one job."""

import threading

import numpy as np
import pytest

from bigpca._util.progress import Progress
from bigpca.backends.threads import JobThreads
from bigpca.io.opening import open_source


def run(task, threads, count):
    crew = JobThreads(threads, True, Progress("", None, show=False))
    try:
        return list(crew.map(task, open_source(np.zeros((count, 1))).partitions(1), threads + 1 if threads > 1 else 1))
    finally:
        crew.stop()


@pytest.mark.parametrize("count", [0, 1, 2, 3, 9])
@pytest.mark.parametrize("threads", [1, 2, 3])
def test_results_are_in_order_and_use_no_more_threads_than_asked_for(threads, count):
    seen = set()

    def task(partition, context):
        seen.add(threading.current_thread())
        context.spread(lambda _: seen.add(threading.current_thread()), 50)
        return partition.first_row

    assert run(task, threads, count) == list(range(count))
    assert len(seen) <= threads
    assert not any(thread.is_alive() for thread in seen - {threading.current_thread()})


def test_two_partitions_run_at_once():
    both = threading.Barrier(2, timeout=120)
    assert sorted(run(lambda *_: both.wait(), 2, 2)) == [0, 1]


@pytest.mark.parametrize("failing", [{0}, {1}, {0, 1}])
def test_the_earliest_failure_is_raised(failing):
    def task(partition, context):
        if partition.first_row in failing:
            raise ValueError(f"row {partition.first_row}")

    with pytest.raises(ValueError, match=f"row {min(failing)}"):
        run(task, 2, 2)
