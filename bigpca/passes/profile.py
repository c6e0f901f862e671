"""The first pass of `gram_eigh` and `krylov`, which finds each column's mean, spread and missing values."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeAlias

import numpy as np

from bigpca._util.arrays import Array, score_dtype
from bigpca.backends.base import Context
from bigpca.core.column_stats import ColumnStats, merge_stats
from bigpca.core.missing import Missingness
from bigpca.core.profile import Profile
from bigpca.core.schema import Schema
from bigpca.core.summary import resolution_of
from bigpca.io.base import Partition, Source
from bigpca.kernels.base import BLOCK_VALUES, Kernel
from bigpca.kernels.choice import product_kernel
from bigpca.kernels.column_stats import NATIVE_ROWS
from bigpca.kernels.distances import SPARSE_VALUES
from bigpca.kernels.imputer import Imputer
from bigpca.passes.missing import FindMissing, refuse_missing
from bigpca.passes.plan import Plan, Resources, plan_pass
from bigpca.passes.runner import Runner, added

Columns: TypeAlias = Callable[[int, int], Array]
"""Reads a block from one column to another."""
TILE_VALUES = 2**20
"""A block on the host is taken in tiles of this size, which threads can share."""


@dataclass(frozen=True, eq=False)
class Measured:
    """What the pass has found in some rows."""

    count: int
    rows_dropped: int
    weight: float
    stats: np.ndarray
    """(5, d) The fields of `ColumnStats`."""

    @property
    def nbytes(self) -> int:
        return self.stats.nbytes


def _merge(parts: Sequence[Measured]) -> Measured:
    count, dropped, weight = map(sum, zip(*((p.count, p.rows_dropped, p.weight) for p in parts), strict=True))
    return Measured(count, dropped, weight, merge_stats([part.stats for part in parts]))


def _nothing(n_features: int) -> Measured:
    return Measured(0, 0, 0.0, np.zeros((len(ColumnStats._fields), n_features)))


def read_profile(runner: Runner) -> Profile:
    """Which rows are dropped depends on which columns are absent, so dropping any takes a second pass."""
    schema, missing = runner.source.schema, runner.options.missing
    plan = plan_profile(runner.source, runner.resources)
    task = MeasureColumns(plan.kernel.dense, missing != "error" or bool(schema.grid))
    found = runner.reduce("Profiling", task, _merge, plan) or _nothing(schema.n_features)
    stats, absent, missingness = ColumnStats(*found.stats), np.zeros(schema.n_features, bool), None
    if stats.missing.any():
        counts = stats.missing.astype(np.int64)
        absent = stats.weight == 0 if missing == "mean" else counts == found.count
        if missing == "error" and counts[~absent].any():
            runner.reduce("Searching", FindMissing(absent), added, plan)
        if missing == "drop" and counts[~absent].any():
            task = replace(task, imputer=Imputer(stats.mean, ~absent))
            found = runner.reduce("Profiling", task, _merge, plan) or found
            stats = ColumnStats(*found.stats)
        missingness = Missingness(counts, found.rows_dropped)
    return Profile(
        *(found.count, found.weight, stats.mean, stats.mean_low, stats.squares, absent, missingness),
        *(score_dtype(schema.dtype), missing, schema.columns, schema.grid, resolution_of(schema.dtype)),
    )


def row_weights(runner: Runner, profile: Profile, imputer: Imputer) -> np.ndarray:
    """Every row's weight, which is zero if it is dropped."""
    source = runner.source
    if not profile.rows_dropped and (source.weights is None or isinstance(source.weights, np.ndarray)):
        return np.ones(profile.count) if source.weights is None else source.weights.astype(np.float64)
    return runner.gather("Weighing", partial(_weights_of, imputer), plan_profile(source, runner.resources))


def plan_profile(source: Source, resources: Resources) -> Plan:
    schema, rows = source.schema, profile_rows(source.schema)
    held = min(rows, source.n_rows or rows) * (schema.density * schema.n_features + 1)
    on_host = 3 * schema.dtype.itemsize * held + 48 * min(held, 2**20)
    block_bytes = 48 * held if schema.sparse or resources.gpu else on_host
    if schema.sparse:  # measuring the remainder makes some rows dense
        block_bytes = max(block_bytes, 16 * min(SPARSE_VALUES, (source.n_rows or rows) * schema.n_features))
    kernel, stats_bytes = (
        product_kernel(source.n_rows, schema, 1, "float64", gpu=resources.gpu),
        120 * schema.n_features,
    )
    return plan_pass(source, kernel, rows, NATIVE_ROWS, stats_bytes, stats_bytes + int(block_bytes), resources)


def profile_rows(schema: Schema) -> int:
    d = schema.n_features
    if schema.sparse:
        return max(1, min(2**14, int(2**20 / (schema.density * d + 1))))
    if schema.device is not None:
        return max(1, BLOCK_VALUES // d)
    return max(1, min(max(NATIVE_ROWS, 2**18 // d), BLOCK_VALUES // d))


@dataclass(frozen=True)
class MeasureColumns:
    kernel: Kernel
    nan_allowed: bool
    imputer: Imputer | None = None
    """Given to drop rows."""

    def __call__(self, partition: Partition, context: Context) -> Measured:
        total = None
        for n_rows, weights, columns, rows_dropped in column_blocks(partition, self.imputer):
            stats = self._stats(partition, columns, np.ones(n_rows) if weights is None else weights, context)
            part = Measured(n_rows - rows_dropped, rows_dropped, n_rows if weights is None else weights.sum(), stats)
            total = part if total is None else _merge([total, part])
            context.tick(n_rows)
        total = total or _nothing(partition.table.schema.n_features)
        if not np.isfinite(total.stats).all() or (ColumnStats(*total.stats).missing.any() and not self.nan_allowed):
            refuse_missing(partition, self.nan_allowed)
        return total

    def _stats(self, partition: Partition, columns: Columns, weights: np.ndarray, context: Context) -> np.ndarray:
        stats = np.empty((len(ColumnStats._fields), partition.table.schema.n_features))

        def add_tile(tile: slice, values: Array) -> None:
            stats[:, tile] = self.kernel.column_stats(values, weights)

        for_each_tile(add_tile, partition, columns, len(weights), context)
        return stats


def column_blocks(partition: Partition, imputer: Imputer | None = None) -> Iterator[tuple[int, Array, Columns, int]]:
    """Each block's length, its weights, a function that reads some of its columns, and the rows that it drops."""
    table, rows = partition.table, profile_rows(partition.table.schema)
    if table.reads_columns and (rows < NATIVE_ROWS or table.encoded) and not (imputer or table.schema.sparse):
        for piece in partition.split(NATIVE_ROWS):
            weights = None if piece.weights is None else piece.weights.astype(np.float64)
            yield piece.table.n_rows, weights, piece.table.read_columns, 0
        return
    for block in partition.stored_blocks(rows):
        rows_dropped = int(imputer.dropped(block.values).sum()) if imputer else 0
        block = imputer(block) if imputer else block
        yield block.n_rows, block.weights, partial(_columns, block.values), rows_dropped


def for_each_tile(
    work: Callable[[slice, Array], None], partition: Partition, columns: Columns, n_rows: int, context: Context
) -> None:
    """Share a block's columns among the threads."""
    schema = partition.table.schema
    d = schema.n_features
    step = d if schema.sparse or schema.device is not None else max(1, TILE_VALUES // n_rows)

    def run(index: int) -> None:
        start, stop = index * step, min(d, index * step + step)
        work(slice(start, stop), columns(start, stop))
        if step < d:
            partition.table.release()

    context.spread(run, -(-d // step))


def _columns(values: Array, start: int, stop: int) -> Array:
    return values if stop - start == values.shape[1] else values[:, start:stop]


def _weights_of(imputer: Imputer, partition: Partition, context: Context) -> list[np.ndarray]:
    blocks = map(imputer, partition.stored_blocks(profile_rows(partition.table.schema)))
    return [np.ones(block.n_rows) if block.weights is None else block.weights for block in blocks]
