"""AnnData in HDF5 and Zarr."""

import numpy as np
import pytest

import bigpca
from bigpca._util.arrays import dense
from bigpca.io.opening import open_source
from tests import writers
from tests.reference import gaussian
from tests.writers import rows_of

X = gaussian(1000) + 100


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
@pytest.mark.filterwarnings("ignore")
def test_files_that_anndata_writes(suffix, tmp_path):
    anndata, pandas = pytest.importorskip("anndata"), pytest.importorskip("pandas")
    anndata.settings.allow_write_nullable_strings = True
    obs = {"kind": pandas.Categorical(["B", None, "T"]), "n": pandas.array([1, None, 3]), "x": [0.5, 1.5, 2.5]}
    cells = anndata.AnnData(
        writers.sparse.csr_matrix(X[:3]), pandas.DataFrame(obs, list("abc")), obsm={"pc": X[:3, :2]}
    )
    cells.raw, cells.layers["counts"], cells.var_names = cells.copy(), 2 * X[:3], list("uvwxyz")
    getattr(cells, f"write_{suffix}")(path := tmp_path / f"cells.{suffix}")
    for dataset, expected in {None: X[:3], "counts": 2 * X[:3], "raw": X[:3], "obsm/pc": X[:3, :2]}.items():
        np.testing.assert_array_equal(rows_of(bigpca.scan(path, dataset=dataset)), expected)
    table = open_source(bigpca.scan(path, ["w", "u"])).table
    np.testing.assert_array_equal(dense(table.read()), X[:3, [2, 0]])
    labels = next(table.labels(["index", "kind", "n", "x"])).to_pydict()
    assert labels == {"index": list("abc"), "kind": ["B", None, "T"], "n": [1, None, 3], "x": [0.5, 1.5, 2.5]}


def test_anndata_layers_and_genes(tmp_path):
    path = writers.h5ad(X, tmp_path)
    np.testing.assert_array_equal(rows_of(bigpca.scan(path, ["c3", "c1"], dataset="double")), 2 * X[:, [3, 1]])
    with pytest.raises(ValueError, match=r"no array 'counts'.*X \(1000, 6\), layers/double"):
        rows_of(bigpca.scan(path, dataset="counts"))


def test_sparse_indices_are_checked(tmp_path):
    import h5py

    with h5py.File(path := writers.h5ad(X, tmp_path), "r+") as file:
        file["X/indices"][5000] = 10**6
    with pytest.raises(ValueError, match=r"cells\.h5ad.*damaged"):
        bigpca.PCA().fit(path)


@pytest.mark.parametrize("vector", ["X", "X/data"])
def test_a_matrix_whose_writing_stopped(vector, tmp_path):
    with pytest.importorskip("h5py").File(
        path := writers.h5ad(X, tmp_path, "csr" if "/" in vector else "dense"), "r+"
    ) as file:
        values = file.pop(vector)[:]
        file.create_dataset(vector, values.shape, "f8", chunks=(100, *values.shape[1:]))[:500] = values[:500]
    with pytest.raises(ValueError, match=r"cells\.h5ad.*is not there"):
        rows_of(path)
