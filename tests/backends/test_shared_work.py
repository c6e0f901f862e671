"""Work that a task shares with idle threads."""

import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from bigpca._util.threads import share_work


def test_shared_work_is_let_go_while_the_pool_is_busy():
    """Or every block that a task reads would be kept until the task ends."""
    finished, block = threading.Event(), np.zeros(2)
    kept = weakref.ref(block)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(finished.wait)
        share_work(pool, 1, block.__getitem__, 2)
        del block
        is_freed = kept() is None
        finished.set()
    assert is_freed
