"""Columns as rows, from a table that can give only whole rows."""

import numpy as np
import pytest

from bigpca._util.arrays import dense
from bigpca.io.base import TableSource
from bigpca.io.opening import open_source
from bigpca.io.views.transposed import TransposedTable
from tests.reference import gaussian
from tests.writers import WRITERS

X = gaussian(40, 25)


@pytest.mark.parametrize("kind", ["parquet", "npz-csr", "hdf5"])
def test_in_bands(kind, tmp_path, monkeypatch):
    monkeypatch.setattr("bigpca.io.views.transposed.RESCAN_BYTES", 10 * 40 * 8)
    table = TransposedTable(open_source(WRITERS[kind](X, tmp_path)).table, 0, 25)
    parts = list(TableSource(table).partitions(4))
    if kind == "parquet":  # so that the file is read once for each band, and not for each block
        assert [part.table.n_rows for part in parts] == [10, 10, 5]
    np.testing.assert_array_equal(np.vstack([block.values for part in parts for block in part.blocks(3)]), X.T)
    np.testing.assert_array_equal(dense(table.read_columns(5, 9)), X.T[:, 5:9])
    np.testing.assert_array_equal(dense(table.slice(3, 20).read_columns(5, 9)), X.T[3:20, 5:9])
