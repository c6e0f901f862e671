"""Which GPU kernel gives the arithmetic that a job needs."""

from bigpca.kernels.base import Arithmetic, Kernel, Lanes
from bigpca.kernels.cuda.kernel import CudaKernel

FEWEST_ROUNDED_ROWS = 2**13
"""Rounding errors average out over rows. With fewer than this, the largest eigenvalue would often miss its bound."""


def moments_kernel(arithmetic: Arithmetic, n_rows: int | None, n_features: int) -> Kernel:
    too_few = arithmetic == "rounded" and n_rows is not None and n_rows < FEWEST_ROUNDED_ROWS
    return CudaKernel(arithmetic="float64" if too_few else arithmetic)


def projection_kernel(lanes: Lanes) -> Kernel:
    return CudaKernel(lanes)


def product_kernel(lanes: Lanes) -> Kernel:
    return CudaKernel()
