"""Slips that must cost no data and give no wrong result."""

import re
from pathlib import Path

import numpy as np
import pytest

import bigpca
from tests import writers
from tests.reference import assert_promises, gaussian

X = gaussian(500)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("rows.npy", X)


@pytest.fixture
def commands():
    pytest.importorskip("click")
    from tests import commands

    return commands


@pytest.mark.parametrize("command", ["fit", "summarize"])
def test_a_forgotten_output_name_costs_no_data_file(commands, command):
    np.save("first.npy", X)
    np.savez("first.npz", X)
    for name in ("first.npy", "first.npz"):
        before = Path(name).read_bytes()
        assert f"{name} holds data" in commands.fails(command, "-o", name, "rows.npy")
        assert Path(name).read_bytes() == before
    for _ in range(2):
        commands.succeeds(command, "rows.npy", "-o", "saved.npz")


def test_an_empty_name_is_not_the_current_folder():
    with pytest.raises(FileNotFoundError, match="name is empty"):
        bigpca.PCA().fit("")


def test_scores_do_not_replace_the_file_under_a_plain_view_of_a_memory_map():
    view = np.asarray(np.load("rows.npy", mmap_mode="r"))[10:]
    with pytest.raises(ValueError, match="also an input"):
        bigpca.PCA(2).fit(view).transform_to(view, "rows.npy")
    np.testing.assert_array_equal(np.load("rows.npy"), X)


def test_memory_limits_at_the_edge_of_what_is_a_size():
    assert_promises(bigpca.PCA(memory_limit=".5GB").fit(X), X)
    with pytest.raises(ValueError, match="memory_limit must be"):
        bigpca.PCA(memory_limit="1e999").fit(X)


@pytest.mark.parametrize("data", [None, {"a": [1, 2]}, bigpca.PCA()])
def test_what_cannot_be_read_is_named(data):
    with pytest.raises(ValueError, match=f"X is a {type(data).__name__},"):
        bigpca.PCA().fit(data)


def test_a_masked_weight_is_not_used_as_a_number():
    weights = np.ma.masked_equal(np.r_[1, 1e20, np.ones(498)], 1e20)
    with pytest.raises(ValueError, match=r"sample_weight must be finite.* nan at row 1"):
        bigpca.PCA().fit(X, sample_weight=weights)
    for missing in ("error", "drop"):
        with pytest.raises(ValueError, match=r"feature_weights must be finite.* nan at 1"):
            bigpca.PCA(feature_weights=weights[:6], missing=missing).fit(X)


def test_a_summary_cannot_be_changed_through_its_arrays():
    summary = bigpca.summarize(X)
    for array in (summary.mean, summary.scatter):
        with pytest.raises(ValueError, match="read-only"):
            array /= 499
    assert_promises(bigpca.PCA().fit(summary), X)


def test_a_fitted_summary_listed_twice():
    pca = bigpca.PCA().fit(X)
    with pytest.raises(ValueError, match="repeated"):
        bigpca.PCA().fit([pca.summary_, pca.summary_])


def test_a_notebook_can_show_a_fit_that_has_too_few_rows_so_far():
    pca = bigpca.PCA(3).partial_fit(X[:2])
    assert not hasattr(pca, "components_")
    assert "n_components" in pca._repr_html_()
    with pytest.raises(ValueError, match="must be at most"):
        _ = pca.components_


def test_a_frame_with_repeated_names_can_be_transformed_as_it_was_fitted():
    frame = pytest.importorskip("pandas").DataFrame(X, columns=list("aabcde"))
    np.testing.assert_allclose(bigpca.PCA(2).fit_transform(frame), bigpca.PCA(2).fit_transform(X), atol=1e-12)


@pytest.mark.parametrize("k", [2, X.shape[1]])
@pytest.mark.parametrize("suffix", [".npy", ".csv", ".parquet"])
def test_a_forgotten_name_for_scores_costs_no_data_file(commands, suffix, k):
    writers.need_io()
    frame = pytest.importorskip("pandas").DataFrame(X).add_prefix("x")
    write = {".npy": lambda name: np.save(name, X), ".csv": frame.to_csv, ".parquet": frame.to_parquet}[suffix]
    first, second, scores = (name + suffix for name in ("april", "may", "scores"))
    write(first), write(second)
    before = Path(first).read_bytes()
    commands.succeeds("fit", second, "-k", k, "-o", "m.npz")
    assert "looks like one more data file" in commands.fails("transform", "m.npz", "-o", first, second)
    assert Path(first).read_bytes() == before
    for _ in range(2):
        commands.succeeds("transform", "m.npz", first, second, "-o", scores)


@pytest.mark.parametrize("wrap", [iter, lambda blocks: bigpca.scan(iter(blocks))])
@pytest.mark.parametrize("block", [str, lambda name: np.load(name, mmap_mode="r")])
def test_scores_do_not_replace_a_file_that_an_iterator_yields(wrap, block):
    with pytest.raises(ValueError, match="one more data file"):
        bigpca.PCA(2).fit(X).transform_to(wrap([X, block("rows.npy")]), "rows.npy")
    np.testing.assert_array_equal(np.load("rows.npy"), X)
    pca = bigpca.PCA().fit(X)
    pca.transform_to(X, "scores.npy")
    with pytest.raises(ValueError, match="also an input"):
        pca.transform_to(wrap([X, block("scores.npy")]), "scores.npy")


@pytest.mark.parametrize("again", ["rows.npy", "*.npy", "."])
def test_a_file_does_not_count_twice(again):
    with pytest.raises(ValueError, match=r"rows\.npy is listed twice"):
        bigpca.PCA().fit(["r*.npy", again])


def test_the_command_line_says_that_chunks_are_absent(commands):
    writers.need_io()
    path = writers.zarr(np.r_[np.zeros_like(X), X], Path())
    assert re.search(r"rows\.zarr.* is not there.*--fill-chunks", commands.fails("fit", path))
    assert commands.facts_of("fit", path, "--fill-chunks")["n_samples"] == 2 * len(X)
