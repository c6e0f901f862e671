"""A block's products on int8 tensor cores. See tensor.cu, whose constants these repeat."""

import numpy as np

from bigpca.arrays import Array, namespace
from bigpca.kernels.cuda.launch import THREADS, attributes, ceil_div, program
from bigpca.kernels.cuda.survey import Survey

PANEL, TILE, STAGE_ROWS = 16, 128, 64
SHARED_BYTES = 3 * STAGE_ROWS * 2 * TILE * 2  # stages, rows, sides, columns, byte planes
LONGEST_RUN = 2**16 // STAGE_ROWS - 1
SHORTEST_RUN = 8


def has_tensor_cores(device: int) -> bool:
    """Whether the GPU has the instructions (Ampere's) and the shared memory that the kernel uses."""
    found = attributes(device)
    return found["ComputeCapabilityMajor"] >= 8 and found["MaxSharedMemoryPerBlockOptin"] >= SHARED_BYTES


def packed_bytes(n_features: int) -> int:
    """The bytes that one packed row takes."""
    return 2 * PANEL * ceil_div(n_features, PANEL)


def add_rounded_products(scatter: Array, survey: Survey, seed: int) -> None:
    """Add the surveyed block's own scatter to the upper triangle of `scatter`."""
    xp, (rows, d), device = namespace(scatter), survey.values.shape, scatter.device.id
    kernels = program("tensor.cu", survey.values.dtype, device)
    panels, stages = ceil_div(d, PANEL), ceil_div(rows, STAGE_ROWS)

    packed = xp.empty(stages * STAGE_ROWS * packed_bytes(d), np.int8)
    fragments, key = 2 * stages * panels, seed * 0x9E3779B1 % 2**32
    grid: tuple[int, ...] = (ceil_div(fragments, THREADS // 32),)
    kernels.launch("pack", grid, survey.struct, survey.table, int(survey.exact), key, panels, fragments, packed)

    # Cut the rows into runs so that tiles times runs just fills a whole number of waves of thread blocks.
    side, processors = ceil_div(d, TILE), attributes(device)["MultiProcessorCount"]
    tiles = side * (side + 1) // 2
    waves = ceil_div(tiles * ceil_div(stages, LONGEST_RUN), processors)
    run = max(SHORTEST_RUN, ceil_div(stages, waves * processors // tiles))
    products = xp.zeros((d, d), np.int64)
    grid = (tiles, ceil_div(stages, run))
    kernels.launch("multiply", grid, packed, panels, stages, run, d, products, shared_bytes=SHARED_BYTES)

    kernels.launch("flush", (ceil_div(d * d, THREADS),), products, survey.table, rows, d, scatter)
