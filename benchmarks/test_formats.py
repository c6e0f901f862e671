"""From a file to a model, against loading the file whole and fitting it with scikit-learn."""

import json
import shutil

import numpy as np
import pytest
from scipy import sparse
from sklearn.decomposition import PCA

import bigpca
from benchmarks.data import make_data, variance_error
from benchmarks.formats import FORMATS, write_parquet
from tests.processes import PEAK_MB, linux_only, output_of
from tests.writers import need_io

K = 16
FIT = f"""
    import json, sys, time
    from bigpca import fitting, options

    for _ in range(2):  # the first call imports the format's library
        started = time.perf_counter()
        fit = fitting.fit(sys.argv[1], None, options.Options({K}))
    print(json.dumps([time.perf_counter() - started, {PEAK_MB}, fit.model.variances.tolist()]))
"""
COMMAND = f"""
    import sys, time
    from bigpca.cli import main

    started = time.perf_counter()
    main(sys.argv[1:], standalone_mode=False)
    print(time.perf_counter() - started, {PEAK_MB})
"""


@pytest.fixture
def folder(tmp_path):
    need_io()
    yield tmp_path
    shutil.rmtree(tmp_path)


def data_for(case, size):
    X = make_data(size.rows(case.rows, fewest=2000), case.columns)
    if case.density < 1:
        X *= np.random.default_rng(0).random(X.shape, np.float32) < case.density
    return X


def fitted(X):
    return PCA(K, svd_solver="arpack" if sparse.issparse(X) else "covariance_eigh").fit(X)


@pytest.mark.parametrize("name", FORMATS)
def test_file_to_model(race, size, folder, name):
    case = FORMATS[name]
    X, path = data_for(case, size), folder / f"rows{case.suffix}"
    case.write(path, X, 1)
    others = {f"{who}, scikit-learn": lambda load=load: fitted(load(path)) for who, load in case.loaders.items()}
    results = race(lambda: bigpca.PCA(K).fit(path), others, error=variance_error(X), targets=dict.fromkeys(others, 1.5))
    assert results["bigpca"].error < 1e-5


@linux_only
@pytest.mark.parametrize("name", FORMATS)
def test_ten_times_the_rows(race, size, folder, name):
    """Time should grow tenfold at most, and the resident set hardly at all."""
    case = FORMATS[name]
    X, figures = data_for(case, size), {}

    def measure():
        for copies in (1, 10):
            case.write(path := folder / f"rows{copies}{case.suffix}", X, copies)
            seconds, peak, variances = json.loads(output_of(FIT, path, timeout=3600))
            assert variance_error(X, copies)(variances) < 1e-5
            figures.update({f"seconds_{copies}x": seconds, f"resident_MB_{copies}x": peak})

    race.benchmark.pedantic(measure)
    race.note(**figures)


@linux_only
def test_embedding_shards(race, size, folder):
    """At full size, 5 GB of Parquet in row groups of 500 MB, reduced to 128 float16 columns beside their ids."""
    X, shards = make_data(size.rows(163_000), 768), folder / "emb"
    shards.mkdir()
    write_parquet(shards / "0.parquet", X, 1, lists=True, group_rows=len(X))
    for number in range(1, 10):
        shutil.copy(shards / "0.parquet", shards / f"{number}.parquet")
    model, scores = folder / "m.npz", folder / "out.parquet"
    commands = {
        "fit": ["fit", shards, "--columns", "embedding", "-k", 128, "-o", model],
        "transform": ["transform", model, shards, "--keep", "id", "--dtype", "float16", "-o", scores],
    }

    def measure():
        for name, arguments in commands.items():
            seconds, peak = map(float, output_of(COMMAND, *arguments, timeout=3600).split()[-2:])
            race.note(**{f"{name}_seconds": seconds, f"{name}_resident_MB": peak})
            assert peak < 1000

    race.benchmark.pedantic(measure)
    race.note(GB=10 * X.nbytes / 1e9)
    assert variance_error(X, 10)(bigpca.load(model)) < 1e-5
