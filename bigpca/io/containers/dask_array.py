"""Dask arrays of two dimensions."""

from typing import Any

from bigpca.io.containers.chunked import ChunkedSource
from bigpca.io.scan import Scan

OPTIONS = ()


def open_table(data: Any, scan: Scan) -> ChunkedSource:
    return ChunkedSource(data)
