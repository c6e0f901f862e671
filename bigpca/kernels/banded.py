"""The kernel that projects dense rows which are too wide for any cache, a band of columns at a time."""

from dataclasses import dataclass

import numpy as np

from bigpca.core.projection import Affine
from bigpca.kernels.base import Projector
from bigpca.kernels.portable import PortableKernel

BAND_COLUMNS = 2**11


@dataclass(frozen=True)
class BandedKernel(PortableKernel):
    """Bands are added in float64, so a float32 sum is never longer than one of them."""

    def projector(self, affine: Affine) -> Projector:
        bands = [slice(start, start + BAND_COLUMNS) for start in range(0, len(affine.mean), BAND_COLUMNS)]
        maps = (Affine(affine.mean[band], affine.mean_low[band], affine.matrix[band]) for band in bands)
        projectors = list(map(super().projector, maps))

        @np.errstate(over="ignore", invalid="ignore")
        def project(values: np.ndarray, out: np.ndarray) -> bool:
            total, part = np.zeros(out.shape), np.empty(out.shape)
            for band, projector in zip(bands, projectors, strict=True):
                projector(values[:, band], part)
                total += part
            out[...] = total if affine.bias is None else total + affine.bias
            return bool(np.isfinite(out).all())

        return project
