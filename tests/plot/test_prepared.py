"""Keys, scales and shortened names, before anything is drawn."""

import datetime
from decimal import Decimal

import numpy as np
import pytest

from bigpca.plot.prepared.colors import SHADES, by_label
from bigpca.plot.prepared.maps import Axis, Map
from bigpca.plot.prepared.text import shortened, width
from bigpca.plot.sampling.classes import MOST_COUNTED, LabelCounts
from bigpca.plot.sampling.labels import Column

pa = pytest.importorskip("pyarrow")
MINUTES = np.datetime64("2024-03-05", "ns") + np.arange(1440).astype("m8[m]")


def coloring(values, untyped=False, n_parts=3):
    column = Column.of(values if isinstance(values, pa.Array) else pa.array(values), untyped)
    parts = [LabelCounts.of(column.take(rows)) for rows in np.array_split(np.arange(len(values)), n_parts)]
    return by_label(column.texts(), LabelCounts.merged(parts), "")


def key(coloring):
    return {style.label: style.n_rows for style in coloring.styles if style.label is not None}


@pytest.mark.parametrize(
    ("values", "ends"),
    [
        (np.arange(20240101, 20240129), ("20240101", "20240128")),
        (1 + np.arange(50) * 1e-9, ("1", "1.000000049")),
        (np.linspace(-1e308, 1e308 / 2, 50), ("-1e+308", "5e+307")),
        (np.arange(50) * 1e-30, ("0", "4.9e-29")),
        (np.float32([0.1, 0.2, 0.3]), ("0.1", "0.3")),
        ([Decimal(cents) / 100 for cents in range(50)], ("0", "0.49")),
        (MINUTES, ("2024-03-05 00:00", "2024-03-05 23:59")),
        (MINUTES[0] + np.arange(50).astype("m8[ms]"), ("2024-03-05 00:00:00.000", "2024-03-05 00:00:00.049")),
        (pa.array(MINUTES, pa.timestamp("ns", "+01:00")), ("2024-03-05 01:00", "2024-03-06 00:59")),
        ([datetime.date(1850 + year, 1, 1) for year in range(50)], ("1850-01-01", "1899-01-01")),
    ],
)
def test_a_scale_tells_its_ends_apart_in_typed_files_and_in_csv(values, ends):
    typed = coloring(values)
    as_text = coloring(Column.of(values if isinstance(values, pa.Array) else pa.array(values)).texts(), untyped=True)
    for found in (typed, as_text):
        texts = list(found.ticks.values())
        assert (texts[0], texts[-1], len(set(texts))) == (*ends, len(texts))
        assert (found.codes[0], found.codes[-1]) == (0, SHADES - 1)
        assert (np.diff(found.codes) >= 0).all()


@pytest.mark.parametrize(
    "form", ["2024-01-{:02}", "2024-{:02}", "2024-01-05T{:02}:30:00Z", "2024-01-05 {:02}:30", "0,{:02}"]
)
def test_dates_and_numbers_as_people_write_them(form):
    found = coloring([*(form.format(step) for step in range(1, 13)), "", "NA"], untyped=True)
    assert (np.diff(found.codes[:12]) > 0).all()
    assert key(found) == {"missing": 2}


def test_one_word_among_numbers_makes_them_classes():
    assert key(coloring(["1.5", "2.5", "1.5", "2.5", "1.5", "n/k"], untyped=True)) == {"1.5": 3, "2.5": 2, "n/k": 1}


def test_ids_that_are_the_same_as_floats_are_classes():
    assert key(coloring(2**62 + np.arange(30), n_parts=1)) == {str(2**62 + step): 1 for step in range(30)}


def test_classes_are_counted_over_all_the_parts():
    names = np.char.add("id", np.arange(155_768).astype(str))
    found = key(coloring(np.concatenate([names, names[:20]]), n_parts=5))
    assert found == dict.fromkeys(sorted(names[:20]), 2) | {"155,748 others": 155_748}


def test_past_the_most_classes_that_are_counted_the_key_gives_a_bound():
    names = np.arange(MOST_COUNTED + 100_000).astype(str)
    names[::5] = "usual"
    found = key(coloring(names))
    assert found["usual"] is None
    assert list(found)[-1] == f"over {MOST_COUNTED - 20:,} others"


@pytest.mark.parametrize("seed", range(30))
def test_shortened_names_stay_different_and_within_their_width(seed):
    rng = np.random.default_rng(seed)
    words = ["a", "b", "_", "\n", " ", "主成分", "x" * 40, "measured_daily_", "…", " #1"]
    start, end = ("".join(rng.choice(words, 6)) for _ in range(2))
    names = [start + "".join(rng.choice(words, rng.integers(5))) + end for _ in range(40)]
    most = int(rng.integers(12, 60))
    lines = shortened(names, most)
    assert len(set(lines)) == len(set(names)) == len(set(zip(names, lines, strict=True)))
    assert max(map(width, lines)) <= most
    assert all(line.isprintable() for line in lines)


def test_a_coarser_map_has_the_means_of_the_cells_that_have_values():
    values = np.array([[1, 3, np.nan], [np.nan, 5, np.nan], [7, 9, 2]])
    coarse = Map(values, (Axis("y", np.array([0.0, 1, 2])), Axis("x", np.array([10.0, 20, 30]))), 1, 9, "").coarser(2)
    np.testing.assert_array_equal(coarse.values, [[3, np.nan], [8, 2]])
    np.testing.assert_array_equal([axis.places for axis in coarse.axes], [[0.5, 2], [15, 30]])


def test_shortened_names_keep_the_word_before_their_difference():
    names = [f"Northern plant boiler room sensor {number:02} mean temperature over the last hour" for number in (1, 12)]
    assert shortened(names, 24) == ["North…room sensor 01…", "North…room sensor 12…"]
