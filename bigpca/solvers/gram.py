"""The gram_eigh solver: the kernels multiply the data's columns as if they were rows, into an n x n matrix.

Its eigenvectors are the scores. One more pass turns them into components.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from bigpca._util.arrays import Array, device_of, namespace, to_host
from bigpca._util.blas import blas_threads, threads_for
from bigpca._util.devices import namespace_on
from bigpca._util.memory import check_memory
from bigpca.core.error_check import TooCoarseError, check_eigenpairs
from bigpca.core.model import Model
from bigpca.core.moments import Moments
from bigpca.core.projection import Affine
from bigpca.core.rounding import Coarseness
from bigpca.io.transposing import transposed
from bigpca.kernels.imputer import Imputer
from bigpca.kernels.portable import bands
from bigpca.passes.forecast import by_shape
from bigpca.passes.plan import plan_projection
from bigpca.passes.prepared import Impute, PreparedProjection, prepared_moments, with_room_to_prepare
from bigpca.passes.profile import row_weights
from bigpca.passes.repair import precise_enough
from bigpca.solvers.choice import expected_components
from bigpca.solvers.covariance import NEIGHBOURS, tolerance_for
from bigpca.solvers.finish import components_to_keep
from bigpca.solvers.linalg.eigen import RESOLVED, plain_eigenpairs
from bigpca.solvers.linalg.graded import NULL
from bigpca.solvers.linalg.qr import orthonormalized
from bigpca.solvers.plans import gram_bytes
from bigpca.solvers.problem import Problem
from bigpca.solvers.remainder import with_remainder
from bigpca.solvers.residuals import residual_powers
from bigpca.solvers.rotated import ROTATION_NOISE, refined
from bigpca.solvers.scaling import SUBTRACTED_FROM_FLOAT32
from bigpca.solvers.standardize import Standardize


def solve(problem: Problem) -> Model:
    return Gram(problem).model(rotate=False)


class Gram:
    def __init__(self, problem: Problem) -> None:
        self.runner, self.scaling, self.options = problem.runner, problem.scaling, problem.runner.options
        self.weights = row_weights(self.runner, self.scaling.profile, self.scaling.imputer)
        self.columns = transposed(self.runner.source)
        self.rank = min(int(np.count_nonzero(self.weights)) - self.options.center, self.scaling.rank)
        self.level = np.sqrt(self.weights / self.weights.sum()) * self.options.center
        """Centred columns are orthogonal to this. Projecting it out finishes what centring a sparse one leaves."""
        self.residual_powers: tuple[float, float] | None = None
        self.is_steep = False

    def model(self, *, rotate: bool) -> Model:
        """With `rotate`, one more pass resolves the eigenvalues that squaring would lose."""
        scaling, options, n = self.scaling, self.options, len(self.weights)
        if not scaling.varies.any():
            count = components_to_keep(np.zeros(scaling.most), 0.0, scaling.profile.weight, options)
            return scaling.model(*scaling.completed(np.empty(0), np.empty((0, 0)), count))
        self.standardize = Standardize.of(scaling, self.weights)
        few = not (rotate or options.mle) and expected_components(n, len(scaling.varies), options) <= n // 2
        coarsest = by_shape(self.columns) if few and scaling.suits_float32 else "float64"
        use = partial(self._scores, rotate=rotate)
        scores, count = precise_enough(self.runner, self.columns, coarsest, self._read, lambda _: self.standardize, use)
        null = ROTATION_NOISE if rotate else NULL
        model = scaling.model(*scaling.completed(*self._components(scores, count, null), count))
        return with_remainder(self.runner, scaling, replace(model, residual_powers=self.residual_powers), null)

    def _read(self, coarsest: Coarseness) -> Moments:
        """Bytes that need only centring are multiplied exactly as they are, and centred afterwards."""
        if (
            self.columns.schema.dtype.itemsize == 1
            and self.standardize.only_centres
            and not self.scaling.off_centre(8).any()
        ):
            return prepared_moments(self.runner, self.columns, None, "float64")
        standardize = replace(self.standardize, in_float32=coarsest != "float64")
        moments = prepared_moments(self.runner, self.columns, standardize, coarsest)
        only_values_rounded = standardize.in_float32 and moments.precision == "float64"
        return replace(moments, precision="float32") if only_values_rounded else moments

    def _scores(self, moments: Moments, *, rotate: bool) -> tuple[np.ndarray, int]:
        """The unit scores of the kept components that can vary, as columns, and the number of components kept."""
        n, rounded = len(self.weights), moments.precision != "float64"
        wanted = min(self.rank, (self.options.fixed_components or n) + rounded * NEIGHBOURS)
        with namespace_on(device_of(moments.scatter)), _gram_matrix(moments, self.level) as matrix:
            diagonal, tolerance = to_host(matrix.diagonal()).copy(), tolerance_for(self.scaling.profile.dtype)
            seed, terms = self.options.seed, len(self.scaling.varies)
            values, vectors = plain_eigenpairs(matrix, diagonal.sum(), wanted, tolerance, seed, terms)
            kept = self._kept(values)
            solved = min(kept, self.rank)
            with blas_threads(1):
                if rounded:
                    swamped = self.scaling.leaves_little(
                        values[:solved] * self.standardize.unit**2, SUBTRACTED_FROM_FLOAT32
                    )
                    if swamped or values[solved - 1] < 1e-3 * values[0]:  # for the values' own rounding to float32
                        raise TooCoarseError
                    check_eigenpairs(moments.rounding.to_host(), values, vectors, solved, np.ones(n), diagonal)
                if not rotate and values[solved - 1] >= RESOLVED * values[0] and not self.options.mle:
                    if solved < self.rank:
                        known = np.vstack([vectors[:solved], *[self.level] * int(self.options.center)])
                        self.residual_powers = residual_powers(matrix, values[:solved], known)
                    return self._levelled(vectors[:solved].T), kept
        with threads_for(4 * n**3):
            basis = self._levelled(np.linalg.eigh(to_host(matrix))[1])
        del vectors
        self.is_steep = True
        values, turn = refined(self.runner, self.columns, self.standardize, _linear(basis), wanted)
        kept = self._kept(np.where(values > ROTATION_NOISE * values[0], values, 0))
        with threads_for(n * n * kept):
            return basis @ turn[:kept].T, kept

    def _components(self, scores: np.ndarray, count: int, null: float) -> tuple[np.ndarray, np.ndarray]:
        """The SVD of the columns' products with `scores`, whose values have only the square of the scores' error."""
        scaling, solved = self.scaling, scores.shape[1]
        limit = self.options.memory_bytes
        check_memory(gram_bytes(len(scores), len(scaling.varies), count), limit)
        loadings = self._loadings(scores)
        if (spare := min(count, len(loadings)) - solved) > 0:  # any directions will do for the components past the rank
            loadings = np.hstack([loadings, np.random.default_rng(0).standard_normal((len(loadings), spare))])
        with threads_for(loadings.size * count):
            loadings, triangle = orthonormalized(loadings)
            turn, values = np.eye(len(triangle)), np.zeros(len(triangle))
            turn[:solved, :solved], values[:solved] = np.linalg.svd(triangle[:solved, :solved])[:2]
            values, components = (values * self.standardize.unit) ** 2, turn.T @ loadings.T
        del loadings
        if values[solved - 1] < RESOLVED * values[0]:
            terms = np.einsum("ij,ij,j->i", components, components, scaling.diagonal[scaling.varies])
            values[(values < null * terms) | (values < 1e-30 * scaling.diagonal.sum())] = 0
            falling = np.argsort(-values, kind="stable")
            values, components = values[falling], components[falling]
        return values, components

    def _loadings(self, scores: np.ndarray) -> np.ndarray:
        """The scores are orthogonal to the means. So unless those would cost digits, columns are read as they are."""
        runner, scaling, standardize = self.runner, self.scaling, self.standardize
        plan = plan_projection(self.columns, scores.shape[1], "float64", runner.resources)
        plan = with_room_to_prepare(plan, self.columns.schema, rotated=False)
        off_centre = scaling.off_centre(1000 if scaling.profile.dtype == np.float32 else 8)
        if self.is_steep or standardize.fill is not None or off_centre[scaling.varies].any():
            task = PreparedProjection(plan.kernel, standardize, _linear(scores), scaling.varies)
            return runner.gather("Finding components", task, plan, self.columns)
        weighted = _linear(scores * np.sqrt(self.weights)[:, None])
        task = PreparedProjection(plan.kernel, Impute(Imputer()), weighted, scaling.varies)
        loadings = runner.gather("Finding components", task, plan, self.columns)
        if standardize.factors is not None:
            loadings *= standardize.factors[scaling.varies, None]
        return loadings

    def _kept(self, values: np.ndarray) -> int:
        every = np.pad(np.maximum(values, 0) * self.standardize.unit**2, (0, self.scaling.most))[: self.scaling.most]
        return components_to_keep(every, self.scaling.diagonal.sum(), self.scaling.profile.weight, self.options)

    def _levelled(self, vectors: np.ndarray) -> np.ndarray:
        return vectors - np.outer(self.level, self.level @ vectors)


@contextmanager
def _gram_matrix(moments: Moments, level: Array) -> Iterator[Array]:
    """The products about zero, with `level` projected out of both sides. One thin product makes all three changes.

    It takes the place of the moments' own matrix, which is put back if it has to be repaired.
    """
    if moments.precision != "float64" and not moments.is_finite():
        raise TooCoarseError
    xp, matrix, mean, total = namespace(moments.mean), moments.scatter, moments.mean, moments.weight * moments.mean
    level = xp.asarray(level)

    def change(sign: int) -> None:
        for band in bands(len(matrix)):
            matrix[band] += xp.stack([mean[band], level[band], along[band]], axis=1) @ (sign * right)

    with blas_threads(1):
        along = matrix @ level + total * (mean @ level)
        along -= level * (level @ along) / 2
        right = xp.stack([total, -along, -level])
        change(1)
    try:
        yield matrix
    except TooCoarseError:
        with blas_threads(1):
            change(-1)
        raise


def _linear(matrix: np.ndarray) -> Affine:
    zeros = np.zeros(len(matrix))
    return Affine(zeros, zeros, np.ascontiguousarray(matrix))
