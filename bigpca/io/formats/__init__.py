"""File formats, a module for each, and how to tell which one a file has.

Each module has `open_table(file, scan)`, and imports its format's library when it is first needed.
"""

import zipfile
from pathlib import PurePosixPath

from bigpca.io.files.urls import File, Url, reaching

SUFFIXES = {
    "npy": (".npy",),
    "npz": (".npz",),
    "parquet": (".parquet", ".pq", ".parq"),
    "arrow": (".arrow", ".arrows", ".feather", ".ipc"),
    "csv": (".csv", ".tsv", ".tab", ".psv"),
    "hdf5": (".h5", ".hdf5", ".hdf", ".he5"),
    "h5ad": (".h5ad",),
    "netcdf": (".nc", ".nc4", ".cdf"),
    "zarr": (".zarr",),
}
TEXT_SUFFIXES = (".txt", ".dat", ".data")
"""Read as CSV when they are named, but passed over in a folder, where they tend to be notes."""
COMPRESSED = (".gz", ".bz2", ".xz", ".zst", ".zip")
SIGNATURES = {
    b"\x93NUMPY": "npy",
    b"PK\x03\x04": "npz",
    b"PAR1": "parquet",
    b"ARROW1": "arrow",
    b"\x89HDF": "hdf5",
    b"CDF": "netcdf",
}


def format_by_name(name: str, in_folder: bool = False) -> str | None:
    path = PurePosixPath(name.lower())
    suffix = PurePosixPath(path.stem).suffix if path.suffix in COMPRESSED else path.suffix
    if suffix in TEXT_SUFFIXES and not in_folder:
        return "csv"
    found = next((name for name, suffixes in SUFFIXES.items() if suffix in suffixes), None)
    return None if path.suffix in COMPRESSED and found != "csv" else found


def format_of(file: File) -> str:
    if file.is_dir():
        return "zarr"
    if found := format_by_name(file.name):
        return found
    head = _head(file)
    for signature, name in SIGNATURES.items():
        if head.startswith(signature) and not file.name.lower().endswith((".xlsx", ".ods")):
            return name
    raise ValueError(
        f"Cannot tell the format of {file}. If it is one of {', '.join(SUFFIXES)}, give format (--format)."
    )


def is_saved(file: File) -> bool:
    """Whether the file is a summary or a model, and not data. They can be saved under any name."""
    named = format_by_name(file.name)
    if file.is_dir() or (isinstance(file, Url) and named not in (None, "npz")):  # spare a request for each shard
        return False
    if named != "npz" and not _head(file).startswith(b"PK\x03\x04"):
        return False
    try:
        with reaching(file), file.open("rb") as stream, zipfile.ZipFile(stream) as archive:
            return "format_version.npy" in archive.namelist()
    except (zipfile.BadZipFile, NotImplementedError, ValueError):  # loading it will say that it is damaged
        return named in (None, "npz")


def _head(file: File) -> bytes:
    with reaching(file), file.open("rb") as stream:
        return stream.read(8)
