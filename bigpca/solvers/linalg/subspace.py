"""A few eigenpairs of a large matrix on a GPU, by Chebyshev-filtered subspace iteration.

It iterates on a block wider than the number wanted, so repeated eigenvalues are all found, and it is made
of a few large matrix products, with few waits for the host.
"""

import math

import numpy as np

from bigpca._util.arrays import Array, namespace, to_host

ROUND_COST = 4
"""Orthonormalising and rotating the block costs about as much as this many products."""
LARGEST_GROWTH = math.log(1e10)
"""A filter that favoured the first eigenvector by more than this would drown the last one wanted."""


def subspace_eigenpairs(
    matrix: Array, trace: float, count: int, tolerance: float, seed: int
) -> tuple[np.ndarray, np.ndarray] | None:
    """As `leading_eigenpairs`, or None as soon as a dense solve looks cheaper or the spectrum too steep."""
    xp, d = namespace(matrix), len(matrix)
    width = (2 * count + 19) // 8 * 8
    budget = 12 * d // width  # the products that a dense solve is worth
    if d < 6 * width:
        return None
    block = matrix @ xp.asarray(np.random.default_rng(seed).random((d, width)) - 0.5) / trace
    longest = 12  # the first estimates of the spectrum are too rough to build a long filter on
    while True:
        block = xp.linalg.qr(block)[0]
        image = matrix @ block / trace
        values, rotation = np.linalg.eigh(to_host(block.T @ image))
        values, rotation = values[::-1], xp.asarray(rotation[:, ::-1].copy())
        if values[count - 1] < 1e-8 * values[0]:
            return None
        block, image = block @ rotation, image @ rotation
        residuals = to_host(xp.linalg.norm((image - block * xp.asarray(values.copy()))[:, :count], axis=0))
        excess = (residuals / np.minimum(tolerance * values[0], 1e-5 * values[:count])).max()
        if excess <= 1:
            return values[:count] * trace, to_host(block[:, :count].T)

        # On [0, cut] the filter stays within [-1, 1]. Above, it grows by a factor of exp(rate) a degree.
        cut = max(values[-1], 1e-3 * values[count - 1])
        first_rate, last_rate = (math.acosh(2 * value / cut - 1) + 1e-9 for value in values[[0, count - 1]])
        needed = math.ceil(math.log(4 * excess) / last_rate)
        safe = max(1, int(LARGEST_GROWTH / max(first_rate - last_rate, 1e-9)))
        hopeful = longest <= 16 and last_rate < 1  # in a crowd of eigenvalues, early rates are about twice the truth
        if needed * (1 + hopeful) + ROUND_COST * (needed // safe) > budget:
            return None
        degree = min(needed, longest, safe)
        block = _filtered(matrix, block, image * trace, cut * trace, degree)
        budget, longest = budget - degree - ROUND_COST, 4 * longest


def _filtered(matrix: Array, block: Array, image: Array, cut: float, degree: int) -> Array:
    """T(2 * matrix / cut - 1) @ block, for the Chebyshev polynomial T. `image` is `matrix @ block`."""
    previous, current = block, image * (2 / cut) - block
    for _ in range(degree - 1):
        following = matrix @ current
        following *= 4 / cut
        following -= 2 * current + previous
        previous, current = current, following
    return current
