"""fsspec's file system for web servers, with retries for Zarr too, which asks it for whole chunks directly."""

import asyncio
from typing import Any

from aiohttp import ClientTimeout
from fsspec.implementations.http import HTTPFileSystem

from bigpca._util.text import redacted
from bigpca.io.files.remote import PAUSES, explained, is_passing

TIMEOUT = ClientTimeout(sock_connect=30, sock_read=30)
"""In seconds of silence. aiohttp's own waits five minutes for a stalled reply, and then ends a slow one too."""


class Web(HTTPFileSystem):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options | {"client_kwargs": {"timeout": TIMEOUT, **options.get("client_kwargs", {})}})

    async def _cat_file(self, url: str, start: int | None = None, end: int | None = None, **options: Any) -> bytes:
        pauses = iter(PAUSES)
        while True:
            try:
                return await super()._cat_file(url, start, end, **options)
            except Exception as error:
                if not (is_passing(error) and (pause := next(pauses, 0))):
                    raise explained(error, redacted(url)) from None
            await asyncio.sleep(pause)
