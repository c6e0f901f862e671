"""Which CPU kernel suits a job. The compiler is imported only for a job that will use it."""

from typing import Literal

import numpy as np

from bigpca.kernels.base import Kernel
from bigpca.kernels.portable import PortableKernel
from bigpca.kernels.simd.recipe import Lanes
from bigpca.kernels.simd.targets import best_target
from bigpca.sources.base import Schema

TINY_JOB = 2**29
"""In products. A larger job is worth compiling for, which takes about 0.1 s once in a process."""

PRODUCTS_PER_VALUE = 1000
"""Compiled code gains far more on centring a value than on a product: from 2**19 values it takes half the time."""

ROWS_FOR_INT16 = 2**15
"""Rounding errors average out over rows. With fewer than this, the largest eigenvalue may miss its bound."""

NARROW = 16
"""Up to this many columns, reading and centring take most of the time, so narrow lanes gain little."""

DENSE_FROM = 0.2
"""Sparse rows that are fuller than this are quicker to multiply as dense blocks."""

WIDEST_PACKED = 2**15
"""A generated projection packs many whole rows at once, which past this width no cache holds."""


def moments_kernel(
    n_rows: int | None, n_features: int, dtype: np.dtype, *, n_axes: int | None, weighted: bool
) -> Kernel:
    """The fastest kernel expected to get `n_axes` axes right. None asks for float64-grade products."""
    target = None if is_tiny(n_rows, n_features, n_features) else best_target()
    if target is None:
        return PortableKernel()
    if dtype.itemsize == 1 and not weighted:
        return simd_kernel("exact16")
    may_round = dtype.kind == "f" and dtype.itemsize <= 4 and n_features > NARROW
    if not may_round or n_rows is None or n_axes is None or n_axes > n_features // 2:
        return simd_kernel("float64")
    rows_needed = ROWS_FOR_INT16 * (4 if weighted else 1)  # uneven weights leave fewer rows that count
    return simd_kernel("int16" if target.pair_product and n_rows >= rows_needed else "float32")


def projection_kernel(
    n_rows: int | None, n_features: int, n_outputs: int, dtype: np.dtype, lanes: Literal["float32", "float64"]
) -> Kernel:
    if max(n_features, n_outputs) > WIDEST_PACKED:
        return PortableKernel()
    if is_tiny(n_rows, n_features, n_outputs) or best_target() is None:
        return PortableKernel(lanes)
    return simd_kernel(lanes)


def thin_kernel(n_rows: int | None, n_features: int, n_outputs: int) -> Kernel:
    """For the passes that do not form a square matrix. It only says whether they should compile."""
    return (
        PortableKernel() if is_tiny(n_rows, n_features, n_outputs) or best_target() is None else simd_kernel("float64")
    )


def dense_kernel(kernel: Kernel) -> Kernel:
    return getattr(kernel, "dense", kernel)


def suited(kernel: Kernel, schema: Schema) -> Kernel:
    """The job's kernel for these rows. A Dask chunk or an iterator's block need not be stored as the first was."""
    kernel = dense_kernel(kernel)
    if not schema.sparse or schema.density > DENSE_FROM:
        return kernel
    from bigpca.kernels.sparse import SparseKernel

    tiny = isinstance(kernel, PortableKernel) and schema.n_features <= WIDEST_PACKED
    return SparseKernel(density=schema.density, dense=kernel, tiny=tiny)


def describe() -> str:
    """The instruction set that large jobs use on this CPU."""
    target = best_target()
    return target.name if target else PortableKernel().name


def is_tiny(n_rows: int | None, n_features: int, n_outputs: int) -> bool:
    per_row = n_features * n_outputs + PRODUCTS_PER_VALUE * max(n_features, n_outputs)
    return n_rows is not None and n_rows * per_row < TINY_JOB


def simd_kernel(lanes: Lanes) -> Kernel:
    from bigpca.kernels.simd.kernel import SimdKernel

    return SimdKernel(lanes)
