"""The work that a survey does on one partition. Workers need no plotting library for it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bigpca._util.arrays import namespace, to_host
from bigpca.backends.base import Context
from bigpca.core.projection import Projection
from bigpca.io.base import Partition
from bigpca.kernels.base import Kernel
from bigpca.kernels.choice import for_rows
from bigpca.kernels.projection import projector_for
from bigpca.passes.tasks import blocks_for, refuse_missing
from bigpca.plot.sampling.density import Density
from bigpca.plot.sampling.sampling import Lowest, tickets

BATCH_ROWS = 2**16
OUTLIERS = 10


class Tally(NamedTuple):
    """What is kept of some rows. Those that are dropped for their gaps count only in `runs`."""

    runs: np.ndarray
    """(m, 2) The first row and the length of each partition."""
    density: Density
    sample: Lowest
    """Its values are scores."""
    outliers: tuple[Lowest, ...]
    """By T-squared and by reconstruction error, if they were asked for. The values of each are those two."""


def merge(parts: Sequence[Tally]) -> Tally:
    runs, densities, samples, outliers = zip(*parts, strict=True)
    lists = tuple(map(Lowest.merged, zip(*outliers, strict=True)))
    return Tally(np.concatenate(runs), Density.merged(densities), Lowest.merged(samples), lists)


@dataclass(frozen=True, eq=False)
class TakeTally:
    kernel: Kernel
    scores: Projection
    sample_size: int
    finest: float
    """The smallest side of a cell: a power of two."""
    t2_weights: np.ndarray | None
    error: Projection | None
    """It and `t2_weights` are given if outliers are wanted."""

    def __call__(self, partition: Partition, context: Context) -> Tally:
        row, runs = partition.first_row, np.array([[partition.first_row, partition.table.n_rows]])
        total = self._tally(row, np.empty((0, self.scores.width + 1)))
        for batch in self._batches(partition, context):
            tally = self._tally(row, batch)
            total = merge([total, tally]) if len(total.sample.rows) else tally
            row += len(batch)
        return total._replace(runs=runs)

    def _batches(self, partition: Partition, context: Context) -> Iterator[np.ndarray]:
        """Each row's scores and then its error, on the host."""
        kernel, width = for_rows(self.kernel, partition.table.schema), self.scores.width
        project = projector_for(kernel, self.scores)
        measure = self.error and projector_for(kernel.dense, self.error)
        held: list[np.ndarray] = []
        for block in blocks_for(kernel, partition, kernel.projection_rows(*self.scores.affine.matrix.shape), context):
            values = block.values
            xp, n_rows = namespace(values), values.shape[0]
            scores, errors = xp.empty((n_rows, width)), xp.zeros((n_rows, 1))
            if not project(values, scores) or (measure and not measure(values, errors)):
                refuse_missing(partition, self.scores.missing != "error", self.scores.absent)
                raise ValueError("The scores are outside the range of float64. Rescale the data.")
            held.append(np.hstack([to_host(scores), to_host(errors)]))
            if len(held) * n_rows >= BATCH_ROWS:
                yield np.concatenate(held)
                held = []
        if held:
            yield np.concatenate(held)

    def _tally(self, first_row: int, batch: np.ndarray) -> Tally:
        kept = np.flatnonzero(~np.isnan(batch[:, 0]))
        batch = batch if len(kept) == len(batch) else batch[kept]
        rows, scores = first_row + kept, batch[:, :-1]
        keys, plane = tickets(rows), np.zeros((2, len(rows)))
        plane[: scores.shape[1]] = scores[:, :2].T
        outliers: tuple[Lowest, ...] = ()
        if self.t2_weights is not None:
            distances = np.stack([np.einsum("ij,ij,j->i", scores, scores, self.t2_weights), batch[:, -1]], axis=1)
            outliers = tuple(Lowest.of(OUTLIERS, -distance, rows, distances) for distance in distances.T)
        density = Density.of(plane, np.full(2, self.finest), np.ones(len(rows)), keys)
        return Tally(np.empty((0, 2), int), density, Lowest.of(self.sample_size, keys, rows, scores), outliers)
