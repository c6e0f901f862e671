"""The GPU's kernel. Each method falls back to the portable one, in float64, if its code fails its self-check."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from bigpca._util.arrays import Array, namespace, to_host
from bigpca.core.block import Block
from bigpca.core.moments import Moments, merge, pool
from bigpca.core.projection import Affine
from bigpca.core.rounding import Precision, Rounding
from bigpca.kernels.base import Arithmetic, Projector, Spread
from bigpca.kernels.cuda import float64, int8, selfcheck
from bigpca.kernels.cuda.launch import by_column, round_up
from bigpca.kernels.cuda.project import FusedProjector
from bigpca.kernels.portable import PortableKernel

BLOCK_BYTES = 2**29
"""The size of a block once it is centred, or packed into 16-bit levels."""
MOST_ROWS = 2**22
"""In a block. It bounds the number of runs whose sums are added one after another."""
FUSED_UP_TO = 64
"""With more inputs and more outputs than this, cuBLAS makes up for the pass that centres the rows."""
WIDEST_FUSED = 2**13
"""The fused kernel spreads rows over the GPU, and a block of wider rows has too few."""


@dataclass(frozen=True)
class CudaKernel(PortableKernel):
    """`moments` and its projectors never wait for the device, once their self-checks have run."""

    arithmetic: Arithmetic = "float64"
    """That of `moments`. A block that it does not suit, such as one of 32-bit integers, gets float64."""

    @property
    def name(self) -> str:
        """`moments` report their own fallback. `scatter_product` cannot, so this tells of one in this process."""
        if self.arithmetic != "float64":
            return "cuda int8"
        return "cuda float64 (fallback)" if selfcheck.has_failed(selfcheck.float64_product) else "cuda float64"

    @property
    def precision(self) -> Precision:
        return "int16" if self.arithmetic == "rounded" else "float64"

    def block_rows(self, n_features: int) -> int:
        return _rows_of(8 * n_features if self.arithmetic == "float64" else 2 * round_up(n_features, int8.PANEL))

    def projection_rows(self, n_features: int, n_outputs: int) -> int:
        return _rows_of((2 if _is_thin(n_features, n_outputs) else 8) * max(n_features, n_outputs))

    def product_rows(self, n_features: int) -> int:
        return _rows_of(8 * n_features)

    def workspace(self, n_features: int) -> int:
        """Enough for the fallback, which may hold three float64 copies of the rows. A row's padding is added."""
        return (24 * n_features + 2 * int8.PANEL) * self.block_rows(n_features)

    def moments(self, blocks: Iterable[Block], n_features: int, spread: Spread, seed: int) -> Moments:
        sums, fallback = _Sums(n_features), ""
        plain: list[Moments] = []
        for block in blocks:
            dtype = block.values.dtype
            if self._suits_int8(block):
                if not (cause := selfcheck.failure(selfcheck.int8_product, dtype)):
                    for piece in _pieces(block, self.block_rows(n_features)):
                        sums.add(piece, seed + sums.count)
                    continue
                fallback = cause
            if cause := selfcheck.failure(selfcheck.float64_product, dtype):
                part = PortableKernel().moments(_pieces(block, float64.RUN), n_features, spread, seed)
                plain, fallback = [merge([*plain, part])], cause
                continue
            for piece in _pieces(block, self.product_rows(n_features)):
                sums.add(piece, None)
        parts = plain if plain and not sums.count else [sums.moments(), *plain]
        return replace(merge(parts), fallback=fallback)

    def scatter_product(self, blocks: Iterable[Block], affine: Affine, off_centre: np.ndarray) -> np.ndarray:
        import cupy

        mean, mean_low, matrix = (cupy.asarray(array, float) for array in (affine.mean, affine.mean_low, affine.matrix))
        shape = len(matrix) + 1, matrix.shape[1]
        total, plain = cupy.zeros(shape), np.zeros(shape)
        for block in blocks:
            if selfcheck.failure(selfcheck.float64_product, block.values.dtype):
                plain += super().scatter_product([block], affine, off_centre)
                continue
            for piece in _pieces(block, self.product_rows(len(mean))):
                rows = float64.centred(piece, mean, mean_low)
                scores = rows @ matrix
                total[:-1] += rows.T @ scores
                roots = cupy.ones(len(rows)) if piece.weights is None else cupy.asarray(piece.weights, float) ** 0.5
                total[-1] += roots @ scores
        return to_host(total) + plain

    def projector(self, affine: Affine) -> Projector:
        if not _is_thin(*affine.matrix.shape):
            return super().projector(affine)
        lanes, plain = np.dtype(self.lanes), PortableKernel().projector(affine)
        fused = cache(lambda: FusedProjector(affine, lanes))

        def project(values: Array, out: Array) -> Array:
            failed = selfcheck.failure(selfcheck.projection, values.dtype, lanes, out.dtype, by_column(values))
            return (plain if failed else fused())(values, out)

        return project

    def multiply(self, left: Array, right: Array) -> Array:
        """Unlike `@`, this does not obey CUPY_TF32."""
        from cupy import cublas

        product = namespace(left).empty((len(left), right.shape[1]), left.dtype)
        return cublas.gemm("N", "N", left, right, out=product)

    def _suits_int8(self, block: Block) -> bool:
        if self.arithmetic == "float64":
            return False
        return int8.is_exact(block) or (self.arithmetic == "rounded" and int8.can_round(block))


class _Sums:
    """The blocks' scatter, each about its own mean, and those means."""

    def __init__(self, n_features: int) -> None:
        self.n_features, self.count = n_features, 0
        self.precision: Precision = "float64"
        self.groups: list[tuple[float, Array, Array]] = []

    def add(self, block: Block, seed: int | None) -> None:
        """On tensor cores if there is a `seed`, and otherwise in float64."""
        xp, d, dtype = namespace(block.values), self.n_features, block.values.dtype
        if block.values.shape[1] != d:
            raise ValueError(f"A block has {block.values.shape[1]} columns, not {d}.")
        self.count += block.n_rows
        if not (weight := block.n_rows if block.weights is None else block.weights.sum()):
            return
        if not self.groups:
            self.scatter, self.errors = xp.zeros((d, d)), xp.zeros((2, d))
        if seed is None:
            mean = float64.add_block(self.scatter, block, float64.tiling_for(d))
        else:
            mean = int8.add_block(self.scatter, self.errors, block, int8.tiling_for(d, dtype), seed)
            self.precision = "int16" if dtype.kind == "f" else self.precision
        self.groups.append((weight, *mean))

    def moments(self) -> Moments:
        if not self.groups:
            return Moments.empty(self.n_features, self.count)
        xp, upper, (sizes, origins, offsets) = namespace(self.scatter), self.scatter, zip(*self.groups, strict=True)
        weight, mean, mean_low, deviations = pool(np.array(sizes), xp.stack(origins), xp.stack(offsets))
        if len(sizes) > 1:
            upper += deviations.T @ deviations
        index = xp.arange(self.n_features)
        scatter = xp.where(index[:, None] <= index, upper, upper.T)
        rounding = replace(Rounding.none(mean), step=self.errors[0], noise=self.errors[1])
        return Moments(self.count, weight, mean, mean_low, scatter, self.precision, rounding)


def _rows_of(row_bytes: int) -> int:
    return min(MOST_ROWS, max(1, BLOCK_BYTES // row_bytes))


def _pieces(block: Block, rows: int) -> Iterator[Block]:
    for start in range(0, block.n_rows, rows):
        span = slice(start, start + rows)
        yield Block(block.values[span], None if block.weights is None else block.weights[span])


def _is_thin(n_features: int, n_outputs: int) -> bool:
    return min(n_features, n_outputs) <= FUSED_UP_TO and n_features <= WIDEST_FUSED
