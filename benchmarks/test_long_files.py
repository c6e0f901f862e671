"""Files that are too long to load: time should grow with their length, and memory should not."""

import json
import shutil

import pytest

import bigpca
from benchmarks.data import make_data, variance_error
from benchmarks.formats import FORMATS, data_for, write_parquet
from benchmarks.processes import command
from tests.processes import PEAK_MB, linux_only, output_of

pytestmark = pytest.mark.lengthy

K = 16
FIT = f"""
    import json, sys, time
    from bigpca import options
    from bigpca.engine import fitting

    for _ in range(2):  # the first call imports the format's library
        started = time.perf_counter()
        fit = fitting.fit(sys.argv[1], None, options.Options({K}))
    print(json.dumps([time.perf_counter() - started, {PEAK_MB}, fit.model.variances.tolist()]))
"""


@linux_only
@pytest.mark.parametrize("name", FORMATS)
def test_ten_times_the_rows(race, size, folder, name):
    """Time should grow tenfold at most, and the resident set hardly at all."""
    case = FORMATS[name]
    X, figures = data_for(case, size), {}

    def measure():
        for copies in size.pick(tiny=[10], full=[1, 10]):
            case.write(path := folder / f"rows{copies}{case.suffix}", X, copies)
            seconds, peak, variances = json.loads(output_of(FIT, path, timeout=3600))
            assert variance_error(X, copies)(variances) < 1e-5
            figures.update({f"seconds_{copies}x": seconds, f"resident_MB_{copies}x": peak})

    race.benchmark.pedantic(measure)
    race.note(**figures)


@linux_only
def test_embedding_shards(race, size, folder):
    """At full size, 5 GB of Parquet in row groups of 500 MB, reduced to 128 float16 scores beside their ids."""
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
            seconds, peak, _ = command(*arguments)()
            race.note(**{f"{name}_seconds": seconds, f"{name}_resident_MB": peak})
            assert peak < 1000

    race.benchmark.pedantic(measure)
    race.note(GB=10 * X.nbytes / 1e9)
    assert variance_error(X, 10)(bigpca.load(model)) < 1e-5
