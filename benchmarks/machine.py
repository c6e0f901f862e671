"""The machine: what it is, how fast it can go, and what this process is using."""

import ctypes
import hashlib
import sys
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import distributions
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_info

import bigpca
from bigpca._util.machine import usable_cores
from bigpca.kernels.choice import describe
from bigpca.kernels.simd.targets import best_target

NAMED = ("numpy", "scikit-learn", "dask", "faiss", "scanpy", "cupy", "cuml")
"""How the names start of the packages whose versions are recorded."""


def description() -> dict:
    """The BLAS libraries are those that have been loaded, with the kernels that they chose."""
    libraries = [info for info in threadpool_info() if info["user_api"] == "blas"]
    blas = {
        f"{i['internal_api']} {i['version']} ({i.get('architecture')}, {i['num_threads']} threads)" for i in libraries
    }
    versions = {f"{found.name} {found.version}" for found in distributions() if found.name.startswith(NAMED)}
    return {"cores": usable_cores(), "kernel": describe(), "blas": sorted(blas), "versions": sorted(versions)}


def code_digest() -> str:
    """Equal for two commits whose package is the same, whatever became of the manual or the tests."""
    files = sorted(Path(bigpca.__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def limits(tiny: bool) -> dict[str, float]:
    """Bytes read from memory a second, and multiply-adds a second in each type, with every core at work."""
    values, side, cores = np.ones(2**20 if tiny else 2**28, np.float32), 256 if tiny else 3072, usable_cores()
    parts, matrix = np.array_split(values.view(np.uint32), cores), values.reshape(-1, 4096)
    with ThreadPoolExecutor(cores) as pool:
        reads = lambda: list(pool.map(np.max, parts)), lambda: matrix @ matrix[0]
        rates = {"bytes": values.nbytes / min(map(_best_time, reads))}
    for dtype in ("float32", "float64"):
        left, right, out = np.ones((3, side, side), dtype)
        rates[dtype] = side**3 / _best_time(partial(np.matmul, left, right, out=out))
    target = best_target()
    return rates | {"int16": rates["float32"] * (2 if target and target.pair_product else 1)}


def wait_until_idle(step: float = 0.01, longest: float = 0.3) -> None:
    """Idle BLAS threads spin for a moment, and would slow the next side."""
    for _ in range(round(longest / step)):
        used = time.process_time()
        time.sleep(step)
        if time.process_time() - used < step / 10:
            return


def watch_memory() -> Callable[[], float] | None:
    """A function that gives the most MB by which the resident set has grown since now. None outside Linux."""
    if sys.platform != "linux":
        return None
    getattr(ctypes.CDLL(None), "malloc_trim", int)(0)  # or freed pages would be used again unseen
    Path("/proc/self/clear_refs").write_text("5")
    start = peak_MB()
    return lambda: max(0, peak_MB() - start)


def peak_MB() -> float:
    return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def _best_time(call: Callable[[], object]) -> float:
    return min(timeit.repeat(call, number=1, repeat=4))
