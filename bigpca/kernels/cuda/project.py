"""A thin projection that reads each row once. See project.cu, whose constants these repeat."""

from functools import cache

import numpy as np

from bigpca.arrays import Array, namespace
from bigpca.kernels.base import Affine, Projector
from bigpca.kernels.cuda.launch import block_struct, c_type, ceil_div, is_column_major, program

TILE_ROWS, TILE_OUTPUTS = 256, 32


def fused_projector(affine: Affine, lanes: str) -> Projector:
    width = affine.matrix.shape[1]

    @cache
    def constants(xp: Array) -> list[Array]:
        return [xp.asarray(np.ascontiguousarray(array, lanes)) for array in affine.about_rounded_mean(lanes)]

    def project(values: Array, out: Array) -> Array:
        xp, macros = namespace(values), {"LANE": c_type(np.dtype(lanes)), "COLUMN_MAJOR": int(is_column_major(values))}
        finite, grid = xp.ones((), bool), (ceil_div(len(values), TILE_ROWS) * ceil_div(width, TILE_OUTPUTS),)
        program("project.cu", values.dtype, values.device.id, **macros).launch(
            "project", grid, block_struct(values, None), *constants(xp), width, int(out.itemsize == 8), out, finite
        )
        return finite

    return project
