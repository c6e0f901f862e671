"""From paths, globs and folders to one table."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from glob import glob
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from bigpca.sources.base import Table
from bigpca.sources.checks import check_same_columns
from bigpca.sources.npy import npy_table
from bigpca.sources.stack import StackedTable

PathLike: TypeAlias = str | os.PathLike[str]


def find_files(data: Any) -> list[Path] | None:
    """The files that `data` names, in order, or None if it is not a path or a list of paths."""
    names = data if isinstance(data, list | tuple) else [data]
    if not names or not all(isinstance(name, str | os.PathLike) for name in names):
        return None
    return [path for name in names for path in _expand(Path(name).expanduser())]


def files_table(paths: Sequence[Path]) -> Table:
    tables = [npy_table(path) for path in paths]
    first = tables[0].schema
    for path, table in zip(paths, tables, strict=True):
        found = table.schema.n_features, table.schema.columns
        check_same_columns(found, (first.n_features, first.columns), str(path), str(paths[0]))
    dtype = np.result_type(*{table.schema.dtype for table in tables})
    return tables[0] if len(tables) == 1 else StackedTable(tables, replace(first, dtype=dtype))


def _expand(name: Path) -> list[Path]:
    if name.is_file():
        return [name.absolute()]
    if name.is_dir():
        paths = [path for path in name.glob("[!.]*.npy") if path.is_file()]
        fault = f"The folder {name} holds no .npy file."
    else:
        paths = [path for path in map(Path, glob(str(name), recursive=True)) if path.is_file()]
        fault = f"No file matches {name}."
    if not paths:
        raise FileNotFoundError(fault)
    return sorted((path.absolute() for path in paths), key=_natural_order)


def _natural_order(path: Path) -> list[str | int]:
    """A key that puts part2 before part10."""
    return [int(run) if index % 2 else run for index, run in enumerate(re.split(r"(\d+)", str(path)))]
