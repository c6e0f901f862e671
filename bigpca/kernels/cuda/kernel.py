"""The portable kernel with cuBLAS for its products. Nothing here waits for the device."""

from dataclasses import dataclass

from bigpca._util.arrays import Array, namespace
from bigpca.kernels.base import Spread
from bigpca.kernels.portable import PortableKernel

BLOCK_BYTES = 2**29
"""The size of a block once it is centred."""
SYRK_FROM = 2048
"""A narrower product has too few output tiles to occupy a GPU, so its rows are cut into a batch of products."""


@dataclass(frozen=True)
class CudaKernel(PortableKernel):
    @property
    def name(self) -> str:
        return "cuda"

    def block_rows(self, n_features: int) -> int:
        return max(1, BLOCK_BYTES // (8 * n_features))

    def projection_rows(self, n_features: int, n_outputs: int) -> int:
        return self.block_rows(max(n_features, n_outputs))

    def product_rows(self, n_features: int) -> int:
        return self.block_rows(n_features)

    def workspace(self, n_features: int) -> int:
        """Centring 64-bit integers holds three copies of a block, which is more than a batched product does."""
        return 8 * (3 * n_features + 1) * self.block_rows(n_features)

    def add_products(self, scatter: Array, rows: Array, spread: Spread) -> None:
        from cupy import cublas

        rows = namespace(rows).ascontiguousarray(rows)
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
