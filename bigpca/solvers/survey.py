"""The first pass of `gram_eigh` and `krylov`, which finds each column's mean, spread and gaps."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bigpca._util.arrays import Array, score_dtype
from bigpca.backends.base import Context
from bigpca.core.column_stats import ColumnStats, Margins, merge_margins
from bigpca.core.missing import Gaps
from bigpca.io.base import Partition
from bigpca.kernels.base import Kernel
from bigpca.kernels.column_stats import NATIVE_ROWS
from bigpca.passes.missing import FindMissing, refuse_missing
from bigpca.passes.runner import Runner, added
from bigpca.solvers.plans import plan_survey, survey_rows
from bigpca.solvers.profile import Mender, Profile

TILE_VALUES = 2**20
"""A block on the host is taken in tiles of this size, which threads can share."""


def survey(runner: Runner) -> Profile:
    """Which rows are dropped depends on which columns are absent, so dropping any takes a second pass."""
    schema, options = runner.source.schema, runner.options
    plan = plan_survey(runner.source, gpu=runner.backend.gpu, memory_limit=options.memory_bytes)
    task = MeasureColumns(plan.kernel.dense, options.missing != "error" or bool(schema.grid))
    found = runner.reduce("Surveying", task, merge_margins, plan) or Margins.empty(schema.n_features)
    sums, absent, gaps = ColumnStats(*found.sums), np.zeros(schema.n_features, bool), None
    if sums.missing.any():
        counts = sums.missing.astype(np.int64)
        absent = sums.weight == 0 if options.missing == "mean" else counts == found.count
        if options.missing == "error" and counts[~absent].any():
            runner.reduce("Searching", FindMissing(absent), added, plan)
        if options.missing == "drop" and counts[~absent].any():
            found = (
                runner.reduce("Surveying", replace(task, mender=Mender(sums.mean, ~absent)), merge_margins, plan)
                or found
            )
            sums = ColumnStats(*found.sums)
        gaps = Gaps(counts, found.rows_dropped)
    return Profile(
        *(found.count, found.weight, sums.mean, sums.mean_low, sums.squares, absent, gaps),
        *(score_dtype(schema.dtype), options.missing, schema.columns, schema.grid),
    )


def row_weights(runner: Runner, profile: Profile) -> np.ndarray:
    """Every row's weight, which is zero if it is dropped."""
    source, mender = runner.source, profile.mender if profile.rows_dropped else Mender()
    if not profile.rows_dropped and (source.weights is None or isinstance(source.weights, np.ndarray)):
        return np.ones(profile.count) if source.weights is None else source.weights.astype(np.float64)
    plan = plan_survey(source, gpu=runner.backend.gpu, memory_limit=runner.options.memory_bytes)
    return runner.gather("Weighing", partial(_weights_of, mender), plan)


@dataclass(frozen=True)
class MeasureColumns:
    kernel: Kernel
    nan_allowed: bool
    mender: Mender | None = None
    """Given to drop rows."""

    def __call__(self, partition: Partition, context: Context) -> Margins:
        total = None
        for n_rows, weights, columns, rows_dropped in self._blocks(partition):
            sums = self._sums(partition, columns, np.ones(n_rows) if weights is None else weights, context)
            part = Margins(n_rows - rows_dropped, rows_dropped, n_rows if weights is None else weights.sum(), sums)
            total = part if total is None else merge_margins([total, part])
            context.tick(n_rows)
        total = total or Margins.empty(partition.table.schema.n_features)
        if not np.isfinite(total.sums).all() or (ColumnStats(*total.sums).missing.any() and not self.nan_allowed):
            refuse_missing(partition, self.nan_allowed)
        return total

    def _blocks(self, partition: Partition) -> Iterator[tuple[int, Array, Callable[[int, int], Array], int]]:
        """Each block's length, its weights, a function that reads some of its columns, and the rows that it drops."""
        table, rows = partition.table, survey_rows(partition.table.schema)
        if table.reads_columns and rows < NATIVE_ROWS and not (self.mender or table.schema.sparse):
            for piece in partition.split(NATIVE_ROWS):
                weights = None if piece.weights is None else piece.weights.astype(np.float64)
                yield piece.table.n_rows, weights, piece.table.read_columns, 0
            return
        for block in partition.stored_blocks(rows):
            rows_dropped = int(self.mender.dropped(block.values).sum()) if self.mender else 0
            block = self.mender(block) if self.mender else block
            yield block.n_rows, block.weights, partial(_columns, block.values), rows_dropped

    def _sums(
        self, partition: Partition, columns: Callable[[int, int], Array], weights: np.ndarray, context: Context
    ) -> np.ndarray:
        schema = partition.table.schema
        d = schema.n_features
        step = d if schema.sparse or schema.device is not None else max(1, TILE_VALUES // len(weights))
        sums = np.empty((len(ColumnStats._fields), d))

        def add_tile(index: int) -> None:
            start, stop = index * step, min(d, index * step + step)
            sums[:, start:stop] = self.kernel.column_stats(columns(start, stop), weights)
            if step < d:
                partition.table.release()

        context.spread(add_tile, -(-d // step))
        return sums


def _columns(values: Array, start: int, stop: int) -> Array:
    return values if stop - start == values.shape[1] else values[:, start:stop]


def _weights_of(mender: Mender, partition: Partition, context: Context) -> list[np.ndarray]:
    blocks = map(mender, partition.stored_blocks(survey_rows(partition.table.schema)))
    return [np.ones(block.n_rows) if block.weights is None else block.weights for block in blocks]
