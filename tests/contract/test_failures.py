"""What a failed, interrupted or killed call leaves behind."""

import pickle
import signal
import threading

import numpy as np
import pytest

import bigpca
from tests.processes import linux_only, started
from tests.reference import assert_promises, gaussian

X = gaussian(500)


def interrupted():
    yield X
    raise KeyboardInterrupt


FAILURES = {
    "nan": (lambda: np.vstack([X, np.full(6, np.nan)]), ValueError),
    "overflow": (lambda: X * 1e160, ValueError),
    "too-narrow": (lambda: X[:, :2], ValueError),
    "absent-file": (lambda: "absent.npy", FileNotFoundError),
    "interrupt": (interrupted, KeyboardInterrupt),
}


@pytest.mark.parametrize("failure", FAILURES)
@pytest.mark.parametrize("method", ["fit", "partial_fit", "fit_transform"])
@pytest.mark.parametrize("fitted", [False, True])
def test_failed_call_leaves_the_estimator_as_it_was(failure, method, fitted):
    make, error = FAILURES[failure]
    pca = bigpca.PCA(3).fit(X[:200]) if fitted else bigpca.PCA(3)
    before = pickle.dumps(pca)
    with pytest.raises((error, TypeError) if method == "fit_transform" else error):
        getattr(pca, method)(make())
    assert pickle.dumps(pca) == before
    assert_promises(pca.partial_fit(X[200 * fitted :]), X)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("bigpca")]


def test_fit_transform_that_fails_in_its_second_pass_leaves_the_estimator_as_it_was():
    pca = bigpca.PCA(1).fit(X)
    before = pickle.dumps(pca)
    with pytest.raises(ValueError, match="outside the range of float32"):
        pca.fit_transform(np.float32([[3e38] * 4, [-3e38] * 4]))
    assert pickle.dumps(pca) == before


def test_batch_whose_merge_overflows_is_refused_at_once():
    pca = bigpca.PCA(3).partial_fit(X)
    with pytest.raises(ValueError, match="outside the range"):
        pca.partial_fit(np.full((5, 6), 1e200))
    assert_promises(pca, X)


def test_failed_transform_keeps_the_earlier_file(tmp_path):
    pca, path = bigpca.PCA(2).fit(X), tmp_path / "scores.npy"
    pca.transform_to(X, path)
    with pytest.raises(KeyboardInterrupt):
        pca.transform_to(interrupted(), path)
    np.testing.assert_array_equal(np.load(path), pca.transform(X))
    assert list(tmp_path.iterdir()) == [path]


@linux_only
def test_killed_job_leaves_no_file_under_the_final_name(tmp_path):
    code = """
        import sys, numpy as np, bigpca
        X = np.random.default_rng(0).random((400_000, 8))
        def blocks():
            yield from (X, X)
            print("halfway")
            sys.stdin.read()
        bigpca.PCA(2, n_jobs=1).fit(X[:100]).transform_to(blocks(), sys.argv[1])
    """
    with started(code, tmp_path / "scores.npy") as process:
        assert process.stdout.readline() == "halfway\n"
    (draft,) = tmp_path.iterdir()
    assert draft.name.endswith(".partial")
    assert (draft / "scores.npy").stat().st_size > 0


@linux_only
def test_ctrl_c_stops_a_fit_that_would_take_days():
    code = """
        import signal, sys, threading, numpy as np, bigpca
        from bigpca._util import progress
        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.stderr, progress.QUIET_SECONDS = sys.stdout, 0
        X = np.broadcast_to(np.float32(1), (10**13, 512))
        for n_jobs in (1, 3):
            try:
                bigpca.PCA(2, n_jobs=n_jobs, progress=True).fit(X)
            except KeyboardInterrupt:
                ours = [thread for thread in threading.enumerate() if thread.name.startswith("bigpca")]
                for thread in filter(threading.Thread.is_alive, ours):  # a pool forgets one that it was starting
                    thread.join(30)
                print("stopped with threads:", sum(thread.is_alive() for thread in ours))
    """
    with started(code) as process:
        watchdog = threading.Timer(120, process.kill)
        watchdog.start()
        try:
            for _ in range(2):
                assert process.stdout.readline().startswith("Summarizing")
                process.send_signal(signal.SIGINT)
                assert next(line for line in process.stdout if "stopped" in line) == "stopped with threads: 0\n"
        finally:
            watchdog.cancel()
