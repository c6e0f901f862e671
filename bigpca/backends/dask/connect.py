"""A `Client` for a job that is given only a scheduler's address, its file, or a number of workers."""

import json
import logging
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dask

from bigpca._util.extras import require

LOOPBACK = "127.0.0.1"
WAIT_SECONDS = 10.0
"""For a scheduler's file to appear, and again for the scheduler to answer."""


@contextmanager
def connected(address: str | None, file: Path | None, workers: int | None, threads: int) -> Iterator[Any]:
    """The active client, for whichever of the first three is given. Local workers share `threads`."""
    distributed = require("distributed", "A cluster", "cluster")
    with ExitStack() as stack:
        security = None
        if workers:
            cluster = _private_cluster(stack, workers, max(1, threads // workers))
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


def _private_cluster(stack: ExitStack, workers: int, threads: int) -> Any:
    """Local processes that no other user of the machine can enter. They end with `stack`.

    Only this process has the TLS keys. Dask's HTTP servers cannot be left out and ask for no key, so they get no pages
    and are then closed. Workers import modules from their folder, which by default is under one that all users share.
    """
    import distributed

    require("cryptography", "--workers", "cluster")

    class CloseHttp(distributed.WorkerPlugin):
        def setup(self, worker: Any) -> None:
            worker.http_server.stop()

    settings = {
        "temporary-directory": stack.enter_context(TemporaryDirectory(prefix="bigpca-", ignore_cleanup_errors=True)),
        "distributed.scheduler.http.routes": [],
        "distributed.worker.http.routes": [],
        "distributed.worker.memory.pause": False,  # one with nothing to spill would pause for ever
    }
    stack.enter_context(dask.config.set(settings))
    with _undisturbed():
        cluster = distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=threads,
            host=LOOPBACK,
            protocol="tls",
            security=True,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": f"{LOOPBACK}:0"},  # or it would take port 8787
            plugins=[CloseHttp()],
            silence_logs=logging.CRITICAL,
        )
        stack.enter_context(cluster)
    cluster.loop.add_callback(cluster.scheduler.http_server.stop)
    return cluster


@contextmanager
def _undisturbed() -> Iterator[None]:
    """A half-started cluster cannot be closed, so SIGTERM waits until the body is done.

    Ctrl-C is ignored, which the workers inherit. They would each answer a later one with a traceback.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    held = []
    on_interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)
    on_terminate = signal.signal(signal.SIGTERM, lambda number, frame: held.append(number))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, on_interrupt)
        signal.signal(signal.SIGTERM, on_terminate)
    if held:
        signal.raise_signal(signal.SIGTERM)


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
