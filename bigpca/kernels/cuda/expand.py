"""Sparse rows made dense on the device. See expand.cu."""

from bigpca._util.arrays import Array
from bigpca.kernels.cuda.launch import Program

WARP = 32


def expand(values: Array, columns: Array, starts: Array, out: Array) -> None:
    """Fill the C-ordered `out` from CSR arrays that have int32 indices and no repeated entry."""
    out[...] = 0
    Program("expand.cu", out.dtype).launch("expand", WARP * len(out), values, columns, starts, *out.shape, out)
