"""Partitions on this machine's cores."""

import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from functools import partial
from itertools import chain, islice

from bigpca.backends.base import Backend, Combine, Context, T, Task
from bigpca.blas import blas_threads
from bigpca.plan import Plan
from bigpca.progress import Progress
from bigpca.sources.base import Partition, Source


class Threads(Backend):
    name = "numpy"

    def __init__(self, threads: int) -> None:
        self.threads = threads

    def reduce(self, task: Task[T], combine: Combine[T], source: Source, plan: Plan, progress: Progress) -> T | None:
        plan.check_memory()
        stopped = threading.Event()
        pool = ThreadPoolExecutor(self.threads, "bigpca")

        def tick(rows: int) -> None:
            if stopped.is_set():
                raise CancelledError
            progress.advance(rows)

        def run(partition: Partition) -> T:
            with blas_threads(1):
                return task(partition, Context(partial(share_work, pool, self.threads - 1), tick))

        # A few tasks wait their turn, so that a thread finds one ready while results are taken in order.
        window = 1 if self.threads == 1 else min(plan.tasks_at_once, self.threads + 1 + self.threads // 4)
        total = None
        try:
            for result in map_in_order(pool, run, source.partitions(plan.partition_rows), window):
                if total is not None:
                    with blas_threads(1):
                        result = combine([total, result])
                total = result
            return total
        finally:
            stopped.set()
            pool.shutdown(cancel_futures=True)


def map_in_order(
    pool: ThreadPoolExecutor, run: Callable[[Partition], T], partitions: Iterator[Partition], window: int
) -> Iterator[T]:
    """Like `map`, with up to `window` calls under way. A lone call runs on this thread."""
    first = deque(islice(partitions, min(window, 2)))
    alone = len(first) < 2
    partitions = chain((first.popleft() for _ in range(len(first))), partitions)
    if alone:
        yield from map(run, partitions)
        return
    running: deque[Future[T]] = deque()
    for partition in partitions:
        running.append(pool.submit(run, partition))
        if len(running) == window:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()


def share_work(pool: ThreadPoolExecutor, helpers: int, work: Callable[[int], None], count: int) -> None:
    """A `Spread`. The caller works too, and waits only for helpers that started, so a full pool cannot block it."""
    if count == 1:
        work(0)
        return
    indices = iter(range(count))
    lock = threading.Lock()

    def take() -> int | None:
        with lock:
            return next(indices, None)

    def drain() -> None:
        with blas_threads(1):
            for index in iter(take, None):
                work(index)

    futures = [pool.submit(drain) for _ in range(min(helpers, count - 1))]
    try:
        drain()
    finally:
        with lock:
            deque(indices, maxlen=0)  # after a failure, leave nothing for the helpers to start
        for future in [future for future in futures if not future.cancel()]:
            future.result()
        work = _nothing  # a cancelled helper stays in the queue until a thread is free, and must not keep the rows


def _nothing(index: int) -> None:
    pass
