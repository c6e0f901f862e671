"""Which CPU kernel suits a job."""

from typing import Literal

import numpy as np

from bigpca.kernels.base import Kernel
from bigpca.kernels.portable import PortableKernel


def moments_kernel(
    n_rows: int | None, n_features: int, dtype: np.dtype, *, n_axes: int | None, weighted: bool
) -> Kernel:
    """The fastest kernel expected to get `n_axes` axes right. None asks for float64-grade products."""
    return PortableKernel()


def projection_kernel(
    n_rows: int | None, n_features: int, n_outputs: int, dtype: np.dtype, lanes: Literal["float32", "float64"]
) -> Kernel:
    return PortableKernel(lanes)


def describe() -> str:
    return "portable"
