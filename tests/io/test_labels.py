"""Label columns travel with their rows, in the blocks of every source that has them."""

import numpy as np
import pytest

import bigpca
from bigpca.io.opening import open_source
from tests import writers

pandas = pytest.importorskip("pandas")
pa = pytest.importorskip("pyarrow")
ROWS = np.arange(103)
FRAME = pandas.DataFrame({"name": [f"n{row}" for row in ROWS], "x": ROWS + 0.5, "y": -ROWS + 0.5})


def saved(path, frame=FRAME):
    frame.to_csv(path, index=False) if path.suffix == ".csv" else frame.to_parquet(path, row_group_size=17)
    return path


def in_dask(frame, **options):
    return pytest.importorskip("dask.dataframe").from_pandas(frame, npartitions=4, **options)


def reused_buffer():
    values = np.empty((1, 2))
    for name, *values[0] in FRAME.itertuples(index=False):
        yield pandas.DataFrame({"name": [name], "x": values[:, 0], "y": values[:, 1]}, copy=False)


HOLDERS = {
    "pandas": lambda folder: FRAME,
    "index": lambda folder: FRAME.set_index("name"),
    "polars": lambda folder: pytest.importorskip("polars").from_pandas(FRAME),
    "arrow": lambda folder: pa.concat_tables([pa.table(FRAME[:40]), pa.table(FRAME[40:])]),
    "arrow-reader": lambda folder: pa.table(FRAME).to_reader(9),
    "iterator": lambda folder: iter([FRAME[:0], FRAME[:3], FRAME[3:3], FRAME[3:70][["y", "name", "x"]], FRAME[70:]]),
    "reused-buffer": lambda folder: reused_buffer(),
    "iterator-of-paths": lambda folder: iter(
        [saved(folder / "a.parquet", FRAME[:50]), saved(folder / "b.parquet", FRAME[50:])]
    ),
    "files": lambda folder: [saved(folder / "a.parquet", FRAME[:50]), saved(folder / "b.csv", FRAME[50:])],
    "dask": lambda folder: in_dask(FRAME),
    "dask-index": lambda folder: in_dask(FRAME.set_index("name"), sort=False),
    "dask-shuffled": lambda folder: in_dask(FRAME).sample(frac=1),
}


def blocks_of(source, names):
    source.request_labels(names)

    def read(partition):
        return [(block.values.copy(), block.labels) for block in partition.blocks(8, names)]

    if not source.lazy:
        return [block for partition in source.partitions(30) for block in read(partition)]
    chunks = source.map(read, np.empty((0, 0), object), 1).to_delayed().ravel()
    return [block for chunk in chunks for block in chunk.compute()]


@pytest.mark.parametrize("holder", HOLDERS)
def test_blocks_carry_their_labels(holder, tmp_path):
    writers.need_io()
    blocks = blocks_of(open_source(bigpca.scan(HOLDERS[holder](tmp_path), na_values=-9)), ["name"])
    assert sorted(np.concatenate([values[:, 0] for values, _ in blocks])) == FRAME.x.tolist()
    for values, labels in blocks:
        assert labels["name"].to_pylist() == [f"n{int(x)}" for x in values[:, 0]]


@pytest.mark.parametrize("holder", ["pandas", "reused-buffer", "dask"])
def test_a_feature_can_be_a_label_too(holder, tmp_path):
    source = open_source(bigpca.scan(HOLDERS[holder](tmp_path)), np.ones(len(FRAME)))
    for values, labels in blocks_of(source, ["y"]):
        assert labels["y"].to_pylist() == values[:, 1].tolist()


@pytest.mark.parametrize("holder", ["pandas", "iterator", "files", "dask"])
def test_a_wrong_name_is_refused_before_the_pass(holder, tmp_path):
    with pytest.raises(ValueError, match=r"no column 'nmae'\. Did you mean 'name'"):
        open_source(bigpca.scan(HOLDERS[holder](tmp_path))).request_labels(["nmae"])


def test_an_iterator_that_is_gathered_keeps_its_labels(tmp_path):
    source = open_source(bigpca.scan(HOLDERS["iterator"](tmp_path)))
    source.request_labels(["name"])
    assert pa.concat_tables(source.gathered(2**20).labels(["name"]))["name"].to_pylist() == FRAME.name.tolist()


@pytest.mark.parametrize("holder", ["pandas", "dask"])
def test_samples_in_columns_are_labelled_by_their_names(holder, tmp_path):
    blocks = blocks_of(open_source(bigpca.scan(HOLDERS[holder](tmp_path), rows=1)), ["sample"])
    assert [name for _, labels in blocks for name in labels["sample"].to_pylist()] == ["x", "y"]
