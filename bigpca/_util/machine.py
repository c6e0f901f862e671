"""The cores and the memory that this process may use, within any limit of its container or batch job."""

from functools import cache


@cache
def usable_cores() -> int:
    from joblib import cpu_count

    return cpu_count()


def usable_memory() -> int:
    """In bytes. The import is slow, so ask only for a job that is large."""
    from distributed.system import MEMORY_LIMIT

    return MEMORY_LIMIT
