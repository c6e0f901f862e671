"""A `Client` for a job that is given only a scheduler's address, its file, or a number of workers."""

import json
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import dask
import distributed

from bigpca.backends.dask.private import private_cluster

WAIT_SECONDS = 10.0
"""For a scheduler's file to appear, and again for the scheduler to answer."""


@contextmanager
def connected(address: str | None, file: Path | None, workers: int | None, threads: int) -> Iterator[Any]:
    """The active client, for whichever of the first three is given. Local workers share `threads`."""
    with ExitStack() as stack:
        security = None
        if workers:
            cluster = private_cluster(stack, workers, max(1, threads // workers))
            address, security = cluster.scheduler_address, cluster.security
        elif file:
            address = _address_in(file)
        try:
            # A default client that fails to start stays in Dask's settings until the garbage collector finds it.
            client = distributed.Client(address, timeout=WAIT_SECONDS, set_as_default=False, security=security)
            stack.enter_context(client)
        except OSError:
            raise ConnectionError(
                f"Cannot reach a Dask scheduler at {address} within {WAIT_SECONDS:g} s. "
                "Check that it is running, and that this machine can connect to it."
            ) from None
        except ValueError as error:
            raise ValueError(f"{address!r} is not a scheduler's address, such as tcp://node1:8786: {error}") from None
        with dask.config.set(scheduler=client):
            yield client


def _address_in(file: Path) -> str:
    """A job script starts the scheduler a moment before, so the file may be late. `Client` would wait without end."""
    deadline = time.monotonic() + WAIT_SECONDS
    while True:
        try:
            return json.loads(file.read_text())["address"]
        except (FileNotFoundError, KeyError, TypeError, ValueError) as error:
            if time.monotonic() > deadline:
                fault = "does not exist" if isinstance(error, FileNotFoundError) else "holds no address"
                raise ConnectionError(
                    f"The scheduler file {file} {fault} after {WAIT_SECONDS:g} s. Check that the scheduler has started."
                ) from None
        time.sleep(0.1)
