"""The work that the sampling pass does on one partition."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bigpca._util.arrays import namespace, to_host
from bigpca.backends.base import Context
from bigpca.core.block import Labels
from bigpca.core.projection import Projection
from bigpca.io.base import Partition
from bigpca.kernels.base import Kernel
from bigpca.kernels.choice import for_rows
from bigpca.kernels.projection import projector_for
from bigpca.passes.missing import refuse_missing
from bigpca.passes.runner import blocks_for
from bigpca.plot.sampling.classes import LabelCounts
from bigpca.plot.sampling.density import Density
from bigpca.plot.sampling.labels import Column, arrow
from bigpca.plot.sampling.sample import Rows, Sample, Selection

BATCH_ROWS = 2**16
"""Blocks are joined into batches of this many rows, since choosing among rows has a high fixed cost."""


@dataclass(frozen=True, eq=False)
class TakeSample:
    kernel: Kernel
    scores: Projection
    statistics: tuple[Projection, ...]
    """T-squared and Q, or Q alone if `t2_weights` gives the first from the scores, or neither."""
    t2_weights: np.ndarray | None
    limits: tuple[float, ...]
    labels: tuple[str, ...]
    selection: Selection
    finest: float
    """The smallest side of a cell of the density: a power of two."""
    marks_dropped: bool

    def __call__(self, partition: Partition, context: Context) -> Sample:
        row, total = partition.first_row, self._empty()
        for outputs, labels in self._batches(partition, context):
            total = self.selection.merge([total, self._sample(row, outputs, labels)])
            row += len(outputs[0])
        return total._replace(runs=np.array([[partition.first_row, row - partition.first_row]]))

    def _batches(self, partition: Partition, context: Context) -> Iterator[tuple[list[np.ndarray], Labels | None]]:
        """The scores and each statistic, on the host, with the labels of the same rows."""
        kernel = for_rows(self.kernel, partition.table.schema)
        projectors = [projector_for(kernel, self.scores), *(projector_for(kernel.dense, p) for p in self.statistics)]
        widths = [projection.width for projection in (self.scores, *self.statistics)]
        held: list[list[np.ndarray]] = []
        labels: list[Labels] = []
        block_rows = kernel.projection_rows(*self.scores.affine.matrix.shape)
        for block in blocks_for(kernel, partition, block_rows, context, self.labels):
            outputs = [namespace(block.values).empty((block.n_rows, width)) for width in widths]
            if not all(project(block.values, out) for project, out in zip(projectors, outputs, strict=True)):
                refuse_missing(partition, self.scores.missing != "error", self.scores.absent)
                raise ValueError("The scores are outside the range of float64. Rescale the data.")
            held.append(list(map(to_host, outputs)))
            labels += [block.labels] if self.labels else []
            if len(held) * block.n_rows >= BATCH_ROWS:
                yield _joined(held, labels)
                held, labels = [], []
        if held:
            yield _joined(held, labels)

    def _sample(self, first_row: int, outputs: list[np.ndarray], labels: Labels | None) -> Sample:
        scores, *measured = outputs
        if self.t2_weights is not None:
            measured.insert(0, np.einsum("ij,ij,j->i", scores, scores, self.t2_weights)[:, None])
        rows = Rows(first_row + np.arange(len(scores)), scores, np.hstack(measured or [scores[:, :0]]), {})
        columns = {name: Column.named(labels, name) for name in self.labels}
        if (dropped := np.isnan(scores[:, 0])).any():
            kept = np.flatnonzero(~dropped)
            rows, columns = rows.take(kept), {name: column.take(kept) for name, column in columns.items()}

        plane, classes = rows.plane(), None if self.selection.color is None else columns[self.selection.color]
        density = Density.of(plane, np.full(2, self.finest))
        chosen = self.selection.choose(rows, density.tiles(plane), classes)
        texts = {name: column.take(chosen).texts() for name, column in columns.items()}
        pairs = zip(rows.statistics.T, self.limits, strict=True)
        n_beyond = np.array([np.count_nonzero(values > limit) for values, limit in pairs])
        colors = classes and LabelCounts.of(classes)
        marks = {first_row: np.packbits(dropped)} if self.marks_dropped and dropped.any() else {}
        return Sample(np.empty((0, 2), int), rows.take(chosen)._replace(labels=texts), density, colors, n_beyond, marks)

    def _empty(self) -> Sample:
        rows = Rows(np.arange(0), np.empty((0, self.scores.width)), np.empty((0, len(self.limits))), {})
        return Sample(np.empty((0, 2), int), rows, Density.of(rows.plane(), np.ones(2)), None, np.zeros(0), {})


def _joined(outputs: list[list[np.ndarray]], labels: list[Labels]) -> tuple[list[np.ndarray], Labels | None]:
    arrays = [np.concatenate(parts) for parts in zip(*outputs, strict=True)]
    return arrays, arrow()[0].concat_tables(labels, promote_options="permissive") if labels else None
