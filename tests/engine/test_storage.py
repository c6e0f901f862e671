"""Saved summaries and models."""

import numpy as np
import pytest

import bigpca
from tests.fixtures.make import COLUMNS, FOLDER, OPTIONS, ROWS
from tests.reference import assert_promises, assert_scores, gaussian

X = gaussian(500) + 1e8


@pytest.fixture
def path(tmp_path):
    bigpca.PCA(3).fit(X).save(tmp_path / "model.npz")
    return tmp_path / "model.npz"


def rewrite(path, **changes):
    with np.load(path) as archive:
        arrays = {**archive, **changes}
    np.savez(path, **{name: array for name, array in arrays.items() if array is not None})


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_model_comes_back_bit_for_bit_and_can_be_continued(path, dtype):
    rows = (gaussian(500) + 1e3).astype(dtype)
    pca = bigpca.PCA(0.9, whiten=True, scale=True, random_state=4).fit(rows[:300])
    pca.save(path)
    loaded = bigpca.load(str(path))
    assert (loaded.get_params(), loaded.fit_info_) == (pca.get_params(), pca.fit_info_)
    np.testing.assert_array_equal(loaded.transform(rows), pca.transform(rows), strict=True)
    assert_promises(loaded.partial_fit(rows[300:]), rows)


def test_saved_summaries_add_up(tmp_path):
    for index, rows in enumerate(np.split(X, [0, 1, 200])):
        bigpca.summarize(rows).save(tmp_path / f"part{index}")
    assert_promises(bigpca.PCA().fit(sum(map(bigpca.load, tmp_path.iterdir()))), X)


def test_file_is_plain_arrays(path):
    with np.load(path, allow_pickle=False) as archive:
        assert archive["format_version"] == 1
        assert {archive[name].dtype.kind for name in archive} <= set("bifU")


def test_version_1_summary():
    summary = bigpca.load(FOLDER / "summary_v1.npz")
    assert summary.columns == COLUMNS
    assert_promises(bigpca.PCA().fit(summary + bigpca.summarize(ROWS[:7])), np.vstack([ROWS, ROWS[:7]]))


def test_version_1_model():
    pca = bigpca.load(FOLDER / "model_v1.npz")
    assert tuple(pca.feature_names_in_) == COLUMNS
    assert OPTIONS.items() <= pca.get_params().items()
    assert_scores(pca.transform(iter([ROWS])), pca, assert_promises(pca, ROWS))


def test_later_version_asks_for_an_upgrade(path):
    rewrite(path, format_version=2)
    with pytest.raises(ValueError, match=r"version 2.*Upgrade"):
        bigpca.load(path)


@pytest.mark.parametrize(
    "changes",
    [
        {"format_version": None},
        {"header": "{"},
        {"header": "[]"},
        {"summary_scatter": None},
        {"summary_scatter": np.eye(5)},
        {"model_axes": np.ones((3, 5))},
        {"model_variances": np.ones(2)},
        {"model_axes": np.array([print], object)},
    ],
    ids=lambda changes: next(iter(changes)),
)
def test_wrong_contents_are_refused(path, changes):
    rewrite(path, **changes)
    with pytest.raises(ValueError, match=r"model\.npz is not a bigpca"):
        bigpca.load(path)


def test_truncated_files_are_refused(path):
    whole = path.read_bytes()
    for size in range(0, len(whole), 211):
        path.write_bytes(whole[:size])
        with pytest.raises(ValueError, match="damaged"):
            bigpca.load(path)


def test_a_changed_byte_is_refused_or_harmless(path):
    whole, expected = path.read_bytes(), bigpca.load(path).transform(X[:5])
    for index in range(0, len(whole), 13):
        path.write_bytes(whole[:index] + bytes([whole[index] ^ 0x45]) + whole[index + 1 :])
        try:
            pca = bigpca.load(path)
        except ValueError as error:
            assert "damaged" in str(error)
        else:
            np.testing.assert_array_equal(pca.transform(X[:5]), expected)
