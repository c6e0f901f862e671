"""The public names, and what importing and using them loads."""

import pytest

import bigpca
from tests.processes import output_of

OPTIONAL = {"cupy", "dask", "distributed", "llvmlite", "polars", "tqdm"}


def loaded_by(code):
    return set(output_of(f"import sys; {code}; print(*sys.modules)").split())


def test_public_names():
    assert bigpca.__all__ == dir(bigpca) == ["PCA", "Summary", "load", "scan", "summarize"]
    assert all(getattr(bigpca, name).__doc__ for name in bigpca.__all__)
    with pytest.raises(AttributeError, match="no attribute 'fit'"):
        bigpca.fit  # noqa: B018


def test_import_loads_no_dependency():
    assert not loaded_by("import bigpca") & (OPTIONAL | {"numpy", "scipy", "sklearn"})


def test_tiny_job_starts_no_jit():
    job = "import bigpca, numpy; bigpca.PCA(3).fit_transform(numpy.random.rand(1000, 20).astype('f4'))"
    assert not loaded_by(job) & OPTIONAL


def test_summaries_need_no_scikit_learn(tmp_path):
    path = repr(str(tmp_path / "part.npz"))
    assert "sklearn" not in loaded_by(f"import bigpca; bigpca.summarize([[1], [2]]).save({path}); bigpca.load({path})")
