"""The solvers that read again, on data that is cut into many partitions."""

import numpy as np
import pytest

import bigpca
from tests.reference import assert_promises, decaying


@pytest.mark.parametrize("solver", ["gram_eigh", "krylov", "full"])
def test_bits_do_not_depend_on_threads(solver, monkeypatch, jit_for_any_job):
    monkeypatch.setattr("bigpca.passes.plan.SMALLEST_PARTITION", 2**14)
    X = decaying(*{"gram_eigh": (30, 9000), "krylov": (9000, 200), "full": (9000, 30)}[solver], "f4")
    one, many = (bigpca.PCA(4, svd_solver=solver, n_jobs=n_jobs).fit(X) for n_jobs in (1, 5))
    np.testing.assert_array_equal(one.components_, many.components_)
    assert_promises(one, X)


@pytest.mark.parametrize("suffix", ["h5", "zarr", "parquet", "npy"])
def test_columns_are_read_from_files_in_many_blocks(suffix, tmp_path, monkeypatch):
    monkeypatch.setattr("bigpca.passes.plan.SMALLEST_PARTITION", 2**14)
    monkeypatch.setattr("bigpca.io.views.transposed.RESCAN_BYTES", 2**14)
    X, path = decaying(12, 12_000 if suffix != "parquet" else 300), tmp_path / f"rows.{suffix}"
    if suffix == "h5":
        with pytest.importorskip("h5py").File(path, "w") as file:
            file["images"] = X.reshape(12, -1, 30)
    elif suffix == "zarr":
        pytest.importorskip("zarr").save_array(path, X)
    elif suffix == "parquet":
        pytest.importorskip("polars").DataFrame(X).write_parquet(path)
    else:
        np.save(path, X)
    assert_promises(bigpca.PCA(3, svd_solver="gram_eigh").fit(path), X)
