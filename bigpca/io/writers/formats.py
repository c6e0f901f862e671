"""The formats of scores, and what their writers share.

A writer is a module with `holds_scores(file, width)`, which says whether a file may be replaced: whether it is marked
as scores, or is an unmarked array of `width` columns. All but `npy` also have `write(path, batches)` and `read_labels`.
"""

from collections.abc import Iterator, Sequence
from importlib import import_module
from pathlib import PurePath
from typing import Any, TypeAlias

import numpy as np

from bigpca._util.atomic import PathLike
from bigpca.core.block import Labels
from bigpca.io.files.urls import redacted

WRITERS = {".npy": "npy", ".parquet": "parquet", ".pq": "parquet", ".zarr": "zarr", ".csv": "csv", ".tsv": "csv"}

Batches: TypeAlias = Iterator[tuple[np.ndarray, Labels | None]]
"""Scores, and any labels that are kept beside them."""


def writer_for(output: PathLike) -> Any:
    suffix = PurePath(output).suffix.lower()
    if suffix not in WRITERS:
        raise ValueError(
            f"Cannot write {redacted(output)}: the output must be a .npy, .parquet, .zarr, .csv or .tsv file."
        )
    return import_module(f"bigpca.io.writers.{WRITERS[suffix]}")


def score_names(width: int) -> list[str]:
    return [f"pca{index}" for index in range(width)]


def ends_with_scores(names: Sequence[str]) -> bool:
    """Whether a table's last columns are pca0, pca1 and so on."""
    width = len(names) - names.index("pca0") if "pca0" in names else 0
    return width > 0 and list(names[-width:]) == score_names(width)


def by_column(scores: np.ndarray) -> np.ndarray:
    """In Fortran order. A transpose that stays in the cache is several times as fast."""
    columns = np.empty_like(scores, order="F")
    for start in range(0, len(scores), 512):
        columns[start : start + 512] = scores[start : start + 512]
    return columns
