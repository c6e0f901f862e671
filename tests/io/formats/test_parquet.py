"""What is particular to Parquet: its statistics, its footer, and sets of files."""

from types import SimpleNamespace

import numpy as np
import pytest

import bigpca
from tests import writers
from tests.reference import assert_promises, gaussian

pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
X = gaussian(60, 3)


def test_a_null_list_that_the_statistics_do_not_count(tmp_path, monkeypatch):
    """polars 1.30 writes such statistics."""
    pq.write_table(pa.table({"e": pa.array([[1, 2], None, [3, 4], [5, 9]], pa.list_(pa.int8()))}), tmp_path / "a.pq")
    from bigpca.io.formats import parquet

    def denying(group, index, width, honest=parquet._may_have_nulls):
        statistics = SimpleNamespace(has_null_count=True, null_count=0)
        column = SimpleNamespace(statistics=statistics, num_values=group.column(index).num_values)
        return honest(SimpleNamespace(num_rows=group.num_rows, column=lambda index: column), index, width)

    monkeypatch.setattr(parquet, "_may_have_nulls", denying)
    assert bigpca.PCA(1, missing="drop").fit(tmp_path / "a.pq").mean_.tolist() == [3, 5]
    monkeypatch.setattr(parquet, "_may_have_nulls", lambda *_: False)
    with pytest.raises(ValueError, match="nulls in 'e', which its statistics deny"):
        bigpca.PCA(1, missing="drop").fit(tmp_path / "a.pq")


def test_the_footer_counts_towards_the_memory_limit(tmp_path):
    rows = gaussian(1000, 20)
    bigpca.PCA(2, memory_limit="20MB").fit(writers.parquet(rows, tmp_path, row_group_size=1000))
    with pytest.raises(MemoryError):
        bigpca.PCA(2, memory_limit="20MB").fit(writers.parquet(rows, tmp_path, row_group_size=1))


@pytest.mark.parametrize("lists", [None, "variable"])
def test_a_later_file_whose_column_has_only_nulls(tmp_path, lists):
    table = writers.arrow_table(X, lists)
    pq.write_table(table, tmp_path / "0.parquet")
    pq.write_table(table.set_column(1, table.column_names[1], pa.nulls(len(X))), tmp_path / "1.parquet")
    assert_promises(bigpca.PCA(missing="drop").fit(tmp_path), X)


def test_tensors_in_a_column(tmp_path):
    table = pa.table({"e": pa.FixedShapeTensorArray.from_numpy_ndarray(X.reshape(-1, 3, 1).copy())})
    pq.write_table(table, tmp_path / "a.parquet")
    for data in (table, tmp_path / "a.parquet"):
        assert_promises(bigpca.PCA().fit(data), X)


def test_only_the_folders_of_the_set_are_labels(tmp_path, monkeypatch):
    folder = tmp_path / "client=acme/set/year=2024/month=5"
    folder.mkdir(parents=True)
    path = writers.parquet(X, folder)
    assert bigpca.PCA().fit(path).fit_info_.columns_set_aside == ("name", "year", "month")
    monkeypatch.chdir(folder.parent)
    assert bigpca.PCA().fit(path).fit_info_.columns_set_aside == ("name", "month")


def test_a_stored_index_names_the_features_of_samples_in_columns(tmp_path):
    frame = pytest.importorskip("pandas").DataFrame(X.T, list("abc")).rename(columns=str)
    frame.insert(0, "about", ["x", "y", "z"])
    frame.to_parquet(tmp_path / "a.parquet")
    for data in (frame, tmp_path / "a.parquet"):
        pca = bigpca.PCA(2).fit(bigpca.scan(data, rows=1))
        assert_promises(pca, X)
        assert list(pca.feature_names_in_) == list("abc")
        np.testing.assert_allclose(
            pca.transform(bigpca.scan(frame[::-1], rows=1)), pca.transform(bigpca.scan(X)), atol=1e-12
        )
