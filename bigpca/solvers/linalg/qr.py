"""An orthonormal basis of a tall matrix."""

import numpy as np
import scipy


def orthonormalized(block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The QR factors of a tall matrix. Cholesky's method is several times quicker, but only safe near the answer."""
    gram = (block.T @ block).astype(np.float64, copy=False)
    norms = np.sqrt(gram.diagonal())
    if (
        norms.min() > np.finfo(block.dtype).tiny ** (1 / 3)
        and np.linalg.eigvalsh(gram / norms / norms[:, None])[0] > 0.05
    ):
        triangle = np.linalg.cholesky(gram).T
        return block @ np.linalg.inv(triangle).astype(block.dtype), triangle
    return scipy.linalg.qr(block, mode="economic", check_finite=False)
