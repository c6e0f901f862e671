"""The choice among eigensolvers, each of which must give way when its answer would not do."""

import numpy as np
import pytest

from bigpca.solvers.linalg import eigen
from tests.solvers.linalg.test_dense import rotated

PLACES = np.arange(1, 501)
SPECTRA = {
    "power-law": 1 / PLACES,
    "steep": PLACES**-5.0,
    "flat": np.linspace(1.001, 1, 500),
    "all-tied": np.ones(500),
    "tie-wider-than-a-block": np.r_[9, np.full(30, 5.0), 1 / PLACES[:-31]],
    "one-dominant": np.r_[200, PLACES[:-1] ** -0.1],
    "rank-twelve": np.r_[1 / PLACES[:12], np.zeros(488)],
}


def test_a_share_leaves_out_the_vectors_that_it_does_not_need():
    values = SPECTRA["power-law"]
    found, vectors = eigen.plain_eigenpairs(rotated(values), values.sum(), 500, 5e-7, 0, 10**6, share=0.5)
    assert len(vectors) == len(found) < 50 and found[:-2].sum() > values.sum() / 2


@pytest.mark.parametrize("name", SPECTRA)
@pytest.mark.parametrize(("count", "unit"), [(12, 1.0), (12, 1e-60), (80, 1e60)])
def test_what_is_found_in_float32_is_checked_in_float64(name, count, unit, monkeypatch):
    monkeypatch.setattr(eigen, "FLOAT32_FROM", 0)
    exact = SPECTRA[name]
    for matrix in rotated(exact), np.diag(exact):
        values, vectors = eigen.plain_eigenpairs(matrix * unit, exact.sum() * unit, count, 5e-7, 0, 10**6)
        np.testing.assert_allclose(values / unit, exact[:count], rtol=1e-5, atol=1e-14)
        residuals = np.linalg.norm(vectors @ matrix - exact[:count, None] * vectors, axis=1)
        assert np.all(residuals < np.minimum(4e-6 * exact[0], 5e-5 * exact[:count] + 1e-14))
        np.testing.assert_allclose(vectors @ vectors.T, np.eye(count), atol=1e-13)
        if name == "rank-twelve":
            assert np.abs(matrix - matrix @ vectors.T @ vectors).max() < 1e-14
