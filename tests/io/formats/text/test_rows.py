"""Where cells lie, for lengths on either side of the sizes of word that are searched at once."""

import numpy as np
import pytest

pytest.importorskip("pyarrow")


@pytest.mark.parametrize(("shortest", "longest"), [(0, 40), (1, 2), (2, 30), (3, 12), (6, 40), (7, 40)])
def test_cells_are_found_whatever_their_lengths(shortest, longest):
    from bigpca.io.formats.text.cells import Dialect
    from bigpca.io.formats.text.rows import Rows

    random = np.random.default_rng(0)
    for _ in range(40):
        lengths = random.integers(shortest, longest + 1, random.integers(1, 9, 2))
        lines = [["7" * (length or not place) for place, length in enumerate(row)] for row in lengths]
        cells, _, widths = Rows("\n".join(map(",".join, lines)).encode(), Dialect(",", '"', "")).split()
        assert cells.tolist() == [cell for line in lines for cell in line]
        assert widths.tolist() == list(map(len, lines))
