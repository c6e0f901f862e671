"""The portable kernel's steps on a GPU. Nothing here waits for the device."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from bigpca.arrays import Array, namespace
from bigpca.kernels.base import Affine, Block, Projector, Spread
from bigpca.kernels.cuda.project import fused_projector
from bigpca.kernels.cuda.survey import Survey
from bigpca.kernels.cuda.tensor import add_rounded_products, has_tensor_cores, packed_bytes
from bigpca.kernels.portable import BlockMean, PortableKernel
from bigpca.rounding import Rounding

BLOCK_BYTES = 2**29
"""The size of a block once it is centred or packed."""
FEWEST_ROUNDED_ROWS = 2**14
"""Dither averages out over rows. With fewer, the check of rounding would often ask for a second pass."""
SYRK_FROM = 2048
"""cuBLAS spreads `syrk` over its output alone, so below this width it leaves much of a GPU idle."""
FUSED_UP_TO = 64
"""With more inputs and outputs than this, cuBLAS makes up for the pass that centres the rows."""
WIDEST_FUSED = 2**13
"""The fused kernel spreads rows over the GPU, and a block of wider rows has too few."""


@dataclass(frozen=True)
class CudaKernel(PortableKernel):
    products: Literal["float64", "exact", "dithered"] = "float64"
    """The last two use tensor cores if the GPU has them: "exact" for 8-bit integers, "dithered" for floats."""

    @classmethod
    def for_moments(cls, n_rows: int | None, dtype: np.dtype, *, n_axes: int | None, weighted: bool) -> Self:
        if dtype.itemsize == 1 and not weighted:
            return cls(products="exact")
        narrow = dtype.kind == "f" and dtype.itemsize <= 4
        if narrow and n_axes is not None and (n_rows or 0) >= FEWEST_ROUNDED_ROWS:
            return cls(products="dithered")
        return cls()

    @property
    def name(self) -> str:
        return "cuda"

    def block_rows(self, n_features: int) -> int:
        return max(1, BLOCK_BYTES // (8 * n_features if self.products == "float64" else packed_bytes(n_features)))

    def workspace(self, n_features: int) -> int:
        """As on a GPU without tensor cores. A batched product copies its transposed side, and adds a quarter."""
        copies = 2.25 if n_features < SYRK_FROM else 1
        return int(8 * (copies * n_features + 1)) * self.block_rows(n_features)

    def projection_rows(self, n_features: int, n_outputs: int) -> int:
        """The fused kernel holds nothing but its output."""
        return self.block_rows(n_outputs if _is_thin(n_features, n_outputs) else max(n_features, n_outputs))

    def projector(self, affine: Affine) -> Projector:
        return fused_projector(affine, self.lanes) if _is_thin(*affine.matrix.shape) else super().projector(affine)

    def add_block(self, scatter: Array, block: Block, spread: Spread, seed: int) -> BlockMean:
        # An iterator's blocks may change type after the plan is made.
        exact = self.products == "exact" and block.values.itemsize == 1
        if not ((exact or self.products == "dithered") and has_tensor_cores(scatter.device.id)):
            survey = Survey(block)
            self.add_products(scatter, survey.centred(), spread)
            return BlockMean(survey.origin, survey.offset)
        survey = Survey(block, exact=exact)
        add_rounded_products(scatter, survey, seed)
        if exact:
            return BlockMean(survey.origin, survey.offset)
        # Rounding assumes an error variance of step**2 / 6. With one step for a whole block it can be step**2 / 4.
        step = survey.step * 1.5**0.5
        rounding = Rounding(step, len(block.values) * step**2, namespace(step).zeros(len(step)))
        return BlockMean(survey.origin, survey.offset, rounding)

    def add_products(self, scatter: Array, rows: Array, spread: Spread) -> None:
        from cupy import cublas

        n, d = rows.shape
        batches = min(n // max(256, 4 * d), max(1, 2**23 // (d * d)), 1024) if d < SYRK_FROM else 0
        if batches:
            stack = rows[: n - n % batches].reshape(batches, -1, d)
            scatter += (stack.transpose(0, 2, 1) @ stack).sum(axis=0)
            rows = rows[n - n % batches :]
        if len(rows):
            cublas.syrk("T", rows, out=scatter, beta=1.0)

    def mirror(self, scatter: Array) -> None:
        xp = namespace(scatter)
        index = xp.arange(len(scatter))
        scatter[...] = xp.where(index[:, None] <= index, scatter, scatter.T)

    def multiply(self, left: Array, right: Array) -> Array:
        """Unlike `@`, this does not obey CUPY_TF32."""
        from cupy import cublas

        product = namespace(left).empty((len(left), right.shape[1]), left.dtype)
        return cublas.gemm("N", "N", left, right, out=product)


def _is_thin(n_features: int, n_outputs: int) -> bool:
    return min(n_features, n_outputs) <= FUSED_UP_TO and n_features <= WIDEST_FUSED
