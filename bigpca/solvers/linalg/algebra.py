"""Dense algebra that the solvers do on the host, between passes."""

from contextlib import AbstractContextManager

import numpy as np
import scipy.linalg

from bigpca._util.blas import blas_threads
from bigpca._util.machine import usable_cores

THREADED_PRODUCTS = 2**29
"""Fewer get one thread: BLAS's threads spin for a while after their work, which slows a pass that follows."""


def threads_for(products: int) -> AbstractContextManager[None]:
    """One thread or every core, never `n_jobs`: the bits depend on the number."""
    return blas_threads(usable_cores() if products >= THREADED_PRODUCTS else 1)


def orthonormalized(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The QR factors of a tall matrix. Cholesky's method is several times quicker, but only safe near the answer."""
    gram = block.T @ block
    norms = np.sqrt(gram.diagonal())
    if norms.min() > 1e-100 and np.linalg.eigvalsh(gram / norms / norms[:, None])[0] > 0.05:
        triangle = np.linalg.cholesky(gram).T
        return block @ np.linalg.inv(triangle), triangle
    return scipy.linalg.qr(block, mode="economic", check_finite=False)
