"""Pools of threads."""

import pytest

from bigpca._util.threads import in_parts
from tests.processes import output_of


def test_parts_cover_the_range_in_order():
    assert in_parts(range, 10, 3) == [range(3), range(3, 6), range(6, 10)]


@pytest.mark.slow
def test_a_thread_that_outlives_the_main_one_can_fit_and_transform():
    script = """
import threading, numpy as np, bigpca
X = np.random.default_rng(0).standard_normal((30_000, 300))
pca = bigpca.PCA(n_jobs=2).fit(X)
scores = pca.transform(X[:700])

def serve():
    threading.main_thread().join()
    print(np.array_equal(bigpca.PCA(n_jobs=2).fit(X).transform(X[:700]), scores))

threading.Thread(target=serve).start()
"""
    assert output_of(script).strip() == "True"
