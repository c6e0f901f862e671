"""Requests to a server: a passing error is retried, a short reply is completed, and no message holds a secret."""

import gc
import io
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from bigpca._util.text import redacted

T = TypeVar("T")

PAUSES = (0.1, 0.5, 2.0, 5.0)
"""In seconds, before each new attempt."""
PASSING_STATUSES = {408, 429, 500, 502, 503, 504}
BROKEN_REPLIES = {
    *("ClientOSError", "ClientPayloadError", "ServerDisconnectedError", "SocketTimeoutError"),
    *("ResponseStreamingError", "ReadTimeoutError"),
}
"""aiohttp's and botocore's, by name, since neither need be installed."""


def asked(request: Callable[[], T], file: object) -> T:
    """The answer to a request about `file`. Each file system has errors of its own, which may quote a URL in full."""
    pauses = iter(PAUSES)
    while True:
        try:
            return request()
        except (ImportError, MemoryError):
            raise
        except Exception as error:
            if not (is_passing(error) and (pause := next(pauses, 0))):
                raise explained(error, file) from None
        time.sleep(pause)


def is_passing(error: BaseException) -> bool:
    """Whether the same request may well succeed in a moment."""
    error = _cause(error)
    is_broken = isinstance(error, ConnectionResetError) or type(error).__name__ in BROKEN_REPLIES
    return is_broken or getattr(error, "status", None) in PASSING_STATUSES


def explained(error: BaseException, file: object) -> OSError:
    error = _cause(error)
    status = getattr(error, "status", None)
    if isinstance(error, FileNotFoundError) or status == 404:
        return FileNotFoundError(f"No file matches {file}.")
    reason = f"the server answered with status {status}." if status else redacted(error) or type(error).__name__
    return ConnectionError(f"Cannot reach {file}: {reason}")


def _cause(error: BaseException) -> BaseException:
    """fsspec wraps a web server's errors, and calls any failure to learn a file's size a missing file."""
    cause = error.__cause__
    is_wrapped = "aiohttp" not in type(error).__module__ and "aiohttp" in type(cause).__module__
    return cause if cause and is_wrapped else error


class RangeReader(io.RawIOBase):
    """A request for each read. A reply may be short, so use it under a `BufferedReader`, which asks for the rest."""

    def __init__(self, system: Any, path: str, size: int, name: str) -> None:
        self.system, self.path, self.size, self.name = system, path, size, name
        self.position = 0
        self.opened: Any = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        position = offset + (0, self.position, self.size)[whence]
        if position < 0:
            raise OSError(f"{self.name} has no byte {position}.")
        self.position = position
        return position

    def readinto(self, buffer: Any) -> int:
        wanted = min(len(buffer), self.size - self.position)
        if wanted <= 0:
            return 0
        with _safe_for_h5py():
            reply = asked(lambda: self._fetch(wanted), self.name)
        if not 0 < len(reply) <= wanted:
            raise ConnectionError(
                f"The server sent {len(reply):,} bytes of {self.name} where {wanted:,} were asked for. "
                "The file may have changed."
            )
        buffer[: len(reply)] = reply
        self.position += len(reply)
        return len(reply)

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self.read(max(0, self.size - self.position)), b""))

    def close(self) -> None:
        if self.opened is not None:
            self.opened.close()
        super().close()

    def _fetch(self, size: int) -> bytes:
        if self.opened is None:
            self.opened = self.system.open(self.path, "rb", cache_type="none")
        self.opened.seek(self.position)
        return self.opened.read(size)


@contextmanager
def _safe_for_h5py() -> Iterator[None]:
    """h5py holds its lock while it waits for a read, so the garbage collector must wait too.

    If it ran in the thread that makes the request, and freed one of h5py's objects, each would wait for the other.
    """
    lock = getattr(sys.modules.get("h5py._objects"), "phil", None)
    is_paused = gc.isenabled() and getattr(lock, "_is_owned", bool)()
    try:
        if is_paused:
            gc.disable()
        yield
    finally:
        if is_paused:
            gc.enable()
