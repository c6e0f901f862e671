"""Plans for the passes that only `gram_eigh`, `krylov` and `full` make, and the memory that they hold between them."""

from dataclasses import replace

from bigpca.core.schema import Schema
from bigpca.io.base import Source
from bigpca.kernels.base import BLOCK_VALUES, Lanes
from bigpca.kernels.choice import product_kernel
from bigpca.kernels.column_stats import NATIVE_ROWS
from bigpca.kernels.distances import SPARSE_VALUES
from bigpca.passes.plan import Plan, plan_pass, values_held

COLUMN_VECTORS = 14
"""What a solver keeps of each column: its sums, factors and the like."""
FEWEST_AXES = 24
"""Where `krylov` starts when it is asked for a share of the variance."""
FEWEST_BLOCKS, MOST_BLOCKS = 4, 16
"""In a Krylov basis. A larger one is restarted less often, which saves passes on a flat spectrum."""
BASIS_BYTES = 2**30


def plan_survey(source: Source, *, gpu: bool, memory_limit: int | None) -> Plan:
    schema, rows = source.schema, survey_rows(source.schema)
    held = min(rows, source.n_rows or rows) * (schema.density * schema.n_features + 1)
    block_bytes = 48 * held if schema.sparse or gpu else 3 * schema.dtype.itemsize * held + 48 * min(held, 2**20)
    if schema.sparse:  # measuring the remainder makes some rows dense
        block_bytes = max(block_bytes, 16 * min(SPARSE_VALUES, (source.n_rows or rows) * schema.n_features))
    margins = 120 * schema.n_features
    return plan_pass(
        source,
        product_kernel(source.n_rows, schema, 1, "float64", gpu=gpu),
        rows,
        NATIVE_ROWS,
        margins,
        margins + int(block_bytes),
        memory_limit,
    )


def survey_rows(schema: Schema) -> int:
    d = schema.n_features
    if schema.sparse:
        return max(1, min(2**14, int(2**20 / (schema.density * d + 1))))
    if schema.device is not None:
        return max(1, BLOCK_VALUES // d)
    return max(1, min(max(NATIVE_ROWS, 2**18 // d), BLOCK_VALUES // d))


def with_room_to_prepare(plan: Plan, schema: Schema, *, rotated: bool) -> Plan:
    """Each block is copied, and a rotated one is copied again and is dense."""
    d = schema.n_features
    extra = 24 * plan.block_rows * values_held(plan.kernel, schema)
    if rotated:
        extra += 24 * d * d + 16 * plan.kernel.dense.block_rows(d) * d
    return replace(plan, task_bytes=plan.task_bytes + extra)


def gram_bytes(n_rows: int, n_features: int, n_axes: int) -> int:
    """What turning scores into axes holds."""
    return 8 * (n_features * (3 * n_axes + COLUMN_VECTORS) + (2 * n_rows + 8 * n_axes) * n_axes)


def krylov_width(n_axes: int) -> int:
    """Spare vectors speed convergence, and the kernels work on 32 at a time."""
    return -(-(n_axes + n_axes // 8 + 4) // 32) * 32


def plan_krylov(
    source: Source, width: int, lanes: Lanes = "float64", *, gpu: bool, memory_limit: int | None
) -> tuple[Plan, int]:
    """The plan of each pass, and the number of blocks in the basis: as many as leave room for two tasks."""
    d, kernel = source.schema.n_features, product_kernel(source.n_rows, source.schema, 2 * width, lanes, gpu=gpu)
    rows, held = kernel.product_rows(d), values_held(kernel, source.schema)
    task_bytes = 8 * (4 * d * width + 3 * (rows if gpu else min(rows, source.n_rows or rows)) * (held + width))
    # A partition's d x width result must cost little beside its products.
    fewest_rows = (64 if not kernel.takes_sparse else 48) * width * d // held
    plan = plan_pass(source, kernel, rows, fewest_rows, 0, task_bytes, memory_limit)

    def basis_bytes(blocks: int) -> int:
        size = min(d, blocks * width)
        return 8 * (d * (3 * size // 2 + 6 * width + COLUMN_VECTORS) + 5 * size * size)

    room = BASIS_BYTES if memory_limit is None else min(BASIS_BYTES, memory_limit - 2 * plan.task_bytes)
    blocks = next(
        (count for count in range(MOST_BLOCKS, FEWEST_BLOCKS, -1) if basis_bytes(count) <= room), FEWEST_BLOCKS
    )
    return replace(plan, shared_bytes=0 if gpu else basis_bytes(blocks), chunk_rows=2 * width), blocks
