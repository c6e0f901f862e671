"""A file of 100 rows and 40,000 columns, against reading it whole and fitting it with scikit-learn."""

import numpy as np
import pytest
from sklearn.decomposition import PCA

import bigpca
from benchmarks.formats import PARQUET, write_parquet

LOADERS = {"csv": {"loadtxt": lambda path: np.loadtxt(path, delimiter=",", skiprows=1)}, "parquet": PARQUET}


@pytest.mark.parametrize("suffix", LOADERS)
def test_wide_file(race, size, folder, suffix):
    X = np.random.default_rng(0).random((100, size.pick(tiny=2000, quick=40_000, full=40_000))).round(3)
    path = folder / f"wide.{suffix}"
    if suffix == "csv":
        np.savetxt(path, X, "%.3f", ",", header=",".join(f"g{index}" for index in range(X.shape[1])), comments="")
    else:
        write_parquet(path, X, 1)
    exact = np.linalg.svd(X - X.mean(0), compute_uv=False)[:3] ** 2 / (len(X) - 1)
    others = {f"{who}, scikit-learn": lambda load=load: PCA(3).fit(load(path)) for who, load in LOADERS[suffix].items()}
    results = race(
        lambda: bigpca.PCA(3).fit(path),
        others,
        error=lambda model: float(abs(model.explained_variance_ / exact - 1).max()),
        targets=dict.fromkeys(others, 1),
    )
    assert results["bigpca"].error < 1e-5
