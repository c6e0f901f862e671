"""Fills all of a pass's output columns from one block, while it is in the cache."""

from dataclasses import replace

import numpy as np

from bigpca._util.arrays import Array, namespace, to_host
from bigpca.core.outputs import Outputs, Statistic
from bigpca.core.projection import Projection
from bigpca.kernels.base import Kernel, Projector
from bigpca.kernels.distances import spans
from bigpca.kernels.projection import projector_for


def outputs_for(kernel: Kernel, outputs: Outputs) -> Projector:
    project = _finishing(kernel, outputs.projection)
    if not (outputs.unit_length or outputs.rebuilding or outputs.statistics):
        return project
    rebuild = outputs.rebuilding and _finishing(kernel.dense, outputs.rebuilding)
    add_statistics = _Statistics(kernel.dense, outputs.statistics)

    @np.errstate(over="ignore", invalid="ignore")
    def fill(values: Array, out: Array) -> Array:
        xp, n_rows, n_values = namespace(out), len(out), outputs.n_values
        first = xp.empty((n_rows, n_values), out.dtype) if outputs.statistics else out
        scores = xp.empty((n_rows, outputs.projection.width), out.dtype) if rebuild else first
        finite = project(values, scores)
        if outputs.statistics:
            finite = add_statistics(values, scores, out[:, n_values:]) & finite
        if rebuild:
            finite = rebuild(scores, first) & finite
        if outputs.unit_length:
            lengths = xp.sqrt(_squares(scores, np.ones(n_values)))
            scores /= xp.where(lengths > 0, lengths, 1.0).astype(scores.dtype)[:, None]
            finite = ~xp.isinf(lengths).any() & finite
        if first is not out:
            out[:, :n_values] = first
        return finite

    return fill


class _Statistics:
    """One that is asked for both as a number and by its features is measured once."""

    def __init__(self, kernel: Kernel, statistics: tuple[Statistic, ...]) -> None:
        self.kernel, self.statistics = kernel, statistics
        self.weights = {each.projection: each.score_weights for each in statistics if each.score_weights is not None}
        measured = {each.projection for each in statistics} - self.weights.keys()
        self.measures = {projection: projector_for(kernel, projection) for projection in measured}
        self.splits = {
            each.name: projector_for(kernel, replace(each.projection, by_feature=True))
            for each in statistics
            if each.limit is not None
        }

    def __call__(self, values: Array, scores: Array, out: Array) -> Array:
        xp, finite, column = namespace(out), True, 0
        measured = {projection: _squares(scores, weights) for projection, weights in self.weights.items()}
        for projection, measure in self.measures.items():
            measured[projection] = xp.empty(len(out), np.float64)
            finite = measure(values, measured[projection][:, None]) & finite
        for each in self.statistics:
            found = measured[each.projection]
            if each.limit is None:
                out[:, column] = found = found.astype(out.dtype)
                finite = ~xp.isinf(found).any() & finite
            else:
                self._name_largest(each, values, found > each.limit, out[:, column : column + each.width])
            column += each.width
        return finite

    def _name_largest(self, statistic: Statistic, values: Array, is_alarm: Array, out: Array) -> None:
        xp, alarms = namespace(out), np.flatnonzero(to_host(is_alarm))
        for place in range(statistic.width):  # several times as fast as filling the short rows
            out[:, place] = -1
        for span in spans(len(alarms), values):
            rows, parts = xp.asarray(alarms[span]), xp.empty((span.stop - span.start, values.shape[1]), np.float64)
            self.splits[statistic.name](values[rows], parts)
            parts, each = to_host(parts), np.arange(len(parts))
            for place in range(statistic.width):
                largest = parts.argmax(axis=1)
                out[rows, place] = xp.asarray(np.where(parts[each, largest] > 0, largest, -1).astype(out.dtype))
                parts[each, largest] = 0


def _finishing(kernel: Kernel, projection: Projection) -> Projector:
    project, after = projector_for(kernel, projection), projection.after
    if after is None:
        return project

    def finish(values: Array, out: Array) -> Array:
        finite = project(values, out)
        out[...] = after(out)
        return finite

    return finish


def _squares(scores: Array, weights: np.ndarray) -> Array:
    """Each row's weighted sum of squares, in float64."""
    squares = scores.astype(np.float64)
    squares *= squares
    return squares @ namespace(scores).asarray(weights)
