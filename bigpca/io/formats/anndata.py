"""AnnData as it is laid out in HDF5 or Zarr. Cells are rows, `var` names the features, and `obs` holds labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from bigpca._util.extras import require
from bigpca.core.block import Labels
from bigpca.io.base import Table
from bigpca.io.formats.sparse import VECTORS, Vector, sparse_on_disk
from bigpca.io.formats.store import Store, choose_array, item_at
from bigpca.io.rules.columns import check_names
from bigpca.io.rules.dimensions import samples_in_columns
from bigpca.io.scan import Scan
from bigpca.io.views.annotated import AnnotatedTable

SHELVES = ("layers", "obsm")


class Matrix(NamedTuple):
    shape: tuple[int, ...]
    dtype: np.dtype


@dataclass(frozen=True)
class StoredFrame:
    """`obs` or `var`."""

    store: Store
    path: str
    keys: dict[str, str]
    """Each column's name, and what it is stored under. The index comes first."""

    def index_and_masks(self) -> tuple[Sequence[Any], dict[str, np.ndarray]]:
        """The index, and the boolean columns that have no missing values."""
        with self.store.root() as root:
            index, *_ = items = [root[self.path][key] for key in self.keys.values()]
            masks: dict[str, np.ndarray] = {}
            for name, item in zip(self.keys, items, strict=True):
                if (item if hasattr(item, "shape") else item.get("values", np.empty(0))).dtype == bool:
                    values, absent = _values(item, slice(None))
                    masks |= {name: values} if absent is None or not absent.any() else {}
            return _values(index, slice(None))[0].tolist(), masks

    def labels(self, names: Sequence[str], start: int, stop: int) -> Labels:
        pa, columns = require("pyarrow", "Reading label columns"), {}
        check_names(names, list(self.keys), self.store.owner)
        with self.store.root() as root:
            for name in names:
                values, absent = _values(root[self.path][self.keys[name]], slice(start, stop))
                columns[name] = pa.array(values, pa.string() if values.dtype == object else None, mask=absent)
        return pa.table(columns)


def is_anndata(root: Any) -> bool:
    return all(name in root and "_index" in root[name].attrs for name in ("obs", "var"))


def stored_anndata(store: Store, root: Any, scan: Scan) -> Table:
    """`root` is the open group of `store`."""
    path = choose_matrix(dict(_matrices(root)), scan.dataset, store.owner)
    table = store.table(root, path, scan) if hasattr(root[path], "shape") else stored_sparse(store, root, path, scan)
    genes = None if path.startswith("obsm/") else _frame(store, root, "raw/var" if path == "raw/X" else "var")
    return annotated(table, _frame(store, root, "obs"), genes, scan, store.owner)


def stored_sparse(store: Store, root: Any, path: str, scan: Scan) -> Table:
    group = item_at(root, path)
    vectors = {
        name: Vector(store.reader(root, f"{path}/{name}".lstrip("/")), group[name].shape, group[name].dtype)
        for name in VECTORS["csr"]
    }
    layout = group.attrs["encoding-type"].removesuffix("_matrix")
    return sparse_on_disk(layout, group.attrs["shape"], vectors, scan, store.owner)


def choose_matrix(matrices: dict[str, Any], dataset: str | None, owner: object) -> str:
    """A layer, an entry of `obsm` and `raw` may go by their names alone."""
    wanted = dataset or ("X" if "X" in matrices else None)
    paths = (wanted, f"layers/{wanted}", f"obsm/{wanted}", f"{wanted}/X")
    return choose_array(matrices, next((path for path in paths if path in matrices), wanted), owner)


def annotated(table: Any, cells: Any, genes: Any, scan: Scan, owner: object) -> Any:
    """The matrix with its names and labels, from two frames such as `StoredFrame`. With `rows=1`, genes are rows."""
    rows, features = (genes, cells) if samples_in_columns(scan.rows, (1, 1), owner) else (cells, genes)
    schema = replace(table.schema, labels=tuple(rows.keys) if rows else ())
    if features:
        names, masks = features.index_and_masks()
        if len(names) != schema.n_features:
            raise ValueError(f"{owner} is damaged: it has {len(names):,} names for {schema.n_features:,} features.")
        schema = replace(schema, masks=masks, columns=tuple(map(str, names)))
    if rows and isinstance(table, Table):
        return AnnotatedTable(table, schema, rows.labels)
    if rows:
        table.row_labels = rows.labels
    table.schema = schema
    return table


def _matrices(root: Any) -> Iterator[tuple[str, Matrix]]:
    shelved = (f"{shelf}/{name}" for shelf in SHELVES if shelf in root for name in root[shelf])
    for path in ("X", "raw/X", *shelved):
        if path in root and hasattr(item := root[path], "shape"):
            yield path, Matrix(item.shape, item.dtype)
        elif path in root and "shape" in item.attrs:
            yield path, Matrix(tuple(map(int, item.attrs["shape"])), item["data"].dtype)


def _frame(store: Store, root: Any, path: str) -> StoredFrame:
    attrs = root[path].attrs
    index = {"index" if attrs["_index"] == "_index" else attrs["_index"]: attrs["_index"]}
    return StoredFrame(store, path, index | {name: name for name in attrs.get("column-order", ())})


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
