"""A file of scores, in the format that its name asks for.

Tasks on any backend fill a .npy file in any order. Other formats are then written from it, in order, with the labels.
"""

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from bigpca._util.atomic import PathLike, check_writable
from bigpca._util.progress import Progress
from bigpca.core.block import Labels
from bigpca.io.containers.array import memmap_under
from bigpca.io.files.finding import find_files, is_store, names_files
from bigpca.io.files.urls import Url, file_system, is_url, local_path, reaching, redacted
from bigpca.io.formats import npy
from bigpca.io.scan import Scan, as_scan

WRITERS = {".npy": None, ".parquet": "parquet", ".pq": "parquet", ".zarr": "zarr", ".csv": "csv", ".tsv": "csv"}
BATCH_BYTES = 2**25
"""Of scores. A batch becomes a Parquet row group."""
BATCHES_HELD = 8
"""At most, while one is written and the next is prepared, with their transposes and the writer's buffers."""


def writer_for(output: PathLike, keep: Sequence[str]) -> Any:
    """The module that writes `output`, or None for .npy."""
    suffix, shown = PurePath(output).suffix.lower(), redacted(output)
    if suffix not in WRITERS:
        raise ValueError(f"Cannot write {shown}: the output must be a .npy, .parquet, .zarr, .csv or .tsv file.")
    if keep and suffix == ".npy":
        raise ValueError(f"{shown} can hold only numbers. To keep other columns, write .parquet, .csv or .zarr.")
    return WRITERS[suffix] and import_module(f"bigpca.io.writers.{WRITERS[suffix]}")


def check_output(data: Any, output: PathLike) -> None:
    """Raise if `output` cannot be written, or if writing it would change one of the files that `data` names or maps."""
    scan = as_scan(data)
    mapped = memmap_under(scan.data)
    files = find_files(scan if mapped is None else mapped.filename) or []
    if is_url(output):
        if PurePath(output).suffix.lower() == ".zarr":
            raise ValueError("A Zarr store cannot appear at a URL all at once. Write it locally, or write Parquet.")
        target: Any = Url(*file_system(str(output), storage_options(scan, output)))
        clash = any(f"{target}/".startswith(f"{file}/") for file in files)
    else:
        target = _final_path(output)
        local = (file.resolve() for file in files if isinstance(file, Path))
        clash = any(
            target.is_relative_to(file) or file.is_relative_to(target) or (target.exists() and target.samefile(file))
            for file in local
        )
    if clash:
        raise ValueError(f"{redacted(output)} is also an input. Choose another name for the output.")


def guarded(data: Any, output: PathLike) -> Any:
    """`data`, after `check_output`. An iterator's blocks are checked as they come, before `output` is replaced."""
    check_output(data, output)
    scan = as_scan(data)
    if not isinstance(scan.data, Iterator):
        return data

    def checked(block: Any) -> Any:
        inner = as_scan(block).data
        if names_files(inner) or memmap_under(inner) is not None:
            check_output(replace(scan, data=block) if data is scan else block, output)
        return block

    blocks = map(checked, scan.data)
    return replace(scan, data=blocks) if data is scan else blocks


def storage_options(scan: Scan, url: PathLike) -> Mapping[str, Any] | None:
    """The input's, if it is in the same kind of file system."""
    scheme = str(url).partition("://")[0] + "://"
    others = [name for name in names_files(scan.data) if is_url(name) and not str(name).startswith(scheme)]
    return None if others else scan.storage_options


@contextmanager
def drafted(output: PathLike, options: Mapping[str, Any] | None) -> Iterator[Path]:
    """A path in an empty, hidden folder. What the body writes there becomes `output` if the body succeeds."""
    final = None if is_url(output) else _final_path(output)
    name = PurePath(output).name
    with TemporaryDirectory(".partial", f".{name}.", final and final.parent) as folder:
        draft = Path(folder, name)
        yield draft
        if final is None:
            system, path = file_system(str(output), options)
            with reaching(Url(system, path)):
                system.put_file(str(draft), path)
            return
        if draft.is_dir() and final.exists():
            shutil.move(final, Path(folder, "replaced"))
        draft.replace(final)


def batches(
    scores: Path, labels: Iterator[Labels] | None, progress: Progress, memory_limit: int | None
) -> Iterator[tuple[np.ndarray, Labels | None]]:
    """The scores and the labels side by side. There is one batch even if there are no rows."""
    table = npy.open_table(scores, Scan(scores))
    size = BATCH_BYTES if memory_limit is None else min(BATCH_BYTES, memory_limit // BATCHES_HELD)
    rows = max(1, size // max(table.schema.row_bytes, 256))
    held: list[Labels] = []
    for start in range(0, max(1, table.n_rows), rows):
        values = table.slice(start, min(start + rows, table.n_rows)).read()
        while labels and sum(map(len, held)) < len(values):
            held.append(next(labels))
        progress.advance(len(values))
        if not held:
            yield values, None
            continue
        whole = import_module("pyarrow").concat_tables(held, promote_options="permissive")
        yield values, whole[: len(values)]
        held = [whole[len(values) :]]


def by_column(scores: np.ndarray) -> np.ndarray:
    """In Fortran order. A transpose that stays in the cache is several times as fast."""
    columns = np.empty_like(scores, order="F")
    for start in range(0, len(scores), 512):
        columns[start : start + 512] = scores[start : start + 512]
    return columns


def score_names(width: int) -> list[str]:
    return [f"pca{index}" for index in range(width)]


def _final_path(output: PathLike) -> Path:
    path = local_path(output)
    return path.resolve() if path.suffix.lower() == ".zarr" and is_store(path) else check_writable(path)
