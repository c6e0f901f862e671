"""AnnData, in HDF5 or Zarr. Cells are rows, `var` names the features, and the columns of `obs` are labels."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bigpca._util.extras import require
from bigpca.core.block import Labels
from bigpca.io.base import Table
from bigpca.io.files.urls import File
from bigpca.io.formats.sparse import sparse_on_disk
from bigpca.io.formats.store import SlabTable, Stored, StoredTable, choose_array
from bigpca.io.rules.columns import no_such_column
from bigpca.io.scan import Scan
from bigpca.io.views.picked import picked

SHELVES = ("layers", "obsm")


def open_table(file: File, scan: Scan) -> Table:
    from bigpca.io.formats import hdf5

    return hdf5.open_table(file, scan)


def is_anndata(root: Any) -> bool:
    return all(name in root and "_index" in root[name].attrs for name in ("obs", "var"))


def anndata_table(store: Any, root: Any, scan: Scan) -> Table:
    """`store` is the HDF5 or Zarr store whose group `root` is open."""
    matrices = dict(_matrices(root))
    wanted = scan.dataset or ("X" if "X" in matrices else None)
    short = (f"layers/{wanted}", f"obsm/{wanted}", f"{wanted}/X")
    name = choose_array(matrices, next((path for path in (wanted, *short) if path in matrices), wanted), store.file)
    item = root[name]
    table: StoredTable
    if hasattr(item, "shape"):
        table = SlabTable(store, Stored.of(name, item), {})
    else:
        layout = item.attrs["encoding-type"].removesuffix("_matrix")
        table = sparse_on_disk(store, layout, f"{name}/", item.attrs["shape"], Stored.of(name, item["data"]))
    genes = None if name.startswith("obsm/") else root["raw/var" if name == "raw/X" else "var"]
    columns = None if genes is None else tuple(map(str, _values(genes[genes.attrs["_index"]], slice(None))[0]))
    table.schema = replace(table.schema, columns=columns, labels=tuple(_obs_keys(root["obs"])))
    table.labeller = partial(_obs, store)
    return picked(table, scan, store.file)


def _matrices(root: Any) -> Iterator[tuple[str, Stored]]:
    shelved = (f"{shelf}/{name}" for shelf in SHELVES if shelf in root for name in root[shelf])
    for name in ("X", "raw/X", *shelved):
        if name in root and hasattr(item := root[name], "shape"):
            yield name, Stored.of(name, item)
        elif name in root and "shape" in item.attrs:
            yield name, Stored(name, tuple(map(int, item.attrs["shape"])), item["data"].dtype)


def _obs_keys(obs: Any) -> dict[str, str]:
    """Each column's name, and what it is stored under."""
    index = obs.attrs["_index"]
    return {"index" if index == "_index" else index: index, **{name: name for name in obs.attrs["column-order"]}}


def _obs(store: Any, names: Sequence[str], start: int, stop: int) -> Labels:
    pa = require("pyarrow", "Reading label columns")
    columns = {}
    with store.root() as root:
        keys = _obs_keys(root["obs"])
        for name in names:
            if name not in keys:
                raise no_such_column(name, list(keys), store.file)
            values, absent = _values(root["obs"][keys[name]], slice(start, stop))
            columns[name] = pa.array(values, pa.string() if values.dtype == object else None, mask=absent)
    return pa.table(columns)


def _values(item: Any, span: slice) -> tuple[np.ndarray, np.ndarray | None]:
    """A column of a data frame, and which of its values are missing."""
    if not hasattr(item, "shape") and "codes" not in item:
        return _values(item["values"], span)[0], item["mask"][span]
    if not hasattr(item, "shape"):
        codes, categories = item["codes"][span], item["categories"]
    elif "categories" in item.attrs:  # as AnnData 0.7 wrote them
        codes, categories = item[span], item.file[item.attrs["categories"]]
    else:
        values = (item.asstr() if hasattr(item, "asstr") and item.dtype.kind in "OS" else item)[span]
        return values.astype(object) if values.dtype.kind in "TU" else values, None
    names = _values(categories, slice(None))[0]
    return (names[codes] if len(names) else np.full(len(codes), None)), codes < 0
