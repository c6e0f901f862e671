"""Control limits for Hotelling's T-squared and for Q, the reconstruction error, of rows like the fitted ones."""

from typing import NamedTuple

import numpy as np

from bigpca.core.model import Model


class Limits(NamedTuple):
    t2: float
    q: float


def control_limits(model: Model, level: float, n_components: int | None = None) -> Limits:
    """The values that a share `level` of Gaussian rows stay under, judged on the first `n_components`."""
    from scipy.special import chdtri, fdtri

    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.99, but is {level!r}.")
    kept, others = np.split(model.variances, [n_components or len(model.variances)])
    n, k = model.weight, np.count_nonzero(kept)
    t2 = 0.0 if k == 0 else np.inf if k >= n else k * (n * n - 1) / (n * (n - k)) * fdtri(k, n - k, level)
    unsolved = max(0, min(model.count, int(np.count_nonzero(model.column_variances))) - len(model.variances))
    total, squares = (np.sum(others**power) + unsolved * model.noise_variance**power for power in (1, 2))
    q = squares / total * chdtri(total**2 / squares, 1 - level) if squares else 0.0  # Box's approximation
    return Limits(float(t2), float(q))
