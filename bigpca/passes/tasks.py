"""The work done on one partition, on every backend. Tasks are picklable, and can safely be run twice."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np

from bigpca._util.arrays import namespace, to_host
from bigpca._util.devices import namespace_on
from bigpca.backends.base import Context
from bigpca.core.block import Block
from bigpca.core.moments import Moments
from bigpca.core.projection import Projection
from bigpca.core.summary import OVERFLOW
from bigpca.io.base import Partition
from bigpca.io.writers.base import Sink
from bigpca.io.writers.total import TotalSink
from bigpca.kernels.base import Kernel
from bigpca.kernels.choice import for_rows
from bigpca.kernels.missing import InfinityError, dropping, filling
from bigpca.kernels.projection import projector_for

SEARCH_VALUES, HEAD_VALUES = 2**20, 2**16


@dataclass(frozen=True)
class Summarize:
    kernel: Kernel
    wide_kernel: Kernel
    """Takes over when values are outside the range of `kernel`'s arithmetic."""
    missing: str = "error"

    def __call__(self, partition: Partition, context: Context) -> Moments:
        may_lack = self.missing != "error" and partition.table.schema.dtype.kind == "f"
        hopeful = not may_lack or _leave_gaps_to_show(partition)
        if hopeful:
            moments = self._run(for_rows(self.kernel, partition.table.schema), partition, context, "error")
            if moments.is_finite():
                return moments
        quiet = Context(context.spread, lambda _: context.tick(0))
        if may_lack:
            with suppress(InfinityError):
                moments = self._run(self.kernel.dense, partition, quiet if hopeful else context, self.missing)
                if moments.is_finite():
                    return moments
        refuse_missing(partition, may_lack)
        moments = self._run(self.wide_kernel.dense, partition, quiet, self.missing)
        if moments.is_finite():
            return moments
        raise ValueError(OVERFLOW)

    def _run(self, kernel: Kernel, partition: Partition, context: Context, missing: str) -> Moments:
        n_features, wide_kernel = partition.table.schema.n_features, self.wide_kernel.dense
        blocks = blocks_for(kernel, partition, kernel.block_rows(n_features), context)
        measure, measure_wide = (
            partial(chosen.moments, n_features=n_features, spread=context.spread, seed=partition.first_row)
            for chosen in (kernel, wide_kernel)
        )
        if missing == "drop":
            return dropping(blocks, n_features, measure)
        if missing == "mean":
            return filling(blocks, measure, measure_wide, wide_kernel.block_rows(n_features))
        return measure(blocks)


def _leave_gaps_to_show(partition: Partition) -> bool:
    """Whether to run the kernel first, and look for gaps only if its sums show one.

    Looking slows a pass over memory, and makes sparse rows dense. But other rows cost more to read again than to
    look at, and a kernel may pass over a row with no weight. A gap in the first rows settles it too.
    """
    table, weights = partition.table, partition.weights
    if weights is not None and not weights.all():
        return False
    if table.schema.sparse or table.read_bytes or table.encoded:
        return table.schema.sparse
    head = table.slice(0, min(table.n_rows, 1 + HEAD_VALUES // table.schema.n_features))
    return table.schema.device is not None or not np.isnan(head.read()).any()  # a GPU would make the host wait


@dataclass(frozen=True)
class Project:
    kernel: Kernel
    projection: Projection
    sink: Sink

    def __call__(self, partition: Partition, context: Context) -> int:
        """Write the partition's projected rows to the sink, and count them."""
        projection = self.projection
        kernel = self.kernel.dense if projection.distance else for_rows(self.kernel, partition.table.schema)
        project = projector_for(kernel, projection)
        row, finite = partition.first_row, True
        block_rows = kernel.projection_rows(*projection.affine.matrix.shape)
        for block in blocks_for(kernel, partition, block_rows, context):
            values = block.values
            out = self.sink.room(row, values.shape[0])
            finite = project(values, out) & finite
            self.sink.write(row, out)
            row += values.shape[0]
        if not finite:
            refuse_missing(partition, projection.missing != "error", projection.absent)
            raise ValueError(f"The result is outside the range of {self.sink.dtype}. Rescale the data.")
        return partition.table.n_rows


@dataclass(frozen=True)
class Total:
    kernel: Kernel
    projection: Projection

    def __call__(self, partition: Partition, context: Context) -> np.ndarray:
        """The sum and the number of the projected values that are not NaN."""
        with namespace_on(partition.table.schema.device) as xp:
            sink = TotalSink(xp, self.projection.width)
            Project(self.kernel, self.projection, sink)(partition, context)
        return sink.total


@dataclass(frozen=True, eq=False)
class FindGap:
    absent: np.ndarray

    def __call__(self, partition: Partition, context: Context) -> int:
        """Raise an error that points to the partition's first gap outside the absent columns, if it has one."""
        refuse_missing(partition, False, self.absent)
        return 0


def refuse_missing(partition: Partition, nan_allowed: bool = False, ignored: np.ndarray | None = None) -> None:
    """Raise an error that points to the partition's first NaN or infinity, if it has one outside `ignored` columns."""
    schema = partition.table.schema
    start = 0
    for block in partition.blocks(max(1, SEARCH_VALUES // schema.n_features)):
        values = block.values
        xp = namespace(values)
        fine = ~xp.isinf(values) if nan_allowed else xp.isfinite(values)
        if ignored is not None:
            fine = fine | xp.asarray(ignored)
        if not fine.all():
            row, column = divmod(int(to_host(fine).argmin()), schema.n_features)
            value = float(values[row, column])
            name = repr(schema.columns[column]) if schema.columns else column
            place = f"in {partition.locate(start + row)}, column {name}"
            place += "" if nan_allowed else ", and missing='error'"
            if value == value:
                problem = f"an infinity ({value}) {place}. Replace it: only a NaN can be dropped or filled"
            else:
                problem = f"a missing value (NaN) {place}. Pass missing='drop' or missing='mean'"
            raise ValueError(f"Found {problem}. Rows and columns count from 0.")
        start += len(values)


def blocks_for(kernel: Kernel, partition: Partition, rows: int, context: Context) -> Iterator[Block]:
    """The partition's blocks, dense unless the kernel takes sparse ones, and counted as each is done."""
    for block in partition.blocks(rows) if not kernel.takes_sparse else partition.stored_blocks(rows):
        yield block
        context.tick(block.values.shape[0])
