"""From paths, URLs, globs and folders to a list of files."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from glob import glob, has_magic
from pathlib import Path, PurePosixPath
from typing import Any

from bigpca._util.atomic import PathLike
from bigpca.io import formats
from bigpca.io.files.urls import File, Url, described, file_system, is_url, local_path, reaching
from bigpca.io.scan import Scan, as_scan

ZARR_MARKS = {"zarr.json", ".zarray", ".zgroup"}
TABLE_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}
"""Such tables keep files whose rows have been deleted."""


def find_files(data: Any) -> list[File] | None:
    """The files that `data` names, in order, or None if it is not a path, a URL, a list of them or a scan of one."""
    scan = as_scan(data)
    return [file for name in names_files(scan.data) for file in _expand(name, scan)] or None


def names_files(data: Any) -> Sequence[PathLike | Url]:
    """The paths and URLs that `data` consists of, if it does."""
    names = data if isinstance(data, list | tuple) else [data]
    return names if all(isinstance(name, str | os.PathLike | Url) for name in names) else ()


def one_file(name: PathLike | Url, scan: Scan | None = None) -> File:
    if is_url(name):
        return _remote(str(name), scan or Scan(name))[0]
    return name if isinstance(name, Url) else local_path(name)


def is_store(path: Path) -> bool:
    return any((path / mark).is_file() for mark in ZARR_MARKS)


def _expand(name: PathLike | Url, scan: Scan) -> Sequence[File]:
    if isinstance(name, Url):
        return [name]
    if is_url(name):
        return _remote(str(name), scan)
    if name == "":  # as from a shell variable that is not set. Path would take it for the current folder
        raise FileNotFoundError("An input's name is empty.")
    path = local_path(name)
    if path.is_file() or is_store(path):
        return [path.absolute()]
    if path.is_dir():
        return _data_files(path, _walk(path.absolute()), scan)
    matches = [Path(match).absolute() for match in glob(str(path), recursive=True)]
    if folders := [match for match in matches if match.is_dir() and "**" not in str(path)]:
        return [
            file for match in _in_order(matches) for file in (_expand(match, scan) if match in folders else [match])
        ]
    return _matches(path, [match for match in matches if match.is_file() or is_store(match)])


def _walk(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if _is_visible(path.name, folder):
            yield from _walk(path) if path.is_dir() and not is_store(path) else [path]


def _remote(url: str, scan: Scan) -> Sequence[File]:
    system, path = file_system(url, scan.storage_options)
    whole, on_web = Url(system, path), url.startswith("http")
    with reaching(whole):
        if has_magic(path) and not on_web:
            return _matches(whole, list(_listed(system, system.glob(path, detail=True), scan)))
        if on_web and formats.format_by_name(whole.name) == "zarr":  # a web server lists no folders
            return [replace(whole, store=True)]
        return _remote_path(system, path, system.info(path), scan)


def _listed(system: Any, listing: dict[str, Any], scan: Scan) -> Iterator[File]:
    for path, info in listing.items():
        yield from _remote_path(system, path, info, scan)


def _remote_path(system: Any, path: str, info: dict[str, Any], scan: Scan) -> Sequence[File]:
    if info["type"] != "directory":
        return [described(system, path, info)]
    folder, listing = Url(system, path), system.find(path, detail=True)
    stores = {name.rpartition("/")[0] for name in listing if name.rpartition("/")[2] in ZARR_MARKS}
    found: dict[str, list[Url]] = {}
    for name, facts in listing.items():
        parts = PurePosixPath(name.removeprefix(path).lstrip("/")).parts
        ancestors = ("/".join([path.rstrip("/"), *parts[:depth]]) for depth in range(len(parts)))
        owner = next((ancestor for ancestor in ancestors if ancestor in stores), name)
        if all(_is_visible(part, folder) for part in owner.removeprefix(path.rstrip("/")).split("/")):
            found.setdefault(owner, []).append(described(system, name, facts))
    files = [members[0] if owner not in stores else _store(owner, members) for owner, members in found.items()]
    return files if path.rstrip("/") in stores else _data_files(folder, files, scan)


def _store(path: str, members: list[Url]) -> Url:
    from bigpca.io.files.fingerprint import digest

    version = digest([member.version for member in members])
    return replace(members[0], path=path, size=sum(member.size for member in members), version=version, store=True)


def _is_visible(name: str, folder: File) -> bool:
    if name in TABLE_LOGS:
        raise ValueError(f"{folder} is a {TABLE_LOGS[name]} table. Pass the list of its current files.")
    return not name.startswith((".", "_", "~$"))


def _data_files(folder: File, files: Iterable[File], scan: Scan) -> list[File]:
    """Those of a folder's files that hold rows. Models and summaries are often saved beside them."""
    kinds: dict[str, list[File]] = {}
    for file in files:
        name = formats.format_by_name(file.name, in_folder=True)
        if name and not (name == "npz" and formats.is_saved(file)):
            kinds.setdefault(name, []).append(file)
    if scan.format:
        kinds = {name: found for name, found in kinds.items() if name == scan.format}
    if not kinds:
        raise FileNotFoundError(f"The folder {folder} holds no data file. For other names, use a glob: '{folder}/*'")
    if len(kinds) > 1:
        examples = ", ".join(sorted(found[0].name for found in kinds.values()))
        raise ValueError(f"The folder {folder} mixes formats ({examples}). Choose with a glob or format (--format).")
    return _in_order(*kinds.values())


def _matches(pattern: File, files: Sequence[File]) -> list[File]:
    if not files:
        raise FileNotFoundError(f"No file matches {pattern}.")
    return _in_order(files)


def _in_order(files: Iterable[File]) -> list[File]:
    """With part2 before part10."""

    def key(file: File) -> list[str | int]:
        return [int(run) if index % 2 else run for index, run in enumerate(re.split(r"(\d+)", str(file)))]

    return sorted(dict.fromkeys(files), key=key)
