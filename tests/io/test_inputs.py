"""What is particular to lists, frames, files and iterators, and what is refused."""

import numpy as np
import pytest

import bigpca
from tests.reference import assert_promises, gaussian, reference

X = gaussian(300, 4) + 2


@pytest.mark.parametrize(
    "convert",
    [np.ndarray.tolist, tuple, lambda X: X.astype(object), lambda X: X.astype(np.longdouble), memoryview],
    ids=["lists", "tuple-of-rows", "objects", "longdouble", "buffer"],
)
def test_array_likes(convert):
    assert_promises(bigpca.PCA().fit(convert(X)), X)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (X[0], r"2D .* shape \(4,\)"),
        (X.reshape(100, 3, 4), "2D"),
        (X[:, :0], "0 feature"),
        (X.astype(str), "must hold numbers"),
        (np.zeros((3, 2), "M8[s]"), "must hold numbers"),
        ([], "2D"),
        (None, "2D"),
        ([[1, None], [2, 3]], "missing value"),
    ],
)
def test_what_is_no_matrix_of_numbers_is_refused(data, cause):
    with pytest.raises(ValueError, match=cause):
        bigpca.PCA().fit(data)


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        (np.ones(299), "one number a row"),
        (np.ones((300, 1)), "one number a row"),
        (np.r_[np.ones(299), -1], "-1.0 at row 299"),
        (np.r_[1, np.nan, np.ones(298)], "nan at row 1"),
        (np.full(300, 1 / 512), "frequencies"),
        (np.zeros(300), "zero"),
        (["a"] * 300, "real numbers"),
    ],
)
@pytest.mark.parametrize("as_input", [np.asarray, lambda X: iter([X])], ids=["array", "iterator"])
def test_bad_weights_are_refused(weights, cause, as_input):
    with pytest.raises(ValueError, match=f"{cause}|has 299 numbers"):
        bigpca.PCA().fit(as_input(X), sample_weight=weights)


def test_one_weight_serves_every_row():
    assert_promises(bigpca.PCA().fit(X, sample_weight=3), X, sample_weight=np.full(300, 3))


class TestFrames:
    def test_mixed_pandas_columns(self):
        pd = pytest.importorskip("pandas")
        values = np.round(10 * X)
        values[:, 3] = values[:, 3] > 20
        frame = pd.DataFrame(values, columns=list("abcd")).astype({"a": "Int64", "b": "f4", "c": object, "d": bool})
        pca = bigpca.PCA().fit(frame)
        assert_promises(pca, values)
        assert list(pca.feature_names_in_) == list("abcd")

    @pytest.mark.parametrize("dtype", ["Int64", "Float32", "boolean", "object", "int64[pyarrow]"])
    def test_pandas_gap_is_missing(self, dtype):
        pd = pytest.importorskip("pandas")
        pytest.importorskip("pyarrow")
        frame = pd.DataFrame({"a": [1.0, 2, 4], "b": pd.array([1, pd.NA, 0], dtype=dtype)})
        with pytest.raises(ValueError, match=r"missing value .* row 1, column 'b'"):
            bigpca.PCA().fit(frame)

    @pytest.mark.parametrize("dtype", ["boolean", "object"])
    def test_pandas_gap_in_a_frame_of_one_type(self, dtype):
        pd = pytest.importorskip("pandas")
        frame = pd.DataFrame({"a": pd.array([True, pd.NA, False, True], dtype=dtype)})
        assert bigpca.PCA(missing="drop").fit(frame).explained_variance_ == pytest.approx([np.var([1, 0, 1], ddof=1)])
        assert frame.iloc[1, 0] is pd.NA

    def test_polars_gap_is_missing(self):
        frame = pytest.importorskip("polars").DataFrame({"a": [1, 2, 4], "b": [1, None, 0]})
        with pytest.raises(ValueError, match=r"missing value .* row 1, column 'b'"):
            bigpca.PCA().fit(frame)

    @pytest.mark.parametrize("library", ["pandas", "polars"])
    def test_text_column_is_named(self, library):
        frame = pytest.importorskip(library).DataFrame({"a": [1, 2, 4], "label": ["x", "y", "z"]})
        with pytest.raises(ValueError, match=r"'label' .* not numeric"):
            bigpca.PCA().fit(frame)

    @pytest.mark.parametrize("library", ["pandas", "polars"])
    def test_rounding_large_integers_to_match_floats_is_announced(self, library):
        ticks = np.round(20 * X[:, 0]).astype(np.int64)
        frame = pytest.importorskip(library).DataFrame({"ticks": ticks + 2**60, "x": X[:, 1]})
        with pytest.warns(UserWarning, match=r"'ticks' .* float64"):
            bigpca.PCA().fit(frame)

    def test_blocks_must_have_the_same_names(self):
        frame = pytest.importorskip("pandas").DataFrame(X, columns=list("abcd"))
        with pytest.raises(ValueError, match=r"Column 0 is 'b' .* but 'a'"):
            bigpca.PCA().fit(iter([frame, frame[list("bacd")]]))
        with pytest.raises(ValueError, match=r"Column 0 is 'b' .* but 'a'"):
            bigpca.summarize(frame) + bigpca.summarize(frame[list("bacd")])


class TestFiles:
    @pytest.fixture
    def parts(self, tmp_path):
        paths = [tmp_path / f"part{number}.npy" for number in (1, 2, 10)]
        for path, block in zip(paths, np.split(X, 3), strict=True):
            np.save(path, block)
        (tmp_path / "notes.txt").write_text("not data")
        return paths

    def test_list_glob_and_folder_give_rows_in_order(self, parts, tmp_path):
        pca = bigpca.PCA().fit(X)
        for names in (parts, list(map(str, parts)), str(tmp_path / "part*.npy"), tmp_path):
            np.testing.assert_allclose(pca.transform(names), pca.transform(X), atol=1e-13)

    def test_files_may_differ_in_type_and_order(self, parts):
        whole = np.round(10 * X)
        for path, block, dtype, order in zip(parts, np.split(whole, 3), [">f8", "i2", "f4"], "CFC", strict=True):
            np.save(path, np.asarray(block, dtype, order))
        assert_promises(bigpca.PCA().fit(parts), whole)

    def test_file_of_another_width_is_named(self, parts):
        np.save(parts[1], X[:, :3])
        with pytest.raises(ValueError, match=r"part2\.npy has 3 features"):
            bigpca.PCA().fit(parts)

    def test_missing_value_is_located_in_its_file(self, parts):
        np.save(parts[1], np.where(np.isin(X, X[7, 1]), np.nan, X))
        with pytest.raises(ValueError, match=r"part2\.npy, row 7, column 1"):
            bigpca.PCA().fit(parts)

    @pytest.mark.parametrize("size", [0, 5, 60, 128, 3000])
    def test_truncated_file(self, parts, size):
        parts[0].write_bytes(parts[0].read_bytes()[:size])
        with pytest.raises(ValueError, match=r"part1\.npy .*truncated"):
            bigpca.PCA().fit(parts)

    def test_pickled_file_is_not_loaded(self, parts):
        np.save(parts[0], X.astype(object))
        with pytest.raises(ValueError, match="pickled"):
            bigpca.PCA().fit(parts[0])

    @pytest.mark.parametrize("name", ["absent.npy", "absent*.npy", "."])
    def test_nothing_to_read(self, tmp_path, name):
        with pytest.raises(FileNotFoundError, match=tmp_path.name):
            bigpca.PCA().fit(tmp_path / name)

    def test_changes_to_a_copy_on_write_map_are_used_and_kept(self, parts):
        mapped = np.load(parts[0], mmap_mode="c")
        mapped[:, 0] *= 3
        changed = np.array(mapped)
        assert_promises(bigpca.PCA().fit(mapped), changed)
        np.testing.assert_array_equal(mapped, changed)

    def test_views_and_copies_of_a_map(self, parts):
        mapped = np.load(parts[0], mmap_mode="r+")
        for view in (mapped[::-2, 1:], mapped.T, mapped.copy(), mapped[[1, 5, 9]]):
            assert_promises(bigpca.PCA(2).fit(view), np.array(view))

    def test_output_may_not_be_an_input(self, parts, tmp_path):
        pca = bigpca.PCA(2).fit(parts)
        for data in (parts, tmp_path, np.load(parts[0], mmap_mode="r")):
            with pytest.raises(ValueError, match="also an input"):
                pca.transform_to(data, parts[0])
        np.testing.assert_array_equal(np.load(parts[0]), X[:100])

    @pytest.mark.parametrize(
        ("name", "dtype", "error", "cause"),
        [
            ("scores.txt", None, ValueError, "npy"),
            ("scores.npy", "int8", ValueError, "dtype"),
            ("scores.npy", "float16", ValueError, "too large for float16"),
            ("absent/scores.npy", None, FileNotFoundError, "no folder"),
        ],
    )
    def test_bad_output_leaves_nothing(self, tmp_path, name, dtype, error, cause):
        with pytest.raises(error, match=cause):
            bigpca.PCA(2).fit(X).transform_to(1e6 * X, tmp_path / name, dtype=dtype)
        assert not list(tmp_path.iterdir())


class TestIterators:
    def test_blocks_of_different_kinds(self, tmp_path):
        whole = np.round(10 * X)
        np.save(tmp_path / "block.npy", whole[200:])
        blocks = [whole[:50].astype(np.int16), whole[50:100].tolist(), whole[100:200], tmp_path / "block.npy"]
        assert_promises(bigpca.PCA().fit(iter(blocks)), whole)

    @pytest.mark.parametrize(("first", "result"), [("float32", "float32"), ("uint8", "float64")])
    def test_first_block_sets_the_result_type_but_rounds_no_other(self, first, result):
        blocks = [np.abs(X[:100]).astype(first), gaussian(300_000, 4)]
        pca = bigpca.PCA().fit(iter(blocks))
        assert pca.components_.dtype == result
        np.testing.assert_allclose(pca.explained_variance_, reference(np.vstack(blocks)).variances, rtol=1e-12)

    def test_used_up_iterator_says_so(self):
        blocks = iter([X])
        pca = bigpca.PCA().fit(blocks)
        with pytest.raises(ValueError, match="used up"):
            pca.transform(blocks)

    def test_list_of_blocks_points_to_iter(self):
        for blocks in (np.split(X, 3), np.split(X, [7])):
            with pytest.raises(ValueError, match=r"iter\(blocks\)"):
                bigpca.PCA().fit(blocks)

    def test_block_of_another_width(self):
        with pytest.raises(ValueError, match="later block has 3 features"):
            bigpca.PCA().fit(iter([X, X[:, :3]]))

    def test_iterator_may_use_bigpca_itself(self):
        """It runs while worker threads hold the limit on BLAS threads, and its wide solve wants another."""
        wide, block = gaussian(20, 512), gaussian(300_000, 4)

        def blocks():
            for _ in range(5):
                bigpca.PCA(1).fit(wide)
                yield block

        assert bigpca.PCA(n_jobs=2).fit(blocks()).n_samples_ == 5 * len(block)
