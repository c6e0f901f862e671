"""A file of scores, in the format that its name asks for.

Tasks on any backend fill a .npy file in any order. Other formats are then written from it, in order, with the labels.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from typing import Any

from bigpca._util.atomic import PathLike, atomic_path
from bigpca._util.progress import Progress
from bigpca.core.block import Labels
from bigpca.io.files.remote import asked
from bigpca.io.files.urls import is_url, local_path, parsed, redacted
from bigpca.io.formats import npy
from bigpca.io.scan import Scan
from bigpca.io.writers import formats
from bigpca.io.writers.formats import Batches, score_names
from bigpca.io.writers.guard import check_output, guarded, is_zarr, storage_options

__all__ = ["batches", "check_output", "drafted", "guarded", "score_names", "storage_options", "writer_for"]

BATCH_BYTES = 2**25
"""Of scores. A batch becomes a Parquet row group."""
BATCHES_HELD = 8
"""At most, while one is written and the next is prepared, with their transposes and the writer's buffers."""


def writer_for(output: PathLike, keep: Sequence[str]) -> Any:
    """The module that writes `output` from a .npy file of the scores, or None if that file is the output."""
    writer = formats.writer_for(output)
    if hasattr(writer, "write"):
        return writer
    if keep:
        raise ValueError(f"{redacted(output)} can hold only numbers. To keep other columns, write .parquet or .csv.")
    return None


@contextmanager
def drafted(output: PathLike, options: Mapping[str, Any] | None) -> Iterator[Path]:
    """`atomic_path` for a path or a URL. An object store shows an upload only once it is complete."""
    if not is_url(output):
        with atomic_path(local_path(output), folder=is_zarr(output)) as draft:
            yield draft
        return
    url = parsed(str(output), options)
    with TemporaryDirectory(".partial", "bigpca-") as scratch:
        draft = Path(scratch, "output").with_suffix(PurePath(url.name).suffix)
        yield draft
        asked(lambda: url.system.put_file(str(draft), url.path), url)


def batches(scores: Path, labels: Iterator[Labels] | None, progress: Progress, memory_limit: int | None) -> Batches:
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
