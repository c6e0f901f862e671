"""The pass that applies a model to rows."""

from dataclasses import dataclass

import numpy as np

from bigpca._util.arrays import score_dtype
from bigpca._util.devices import namespace_on
from bigpca.backends.base import Context
from bigpca.core.grid import check_same_grid
from bigpca.core.projection import Projection
from bigpca.core.schema import check_same_columns
from bigpca.io.base import Partition
from bigpca.io.writers.base import Sink
from bigpca.io.writers.total import TotalSink
from bigpca.kernels.base import Kernel, Lanes
from bigpca.kernels.choice import for_rows
from bigpca.kernels.projection import projector_for
from bigpca.options import Options
from bigpca.passes.missing import refuse_missing
from bigpca.passes.plan import Plan, plan_projection
from bigpca.passes.runner import Runner, blocks_for


def plan_for(runner: Runner, projection: Projection, dtype: np.dtype) -> Plan:
    """The plan of a pass that gives `dtype`, after a check that the rows have the model's features."""
    schema = runner.source.schema
    expected = len(projection.affine.mean), projection.columns
    check_same_grid(schema.grid, projection.grid, "X", "PCA")
    check_same_columns((schema.n_features, schema.columns), expected, "X", "PCA")
    lanes = lanes_for(projection, schema.dtype, dtype, runner.options)
    n_outputs = projection.affine.matrix.shape[1] if projection.by_feature else projection.width
    return plan_projection(runner.source, n_outputs, lanes, runner.resources)


def lanes_for(projection: Projection, stored: np.dtype, dtype: np.dtype, options: Options) -> Lanes:
    """The arithmetic of the products that give `dtype`. A distance follows the input, though its sums are float64."""
    wanted = score_dtype(stored) if projection.distance else dtype
    return "float32" if wanted == np.float32 and projection.suits_float32 and options.precision == "auto" else "float64"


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
            if projection.after:
                out[...] = projection.after(out)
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
