"""Many files as one table."""

import numpy as np
import pytest

from bigpca.io.formats.opening import SMALL_FILE
from bigpca.io.opening import open_source


@pytest.mark.parametrize("large", [1, 3, 5])
def test_files_keep_their_order_when_threads_take_over_the_opening(large, tmp_path):
    parts = [np.full((SMALL_FILE // 32 + 1 if index == large else 3, 4), float(index)) for index in range(6)]
    for index, part in enumerate(parts):
        np.save(tmp_path / f"{index}.npy", part)
    assert np.array_equal(open_source(tmp_path).table.read(), np.concatenate(parts))
