"""Files behind URLs, through fsspec."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO, NamedTuple, TypeAlias
from urllib.parse import urlsplit
from zipfile import BadZipFile

from bigpca._util.extras import require

REQUEST_BYTES = 2**22
"""The least that a request asks for. The file systems' own defaults, up to 50 MB, would be held by every thread."""
EXTRAS = {"s3": "s3fs", "s3a": "s3fs", "gs": "gcsfs", "gcs": "gcsfs", "az": "adlfs", "abfs": "adlfs"}
URL_IN_TEXT = re.compile(r"""(\w\w:/+)(?:[^/\s]*@)?([^?\s]*)(?:\?[^\s'"=]*=[^\s'"]*)?""")


@dataclass(frozen=True)
class Url:
    """As much of `Path` as the readers use. Another process can open it too."""

    system: Any = field(repr=False)
    path: str = field(repr=False)
    size: int = 0
    version: str = ""
    """Whatever the server changes when the file is written."""
    store: bool = False

    def __str__(self) -> str:
        """Without a password or a signed query, since it ends up in messages and saved summaries."""
        parts = urlsplit(self.path if "://" in self.path else self.system.unstrip_protocol(self.path))
        return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"

    @property
    def name(self) -> str:
        return PurePosixPath(str(self)).name

    def open(self, mode: str = "rb", least: int = REQUEST_BYTES) -> BinaryIO:
        return self.system.open(self.path, mode, block_size=least)

    def is_dir(self) -> bool:
        return self.store

    def resolve(self) -> "Url":
        return self


File: TypeAlias = Path | Url
"""A file, or the folder of a Zarr store."""


class Stamp(NamedTuple):
    size: int
    version: object


def stamp(file: File) -> Stamp:
    """What changes when a file does. For a folder, that is the same of all the files in it."""
    if isinstance(file, Url):
        return Stamp(file.size, file.version)
    found = [path.stat() for path in (sorted(file.rglob("*")) if file.is_dir() else [file]) if path.is_file()]
    return Stamp(sum(stat.st_size for stat in found), hash(tuple(stat.st_mtime_ns for stat in found)))


def redacted(text: object) -> str:
    """Without the passwords and signed queries of the URLs in it."""
    return URL_IN_TEXT.sub(r"\1\2", str(text))


@contextmanager
def reaching(file: File) -> Iterator[None]:
    """Each file system has errors of its own, which may quote a URL in full."""
    try:
        yield
    except Exception as error:
        if isinstance(file, Path) or isinstance(error, ValueError | BadZipFile | ImportError | MemoryError):
            raise
        if isinstance(error, FileNotFoundError):
            raise FileNotFoundError(f"No file matches {file}.") from None
        raise OSError(f"Cannot reach {file}: {redacted(error)}") from None


def is_url(name: object) -> bool:
    return isinstance(name, str) and "://" in name and not name.startswith("file://")


def local_path(name: str | os.PathLike[str]) -> Path:
    return Path(os.fspath(name).removeprefix("file://")).expanduser()


def file_system(url: str, options: Mapping[str, Any] | None) -> tuple[Any, str]:
    """The file system of `url`, with nothing remembered of earlier listings, and the path in it."""
    if package := EXTRAS.get(url.partition("://")[0]):
        try:
            __import__(package)
        except ImportError:
            raise ImportError(f"This URL needs {package}. Run: pip install {package}") from None
    system, path = require("fsspec", "Reading a URL").url_to_fs(url, **options or {})
    system.invalidate_cache()
    return system, path


def described(system: Any, path: str, info: Mapping[str, Any]) -> Url:
    version = [info.get(key) for key in ("ETag", "etag", "mtime", "LastModified", "Last-Modified", "created")]
    return Url(system, path, info.get("size") or 0, str(version))
