"""Which GPU kernel gives the arithmetic that a job needs."""

from bigpca.kernels.base import Arithmetic, Kernel, Lanes
from bigpca.kernels.cuda.kernel import CudaKernel


def moments_kernel(arithmetic: Arithmetic, n_rows: int | None, n_features: int) -> Kernel:
    return CudaKernel()


def projection_kernel(lanes: Lanes) -> Kernel:
    return CudaKernel(lanes)


def product_kernel(lanes: Lanes) -> Kernel:
    return CudaKernel()
