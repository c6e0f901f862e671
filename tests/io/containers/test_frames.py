"""What is particular to data frames and Arrow tables in memory. test_parity.py has what they share with files."""

import tracemalloc
from decimal import Decimal

import numpy as np
import pytest

import bigpca
from bigpca.io.opening import open_source
from tests.reference import assert_promises, gaussian
from tests.writers import rows_of

pd, pl, pa = map(pytest.importorskip, ("pandas", "polars", "pyarrow"))
X = gaussian(300, 4) + 2
EMBEDDED = pd.DataFrame({"id": range(300), "tokens": np.arange(300) % 7, "e": list(X)})


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table, pa.RecordBatch.from_pandas])
def test_a_vector_column_needs_no_scan(convert):
    frame = convert(EMBEDDED)
    for data in (frame, frame["e"]):
        pca = bigpca.PCA(2)
        np.testing.assert_allclose(pca.fit_transform(data), (X - X.mean(0)) @ pca.components_.T, atol=1e-12)
        assert_promises(pca, X)


def test_vectors_in_dask(tmp_path):
    frames = pytest.importorskip("dask.dataframe")
    EMBEDDED.to_parquet(tmp_path / "a.parquet", row_group_size=100)
    frame = frames.read_parquet(tmp_path / "a.parquet", split_row_groups=True)
    pca = bigpca.PCA(2).fit(frame[frame.id >= 100])  # its first partition is empty
    assert_promises(pca, X[100:])
    np.testing.assert_allclose(pca.transform(frame).compute(), pca.transform(EMBEDDED), atol=1e-12)
    with pytest.raises(ValueError, match=r"'e' .* vectors written as text"):  # which Dask makes of them
        bigpca.PCA().fit(bigpca.scan(frames.from_pandas(EMBEDDED, npartitions=2)))


def test_vectors_of_any_kinds_are_not_rounded():
    cells = [X[0].astype("f4"), None, X[2].tolist(), tuple(X[3]), np.ma.array(X[4], mask=[0, 1, 0, 0]), *X[5:]]
    expected = np.vstack([X[0].astype("f4"), X[2:4], X[5:]])
    assert_promises(bigpca.PCA(missing="drop").fit(pd.Series(cells)), expected)


@pytest.mark.parametrize(("cell", "message"), [([1.0], "row 99, column 'e' has 1 values"), ("broken", "also 'broken'")])
def test_a_cell_that_is_no_such_vector(cell, message):
    with pytest.raises(ValueError, match=message):
        bigpca.PCA().fit(pd.DataFrame({"e": [*X[:99], cell]}))


def test_a_stray_word_far_down_does_not_make_a_label():
    texts = [*map(str, range(5000)), "n/a"]
    pca = bigpca.PCA(missing="drop").fit(bigpca.scan(pd.DataFrame({"a": 1.5, "b": texts})))
    assert pca.mean_.tolist() == [1.5, 2499.5]


@pytest.mark.parametrize("texts", [["1", "2", "3"], ["007", "NA", "12"], ["1", "2", "X"], ["a", "NA", None]], ids=str)
def test_codes_are_labels(texts):
    assert bigpca.PCA().fit(bigpca.scan(pd.DataFrame({"a": [1, 2, 4], "b": texts}))).n_features_in_ == 1


def test_numbers_written_as_text_are_read_on_request():
    frame = pd.DataFrame({"a": [1, 2, 4], "b": ["1.5", " 2.5", "lost"]})
    with pytest.raises(ValueError, match=r"'b' .* numbers written as text"):
        bigpca.PCA().fit(bigpca.scan(frame))
    with pytest.raises(ValueError, match="row 2, column 'b': 'lost' is not a number"):
        bigpca.PCA().fit(bigpca.scan(frame, ["a", "b"]))
    assert bigpca.PCA(missing="drop").fit(bigpca.scan(frame, na_values="lost")).mean_.tolist() == [1.5, 2]


def test_decimals_and_mixed_objects_need_no_scan():
    decimals = [Decimal("1.5"), None, Decimal("2.5"), Decimal(5)]
    for frame in (
        pd.DataFrame({"a": decimals}),
        pl.DataFrame({"a": decimals}),
        pd.DataFrame({"a": [1.5, "NA", Decimal("2.5"), 5]}),
    ):
        assert bigpca.PCA(missing="drop").fit(frame).mean_.tolist() == [3]


def test_without_a_scan_an_id_is_a_feature_as_in_scikit_learn():
    assert bigpca.PCA().fit(EMBEDDED[["id", "tokens"]]).n_features_in_ == 2


def test_an_arrow_table_is_read_as_a_file_is():
    table = pa.table({"id": range(300), "name": ["n"] * 300, "a": X[:, 0], "b": X[:, 1]})
    for data in (table, table.to_reader(100)):
        assert_promises(pca := bigpca.PCA().fit(data), X[:, :2])
    np.testing.assert_array_equal(pca.transform(table.select(["b", "a"])), pca.transform(table))


def test_whole_numbers_as_column_labels_are_names():
    frame = pd.DataFrame(X, columns=[400, 410, 420, 430])
    pca, turned = bigpca.PCA().fit(frame), frame[frame.columns[::-1]]
    np.testing.assert_allclose(pca.transform(frame), pca.transform(bigpca.scan(turned)), atol=1e-12)
    for call in (pca.transform, pca.partial_fit):
        with pytest.raises(ValueError, match=r"'430'.*'400'"):
            call(turned)
    weighted = bigpca.PCA(feature_weights=pd.Series({430: 1, 420: 1, 410: 1, 400: 5})).fit(frame)
    np.testing.assert_allclose(weighted.explained_variance_, bigpca.PCA().fit(X * [5, 1, 1, 1]).explained_variance_)
    assert_promises(bigpca.PCA().fit(bigpca.scan(frame, [420, 0])), X[:, [2, 0]])
    with pytest.raises(ValueError, match="both the name of a column and the position"):
        bigpca.PCA().fit(bigpca.scan(frame.set_axis([1, 2, 3, 4], axis=1), [1, 2]))
    assert not hasattr(bigpca.PCA().fit(pd.DataFrame(X)), "feature_names_in_")


@pytest.mark.slow
@pytest.mark.parametrize("as_vectors", [False, True])
def test_a_frame_is_not_copied_whole(as_vectors):
    values = np.random.default_rng(0).random((60_000, 256))
    frame = (pd.DataFrame({"e": list(values)}) if as_vectors else pd.DataFrame(values).add_prefix("x")).assign(name="n")
    bigpca.PCA(2).fit(values)
    tracemalloc.start()
    bigpca.PCA(2, n_jobs=1).fit(bigpca.scan(frame))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 3


@pytest.mark.parametrize("holder", ["arrow", "pandas", "parquet"])
def test_a_tensor_column_gives_its_features_in_logical_order(holder, tmp_path):
    """In Arrow's specification, dimension i of a tensor is dimension permutation[i] of what is stored."""
    tensors = gaussian(50, 24).reshape(50, 4, 2, 3)
    stored = pa.FixedSizeListArray.from_arrays(tensors.transpose(0, 2, 3, 1).ravel(), 24)
    kind = pa.fixed_shape_tensor(pa.float64(), [2, 3, 4], permutation=[2, 0, 1])
    table = pa.table({"t": pa.ExtensionArray.from_storage(kind, stored)})
    pytest.importorskip("pyarrow.parquet").write_table(table, tmp_path / "t.parquet")
    data = {"arrow": table, "pandas": table.to_pandas(types_mapper=pd.ArrowDtype), "parquet": tmp_path / "t.parquet"}
    np.testing.assert_array_equal(rows_of(data[holder]), tensors.reshape(50, 24))


def test_polars_integers_of_128_bits():
    counts = (100 * X).astype(int)
    frame = pl.DataFrame(counts, [*"abcd"]).cast({"a": pl.Int128})
    vectors = pl.Series("e", counts).cast(pl.Array(pl.Int128, 4))
    for data in frame, frame.cast(pl.Int128), vectors, vectors.cast(pl.List(pl.Int128)):
        np.testing.assert_array_equal(rows_of(data), counts)
    mixed = pl.DataFrame(abs(counts), [*"abcd"]).cast({"a": pl.UInt64})  # their common type has 128 bits
    np.testing.assert_array_equal(rows_of(mixed), abs(counts))
    keyed = frame.with_columns(id=pl.Series([2**100 + row for row in range(300)], dtype=pl.Int128))
    assert next(open_source(bigpca.scan(keyed)).labels(["id"]))["id"][1].as_py() == str(2**100 + 1)
    with pytest.warns(UserWarning, match="'id' has integers above"):
        rows_of(keyed)
