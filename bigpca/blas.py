"""BLAS's thread count, which belongs to the whole process and changes the bits of a result."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController


class SharedLimit:
    """Callers that want the same count share it, others wait, and the last to leave restores the original."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.changed = threading.Condition()
        self.threads = self.holders = 0
        self.limiter: Any = None

    @contextmanager
    def __call__(self, threads: int) -> Iterator[None]:
        with self.changed:
            self.changed.wait_for(lambda: not self.holders or self.threads == threads)
            if not self.holders:
                self.limiter, self.threads = _controller().limit(limits=threads), threads
            self.holders += 1
        try:
            yield
        finally:
            with self.changed:
                self.holders -= 1
                if not self.holders:
                    self.limiter.restore_original_limits()
                    self.changed.notify_all()


@cache
def _controller() -> Any:
    import scipy.linalg  # noqa: F401  # it loads a BLAS of its own, and only loaded ones are found

    return ThreadpoolController().select(user_api="blas")


blas_threads = SharedLimit()
"""`with blas_threads(n):` runs its body with n BLAS threads. Never run a user's code inside it."""

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=blas_threads.reset)
