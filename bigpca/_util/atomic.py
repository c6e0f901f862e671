"""Files that get their final name only once they are complete."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]


@contextmanager
def atomic_path(path: str | os.PathLike[str]) -> Iterator[Path]:
    """An empty, hidden file beside `path`, which replaces `path` if the body succeeds and is removed if not."""
    final = check_writable(path)
    draft = final.with_name(f".{final.name}.{secrets.token_hex(4)}.partial")
    draft.touch(exist_ok=False)
    try:
        yield draft
        draft.replace(final)
    finally:
        draft.unlink(missing_ok=True)


def check_writable(path: str | os.PathLike[str]) -> Path:
    """The file that `path` names, or an error that says why it cannot be written."""
    final = Path(path).expanduser().resolve()
    if final.exists() and not final.is_file():
        raise IsADirectoryError(f"Cannot write {path}: it exists and is not a regular file.")
    if not final.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: there is no folder {final.parent}.")
    if not os.access(final.parent, os.W_OK):
        raise PermissionError(f"Cannot write {path}: the folder {final.parent} is not writable.")
    return final
