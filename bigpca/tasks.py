"""The work done on one partition, on every backend. Tasks are picklable, and can safely be run twice."""

from collections.abc import Iterator
from dataclasses import dataclass

from bigpca.arrays import namespace, to_host
from bigpca.backends.base import Context
from bigpca.kernels.base import Affine, Block, Kernel
from bigpca.moments import Moments
from bigpca.sinks.base import Sink
from bigpca.sources.base import Partition

SEARCH_VALUES = 2**20


@dataclass(frozen=True)
class Summarize:
    kernel: Kernel
    wide_kernel: Kernel
    """Takes over when values are outside the range of `kernel`'s arithmetic."""

    def __call__(self, partition: Partition, context: Context) -> Moments:
        moments = self._run(self.kernel, partition, context)
        if moments.is_finite():
            return moments
        refuse_missing(partition)
        moments = self._run(self.wide_kernel, partition, Context(context.spread, lambda _: context.tick(0)))
        if moments.is_finite():
            return moments
        raise ValueError(
            "The data is outside the range of float64: its sums of squares overflow. "
            "Rescale it so that no value is more than about 1e140 from its column's mean."
        )

    @staticmethod
    def _run(kernel: Kernel, partition: Partition, context: Context) -> Moments:
        n_features = partition.table.schema.n_features
        blocks = _counted(partition.blocks(kernel.block_rows(n_features)), context)
        return kernel.moments(blocks, n_features, context.spread, partition.first_row)


@dataclass(frozen=True)
class Project:
    kernel: Kernel
    affine: Affine
    sink: Sink

    def __call__(self, partition: Partition, context: Context) -> int:
        """Write the partition's projected rows to the sink, and count them."""
        project = self.kernel.projector(self.affine)
        row, finite = partition.first_row, True
        for values, _ in _counted(partition.blocks(self.kernel.block_rows(max(self.affine.matrix.shape))), context):
            out = self.sink.room(row, len(values))
            finite = project(values, out) & finite
            self.sink.write(row, out)
            row += len(values)
        if not finite:
            refuse_missing(partition)
            raise ValueError(f"The result is outside the range of {self.sink.dtype}. Rescale the data.")
        return partition.table.n_rows


def refuse_missing(partition: Partition) -> None:
    """Raise an error that points to the partition's first NaN or infinity, if it has one."""
    schema = partition.table.schema
    start = 0
    for values, _ in partition.blocks(max(1, SEARCH_VALUES // schema.n_features)):
        finite = namespace(values).isfinite(values)
        if not finite.all():
            row, column = divmod(int(to_host(finite).argmin()), schema.n_features)
            value = float(values[row, column])
            found = "a missing value (NaN)" if value != value else f"an infinity ({value})"
            name = repr(schema.columns[column]) if schema.columns else column
            raise ValueError(
                f"Found {found} in {partition.locate(start + row)}, column {name}, and missing='error'. "
                "Remove or fill such values. Rows and columns count from 0."
            )
        start += len(values)


def _counted(blocks: Iterator[Block], context: Context) -> Iterator[Block]:
    for block in blocks:
        yield block
        context.tick(len(block.values))
