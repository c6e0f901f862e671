"""HDF5 files, and the parts of them that were never written."""

import numpy as np
import pytest

import bigpca
from tests.reference import gaussian
from tests.writers import rows_of

X = gaussian(1000) + 100


h5py = pytest.importorskip("h5py")


@pytest.mark.parametrize(("chunks", "written"), [((100, 3), 400), (None, 0)])
def test_hdf5_whose_writing_stopped(chunks, written, tmp_path):
    with h5py.File(path := tmp_path / "rows.h5", "w") as file:
        file.create_dataset("X", (500, 6), float, chunks=chunks)[:written] = X[:written, :6]
    with pytest.raises(ValueError, match=r"rows\.h5.* is not there.*--fill-chunks"):
        bigpca.PCA().fit(path)
    assert not rows_of(bigpca.scan(path, fill_chunks=True))[written:].any()


def test_hdf5_choices_and_oddities(tmp_path):
    with h5py.File(path := tmp_path / "many.h5", "w") as file:
        file["big-endian"] = X.astype(">f8")
        file.create_dataset("unwritten", (1000, 6), "f8", chunks=(100, 4), compression="gzip", fillvalue=7)[:300] = X[
            :300
        ]
        file["link"] = h5py.SoftLink("/big-endian")
    with pytest.raises(ValueError, match=r"several arrays.*--dataset.*big-endian \(1000, 6\), unwritten \(1000, 6\)"):
        rows_of(path)
    with pytest.raises(ValueError, match="has no array 'nope'"):
        rows_of(bigpca.scan(path, dataset="nope"))
    np.testing.assert_array_equal(rows_of(bigpca.scan(path, dataset="/link")), X)
    unwritten = bigpca.scan(path, dataset="unwritten", fill_chunks=True)
    np.testing.assert_array_equal(rows_of(unwritten), np.r_[X[:300], np.full((700, 6), 7)])


@pytest.mark.parametrize("is_open", [False, True])
def test_a_chunk_in_the_middle_was_never_written(is_open, tmp_path):
    with h5py.File(path := tmp_path / "rows.h5", "w") as file:
        for name, fill in {"zero": 0, "nan": np.nan}.items():
            array = file.create_dataset(name, X.shape, "f8", chunks=(100, 6), fillvalue=fill)
            array[:400], array[500:] = X[:400], X[500:]
    with h5py.File(path) as file:
        data = file if is_open else path
        for options in {"dataset": "zero"}, {"dataset": "nan", "fill_chunks": False}:
            with pytest.raises(ValueError, match=r"1 of 10 chunks.*is not there"):
                rows_of(data, **options)
        np.testing.assert_array_equal(rows_of(data, dataset="nan"), np.r_[X[:400], np.nan * X[:100], X[500:]])


@pytest.mark.parametrize("fault", [None, "lost", "unmapped", "unwritten", "short"])
def test_virtual_datasets(fault, tmp_path):
    layout = h5py.VirtualLayout(X.shape, "f8")
    for start in 0, 500:
        with h5py.File(tmp_path / f"{start}.h5", "w") as file:
            stored = 400 if start and fault in ("unwritten", "short") else 500
            array = file.create_dataset("x", (stored if fault == "short" else 500, 6), "f8", chunks=(100, 6))
            array[:stored] = X[start : start + stored]
        if not (start and fault == "unmapped"):
            layout[start : start + 500] = h5py.VirtualSource(f"{start}.h5", "x", (500, 6))[:500]
    with h5py.File(path := tmp_path / "all.h5", "w") as file:
        file.create_virtual_dataset("x", layout)
    if fault == "lost":
        (tmp_path / "500.h5").unlink()
    if fault is None:
        np.testing.assert_array_equal(rows_of(path), X)
    else:
        with pytest.raises(ValueError, match="is not there"):
            rows_of(path)


def test_an_external_file_that_is_too_short(tmp_path):
    X.tofile(raw := tmp_path / "values.bin")
    with h5py.File(path := tmp_path / "rows.h5", "w") as file:
        file.create_dataset("x", X.shape, "f8", external=[(raw, 0, X.nbytes)])
    np.testing.assert_array_equal(rows_of(path), X)
    X[:500].tofile(raw)
    with pytest.raises(ValueError, match=r"external file.*is not there"):
        rows_of(path)


@pytest.mark.parametrize("shape", [(10, 10**10), (10**13, 1000)])
@pytest.mark.parametrize(("fill", "message"), [(0, "is not there"), (np.nan, "may be damaged. The limits")])
def test_an_absurd_shape_is_refused_at_once(shape, fill, message, tmp_path):
    with h5py.File(path := tmp_path / "rows.h5", "w") as file:
        file.create_dataset("x", shape, "f4", chunks=(10, 100), fillvalue=fill)[:10, :100] = 1
    with pytest.raises(ValueError, match=message):
        bigpca.PCA(1).fit(path)
