"""Jobs that are killed, and go on."""

import os
import signal
from pathlib import Path

import numpy as np
import pytest

import bigpca
from bigpca.passes import plan
from bigpca.passes.moments import Summarize
from tests.commands import facts_of, fails, succeeds
from tests.processes import linux_only, started
from tests.reference import assert_promises, gaussian

X = gaussian(150_000, 64, np.float32) + 10
SMALL = 2**16


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(plan, "SMALLEST_PARTITION", SMALL)
    np.save("rows.npy", X)


@pytest.fixture
def reads(monkeypatch):
    """The first rows of the partitions that have been read."""
    seen, original = [], Summarize.__call__
    monkeypatch.setattr(
        Summarize, "__call__", lambda task, part, context: seen.append(part.first_row) or original(task, part, context)
    )
    return seen


def pieces():
    return sorted(Path("kept").glob("*.part"))


@pytest.mark.slow
@linux_only
@pytest.mark.parametrize("command", [("fit", "-k", 3), ("summarize",)], ids=lambda command: command[0])
def test_a_killed_job_goes_on_to_the_same_bits(command, reads):
    succeeds(*command, "rows.npy", "-o", "expected.npz")
    total = len(reads)
    code = f"""
        import os, signal
        from bigpca.passes import plan
        from bigpca._util import atomic
        from bigpca.cli import main
        plan.SMALLEST_PARTITION, calls = {SMALL}, iter(range(4, -1, -1))
        atomic._flush = lambda _: next(calls) or os.kill(os.getpid(), signal.SIGKILL)  # at the fourth piece
        main()
    """
    arguments = *command, "rows.npy", "-o", "out.npz", "--checkpoint", "kept"
    with started(code, *arguments, "-j", 1) as process:
        assert process.wait(120) == -signal.SIGKILL
    assert len(pieces()) == 3 < total
    assert not Path("out.npz").exists()
    reads.clear()
    succeeds(*arguments, "-j", 3)
    assert len(reads) == total - 3
    with np.load("out.npz") as found, np.load("expected.npz") as expected:
        assert all(found[name].tobytes() == expected[name].tobytes() for name in expected if name != "header")
    assert_promises(bigpca.PCA(3).fit("out.npz"), X)


@pytest.mark.parametrize("backend", ["numpy", "dask"])
@pytest.mark.parametrize("data", ["rows.npy", X], ids=["file", "array"])
def test_only_lost_or_damaged_pieces_are_made_again(data, backend, reads):
    expected = bigpca.summarize(data, backend=backend, checkpoint="kept")
    lost, damaged, *_ = pieces()
    lost.unlink()
    damaged.write_bytes(damaged.read_bytes()[:1000])
    reads.clear()
    assert bigpca.summarize(data, backend=backend, checkpoint="kept").scatter.tobytes() == expected.scatter.tobytes()
    assert len(reads) == 2


@pytest.mark.gpu
@pytest.mark.parametrize("backend", ["cupy", "dask-cupy"])
def test_finished_rows_are_not_sent_to_a_gpu_again(cupy, backend, monkeypatch):
    if backend == "dask-cupy":
        pytest.importorskip("dask")
    np.save("rows.npy", X[:5000])
    expected = bigpca.summarize("rows.npy", backend=backend, checkpoint="kept")
    assert_promises(bigpca.PCA(3).fit(expected), X[:5000])
    monkeypatch.setattr("bigpca.backends.gpu.Gpu.reduce", None)
    assert (
        bigpca.summarize("rows.npy", backend=backend, checkpoint="kept").scatter.tobytes() == expected.scatter.tobytes()
    )


def test_a_second_pass_does_not_take_the_first_ones_pieces():
    np.save("rows.npy", X * np.logspace(0, -4, 64, dtype=np.float32) @ np.linalg.qr(X[:64])[0])
    expected = facts_of("fit", "rows.npy", "-k", 40)
    for _ in range(2):
        found = facts_of("fit", "rows.npy", "-k", 40, "--checkpoint", "kept")
        assert found["explained_variance"] == expected["explained_variance"]


def test_changed_input_is_refused():
    bigpca.summarize("rows.npy", checkpoint="kept")
    np.load("rows.npy", mmap_mode="r+")[77, 3] = 0
    os.utime("rows.npy", ns=(0, os.stat("rows.npy").st_mtime_ns + 10**9))
    assert "its input has changed" in fails("summarize", "rows.npy", "-o", "out.npz", "--checkpoint", "kept")


def test_changed_rows_in_memory_or_weights_are_refused():
    rows, weights = X[:5000].copy(), np.ones(5000)
    bigpca.summarize(rows, sample_weight=weights, checkpoint="kept")
    with pytest.raises(ValueError, match="its sample_weight has changed"):
        bigpca.summarize(rows, sample_weight=2 * weights, checkpoint="kept")
    rows[77, 3] = 0
    with pytest.raises(ValueError, match="its input has changed"):
        bigpca.summarize(rows, sample_weight=weights, checkpoint="kept")


def test_changed_options_are_refused():
    succeeds("fit", "rows.npy", "-k", 3, "--checkpoint", "kept")
    assert "n_components was 3, and is 4" in fails("fit", "rows.npy", "-k", 4, "--checkpoint", "kept")
    succeeds("summarize", "rows.npy", "--shard", "0/2", "-o", "out.npz", "--checkpoint", "shard")
    message = fails("summarize", "rows.npy", "--shard", "1/2", "-o", "out.npz", "--checkpoint", "shard")
    assert "shard was 0/2, and is 1/2" in message


def test_input_that_cannot_be_recognised_is_refused():
    with pytest.raises(ValueError, match="A checkpoint needs files"):
        bigpca.summarize(iter([X]), checkpoint="kept")
    assert not Path("kept").exists()
