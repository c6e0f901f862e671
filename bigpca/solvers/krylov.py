"""The krylov solver: each pass multiplies the scatter matrix by a thin block, so no square matrix is formed."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from bigpca.core.model import Model
from bigpca.core.projection import Affine
from bigpca.kernels.base import Lanes
from bigpca.kernels.simd.targets import best_target
from bigpca.passes.plan import Plan
from bigpca.passes.prepared import Impute
from bigpca.passes.runner import Runner, added
from bigpca.passes.scatter_product import Multiply, plan_product
from bigpca.solvers.finish import components_to_keep
from bigpca.solvers.linalg.graded import NULL
from bigpca.solvers.linalg.lanczos import FLOAT32_RANGE, FLOAT64_RANGE, Estimate, estimates
from bigpca.solvers.plans import FEWEST_COMPONENTS, NARROW_WIDTH, is_in_memory, krylov_width, plan_krylov
from bigpca.solvers.problem import Problem
from bigpca.solvers.remainder import with_remainder
from bigpca.solvers.scaling import SUBTRACTED_FROM_FLOAT32, Scaling

MOST_PASSES = 1000
FEWEST_PASSES = 3
"""A random block has a small residual on a flat spectrum, even if one larger eigenvalue has yet to show."""
CLOSE = 5
"""The logarithm of the residuals' excess under which they are looked at after every narrow pass."""
LOCKED_FROM = 1e-4
"""On a steeper spectrum, the eigenvalues above this share are found to every digit and set aside."""


class NotConvergedError(np.linalg.LinAlgError):
    pass


def solve(problem: Problem) -> Model:
    runner, scaling = problem.runner, problem.scaling
    options, total, search = runner.options, scaling.diagonal.sum(), Search(runner, scaling, problem.patience)
    count = options.fixed_components or (min(FEWEST_COMPONENTS, scaling.most) if options.share else scaling.most)
    while True:
        values, components = scaling.completed(*search.eigenpairs(count), count)
        lacking = (options.share or 0) * total - values.sum()
        if lacking < 0 or count == scaling.most or options.share is None or values[-1] == 0:
            kept = components_to_keep(values, total, scaling.profile.weight, options)
            return with_remainder(runner, scaling, scaling.model(values[:kept], components[:kept]), NULL)
        count = int(min(scaling.most, count + max(count, min(lacking / values[-1], scaling.most))))


class Search:
    """Works on the varying columns, with the scatter matrix divided by its largest entry."""

    def __init__(self, runner: Runner, scaling: Scaling, patience: float) -> None:
        self.runner, self.scaling, self.patience = runner, scaling, patience
        self.unit = scaling.diagonal.max() or 1.0
        self.diagonal = scaling.diagonal[scaling.varies] / self.unit
        self.rng, self.guess = np.random.default_rng(runner.options.seed), np.empty((len(self.diagonal), 0))
        self.tolerance = 4e-6 if scaling.profile.dtype == np.float32 else 4e-13

    def eigenpairs(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        d, count = len(self.diagonal), min(count, len(self.diagonal))
        values, vectors = np.empty(0), np.empty((d, 0))
        plan = plan_product(self.runner.source, krylov_width(count), "float32", self.runner.resources)
        if count and self.scaling.suits_float32 and plan.kernel.precision == "float32":
            found, _ = self._iterate("float32", count, values, vectors)
            swamped = self.scaling.leaves_little(found[:count] * self.unit, SUBTRACTED_FROM_FLOAT32)
            if found[count - 1] >= FLOAT32_RANGE * found[0] and not swamped:
                values, vectors = found[:count], self.guess[:, :count]
        while len(values) < count:
            found, settled = self._iterate("float64", count - len(values), values, vectors)
            values, vectors = np.append(values, found[:settled]), np.hstack([vectors, self.guess[:, :settled]])
            self.guess = self.guess[:, settled:]
        values = np.where(values > self._rounding(vectors, values), values, 0)
        falling = np.argsort(-values, kind="stable")
        self.guess = vectors
        return values[falling] * self.unit, vectors.T[falling]

    def _iterate(self, lanes: Lanes, count: int, earlier: np.ndarray, locked: np.ndarray) -> tuple[np.ndarray, int]:
        """The next `count` eigenvalues past `earlier`, and how many are right. Their vectors become the guess."""
        source, width = self.runner.source, min(krylov_width(count), len(locked) - len(earlier))
        plan, blocks = plan_krylov(source, width, lanes, self.runner.resources)
        is_cheap = is_in_memory(source) and self.runner.backend.name == "numpy"
        target = best_target() if lanes == "float32" else None  # only compiled kernels have those lanes
        is_cold = not (self.guess.size or locked.size)
        for block_width in (NARROW_WIDTH, width) if is_cheap and is_cold and count > NARROW_WIDTH else (width,):
            start = (self.rng.random((len(locked), block_width)) - 0.5).astype(lanes)
            start[:, : min(count, self.guess.shape[1])] = self.guess[:, :count]
            shortfalls: list[float] = []
            narrow = plan_product(source, block_width, lanes, self.runner.resources)
            plan = replace(plan, partition_rows=narrow.partition_rows)
            steps = estimates(partial(self._multiply, plan), start, locked, blocks * width, count, target)
            for step, estimate in enumerate(steps, 1):
                passes = step * block_width // width  # as if they had the full width
                if passes == len(shortfalls) and not (estimate.exact or (shortfalls and shortfalls[-1] < CLOSE)):
                    continue
                allowed = self._allowed(estimate, count, earlier, lanes)
                shortfall = math.log(max(1, (estimate.residuals(len(allowed)) / allowed).max()))
                if estimate.exact or (shortfall == 0 and passes >= FEWEST_PASSES):
                    break
                if passes > len(shortfalls):
                    shortfalls.append(shortfall)
                    self._check_progress(shortfalls)
            if estimate.exact or not estimate.may_lack_copies(count, self.tolerance):
                break
        self.guess = estimate.vectors(count).astype(np.float64, copy=False)
        return estimate.values[:count], len(allowed)

    def _allowed(self, estimate: Estimate, count: int, earlier: np.ndarray, lanes: str) -> np.ndarray:
        """The residuals that will do, for as many of the leading pairs as this arithmetic can settle."""
        values = np.maximum(estimate.values[:count], 1e-300)
        largest = earlier[0] if len(earlier) else values[0]
        allowed = np.minimum(self.tolerance * largest, 4e-5 * values)
        if lanes == "float32":
            return np.maximum(allowed, 4e-5 * FLOAT32_RANGE * largest)
        null = self._rounding(estimate.vectors(count), earlier) if len(earlier) else np.zeros(count)
        if values[-1] < FLOAT64_RANGE * values[0] and np.any(values > null):
            allowed = np.full(np.count_nonzero(values >= LOCKED_FROM * values[0]), 1e-14 * values[0])
        return np.maximum(allowed, null[: len(allowed)] / 100)

    def _rounding(self, vectors: np.ndarray, values: np.ndarray) -> np.ndarray:
        """For each direction, the eigenvalue under which it cannot be told from rounding."""
        return NULL * np.einsum("ij,ij,i->j", vectors, vectors, self.diagonal) + 1e-28 * values.max(initial=0)

    def _check_progress(self, shortfalls: list[float]) -> None:
        """`shortfalls` are the logarithms of the factors by which residuals have been too large."""
        self.patience -= 0.5
        remaining = 0.0
        if len(shortfalls) > 3:  # convergence speeds up, so the present rate overstates what is left
            remaining = (
                shortfalls[-1] / max(shortfalls[-2] - shortfalls[-1], (shortfalls[-3] - shortfalls[-1]) / 2, 0.1) / 2
            )
        if self.runner.passes >= MOST_PASSES or remaining > self.patience:
            raise NotConvergedError(
                f"The krylov solver did not converge in {self.runner.passes} passes: a residual is still "
                f"{math.exp(shortfalls[-1]):.2g} times too large. The spectrum is very flat at the last "
                "component. Ask for another number of components, raise memory_limit, or use another svd_solver."
            )

    def _multiply(self, plan: Plan, block: np.ndarray) -> np.ndarray:
        runner, scaling, profile = self.runner, self.scaling, self.scaling.profile
        # Half of the unit goes on each side, and the weight is kept out of it, to suit float32's range.
        factors = np.where(scaling.varies, scaling.factors, 0)[:, None] * math.sqrt(profile.weight / self.unit)
        if scaling.varies.all():
            matrix = block * factors
        else:
            matrix = np.zeros((len(factors), block.shape[1]))
            matrix[scaling.varies] = block * factors[scaling.varies]
        affine = Affine(scaling.mean, scaling.mean_low, matrix)
        task = Multiply(plan.kernel, affine, scaling.off_centre(8), Impute(scaling.imputer))
        image = runner.reduce("Iterating", task, added, plan)
        assert image is not None
        image = image[:-1]
        if plan.kernel.precision != "float64" and not np.isfinite(image).all():
            return self._multiply(plan_krylov(runner.source, block.shape[1], "float64", runner.resources)[0], block)
        runner.kernel, runner.precision = plan.kernel.name, plan.kernel.precision
        image *= factors / profile.weight
        return image if scaling.varies.all() else image[scaling.varies]
