"""A slab of an HDF5 or Zarr array, put together from chunks that the calling thread decodes."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np

from bigpca.io.formats.store import Box


def assembled(array: Any, box: Box, decode: Callable[[tuple[int, ...]], np.ndarray | None]) -> np.ndarray:
    """`array[box]`. `decode` gives the values of the chunk that starts at an index, or None to leave it to `array`."""
    shape, chunks = array.shape, array.chunks
    spans = [part.indices(size)[:2] for part, size in zip([*box, *[slice(None)] * len(shape)], shape, strict=False)]
    starts = (range(start // size * size, stop, size) for (start, stop), size in zip(spans, chunks, strict=True))
    corners = list(product(*starts))
    slab = np.empty([stop - start for start, stop in spans], array.dtype)
    for corner in corners:
        shared = [
            (max(start, at), min(stop, at + size))
            for (start, stop), at, size in zip(spans, corner, chunks, strict=True)
        ]
        if (chunk := decode(corner)) is None:
            values = array[_shifted(shared, [0] * len(shape))]
        else:
            values = chunk.reshape(chunks)[_shifted(shared, corner)]
        if len(corners) == 1 and values.flags.c_contiguous:
            return values
        slab[_shifted(shared, [start for start, _ in spans])] = values
    return slab


def _shifted(spans: Sequence[tuple[int, int]], origin: Sequence[int]) -> Box:
    return tuple(slice(start - at, stop - at) for (start, stop), at in zip(spans, origin, strict=True))
