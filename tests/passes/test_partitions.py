"""How a pass cuts its input, and that it reads each row once."""

from dataclasses import replace

import numpy as np
import pytest

import bigpca
from bigpca.io.base import Partition
from bigpca.passes import plan
from tests.reference import assert_promises, assert_scores, gaussian, with_missing

DRIFTING = gaussian(2001, 9) + np.linspace(0, 30, 2001)[:, None]


@pytest.fixture
def reads(monkeypatch):
    """The number of rows in each partition that has been read."""
    lengths, read = [], Partition.stored_blocks

    def counted(partition, *arguments):
        lengths.append(partition.table.n_rows)
        return read(partition, *arguments)

    monkeypatch.setattr(Partition, "stored_blocks", counted)
    return lengths


@pytest.fixture
def small_partitions(monkeypatch):
    planned = plan.plan_pass
    small = {"block_rows": 64, "partition_rows": 150, "chunk_rows": 0}
    monkeypatch.setattr(plan, "plan_pass", lambda *arguments: replace(planned(*arguments), **small))


@pytest.mark.parametrize("wrap", [np.asarray, lambda X: iter(np.array_split(X, 3))], ids=["array", "iterator"])
def test_each_row_is_in_one_of_many_partitions(wrap, small_partitions, reads):
    assert_promises(bigpca.PCA(4).fit(wrap(DRIFTING)), DRIFTING)
    assert max(reads) <= 150
    assert sum(reads) == len(DRIFTING)


def test_many_partitions(container, small_partitions, tmp_path):
    X, weights = DRIFTING, np.arange(len(DRIFTING)) % 7 / 2
    pca = container.pca(4).fit(container(X), sample_weight=weights)
    exact = assert_promises(pca, X, sample_weight=weights)
    assert_scores(container.transform(pca, X), pca, exact)
    pca.transform_to(container(X), tmp_path / "scores.npy")
    assert_scores(np.load(tmp_path / "scores.npy"), pca, exact)


@pytest.mark.parametrize("missing", ["drop", "mean"])
def test_a_file_with_missing_values_is_read_once(missing, reads, tmp_path):
    X = with_missing(gaussian(1500))
    X[:, 2] = X[:750, 5] = np.nan
    np.save(tmp_path / "rows.npy", X)
    bigpca.PCA(2, missing=missing).fit(tmp_path / "rows.npy")
    assert sum(reads) == 1500
