"""The shared limit on BLAS threads."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from types import SimpleNamespace

import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from bigpca._util import blas
from tests.processes import output_of


def counts():
    return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}


def counts_under_limit(threads):
    with blas.blas_threads(threads):
        return counts()


def test_any_thread_can_set_the_limit():
    if not counts_under_limit(1):
        pytest.skip("this BLAS has no thread count to set")
    with ThreadPoolExecutor(1) as worker:
        assert worker.submit(counts_under_limit, 1).result() == {1}
        with threadpool_limits(2):
            assert counts() == {2}
            assert worker.submit(counts_under_limit, 1).result() == {1}
            assert counts() == {2}


class Library:
    internal_api = "mkl"

    def __init__(self, state):
        self.state = state

    def get_num_threads(self):
        return getattr(self.state, "count", 8)

    def set_num_threads(self, count):
        self.state.count = count

    num_threads = property(get_num_threads)


def test_counts_of_either_scope_are_set_and_restored(monkeypatch):
    shared, local = Library(SimpleNamespace()), Library(threading.local())
    assert blas._is_process_wide(shared)
    assert not blas._is_process_wide(local)
    monkeypatch.setattr(blas, "_libraries", lambda: blas.Libraries([shared], [local]))

    def seen():
        return shared.num_threads, local.num_threads

    with ThreadPoolExecutor(1) as worker:
        held = blas.blas_threads(1)
        with blas.blas_threads(1):
            worker.submit(held.__enter__).result()
            assert seen() == worker.submit(seen).result() == (1, 1)
        assert seen() == (1, 8)
        worker.submit(held.__exit__, None, None, None).result()
        assert seen() == worker.submit(seen).result() == (8, 8)


def test_a_hold_that_ctrl_c_left_behind_blocks_no_one(monkeypatch):
    shared = Library(SimpleNamespace())
    monkeypatch.setattr(blas, "_libraries", lambda: blas.Libraries([shared], []))

    def interrupted():
        blas.blas_threads(1).__enter__()

    def seen(threads):
        with blas.blas_threads(threads):
            return shared.num_threads

    with ThreadPoolExecutor(1) as worker:
        for later, threads in [(seen, 1), (seen, 2), (lambda threads: worker.submit(seen, threads).result(30), 2)]:
            interrupted()
            assert later(threads) == threads
            assert shared.num_threads == 8


def test_an_inner_hold_keeps_the_outer_count():
    limit = blas.SharedLimit()
    with limit(2), limit(1):
        assert limit.threads == 2


def test_a_hold_covers_scipy_if_that_is_imported_later():
    script = """
import sys, numpy, threadpoolctl
from bigpca._util.blas import blas_threads
with blas_threads(3):
    print("scipy.linalg" in sys.modules)
    import scipy.linalg
    print(all(info["num_threads"] == 3 for info in threadpoolctl.threadpool_info() if info["user_api"] == "blas"))
"""
    assert output_of(script).split() == ["False", "True"]


def test_a_new_hold_gives_way_to_one_that_waits(monkeypatch):
    monkeypatch.setattr(blas, "GIVE_WAY", 120)
    limit, order = blas.SharedLimit(), []

    def take(threads):
        with limit(threads):
            order.append(threads)

    with ThreadPoolExecutor(2) as pool, limit(1):
        pool.submit(take, 2)
        while not limit.waiting:
            time.sleep(0.001)
        wait([pool.submit(take, 1)], 0.05)
        take(1)  # this one is nested
    assert order == [1, 2, 1]
