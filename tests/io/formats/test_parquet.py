"""What is particular to Parquet: its statistics, its footer, and sets of files."""

from types import SimpleNamespace

import numpy as np
import pytest

import bigpca
from bigpca.io.opening import open_source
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


def wide_table(n_rows, n_columns, types):
    """A table whose columns have these types in turn, and its values."""
    values = np.random.default_rng(0).integers(0, 100, (n_rows, n_columns)).astype(np.float64)
    columns = {f"g.{index}": pa.array(values[:, index]).cast(types[index % len(types)]) for index in range(n_columns)}
    return pa.table(columns), values


@pytest.mark.parametrize(
    "types", [["float32"], ["int8"], ["uint64", "int8"], ["int16", "float32"], ["int64", "double"], ["float16", "int8"]]
)
@pytest.mark.parametrize("group_rows", [7, 30])
def test_short_row_groups_are_decoded_in_bands_of_columns(tmp_path, types, group_rows):
    table, values = wide_table(30, 600, types)
    table = table.add_column(300, "g", pa.array([{"1": "a", "2": "b"}] * 30))  # its parts are g.1 and g.2 too
    with pq.ParquetWriter(path := tmp_path / "a.parquet", table.schema) as writer:
        writer.write_table(table[:0])
        writer.write_table(table, group_rows)
    order = np.random.default_rng(1).permutation(600)
    rows = open_source(bigpca.scan(path, columns=[f"g.{index}" for index in order])).table
    assert rows.schema.dtype == np.result_type(*types)
    np.testing.assert_array_equal(rows.read(), values[:, order].astype(rows.schema.dtype), strict=True)
    np.testing.assert_array_equal(rows.slice(5, 23).read_columns(100, 500), values[5:23, order[100:500]])
    assert pa.concat_tables(rows.labels(["g", "g.1"])) == table.select(["g", "g.1"])
    assert_promises(bigpca.PCA(3, n_jobs=3).fit(path), values.astype(rows.schema.dtype))


@pytest.mark.parametrize("types", [["int8"], ["int32", "float32"], ["uint8", "float32"]])
def test_nulls_among_integers_become_missing_values(tmp_path, types):
    table, values = wide_table(30, 300, types)
    values[4, 280] = np.nan
    table = table.set_column(280, "g.280", pa.array(values[:, 280], from_pandas=True).cast(types[0]))
    pq.write_table(table, tmp_path / "a.parquet")
    np.testing.assert_array_equal(open_source(tmp_path / "a.parquet").table.read(), values)


def test_one_footer_is_kept_for_as_long_as_its_table(tmp_path):
    from bigpca.io.formats.parquet import _last_footer

    for name in "ab":
        pq.write_table(wide_table(30, 3, ["double"])[0], tmp_path / f"{name}.parquet", 10)
    first, second = (open_source(tmp_path / f"{name}.parquet").table for name in "ab")
    (footer,) = _last_footer.values()
    with second.slice(10, 20).opened() as reader:
        assert reader.metadata.equals(footer) and list(_last_footer) == [second.opened]
    first.read()
    assert list(_last_footer) == [first.opened]
    del first
    assert not _last_footer
