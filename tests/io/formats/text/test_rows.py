"""Where rows and cells lie, in the cases that have shortcuts and in those that come close."""

from itertools import product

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


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_ragged_and_blank_rows_that_add_up_to_a_grid(end):
    from bigpca.io.formats.text.cells import Dialect
    from bigpca.io.formats.text.rows import Rows

    for lines in product(["", ",", "1", "1,2", "1,2,3"], repeat=3):
        text, filled = end.join(["5,6", *lines, ""]), [line.split(",") for line in ("5,6", *lines) if line.strip(",")]
        cells, firsts, widths = Rows(text.encode(), Dialect(",", '"', "")).split()
        assert [cells[first : first + width].tolist() for first, width in zip(firsts, widths, strict=True)] == filled
