"""Digests that tell one input from another."""

import hashlib
from collections.abc import Iterable

import numpy as np

from bigpca._util.arrays import Array, dense, to_host
from bigpca.io.base import Partition, TableSource
from bigpca.io.files.urls import stamp

SAMPLED_ROWS = 64
BLOCK_VALUES = 2**20


def identity(source: TableSource) -> str:
    """The same for every copy of some files, wherever it is kept: their names and sizes, and a sample of rows."""
    rows = np.linspace(0, source.table.n_rows, min(SAMPLED_ROWS, source.table.n_rows), endpoint=False, dtype=int)
    files = [(path.name, stamp(path).size) for path in source.paths]
    starts = dict.fromkeys(source.table.chunk_around(row)[0] for row in rows.tolist())  # the quickest rows to reach
    sample = (dense(source.table.slice(row, row + 1).read()) for row in starts)
    return digest((source.n_rows, source.schema.n_features, source.schema.dtype.name, files, source.reading), sample)


def state(source: TableSource) -> str:
    """Changes when the input does. Files are judged by when they were written, and rows in memory by their values."""
    arrays: Iterable[Array] = []
    if not source.paths:
        rows = max(1, BLOCK_VALUES // source.schema.n_features)
        arrays = (block.values for block in Partition(source.table).blocks(rows))
    return digest((identity(source), [stamp(path).version for path in source.paths]), arrays)


def digest(facts: object, arrays: Iterable[Array] = ()) -> str:
    result = hashlib.sha256(repr(facts).encode())
    for array in arrays:
        result.update(np.ascontiguousarray(to_host(array)).data)
    return result.hexdigest()[:16]
