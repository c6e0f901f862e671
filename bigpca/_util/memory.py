"""Refusing a job that cannot fit in memory."""

from bigpca._util.machine import usable_memory

DEFAULT_MEMORY = 2**31
"""With no `memory_limit`, no more tasks run at once than fit in this. Idle threads help those that run."""


def check_limit(needed: float, memory_limit: int | None, subject: str = "This job") -> None:
    if memory_limit is not None and needed > memory_limit:
        raise MemoryError(f"{subject} needs {in_megabytes(needed)}, but memory_limit is {memory_limit / 1e6:,g} MB.")


def check_memory(needed: int, memory_limit: int | None) -> None:
    """Check the host's memory as well as the limit."""
    check_limit(needed, memory_limit)
    if needed > DEFAULT_MEMORY and needed > (usable := usable_memory()):
        raise MemoryError(
            f"This job needs {in_megabytes(needed)}, but this process may use {in_megabytes(usable)}. Memory grows "
            "with the square of the number of features, unless svd_solver is 'auto' and there are few components or "
            "few rows."
        )


def in_megabytes(size: float) -> str:
    return f"{-(-size // 10**6):,.0f} MB"
