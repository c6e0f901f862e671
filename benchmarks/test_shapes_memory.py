"""The memory that very wide and very large sparse data need."""

import numpy as np
import pytest
import scipy.sparse

from benchmarks.data import make_low_rank, make_sparse
from tests.processes import PEAK_MB, linux_only, output_of

pytestmark = pytest.mark.lengthy


def fit_in_a_process(race, load, path, k):
    """Record the peak of the resident set over what it was with the input loaded."""
    code = f"""
        import sys, bigpca, scipy.sparse
        X, pca = {load}, bigpca.PCA({k})
        open("/proc/self/clear_refs", "w").write("5")
        before = {PEAK_MB}
        info = pca.fit(X).fit_info_
        print({PEAK_MB} - before, info.solver, info.passes)
        """
    megabytes, solver, passes = race.benchmark.pedantic(output_of, (code, path), {"timeout": 3600}).split()
    race.note(seconds=race.benchmark.stats.stats.median, solver=solver, passes=passes)
    race.budget("MB beyond the input", float(megabytes), 2000)
    assert float(megabytes) < 2000


@linux_only
def test_memory_of_a_wide_file(race, size, tmp_path):
    np.save(tmp_path / "rows.npy", make_low_rank(200, size.rows(2_000_000)))
    fit_in_a_process(race, "sys.argv[1]", tmp_path / "rows.npy", 20)
    (tmp_path / "rows.npy").unlink()


@linux_only
def test_memory_of_large_sparse_data(race, size, tmp_path):
    X = make_sparse(size.rows(1_000_000), size.pick(tiny=3000, full=30_000), 0.005)
    scipy.sparse.save_npz(tmp_path / "rows.npz", X, compressed=False)
    fit_in_a_process(race, "scipy.sparse.load_npz(sys.argv[1])", tmp_path / "rows.npz", 50)
    (tmp_path / "rows.npz").unlink()
