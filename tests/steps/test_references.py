"""Agreement with the tools that define the steps."""

import shutil
import subprocess

import numpy as np
import pytest
from scipy.sparse import csr_matrix
from sklearn.datasets import load_digits
from sklearn.preprocessing import normalize

import bigpca
from bigpca.steps import Binomial, Log1p, Standardize, Total, Unit, Variable
from tests.steps.formulas import assert_fits, counts, genotypes
from tests.writers_raw import write_bed, write_tenx

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]


def test_unit_agrees_with_scikit_learn():
    X = np.vstack([load_digits().data, np.zeros(64)])
    pca = bigpca.PCA(5, steps=[Unit()]).fit(X)
    assert_fits(pca, pca.transform(X), normalize(X))


@pytest.mark.parametrize("data", ["blood cells", "10x file"])
def test_single_cell_steps_agree_with_scanpy(data, tmp_path):
    scanpy = pytest.importorskip("scanpy")
    if data == "blood cells":  # scanpy ships these as log counts
        cells = scanpy.datasets.pbmc68k_reduced().raw.to_adata()
        cells.X = csr_matrix(cells.X).expm1()
        cells.uns.clear()
        cells.write_h5ad(path := tmp_path / "raw.h5ad")
    else:
        names, types = [f"g{index % 590}" for index in range(600)], ["Gene Expression"] * 595 + ["Antibody Capture"] * 5
        cells = scanpy.read_10x_h5(path := write_tenx(tmp_path / "raw.h5", counts(400, 600), names, types))
        cells.var_names_make_unique()
    scanpy.pp.normalize_total(cells, target_sum=1e4)
    scanpy.pp.log1p(cells)
    scanpy.pp.highly_variable_genes(cells, n_top_genes=200, subset=True)
    scanpy.pp.scale(cells, max_value=4)
    pca = bigpca.PCA(5, steps=[Total(1e4), Log1p(), Variable(200), Standardize(4)]).fit(path)
    assert list(pca.feature_names_in_[pca.steps_.kept]) == list(cells.var_names)
    variances = np.linalg.eigvalsh(np.cov(cells.X, rowvar=False))[:-6:-1]
    np.testing.assert_allclose(pca.explained_variance_, variances, rtol=1e-5)
    np.testing.assert_allclose(pca.transform(path), (cells.X - cells.X.mean(axis=0)) @ pca.components_.T, atol=1e-4)


@pytest.mark.skipif(not shutil.which("plink2"), reason="plink2 is not installed")
def test_binomial_agrees_with_plink2(tmp_path):
    """The file that is read is one that plink2 wrote."""
    n, m = (X := genotypes(203, 1500)).shape
    write_bed(tmp_path / "made.bed", X)
    for command in ("--bfile made --make-bed --out own", "--bfile own --pca 3 meanimpute --out own"):
        subprocess.run(["plink2", "--threads", "1", "--memory", "700", *command.split()], cwd=tmp_path, check=True)
    values, vectors = np.loadtxt(tmp_path / "own.eigenval"), np.loadtxt(tmp_path / "own.eigenvec", usecols=(2, 3, 4))
    pca = bigpca.PCA(3, whiten=True, steps=[Binomial()]).fit(tmp_path / "own.bed")
    np.testing.assert_allclose(pca.explained_variance_, values * m / (n - 1), rtol=1e-5)
    scores = pca.transform(tmp_path / "own.bed") / np.sqrt(n - 1)
    np.testing.assert_allclose(scores * np.sign((scores * vectors).sum(axis=0)), vectors, atol=1e-5)
