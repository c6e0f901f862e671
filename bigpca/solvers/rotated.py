"""Sums of products about zero, of rows that are first prepared, and perhaps rotated into an earlier pass's axes.

Squaring a matrix loses every eigenvalue under about 1e-16 of the largest. Rotated columns are nearly uncorrelated,
so each product is rounded relative to its own two columns, and the small eigenvalues keep their digits.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from bigpca._util.arrays import Array, namespace
from bigpca.backends.base import Context
from bigpca.core.block import Block
from bigpca.core.moments import Moments, merge
from bigpca.core.projection import Affine
from bigpca.io.base import Partition, Source
from bigpca.kernels.base import Kernel, Spread
from bigpca.kernels.choice import for_rows
from bigpca.passes.plan import plan_moments
from bigpca.passes.runner import Runner, blocks_for
from bigpca.solvers.linalg.algebra import threads_for
from bigpca.solvers.linalg.graded import graded_eigenpairs
from bigpca.solvers.plans import with_room_to_prepare

Prepare: TypeAlias = Callable[[Block, int, Spread], Block]
"""It is given a block, the number of its first row, and threads to share the work with."""

ROTATION_NOISE = 1e-26
"""What rotating can leave along a null direction, as a share of the sums of squares of the columns that it mixes."""


@dataclass(frozen=True, eq=False)
class Products:
    kernel: Kernel
    prepare: Prepare
    rotation: Affine | None

    def __call__(self, partition: Partition, context: Context) -> Moments:
        kernel, width = for_rows(self.kernel, partition.table.schema), partition.table.schema.n_features
        if self.rotation is None:
            blocks = prepared(kernel, partition, kernel.block_rows(width), self.prepare, context)
            return kernel.moments(blocks, width, context.spread, partition.first_row)
        wide, project = kernel.dense, kernel.projector(self.rotation)
        blocks = prepared(kernel, partition, wide.block_rows(width), self.prepare, context)
        width = self.rotation.matrix.shape[1]
        rotated = (Block(projected(project, block.values, width), block.weights) for block in blocks)
        return wide.moments(rotated, width, context.spread, partition.first_row)


def prepared(kernel: Kernel, partition: Partition, rows: int, prepare: Prepare, context: Context) -> Iterator[Block]:
    for number, block in enumerate(blocks_for(kernel, partition, rows, context)):
        yield prepare(block, partition.first_row + number * rows, context.spread)


def projected(project: Callable[[Array, Array], Array], values: Array, width: int) -> Array:
    out = namespace(values).empty((values.shape[0], width), np.float64)
    project(values, out)
    return out


def products(
    runner: Runner, source: Source, prepare: Prepare, n_axes: int | None = None, rotation: Affine | None = None
) -> tuple[np.ndarray, Moments]:
    """`rows.T @ rows` on the host, and the moments that it came from, whose scatter it has taken over."""
    plan = plan_moments(source, n_axes, gpu=runner.backend.gpu, memory_limit=runner.options.memory_bytes, prepared=True)
    plan = with_room_to_prepare(plan, source.schema, rotated=rotation is not None)
    moments = runner.reduce("Multiplying", Products(plan.kernel, prepare, rotation), merge, plan, source)
    assert moments is not None
    moments = moments.to_host()
    runner.kernel, runner.precision = plan.kernel.name, moments.precision
    matrix = moments.scatter
    matrix += np.outer(moments.mean, moments.weight * moments.mean)
    return matrix, moments


def refined(runner: Runner, source: Source, prepare: Prepare, rotation: Affine, count: int) -> tuple[np.ndarray, ...]:
    """The leading eigenvalues of the rotated rows' products, and their vectors as rows."""
    matrix = products(runner, source, prepare, None, rotation)[0]
    np.fill_diagonal(matrix, np.maximum(matrix.diagonal(), max(1e-60 * matrix.diagonal().max(), 1e-300)))
    with threads_for(4 * len(matrix) ** 3):
        return graded_eigenpairs(matrix, count)
