"""cuBLAS's batched product of each matrix with itself, which CuPy's public functions cannot give.

They have no int8 product, and `@` copies a transposed stack. So this calls CuPy's private binding of cuBLAS.
"""

from typing import Any, NamedTuple

import numpy as np

from bigpca._util.arrays import Array, namespace
from bigpca.kernels.cuda.launch import ceil_div, round_up

PLAIN, TRANSPOSED = 0, 1  # cublasOperation_t
FLOAT64, INT8, INT32 = 1, 3, 10  # cudaDataType
COMPUTE_FLOAT64, COMPUTE_INT32 = 70, 72  # cublasComputeType_t
ANY_ALGORITHM = -1
TILE = 128
"""The side of cuBLAS's usual output tile. A narrower band would save nothing."""


class Tiling(NamedTuple):
    """How a block's product is cut up."""

    run: int
    """The most rows in one of cuBLAS's sums. The runs of a block form a batch, which fills the GPU."""
    band: int
    """The rows of the result that one call gives. Each starts at the diagonal, so most of the lower half is skipped."""

    def batches(self, n_rows: int, unit: int) -> tuple[int, int]:
        """The number of runs, and their common length, which is a multiple of `unit`."""
        count = ceil_div(n_rows, self.run)
        return count, round_up(ceil_div(n_rows, count), unit)


def band_for(side: int, bands: int) -> int:
    return side if side <= 2 * TILE else round_up(ceil_div(side, bands), TILE)


def upper_products(stack: Array, by_column: bool, band: int) -> Array:
    """(batches, side, side): each run's columns times each other, valid from each band's diagonal block rightward.

    `stack` is contiguous: (batches, side, run) if `by_column`, or else (batches, run, side). Tensor cores take int8
    only by column, with every size a multiple of 16.
    """
    cupy = namespace(stack)
    batches, side, run = stack.shape if by_column else (stack.shape[0], *stack.shape[:0:-1])
    is_int8 = stack.dtype == np.int8
    given, made, compute = (INT8, INT32, COMPUTE_INT32) if is_int8 else (FLOAT64, FLOAT64, COMPUTE_FLOAT64)
    out = cupy.empty((batches, side, side), np.int32 if is_int8 else np.float64)
    one, zero = np.ones(1, out.dtype), np.zeros(1, out.dtype)
    # cuBLAS is column-major: it sees each matrix transposed, and its lower triangle is our upper one.
    operations, leading, next_column = ((TRANSPOSED, PLAIN), run, run) if by_column else ((PLAIN, TRANSPOSED), side, 1)
    for start in range(0, side, band):
        operand = stack.data.ptr + start * next_column * stack.itemsize, given, leading, side * run
        result = out.data.ptr + start * (side + 1) * out.itemsize, made, side, side * side
        sizes = side - start, min(band, side - start), run
        scaled = one.ctypes.data, *operand, *operand, zero.ctypes.data
        gemm_batched(cupy.cuda.get_cublas_handle(), *operations, *sizes, *scaled, *result, batches, compute)
    return out


def gemm_batched(*args: Any) -> None:
    """The binding sets the current stream. CuPy leaves its handles reading alpha and beta from the host."""
    from cupy_backends.cuda.libs import cublas

    cublas.gemmStridedBatchedEx(*args, ANY_ALGORITHM)
