"""A small encoded file is decoded once for a solver that takes several passes."""

import numpy as np

from bigpca.engine.preload import preloaded
from bigpca.io.opening import open_source
from bigpca.options import Options
from tests import writers


def test_the_rows_no_longer_need_the_file(tmp_path, monkeypatch):
    writers.need_io()
    monkeypatch.setattr("bigpca.io.formats.text.chunks.CHUNK_BYTES", 2000)
    X, weights = np.random.default_rng(0).standard_normal((30, 50)), np.arange(30.0)
    np.savetxt(path := tmp_path / "a.csv", X, delimiter=",")
    source = open_source(path, weights)
    assert preloaded(source, Options(memory_limit="1GB")) is source
    loaded = preloaded(source, Options(n_jobs=3))
    path.unlink()
    np.testing.assert_array_equal(loaded.table.slice(3, 9).read_columns(5, 7), X[3:9, 5:7])
    np.testing.assert_array_equal(loaded.table.read(), X)
    np.testing.assert_array_equal(loaded.weights, weights)
    assert loaded.table.locate(4) == f"{path}, row 4"
