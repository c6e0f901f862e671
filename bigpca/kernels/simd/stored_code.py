"""Machine code, kept on disk so that only the first process to need a program waits for the compiler."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

import llvmlite
from llvmlite.binding import get_process_triple, llvm_version_info
from platformdirs import user_cache_dir

from bigpca._util.atomic import atomic_path

GENERATORS = [hashlib.sha256(path.read_bytes()).hexdigest() for path in sorted(Path(__file__).parent.glob("*.py"))]
CHECKSUM_BYTES = 32


def path_for(program: str) -> Path | None:
    """The name covers all that decides the code. There is none if the cache is off, or the sources are not files."""
    folder = os.environ.get("BIGPCA_CACHE")
    if folder is None:
        with suppress(RuntimeError):  # the user has no home folder
            folder = user_cache_dir("bigpca", appauthor=False)
    key = repr((program, GENERATORS, llvmlite.__version__, llvm_version_info, get_process_triple()))
    return Path(folder, hashlib.sha256(key.encode()).hexdigest()[:32]) if folder and GENERATORS else None


def load(path: Path) -> bytes | None:
    """None if the file is absent or damaged. It is to be run, so one that another user wrote is passed over too."""
    with suppress(OSError), open(path, "rb") as file:
        checksum, code = file.read(CHECKSUM_BYTES), file.read()
        trusted = os.fstat(file.fileno()).st_uid in (0, os.getuid() if hasattr(os, "getuid") else 0)
        if trusted and checksum == hashlib.sha256(code).digest():
            return code
    return None


def save(path: Path, code: bytes) -> None:
    with suppress(OSError):  # where it cannot be kept, the next process compiles it again
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with atomic_path(path) as draft:
            draft.write_bytes(hashlib.sha256(code).digest() + code)
