"""Safetensors files, as the format's own library writes them."""

import numpy as np
import pytest

import bigpca
from bigpca.io.opening import open_table
from tests.io.files.test_web import server  # noqa: F401
from tests.reference import assert_promises, assert_scores, gaussian

save_file = pytest.importorskip("safetensors.numpy").save_file
bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
X = gaussian(300, 6)


@pytest.mark.parametrize("dtype", [bfloat16, np.float16, np.float32, np.float64, np.int8, np.uint16, np.int64, bool])
def test_shards_of_every_type(dtype, tmp_path):
    pq = pytest.importorskip("pyarrow.parquet")
    stored = (X > 0 if dtype is bool else 5 * X + 40).astype(dtype)
    for number, ids in enumerate(np.split(np.arange(300), [101])):
        save_file({"embedding": stored[ids], "id": ids}, tmp_path / f"part{number}.safetensors", {"model": "any"})
    pca = bigpca.PCA(3).fit(tmp_path)
    assert_scores(
        pca.transform(tmp_path), pca, assert_promises(pca, stored.astype("f4") if dtype is bfloat16 else stored)
    )
    pca.transform_to(tmp_path / "*.safetensors", tmp_path / "scores.parquet", keep="id")
    assert pq.read_table(tmp_path / "scores.parquet")["id"].to_pylist() == list(range(300))


def test_tokens_as_rows_at_a_url(server, tmp_path):  # noqa: F811
    stored = X.astype(bfloat16)
    save_file({"hidden": stored.reshape(10, 30, 6), "other": X}, tmp_path / "a.safetensors")
    with pytest.raises(ValueError, match="several arrays"):
        open_table(tmp_path / "a.safetensors")
    pca = bigpca.PCA(3).fit(bigpca.scan(f"{server.url}/a.safetensors", dataset="hidden", rows=(0, 1)))
    assert_promises(pca, stored.astype(np.float32))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[:-1], "truncated"),
        (lambda data: b"\xff" * 8 + data[8:], "not a safetensors file"),
        (lambda data: data.replace(b"[300,6]", b"[900,6]"), "cannot lie from byte 0"),
        (lambda data: data.replace(b'"shape"', b'"shope"'), "damaged"),
        (lambda data: data.replace(b'"F64"', b'"C64"'), "has the type C64"),
    ],
)
def test_damage(damage, message, tmp_path):
    save_file({"x": X}, path := tmp_path / "a.safetensors")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(ValueError, match=message):
        open_table(path)
