"""Real clusters of worker processes, which listen on 127.0.0.1 alone."""

import logging
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import pytest


@contextmanager
def cluster_client(workers: int, threads_per_worker: int = 1, **options: Any) -> Iterator[Any]:
    """A client that is not the default. `active` makes it so."""
    distributed = pytest.importorskip("distributed")
    with patch.dict(os.environ):  # the cluster sets BLAS's thread variables, which later subprocesses would inherit
        cluster = distributed.LocalCluster(
            n_workers=workers,
            threads_per_worker=threads_per_worker,
            host="127.0.0.1",
            protocol="tcp",
            dashboard_address="127.0.0.1:0",
            worker_dashboard_address="127.0.0.1:0",
            silence_logs=logging.CRITICAL,
            **options,
        )
    with cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


@contextmanager
def mortal_workers_client(workers: int, folder: Path) -> Iterator[Any]:
    """As `cluster_client`, but a worker that dies stays dead."""
    with cluster_client(0) as client, ExitStack() as stack:
        command = [sys.executable, "-m", "distributed.cli.dask_worker", client.scheduler.address, "--no-nanny"]
        command += [
            "--nthreads=1",
            "--memory-limit=0",  # by default it is one core's share, at which a worker on a machine of many would pause
            "--host=127.0.0.1",
            "--dashboard-address=127.0.0.1:0",
            f"--local-directory={folder}",
        ]
        for _ in range(workers):
            stack.callback(stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL)).kill)
        client.wait_for_workers(workers, timeout=120)
        yield client


@contextmanager
def active(client: Any) -> Iterator[Any]:
    with pytest.importorskip("dask").config.set(scheduler=client):
        yield client


@pytest.fixture(scope="session")
def shared_client() -> Iterator[Any]:
    with cluster_client(2) as client:
        yield client


@pytest.fixture
def client(shared_client: Any) -> Iterator[Any]:
    """An active client of two workers, which tests share and so must not harm."""
    with active(shared_client):
        yield shared_client
