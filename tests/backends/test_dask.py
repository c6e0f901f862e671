"""Dask collections on the local scheduler. `tests/containers_dask.py` runs the general tests on them too."""

import pickle
import threading
from collections import Counter

import numpy as np
import pytest

import bigpca
from bigpca._util import progress
from tests.reference import assert_promises, assert_scores, gaussian

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")


@pytest.fixture
def X():
    return gaussian(1000, 6) + 1e4


@pytest.fixture
def frame(X):
    return pytest.importorskip("pandas").DataFrame(X, columns=list("abcdef"))


def partitioned(frame, npartitions=4):
    return pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=npartitions)


def without_lengths(array):
    return array[da.ones(len(array), dtype=bool, chunks=array.chunks[:1])]


class Counting:
    """A scheduler that counts its calls."""

    calls = 0

    def __call__(self, graph, keys, **options):
        self.calls += 1
        return dask.get(graph, keys)


@pytest.mark.parametrize("chunks", [(100, 6), (300, 2), (3, 6), (1000, 1), ((0, 400, 0, 600, 0), 6)], ids=str)
@pytest.mark.parametrize("known", [True, False], ids=["known", "unknown"])
def test_a_fit_computes_each_chunk_once_in_one_call(X, chunks, known):
    computed, scheduler = Counter(), Counting()

    def count(block, block_id=None):
        computed[block_id] += 1
        return block

    array = da.from_array(X, chunks).map_blocks(count, meta=X[:0, :0])
    with dask.config.set(scheduler=scheduler):
        pca = bigpca.PCA(0.9).fit(array if known else without_lengths(array))
    assert_promises(pca, X)
    assert (scheduler.calls, set(computed.values())) == (1, {1})
    assert (pca.fit_info_.backend, pca.fit_info_.passes) == ("dask", 1)


@pytest.mark.parametrize("kind", ["array", "unknown", "frame"])
def test_transforms_are_lazy(X, frame, kind):
    array = da.from_array(X, (300, 4))
    data = partitioned(frame) if kind == "frame" else without_lengths(array) if kind == "unknown" else array
    pca, scheduler = bigpca.PCA().fit(data), Counting()
    with dask.config.set(scheduler=scheduler):
        scores = pca.transform(data)
        rows = pca.inverse_transform(scores)
    assert scheduler.calls == 0
    assert isinstance(scores, da.Array)
    assert kind != "array" or scores.chunks == (array.chunks[0], (6,))
    assert_scores(scores.compute(), pca, assert_promises(pca, X))
    np.testing.assert_allclose(rows.compute(), X, rtol=1e-14)


def test_lazy_scores_keep_the_model_that_made_them(X):
    pca = bigpca.PCA(2).fit(X)
    lazy, expected = pca.transform(da.from_array(X, 300)), pca.transform(X)
    other = pca.fit(X[:100]).transform(da.from_array(X, 300))
    np.testing.assert_allclose(dask.compute(lazy, other)[0], expected, atol=1e-11)


def test_the_graph_holds_the_components_once():
    pca = bigpca.PCA().fit(gaussian(400, 300))
    scores = pca.transform(da.zeros((2000, 300), chunks=(20, 300)))
    assert len(pickle.dumps(dict(scores.dask))) < 2 * pca.components_.nbytes


def test_threads_and_schedulers_give_the_same_bits():
    array = da.from_array(gaussian(90_000, 64, np.float32) + 1, ((70_000, 5_000, 15_000), 64), name=False)
    fits = [bigpca.PCA(3, n_jobs=n_jobs).fit(array) for n_jobs in (1, 2, 7)]
    with dask.config.set(scheduler="synchronous"):
        fits.append(bigpca.PCA(3).fit(array))
    assert len({pca.components_.tobytes() + pca.explained_variance_.tobytes() for pca in fits}) == 1


def test_n_jobs_bounds_the_local_threads(X):
    threads = set()
    array = da.from_array(X, 20).map_blocks(lambda block: threads.add(threading.get_ident()) or block, meta=X[:0, :0])
    bigpca.PCA(n_jobs=1).fit(array)
    assert len(threads) == 1


@pytest.mark.parametrize("rows", ["known", "unknown"])
@pytest.mark.parametrize("weights", ["numpy", "dask", "unknown", "unknown-rechunked"])
def test_weights_line_up_with_rows(X, rows, weights):
    w, array = np.random.default_rng(0).random(len(X)), da.from_array(X, (300, 6))
    lazy = da.from_array(w, 300 if weights == "unknown" else 70)
    given = {"numpy": w, "dask": lazy}.get(weights, without_lengths(lazy))
    pca = bigpca.PCA().fit(array if rows == "known" else without_lengths(array), sample_weight=given)
    assert_promises(pca, X, sample_weight=w)


def test_a_column_of_the_frame_as_weights(X, frame):
    w = np.arange(len(X)) % 3
    data = partitioned(frame.assign(w=w))
    data = data[data["a"] > 1e4]
    pca, kept = bigpca.PCA().fit(data[list("abcdef")], sample_weight=data["w"]), X[:, 0] > 1e4
    assert_promises(pca, X[kept], sample_weight=w[kept])
    assert list(pca.feature_names_in_) == list("abcdef")


def test_bad_lazy_weights_are_refused(X):
    array, w = da.from_array(X, (250, 6)), np.ones(len(X))
    with pytest.raises(ValueError, match="has 999 numbers, but there are 1000 rows"):
        bigpca.PCA().fit(array, sample_weight=da.ones(999))
    with pytest.raises(ValueError, match=r"In chunk \d, sample_weight must have one number a row"):
        bigpca.PCA().fit(without_lengths(array), sample_weight=without_lengths(da.ones(1000, chunks=300)))
    w[600] = -1
    with pytest.raises(ValueError, match="In chunk 2, sample_weight must be finite and not negative"):
        bigpca.PCA().fit(array, sample_weight=da.from_array(w))


def test_a_missing_value_is_located(X):
    X[777, 4] = np.nan
    array = da.from_array(X, (300, 4))
    with pytest.raises(ValueError, match="row 777, column 4"):
        bigpca.PCA().fit(array)
    with pytest.raises(ValueError, match="chunk 2, row 177, column 4"):
        bigpca.PCA().fit(without_lengths(array))
    with pytest.raises(ValueError, match="row 777, column 4"):
        bigpca.PCA().fit(da.ma.masked_equal(da.nan_to_num(array), 0))
    scores = bigpca.PCA().fit(X[:700]).transform(array)
    with pytest.raises(ValueError, match="row 777, column 4"):
        scores.compute()


def test_a_null_in_a_frame_is_located_by_name(frame):
    frame = frame.round().astype("Int64")
    frame.loc[600, "e"] = None
    with pytest.raises(ValueError, match="chunk 2, row 100, column 'e'"):
        bigpca.PCA().fit(partitioned(frame))


def test_frames_are_checked_by_name_and_type(frame):
    pca = bigpca.PCA().fit(partitioned(frame))
    with pytest.raises(ValueError, match="Column 0 is 'f' in X, but 'a'"):
        pca.transform(partitioned(frame[list("fedcba")]))
    with pytest.raises(ValueError, match=r"Column 'name' has type .* not numeric"):
        pca.fit(partitioned(frame.assign(name="x")))
    with pytest.raises(ValueError, match="Expected a 2D array"):
        pca.fit(partitioned(frame)["a"])


def test_chunks_are_read_in_their_own_type(X):
    array = da.from_array(X, 300).map_blocks(lambda block: block, dtype=np.int64, meta=np.empty((0, 0), np.int64))
    assert_promises(bigpca.PCA().fit(array), X)


def test_a_chunk_of_the_wrong_length_is_refused(X, tmp_path):
    array = da.from_array(X, 300).map_blocks(lambda block: block[1:])
    with pytest.raises(ValueError, match=r"Chunk \d has shape .* declares"):
        bigpca.PCA().fit(X).transform_to(array, tmp_path / "scores.npy")
    assert not list(tmp_path.iterdir())


def test_input_with_no_answer_is_refused(X):
    array = da.from_array(X, 300)
    for data, message in [
        (array[:0], "at least 2 rows"),
        (array[array[:, 0] < 0], "at least 2 rows"),
        (array[:, 0], "Expected a 2D array"),
        (array * 1j, "Complex"),
        (array[:, array[0] > 0], "number of columns is unknown"),
    ]:
        with pytest.raises(ValueError, match=message):
            bigpca.PCA().fit(data)


def test_tall_column_chunks_are_not_joined_whole(X, monkeypatch):
    monkeypatch.setattr("bigpca.io.containers.chunked.JOINED_BYTES", 400 * 6 * 8)
    array = da.from_array(X, (-1, 1))
    pca = bigpca.PCA().fit(array)
    assert_promises(pca, X)
    assert pca.transform(array).chunks[0] == (400, 400, 200)


def test_progress_counts_every_row(X, monkeypatch, capsys):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr(progress, "LINE_SECONDS", 0)
    bigpca.PCA(progress=True).fit(da.from_array(X, 300))
    assert "1,000 of 1,000 rows" in capsys.readouterr().err.splitlines()[-1]
