"""The cores and the memory that this process may use, within any limit of its container or batch job."""

from functools import cache


@cache
def usable_cores() -> int:
    from joblib import cpu_count

    return cpu_count()


def thread_count(n_jobs: int | None) -> int:
    """None and -1 mean every core, and -2 all but one, as in scikit-learn."""
    n_jobs = -1 if n_jobs is None else int(n_jobs)
    return n_jobs if n_jobs > 0 else max(1, usable_cores() + 1 + n_jobs)


def usable_memory() -> int:
    """In bytes. The import is slow, so ask only for a job that is large."""
    from distributed.system import MEMORY_LIMIT

    return MEMORY_LIMIT
