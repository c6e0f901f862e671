"""Which parts of an HDF5 dataset were never written."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from bigpca._util.extras import require
from bigpca.io.rules.cf import Packing
from bigpca.io.rules.unwritten import absent, may_be_absent

h5py = require("h5py", "Reading HDF5")


def check_written(
    array: Any, shape: tuple[int, ...], packing: Packing, fill_chunks: bool | None, owner: object
) -> None:
    """Refuse a dataset that does not store all of `shape`, unless what it lacks may be filled in."""
    if fill_chunks or not array.size:
        return
    fills = array.id.get_create_plist().get_fill_time() != h5py.h5d.FILL_TIME_NEVER
    may_lack = fills and may_be_absent(array.fillvalue, array.dtype, packing, fill_chunks)
    if not may_lack and (what := "the end" if shape != array.shape else _unwritten(array)):
        raise absent(f"{what} of {array.name[1:]}", owner, array.fillvalue)
    for mapping, source in _sources(array):
        if source is not None and _reaches(source, mapping.src_space):
            check_written(source, source.shape, packing, fill_chunks, source.file.filename)
        elif not may_lack:
            raise absent(f"the source {mapping.dset_name} in {mapping.file_name}", owner, array.fillvalue)


def _unwritten(array: Any) -> str | None:
    """A dataset gets its shape before its values, and room for a chunk only when that is first written."""
    if array.is_virtual:
        mapped = sum(mapping.vspace.get_select_npoints() for mapping in array.virtual_sources())
        return "a source for some rows" if mapped < array.size else None
    if array.external:
        held = sum(min(size, Path(name).stat().st_size - offset) for name, offset, size in array.external)
        return "the end of the external file" if held < array.nbytes else None
    if not array.chunks:
        return None if array.id.get_storage_size() else "the content"
    expected = math.prod(-(-length // size) for length, size in zip(array.shape, array.chunks, strict=True))
    found = array.id.get_num_chunks()
    return f"a part ({expected - found:,} of {expected:,} chunks)" if found < expected else None


def _sources(array: Any) -> Iterator[tuple[Any, Any]]:
    """Each mapping of a virtual dataset, with its source or None. Files are looked for where HDF5 looks."""
    for mapping in array.virtual_sources() if array.is_virtual else ():
        if mapping.file_name == ".":
            yield mapping, array.file.get(mapping.dset_name)
            continue
        name, folder = Path(mapping.file_name), Path(array.file.filename).parent
        places = [folder / name, *([folder / name.name] if name.is_absolute() else []), name]
        if array.file.driver != "fileobj" and (found := next(filter(Path.is_file, places), None)):
            with h5py.File(found, "r") as file:
                yield mapping, file.get(mapping.dset_name)
        else:
            yield mapping, None


def _reaches(source: Any, selection: Any) -> bool:
    if selection.get_select_type() != h5py.h5s.SEL_HYPERSLABS:
        return True
    return all(last < length for last, length in zip(selection.get_select_bounds()[1], source.shape, strict=True))
