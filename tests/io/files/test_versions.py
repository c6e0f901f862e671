"""An input that changes during a job."""

import os
import time
from pathlib import Path

import numpy as np
import pytest

import bigpca
from bigpca.io.formats import opening
from tests import writers
from tests.reference import assert_promises, gaussian

X = gaussian(300)


@pytest.fixture
def after_opening(tmp_path, monkeypatch):
    """Have something happen once the files have been opened, and before their rows are read."""
    monkeypatch.chdir(tmp_path)
    np.save("rows.npy", X), np.save("other.npy", X + 5)
    for name in ("rows.npy", "other.npy"):
        os.utime(name, (0, 0))
    time.sleep(0.02)  # a file's times move in ticks
    original = opening.files_table
    return lambda change: monkeypatch.setattr(opening, "files_table", lambda *given: (original(*given), change())[0])


CHANGES = {
    "replaced": lambda: os.replace("other.npy", "rows.npy"),
    "edited": lambda: np.load("rows.npy", mmap_mode="r+").fill(0),
    "truncated": lambda: os.truncate("rows.npy", 1000),
    "removed": lambda: os.remove("rows.npy"),
}


@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("job", ["fit", "transform", "transform_to"])
def test_a_changed_file_is_an_error(after_opening, change, job):
    pca = bigpca.PCA(2).fit(X)
    after_opening(CHANGES[change])
    with pytest.raises(ValueError, match=r"rows\.npy (changed|was removed) while it was being read"):
        getattr(pca, job)("rows.npy", *["out.npy"] * (job == "transform_to"))
    assert not Path("out.npy").exists()


def test_a_changed_store_is_an_error(after_opening):
    store = writers.zarr(X, Path())
    after_opening(lambda: os.utime(store / "c/0/0", (0, 0)))
    with pytest.raises(ValueError, match="changed while"):
        bigpca.summarize(store)


def test_a_changed_url_is_an_error(after_opening):
    system = pytest.importorskip("fsspec").filesystem("memory")
    system.put_file("rows.npy", "/versions/rows.npy")
    assert_promises(bigpca.PCA().fit("memory://versions"), X)
    after_opening(lambda: system.put_file("other.npy", "/versions/rows.npy"))
    with pytest.raises(ValueError, match="changed while"):
        bigpca.summarize("memory://versions")
    system.rm("/versions", recursive=True)


def test_files_with_names_are_compared_even_if_the_first_has_none(after_opening):
    frame = pytest.importorskip("pandas").DataFrame(X, columns=list("abcdef"))
    frame.to_parquet("a.parquet"), frame[list("fedcba")].to_parquet("b.parquet")
    with pytest.raises(ValueError, match=r"b\.parquet.*a\.parquet"):
        bigpca.summarize(["rows.npy", "a.parquet", "b.parquet"])
