"""NumPy's files, whole and damaged."""

import numpy as np
import pytest

import bigpca
from bigpca.io.formats import raw
from bigpca.io.formats.npy import read_header
from bigpca.io.opening import open_source
from tests import writers
from tests.reference import gaussian
from tests.writers import rows_of

X = gaussian(1000) + 100


def test_a_npy_file_is_closed_after_its_pieces(tmp_path):
    np.save(path := tmp_path / "rows.npy", X)
    table = open_source(path).table
    pieces = table.pieces(300)
    first = next(pieces)
    assert not first.opened.closed
    del pieces  # as when a task fails
    assert first.opened.closed
    np.testing.assert_array_equal(first.read(), X[:300])
    np.testing.assert_array_equal(np.vstack([piece.read() for piece in table.pieces(300)]), X)


@pytest.mark.parametrize("write", [writers.npy, writers.hdf5, writers.dense_npz])
def test_any_byte_but_zero_is_true(write, tmp_path):
    flags = (255 * (X > 100)).astype("u1")
    np.testing.assert_array_equal(rows_of(write(flags.view(bool), tmp_path)).view("u1"), flags // 255)


@pytest.mark.parametrize("seek_bytes", [0, 40, 2**14])
@pytest.mark.parametrize("order", ["C", "F"])
def test_any_box_of_a_file(seek_bytes, order, tmp_path, monkeypatch):
    monkeypatch.setattr(raw, "SEEK_BYTES", seek_bytes)
    monkeypatch.setattr(raw, "BUFFER_BYTES", 400)
    rng, values = np.random.default_rng(0), np.arange(840, dtype=">i4").reshape(4, 5, 6, 7)
    with (path := writers.npy(values, tmp_path, order)).open("rb") as stream:
        reader = raw.RawReader(read_header(stream, path), path)
    for _ in range(200):
        box = tuple(slice(*sorted(rng.choice(n + 1, 2, False)) if rng.random() < 0.6 else (0, n)) for n in values.shape)
        np.testing.assert_array_equal(next(reader.slabs([box])), values[box])


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("n_feature_axes", [1, 2, 3])
def test_features_that_come_before_the_rows(n_feature_axes, order, tmp_path):
    cube = np.arange(2 * 3 * 5 * 7.0).reshape(2, 3, 5, 7)
    np.save(tmp_path / "cube.npy", np.asarray(cube, order=order))
    table = open_source(bigpca.scan(tmp_path / "cube.npy", rows=range(n_feature_axes, 4))).table
    rows = cube.reshape(np.prod(cube.shape[:n_feature_axes]), -1).T
    assert np.array_equal(table.read(), rows)
    assert np.array_equal(table.slice(2, len(rows) - 1).read_columns(1, 2), rows[2:-1, 1:2])
