"""Real clusters of worker processes, which listen on 127.0.0.1 alone."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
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
