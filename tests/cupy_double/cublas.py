"""cuBLAS by its documented rules: column-major matrices at bare addresses."""

import ctypes

import numpy as np

from tests.cupy_double.arrays import on_device
from tests.cupy_double.streams import get_current_stream

HANDLE = 0xB1A5
TYPES = {1: np.dtype("f8"), 3: np.dtype("i1"), 10: np.dtype("i4")}


def syrk(trans, a, out, beta):
    assert a.flags.c_contiguous and out.flags.c_contiguous and beta == 1
    out += on_device(np.triu)({"T": a.T, "N": a}[trans] @ {"T": a, "N": a.T}[trans])
    return out


def gemm(transa, transb, a, b, out):
    assert transa == transb == "N" and a.dtype == b.dtype == out.dtype
    return on_device(np.matmul)(a, b, out=out)


def gemmStridedBatchedEx(
    handle, transa, transb, m, n, k, alpha, A, Atype, lda, strideA, B, Btype, ldb, strideB, beta, C, Ctype, ldc,
    strideC, batchCount, computeType, algo,
):  # fmt: skip
    get_current_stream().synchronize()
    assert handle == HANDLE and algo == -1 and min(m, n, k, batchCount) > 0 and max(m, n, k, lda, ldb, ldc) < 2**31
    assert (Atype, Btype, Ctype, computeType) in ((3, 3, 10, 72), (1, 1, 1, 70))
    assert matrix(alpha, Ctype, 1, 1, 1) == 1 and matrix(beta, Ctype, 1, 1, 1) == 0
    assert batchCount == 1 or strideC >= (n - 1) * ldc + m, "the results overlap"
    if Atype == 3:  # what tensor cores need
        assert (transa, transb) == (1, 0) and k < 2**17
        assert not any(size % 16 for size in (m, n, k, lda, ldb, ldc, A, B, C, strideA, strideB, strideC))
    for i in range(batchCount):
        a = matrix(A, Atype, k, m, lda, i * strideA).T if transa else matrix(A, Atype, m, k, lda, i * strideA)
        b = matrix(B, Btype, n, k, ldb, i * strideB).T if transb else matrix(B, Btype, k, n, ldb, i * strideB)
        with np.errstate(all="ignore"):
            matrix(C, Ctype, m, n, ldc, i * strideC)[...] = a.astype(float) @ b.astype(float)


def gemmEx(
    handle, transa, transb, m, n, k, alpha, A, Atype, lda, B, Btype, ldb, beta, C, Ctype, ldc, computeType, algo
):
    operands = A, Atype, lda, 0, B, Btype, ldb, 0
    gemmStridedBatchedEx(
        handle, transa, transb, m, n, k, alpha, *operands, beta, C, Ctype, ldc, 0, 1, computeType, algo
    )


def matrix(address, kind, rows, columns, leading, skipped=0):
    assert leading >= rows
    size = TYPES[kind].itemsize
    memory = (ctypes.c_char * (((columns - 1) * leading + rows) * size)).from_address(address + skipped * size)
    return np.ndarray((rows, columns), TYPES[kind], memory, strides=(size, leading * size))
