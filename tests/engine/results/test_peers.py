"""Agreement with the libraries that people use for the same results."""

import numpy as np
import pytest

import bigpca
from tests.engine.results.samples import X, field, frame

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


def with_signs_of(ours, theirs):
    """Each has a component in each row."""
    ours, theirs = (np.asarray(each).reshape(len(each), -1) for each in (ours, theirs))
    return ours, theirs * np.sign(np.nansum(ours * theirs, axis=1, keepdims=True))


@pytest.mark.parametrize("scale", [True, False])
def test_contributions_and_cos2_are_those_of_prince(scale):
    theirs = pytest.importorskip("prince").PCA(n_components=3, rescale_with_std=scale, engine="scipy").fit(frame())
    ours = bigpca.PCA(3, scale=scale).fit(frame())
    np.testing.assert_allclose(ours.table("contributions"), theirs.column_contributions_, atol=1e-10)
    np.testing.assert_allclose(ours.table("cos2"), theirs.column_cosine_similarities_, atol=1e-10)


@pytest.mark.parametrize("rotate", [False, True])
def test_maps_and_varimax_are_those_of_xeofs(rotate):
    xeofs, sst = pytest.importorskip("xeofs"), field()
    theirs = xeofs.single.EOF(4, use_coslat=True, solver="full").fit(sst, "time")
    ours = bigpca.PCA(4, feature_weights="area").fit(sst)
    if rotate:
        ours, theirs = ours.rotated("varimax"), xeofs.single.EOFRotator(4, rtol=1e-14).fit(theirs)
    maps, scores = theirs.components().transpose("mode", "lat", "lon"), theirs.scores().transpose("mode", "time")
    np.testing.assert_allclose(ours.explained_variance_, theirs.explained_variance(), rtol=1e-6)
    np.testing.assert_allclose(*with_signs_of(ours.table("components"), maps), atol=1e-6)
    np.testing.assert_allclose(*with_signs_of(ours.transform_xarray(sst).T, scores), atol=1e-5)


def test_norths_errors_are_those_of_eofs():
    theirs = pytest.importorskip("eofs.standard").Eof(X)
    np.testing.assert_allclose(bigpca.PCA().fit(X).table("variance")["error"], theirs.northTest())


@pytest.mark.parametrize("whiten", [False, True])
def test_faiss_applies_the_affine_form_and_finds_the_same(whiten):
    faiss, rows = pytest.importorskip("faiss"), X.astype(np.float32)
    W, b = (pca := bigpca.PCA(3, whiten=whiten).fit(X)).as_affine()
    transform = faiss.LinearTransform(6, 3, True)
    faiss.copy_array_to_vector(W.T.astype(np.float32).ravel(), transform.A)
    faiss.copy_array_to_vector(b.astype(np.float32), transform.b)
    transform.is_trained = True
    np.testing.assert_allclose(transform.apply(rows), pca.transform(X), atol=1e-4)
    own = faiss.PCAMatrix(6, 3, -0.5 if whiten else 0)
    own.train(rows)
    factor = np.sqrt(299) if whiten else 1  # FAISS whitens by the scatter, and not the covariance
    np.testing.assert_allclose(*with_signs_of((X @ W + b).T, own.apply(rows).T * factor), atol=2e-3)
