"""10x Genomics' HDF5 files."""

import numpy as np
import pytest

import bigpca
from bigpca.io.opening import open_table
from tests.io.files.test_web import server  # noqa: F401
from tests.reference import assert_promises
from tests.steps.formulas import counts
from tests.writers import need_io
from tests.writers_raw import write_tenx

X, NAMES = counts(50, 8, np.int32), ["A", "B", "A", "A-1", "C", "D", "CD3", "CD4"]


@pytest.fixture
def path(tmp_path):
    need_io()
    return tmp_path / "matrix.h5"


def test_genes_are_read_by_default(path):
    table = open_table(write_tenx(path, X, NAMES, ["Gene Expression"] * 6 + ["Antibody Capture"] * 2))
    np.testing.assert_array_equal(table.slice(3, 40).read().toarray(), X[3:40, :6])
    assert table.schema.columns == ("A", "B", "A-2", "A-1", "C", "D")
    assert next(table.slice(3, 5).labels(["barcode"]))["barcode"].to_pylist() == ["AAAC3-1", "AAAC4-1"]
    np.testing.assert_array_equal(
        open_table(bigpca.scan(path, "CD4", dataset="Antibody Capture")).read().data, X[X[:, 7] > 0, 7]
    )
    with pytest.raises(ValueError, match=r"no 'Peaks'\. Choose .*Antibody Capture"):
        open_table(bigpca.scan(path, dataset="Peaks"))


def test_the_older_layout_at_a_url(path, server):  # noqa: F811
    write_tenx(path, X, NAMES, genomes=["hg19", "mm10"])
    with pytest.raises(ValueError, match="several genomes"):
        open_table(path)
    assert_promises(bigpca.PCA(3).fit(bigpca.scan(f"{server.url}/matrix.h5", dataset="mm10")), X)


def test_names_that_do_not_match_the_matrix(path):
    with pytest.raises(ValueError, match="do not match the shape"):
        open_table(write_tenx(path, X, NAMES[1:]))


@pytest.mark.parametrize("name", ["shape", "features/name", "features/feature_type"])
def test_lengths_are_checked_before_anything_is_read(name, tmp_path):
    with pytest.importorskip("h5py").File(write_tenx(tmp_path / "a.h5", np.eye(3), list("abc")), "r+") as file:
        dtype = file["matrix"].pop(name).dtype
        file["matrix"].create_dataset(name, (2**45,), dtype, chunks=(1024,))
    with pytest.raises(ValueError, match="is damaged"):
        bigpca.PCA(1).fit(tmp_path / "a.h5")
