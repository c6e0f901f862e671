"""Every kind of input, as a `Source` of partitions."""

import sys
from collections.abc import Iterator
from typing import Any

from bigpca.sources.array import array_table, as_array
from bigpca.sources.base import Source, Table, TableSource
from bigpca.sources.checks import checked_weights
from bigpca.sources.files import files_table, find_files
from bigpca.sources.frame import frame_table
from bigpca.sources.gridded import grid_table, on_grid
from bigpca.sources.labelled import is_frame, labelled_table
from bigpca.sources.scan import Scan
from bigpca.sources.stream import StreamSource

DASK_TYPES = (("dask.array", "Array"), ("dask.dataframe", "DataFrame"), ("dask.dataframe", "Series"))


def open_source(data: Any, sample_weight: Any = None) -> Source:
    source: Source
    values, grid = on_grid(data) or (data, None)
    if is_dask(values):
        from bigpca.sources.chunked import ChunkedSource

        return ChunkedSource(values, sample_weight, grid)
    if isinstance(data, Iterator):
        source = StreamSource(map(open_table, data))
    elif paths := find_files(data):
        source = TableSource(files_table(paths))
        source.paths = tuple(paths)
    else:
        source = TableSource(open_table(data))
    if sample_weight is not None:
        source.weights = checked_weights(as_array(sample_weight), source.n_rows)
    return source


def open_table(data: Any) -> Table:
    if gridded := on_grid(data):
        return grid_table(*gridded)
    if isinstance(data, Scan):
        return labelled_table(data.data, data) if is_frame(data.data) else open_table(data.data)
    if paths := find_files(data):
        return files_table(paths)
    return frame_table(data) or array_table(data)


def is_dask(data: Any) -> bool:
    return any(isinstance(data, getattr(sys.modules.get(module), name, ())) for module, name in DASK_TYPES)
