"""NumPy and CuPy have no bfloat16, so it is read as its bits and widened a block at a time."""

import numpy as np

from bigpca._util.arrays import Array


def from_bfloat16(bits: Array) -> Array:
    """A bfloat16 is the upper half of a float32."""
    wide = bits.astype(np.int32)
    wide <<= 16
    return wide.view(np.float32)
