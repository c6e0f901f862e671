"""Digests that tell one input from another."""

import hashlib
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from bigpca._util.arrays import Array, dense, to_host
from bigpca.io.base import Partition, TableSource
from bigpca.io.files.urls import File, Stamp

SAMPLED_ROWS = 64
BLOCK_VALUES = 2**20


def identity(source: TableSource) -> str:
    """The same for every copy of some files, wherever it is kept: their names and sizes, and a sample of rows."""
    rows = np.linspace(0, source.table.n_rows, min(SAMPLED_ROWS, source.table.n_rows), endpoint=False, dtype=int)
    files = [(file.name, found.size) for file, found in _stamps(source)]
    starts = dict.fromkeys(source.table.chunk_around(row)[0] for row in rows.tolist())  # the quickest rows to reach
    sample = (dense(source.table.slice(row, row + 1).read()) for row in starts)
    return digest((source.n_rows, source.schema.n_features, source.schema.dtype.name, files, source.reading), sample)


def place(source: TableSource) -> str:
    """The same on every machine that shares these files, but not for a copy at the same path on another disk."""
    first = source.paths[0]
    if not isinstance(first, Path):
        return digest(str(first))
    folder = first.resolve().parent
    return digest((str(folder), folder.stat().st_ino, os.statvfs(folder).f_fsid if hasattr(os, "statvfs") else 0))


def version(source: TableSource) -> str:
    return digest([found.version for _, found in _stamps(source)])


def state(source: TableSource) -> str:
    """Changes when the input does. Files are judged by when they were written, if known, and all else by its values."""
    arrays: Iterable[Array] = []
    if not (source.paths and all(found.version for _, found in _stamps(source))):
        rows = max(1, BLOCK_VALUES // source.schema.n_features)
        arrays = (block.values for block in Partition(source.table).blocks(rows))
    return digest((identity(source), version(source), checksum(arrays)))


def checksum(arrays: Iterable[Array]) -> str:
    """Of values that may be many. SHA-256 would take longer than the fit."""
    from xxhash import xxh3_128

    return _hashed(xxh3_128(), arrays)


def digest(facts: object, arrays: Iterable[Array] = ()) -> str:
    return _hashed(hashlib.sha256(repr(facts).encode()), arrays)[:16]


def _hashed(hasher: Any, arrays: Iterable[Array]) -> str:
    for array in arrays:
        hasher.update(np.ascontiguousarray(to_host(array)).data)
    return hasher.hexdigest()


def _stamps(source: TableSource) -> list[tuple[File, Stamp]]:
    return [(file, found) for file, found in source.versions.items() if isinstance(found, Stamp)]
