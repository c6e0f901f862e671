"""BLAS's thread count, which usually belongs to the whole process and changes the bits of a result."""

import os
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import NamedTuple

from threadpoolctl import LibController, OpenBLASController, ThreadpoolController

from bigpca._util.machine import usable_cores

THREADED_PRODUCTS = 2**29
"""Fewer get one thread: BLAS's threads spin for a while after their work, which slows a pass that follows."""
_disown = getattr(OpenBLASController, "clear_controlling_thread", lambda force: None)
"""threadpoolctl 3.8 silently ignores every thread but the first to have set OpenBLAS's count, until this is called."""


class Libraries(NamedTuple):
    process_wide: list[LibController]
    per_thread: list[LibController]
    """Builds on OpenMP, where each thread has a count of its own."""


class SharedLimit:
    """Callers that want the same count share it, others wait, and the last to leave restores the original."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock = threading.RLock()
        self.changed = threading.Condition(self.lock)
        self.threads = self.holders = 0
        self.originals: list[int] = []

    @contextmanager
    def __call__(self, threads: int) -> Iterator[None]:
        with self.lock:
            while self.holders and self.threads != threads:
                self.changed.wait()
            process_wide, per_thread = _libraries()
            if not self.holders:
                self.originals, self.threads = _exchange(process_wide, [threads] * len(process_wide)), threads
            own = _exchange(per_thread, [threads] * len(per_thread))
            self.holders += 1
        try:
            yield
        finally:
            with self.lock:
                self.holders -= 1
                _exchange(per_thread, own)
                if not self.holders:
                    _exchange(process_wide, self.originals)
                    self.changed.notify_all()


def _exchange(libraries: Sequence[LibController], counts: list[int]) -> list[int]:
    """Set each library's count, and return those that they had."""
    if not libraries:
        return []
    before = [library.get_num_threads() for library in libraries]
    if before != counts:
        _disown(force=True)
        for library, count in zip(libraries, counts, strict=True):
            library.set_num_threads(count)
        _disown(force=True)
    return before


@cache
def _libraries() -> Libraries:
    import scipy.linalg  # noqa: F401  # it loads a BLAS of its own, and only loaded ones are found

    found = Libraries([], [])
    for library in ThreadpoolController().select(user_api="blas").lib_controllers:
        (found.process_wide if _is_process_wide(library) else found.per_thread).append(library)
    return found


def _is_process_wide(library: LibController) -> bool:
    if library.internal_api == "openblas" and library.threading_layer != "openmp":
        return True
    with ThreadPoolExecutor(1) as other_thread:
        seen = other_thread.submit(library.get_num_threads).result()
        before = _exchange([library], [2 if seen == 1 else 1])
        changed = other_thread.submit(library.get_num_threads).result() != seen
    _exchange([library], before)
    return changed


blas_threads = SharedLimit()
"""`with blas_threads(n):` runs its body with n BLAS threads. Never run a user's code inside it."""

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=blas_threads.reset)


def threads_for(products: int) -> AbstractContextManager[None]:
    """One thread or every core, never `n_jobs`: the bits depend on the number."""
    return blas_threads(usable_cores() if products >= THREADED_PRODUCTS else 1)
