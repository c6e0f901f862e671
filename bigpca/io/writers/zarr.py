"""Scores as a Zarr array. With kept columns it is a group: the array "scores", and one for each column."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from bigpca._util.extras import require
from bigpca.core.block import Labels
from bigpca.io.files.urls import File
from bigpca.io.rules.labels import typed_labels as read_labels  # noqa: F401
from bigpca.io.writers.formats import Batches

zarr = require("zarr", "Writing Zarr")

CHUNK_BYTES = 2**22
"""About. Chunks divide a batch, so that none is written twice."""


def write(path: Path, batches: Batches) -> None:
    arrays: dict[str, Any] = {}
    for scores, labels in batches:
        columns = {"": scores} if labels is None else {"scores": scores, **_columns(labels)}
        for name, values in columns.items():
            if name not in arrays:
                rows = len(values) // math.gcd(len(values), 2 ** (values.nbytes // 2 // CHUNK_BYTES).bit_length())
                arrays[name] = zarr.create_array(
                    path,
                    name=name or None,
                    shape=(0, *values.shape[1:]),
                    chunks=(max(1, rows), *values.shape[1:]),
                    dtype=str if values.dtype == object else values.dtype,
                    compressors=None if values is scores else "auto",  # scores hardly compress
                    config={"write_empty_chunks": True},
                )
            arrays[name].append(values)
    zarr.open(path, mode="r+").attrs["bigpca"] = "scores"


def holds_scores(file: File, width: int | None) -> bool:
    root = zarr.open(file, mode="r")
    scores = root.get("scores") if isinstance(root, zarr.Group) else root
    return root.attrs.get("bigpca") == "scores" or getattr(scores, "shape", ())[1:] == (width,)


def _columns(labels: Labels) -> dict[str, np.ndarray]:
    columns = {}
    for name, column in zip(labels.column_names, labels.columns, strict=True):
        if name == "scores" or "/" in name:
            raise ValueError(f"A kept column cannot be named {name!r} in Zarr. Write Parquet.")
        is_object = np.asarray(column[:0]).dtype == object
        if column.type.num_fields or (
            column.null_count and not is_object and np.asarray(column[:0]).dtype.kind in "biu"
        ):
            raise ValueError(
                f"Zarr cannot hold the column {name!r}, which has lists or missing integers. Write Parquet."
            )
        columns[name] = np.asarray(column.cast("string").fill_null("") if is_object else column)
    return columns
