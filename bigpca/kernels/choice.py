"""Which arithmetic and which kernel suit a job. The compiler is imported only for a job that will use it."""

import numpy as np

from bigpca.core.rounding import Coarseness
from bigpca.core.schema import Schema
from bigpca.kernels.banded import BandedKernel
from bigpca.kernels.base import Arithmetic, Kernel, Lanes
from bigpca.kernels.portable import PortableKernel
from bigpca.kernels.simd.targets import best_target

TINY_JOB = 2**28
"""In products. A larger job is worth loading the compiler for, which takes about 40 ms once in a process."""

PRODUCTS_PER_VALUE = 1000
"""Compiled code gains far more on centring a value than on a product, from about 2**18 values."""
LAID_OUT_VALUES = 2**13
"""A compiled projection lays its matrix out in each pass, and this many entries cost what it gains on a tiny job."""

FEWEST_ROUNDED_ON_GPU = 2**13
"""Rounding errors average out over rows. With fewer than this, the largest eigenvalue would often miss its bound."""
FEW_FEATURES = 16
"""Up to this many columns, reading and centring take most of the time, so faster lanes gain little."""

DENSE_FROM = 0.2
"""Sparse rows that are fuller than this are quicker to multiply as dense blocks."""

BLAS_TYPES = (np.dtype(np.float32), np.dtype(np.float64))
WIDEST_PACKED = 2**15
"""A generated projection packs many whole rows at once, which past this width no cache holds."""


def choose_arithmetic(schema: Schema, *, may_round: bool, weighted: bool) -> Arithmetic:
    """The one rule for the CPU and the GPU. A caller that `may_round` checks the result's error terms."""
    if schema.dtype.itemsize == 1 and not weighted:
        return "integer"
    is_short_float = schema.dtype.kind == "f" and schema.dtype.itemsize <= 4
    return "rounded" if may_round and is_short_float and schema.n_features > FEW_FEATURES else "float64"


def moments_kernel(
    n_rows: int | None, schema: Schema, coarsest: Coarseness, *, weighted: bool = False, gpu: bool = False
) -> Kernel:
    """The fastest kernel whose products are no coarser than `coarsest`. A GPU has only one way to round them."""
    arithmetic, d = choose_arithmetic(schema, may_round=coarsest != "float64", weighted=weighted), schema.n_features
    if gpu:
        too_few = arithmetic == "rounded" and n_rows is not None and n_rows < FEWEST_ROUNDED_ON_GPU
        return cuda_kernel(arithmetic="float64" if too_few else arithmetic)
    if arithmetic == "rounded" and n_rows is not None and 4 * n_rows * d * (d + 64) < TINY_JOB:
        arithmetic = "float64"  # checking the rounding takes 0.2 ms, which is more than it would save
    target = None if is_tiny(n_rows, d, d) else best_target()
    if target is None:
        return for_rows(PortableKernel(), schema)
    rounded: Lanes = coarsest if target.pair_product else "float32"
    whole = schema.dtype.kind in "iu" and not weighted and target.pair_product  # a chunk that does not fit gets float64
    lanes: dict[Arithmetic, Lanes] = {
        "float64": "exact16" if whole else "float64",
        "integer": "exact16",
        "rounded": rounded,
    }
    return for_rows(simd_kernel(lanes[arithmetic]), schema)


def projection_kernel(n_rows: int | None, schema: Schema, n_outputs: int, lanes: Lanes, *, gpu: bool = False) -> Kernel:
    if gpu:
        return cuda_kernel(lanes)
    if schema.n_features > WIDEST_PACKED >= n_outputs and not schema.sparse:
        return BandedKernel(lanes)
    if max(schema.n_features, n_outputs) > WIDEST_PACKED:
        return for_rows(PortableKernel(), schema)
    if schema.dtype in BLAS_TYPES and not schema.sparse and is_short(n_rows, schema.n_features, n_outputs):
        return PortableKernel(lanes)
    return for_rows(_thin_kernel(n_rows, schema, n_outputs, lanes), schema)


def product_kernel(n_rows: int | None, schema: Schema, n_outputs: int, lanes: Lanes, *, gpu: bool = False) -> Kernel:
    """For `scatter_product` and `column_stats`. Its `precision` tells whether it has the `lanes` asked for."""
    return cuda_kernel() if gpu else for_rows(_thin_kernel(n_rows, schema, n_outputs, lanes), schema, lanes)


def _thin_kernel(n_rows: int | None, schema: Schema, n_outputs: int, lanes: Lanes) -> Kernel:
    portable = is_tiny(n_rows, schema.n_features, n_outputs) or best_target() is None
    return PortableKernel(lanes) if portable else simd_kernel(lanes)


def for_rows(kernel: Kernel, schema: Schema, lanes: Lanes = "float64") -> Kernel:
    """The job's kernel for these rows. A Dask chunk or an iterator's block need not be stored as the first was."""
    if not schema.sparse or schema.density > DENSE_FROM:
        return kernel.dense
    from bigpca.kernels.sparse import SparseKernel

    tiny = not kernel.dense.compiles and schema.n_features <= WIDEST_PACKED
    lanes = kernel.precision if kernel.takes_sparse and lanes == "float64" else lanes  # a task keeps the job's
    return SparseKernel(lanes, density=schema.density, for_dense=kernel.dense, tiny=tiny)


def describe() -> str:
    """The instruction set that large jobs use on this CPU."""
    target = best_target()
    return target.name if target else PortableKernel().name


def is_tiny(n_rows: int | None, n_features: int, n_outputs: int) -> bool:
    per_row = n_features * n_outputs + PRODUCTS_PER_VALUE * max(n_features, n_outputs)
    return n_rows is not None and n_rows * per_row < TINY_JOB


def is_short(n_rows: int | None, n_features: int, n_outputs: int) -> bool:
    """Whether BLAS projects these rows about as fast as compiled code would. That holds for any tiny job."""
    jobs = 1 + min(n_features * n_outputs / LAID_OUT_VALUES, 32)
    return n_rows is not None and n_rows * PRODUCTS_PER_VALUE * max(n_features, n_outputs) < jobs * TINY_JOB


def simd_kernel(lanes: Lanes) -> Kernel:
    from bigpca.kernels.simd.kernel import SimdKernel

    return SimdKernel(lanes)


def cuda_kernel(lanes: Lanes = "float64", arithmetic: Arithmetic = "float64") -> Kernel:
    from bigpca.kernels.cuda.kernel import CudaKernel

    return CudaKernel(lanes, arithmetic=arithmetic)
