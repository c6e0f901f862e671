"""How much memory a call takes, and how much it says that it needs."""

import re
import tracemalloc

import pytest


def peak_bytes(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def stated_need(call):
    """The bytes that `call(memory_limit)` asks for when it is given too few."""
    with pytest.raises(MemoryError, match=r"needs [\d,]+ MB, but memory_limit") as refusal:
        call(1)
    return 10**6 * int(re.search(r"needs ([\d,]+) MB", str(refusal.value))[1].replace(",", ""))
