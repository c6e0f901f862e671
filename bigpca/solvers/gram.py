"""The gram_eigh solver: the kernels multiply the data's columns as if they were rows, into an n x n matrix.

Its eigenvectors are the scores. One more pass turns them into axes.
"""

from dataclasses import dataclass, replace

import numpy as np

from bigpca._util.arrays import to_host
from bigpca._util.memory import check_memory
from bigpca.backends.base import Context
from bigpca.core.model import Model
from bigpca.core.projection import Affine
from bigpca.io.base import Partition
from bigpca.io.views.transposed import transposed
from bigpca.kernels.base import Kernel
from bigpca.kernels.choice import for_rows
from bigpca.passes.plan import plan_projection
from bigpca.passes.runner import Runner
from bigpca.solvers.covariance import NEIGHBOURS, tolerance_for
from bigpca.solvers.finish import axes_to_keep
from bigpca.solvers.linalg.algebra import orthonormalized, threads_for
from bigpca.solvers.linalg.eigen import RESOLVED, plain_eigenpairs
from bigpca.solvers.linalg.graded import NULL
from bigpca.solvers.plans import gram_bytes, with_room_to_prepare
from bigpca.solvers.remainder import with_remainder
from bigpca.solvers.rotated import ROTATION_NOISE, Prepare, prepared, products, projected, refined
from bigpca.solvers.scaling import SUBTRACTED_FROM_NARROW, Scaling
from bigpca.solvers.standardize import Standardize
from bigpca.solvers.survey import row_weights


def solve(runner: Runner, scaling: Scaling, n_axes: int | None, *, full: bool = False) -> Model:
    """`n_axes` is the number that are expected to be kept, or None for float64 products."""
    if not scaling.varies.any():
        count = axes_to_keep(np.zeros(scaling.most), 0.0, scaling.profile.weight, runner.options)
        return scaling.model(*scaling.completed(np.empty(0), np.empty((0, 0)), count))
    gram = Gram(runner, scaling)
    found = gram.scores(n_axes) if n_axes and scaling.suits_float32 and not full else None
    found = found or gram.scores(None, rotate=full)
    assert found, "float64 products are never too coarse"
    (scores, count), null = found, ROTATION_NOISE if full else NULL
    model = scaling.model(*scaling.completed(*gram.axes(scores, count, null), count))
    return with_remainder(runner, scaling, model, null)


class Gram:
    def __init__(self, runner: Runner, scaling: Scaling) -> None:
        self.runner, self.scaling, self.options = runner, scaling, runner.options
        weights = row_weights(runner, scaling.profile)
        self.columns, self.standardize = transposed(runner.source), Standardize.of(scaling, weights)
        self.rank = min(int(np.count_nonzero(weights)) - self.options.center, scaling.rank)
        self.level = np.sqrt(weights / weights.sum()) * self.options.center
        """Centred columns are orthogonal to this. Projecting it out finishes what centring a sparse one leaves."""

    def scores(self, n_axes: int | None, *, rotate: bool = False) -> tuple[np.ndarray, int] | None:
        """The unit scores of the kept axes that can vary, as columns, and the number of axes kept.

        None if products were too coarse for them.
        """
        self.standardize = replace(self.standardize, narrow=n_axes is not None)
        matrix, moments = products(self.runner, self.columns, self.standardize, n_axes)
        n, rounded = len(matrix), n_axes is not None
        if rounded and not np.isfinite(matrix.diagonal()).all():
            return None
        wanted = min(self.rank, (self.options.n_axes or n) + rounded * NEIGHBOURS)
        with threads_for(4 * n**3):
            matrix -= np.outer(self.level, self.level @ matrix)
            matrix -= np.outer(matrix @ self.level, self.level)
            tolerance = tolerance_for(self.scaling.profile.dtype)
            values, vectors = plain_eigenpairs(matrix, matrix.trace(), wanted, tolerance, self.options.seed)
            kept = self._kept(values)
            solved = min(kept, self.rank)
            if rounded:
                fine = values[solved - 1] >= 1e-3 * values[0]  # for the values' own rounding to float32
                fine &= not self.scaling.leaves_little(
                    values[:solved] * self.standardize.unit**2, SUBTRACTED_FROM_NARROW
                )
                if not (fine and moments.rounding.allows(values, vectors, solved, standardized=False)):
                    return None
            if not rotate and values[solved - 1] >= RESOLVED * values[0] and not self.options.mle:
                return self._levelled(vectors[:solved].T), kept
            basis = self._levelled(np.linalg.eigh(matrix)[1])
        del matrix, moments, vectors
        values, turn = refined(self.runner, self.columns, self.standardize, _linear(basis), wanted)
        kept = self._kept(np.where(values > ROTATION_NOISE * values[0], values, 0))
        with threads_for(n * n * kept):
            return basis @ turn[:kept].T, kept

    def axes(self, scores: np.ndarray, count: int, null: float) -> tuple[np.ndarray, np.ndarray]:
        """The SVD of the columns' products with `scores`, whose values have only the square of the scores' error."""
        runner, scaling, solved = self.runner, self.scaling, scores.shape[1]
        limit = self.options.memory_bytes
        check_memory(gram_bytes(len(scores), len(scaling.varies), count), limit)
        plan = plan_projection(self.columns, solved, "float64", runner.resources)
        plan = with_room_to_prepare(plan, self.columns.schema, rotated=False)
        task = Loadings(plan.kernel, self.standardize, _linear(scores), scaling.varies)
        loadings = runner.gather("Finding axes", task, plan, self.columns)
        if (spare := min(count, len(loadings)) - solved) > 0:  # any directions will do for the axes past the rank
            loadings = np.hstack([loadings, np.random.default_rng(0).standard_normal((len(loadings), spare))])
        with threads_for(loadings.size * count):
            loadings, triangle = orthonormalized(loadings)
            turn, values = np.eye(len(triangle)), np.zeros(len(triangle))
            turn[:solved, :solved], values[:solved] = np.linalg.svd(triangle[:solved, :solved])[:2]
            values, axes = (values * self.standardize.unit) ** 2, turn.T @ loadings.T
        del loadings
        if values[solved - 1] < RESOLVED * values[0]:
            terms = np.einsum("ij,ij,j->i", axes, axes, scaling.diagonal[scaling.varies])
            values[(values < null * terms) | (values < 1e-30 * scaling.diagonal.sum())] = 0
            falling = np.argsort(-values, kind="stable")
            values, axes = values[falling], axes[falling]
        return values, axes

    def _kept(self, values: np.ndarray) -> int:
        every = np.pad(np.maximum(values, 0) * self.standardize.unit**2, (0, self.scaling.most))[: self.scaling.most]
        return axes_to_keep(every, self.scaling.diagonal.sum(), self.scaling.profile.weight, self.options)

    def _levelled(self, vectors: np.ndarray) -> np.ndarray:
        return vectors - np.outer(self.level, self.level @ vectors)


@dataclass(frozen=True, eq=False)
class Loadings:
    kernel: Kernel
    prepare: Prepare
    scores: Affine
    varies: np.ndarray

    def __call__(self, partition: Partition, context: Context) -> list[np.ndarray]:
        kernel, (n, width) = for_rows(self.kernel, partition.table.schema), self.scores.matrix.shape
        project, blocks = (
            kernel.projector(self.scores),
            prepared(kernel, partition, kernel.projection_rows(n, width), self.prepare, context),
        )
        loadings = np.concatenate([to_host(projected(project, block.values, width)) for block in blocks])
        varies = self.varies[partition.first_row :][: len(loadings)]
        return [loadings if varies.all() else loadings[varies]]


def _linear(matrix: np.ndarray) -> Affine:
    zeros = np.zeros(len(matrix))
    return Affine(zeros, zeros, np.ascontiguousarray(matrix))
