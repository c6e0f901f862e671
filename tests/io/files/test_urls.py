"""URLs, against an S3 server that the tests start on 127.0.0.1."""

import json
import os
import traceback
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import numpy as np
import pytest

import bigpca
from bigpca.io.files.urls import Url
from tests import writers
from tests.commands import facts_of, fails, succeeds
from tests.reference import assert_promises, assert_scores, gaussian

X = gaussian(500)
# aiohttp's connections are closed only at exit, and a closed listener's sockets are left to the collector.
pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore::DeprecationWarning")


@pytest.fixture(scope="module")
def options():
    """With an endpoint, keys and a region, and with every other place to look for them turned off."""
    writers.need_io()
    s3fs, moto = pytest.importorskip("s3fs"), pytest.importorskip("moto.server")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
            patch.setenv(name, os.devnull)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        server = moto.ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        endpoint = "http://127.0.0.1:{1}".format(*server.get_host_and_port())
        found = {"endpoint_url": endpoint, "key": "dummy", "secret": "dummy"}
        found |= {"client_kwargs": {"region_name": "eu-west-1"}, "config_kwargs": {"proxies": {}}}
        s3fs.S3FileSystem(**found).mkdir("bucket")
        yield found
        server.stop()


@pytest.fixture
def upload(options, tmp_path):
    def url_of(path):
        system = pytest.importorskip("s3fs").S3FileSystem(**options)
        system.put(str(tmp_path), "bucket/", recursive=True)
        return f"s3://bucket/{path.relative_to(tmp_path.parent).as_posix()}"

    return url_of


def npy(X, folder):
    np.save(folder / "rows.npy", X)
    return folder / "rows.npy"


KINDS = ["parquet-folder", "arrow-stream", "csv", "csv-gz", "hdf5", "hdf5-gzip", "zarr2", "zarr3", "netcdf4", "npz-csr"]


@pytest.mark.parametrize("kind", [*KINDS, "h5ad-csr", "npy"])
def test_formats(kind, options, upload, tmp_path):
    data = bigpca.scan(upload(writers.WRITERS.get(kind, npy)(X, tmp_path)), storage_options=options)
    pca = bigpca.PCA().fit(data)
    assert_scores(pca.transform(data), pca, assert_promises(pca, X))


@pytest.mark.parametrize("write", [writers.parquet, writers.zarr])
def test_workers_read_for_themselves(write, options, upload, tmp_path, client):
    data = bigpca.scan(upload(write(X, tmp_path)), storage_options=options)
    assert_promises(bigpca.PCA(backend="dask").fit(data), X)


def test_globs_shards_checkpoints_and_outputs(options, upload, tmp_path):
    url, reach = upload(writers.parquet_folder(X, tmp_path)), ["--storage-options", json.dumps(options)]
    for number in range(2):
        succeeds(
            "summarize", f"{url}/part*.parquet", *reach, "--shard", f"{number}/2", "-o", tmp_path / f"{number}.npz"
        )
    upload(tmp_path)
    assert facts_of("fit", f"{url}/*.npz", *reach, "-o", tmp_path / "model")["n_samples"] == len(X)
    upload(tmp_path)
    succeeds("transform", f"{url}/model", url, *reach, "--keep", "name", "-o", "s3://bucket/out.parquet")
    scores = bigpca.summarize(bigpca.scan("s3://bucket/out.parquet", storage_options=options))
    np.testing.assert_allclose(np.diag(scores.scatter), np.linalg.svd(X - X.mean(0))[1] ** 2)
    assert "also an input" in fails("transform", tmp_path / "model", url, *reach, "-o", f"{url}/part9.parquet")

    succeeds("fit", url, *reach, "--checkpoint", tmp_path / ".work")
    upload(writers.parquet_folder(X[::-1].copy(), tmp_path))
    assert "has changed" in fails("fit", url, *reach, "--checkpoint", tmp_path / ".work")


@pytest.mark.parametrize("write", [writers.parquet, writers.csv, npy])
def test_signed_http_url(write, options, upload, tmp_path):
    url = pytest.importorskip("s3fs").S3FileSystem(**options).sign(upload(write(X, tmp_path)))
    assert url.startswith("http://127.0.0.1:")
    assert_promises(bigpca.PCA().fit(url), X)


def test_errors_name_the_url(options, upload, tmp_path):
    path = writers.parquet(X, tmp_path)
    path.write_bytes(path.read_bytes()[:-100])
    reach = ["--storage-options", json.dumps(options)]
    assert f"Cannot read {upload(path)}, which may be truncated" in fails("fit", upload(path), *reach)
    assert "No file matches s3://bucket/none.csv" in fails("fit", "s3://bucket/none.csv", *reach)
    assert "must be a local file" in fails("fit", upload(writers.netcdf(X, tmp_path, "scipy")), *reach)


def test_zarr_with_a_chunk_lost_on_the_web(tmp_path):
    path = writers.zarr(X, tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            assert_promises(bigpca.PCA().fit(url := f"http://127.0.0.1:{server.server_port}/rows.zarr"), X)
            (path / "c/1/0").unlink()
            with pytest.raises(ValueError, match=r"rows\.zarr.*c/1/0 is not there.*--fill-chunks"):
                bigpca.PCA().fit(url)
        finally:
            server.shutdown()


def test_secrets_are_not_shown():
    url = Url(None, "https://me:secret@127.0.0.1/data/rows.csv?signature=secret")
    assert (str(url), url.name) == ("https://127.0.0.1/data/rows.csv", "rows.csv")
    assert "secret" not in repr(url) + repr(bigpca.scan("rows.csv", storage_options={"key": "secret"}))


class Refusing(BaseHTTPRequestHandler):
    """Like a signed URL that has expired: it tells a file's size, and then refuses."""

    def do_HEAD(self):
        self.send_response(200)
        self.send_header("Content-Length", "5000")
        self.end_headers()

    def do_GET(self):
        self.send_error(403)

    do_POST = do_GET


@pytest.fixture
def refusing():
    writers.need_io()
    with ThreadingHTTPServer(("127.0.0.1", 0), Refusing) as server:
        Thread(target=server.serve_forever, args=[0.01]).start()
        yield f"http://me:hunter2@127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet", "rows.npy", "rows.npz", "rows.h5", "rows"])
@pytest.mark.parametrize("call", [bigpca.summarize, bigpca.load])
def test_a_refusal_shows_no_secret(name, call, refusing):
    url = f"{refusing}/{name}?signature=hunter2"
    with pytest.raises((OSError, ValueError), match=rf"/{name}\b") as caught:
        call(url)
    assert "hunter2" not in "".join(traceback.format_exception(caught.value))


def test_an_output_shows_no_secret(refusing, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    succeeds("fit", rows := npy(X, tmp_path), "-o", "m.npz")
    assert "hunter2" not in fails("fit", rows, "-o", f"{refusing}/m.npz")
    for name in ("out.npy", "out.npy?signature=hunter2"):
        assert "hunter2" not in fails("transform", "m.npz", rows, "-o", f"{refusing}/{name}")
    assert "hunter2" not in succeeds("transform", "m.npz", rows, "-o", "memory://me:hunter2@place/out.npy")
