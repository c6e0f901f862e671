"""Control limits for Hotelling's T-squared and for Q, the reconstruction error, of new rows like the fitted ones."""

from numbers import Real
from typing import NamedTuple

import numpy as np

from bigpca._util.blas import threads_for
from bigpca.core.model import Model
from bigpca.core.summary import Summary

ROUNDING = {"float32": 1e-11, "float64": 1e-13}
"""As a share of the total variance: Q's limit if the components leave nothing, so that rounding raises no alarm."""


class Limits(NamedTuple):
    """A row raises an alarm if its `hotelling_t2` is above `t2`, or its `reconstruction_error` is above `q`."""

    t2: float
    q: float


def control_limits(
    model: Model, level: float, n_components: int | None = None, summary: Summary | None = None
) -> Limits:
    """The values that a share `level` of new Gaussian rows stay under, judged on the first `n_components`.

    Unless it `knows_residuals`, directions that were not solved for are taken to have equal variances.
    """
    from scipy.special import fdtri

    check_level(level)
    model = model.principal
    kept, others = np.split(model.variances, [n_components or len(model.variances)])
    n, k = model.weight, int(np.count_nonzero(kept))
    t2 = 0.0 if k == 0 else np.inf if k >= n else k * (n * n - 1) / (n * (n - k)) * fdtri(k, n - k, level)
    rest = model.unsolved_variance
    if not (total := rest + others.sum()):
        return Limits(float(t2), float(ROUNDING[model.dtype.name] * model.column_variances.sum()))
    powers = np.array([np.sum((others / total) ** power) for power in (2, 3)])
    if rest:
        powers += _unsolved_powers(model, summary) * (rest / total) ** np.array([2, 3])
    return Limits(float(t2), float(total * _q_limit(powers[0], powers[1], n, k, level)))


def check_level(level: float) -> None:
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise ValueError(f"level must be between 0 and 1, such as 0.99, but is {level!r:.40}.")


def knows_residuals(model: Model, summary: Summary | None) -> bool:
    """Whether `control_limits` has no need to assume how the variance that the components leave is spread."""
    return summary is not None or model.residual_powers is not None or not model.unsolved_variance


def _unsolved_powers(model: Model, summary: Summary | None) -> np.ndarray:
    """The sums of the squares and of the cubes of the other eigenvalues, once they are scaled to sum to 1."""
    if model.residual_powers:
        return np.array(model.residual_powers)
    if summary is None:
        return (model.noise_variance / model.unsolved_variance) ** np.array([1, 2])
    scatter, components = summary.to_host().scatter, model.components
    with threads_for(len(scatter) ** 3):
        matrix = scatter / (model.weight - 1) + np.outer(model.fill, model.fill * (model.weight / (model.weight - 1)))
        matrix *= model.factors
        matrix *= model.factors[:, None]
        matrix -= matrix @ components.T @ components  # from both sides, so that a loud feature's rounding goes too
        matrix -= components.T @ (components @ matrix)
        matrix /= np.trace(matrix)
        return np.array([np.vdot(matrix, matrix), np.vdot(matrix @ matrix.T, matrix)])


def _q_limit(squares: float, cubes: float, n: float, k: int, level: float) -> float:
    """From the power sums of the fitted rows' residual eigenvalues, whose own sum is 1.

    Q is a weighted sum of chi-squares, and is taken to be the shifted, scaled chi-square with the same three moments
    (Pearson). Unlike Jackson and Mudholkar's normal approximation, that holds when a few weights dominate.
    """
    from scipy.special import fdtri

    freedom = n - 1 - k
    if freedom <= 2:
        return np.inf
    # A sample's eigenvalues spread more widely than the population's. These are unbiased for a Wishart matrix.
    shrink = freedom**2 / ((freedom - 1) * (freedom + 2))
    cubes = shrink * freedom**2 / ((freedom - 2) * (freedom + 4)) * (cubes - 3 * squares / freedom + 2 / freedom**2)
    squares = max(shrink * (squares - 1 / freedom), 0.0)
    # New rows lie further from the components than those that they were fitted to, by an amount that varies itself.
    growth = (1 + 1 / n) * (n - 1) * (n - 2) / (freedom * (freedom - 1))
    squares += (k + 1) / freedom**2
    cubes = min(max(cubes, squares**2), squares**1.5)
    chi_freedom = squares**3 / cubes**2
    ratio = fdtri(chi_freedom, chi_freedom * freedom, level)  # F and not chi-square, since the scale is an estimate
    return growth * (1 + squares**2 / cubes * (ratio - 1))
