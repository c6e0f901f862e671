"""Some columns of a block."""

import numpy as np

from bigpca._util.arrays import Array, is_sparse, namespace
from bigpca.kernels.simd.targets import best_target

NATIVE_ENTRIES = range(2**17, 2**31)
"""A smaller block is likely to be the whole job, which would not repay compiling."""


def columns_of(values: Array, kept: np.ndarray) -> Array:
    """A copy of distinct columns, from dense or CSR rows."""
    if is_sparse(values) and len(values.data) in NATIVE_ENTRIES and (target := best_target()):
        from bigpca.kernels.simd.sparse_columns import kept_columns

        return kept_columns(target, values, kept)
    return values[:, namespace(values).asarray(kept)]
