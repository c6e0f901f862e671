"""MATLAB's files."""

import numpy as np
import pytest

from tests import writers
from tests.reference import gaussian
from tests.writers import rows_of

X = gaussian(1000) + 100


@pytest.mark.parametrize("write", [writers.mat5, writers.mat73])
@pytest.mark.parametrize("form", [np.asarray, writers.sparse.csc_array])
def test_the_one_matrix_is_read_as_matlab_shows_it(write, form, tmp_path):
    np.testing.assert_array_equal(rows_of(path := write(form(X), tmp_path)), X)
    np.testing.assert_array_equal(rows_of(path, rows=1), X.T)
    np.testing.assert_array_equal(rows_of(path, dataset="rate"), [[100]])
    with pytest.raises(ValueError, match=r"no array 'title'.*X \(1000, 6\)"):
        rows_of(path, dataset="title")


def test_as_hdf5_it_is_not_transposed(tmp_path):
    np.testing.assert_array_equal(rows_of(writers.mat73(X, tmp_path), format="hdf5", dataset="X"), X)


@pytest.mark.parametrize(
    ("variables", "message"),
    [({"a": X, "b": X}, "several arrays"), ({"s": {"a": X}}, "out of its struct"), ({"a": 1j * X}, "Complex")],
)
def test_refusals(variables, message, tmp_path):
    writers.savemat(tmp_path / "a.mat", variables)
    with pytest.raises(ValueError, match=message):
        rows_of(tmp_path / "a.mat")
