"""A box of a chunked array, put together from chunks that are decoded outside the format's library."""

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

import numpy as np

from bigpca.io.formats.slabs import Box


def assembled(array: Any, box: Box, decode: Callable[[tuple[int, ...]], np.ndarray | None]) -> np.ndarray:
    """`array[box]`. `decode` gives the values of the chunk that starts at an index, or None to leave it to `array`."""
    chunks, origin = array.chunks, [part.start for part in box]
    starts = (range(part.start // size * size, part.stop, size) for part, size in zip(box, chunks, strict=True))
    corners = list(product(*starts))
    slab = np.empty([part.stop - part.start for part in box], array.dtype)
    for corner in corners:
        shared = tuple(
            slice(max(part.start, at), min(part.stop, at + size))
            for part, at, size in zip(box, corner, chunks, strict=True)
        )
        chunk = decode(corner)
        values = array[shared] if chunk is None else chunk.reshape(chunks)[_shifted(shared, corner)]
        if len(corners) == 1 and values.flags.c_contiguous:
            return values
        slab[_shifted(shared, origin)] = values
    return slab


def _shifted(box: Box, origin: Sequence[int]) -> Box:
    return tuple(slice(part.start - at, part.stop - at) for part, at in zip(box, origin, strict=True))
