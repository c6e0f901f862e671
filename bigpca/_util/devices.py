"""Finding CuPy and a GPU, and saying what is wrong when there is none."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

NO_DEVICE = 100  # cudaErrorNoDevice


def require_cupy() -> Any:
    """The `cupy` module, on a machine where it can reach a GPU."""
    try:
        import cupy
    except ImportError as error:
        raise ImportError(
            f"A GPU needs CuPy, which cannot be imported ({error}). In bigpca's folder, run "
            "pip install '.[cuda13]', or '.[cuda12]' if nvidia-smi shows CUDA 12."
        ) from error
    try:
        cupy.cuda.runtime.getDeviceCount()
    except cupy.cuda.runtime.CUDARuntimeError as error:
        if error.status == NO_DEVICE:
            cause = "No GPU is visible. Check nvidia-smi and CUDA_VISIBLE_DEVICES"
        else:
            cause = "The NVIDIA driver is missing, or too old for this CuPy. Install one that suits it"
        raise RuntimeError(f"{cause}, or use backend='numpy'. CUDA says: {error}") from None
    return cupy


@contextmanager
def namespace_on(device: int | None) -> Iterator[Any]:
    """The module that makes arrays on GPU `device`, which is current inside the context. NumPy for None."""
    if device is None:
        yield np
        return
    cupy = require_cupy()
    try:
        with cupy.cuda.Device(device):
            yield cupy
    except cupy.cuda.memory.OutOfMemoryError as error:
        raise MemoryError(
            f"GPU {device} has too little free memory. Free some, keep the data on the host and pass "
            f"backend='cupy' to stream it, or use backend='numpy'. CuPy says: {error}"
        ) from None


def free_device_bytes() -> int:
    """What CuPy can still allocate on the current GPU."""
    cupy = require_cupy()
    pool = cupy.get_default_memory_pool()
    free = cupy.cuda.runtime.memGetInfo()[0] + pool.free_bytes()
    return min(free, pool.get_limit() - pool.used_bytes()) if pool.get_limit() else free


def describe() -> str:
    """This machine's GPUs, or the reason that there is none."""
    try:
        runtime = require_cupy().cuda.runtime
    except ImportError:
        return "none: CuPy is not installed"
    except RuntimeError as error:
        return f"none: {error}"
    found = map(runtime.getDeviceProperties, range(runtime.getDeviceCount()))
    return ", ".join(f"{gpu['name'].decode()} ({gpu['totalGlobalMem'] / 1e9:.0f} GB)" for gpu in found)
